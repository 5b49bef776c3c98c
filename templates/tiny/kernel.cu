// The tiny family: products in which only one size is long, so that memory is the limit. That size
// is the batch, M or K, and the others are compiled in. A block streams its part of the long size
// through a ring of stages, and multiplies with plain multiply-adds, or 16 bits by mma.sync.
//
//     shared memory   | A  B  C | A  B  C | ... | D |       along K it has neither C nor D
//                       stage 0   stage 1
#include "templates/common/scheduler.cuh"
#include "templates/tiny/patch.cuh"
#if TAKES_SPANS
#include "templates/tiny/spans.cuh"
#endif

DEVICE int next_stage(int stage)
{
    return stage + 1 < STAGES ? stage + 1 : 0;
}

// ---- Along the batch or M. A portion is ITEMS whole items, or else TILE_M rows of one. ----

DEVICE unsigned portion_count(const arguments &args)
{
    return WALK == ALONG_BATCH ? divide_up((unsigned)args.batch, ITEMS)
                               : divide_up((unsigned)args.m, TILE_M) * (unsigned)args.batch;
}

DEVICE portion portion_numbered(const arguments &args, unsigned number)
{
    portion p = first_portion(args);
    if constexpr (WALK == ALONG_BATCH) {
        p.item = number * ITEMS;
        p.items = ITEMS == 1 ? 1 : lesser((int)args.batch - (int)p.item, ITEMS);
    } else {
        const unsigned down = divide_up((unsigned)args.m, TILE_M);
        const unsigned item = number < down ? 0 : number / down;
        p.item = item;
        p.row = (number - item * down) * TILE_M;
        p.rows = lesser((int)args.m - (int)p.row, TILE_M);
    }
    return p;
}

// What all portions have in common stays in each stage from its first filling.
template <int WHICH>
DEVICE void fill(const arguments &args, const matrix<WHICH> &from, const portion &p, int stage,
                 bool is_first)
{
    const bool stays = WALK == ALONG_BATCH
                           ? from.is_broadcast
                           : WHICH == OF_B && (from.is_broadcast || args.batch == 1);
    if (is_first || !stays)
        from.move(p, stage);
}

using patch_vectors = thread_vectors<OWN_M, OWN_N>;

// Leaves a patch's values of D in shared memory.
DEVICE void finish(const arguments &args, const matrices &all, const portion &p, const corners &at,
                   const patch &own, const patch_sums &sums, const patch_vectors &vectors,
                   accumulator alpha, accumulator beta)
{
    constexpr int COUNT = common_run(matrix<OF_D>::RUN, D_ROW_MAJOR ? RUN_N : RUN_M);
    const int item = ITEMS > 1 ? own.item : 0;
    auto value_at = [&](int i, int j) {
        const int row = own.row(i), column = own.column(j);
        element e = {p.item + item, SWAPPED ? column : p.row + row, SWAPPED ? p.row + row : column,
                     row < p.rows && column < p.columns};
        e.sum = sums[i][j];
        e.bias = BIAS_TYPE == NONE ? 0 : vectors.at(BIAS, i, j);
        if (C_TYPE != NONE && beta != 0 && e.is_inside)
            e.c = load<C_TYPE>(all.c.at(at.c, own.below(i), own.beside(j)), 0);
        e.alpha = alpha;
        e.beta = beta;
        return value_of(args, e);
    };
#pragma unroll
    for (int i = 0; i < OWN_M; i += D_ROW_MAJOR ? 1 : COUNT)
#pragma unroll
        for (int j = 0; j < OWN_N; j += D_ROW_MAJOR ? COUNT : 1) {
            accumulator values[COUNT];
#pragma unroll
            for (int next = 0; next < COUNT; next++)
                values[next] = value_at(i + next * !D_ROW_MAJOR, j + next * D_ROW_MAJOR);
            char *const to = all.d.at(at.d, own.below(i), own.beside(j));
            const bool is_inside = own.row(i) < p.rows && own.column(j) < p.columns;
            if constexpr (COUNT > 1) {
                if (is_inside)
                    store_wide<D_TYPE>(to, values);
            } else {
                auto bits = encode<D_TYPE>(values[0]);
                if constexpr (BYTES<D_TYPE> == 2)
                    settle(bits); // or each would get a branch
                if (is_inside)
                    store_bits<D_TYPE>(to, 0, bits);
            }
        }
}

