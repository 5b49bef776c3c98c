// cp.async's groups of copies, which ampere.cuh and tma.cuh both start.
#include "templates/platform/cuda.cuh"

DEVICE void commit_copies()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int PENDING> DEVICE void wait_for_copies()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Keeps what follows from a value from being worked out before a loop, and held in registers.
DEVICE unsigned not_hoisted(unsigned value)
{
    asm volatile("" : "+r"(value));
    return value;
}
