// Arithmetic on pairs of 16-bit numbers, as Hopper and Blackwell have it.
#include "templates/common/types.cuh"

// (bits & mask) ^ flipped, which the compiler would make two instructions of.
DEVICE unsigned masked_xor(unsigned bits, unsigned mask, unsigned flipped)
{
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(flipped));
    return bits;
}

template <int TYPE> DEVICE unsigned subtract_pairs(unsigned x, unsigned y)
{
    if constexpr (TYPE == F16)
        asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
    else
        asm("sub.rn.bf16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
    return x;
}

template <int TYPE> DEVICE unsigned multiply_pairs(unsigned x, unsigned y)
{
    if constexpr (TYPE == F16)
        asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
    else
        asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
    return x;
}
