// What one thread of the tiny kernel sums: a patch of OWN_M by OWN_N elements, of one item or over
// one slice of K. Neighbouring patches interleave their rows in runs of RUN_M, and their columns in
// runs of RUN_N, so that their threads reach different banks. With runs of 2:
//
//     column   0 1 2 3 4 5 6 7 8 9 10 11
//     patch    0 0 1 1 2 2 0 0 1 1  2  2
//
// BY_MMA, a warp's patches are 8 down and 4 across, which is how mma.sync deals out its sums.
//
// A patch may overhang its item. It then sums whatever lies there, and stores none of that.
#include "templates/common/epilogue.cuh"
#include "templates/tiny/staging.cuh"
#if BY_MMA
#include "templates/instructions/ampere.cuh"
#endif

using patch_sums = accumulator[OWN_M][OWN_N];

// The largest power of two that divides both.
static constexpr MEMBER int common_run(int x, int y)
{
    return (x | y) & -(x | y);
}

// Where a portion, or a thread's patch, starts in shared memory.
struct corners {
    int a, b, c, d;
};

struct patch {
    int down, across; // how many patches an item has
    int y, x, item, slice;
    int layers; // how many items, or slices, the threads take at once

    MEMBER explicit patch(const portion &whole)
        : down(BY_MMA ? 8 * divide_up(TILE_M, 8 * OWN_M) : divide_up(whole.rows, OWN_M)),
          across(BY_MMA ? 4 : divide_up(whole.columns, OWN_N))
    {
        const divisor patches = {(unsigned)(down * across)};
        const unsigned layer = patches.into(threadIdx.x), own = threadIdx.x - layer * patches.value;
        y = own / across;
        x = own % across;
        layers = patches.into(THREADS);
        item = WALK == ALONG_K ? 0 : (int)layer < layers ? layer : ITEMS;
        slice = WALK == ALONG_K ? layer : 0;
    }

    // These two count from the patch's corner.
    MEMBER int below(int i) const
    {
        return i / RUN_M * down * RUN_M + i % RUN_M;
    }

    MEMBER int beside(int j) const
    {
        return j / RUN_N * across * RUN_N + j % RUN_N;
    }

    MEMBER int row(int i) const
    {
        return y * RUN_M + below(i);
    }

    MEMBER int column(int j) const
    {
        return x * RUN_N + beside(j);
    }

    MEMBER corners corners_in(const matrices &all, const corners &portion) const
    {
        const int own = ITEMS > 1 ? item : 0, k = BY_MMA ? x * DEPTH : 0;
        return {portion.a + all.a.offset_of(own, row(0), k),
                portion.b + all.b.offset_of(own, k, BY_MMA ? y % 8 : column(0)),
                portion.c + all.c.offset_of(own, row(0), column(0)),
                portion.d + all.d.offset_of(own, row(0), column(0))};
    }

    MEMBER void take_next_item(const matrices &all, corners &at)
    {
        item += layers;
        at = {at.a + all.a.offset_of(layers, 0, 0), at.b + all.b.offset_of(layers, 0, 0),
              at.c + all.c.offset_of(layers, 0, 0), at.d + all.d.offset_of(layers, 0, 0)};
    }

    // Its rows of A, or its columns of B, from `k` on.
    template <int WHICH, int DEEP, int OWN>
    MEMBER void read(const matrix<WHICH> &from, int start, int k,
                     accumulator (&to)[DEEP][OWN]) const
    {
        constexpr bool IS_A = WHICH == OF_A, K_MAJOR = IS_A == matrix<WHICH>::ROW_MAJOR;
        constexpr int COUNT = common_run(matrix<WHICH>::RUN, K_MAJOR ? DEEP : IS_A ? RUN_M : RUN_N);
#pragma unroll
        for (int deep = 0; deep < DEEP; deep += K_MAJOR ? COUNT : 1)
#pragma unroll
            for (int i = 0; i < OWN; i += K_MAJOR ? 1 : COUNT)
                read_run<matrix<WHICH>::TYPE, COUNT>(
                    from.at(start, IS_A ? below(i) : k + deep, IS_A ? k + deep : beside(i)),
                    [&](int next, accumulator value) {
                        to[deep + next * K_MAJOR][i + next * !K_MAJOR] = value;
                    });
    }

