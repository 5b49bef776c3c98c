// The platform part for NVIDIA GPUs: what the other templates cannot say in plain C++. They
// include this file, and on any other backend the library gives them that one's instead.

#define DEVICE static __device__ __forceinline__
#define MEMBER __device__ __forceinline__
#define KERNEL(threads, residents) \
    extern "C" __global__ void __launch_bounds__(threads, residents) KERNEL_NAME
#define GRID_CONSTANT __grid_constant__

#include "templates/common/basics.cuh"

DEVICE float half_to_float(unsigned short bits)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

// These two round to nearest even, and put `low` in the low half of the word.

DEVICE unsigned pack_halves(float low, float high)
{
    unsigned bits;
    asm("{ .reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
        : "=r"(bits)
        : "f"(low), "f"(high));
    return bits;
}

#if HAS_MMA
#define PACKS_BFLOATS
DEVICE unsigned pack_bfloats(float low, float high)
{
    unsigned bits;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
    return bits;
}

#define HAS_EXTREMES_WITH_NAN
DEVICE float lesser_or_nan(float x, float y)
{
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}

DEVICE float greater_or_nan(float x, float y)
{
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}
#endif

#if __CUDA_ARCH__ >= 890
#define PACKS_FP8
template <bool IS_E4M3> DEVICE unsigned pack_fp8(float low, float high)
{
    unsigned short bits;
    if constexpr (IS_E4M3)
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(bits) : "f"(low), "f"(high));
    else
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(bits) : "f"(low), "f"(high));
    return bits;
}
#endif

// These two may take subnormal numbers for 0.

DEVICE float quick_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float quick_reciprocal(float x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Safe before wait_for_earlier_kernels: it yields no value, and L2 sees every later write.
DEVICE void prefetch_to_l2(const void *address)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Spares L2 writing back an aligned line of 128 bytes, whose values are then undefined.
DEVICE void discard_line(void *line)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("discard.global.L2 [%0], 128;" ::"l"(line) : "memory");
#endif
}
