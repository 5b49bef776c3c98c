// The matrix instructions of AMD's CDNA 2 and 3. cdna_emulation.cuh says what they do.
#include "templates/common/types.cuh"

__shared__ __attribute__((aligned(128))) char shared[SHARED_BYTES];

template <class T> using four = T __attribute__((ext_vector_type(4)));

// AMD calls e4m3 fp8, and e5m2 bf8.
template <int OF_A, int OF_B> DEVICE four<float> mfma_of(long a, long b, four<float> d)
{
    if constexpr (OF_A == F16)
        return __builtin_amdgcn_mfma_f32_16x16x16f16(__builtin_bit_cast(four<_Float16>, a),
                                                     __builtin_bit_cast(four<_Float16>, b), d, 0, 0,
                                                     0);
    else if constexpr (OF_A == BF16)
        return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(
            __builtin_bit_cast(four<short>, a), __builtin_bit_cast(four<short>, b), d, 0, 0, 0);
    else if constexpr (OF_A == F32) // one word at a time
        return __builtin_amdgcn_mfma_f32_16x16x4f32(
            float_from_bits(a >> 32), float_from_bits(b >> 32),
            __builtin_amdgcn_mfma_f32_16x16x4f32(float_from_bits(a), float_from_bits(b), d, 0, 0,
                                                 0),
            0, 0, 0);
    else if constexpr (OF_A == E4M3_FNUZ && OF_B == E4M3_FNUZ)
        return __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(a, b, d, 0, 0, 0);
    else if constexpr (OF_A == E4M3_FNUZ && OF_B == E5M2_FNUZ)
        return __builtin_amdgcn_mfma_f32_16x16x32_fp8_bf8(a, b, d, 0, 0, 0);
    else if constexpr (OF_A == E5M2_FNUZ && OF_B == E4M3_FNUZ)
        return __builtin_amdgcn_mfma_f32_16x16x32_bf8_fp8(a, b, d, 0, 0, 0);
    else
        return __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8(a, b, d, 0, 0, 0);
}

template <int OF_A = IS_INTEGER<A_TYPE> ? B_TYPE : A_TYPE>
DEVICE void mfma(floats4 &d, const words<2> &a, const words<2> &b)
{
    static_assert(!IS<OF_A, FP8_OCP>, "it would be misread");
    d = __builtin_bit_cast(floats4, mfma_of<OF_A, B_TYPE>(__builtin_bit_cast(long, a),
                                                          __builtin_bit_cast(long, b),
                                                          __builtin_bit_cast(four<float>, d)));
}

// In i8. CDNA 2 takes one word at a time.
DEVICE void mfma(words<4> &d, const words<2> &a, const words<2> &b)
{
    four<int> sums = __builtin_bit_cast(four<int>, d);
#ifdef __gfx90a__
    sums = __builtin_amdgcn_mfma_i32_16x16x16i8(a.at[0], b.at[0], sums, 0, 0, 0);
    sums = __builtin_amdgcn_mfma_i32_16x16x16i8(a.at[1], b.at[1], sums, 0, 0, 0);
#else
    sums = __builtin_amdgcn_mfma_i32_16x16x32_i8(__builtin_bit_cast(long, a),
                                                 __builtin_bit_cast(long, b), sums, 0, 0, 0);
#endif
    d = __builtin_bit_cast(words<4>, sums);
}