// With HAS_ROUNDS, a portion has more patches than the block has threads.
DEVICE void multiply_items(const arguments &args, const matrices &all, const portion &p, corners at,
                           patch own, accumulator alpha, accumulator beta)
{
#pragma unroll 1
    for (; own.item < p.items; own.take_next_item(all, at)) {
        const patch_vectors vectors = own.vectors(args, p.item + own.item, p.row);
        patch_sums sums = {};
        own.multiply(all, p, at, sums);
        finish(args, all, p, at, own, sums, vectors, alpha, beta);
        if (!HAS_ROUNDS)
            break;
    }
}

DEVICE corners corners_of(const matrices &all, const portion &p, int stage)
{
    return {all.a.start(p, stage), all.b.start(p, stage), all.c.start(p, stage), all.d.start(p, 0)};
}

// The first STAGES turns only fill the ring.
DEVICE void stream_portions(const arguments &args, const matrices &all, const patch &own)
{
    const accumulator alpha = SCALAR(args, alpha, ALPHA_TYPE), beta = SCALAR(args, beta, BETA_TYPE);
    const unsigned count = portion_count(args), lead = STAGES * gridDim.x;
    int stage = 0;
#pragma unroll 1
    for (unsigned ahead = blockIdx.x; ahead < count + lead; ahead += gridDim.x) {
        const bool is_first = ahead < lead;
        const portion p = portion_numbered(args, ahead - lead);
        if (!is_first) {
            wait_for_copies<STAGES - 1>();
            __syncthreads(); // the stage is full, and the last D has left
            multiply_items(args, all, p, own.corners_in(all, corners_of(all, p, stage)), own, alpha,
                           beta);
            __syncthreads(); // the stage is free, and D is whole
        }
        if (ahead < count) {
            const portion next = portion_numbered(args, ahead);
            fill(args, all.a, next, stage, is_first);
            fill(args, all.b, next, stage, is_first);
            if (C_TYPE != NONE && beta != 0)
                fill(args, all.c, next, stage, is_first);
        }
        commit_copies();
        if (!is_first)
            all.d.move(p, 0);
        stage = next_stage(stage);
    }
}

#if TAKES_SPANS
// ---- The same, where every matrix is a span. ----

// What a thread needs to know of a portion, once that has arrived.
struct turn {
    portion p;
    corners at;
    share of_d, of_ends;
};

DEVICE turn turn_at(const arguments &args, const matrices &all, const spans &in, const patch &own,
                    unsigned unit, int stage)
{
    const int start = stage * STAGE_BYTES;
    turn t = {first_portion(args)};
    (WALK == ALONG_BATCH ? t.p.item : t.p.row) = unit;
    (WALK == ALONG_BATCH ? t.p.items : t.p.rows) = in.d.units_in(unit);
    t.at = own.corners_in(
        all, {all.a.START + start + in.a.phase(unit), all.b.START + start + in.b.phase(unit),
              all.c.START + start + in.c.phase(unit), all.d.START + in.d.phase(unit)});
    settle_place(t.at.a);
    settle_place(t.at.b);
    settle_place(t.at.d);
    t.of_d = in.d.share_of_store(unit).settled();
    if (in.d.IS_RAGGED)
        t.of_ends = in.d.share_of_stored_ends(unit).settled();
    return t;
}

// A small product takes as long as one warp's instructions do, so all that can be is worked out
// before the wait for the kernel ahead.
DEVICE void stream_spans(const arguments &args, const spans &in)
{
    const unsigned step = gridDim.x * UNITS;
    unsigned unit = blockIdx.x * UNITS;
    if (threadIdx.x == 0)
        in.prefetch(unit, step);
    const matrices all(args, first_portion(args));
    const patch own(first_portion(args));
    const first_loads first(in, unit);
    turn now = turn_at(args, all, in, own, unit, 0);
    end_of_preparation(in.units());

    wait_for_earlier_kernels();
    let_later_kernels_start();
    first.start(in);
    const accumulator alpha = SCALAR(args, alpha, ALPHA_TYPE), beta = SCALAR(args, beta, BETA_TYPE);
    const bool reads_c = C_TYPE != NONE && beta != 0;
    if (reads_c)
        in.c.load_portion(unit, 0);
    commit_copies();
#pragma unroll 1
    for (int stage = 1; stage < STAGES; stage++)
        in.fill(unit + stage * step, stage, reads_c, true);

#pragma unroll 1
    for (int stage = 0;;) {
        wait_for_copies<STAGES - 1>();
        __syncthreads(); // the spans are there, and the last D has left
        multiply_items(args, all, now.p, now.at, own, alpha, beta);
        __syncthreads(); // the spans are used, and D is whole
        in.d.store(now.of_d, now.of_ends);
        if ((unit += step) >= in.units())
            return;
        in.fill(unit + (STAGES - 1) * step, stage, reads_c, false);
        stage = next_stage(stage);
        now = turn_at(args, all, in, own, unit, stage);
    }
}
#endif

