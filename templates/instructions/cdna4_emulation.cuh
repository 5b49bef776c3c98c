// What the instructions of cdna4.cuh do, for the host to run. The lanes' elements are those that
// AMD's Composable Kernel describes.
#include "templates/instructions/cdna_emulation.cuh"

// 16 by 16 accumulators over RUNS of 64 bytes of K. Of each run, lane 16 q + i holds bytes 16 q
// onward of A's row i and of B's column i. Its accumulators are those of the earlier instructions.
template <int OF_A, int OF_B, int RUNS>
DEVICE void mfma_of_runs(floats4 &d, const words<4> *a, const words<4> *b)
{
    constexpr int EACH = 16 / BYTES<OF_B>;
    struct {
        float a[RUNS][EACH], b[RUNS][EACH];
    } own;
    for (int run = 0; run < RUNS; run++)
        for (int k = 0; k < EACH; k++) {
            own.a[run][k] = load<OF_A>(a + run, k);
            own.b[run][k] = load<OF_B>(b + run, k);
        }

    const auto *lanes = share_with_warp<64>("v_mfma", own);
    const int top = threadIdx.x % 64 / 16 * 4, column = threadIdx.x % 16;
    for (int i = 0; i < 4; i++)
        for (int run = 0; run < RUNS; run++)
            for (int quarter = 0; quarter < 4; quarter++)
                for (int k = 0; k < EACH; k++)
                    d.at[i] += lanes[16 * quarter + top + i].a[run][k] *
                               lanes[16 * quarter + column].b[run][k];
}

// v_mfma_f32_16x16x32, in f16 or bf16.
template <int TYPE> DEVICE void mfma_k32(floats4 &d, const words<4> &a, const words<4> &b)
{
    mfma_of_runs<TYPE, TYPE, 1>(d, &a, &b);
}

// v_mfma_f32_16x16x128_f8f6f4, in e4m3 and e5m2.
template <int OF_A, int OF_B>
DEVICE void mfma_k128(floats4 &d, const words<4> (&a)[2], const words<4> (&b)[2])
{
    mfma_of_runs<OF_A, OF_B, 2>(d, a, b);
}
