// How the mma family's TMA kernel adds up the parts of K that warps, or a cluster's blocks, took.
// Each block owns some of the tile's fragments. Every part is sent to the owner's inbox, and there
// they are added in a fixed order.
#include "templates/mma/lanes.cuh"
#include "templates/mma/tma/layout.cuh"

constexpr int PARTS = CLUSTER_K * WARPS_K;

struct inbox_writer {
    static constexpr int ACROSS = TILE_N / 8, FRAGMENTS = TILE_M / 16 * ACROSS;
    static constexpr int OWN_FRAGMENTS = (FRAGMENTS + CLUSTER_K - 1) / CLUSTER_K;
    static constexpr int FRAGMENT_BYTES = 16 * 8 * 4, CONSUMERS_BARRIER = 1;
    static constexpr int EACH = (OWN_FRAGMENTS + WARPS - 1) / WARPS; // that a warp adds up
    static constexpr int ENTRIES = EACH * 2 * VECTORS;
    static_assert(PARTS == 1 || INBOX + PARTS * OWN_FRAGMENTS * FRAGMENT_BYTES == BARRIERS);

    const arguments &args;
    const task &t;
    const int turn; // counts the block's tiles
    const ring inbox = {STAGES};
    thread_vectors<2, 2> vectors[EACH];

    MEMBER inbox_writer(const arguments &args, const task &t, int turn)
        : args(args), t(t), turn(turn)
    {
    }

    static MEMBER int owned()
    {
        return greater(0, lesser(OWN_FRAGMENTS, FRAGMENTS - (int)rank() * OWN_FRAGMENTS));
    }

    // The warp's i-th fragment: among the block's, and its row and column in the tile.

    static MEMBER int own_of(int i)
    {
        return i * WARPS + not_hoisted(threadIdx.x) / 32;
    }

    static MEMBER int row_of(int own)
    {
        return (rank() * OWN_FRAGMENTS + own) / ACROSS * 16 + lane_row();
    }

    static MEMBER int column_of(int own)
    {
        return (rank() * OWN_FRAGMENTS + own) % ACROSS * 8 + lane_column();
    }

    static MEMBER accumulators4 *place_of(int part, int own)
    {
        return (accumulators4 *)(shared + INBOX + (part * OWN_FRAGMENTS + own) * FRAGMENT_BYTES) +
               lane();
    }

    MEMBER void fetch_vectors()
    {
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            const unsigned top = t.row + row_of(own_of(i)), left = t.column + column_of(own_of(i));
            vectors[i].fetch<true>(args, t.item, [&](int half) { return top + 8 * half; });
            vectors[i].fetch<false>(args, t.item, [&](int j) { return left + j; });
        }
    }

    MEMBER void send(const warp_accumulators &accumulators) const
    {
        const int part = rank() * WARPS_K + warp_k() / WARP_K;
        const unsigned first = not_hoisted(warp_row() / 16 * ACROSS + warp_column() / 8);
#pragma unroll
        for (int i = 0; i < FRAGMENTS_M; i++)
#pragma unroll
            for (int j = 0; j < FRAGMENTS_N; j++) {
                const accumulators4 &sums = accumulators[i][j];
                const unsigned fragment = first + i * ACROSS + j;
                const unsigned owner = CLUSTER_K > 1 ? fragment / OWN_FRAGMENTS : 0;
                accumulators4 *to = place_of(part, fragment - owner * OWN_FRAGMENTS);
                if constexpr (CLUSTER_K > 1)
                    send_to_block(address_in_block(shared_address(to), owner), as_sent(sums.at[0]),
                                  as_sent(sums.at[1]), as_sent(sums.at[2]), as_sent(sums.at[3]),
                                  address_in_block(inbox.full(), owner));
                else
                    *to = sums;
            }
    }

    MEMBER void add_up() const
    {
        const tile_epilogue<> epilogue(args, t.output, t.row, t.column);
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            const int own = own_of(i);
            if (own >= owned())
                break;
            accumulators4 sum = *place_of(0, own);
#pragma unroll
            for (int part = 1; part < PARTS; part++)
                add(sum, *place_of(part, own));
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const accumulator pair[] = {sum.at[2 * half], sum.at[2 * half + 1]};
                epilogue.write<true>(pair, row_of(own) + 8 * half, column_of(own), vectors[i], half,
                                     0);
            }
        }
    }

    MEMBER void write(const warp_accumulators &accumulators, bool is_last) const
    {
        if constexpr (CLUSTER_K > 1) {
            barrier_wait(inbox.empty(), turn % 2 ^ 1);
            if (threadIdx.x == 0)
                barrier_arrive_expecting(inbox.full(), owned() * PARTS * FRAGMENT_BYTES);
            send(accumulators);
            barrier_wait_for_cluster(inbox.full(), turn % 2);
            add_up();
            __syncwarp();
            // After the last tile the others may be gone.
            if (!is_last && lane() < CLUSTER_K)
                barrier_arrive_in_block(inbox.empty(), lane());
        } else {
            if (turn > 0)
                named_barrier_wait(CONSUMERS_BARRIER, 32 * WARPS);
            send(accumulators);
            named_barrier_wait(CONSUMERS_BARRIER, 32 * WARPS);
            add_up();
        }
    }
};
