// What the instructions of dmma.cuh do, after the PTX manual, for the host to run.
#include "templates/common/types.cuh"
#include "templates/instructions/cp_async_emulation.cuh"

// Fills SIZE bytes of shared memory, from global memory or else with zeros.
template <int SIZE> DEVICE void start_whole_copy(int to, const double *from, bool is_inside)
{
    emulate(PTX_CP_ASYNC, shared_address(shared + to), (word)from, is_inside ? SIZE : 0, SIZE);
}

// mma.sync: 8 HALVES by 8 accumulators over 4 FOURS of K. Lane 4 g + t holds, for each half h:
//   in a[HALVES f + h]       element 4 f + t of A's row g + 8 h;
//   in b[f]                  the same element of B's column g;
//   in d[2 h], d[2 h + 1]    columns 2 t and 2 t + 1 of row g + 8 h.
template <int HALVES, int FOURS> DEVICE void dmma_of(double *d, const double *a, const double *b)
{
    struct {
        double a[HALVES * FOURS], b[FOURS];
    } own;
    __builtin_memcpy(own.a, a, sizeof own.a);
    __builtin_memcpy(own.b, b, sizeof own.b);
    const auto *lanes = share_with_warp<32>("mma.sync", own);
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (int i = 0; i < 2 * HALVES; i++)
        for (int k = 0; k < 4 * FOURS; k++)
            d[i] = fma(lanes[4 * g + k % 4].a[k / 4 * HALVES + i / 2],
                       lanes[4 * (2 * t + i % 2) + k % 4].b[k / 4], d[i]);
}

DEVICE void dmma_m8(double &left, double &right, double a, double b)
{
    double d[] = {left, right};
    dmma_of<1, 1>(d, &a, &b);
    left = d[0];
    right = d[1];
}

template <int FOURS>
DEVICE void dmma_m16(double (&d)[4], const double (&a)[2 * FOURS], const double (&b)[FOURS])
{
    dmma_of<2, FOURS>(d, a, b);
}
