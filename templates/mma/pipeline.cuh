// Matrix instructions of one warp, behind a ring of stages that all threads fill. The families that
// share this differ only in their instructions, and in which lane holds what, so a kernel defines
// those first.
//
// While a warp multiplies one slice, it reads the next from shared memory, and starts its share of
// the copies for the step that is STAGES - 1 ahead. So a step's one barrier comes before its last
// slice: by then every warp has read the whole stage, and is about to read the next.
//
//     multiply   | slice 0 | slice 1 | slice 2 |         | slice 3     |
//     read       | slice 1 | slice 2 | slice 3 | barrier | next step's |
//     copy       | a third | a third | a third |
#include "templates/common/groups.cuh"
#include "templates/mma/block_scales.cuh"
#include "templates/mma/load.cuh"
#include "templates/mma/store.cuh"

DEVICE void start_first_steps(feeder &ring)
{
#pragma unroll 1
    for (int step = 0; step < STAGES - 1; step++) {
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++)
            ring.fetch(slice);
        ring.end_step();
    }
}

DEVICE void multiply(const arguments &args, const task &t, bool is_last, feeder &ring,
                     warp_accumulators &totals)
{
    reader<true> from_a(args, t);
    reader<false> from_b(args, t);
    fragments<true> a[2];
    fragments<false> b[2];
    int stage = 0;
    ring.wait<STAGES - 2>();
    from_a.read(stage, 0, a[0]);
    from_b.read(stage, 0, b[0]);
    ring.fetch(SLICES - 1);

#pragma unroll 1
    for (int k = t.k_begin; k < (int)t.k_end; k += TILE_K) {
        if (is_last && k + STAGES * TILE_K >= (int)t.k_end)
            let_later_kernels_start();
        const block_scales scales(args, t, k + warp_k());
        warp_accumulators of_step = {};
#if PAIRS_SLICES // a step then has only two
        const auto first_a = a[0];
        const auto first_b = b[0];
#endif
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++) {
            if (slice == SLICES - 1) {
                ring.end_step();
                ring.wait<STAGES - 2>();
                stage = next_stage(stage);
            }
            from_a.read(stage, (slice + 1) % SLICES, a[(slice + 1) % 2]);
            from_b.read(stage, (slice + 1) % SLICES, b[(slice + 1) % 2]);
            ring.fetch(slice);
#if PAIRS_SLICES
            if (slice == 1)
                multiply_slices(PROMOTES ? of_step : totals, {first_a, a[1]}, {first_b, b[1]});
#else
            multiply_slice(PROMOTES ? of_step : totals, a[slice % 2], b[slice % 2]);
#endif
        }
        if constexpr (PROMOTES)
            scales.add_scaled(totals, of_step);
    }
    ring.wait<0>();
    settle_integers(totals);
}

KERNEL(THREADS, RESIDENTS)(const arguments whole)
{
    scheduler_for<unsigned, TILE_M, TILE_N, 8, GROUP_LANES> tiles(whole);
    wait_for_earlier_kernels();

#if OVERLAPS_TILES // so a tile is written while the next one's first steps are on their way
    warp_accumulators accumulators = {};
    task done = {};
    for (unsigned number = blockIdx.x;; number += gridDim.x) {
        const bool has_next = tiles.has(number);
        const task t = has_next ? tiles[number] : done;
        feeder ring(clipped(whole, t), t);
        if (has_next)
            start_first_steps(ring);
        if (number != blockIdx.x) {
            const arguments &args = clipped(whole, done);
            warp_writer writer(args, done);
            writer.fetch_vectors();
            writer.write(accumulators);
        }
        if (!has_next)
            return;
#pragma unroll
        for (int i = 0; i < FRAGMENTS_M * FRAGMENTS_N; i++)
            accumulators[i / FRAGMENTS_N][i % FRAGMENTS_N] = {};
        multiply(clipped(whole, t), t, !tiles.has(number + gridDim.x), ring, accumulators);
        done = t;
    }
#else
    for (unsigned number = blockIdx.x; tiles.has(number); number += gridDim.x) {
        const task t = tiles[number];
        const arguments &args = clipped(whole, t);
        warp_accumulators accumulators = {};
        feeder ring(args, t);
        start_first_steps(ring);
        multiply(args, t, !tiles.has(number + gridDim.x), ring, accumulators);
        write_tile(args, t, accumulators);
    }
#endif
}
