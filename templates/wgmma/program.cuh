// Runs the caller's epilogue on a consumer's tile, a strip at a time. The loop over the strips is
// not unrolled, so a long program takes few registers. A warp has no other to hide its waits, so
// the usual strip is straight code, and the next one's inputs are on their way meanwhile.
#include "templates/wgmma/store.cuh"

#ifdef RESULT_TYPE
#include "templates/wgmma/sums.cuh"

constexpr int SIDES = PAIR ? 2 : 1;
static_assert(PART_COLUMNS * SIDES == TILE_N && BLOCK_MAXIMA <= 1 && STRIPS_PER_WARP == 1);

// How far apart a pair lies in the tile.
constexpr int TILE_PAIR = HALVES_APART ? PART_COLUMNS : PAIR;
static_assert(TILE_PAIR == 1 || TILE_PAIR % 8 == 0);

// With a block_max, each block's strips come twice: first to find its maximum.
#define PLUS_STRIPS(NUMBER, COLUMNS) +(COLUMNS / STRIP_COLUMNS - 1)
constexpr int STRIPS_IN_BLOCK = 1 EACH_BLOCK_MAX(PLUS_STRIPS);
constexpr int VISITS_IN_BLOCK = STRIPS_IN_BLOCK * (1 + BLOCK_MAXIMA);
constexpr int VISITS_IN_SLAB = STRIPS_ACROSS * (1 + BLOCK_MAXIMA), VISITS = SLABS * VISITS_IN_SLAB;

// If there are too few registers for two strips' inputs, the next are fetched after each strip.
constexpr bool FETCHES_EARLY =
    SLABS * TILE_N / 2 + 2 * RUN * SIDES + 2 * strip_inputs::WORDS <= 184;

using strip_accumulators = accumulator[2][RUN][SIDES];

// Of a lane's i-th element, in the tile, and from the lane's first.
DEVICE int column_in_tile(int number, int i, int side)
{
    const int left = number * STRIP_COLUMNS;
    return unpaired<TILE_PAIR>(left) + place_in_pairs<TILE_PAIR>(left, i) + side * TILE_PAIR;
}

// Registers cannot be indexed, so each strip has its own code for this.
template <int FIRST = 0, int END = SLABS *STRIPS_ACROSS>
DEVICE void pick(const tile_accumulators &accumulators, int wanted, strip_accumulators &picked)
{
    constexpr int MIDDLE = (FIRST + END) / 2;
    if constexpr (END - FIRST > 1) {
        wanted < MIDDLE ? pick<FIRST, MIDDLE>(accumulators, wanted, picked)
                        : pick<MIDDLE, END>(accumulators, wanted, picked);
    } else {
#pragma unroll
        for (int each = 0; each < 2 * RUN * SIDES; each++) {
            const int half = each / SIDES / RUN, i = each / SIDES % RUN, side = each % SIDES;
            const int column = column_in_tile(FIRST % STRIPS_ACROSS, i, side);
            const accumulator own =
                accumulators[FIRST / STRIPS_ACROSS][column / 8 * 4 + 2 * half + column % 2];
            picked[half][i][side] = float_from_bits(not_hoisted(float_to_bits(own)));
        }
    }
}

struct strip_program : tile_sums {
    const arguments &args;
    const task &t;
    const int top, warp; // the warp's first row in the tile
    const int width = (int)args.n / SIDES;
    const bool moves_wide = all_suit();
    strip_inputs next = {};
    float maxima[2] = {};

    // The main loop follows, and hides the way from memory.
    MEMBER strip_program(const arguments &args, const task &t, int top, int warp)
        : args(args), t(t), top(top), warp(warp)
    {
#define PREFETCH(ARRAY, TYPE, FORM, WIDTH) prefetch<TYPE, FORM, WIDTH>(args.arrays[ARRAY]);
        EACH_INPUT(PREFETCH)
        fetch(0);
    }

