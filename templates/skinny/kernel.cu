// The skinny family: mma.sync fed straight from global memory, with no pipeline to set up. It suits
// tiny products, where the launch is the cost, and tall, narrow ones, which are nearly a copy.
//
// A block's warps either take rows of their own (WARPS_M) or share the rows and part K (WARPS_K).
// Each pass loads STAGES pieces of TILE_K before it multiplies any.
//
//     global memory --STAGES pieces--> registers --mma.sync--> accumulators --> D
//     shared memory   | warp 0's fragments | warp 1's | ...    only to add up WARPS_K parts
//                     | warp 0's rows | warp 1's | ...         only for an unaligned D
//
// mma.sync gives lane l the rows (or columns) l / 4, and scattered pairs of K. But a sum does not
// care in which order K comes, if A and B agree, so each lane simply loads a quarter of the piece.
// B's columns are dealt out in a like way, so that each lane ends up with a RUN of neighbours.
#include "templates/common/epilogue.cuh"
#include "templates/common/scheduler.cuh"
#include "templates/instructions/ampere.cuh"

constexpr int WARP_ROWS = TILE_M / WARPS_M;
constexpr int ROWS = WARP_ROWS / 8, FRAGMENTS = TILE_N / 8; // that a lane holds
constexpr int LANE_K = TILE_K / 4, PASS_K = STAGES * TILE_K, SECTOR_K = 16;
constexpr int JOINED = FRAGMENTS % 4 == 0 && D_TYPE != F32 ? 4 : FRAGMENTS % 2 == 0 ? 2 : 1;
constexpr int RUN = 2 * JOINED, RUNS = FRAGMENTS / JOINED;
constexpr bool STAGED = D_ROW_MAJOR && D_UNALIGNED && WARPS_K == 1;

using piece = words<LANE_K / 2>;
using task = tile<unsigned>;

// The tile's column for column c of a fragment.
DEVICE int column_of(int fragment, int c)
{
    return fragment / JOINED * 8 * JOINED + c / 2 * RUN + fragment % JOINED * 2 + c % 2;
}

DEVICE void mma(accumulators4 &accumulators, const piece &upper, const piece &lower, const piece &b,
                int word)
{
    mma(accumulators, {{upper.at[word], lower.at[word], upper.at[word + 1], lower.at[word + 1]}},
        {{b.at[word], b.at[word + 1]}});
}

// A lane's view of A or B: `line` counts rows of A, or columns of B, from the lane's first.
template <bool K_MAJOR, bool WIDE, bool POINTERS> struct reader {
    const char *origin;
    long long ld_bytes;
    int lines, k_end;

    MEMBER reader(const operand &from, const task &t, unsigned first, long long extent)
        : origin(origin_of<POINTERS>(from, t.item) + 2 * index_of<K_MAJOR>(from, t.item, first, 0)),
          ld_bytes(2 * from.ld), lines((int)extent - (int)first), k_end(t.k_end)
    {
    }

    // In this order, all but the last term are shared between a lane's loads.
    MEMBER const unsigned short *address(int line, int k, int beyond) const
    {
        return (const unsigned short *)(K_MAJOR
                                            ? origin + 2LL * k + line * ld_bytes + 2 * beyond
                                            : origin + k * ld_bytes + beyond * ld_bytes + 2 * line);
    }

    MEMBER void prefetch(int line, int k, int beyond) const
    {
        if (line < lines && k + beyond < k_end)
            prefetch_to_l2(address(line, k, beyond));
    }

    MEMBER piece load(int line, int k, int beyond) const
    {
        piece loaded = {};
        if constexpr (WIDE) {
            if (line < lines && k + beyond < k_end)
                loaded = *(const piece *)address(line, k, beyond);
        } else {
#pragma unroll
            for (int i = 0; i < LANE_K; i++) {
                const bool inside = line < lines && k + beyond + i < k_end;
                const unsigned bits = inside ? *address(line, k, beyond + i) : 0;
                loaded.at[i / 2] |= bits << i % 2 * 16;
            }
        }
        return loaded;
    }
};

struct warp {
    const int lane = threadIdx.x % 32, top = threadIdx.x / 32 % WARPS_M * WARP_ROWS;
    const int k_part = threadIdx.x / 32 / WARPS_M;

