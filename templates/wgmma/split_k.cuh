// How the wgmma kernel splits K between warpgroups, or between the blocks of a cluster.
#include "templates/wgmma/store.cuh"

// When two consumers share each step, the second hands its accumulators to the first.
struct handover {
    static constexpr int RUNS = SLABS * TILE_N / 8;
    static constexpr int FILLED = HANDOVER_BARRIER, EMPTIED = FILLED + 1;
    accumulators4 *runs = (accumulators4 *)(shared + HANDOVER) + threadIdx.x % WARPGROUP;

    MEMBER void give(const tile_accumulators &accumulators, int turn) const
    {
        if (turn > 0)
            named_barrier_wait(EMPTIED, 2 * WARPGROUP);
#pragma unroll
        for (int i = 0; i < RUNS; i++) {
            const accumulator *run = &accumulators[i / (TILE_N / 8)][i % (TILE_N / 8) * 4];
            runs[i * WARPGROUP] = {run[0], run[1], run[2], run[3]};
        }
        named_barrier_arrive(FILLED, 2 * WARPGROUP);
    }

    MEMBER void take(tile_accumulators &accumulators, bool is_last) const
    {
        named_barrier_wait(FILLED, 2 * WARPGROUP);
#pragma unroll
        for (int i = 0; i < 4 * RUNS; i++)
            accumulators[i / (TILE_N / 2)][i % (TILE_N / 2)] += runs[i / 4 * WARPGROUP].at[i % 4];
        if (!is_last)
            named_barrier_arrive(EMPTIED, 2 * WARPGROUP);
    }
};

// When a cluster shares a tile's K, each block owns some of the tile's fragments. All blocks send
// it theirs, and it adds them up in the order of the senders' ranks.
struct cluster_split_k {
    static constexpr int ACROSS = TILE_N / 8, WARPS = WARPGROUPS_M * 4;
    const int rank, warp;

    MEMBER int own_fragments() const
    {
        return greater(0, lesser(OWN_FRAGMENTS, FRAGMENTS - rank * OWN_FRAGMENTS));
    }

    static MEMBER int offset_of(int sender, int own)
    {
        return INBOX + (sender * OWN_FRAGMENTS + own) * FRAGMENT_BYTES + threadIdx.x % 32 * 16;
    }

    MEMBER void begin(int turn) const
    {
        const ring inbox = {STAGES};
        barrier_wait(inbox.empty(), turn % 2 ^ 1);
        if (warp == 0 && elected())
            barrier_arrive_expecting(inbox.full(), own_fragments() * CLUSTER_K * FRAGMENT_BYTES);
    }

    MEMBER void send(const slab_accumulators &accumulators, int top) const
    {
        const ring inbox = {STAGES};
        const unsigned first = not_hoisted(top / 16 * ACROSS);
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
            const unsigned fragment = first + j, owner = fragment / greater(OWN_FRAGMENTS, 1);
            const unsigned to =
                shared_address(shared) + offset_of(rank, fragment - owner * OWN_FRAGMENTS);
            const accumulator *run = accumulators + 4 * j;
            send_to_block(address_in_block(to, owner), as_sent(run[0]), as_sent(run[1]),
                          as_sent(run[2]), as_sent(run[3]), address_in_block(inbox.full(), owner));
        }
    }

    MEMBER void add_up(const arguments &args, const task &t, const tile_vectors &vectors, int turn,
                       bool is_last) const
    {
        const ring inbox = {STAGES};
        const auto epilogue = lane_epilogue(args, t, 0);
        barrier_wait_for_cluster(inbox.full(), turn % 2);
#pragma unroll 2
        for (int own = warp; own < own_fragments(); own += WARPS) {
            accumulators4 sum = *(const accumulators4 *)(shared + offset_of(0, own));
#pragma unroll
            for (int sender = 1; sender < CLUSTER_K; sender++)
                add(sum, *(const accumulators4 *)(shared + offset_of(sender, own)));
            const unsigned fragment = rank * OWN_FRAGMENTS + own;
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const int row = fragment / ACROSS * 16 + 8 * half, column = fragment % ACROSS * 8;
                const accumulator pair[] = {sum.at[2 * half], sum.at[2 * half + 1]};
                epilogue.write<true>(pair, row, column, vectors, lane_row() + row,
                                     lane_column() + column);
            }
        }
        __syncwarp();
        // After the last tile the others may be gone.
        if (!is_last && threadIdx.x % 32 < CLUSTER_K)
            barrier_arrive_in_block(inbox.empty(), threadIdx.x % 32);
    }
};
