// Runs the caller's epilogue on a warp's rows of a tile, a strip at a time. Each instruction here
// costs the tensor cores time, even in PING_PONG, so the usual tile has a loop of its own, with no
// branches in a strip. It fetches ahead, and is unrolled unless the program is long.
#include "templates/wgmma/store.cuh"

#ifdef RESULT_TYPE
#include "templates/wgmma/sums.cuh"

static_assert(PART_COLUMNS * SIDES == TILE_N && BLOCK_MAXIMA <= 1 && STRIPS_PER_WARP == 1);

// How far apart a pair lies in the tile.
constexpr int TILE_PAIR = HALVES_APART ? PART_COLUMNS : PAIR;
static_assert(TILE_PAIR == 1 || TILE_PAIR % 8 == 0);

// With a block_max, each block's strips come twice: first to find its maximum.
#define PLUS_STRIPS(NUMBER, COLUMNS) +(COLUMNS / STRIP_COLUMNS - 1)
constexpr int STRIPS_IN_BLOCK = 1 EACH_BLOCK_MAX(PLUS_STRIPS);
constexpr int VISITS_IN_BLOCK = STRIPS_IN_BLOCK * (1 + BLOCK_MAXIMA);
constexpr int VISITS_IN_SLAB = STRIPS_ACROSS * (1 + BLOCK_MAXIMA), VISITS = SLABS * VISITS_IN_SLAB;

constexpr bool UNROLLS = (OPERATIONS + 4) * VISITS <= 160;

// How many visits' inputs have been fetched, once so many are over. Unrolled, inputs take the
// registers that are spare at first, and then those that the accumulators leave.
DEVICE int fetched_after(int over)
{
    constexpr int SPARE = THREADS <= 384 && RESIDENTS == 1 && !PROMOTES ? 36 : 16;
    const int registers = SPARE + (BLOCK_MAXIMA ? 0 : over * 2 * RUN * SIDES);
    return lesser(over + greater(registers / greater(strip_inputs::WORDS, 1), 1), VISITS);
}

using strip_accumulators = accumulator[2][RUN][SIDES];

// Of a lane's i-th element, in the tile, and from the lane's first.
DEVICE int column_in_tile(int number, int i, int side)
{
    const int left = number * STRIP_COLUMNS;
    return unpaired<TILE_PAIR>(left) + place_in_pairs<TILE_PAIR>(left, i) + side * TILE_PAIR;
}

DEVICE void pick(const slab_accumulators &accumulators, int number, strip_accumulators &picked)
{
#pragma unroll
    for (int each = 0; each < 2 * RUN * SIDES; each++) {
        const int half = each / SIDES / RUN, i = each / SIDES % RUN, side = each % SIDES;
        const int column = column_in_tile(number, i, side);
        picked[half][i][side] = accumulators[column / 8 * 4 + 2 * half + column % 2];
    }
}

// Registers cannot be indexed, so in a loop each strip has its own code for this.
template <int FIRST, int END>
DEVICE void pick_among(const tile_accumulators &accumulators, int wanted,
                       strip_accumulators &picked)
{
    constexpr int MIDDLE = (FIRST + END) / 2;
    if constexpr (END - FIRST > 1) {
        wanted < MIDDLE ? pick_among<FIRST, MIDDLE>(accumulators, wanted, picked)
                        : pick_among<MIDDLE, END>(accumulators, wanted, picked);
    } else {
        pick(accumulators[FIRST / STRIPS_ACROSS], FIRST % STRIPS_ACROSS, picked);
#pragma unroll
        for (int each = 0; each < 2 * RUN; each++)
            pin(picked[each / RUN][each % RUN]);
    }
}

struct strip_program : tile_reductions {
    const arguments &args;
    const task &t;
    const int top, warp; // the warp's first row in the tile
    const int width = (int)args.n / SIDES;
    // Has each strip all its columns or none, and have its arrays strides that let them move wide?
    const bool is_usual =
        t.column + (width % STRIP_COLUMNS ? TILE_N : 1) <= (int)args.n && all_suit();
    strip_inputs fetched[UNROLLS ? VISITS : 1] = {};
    float maxima[2] = {};

    // The main loop follows, and hides the way from memory.
    MEMBER strip_program(const arguments &args, const task &t, int top, int warp)
        : args(args), t(t), top(top), warp(warp)
    {
#define PREFETCH(ARRAY, TYPE, FORM, WIDTH) prefetch<TYPE, FORM, WIDTH>(args.arrays[ARRAY]);
        EACH_INPUT(PREFETCH)
        if (is_usual)
            fetch(0, UNROLLS ? fetched_after(0) : 1);
    }