    // These two outlive a tile, since down a tall product they are the same for all.
    piece b[STAGES][FRAGMENTS];
    thread_vectors<ROWS, 2 * FRAGMENTS> vectors;
    accumulators4 accumulators[ROWS / 2][FRAGMENTS];

    MEMBER auto reader_a(const arguments &args, const task &t) const
    {
        return reader<A_ROW_MAJOR, A_WIDE, A_POINTERS>(args.a, t, t.row + top + lane / 4, args.m);
    }

    MEMBER auto reader_b(const arguments &args, const task &t) const
    {
        return reader<!B_ROW_MAJOR, B_WIDE, B_POINTERS>(args.b, t,
                                                        t.column + column_of(0, lane / 4), args.n);
    }

    MEMBER int first_k(const task &t) const
    {
        return t.k_begin + k_part * PASS_K;
    }

    MEMBER int column_in_tile(int run) const
    {
        return column_of(run * JOINED, lane % 4 * 2);
    }

    // Prefetches of one address queue up behind each other, so only its first reader makes one.
    // It is too early to read an array of pointers.
    MEMBER void prefetch(const arguments &args, const task &t) const
    {
        const int own_k = first_k(t) + lane % 4 * SECTOR_K;
#pragma unroll
        for (int beyond = 0; beyond < PASS_K; beyond += 4 * SECTOR_K) {
            const bool in_pass = beyond + lane % 4 * SECTOR_K < PASS_K;
#pragma unroll
            for (int i = 0; i < ROWS; i++)
                if (!A_POINTERS && in_pass && t.column == 0)
                    reader_a(args, t).prefetch(8 * i, own_k, beyond);
#pragma unroll
            for (int j = 0; j < FRAGMENTS; j++)
                if (!B_POINTERS && in_pass && t.row + top == 0)
                    reader_b(args, t).prefetch(column_of(j, 0), own_k, beyond);
        }
    }

    MEMBER void fetch_vectors(const arguments &args, const task &t, bool same_columns)
    {
        vectors.fetch<true>(args, t.item, [&](int i) { return t.row + top + lane / 4 + 8 * i; });
        if (!same_columns)
            vectors.fetch<false>(
                args, t.item, [&](int j) { return t.column + column_in_tile(j / RUN) + j % RUN; });
    }

    MEMBER void multiply(const arguments &args, const task &t, bool same_b, bool is_last)
    {
        const auto from_a = reader_a(args, t);
        const auto from_b = reader_b(args, t);
#pragma unroll
        for (int i = 0; i < ROWS / 2 * FRAGMENTS; i++)
            accumulators[i / FRAGMENTS][i % FRAGMENTS] = {};
#pragma unroll 1
        for (int k = first_k(t); k < (int)t.k_end; k += WARPS_K * PASS_K) {
            if (is_last && k + WARPS_K * PASS_K >= (int)t.k_end)
                let_later_kernels_start();
            const int own_k = k + lane % 4 * LANE_K;
            piece a[STAGES][ROWS];
#pragma unroll
            for (int i = 0; i < STAGES * ROWS; i++)
                a[i % STAGES][i / STAGES] = from_a.load(i / STAGES * 8, own_k, i % STAGES * TILE_K);
            if (!same_b) {
#pragma unroll
                for (int j = 0; j < STAGES * FRAGMENTS; j++)
                    b[j % STAGES][j / STAGES] =
                        from_b.load(column_of(j / STAGES, 0), own_k, j % STAGES * TILE_K);
            }
#pragma unroll
            for (int step = 0; step < PASS_K / 16; step++) {
                const int stage = step / (TILE_K / 16), word = step % (TILE_K / 16) * 2;
#pragma unroll
                for (int i = 0; i < ROWS / 2; i++)
#pragma unroll
                    for (int j = 0; j < FRAGMENTS; j++)
                        mma(accumulators[i][j], a[stage][2 * i], a[stage][2 * i + 1], b[stage][j],
                            word);
            }
        }
    }

    // Leaves the total in the first warp, added in the order of the warps.
    MEMBER void add_up_warps()
    {
        constexpr int COUNT = ROWS / 2 * FRAGMENTS;
        __shared__ accumulators4 parts[WARPS_K][COUNT][32];
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            parts[k_part][i][lane] = accumulators[i / FRAGMENTS][i % FRAGMENTS];
        __syncthreads();
        if (k_part == 0) {
#pragma unroll
            for (int other = 1; other < WARPS_K; other++)
#pragma unroll
                for (int i = 0; i < COUNT; i++)
                    add(accumulators[i / FRAGMENTS][i % FRAGMENTS], parts[other][i][lane]);
        }
    }

