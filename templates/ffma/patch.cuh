// Which of a tile's elements each thread sums: OWN_M rows by OWN_N columns, over its warp's part of
// each step. Along either side the threads take four at a time in turn, and then any last two.
//
//     with 2 threads that own 10   | 0 0 0 0 1 1 1 1 | 0 0 0 0 1 1 1 1 | 0 0 1 1 |
#include "templates/common/epilogue.cuh"

constexpr int WARP_K = TILE_K / WARPS_K, PART_THREADS = THREADS / WARPS_K;

template <bool IS_A> struct side {
    static constexpr int LANES = IS_A ? 32 / LANES_N : LANES_N;
    static constexpr int OWNERS = LANES * (IS_A ? WARPS_M : WARPS_N);
    static constexpr int OWN = (IS_A ? TILE_M : TILE_N) / OWNERS, IN_FOURS = OWN / 4 * 4;
    static_assert(OWN % 2 == 0 && IN_FOURS > 0);

    // Each four lanes form a square, since a wide read takes half as long when lanes that differ in
    // one of their two low bits share an address.
    static MEMBER int owner()
    {
        const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
        return IS_A ? warp / WARPS_N % WARPS_M * LANES + lane / (2 * LANES_N) * 2 + lane % 2
                    : warp % WARPS_N * LANES + lane / 2 % LANES;
    }

    static MEMBER int first()
    {
        return 4 * owner();
    }

    static MEMBER int from_first(int own)
    {
        return own / 4 * 4 * OWNERS + own % 4 - (own < IN_FOURS ? 0 : 2 * owner());
    }
};

constexpr int OWN_M = side<true>::OWN, OWN_N = side<false>::OWN;

using own_accumulators = accumulator[OWN_M][OWN_N];

DEVICE int own_part()
{
    return WARPS_K == 1 ? 0 : threadIdx.x / PART_THREADS;
}
