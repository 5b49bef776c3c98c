// Reads integer weights, and turns them into the pairs of halves that mma.sync takes as its A.
//
// A warp's step is one run of 64. Of each line, lane l needs the pairs at k = 8 i + 2 (l % 4), two
// for each slice. In the interleaved layout they lie side by side, and are read in one go.
#include "templates/mma/lanes.cuh"

#if HAS_WEIGHTS
#include "templates/mma/weight_groups.cuh"

DEVICE unsigned masked_xor(unsigned bits, unsigned mask, unsigned flipped)
{
    return (bits & mask) ^ flipped;
}

DEVICE unsigned select_bits(unsigned mask, unsigned where_set, unsigned elsewhere)
{
    return (where_set & mask) | (elsewhere & ~mask);
}

// Before Hopper, pairs of bf16 have only a multiply-add. The constants are pairs of -1 and of -0.

template <int TYPE> DEVICE unsigned subtract_pairs(unsigned x, unsigned y)
{
    return fma_pairs<TYPE>(y, TYPE == F16 ? 0xbc00bc00 : 0xbf80bf80, x);
}

template <int TYPE> DEVICE unsigned multiply_pairs(unsigned x, unsigned y)
{
    return fma_pairs<TYPE>(x, y, 0x80008000);
}

#define MINUS_128 0xc300c300
#include "templates/common/dequantise.cuh"

template <> struct reader<true> : weight_groups {
    using quarter = words<BITS<A_TYPE> / 2>; // of a run
    quarter interleaved[BANDS];

    MEMBER reader(const arguments &args, const task &t) : weight_groups(args, t)
    {
    }

    MEMBER void begin_step(int stage)
    {
        advance_groups();
#pragma unroll
        for (int band = 0; band < (A_INTERLEAVED ? BANDS : 0); band++)
            interleaved[band] = *(const quarter *)find(stage, band, lane() % 4 * sizeof(quarter));
    }

    MEMBER unsigned codes_of(int stage, int band, int pair) const
    {
        if constexpr (A_INTERLEAVED && BITS<A_TYPE> == 8)
            return __byte_perm(interleaved[band].at[pair / 2], 0, pair % 2 ? 0x3322 : 0x1100);
        else if constexpr (A_INTERLEAVED)
            return interleaved[band].at[pair / 4] >> pair % 4 * 4;
        const char *both = find(stage, band, (4 * pair + lane() % 4) * BITS<A_TYPE> / 4);
        return BITS<A_TYPE> == 8 ? __byte_perm(load_bits<F16>(both, 0), 0, 0x1100)
                                 : load_bits<U8>(both, 0) * 0x1001;
    }

    MEMBER void read(int stage, int slice, fragments<true> &to)
    {
        if (slice == 0)
            begin_step(stage);
#pragma unroll
        for (int i = 0; i < 2 * BANDS; i++) {
            const group &of = groups[i / 2][slice * GROUPS / SLICES];
            const int pair = 2 * slice + i % 2, in_word = A_INTERLEAVED ? pair % 4 : 0;
            to.bands[i / 2].at[i % 2] =
                IS<A_TYPE, TABLED>
                    ? scale_values(tabled_values(codes_of(stage, i / 2, pair - in_word), in_word),
                                   in_both_halves(of.scale))
                    : dequantise(codes_of(stage, i / 2, pair), of.zero, of.scale);
        }
    }
};
#endif
