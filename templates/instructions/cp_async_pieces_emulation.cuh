// What the instruction of cp_async_pieces.cuh does, for the host to run.
#include "templates/instructions/cp_async_emulation.cuh"

template <int SIZE, bool IS_COMMON = false> DEVICE void start_piece(int to, const char *from)
{
    emulate(PTX_CP_ASYNC, shared_address(shared + to), (word)from, SIZE, SIZE);
}

DEVICE void prefetch_pieces(const char *from, int bytes)
{
}

DEVICE char *staged(int offset)
{
    return shared + offset;
}

template <class T> DEVICE void settle(T &value)
{
}

DEVICE void settle_place(int &offset)
{
}

DEVICE char *in_global_memory(char *address)
{
    return address;
}

DEVICE void end_of_preparation(unsigned never_zero)
{
}
