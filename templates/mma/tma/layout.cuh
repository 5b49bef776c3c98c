// What the producer and the consumers of the mma family's TMA kernel share: the ring and the tiles.
//
//     0          | stage 0 | stage 1 | ...     as templates/mma/layout.cuh draws them
//     INBOX      | part 0 | part 1 | ...       where K is split: OWN_FRAGMENTS from each part
//     BARRIERS   | full, empty | ...           a pair for each stage, and one for the inbox
#include "templates/common/groups.cuh"
#include "templates/instructions/tma.cuh"
#include "templates/mma/layout.cuh"

// A position in the ring of stages. Its offset is counted and not multiplied, which keeps it out of
// the lanes' registers.
struct ring {
    unsigned stage = 0, phase = 0;
    int offset = 0;

    MEMBER ring next() const
    {
        return stage + 1 == STAGES ? ring{0, phase ^ 1, 0}
                                   : ring{stage + 1, phase, offset + STAGE_BYTES};
    }

    MEMBER unsigned full() const
    {
        return shared_address(shared + BARRIERS) + stage * 16;
    }

    MEMBER unsigned empty() const
    {
        return full() + 8;
    }
};

DEVICE unsigned rank()
{
    return CLUSTER_K > 1 ? rank_in_cluster() : 0;
}

// A cluster's blocks take the same tiles, and each its own steps of them. Whole warps ask together.
struct task_list {
    scheduler_for<unsigned, TILE_M, TILE_N, BAND_TILES, 32> tiles;
    const unsigned first = blockIdx.x / CLUSTER_K, stride = gridDim.x / CLUSTER_K;

    MEMBER explicit task_list(const arguments &args) : tiles(args)
    {
    }

    MEMBER task operator[](unsigned number) const
    {
        task t = tiles[number];
        const unsigned steps = divide_up(t.k_end - t.k_begin, TILE_K);
        t.k_end = t.k_begin + steps * (rank() + 1) / CLUSTER_K * TILE_K;
        t.k_begin += steps * rank() / CLUSTER_K * TILE_K;
        return t;
    }
};
