// What the instructions of cdna.cuh do, after AMD's manuals, for the host to run.
#include "templates/common/types.cuh"
#include "templates/platform/warp_emulation.cuh"

// 16 by 16 accumulators over 32 bytes of K. Lane 16 q + i holds bytes 8 q onward of A's row i and
// of B's column i, and the accumulators of rows 4 q to 4 q + 3 in column i. For f32 it is two
// instructions, each of which takes one word.
DEVICE void mfma(floats4 &d, const words<2> &a, const words<2> &b)
{
    constexpr int OF_A = IS_INTEGER<A_TYPE> ? B_TYPE : A_TYPE, EACH = 8 / BYTES<B_TYPE>;
    struct {
        float a[EACH], b[EACH];
    } own;
    for (int k = 0; k < EACH; k++) {
        own.a[k] = load<OF_A>(&a, k);
        own.b[k] = load<B_TYPE>(&b, k);
    }

    const auto *lanes = share_with_warp<64>("v_mfma", own);
    const int top = threadIdx.x % 64 / 16 * 4, column = threadIdx.x % 16;
    for (int i = 0; i < 4; i++) {
        float sum = d.at[i];
        for (int quarter = 0; quarter < 4; quarter++)
            for (int k = 0; k < EACH; k++)
                sum += lanes[16 * quarter + top + i].a[k] * lanes[16 * quarter + column].b[k];
        d.at[i] = sum;
    }
}

// The same in i8, with sums that wrap. Its own products are few and small enough to sum as floats.
DEVICE void mfma(words<4> &d, const words<2> &a, const words<2> &b)
{
    floats4 products = {};
    mfma(products, a, b);
    for (int i = 0; i < 4; i++)
        d.at[i] += (int)products.at[i];
}