    template <int TYPE, int FORM, int WIDTH> MEMBER void prefetch(const array_place &array) const
    {
        constexpr int LINE = LINE_BYTES / SIZE_OF<TYPE>, SHARERS = 2 / SLABS;
        const int lane = threadIdx.x % 32, first = t.column / SIDES;
        const int row = t.row + top + lane % 16 + lane / 16 % SLABS * 64;
        const int columns = FORM < EACH_ROW ? lesser(width - first, PART_COLUMNS) : 1;
        if (row >= args.m)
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
                (int)((unsigned)t.column / SIDES) + number_at(visit) * STRIP_COLUMNS};
    }

    MEMBER bool is_usual(const strip &s) const
    {
        return moves_wide && s.left + STRIP_COLUMNS <= width;
    }

    MEMBER void fetch(unsigned visit)
    {
        if (const strip s = strip_at(visit); visit < VISITS && is_usual(s))
            next.fetch(s);
        else
            next = {}; // or else the old ones keep their registers
    }

    MEMBER site site_at(const strip &s, int half, int i) const
    {
        const int place = place_in_strip(i);
        return {args,
                s.item,
                s.row(half),
                (long long)s.own_column() + place,
                s.has_row(half) && (int)s.own_column() + place < width,
                {},
                {},
                place};
    }

    template <bool IS_USUAL>
    MEMBER void evaluate(const strip &s, const strip_accumulators &acc, strip_inputs &inputs,
                         const float (&known_maxima)[2], strip_outcomes &outcomes) const
    {
        if (IS_USUAL)
            inputs.turn(warp);
#pragma unroll
        for (int each = 0; each < 2 * RUN; each++) {
            const int half = each / RUN, i = each % RUN;
            site at = site_at(s, half, i);
            at.maxima[0] = known_maxima[half];
            at.acc[0] = acc[half][i][0];
            at.acc[1] = acc[half][i][SIDES - 1];
            if constexpr (IS_USUAL)
                outcomes[half][i] = run_program(site_in_strip{at, inputs, half, i});
            else
                outcomes[half][i] = run_program(at);
        }
    }

    template <bool IS_USUAL, int RESULT, int TYPE, int FORM, int WIDTH, bool IS_EXACT,
              int APART = 0>
    MEMBER void write(const array_place &array, const strip &s,
                      const strip_outcomes &outcomes) const
    {
        constexpr bool HAS_COLUMNS = moves<TYPE, FORM, WIDTH>::HAS_COLUMNS;
        if constexpr (RESULT >= 0 && IS_USUAL && HAS_COLUMNS) {
            write_strip<RESULT, TYPE, IS_EXACT, APART>(array, s, outcomes);
        } else if constexpr (RESULT >= 0) {
#pragma unroll
            for (int half = 0; half < 2; half++) {
                site first = site_at(s, half, 0);
                first.column = unpaired<APART>(s.own_column());
#pragma unroll
                for (int i = 0; i < (HAS_COLUMNS ? RUN : 1); i++) {
                    site at = first;
                    at.column += place_in_pairs<APART>(s.left, i);
                    at.is_inside = site_at(s, half, i).is_inside;
                    write_output<TYPE, FORM, WIDTH, IS_EXACT>(at, array,
                                                              outcomes[half][i].reals[RESULT],
                                                              outcomes[half][i].integers[RESULT]);
                }
            }
        }
    }

    template <bool IS_USUAL>
    MEMBER void run_strip(unsigned visit, const strip_accumulators &acc, strip_inputs &inputs)
    {
        const strip s = strip_at(visit);
        int count = 0;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            count += IS_USUAL || (int)s.own_column() + place_in_strip(i) < width;
        strip_outcomes outcomes;
        if (BLOCK_MAXIMA && visit % VISITS_IN_BLOCK < STRIPS_IN_BLOCK) {
            evaluate<IS_USUAL>(s, acc, inputs, {}, outcomes);
#pragma unroll
            for (int half = 0; half < 2; half++)
                maxima[half] = fold_run<ROW_MAX>({maxima[half], 0}, count, 0, [&](int i) {
                                   return outcomes[half][i].in_runs[0];
                               }).value;
            return;
        }
        evaluate<IS_USUAL>(s, acc, inputs, maxima, outcomes);
#define WRITE(RESULT, ARRAY, ...) \
    write<IS_USUAL, RESULT, __VA_ARGS__>(args.arrays[ARRAY], s, outcomes);
        EACH_OUTPUT(WRITE)
        write<IS_USUAL, D_RESULT, RESULT_TYPE, EACH_ELEMENT, 0, false>(d(), s, outcomes);
        write<IS_USUAL, D0_RESULT, RESULT_TYPE, EACH_ELEMENT, 0, false, PAIR>(d(0), s, outcomes);
        write<IS_USUAL, D1_RESULT, RESULT_TYPE, EACH_ELEMENT, 0, false, PAIR>(d(1), s, outcomes);
#define ADD(...) SUMS_OF(__VA_ARGS__)::add(s, number_at(visit), count, outcomes);
        EACH_REDUCTION(ADD)
    }

    MEMBER void make_acc(const tile_accumulators &accumulators, const tile_vectors &vectors,
                         unsigned visit, strip_accumulators &acc) const
    {
        const int slab = visit / VISITS_IN_SLAB, own_top = top + slab * 64;
        const auto epilogue = lane_epilogue(args, t, own_top);
        pick(accumulators, slab * STRIPS_ACROSS + number_at(visit), acc);
#pragma unroll
        for (int each = 0; each < 2 * RUN * SIDES; each++) {
            const int half = each / SIDES / RUN, i = each / SIDES % RUN, side = each % SIDES;
            const int column = column_in_tile(number_at(visit), i, side);
            acc[half][i][side] =
                epilogue.finish(acc[half][i][side], 8 * half, column, vectors,
                                own_top + lane_row() + 8 * half, lane_column() + column);
        }
    }

    MEMBER void run(tile_accumulators &accumulators, const tile_vectors &vectors)
    {
        if (t.row + top / 64 * 64 >= args.m || strip_at(0).left >= width)
            return;
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++)
            scale(accumulators[slab], vectors, top + slab * 64);
#pragma unroll 1
        for (unsigned visit = 0; visit < VISITS && strip_at(visit).top < args.m; visit++) {
            const strip s = strip_at(visit);
            strip_inputs inputs = next;
            if (FETCHES_EARLY)
                fetch(visit + 1);
#pragma unroll
            for (int half = 0; BLOCK_MAXIMA && half < 2; half++)
                if (visit % STRIPS_IN_BLOCK == 0)
                    maxima[half] = visit % VISITS_IN_BLOCK
                                       ? fold_lanes<ROW_MAX, 4>({maxima[half], 0}).value
                                       : folding<ROW_MAX>::of_nothing().value;
            strip_accumulators acc;
            make_acc(accumulators, vectors, visit, acc);
            if (is_usual(s))
                run_strip<true>(visit, acc, inputs);
            else if (s.left < width)
                run_strip<false>(visit, acc, inputs);
            if (!FETCHES_EARLY)
                fetch(visit + 1);
#define END_ROWS(...) SUMS_OF(__VA_ARGS__)::end_rows(s);
            if ((visit + 1) % VISITS_IN_SLAB == 0) {
                EACH_REDUCTION(END_ROWS)
            }
        }
#define END_TILE(...) SUMS_OF(__VA_ARGS__)::end_tile(strip_at(0), width);
        EACH_REDUCTION(END_TILE)
    }
};

#endif
