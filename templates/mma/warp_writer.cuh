// From the accumulators of mma.sync to D, by each warp for itself. D is turned over in registers,
// so the ring can take the next tile meanwhile.
#include "templates/mma/lanes.cuh"

// With the lane whose number differs in `bit`: the lower gives its `high` for the upper's `low`.
DEVICE void trade(unsigned &low, unsigned &high, int bit)
{
    const bool is_upper = lane() & bit;
    const unsigned received = __shfl_sync(~0u, is_upper ? low : high, lane() ^ bit);
    low = is_upper ? received : low;
    high = is_upper ? high : received;
}

// Four lanes share a line of a matrix of 8 by 8 halves. Given their pairs from four such matrices,
// each gets the whole line of one.
DEVICE words<4> whole_line(words<4> pairs)
{
    trade(pairs.at[0], pairs.at[1], 1);
    trade(pairs.at[2], pairs.at[3], 1);
    trade(pairs.at[0], pairs.at[2], 2);
    trade(pairs.at[1], pairs.at[3], 2);
    return pairs;
}

// A warp's part of the tile is DOWN by FRAGMENTS_N matrices of 8 by 8. A lane has a pair of each.
struct warp_writer {
    static constexpr int DOWN = 2 * FRAGMENTS_M;
    static constexpr int ENTRIES = SCALES_ROWS * DOWN + SCALES_COLUMNS * 2 * FRAGMENTS_N +
                                   (BIAS_TYPE != NONE) * (BIAS_PER_ROW ? DOWN : 2 * FRAGMENTS_N);

    const arguments &args;
    const task &t;
    thread_vectors<DOWN, 2 * FRAGMENTS_N> vectors;

    MEMBER warp_writer(const arguments &args, const task &t, int = 0) : args(args), t(t)
    {
    }

    MEMBER void fetch_vectors()
    {
        const unsigned top = t.row + warp_row() + lane_row();
        const unsigned left = t.column + warp_column() + lane_column();
        vectors.fetch<true>(args, t.item, [&](int i) { return top + 8 * i; });
        vectors.fetch<false>(args, t.item, [&](int j) { return left + j / 2 * 8 + j % 2; });
    }

    MEMBER tile_epilogue<> corner(int row, int column) const
    {
        return {args, t.output, t.row + warp_row() + row, t.column + warp_column() + column};
    }

    // Four lanes fill a sector of an fp32 D's row, and eight lanes a sector of its column.
    MEMBER void write_pairs(const warp_accumulators &accumulators) const
    {
        const auto epilogue = corner(lane_row(), lane_column());
#pragma unroll
        for (int i = 0; i < DOWN; i++)
#pragma unroll
            for (int j = 0; j < FRAGMENTS_N; j++) {
                const accumulator *sums = accumulators[i / 2][j].at + i % 2 * 2;
                const accumulator pair[] = {sums[0], sums[1]};
                epilogue.write<true>(pair, 8 * i, 8 * j, vectors, i, 2 * j);
            }
    }

    // The lane's pair of a finished matrix, along a line of D.
    MEMBER unsigned finish(const tile_epilogue<> &epilogue, const warp_accumulators &accumulators,
                           int i, int j) const
    {
        accumulator values[2];
#pragma unroll
        for (int own = 0; own < 2; own++)
            values[own] = epilogue.finish(accumulators[i / 2][j].at[i % 2 * 2 + own], 8 * i,
                                          8 * j + own, vectors, i, 2 * j + own);
        const unsigned pair = traits<D_TYPE>::encode(values);
        return D_ROW_MAJOR ? pair : transpose_matrix(pair);
    }

    // Each lane stores 16 bytes at a time, and four lanes 64 bytes of one line.
    MEMBER void write_lines(const warp_accumulators &accumulators) const
    {
        constexpr int ALONG = D_ROW_MAJOR ? FRAGMENTS_N : DOWN;
        const auto epilogue = corner(lane_row(), lane_column());
        const auto to =
            D_ROW_MAJOR ? corner(lane() / 4, lane() % 4 * 8) : corner(lane() % 4 * 8, lane() / 4);
#pragma unroll
        for (int across = 0; across < DOWN * FRAGMENTS_N / ALONG; across++) {
            words<4> pairs[(ALONG + 3) / 4] = {};
#pragma unroll
            for (int along = 0; along < ALONG; along++)
                pairs[along / 4].at[along % 4] =
                    D_ROW_MAJOR ? finish(epilogue, accumulators, across, along)
                                : finish(epilogue, accumulators, along, across);
#pragma unroll
            for (int along = 0; along < ALONG; along += 4) {
                const words<4> line = whole_line(pairs[along / 4]);
                const int row = 8 * (D_ROW_MAJOR ? across : along);
                const int column = 8 * (D_ROW_MAJOR ? along : across);
                if (along + lane() % 4 < ALONG && to.stores(row, column))
                    *(words<4> *)to.in_d(row, column) = line;
            }
        }
    }

    MEMBER void write(const warp_accumulators &accumulators, bool = false) const
    {
        if constexpr (BYTES<D_TYPE> == 2 && !D_UNALIGNED)
            write_lines(accumulators);
        else
            write_pairs(accumulators);
    }
};
