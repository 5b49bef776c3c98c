// A kernel that has never run on its card is first checked in a build that GIVES_UP, so that a
// mistake cannot hang the card. Once one wait has lasted too long, all of the block's end at once
// and it sends no more signals or asynchronous work. It runs on to its end, since a trap, or tensor
// memory left allocated, would ruin the application's context. A spoilt result tells the checker.
#include "templates/wgmma/layout.cuh"

// Far longer than any launch that the tuner checks.
constexpr unsigned PATIENCE_NS = 500'000'000;

DEVICE volatile unsigned &given_up()
{
    return *(volatile unsigned *)(shared + GIVEN_UP);
}

DEVICE bool has_given_up()
{
    return GIVES_UP && given_up();
}

// The same, with one answer for the block's first THREADS threads, for a warp, or for one thread.
template <int THREADS> DEVICE bool have_given_up()
{
    if constexpr (!GIVES_UP || THREADS == 1) {
        return has_given_up();
    } else if constexpr (THREADS == 32) {
        return __ballot_sync(~0u, has_given_up());
    } else {
        volatile unsigned &agreed = (&given_up())[1];
        named_barrier_wait(PATIENCE_BARRIER, THREADS);
        if (threadIdx.x == 0)
            agreed = given_up();
        named_barrier_wait(PATIENCE_BARRIER, THREADS);
        return agreed;
    }
}

DEVICE void wait_or_give_up(unsigned barrier, unsigned parity)
{
    if (!has_given_up() && !barrier_wait_at_most(barrier, parity, PATIENCE_NS))
        given_up() = true;
}

#if GIVES_UP
#define barrier_wait wait_or_give_up
#define barrier_wait_for_cluster wait_or_give_up
#define barrier_arrive(...) (has_given_up() ? void() : barrier_arrive(__VA_ARGS__))
#define barrier_arrive_expecting(...) \
    (has_given_up() ? void() : barrier_arrive_expecting(__VA_ARGS__))
#define barrier_arrive_in_block(...) \
    (has_given_up() ? void() : barrier_arrive_in_block(__VA_ARGS__))
#endif

// Before the block's first barrier.
DEVICE void patience_begin()
{
    if (GIVES_UP && threadIdx.x == 0)
        given_up() = false;
}

// Before its last, so that no block of the cluster goes until what was in flight has landed.
// Returns whether this one has given up.
DEVICE bool patience_end()
{
    if constexpr (GIVES_UP) {
        __syncwarp();
        __syncthreads();
    }
    if (has_given_up())
        __nanosleep(1'000'000);
    return has_given_up();
}