// ---- Along K. A portion is TILE_K of it, which each slice of the threads has a part of. ----

// The upper half of the slices hands its sums to the lower, until slice 0 has all. So the order is
// fixed.
DEVICE void add_slices(const patch &own, patch_sums &sums)
{
    const int patches = own.down * own.across;
    accumulator *const parts = (accumulator *)staged(0) + threadIdx.x;
#pragma unroll 1
    for (int live = own.layers; live > 1; live = (live + 1) / 2) {
        const int kept = (live + 1) / 2;
        if (own.slice >= kept && own.slice < live)
#pragma unroll
            for (int i = 0; i < OWN_M * OWN_N; i++)
                parts[i * (THREADS / 2) - kept * patches] = sums[i / OWN_N][i % OWN_N];
        __syncthreads(); // the parts are there
        if (own.slice < live - kept)
#pragma unroll
            for (int i = 0; i < OWN_M * OWN_N; i++)
                sums[i / OWN_N][i % OWN_N] += parts[i * (THREADS / 2)];
        __syncthreads(); // they have been read
    }
}

DEVICE void sum_along_k(const arguments &args, const matrices &all, const tile<unsigned> &t,
                        const patch &own, patch_sums &sums)
{
    const int steps = divide_up(t.k_end - t.k_begin, TILE_K);
    auto portion_at = [&](int step) {
        portion p = first_portion(args);
        p.item = t.item;
        p.k = t.k_begin + step * TILE_K;
        p.depth = lesser((int)t.k_end - (int)p.k, TILE_K);
        return p;
    };
    int stage = 0;
#pragma unroll 1
    for (int ahead = 0; ahead < steps + STAGES; ahead++) {
        if (ahead >= STAGES) {
            wait_for_copies<STAGES - 1>();
            __syncthreads(); // the step has arrived
            if (own.slice < own.layers) {
                const portion p = portion_at(ahead - STAGES);
                own.multiply(all, p, own.corners_in(all, corners_of(all, p, stage)), sums);
            }
            __syncthreads(); // it has been used
        }
        if (ahead < steps) {
            all.a.move(portion_at(ahead), stage);
            all.b.move(portion_at(ahead), stage);
        }
        commit_copies();
        stage = next_stage(stage);
    }
    add_slices(own, sums);
}

DEVICE void stream_k(const arguments &args, const matrices &all, const patch &own)
{
    const scheduler<unsigned, TILE_M, TILE_N, 1> tiles(args);
    for (unsigned number = blockIdx.x; tiles.has(number); number += gridDim.x) {
        const auto t = tiles[number];
        patch_sums sums = {};
        sum_along_k(args, all, t, own, sums);
        if (own.slice > 0)
            continue;
        const patch_vectors vectors = own.vectors(args, t.output, 0);
        const tile_epilogue<> epilogue(args, t.output, 0, 0);
#pragma unroll
        for (int i = 0; i < OWN_M; i++)
#pragma unroll
            for (int j = 0; j < OWN_N; j++) {
                const int row = own.row(i), column = own.column(j);
                const accumulator value = epilogue.finish(sums[i][j], row, column, vectors, i, j);
                if (epilogue.holds(row, column))
                    store<D_TYPE>(epilogue.in_d(row, column), 0, value);
            }
    }
}

KERNEL(THREADS, RESIDENTS)(const arguments args)
{
#if TAKES_SPANS
    if (const spans in(args, first_portion(args)); in.are_usable())
        return stream_spans(args, in);
#endif
    const matrices all(args, first_portion(args));
    const patch own(first_portion(args));
    wait_for_earlier_kernels();
    let_later_kernels_start();
    if constexpr (WALK == ALONG_K)
        stream_k(args, all, own);
    else
        stream_portions(args, all, own);
}
