// Turing's mma.sync, which is half as deep as Ampere's. turing_emulation.cuh says what it does.
#include "templates/common/types.cuh"

DEVICE void mma_k8(floats4 &d, const words<2> &a, unsigned b)
{
    static_assert(B_TYPE == F16 || B_TYPE == I8);
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
                 " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(d.at[0]), "+f"(d.at[1]), "+f"(d.at[2]), "+f"(d.at[3])
                 : "r"(a.at[0]), "r"(a.at[1]), "r"(b));
}

// In s8 the same words are 16 of K, and an instruction has only eight rows.
DEVICE void mma_k8(words<4> &d, const words<2> &a, unsigned b)
{
#pragma unroll
    for (int half = 0; half < 2; half++)
        asm volatile(
            "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(d.at[2 * half]), "+r"(d.at[2 * half + 1])
            : "r"(a.at[half]), "r"(b));
}
