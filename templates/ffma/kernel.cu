// The ffma family: true f32 products, as fused multiply-adds behind a ring of stages. In this
// kernel all threads fill the ring. Each step has one barrier:
//
//     | wait, barrier | start refilling the last stage | multiply | put down what is turned |
#include "templates/ffma/load.cuh"

#include "templates/ffma/multiply.cuh"
#include "templates/ffma/store.cuh"

DEVICE void multiply(const arguments &args, const tile<unsigned> &t, own_accumulators &accumulators)
{
    feeder ring(args, t);
#pragma unroll 1
    for (int step = 0; step < STAGES - 1; step++) {
        ring.begin_step();
        ring.end_step();
    }
    multiplier patch;
#pragma unroll 1
    for (int stage = 0; ring.depth > -(STAGES - 1) * TILE_K; stage = next_stage(stage)) {
        ring.wait();
        ring.begin_step();
        patch.take_step(accumulators, next_stage(stage) - stage, no_chore{});
        ring.end_step();
    }
    patch.finish(accumulators);
    __syncthreads();
}

KERNEL(THREADS, RESIDENTS)(const arguments args)
{
    const scheduler<unsigned, TILE_M, TILE_N, 8> tiles(args);
    wait_for_earlier_kernels();

    for (unsigned number = blockIdx.x; tiles.has(number); number += gridDim.x) {
        const tile<unsigned> t = tiles[number];
        own_accumulators accumulators = {};
        multiply(args, t, accumulators);
        if (!tiles.has(number + gridDim.x))
            let_later_kernels_start();
        write_tile(args, t, accumulators);
    }
}
