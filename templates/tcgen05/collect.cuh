// How a writer gets its 16 rows of a tile's sums into registers.
#include "templates/tcgen05/layout.cuh"

template <int COUNT> DEVICE void read_columns(float (&sums)[COUNT], unsigned address)
{
#pragma unroll
    for (int i = 0; i < COUNT; i += 4)
        tensor_memory_load(sums + i, address + 2 * i);
    tensor_memory_loads_wait();
    pin(sums);
}

struct collector {
    const int top;       // the warp's first row
    const unsigned rows; // the same in tensor memory
    unsigned turn = 0;

    MEMBER accumulator_buffer next_full_buffer()
    {
        const accumulator_buffer buffer(turn++);
        barrier_wait(buffer.full(), buffer.phase);
        __syncwarp();
        fence_after_wait();
        return buffer;
    }

    MEMBER void collect(slab_accumulators &accumulators)
    {
        const accumulator_buffer buffer = next_full_buffer();
        read_columns(accumulators, buffer.in(rows));
        tell_leader(buffer.empty());
    }
};