    // Only what no other tile reads, since prefetches of one line queue up.
    template <int TYPE, int FORM, int WIDTH> MEMBER void prefetch(const array_place &array) const
    {
        constexpr int LINE = LINE_BYTES / SIZE_OF<TYPE>, SHARERS = 2 / SLABS;
        const int lane = threadIdx.x % 32, first = t.column / SIDES;
        const int row = t.row + top + lane % 16 + lane / 16 % SLABS * 64;
        const int columns = lesser(width - first, PART_COLUMNS);
        if (FORM != EACH_ELEMENT || WIDTH != 0 || row >= args.m)
            return;
#pragma unroll 1
        for (int column = lane / 16 % SHARERS * LINE; column < columns; column += SHARERS * LINE) {
            const site at = {args, t.output, row, first + column};
            prefetch_to_l2(array.data + index_in<FORM, WIDTH>(array, at) * SIZE_OF<TYPE>);
        }
    }

    MEMBER array_place d(int side = 0) const
    {
        return {args.d.data + side * PAIR * SIZE_OF<RESULT_TYPE>, args.d.ld, 1,
                args.d.batch_stride};
    }

    MEMBER bool all_suit() const
    {
#define AND_INPUT(ARRAY, ...) &moves<__VA_ARGS__>::suit(args.arrays[ARRAY])
#define AND_OUTPUT(RESULT, ARRAY, TYPE, FORM, WIDTH, IS_EXACT) AND_INPUT(ARRAY, TYPE, FORM, WIDTH)
        return ((D_RESULT < 0 && D0_RESULT < 0) || moves<RESULT_TYPE, EACH_ELEMENT, 0>::suit(d()))
            EACH_INPUT(AND_INPUT) EACH_OUTPUT(AND_OUTPUT);
    }

    static MEMBER int number_at(unsigned visit)
    {
        return visit % VISITS_IN_SLAB / VISITS_IN_BLOCK * STRIPS_IN_BLOCK + visit % STRIPS_IN_BLOCK;
    }

    MEMBER strip strip_at(unsigned visit) const
    {
        return {args, t.output, warp, t.row + top + (int)(visit / VISITS_IN_SLAB) * 64,
                (unsigned)t.column / SIDES + (unsigned long long)number_at(visit) * STRIP_COLUMNS};
    }

    // Past the edge, or the last visit, it fetches what is not needed rather than branch. Waiting
    // for one load waits for all that are under way, so this must follow a strip's use of its own.
    MEMBER void fetch(unsigned first, int count)
    {
#pragma unroll
        for (int i = 0; i < (UNROLLS ? VISITS : 1); i++) {
            const strip s = strip_at((first + i) % VISITS);
            if (i < count)
                fetched[UNROLLS ? first + i : 0].fetch(
                    {args, s.item, warp, s.top, s.has_column(s.left) ? s.left : strip_at(0).left});
        }
    }

    MEMBER site site_at(const strip &s, int half, int i) const
    {
        const int place = place_in_strip(i);
        return {args,
                s.item,
                s.row(half),
                (long long)s.own_column() + place,
                s.has_row(half) && s.has_column(s.own_column() + place),
                {},
                {},
                place};
    }

