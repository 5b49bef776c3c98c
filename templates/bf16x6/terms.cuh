// An f32 as a sum of three bf16 terms, and the products of terms that matter.
#include "templates/bf16x6/layout.cuh"

enum { HIGH, MIDDLE, LOW };

// Lifted by this much, the last bit of an f32 subnormal is one that bf16 has. So the terms of any
// value add up to it exactly, unless they overflow.
constexpr float LIFT = 0x1p16f, UNDO_LIFTS = 1 / (LIFT * LIFT);

template <class Take> DEVICE void split_pair(float first, float second, Take take)
{
    first *= LIFT;
    second *= LIFT;
#pragma unroll
    for (int term = HIGH; term <= LOW; term++) {
        const unsigned pair = encode<BF16>(first, second);
        take(term, pair);
        first -= decode<BF16>(pair);
        second -= decode<BF16>(pair >> 16);
    }
}

template <bool IS_A, int COUNT>
DEVICE void read_along_k(stage_ring at, unsigned line, unsigned k, float (&to)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i += 4) {
        const floats4 piece = *(const floats4 *)value_at<IS_A>(at, line, k + i);
#pragma unroll
        for (int j = 0; j < 4; j++)
            to[i + j] = piece.at[j];
    }
}

DEVICE void release(stage_ring at)
{
    fence_for_async_units();
    arrive_as_warp(at.empty());
}

// One thread takes a column of B from a stage to a slot.
DEVICE void split_column(stage_ring from, slot_ring to, unsigned column)
{
    float values[TILE_K];
    barrier_wait(from.full(), from.phase);
    if constexpr (K_MAJOR<false>)
        read_along_k<false>(from, column, 0, values);
    else
#pragma unroll
        for (int k = 0; k < TILE_K; k++)
            values[k] = *value_at<false>(from, column, k);
    release(from);

    barrier_wait(to.empty(), to.phase ^ 1);
#pragma unroll
    for (int quarter = 0; quarter < 4; quarter++) {
        words<4> pieces[TERMS];
#pragma unroll
        for (int t = 0; t < 4; t++)
            split_pair(values[first_k_of(t, quarter)], values[first_k_of(t, quarter) + 1],
                       [&](int term, unsigned pair) { pieces[term].at[t] = pair; });
#pragma unroll
        for (int term = 0; term < TERMS; term++)
            *(words<4> *)(shared + term_start(to, term) +
                          swizzled(column, half_of_line(to) + 16 * quarter)) = pieces[term];
    }
    fence_for_async_units();
    arrive_as_warp(to.full());
}

// A lane's share of the terms of A, for each 16 of a stage's K.
struct fragments {
    unsigned of[TERMS][2][4];

    // It has rows `top` and top + 8.
    MEMBER fragments(stage_ring from, unsigned top)
    {
        const unsigned t = threadIdx.x % 4;
        float values[2][8];
        barrier_wait(from.full(), from.phase);
#pragma unroll
        for (int row = 0; row < 2; row++)
            if constexpr (K_MAJOR<true>)
                read_along_k<true>(from, top + 8 * row, first_k_of(t, 0), values[row]);
            else
#pragma unroll
                for (int i = 0; i < 8; i++)
                    values[row][i] =
                        *value_at<true>(from, top + 8 * row, first_k_of(t, i / 2) + i % 2);
#pragma unroll
        for (int quarter = 0; quarter < 4; quarter++)
#pragma unroll
            for (int row = 0; row < 2; row++)
                split_pair(values[row][2 * quarter], values[row][2 * quarter + 1],
                           [&](int term, unsigned pair) {
                               of[term][quarter / 2][quarter % 2 * 2 + row] = pair;
                           });
#pragma unroll
        for (int i = 0; i < 2 * TERMS; i++) // or else the last are made between instructions
            pin(of[i / 2][i % 2]);
        release(from);
    }

    // Tensor cores cut off what lies far below the sum so far, so the smallest products go first.
    // The three that are left out come to less than an f32's rounding of one product.
    MEMBER void issue(float (&sums)[TILE_N / 2], slot_ring at)
    {
        constexpr int PRODUCTS[][2] = {{LOW, HIGH},    {HIGH, LOW},    {MIDDLE, MIDDLE},
                                       {MIDDLE, HIGH}, {HIGH, MIDDLE}, {HIGH, HIGH}};
        const descriptor b =
            descriptor::of(shared_address(shared) + term_start(at, 0) + half_of_line(at));
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < 2 * 6; i++)
            wgmma<TILE_N>(sums, of[PRODUCTS[i / 2][0]][i % 2],
                          b + (PRODUCTS[i / 2][1] * BLOCK_BYTES + i % 2 * 32) / 16, i > 0);
        wgmma_commit();
    }
};
