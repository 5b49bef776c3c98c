// The mfma family: AMD's matrix instructions, in the mma family's pipeline.
#include "templates/instructions/cdna.cuh"
#include "templates/mfma/lanes.cuh"

// An instruction takes 8 bytes of a line from each of four lanes, so a lane's 16 bytes serve two.
DEVICE void multiply_slice(warp_accumulators &accumulators, const fragments<true> &a,
                           const fragments<false> &b)
{
#pragma unroll
    for (int word = 0; word < 4; word += 2)
#pragma unroll
        for (int i = 0; i < FRAGMENTS_M; i++)
#pragma unroll
            for (int j = 0; j < FRAGMENTS_N; j++)
                sum_into(accumulators[i][j], [&](auto &sums) {
                    mfma(sums, {{a.bands[i].at[word], a.bands[i].at[word + 1]}},
                         {{b.bands[j].at[word], b.bands[j].at[word + 1]}});
                });
}

#include "templates/mma/pipeline.cuh"
