// Consumers that share a tile would finish it together, and the tensor cores would stand idle while
// they wrote it. So each lets the one before have the tensor cores to itself for its last steps.
//
//     consumer 0   | ... shared steps | last steps | write      |
//     consumer 1   | ... shared steps |            | last steps | write |
#include "templates/wgmma/layout.cuh"

// One consumer cannot keep the tensor cores busy if it has work in registers. It must also be able
// to run ahead, which it cannot if stages are wiped together, or are filled several steps late.
constexpr bool STAGGERS = WARPGROUPS_M > 1 && CLUSTER_K == 1 && !PROMOTES && !CONVERTS &&
                          (A_TYPE != F32 || A_ROW_MAJOR) && !RAGGED_K && !HAS_UNALIGNED;

struct stagger {
    const int consumer;
    const bool is_on;
    int steps_to_pause;

    // The steps that wait fill stages, so they are few if the next tile needs to be loaded. A tile
    // must be longer than the ring, or a consumer could signal twice before the next had heard.
    MEMBER stagger(int consumer, int steps, bool is_last)
        : consumer(consumer), is_on(STAGGERS && steps > STAGES),
          steps_to_pause(is_on && consumer > 0 ? steps - (is_last ? STAGES - 1 : 2) : 0)
    {
    }

    MEMBER void after_step()
    {
        if (STAGGERS && --steps_to_pause == 0)
            named_barrier_wait(TURN_BARRIER + consumer - 1, 2 * WARPGROUP);
    }

    MEMBER void after_tile() const
    {
        if (is_on && consumer < CONSUMERS - 1)
            named_barrier_arrive(TURN_BARRIER + consumer, 2 * WARPGROUP);
    }
};
