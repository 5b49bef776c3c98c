// What the instruction of turing.cuh does, after the PTX manual, for the host to run.
#include "templates/common/types.cuh"
#include "templates/platform/warp_emulation.cuh"

// 16 by 8 accumulators over 8 of K, in f16. Lane 4 g + t holds, for h of 0 and 1:
//   in a[h]                  columns 2 t and 2 t + 1 of A's row g + 8 h;
//   in b                     rows 2 t and 2 t + 1 of B's column g;
//   in d[2 h], d[2 h + 1]    columns 2 t and 2 t + 1 of row g + 8 h.
DEVICE void mma_k8(floats4 &d, const words<2> &a, unsigned b)
{
    struct {
        float a[2][2], b[2];
    } own;
    for (int i = 0; i < 4; i++) {
        own.a[i / 2][i % 2] = load<F16>(&a, i);
        own.b[i % 2] = load<F16>(&b, i % 2);
    }

    const auto *lanes = share_with_warp<32>("mma.sync", own);
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 8; k++)
            d.at[i] +=
                lanes[4 * g + k / 2].a[i / 2][k % 2] * lanes[4 * (2 * t + i % 2) + k / 2].b[k % 2];
}

// Twice m8n8k16 in s8, with sums that wrap. Lane 4 g + t holds bytes 4 t onward of A's row g and of
// B's column g, and columns 2 t and 2 t + 1 of D's row g.
DEVICE void mma_k8(words<4> &d, const words<2> &a, unsigned b)
{
    const struct {
        unsigned a[2], b;
    } own = {{a.at[0], a.at[1]}, b};
    const auto *lanes = share_with_warp<32>("mma.sync", own);
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 16; k++)
            d.at[i] += (int)(load<I8>(&lanes[4 * g + k / 4].a[i / 2], k % 4) *
                             load<I8>(&lanes[4 * (2 * t + i % 2) + k / 4].b, k % 4));
}