    template <int DEEP>
    MEMBER void add_products(const matrices &all, int a, int b, int k, patch_sums &sums) const
    {
        accumulator of_a[DEEP][OWN_M], of_b[DEEP][OWN_N];
        read(all.a, a, k, of_a);
        read(all.b, b, k, of_b);
#pragma unroll
        for (int deep = 0; deep < DEEP; deep++)
#pragma unroll
            for (int i = 0; i < OWN_M; i++)
#pragma unroll
                for (int j = 0; j < OWN_N; j++)
                    sums[i][j] = REAL(fma)(of_a[deep][i], of_b[deep][j], sums[i][j]);
    }

#if BY_MMA
    // The lane's part of a row of A, or a column of B, over 16 of K. A sum does not care in which
    // order K comes, so lanes take turns at it, and a short K needs few loads.
    template <int WHICH>
    MEMBER words<2> fragment(const matrix<WHICH> &from, int start, int line, int k, int depth) const
    {
        constexpr bool IS_A = WHICH == OF_A, K_MAJOR = IS_A == matrix<WHICH>::ROW_MAJOR;
        constexpr int COUNT = K_MAJOR ? common_run(matrix<WHICH>::RUN, DEPTH) : 1;
        words<2> to = {};
#pragma unroll
        for (int i = 0; i < 4; i += COUNT) {
            const int first = k + i / DEPTH * 4 * DEPTH + i % DEPTH;
            const char *at = from.at(start, IS_A ? line : first, IS_A ? first : line);
            const unsigned bits = first < TILE_K && first + x * DEPTH < depth
                                      ? ((const piece<2 * COUNT> *)at)->at[0]
                                      : 0;
            to.at[DEPTH > 1 ? i / 2 : i % 2] += bits << 16 * (DEPTH > 1 ? i % 2 : i / 2);
        }
        return to;
    }

    MEMBER void multiply(const matrices &all, const portion &p, const corners &at,
                         patch_sums &sums) const
    {
        floats4 tiles[(OWN_M + 1) / 2][OWN_N / 2] = {};
#pragma unroll
        for (int k = 0; k < TILE_K; k += 16) {
            words<2> of_a[OWN_M + 1] = {};
#pragma unroll
            for (int i = 0; i < OWN_M; i++)
                of_a[i] = fragment(all.a, at.a, below(i), k, p.depth);
#pragma unroll
            for (int j = 0; j < OWN_N / 2; j++) {
                const words<2> of_b = fragment(all.b, at.b, 8 * j, k, p.depth);
#pragma unroll
                for (int i = 0; i < OWN_M; i += 2)
                    mma(tiles[i / 2][j],
                        {{of_a[i].at[0], of_a[i + 1].at[0], of_a[i].at[1], of_a[i + 1].at[1]}},
                        of_b);
            }
        }
#pragma unroll
        for (int i = 0; i < OWN_M; i++)
#pragma unroll
            for (int j = 0; j < OWN_N; j++)
                sums[i][j] = tiles[i / 2][j / 2].at[i % 2 * 2 + j % 2];
    }
#else
    // Slices take turns, DEPTH of K at a time.
    MEMBER void multiply(const matrices &all, const portion &p, const corners &at,
                         patch_sums &sums) const
    {
        const int slices = WALK == ALONG_K ? layers : 1;
        const int in_runs = p.depth & -DEPTH, turn = slices * DEPTH;
        int k = slice * DEPTH;
        // Where the turn is no constant, the compiler would test the end between any two.
#pragma unroll 1
        for (; WALK == ALONG_K && k + (UNROLLED - 1) * turn < in_runs; k += UNROLLED * turn)
#pragma unroll
            for (int i = 0; i < UNROLLED; i++)
                add_products<DEPTH>(all, at.a, at.b, k + i * turn, sums);
        constexpr int REST_UNROLLED = WALK == ALONG_K ? 1 : UNROLLED;
#pragma unroll REST_UNROLLED
        for (; k < in_runs; k += turn)
            add_products<DEPTH>(all, at.a, at.b, k, sums);
#pragma unroll 1
        for (k = in_runs + slice; DEPTH > 1 && k < p.depth; k += slices)
            add_products<1>(all, at.a, at.b, k, sums);
    }
#endif

    MEMBER thread_vectors<OWN_M, OWN_N> vectors(const arguments &args, long long of_item,
                                                long long top) const
    {
        thread_vectors<OWN_M, OWN_N> fetched;
        fetched.template fetch<true>(args, of_item, [&](int i) { return top + row(i); });
        fetched.template fetch<false>(args, of_item, [&](int j) { return column(j); });
        return fetched;
    }
};
