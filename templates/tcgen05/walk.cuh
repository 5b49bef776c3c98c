// Which tiles a cluster takes. Each kind of warp walks them by itself.
//
// Of C clusters, number c takes tiles c, c + C and so on. Where the grid has no more clusters than
// run at once, that is all. But how many large ones fit differs from card to card, so there the
// grid has a cluster for each tile, and those that are running STEAL: they cancel one that has yet
// to start, and take its tiles. The card's answers go round a ring in every block.
#include "templates/tcgen05/layout.cuh"

constexpr bool STEALS = ANSWER_COUNT > 0;
constexpr int ANSWER_BYTES = 16, WRITING_THREADS = 32 * WRITERS;
constexpr int WALKERS = WRITING_THREADS + 32 + 1; // with the issuer and the producer
static_assert(!STEALS || LONE_PRODUCER, "a cursor over groups cannot go back");
static_assert(!STEALS || STEP_SCALES == 0, "the warps that fetch scales do not steal");

struct answer : place_in_turn<ANSWER_COUNT, ANSWER_BARRIERS> {
    using place_in_turn::place_in_turn;

    MEMBER unsigned address() const
    {
        return shared_address(shared) + ANSWERS + index * ANSWER_BYTES;
    }
};

// The walk of TOGETHER threads that wait for each other, and so must see the same tiles.
template <int TOGETHER> struct tile_walk {
    task_list &tasks;
    unsigned number = tasks.first, answers = 0;

    MEMBER bool has_tile() const
    {
        return tasks.tiles.has(number);
    }

    // For the producer. It asks as a cluster's tiles begin, so the answer is there when they end.
    MEMBER void ask_for_more() const
    {
        if (!STEALS || number >= tasks.stride)
            return;
        const answer next(answers);
        if (tasks.rank == 0)
            barrier_wait(next.empty(), next.phase ^ 1);
        barrier_arrive_expecting(next.full(), ANSWER_BYTES);
        if (tasks.rank == 0 && !has_given_up())
            cluster_try_cancel(next.address(), next.full());
    }

    MEMBER void advance()
    {
        number += tasks.stride;
        if (!STEALS || has_tile())
            return;
        const answer next(answers++);
        barrier_wait_for_cluster(next.full(), next.phase);
        if (have_given_up<TOGETHER>())
            return;
        if (const int block = first_cancelled_block(next.address()); block >= 0)
            number = (unsigned)block / CLUSTER;
        fence_for_async_units();
        barrier_arrive_in_block(next.empty(), 0);
    }
};