    // Calls visit(values, row, column, i, j) for each run, as the lane's epilogue takes them.
    template <class Visit> MEMBER void each_run(Visit visit) const
    {
#pragma unroll
        for (int i = 0; i < ROWS; i++)
#pragma unroll
            for (int run = 0; run < RUNS; run++) {
                accumulator values[RUN];
#pragma unroll
                for (int j = 0; j < RUN; j++)
                    values[j] = accumulators[i / 2][run * JOINED + j / 2].at[i % 2 * 2 + j % 2];
                visit(values, 8 * i, run * 4 * RUN, i, run * RUN);
            }
    }

    MEMBER tile_epilogue<> lane_epilogue(const arguments &args, const task &t) const
    {
        return {args, t.output, t.row + top + lane / 4, t.column + column_in_tile(0)};
    }

    MEMBER void write_directly(const arguments &args, const task &t) const
    {
        const auto epilogue = lane_epilogue(args, t);
        each_run([&](const auto &values, int row, int column, int i, int j) {
            epilogue.write<true>(values, row, column, vectors, i, j);
        });
    }

    // Short, unaligned rows are packed together first. If D is packed too, the warp's rows are one
    // span of it, which is aligned although they are not.
    MEMBER void write_staged(const arguments &args, const task &t) const
    {
        constexpr int SIZE = BYTES<D_TYPE>;
        __shared__ words<4> staging[WARPS_M][WARP_ROWS * TILE_N * SIZE / 16];
        words<4> *packed = staging[top / WARP_ROWS];
        const int width = lesser((int)args.n - (int)t.column, TILE_N);
        const int height = lesser((int)args.m - (int)t.row - top, WARP_ROWS);
        const auto epilogue = lane_epilogue(args, t);
        char *own = (char *)packed + (lane / 4 * width + column_in_tile(0)) * SIZE;
        __syncwarp();
        each_run([&](const auto &values, int row, int column, int i, int j) {
#pragma unroll
            for (int at = 0; at < RUN; at++) {
                const auto value =
                    epilogue.finish(values[at], row, column + at, vectors, i, j + at);
                if (column_in_tile(0) + column + at < width)
                    store<D_TYPE>(own + row * width * SIZE, column + at, value);
            }
        });
        __syncwarp();

        char *to = address_in_d(args, t.output, t.row + top, t.column);
        if (args.d.ld == width && height == WARP_ROWS && (unsigned long long)to % 16 == 0) {
            for (int i = lane; i < WARP_ROWS * SIZE / 16 * width; i += 32)
                ((words<4> *)to)[i] = packed[i];
            return;
        }
        // All lanes stay busy, however short the rows. This divides exactly, within a tile.
        const int reciprocal = (1 << 20) / width + 1;
#pragma unroll 4
        for (int i = lane; i < height * width; i += 32)
            store_bits<D_TYPE>(to, i + (i * reciprocal >> 20) * (args.d.ld - width),
                               load_bits<D_TYPE>(packed, i));
    }
};

KERNEL(THREADS, RESIDENTS)(const arguments args)
{
    const scheduler<unsigned, TILE_M, TILE_N, 1> tiles(args);
    const bool one_pass = args.split_k <= WARPS_K * PASS_K;
    warp w;
    task t = tiles[blockIdx.x];
    w.prefetch(args, t);
    wait_for_earlier_kernels();

    bool same_columns = false;
    for (unsigned number = blockIdx.x + gridDim.x;; number += gridDim.x) {
        const bool is_last = number >= tiles.count;
        w.fetch_vectors(args, t, same_columns);
        w.multiply(args, t, same_columns && one_pass, is_last);
        if constexpr (WARPS_K > 1)
            w.add_up_warps();
        if constexpr (STAGED)
            w.write_staged(args, t);
        else if (w.k_part == 0)
            w.write_directly(args, t);
        if (is_last)
            return;

        if constexpr (WARPS_K > 1)
            __syncthreads();
        const task next = tiles[number];
        same_columns = next.column == t.column && next.output == t.output;
        t = next;
    }
}
