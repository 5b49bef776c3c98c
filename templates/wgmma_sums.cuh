// How the wgmma kernel adds up sums that were made from different parts of K.

// When two consumers share each step, the second hands its sums to the first.
struct handover {
    static constexpr int RUNS = SLABS * TILE_N / 8;
    static constexpr int FILLED = HANDOVER_BARRIER, EMPTIED = FILLED + 1;
    floats4 *runs = (floats4 *)(shared + HANDOVER) + threadIdx.x % WARPGROUP;

    MEMBER void give(const tile_sums &sums, int turn) const
    {
        if (turn > 0)
            named_barrier_wait(EMPTIED, 2 * WARPGROUP);
#pragma unroll
        for (int i = 0; i < RUNS; i++) {
            const float *run = &sums[i / (TILE_N / 8)][i % (TILE_N / 8) * 4];
            runs[i * WARPGROUP] = {run[0], run[1], run[2], run[3]};
        }
        named_barrier_arrive(FILLED, 2 * WARPGROUP);
    }

    MEMBER void take(tile_sums &sums, bool is_last) const
    {
        named_barrier_wait(FILLED, 2 * WARPGROUP);
#pragma unroll
        for (int i = 0; i < 4 * RUNS; i++)
            sums[i / (TILE_N / 2)][i % (TILE_N / 2)] += runs[i / 4 * WARPGROUP].at[i % 4];
        if (!is_last)
            named_barrier_arrive(EMPTIED, 2 * WARPGROUP);
    }
};

// When a cluster shares a tile's K, each block owns some of the tile's parcels. All blocks send it
// theirs, and it adds them up in the order of the senders' ranks.
struct cluster_sum {
    static constexpr int ACROSS = TILE_N / 8, WARPS = TEAM_SIZE * 4;
    const int rank, warp;

    MEMBER int own_parcels() const
    {
        return greater(0, lesser(OWN_PARCELS, PARCELS - rank * OWN_PARCELS));
    }

    static MEMBER int offset_of(int sender, int own)
    {
        return INBOX + (sender * OWN_PARCELS + own) * PARCEL_BYTES + threadIdx.x % 32 * 16;
    }

    MEMBER void begin(int turn) const
    {
        const ring inbox = {STAGES};
        barrier_wait(inbox.empty(), turn % 2 ^ 1);
        if (warp == 0 && elected())
            barrier_arrive_expecting(inbox.full(), own_parcels() * CLUSTER_K * PARCEL_BYTES);
    }

    MEMBER void send(const float (&sums)[TILE_N / 2], int top) const
    {
        const ring inbox = {STAGES};
        const unsigned first = not_hoisted(top / 16 * ACROSS);
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
            const unsigned parcel = first + j, owner = parcel / greater(OWN_PARCELS, 1);
            const unsigned to =
                shared_address(shared) + offset_of(rank, parcel - owner * OWN_PARCELS);
            send_to_block(address_in_block(to, owner), sums[4 * j], sums[4 * j + 1],
                          sums[4 * j + 2], sums[4 * j + 3], address_in_block(inbox.full(), owner));
        }
    }

    MEMBER void add_up(const arguments &args, const task &t, const tile_vectors &vectors, int turn,
                       bool is_last) const
    {
        const ring inbox = {STAGES};
        const place corner(args, t.output, t.row + lane_row(), t.column + lane_column());
        barrier_wait_for_cluster(inbox.full(), turn % 2);
#pragma unroll 2
        for (int own = warp; own < own_parcels(); own += WARPS) {
            floats4 sum = *(const floats4 *)(shared + offset_of(0, own));
#pragma unroll
            for (int sender = 1; sender < CLUSTER_K; sender++)
                add(sum, *(const floats4 *)(shared + offset_of(sender, own)));
            const unsigned parcel = rank * OWN_PARCELS + own;
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const int row = parcel / ACROSS * 16 + 8 * half, column = parcel % ACROSS * 8;
                const float pair[] = {sum.at[2 * half], sum.at[2 * half + 1]};
                corner.finish_run<true>(args, row, column, pair, [&](int i) {
                    return vectors.bias(lane_row() + row, lane_column() + column + i);
                });
            }
        }
        __syncwarp();
        // After the last tile the others may be gone.
        if (!is_last && threadIdx.x % 32 < CLUSTER_K)
            barrier_arrive_in_block(inbox.empty(), threadIdx.x % 32);
    }
};
