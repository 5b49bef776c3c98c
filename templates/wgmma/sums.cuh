// An epilogue's reductions, over the strips of one tile. A reduction's array stands for
// its table of parts here. The gather kernel has the real one.
#include "templates/common/reductions.cuh"
#include "templates/wgmma/operands.cuh"

constexpr int STRIPS_ACROSS = PART_COLUMNS / STRIP_COLUMNS;
static_assert(PART_ROWS == TILE_M && PART_COLUMNS * sizeof(part) <= STRIP_BYTES);

DEVICE float from_lane(float value, int flipped)
{
    return float_from_bits(__shfl_sync(~0u, float_to_bits(value), threadIdx.x % 32 ^ flipped));
}

// Over the first LANES lanes, and each such number after them.
template <int KIND, int LANES> DEVICE part fold_lanes(part sum)
{
#pragma unroll
    for (int bit = 1; bit < LANES; bit *= 2)
        sum = folding<KIND>::join(
            sum, {from_lane(sum.value, bit), __shfl_sync(~0u, sum.extra, threadIdx.x % 32 ^ bit)});
    return sum;
}

// Takes in a lane's first `count` elements of a row, unless the strip is past the edge.
template <int KIND, class Value>
DEVICE part fold_run(part sum, const strip &s, int count, Value value_of)
{
    using fold = folding<KIND>;
    float values[RUN], all = 0;
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        values[i] = i < count ? value_of(i) : fold::of_nothing().value;
        all = i == 0 ? values[0] : fold::ADDS ? all + values[i] : greater_or_nan(all, values[i]);
    }
    int first = 0;
#pragma unroll
    for (int i = RUN - 1; KIND == ROW_ARGMAX && i >= 0; i--)
        first = values[i] == all || values[i] != values[i] ? place_in_strip(i) : first;
    part joined = fold::join(sum, fold::of(all, count > 0 ? s.own_column() + first : ~0u));
    if constexpr (KIND == ROW_LOGSUMEXP) {
        float total = fold::weighed(sum, joined.value);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            total += fold::weighed(fold::of(values[i], 0), joined.value);
        joined.extra = float_to_bits(total);
    }
    return s.has_column(s.left) ? joined : sum;
}

// `tile` is the warp's first strip.
template <int RESULT, int ARRAY, int KIND> struct strip_sums {
    using fold = folding<KIND>;
    part rows[2] = {fold::of_nothing(), fold::of_nothing()};
    float columns[STRIPS_ACROSS] = {}; // the lane's one in each strip

    static MEMBER part &part_for(const strip &tile, long long line)
    {
        const arguments &args = tile.args;
        const part_table<KIND> table((part *)args.arrays[ARRAY].data, args.m, args.n / SIDES,
                                     args.batch);
        return table.at(table.tile_at(tile.item, tile.top, tile.left), line);
    }

    // In each round a lane hands half of its columns to another, so that it ends with one.
    MEMBER void add_columns(const strip &s, int number, const strip_outcomes &outcomes)
    {
        float values[RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++)
            values[i] = (s.has_row(0) ? outcomes[0][i].reals[RESULT] : 0) +
                        (s.has_row(1) ? outcomes[1][i].reals[RESULT] : 0);
#pragma unroll
        for (int kept = RUN / 2; kept > 0; kept /= 2) {
            const bool keeps_last = threadIdx.x & 4 * kept;
#pragma unroll
            for (int i = 0; i < kept; i++)
                values[i] = (keeps_last ? values[kept + i] : values[i]) +
                            from_lane(keeps_last ? values[i] : values[kept + i], 4 * kept);
        }
#pragma unroll
        for (int each = 0; each < STRIPS_ACROSS; each++)
            columns[each] += each == number ? values[0] : 0;
    }

    // The strip is the `number`-th across, and `count` of the lane's columns are inside.
    MEMBER void add(const strip &s, int number, int count, const strip_outcomes &outcomes)
    {
        if constexpr (KIND == COLUMN_SUM)
            return add_columns(s, number, outcomes);
#pragma unroll
        for (int half = 0; half < 2; half++)
            rows[half] =
                fold_run<KIND>(rows[half], s, KIND == ALL_MAX && !s.has_row(half) ? 0 : count,
                               [&](int i) { return outcomes[half][i].reals[RESULT]; });
    }

    MEMBER void end_rows(const strip &last)
    {
#pragma unroll
        for (int half = 0; KIND < COLUMN_SUM && half < 2; half++) {
            const part sum = fold_lanes<KIND, 4>(rows[half]);
            if (threadIdx.x % 4 == 0 && last.has_row(half))
                part_for(last, last.row(half)) = sum;
            rows[half] = fold::of_nothing();
        }
    }

    // What runs down the tile passes through its warps' strips.
    MEMBER void end_tile(const strip &tile, int width) const
    {
        if constexpr (KIND >= COLUMN_SUM) {
            constexpr int WARPS = TILE_M / SLABS / 16;
            const int team = tile.warp / WARPS;
            const int lines = KIND == ALL_MAX ? 1 : lesser(width - (int)tile.left, PART_COLUMNS);
            part *own = (part *)own_strip(tile.warp);
            __syncwarp();
            if constexpr (KIND == ALL_MAX)
                own[threadIdx.x % 32] = fold_lanes<KIND, 32>(fold::join(rows[0], rows[1]));
#pragma unroll
            for (int each = 0; KIND == COLUMN_SUM && each < STRIPS_ACROSS; each++)
                own[each * STRIP_COLUMNS + threadIdx.x % 4 * NEIGHBOURS +
                    place_in_strip(lane_row())] = {columns[each], 0};
            named_barrier_wait(SUMS_BARRIER + team, 32 * WARPS);
#pragma unroll 1
            for (int line = threadIdx.x % (32 * WARPS); line < lines; line += 32 * WARPS) {
                part sum = fold::of_nothing();
#pragma unroll
                for (int warp = 0; warp < WARPS; warp++)
                    sum = fold::join(sum, ((const part *)own_strip(WARPS * team + warp))[line]);
                part_for(tile, KIND == ALL_MAX ? 0 : tile.left + line) = sum;
            }
            named_barrier_wait(SUMS_BARRIER + team, 32 * WARPS);
        }
    }
};

struct no_sums {
};

#define SUMS_OF(RESULT, ARRAY, TYPE, KIND, NUMBER) strip_sums<RESULT, ARRAY, KIND>
#define AS_SUMS(...) , SUMS_OF(__VA_ARGS__)
struct tile_reductions : no_sums EACH_REDUCTION(AS_SUMS) {
};