    template <bool IS_USUAL>
    MEMBER void evaluate(const strip &s, int half, const strip_accumulators &acc,
                         const strip_inputs &inputs, float maximum, strip_outcomes &outcomes) const
    {
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            site at = site_at(s, half, i);
            at.maxima[0] = maximum;
            at.acc[0] = acc[half][i][0];
            at.acc[1] = acc[half][i][SIDES - 1];
            if constexpr (IS_USUAL)
                outcomes[half][i] = run_program(site_in_strip{at, inputs, half, i});
            else
                outcomes[half][i] = run_program(at);
        }
    }

    // A usual strip's two halves go out together.
    template <bool IS_USUAL, int RESULT, int TYPE, int FORM, int WIDTH, bool IS_EXACT,
              int APART = 0>
    MEMBER void write(const array_place &array, const strip &s, int half,
                      const strip_outcomes &outcomes) const
    {
        site first = site_at(s, half, 0);
        first.column = unpaired<APART>(s.own_column());
        if constexpr (RESULT < 0)
            return;
        else if constexpr (!moves<TYPE, FORM, WIDTH>::HAS_COLUMNS)
            write_output<TYPE, FORM, WIDTH, IS_EXACT>(first, array, outcomes[half][0].reals[RESULT],
                                                      outcomes[half][0].integers[RESULT]);
        else if constexpr (!IS_USUAL)
            write_elements<RESULT, TYPE, IS_EXACT, APART>(array, s, first, outcomes[half]);
        else if (half == 1)
            write_strip<RESULT, TYPE, IS_EXACT, APART>(array, s, outcomes);
    }

    template <bool IS_USUAL>
    MEMBER void run_strip(unsigned visit, const strip_accumulators &acc, const strip_inputs &inputs)
    {
        const strip s = strip_at(visit);
        int count = 0;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            count += IS_USUAL || s.has_column(s.own_column() + place_in_strip(i));
        strip_outcomes outcomes;
        if (BLOCK_MAXIMA && visit % VISITS_IN_BLOCK < STRIPS_IN_BLOCK) {
#pragma unroll
            for (int half = 0; half < 2; half++) {
                auto argument = [&](int i) { return outcomes[half][i].in_runs[0]; };
                evaluate<IS_USUAL>(s, half, acc, inputs, 0, outcomes);
                maxima[half] = fold_run<ROW_MAX>({maxima[half], 0}, s, count, argument).value;
            }
            return;
        }
#pragma unroll
        for (int half = 0; half < 2; half++) {
            evaluate<IS_USUAL>(s, half, acc, inputs, maxima[half], outcomes);
#define WRITE(RESULT, ARRAY, ...) \
    write<IS_USUAL, RESULT, __VA_ARGS__>(args.arrays[ARRAY], s, half, outcomes);
#define WRITE_D(RESULT, APART, SIDE) \
    write<IS_USUAL, RESULT, RESULT_TYPE, EACH_ELEMENT, 0, false, APART>(d(SIDE), s, half, outcomes)
            EACH_OUTPUT(WRITE)
            WRITE_D(D_RESULT, 0, 0);
            WRITE_D(D0_RESULT, PAIR, 0);
            WRITE_D(D1_RESULT, PAIR, 1);
        }
#define ADD(...) SUMS_OF(__VA_ARGS__)::add(s, number_at(visit), count, outcomes);
        EACH_REDUCTION(ADD)
    }

    template <bool IS_UNROLLED>
    MEMBER void make_acc(const tile_accumulators &accumulators, const tile_vectors &vectors,
                         unsigned visit, strip_accumulators &acc) const
    {
        const int slab = visit / VISITS_IN_SLAB, own_top = top + slab * 64;
        const auto epilogue = lane_epilogue(args, t, own_top);
        if constexpr (IS_UNROLLED)
            pick(accumulators[slab], number_at(visit), acc);
        else
            pick_among<0, SLABS * STRIPS_ACROSS>(accumulators,
                                                 slab * STRIPS_ACROSS + number_at(visit), acc);
#pragma unroll
        for (int each = 0; each < 2 * RUN * SIDES; each++) {
            const int half = each / SIDES / RUN, i = each / SIDES % RUN, side = each % SIDES;
            const int column = column_in_tile(number_at(visit), i, side);
            acc[half][i][side] =
                epilogue.finish(acc[half][i][side], 8 * half, column, vectors,
                                own_top + lane_row() + 8 * half, lane_column() + column);
        }
    }

    template <bool IS_USUAL>
    MEMBER void visit_strip(const tile_accumulators &accumulators, const tile_vectors &vectors,
                            unsigned visit)
    {
        const strip s = strip_at(visit);
        strip_inputs inputs = fetched[IS_USUAL && UNROLLS ? visit : 0];
        if (IS_USUAL)
            inputs.turn(warp);
        if (IS_USUAL && !UNROLLS)
            fetch(visit + 1, 1);
#pragma unroll
        for (int half = 0; BLOCK_MAXIMA && half < 2; half++)
            if (visit % STRIPS_IN_BLOCK == 0)
                maxima[half] = visit % VISITS_IN_BLOCK
                                   ? fold_lanes<ROW_MAX, 4>({maxima[half], 0}).value
                                   : folding<ROW_MAX>::of_nothing().value;
        strip_accumulators acc;
        make_acc<IS_USUAL && UNROLLS>(accumulators, vectors, visit, acc);
        // Without a branch between strips, ptxas puts off so much work that inputs spill.
        if ((IS_USUAL && strip_inputs::WORDS <= 4) || s.has_column(s.left))
            run_strip<IS_USUAL>(visit, acc, inputs);
        if (IS_USUAL && UNROLLS)
            fetch(fetched_after(visit), fetched_after(visit + 1) - fetched_after(visit));
#define END_ROWS(...) SUMS_OF(__VA_ARGS__)::end_rows(s);
        if ((visit + 1) % VISITS_IN_SLAB == 0) {
            EACH_REDUCTION(END_ROWS)
        }
    }

    MEMBER bool has_rows(unsigned visit) const
    {
        return visit < VISITS && strip_at(visit).top < (int)args.m;
    }

    MEMBER void run(const tile_accumulators &accumulators, const tile_vectors &vectors)
    {
        if (t.row >= args.m || t.column >= args.n)
            return;
        if (!is_usual) {
#pragma unroll 1
            for (unsigned visit = 0; has_rows(visit); visit++)
                visit_strip<false>(accumulators, vectors, visit);
        } else if constexpr (UNROLLS) {
#pragma unroll
            for (unsigned visit = 0; visit < VISITS; visit++) {
                if (!has_rows(visit))
                    break;
                visit_strip<true>(accumulators, vectors, visit);
            }
        } else {
#pragma unroll 1
            for (unsigned visit = 0; has_rows(visit); visit++)
                visit_strip<true>(accumulators, vectors, visit);
        }
#define END_TILE(...) SUMS_OF(__VA_ARGS__)::end_tile(strip_at(0), width);
        EACH_REDUCTION(END_TILE)
    }
};

#endif
