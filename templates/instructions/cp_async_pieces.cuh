// cp.async for a piece of 4, 8 or 16 bytes. Both of its addresses are multiples of its size.
#include "templates/instructions/cp_async.cuh"

extern __shared__ __attribute__((aligned(128))) char shared[];

DEVICE unsigned shared_start()
{
    return (unsigned)__cvta_generic_to_shared(shared);
}

DEVICE char *staged(int offset)
{
    return (char *)__cvta_shared_to_generic(shared_start() + offset);
}

// Readers of one line queue up in L2, so what IS_COMMON to all blocks goes through L1.
template <int SIZE, bool IS_COMMON = false> DEVICE void start_piece(int to, const char *from)
{
    const unsigned address = shared_start() + to;
    if constexpr (SIZE == 16 && !IS_COMMON)
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(address), "l"(from)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from),
                     "n"(SIZE)
                     : "memory");
}

// Brings whole pieces of 16 bytes to L2. It is safe before wait_for_earlier_kernels.
DEVICE void prefetch_pieces(const char *from, int bytes)
{
#if HAS_DEPENDENT_LAUNCH
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

// Compilers put off working out a value until it is used, which may be after a wait. These have it
// ready by the next end_of_preparation.

template <class Word> DEVICE void settle(Word &value)
{
    asm volatile("" : "+r"(value));
}

DEVICE void settle(char *&global)
{
    asm volatile("" : "+l"(global));
}

DEVICE void settle_place(int &offset)
{
    settle(offset += shared_start());
    offset -= shared_start();
}

// A settled address has lost its space.
DEVICE char *in_global_memory(char *address)
{
    __builtin_assume(__isGlobal(address));
    return address;
}

// The assembler keeps instructions ahead of a branch, even of one that is never taken.
DEVICE void end_of_preparation(unsigned never_zero)
{
    asm volatile("{ .reg .pred ends; setp.eq.u32 ends, %0, 0; @ends exit; }" ::"r"(never_zero));
}
