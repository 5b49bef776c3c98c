// The ffma family's kernel for cards that have TMA. Any other instruction takes the place of a
// multiply-add, so one thread fills the ring. Each step has one barrier for the whole block:
//
//     | wait for the next stage | barrier | refill the last | multiply, and turn the next |
#include "templates/ffma/tma/load.cuh"

#include "templates/ffma/store.cuh"
#include "templates/ffma/tma/turn.cuh"

static_assert(STAGES > 2 || SQUARES == 0);

DEVICE void multiply(feeder &feed, unsigned warp, ring &at, own_accumulators &accumulators)
{
    const int depth = feed.k_end - feed.k;
#pragma unroll 1
    for (int step = 0; step < STAGES - 1; step++)
        feed.fill(warp);

    multiplier patch(at.stage * STAGE_BYTES);
    turner turn(warp, at);
    if (SQUARES > 0 && depth > 0) {
        barrier_wait(at.barrier(), at.phase);
        turn.take_step();
    }
#pragma unroll 1
    for (int left = depth; left > 0; left -= TILE_K, at = at.next()) {
        // The last step turns a stage that is idle, which spares the loop a branch.
        const ring needed = SQUARES > 0 ? at.next() : at;
        if (SQUARES == 0 || left > TILE_K)
            barrier_wait(needed.barrier(), needed.phase);
        __syncthreads();
        feed.fill(warp);
        turn.first += at.bytes_to_next();
        patch.take_step(accumulators, at.bytes_to_next(), turn);
    }
    patch.finish(accumulators);
    __syncthreads();
}

KERNEL(THREADS, RESIDENTS)(const arguments args, const GRID_CONSTANT tensor_maps maps)
{
    const unsigned warp = uniform(threadIdx.x / 32);
    const scheduler<unsigned, TILE_M, TILE_N, 8> tiles(args);
    if (warp == 0 && elected()) {
        map_prefetch(maps.a);
        map_prefetch(maps.b);
        for (int stage = 0; stage < STAGES; stage++)
            barrier_init(ring{stage}.barrier(), 1);
        barrier_publish_inits();
    }
    __syncthreads();

    ring at;
    for (unsigned number = blockIdx.x; tiles.has(number); number += gridDim.x) {
        const tile<unsigned> t = tiles[number];
        feeder feed(args, maps, t, at);
        // While the kernel ahead finishes, memory would stand idle.
        if (warp == 1 && number == blockIdx.x && feed.k < feed.k_end && elected()) {
            feed.a.prefetch(feed.k);
            feed.b.prefetch(feed.k);
        }
        wait_for_earlier_kernels();
        own_accumulators accumulators = {};
        multiply(feed, warp, at, accumulators);
        if (!tiles.has(number + gridDim.x))
            let_later_kernels_start();
        write_tile(args, t, accumulators);
    }
    wait_for_earlier_kernels();
}
