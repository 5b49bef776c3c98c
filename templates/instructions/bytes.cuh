// An instruction on the bytes of words, which every NVIDIA GPU has.
#include "templates/common/types.cuh"

// prmt takes only one constant, and ptxas would fetch the other again for each. So this adds a 0
// that it cannot see.
DEVICE unsigned kept_in_register(unsigned constant)
{
    asm("{ .reg .b32 zero; mov.u32 zero, %%tid.y; add.u32 %0, %0, zero; }" : "+r"(constant));
    return constant;
}

// Unlike __byte_perm, this heeds the top bit of each nibble of `choices`.
DEVICE unsigned permute_bytes(unsigned low, unsigned high, unsigned choices)
{
    asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(choices));
    return low;
}
