// NVIDIA's mma.sync for f64, and cp.async to feed it. dmma_emulation.cuh says what each does.
#include "templates/common/types.cuh"
#include "templates/instructions/cp_async.cuh"

extern __shared__ __attribute__((aligned(128))) char shared[];

DEVICE unsigned shared_address(int offset)
{
    return (unsigned)__cvta_generic_to_shared(shared) + offset;
}

template <int SIZE> DEVICE void start_whole_copy(int to, const double *from, bool is_inside)
{
    if constexpr (SIZE == 16)
        asm volatile("{ .reg .pred outside; setp.eq.u32 outside, %2, 0;"
                     " cp.async.cg.shared.global.L2::128B [%0], [%1], 16, outside; }"
                     :
                     : "r"(shared_address(to)), "l"(from), "r"((unsigned)is_inside)
                     : "memory");
    else
        asm volatile("{ .reg .pred outside; setp.eq.u32 outside, %2, 0;"
                     " cp.async.ca.shared.global.L2::128B [%0], [%1], 8, outside; }"
                     :
                     : "r"(shared_address(to)), "l"(from), "r"((unsigned)is_inside)
                     : "memory");
}

DEVICE void dmma_m8(double &left, double &right, double a, double b)
{
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(left), "+d"(right)
                 : "d"(a), "d"(b));
}

template <int FOURS>
DEVICE void dmma_m16(double (&d)[4], const double (&a)[2 * FOURS], const double (&b)[FOURS])
{
    if constexpr (FOURS == 1)
        asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
                     " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
                     : "d"(a[0]), "d"(a[1]), "d"(b[0]));
    else if constexpr (FOURS == 2)
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
                     : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
    else
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3},"
                     " {%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};"
                     : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
                     : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(a[4]), "d"(a[5]), "d"(a[6]),
                       "d"(a[7]), "d"(b[0]), "d"(b[1]), "d"(b[2]), "d"(b[3]));
}
