// The warp that gives the tensor cores their work. All of it walks the tiles, as groups require,
// and one lane speaks.
#include "templates/tcgen05/walk.cuh"

// `form` is a descriptor without its address.
DEVICE unsigned long long operand_descriptor(unsigned long long form, unsigned address)
{
    return form | (address & 0x3ffff) >> 4;
}

// Arrives in BLOCKS blocks side by side, this one among them, once the products so far are done.
template <int BLOCKS> DEVICE void commit_to(unsigned barrier)
{
    if constexpr (BLOCKS == 1)
        tensor_commit(barrier);
    else
        tensor_commit_in_blocks(barrier, (1 << BLOCKS) - 1 << rank_in_cluster() / BLOCKS * BLOCKS);
}

DEVICE void multiply_step(unsigned accumulators, ring at, bool is_first)
{
    const unsigned long long a = operand_descriptor(A_FORM, at.data());
    const unsigned long long b = operand_descriptor(B_FORM, at.data() + A_BYTES);
#pragma unroll
    for (int i = 0; i < 4; i++)
        tensor_multiply(accumulators, a + i * A_ADVANCE, b + i * B_ADVANCE, INSTRUCTION,
                        !is_first || i > 0);
}

DEVICE void wait_for_step(ring at, const task &t, int step)
{
    const int depth = t.k_end - t.k - step * TILE_K;
    if (RAGGED_K && depth < TILE_K)
        wipe_step<32>(at, depth);
    else
        barrier_wait(at.full(), at.phase);
}

struct issuer {
    const unsigned allocation;
    ring at;
    unsigned turn = 0;

    MEMBER void lead(const task &t)
    {
        const accumulator_buffer buffer(turn++);
        barrier_wait(buffer.empty(), buffer.phase ^ 1);
#pragma unroll 1
        for (int step = 0; step < t.steps; step++, at.advance()) {
            wait_for_step(at, t, step);
            __syncwarp();
            fence_after_wait();
            if (elected() && !has_given_up()) {
                multiply_step(buffer.in(allocation), at, step == 0);
                commit_to<CLUSTER>(at.empty());
                if (step == t.steps - 1)
                    commit_to<PEERS>(buffer.full());
            }
        }
    }

    // The leader's stage is full only once the other's is too.
    MEMBER void follow(const task &t)
    {
#pragma unroll 1
        for (int step = 0; step < t.steps; step++, at.advance()) {
            wait_for_step(at, t, step);
            tell_leader(at.full());
        }
    }

    MEMBER void run(task_list &tasks)
    {
        for (tile_walk<32> walk = {tasks}; walk.has_tile(); walk.advance()) {
            if (is_leader())
                lead(tasks[walk.number]);
            else
                follow(tasks[walk.number]);
        }
        // The manual does not order commits, and none may land after the block has gone.
        for (int stage = 0; stage < STAGES; stage++, at.advance())
            barrier_wait(at.empty(), at.phase ^ 1);
    }
};
