// The turing family: the mma family's kernel, with no cp.async, and two instructions to a slice.
#include "templates/instructions/turing.cuh"
#include "templates/mma/lanes.cuh"
#include "templates/mma/nibbles.cuh"
#include "templates/mma/weights.cuh"

DEVICE void multiply_slice(warp_accumulators &accumulators, const fragments<true> &a,
                           const fragments<false> &b)
{
#pragma unroll
    for (int half = 0; half < 2; half++)
#pragma unroll
        for (int j = 0; j < FRAGMENTS_N; j++)
#pragma unroll
            for (int i = 0; i < FRAGMENTS_M; i++)
                sum_into(accumulators[i][j], [&](auto &sums) {
                    mma_k8(sums, {{a.bands[2 * i].at[half], a.bands[2 * i + 1].at[half]}},
                           b.bands[j].at[half]);
                });
}

#include "templates/mma/pipeline.cuh"
