// What the rdna3 and rdna4 families share. They differ in which rows of a fragment a lane holds.
#include "templates/mma/lines.cuh"

constexpr int LANE_ROWS = 8, LANE_COLUMNS = 1;

DEVICE int lane_column()
{
    return lane() % 16;
}

DEVICE void multiply_slice(warp_accumulators &accumulators, const fragments<true> &a,
                           const fragments<false> &b)
{
#pragma unroll
    for (int i = 0; i < FRAGMENTS_M; i++)
#pragma unroll
        for (int j = 0; j < FRAGMENTS_N; j++)
            sum_into(accumulators[i][j], [&](auto &sums) { wmma(sums, a.bands[i], b.bands[j]); });
}
