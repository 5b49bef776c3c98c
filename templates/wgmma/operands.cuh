// An epilogue's operands, for a strip: a warp's 16 rows by 32 of the epilogue's columns. A lane
// works on the 8 elements that its accumulators have in each of two rows. Those of 32 bits or more
// move where they lie. A narrower array moves in runs, which are turned over in shared memory.
//
//     lane's elements   | 0 1 . . . . . . 8 9 . . . . . . 16 17 ...
//     lane's run        | 0 1 2 3 4 5 6 7 . . . . . . . .  .  . ...
#include "templates/wgmma/layout.cuh"

constexpr int STRIP_COLUMNS = 32, RUN = 8, SIDES = PAIR ? 2 : 1;

// Interleaved pairs leave a lane single elements.
constexpr int NEIGHBOURS = PAIR == 1 ? 1 : 2;

// How far a lane's i-th element is from its first.
DEVICE int place_in_strip(int i)
{
    return i / NEIGHBOURS * 4 * NEIGHBOURS + i % NEIGHBOURS;
}

// The same, among columns whose pairs lie APART apart. The strip starts at `left`.
template <int APART> DEVICE int place_in_pairs(unsigned left, int i)
{
    if constexpr (APART % STRIP_COLUMNS == 0)
        return place_in_strip(i);
    else
        return unpaired<APART>(left % APART + place_in_strip(i)) - left % APART;
}

DEVICE char *own_strip(int warp)
{
    return shared + STRIPS + warp * STRIP_BYTES;
}

// Among a row's four lanes, word j of lane i becomes word i of lane j. The swizzle gives each of
// eight lanes' 16 bytes its own banks, on the way in and on the way out.
DEVICE void turn_over(words<4> (&rows)[2], int warp)
{
    const unsigned lane = threadIdx.x % 32;
    char *in = own_strip(warp) + (lane % 8 * 4 + (lane / 8 ^ lane % 8 / 2)) * 16;
    const char *out = own_strip(warp) + (lane ^ lane / 8) * 16;
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; half++)
        store_matrices<true>(in + half * 512, rows[half].at[0], rows[half].at[1], rows[half].at[2],
                             rows[half].at[3]);
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; half++)
        rows[half] = *(const words<4> *)(out + half * 512);
}

struct strip {
    const arguments &args;
    const int item, warp, top;
    const unsigned long long left; // in 64 bits, so that a strip's place folds into an address

    MEMBER unsigned row(int half) const
    {
        return top + lane_row() + 8 * half;
    }

    MEMBER bool has_row(int half) const
    {
        return (int)row(half) < (int)args.m;
    }

    MEMBER bool has_column(unsigned long long column) const
    {
        return (int)column < (int)args.n / SIDES;
    }

    MEMBER unsigned long long own_column() const
    {
        return left + threadIdx.x % 4 * NEIGHBOURS;
    }
};

// How an array moves in a strip that has all its columns. Only a launch knows if its strides allow.
template <int TYPE, int FORM, int WIDTH> struct moves {
    static constexpr int SIZE = SIZE_OF<TYPE>;
    static constexpr bool HAS_COLUMNS = FORM < EACH_ROW && WIDTH >= 0;
    static constexpr bool TURNS =
        HAS_COLUMNS && FORM == EACH_ELEMENT && SIZE <= 2 && WIDTH % RUN == 0;
    static constexpr int ELEMENTS = TURNS ? RUN : HAS_COLUMNS && WIDTH % 2 == 0 ? NEIGHBOURS : 1;
    static constexpr int IN_ROW = HAS_COLUMNS ? RUN / ELEMENTS : 1;
    using piece = words<(ELEMENTS * SIZE + 3) / 4>;

    static MEMBER bool suit(const array_place &array)
    {
        const unsigned bits = (unsigned)(unsigned long long)array.data |
                              (unsigned)(array.row_stride | array.batch_stride) * SIZE;
        return !HAS_COLUMNS || (array.column_stride == 1 && bits % (ELEMENTS * SIZE) == 0);
    }

    // Of the lane's i-th move in a row. The array may have only one of each pair, APART apart.
    template <int APART = 0>
    static MEMBER char *address(const array_place &array, const strip &s, unsigned row, int i)
    {
        const auto first = TURNS ? s.left + threadIdx.x % 4 * RUN : s.own_column();
        const int place = TURNS ? 0 : place_in_pairs<APART>(s.left, i * ELEMENTS);
        constexpr bool IS_STRAIGHT = WIDTH % STRIP_COLUMNS == 0; // or else it may start again
        const site at = {s.args, s.item, row,
                         (long long)unpaired<APART>(first) + !IS_STRAIGHT * place};
        const array_place dense = {array.data, array.row_stride, 1, array.batch_stride};
        return array.data + (index_in<FORM, WIDTH>(dense, at) + IS_STRAIGHT * place) * SIZE;
    }

    // Of two narrow elements in a word, or of more in several.
    template <int WORDS> static MEMBER unsigned bits_of(const words<WORDS> &from, int element)
    {
        return from.at[element * SIZE / 4] >> element * SIZE % 4 * 8 & ~0u >> (4 - SIZE) * 8;
    }
};

// What a load gave is left whole until it is needed, or else the thread would wait for it at once.
template <int ARRAY, int TYPE, int FORM, int WIDTH> struct strip_input {
    using way = moves<TYPE, FORM, WIDTH>;
    static constexpr int SIZE = way::SIZE, ROWS = FORM == EACH_ELEMENT || FORM == EACH_ROW ? 2 : 1;
    typename way::piece pieces[ROWS][way::IN_ROW];
    words<4> turned[2];

    // A row past the end reads the last, which spoils only what is never stored.
    MEMBER void fetch(const strip &s)
    {
        constexpr int MOVED = way::ELEMENTS * SIZE;
#pragma unroll
        for (int half = 0; half < ROWS; half++)
#pragma unroll
            for (int i = 0; i < way::IN_ROW; i++) {
                const char *from = way::address(s.args.arrays[ARRAY], s,
                                                lesser(s.row(half), (unsigned)s.args.m - 1), i);
                if constexpr (MOVED >= 4)
                    pieces[half][i] = *(const typename way::piece *)from;
                else
                    pieces[half][i].at[0] = load_bits < MOVED == 1 ? U8 : F16 > (from, 0);
            }
    }

    MEMBER void turn(int warp)
    {
        if constexpr (way::TURNS) {
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const auto &run = pieces[i / 4][0];
                const int first = i % 4 * NEIGHBOURS;
                turned[i / 4].at[i % 4] = way::bits_of(run, first) |
                                          way::bits_of(run, first + place_in_strip(1)) << 8 * SIZE;
            }
            turn_over(turned, warp);
        }
    }

    // In the first bytes.
    MEMBER words<(SIZE + 3) / 4> element(int half, int i) const
    {
        const auto &piece = pieces[half % ROWS][i / way::ELEMENTS % way::IN_ROW];
        if constexpr (way::TURNS)
            return {turned[half].at[i / 2] >> i % 2 * 8 * SIZE};
        else if constexpr (SIZE < 4)
            return {way::bits_of(piece, i % way::ELEMENTS)};
        else
            return ((const words<SIZE / 4> *)&piece)[i % way::ELEMENTS];
    }
};

struct no_input {
};

#define AS_BASE(...) , strip_input<__VA_ARGS__>
struct strip_inputs : no_input EACH_INPUT(AS_BASE) {
#define PLUS_WORDS(...) +(int)sizeof(strip_input<__VA_ARGS__>::pieces) / 4
    static constexpr int WORDS = 0 EACH_INPUT(PLUS_WORDS);

    MEMBER void fetch([[maybe_unused]] const strip &s)
    {
#define FETCH(...) strip_input<__VA_ARGS__>::fetch(s);
        EACH_INPUT(FETCH)
    }

    MEMBER void turn([[maybe_unused]] int warp)
    {
#define TURN(...) strip_input<__VA_ARGS__>::turn(warp);
        EACH_INPUT(TURN)
    }
};

// An element whose inputs have been fetched with its strip's.
struct site_in_strip : site {
    const strip_inputs &inputs;
    int half, i;
};

template <int ARRAY, int TYPE, int FORM, int WIDTH> DEVICE auto fetched(const site_in_strip &at)
{
    const strip_input<ARRAY, TYPE, FORM, WIDTH> &input = at.inputs;
    return input.element(at.half, at.i);
}

template <int ARRAY, int TYPE, int FORM, int WIDTH> DEVICE float real_input(const site_in_strip &at)
{
    const auto element = fetched<ARRAY, TYPE, FORM, WIDTH>(at);
    return load_real<TYPE>(&element, 0);
}

template <int ARRAY, int TYPE, int FORM, int WIDTH>
DEVICE long long exact_input(const site_in_strip &at)
{
    const auto element = fetched<ARRAY, TYPE, FORM, WIDTH>(at);
    return load_integer<TYPE>(&element, 0);
}

using strip_outcomes = outcome[2][RUN];

template <int RESULT, int TYPE, bool IS_EXACT, class Piece, int COUNT>
DEVICE Piece packed(const outcome *outcomes)
{
    if constexpr (COUNT == 2 && PACKS_PAIRS<TYPE> && !IS_EXACT) {
        return {encode_pair<TYPE>(outcomes[0].reals[RESULT], outcomes[1].reals[RESULT])};
    } else {
        Piece piece = {};
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if constexpr (IS_EXACT)
                store_integer<TYPE>(&piece, i, outcomes[i].integers[RESULT]);
            else
                store_real<TYPE>(&piece, i, outcomes[i].reals[RESULT]);
        return piece;
    }
}

// To an array with a value for each element, of a strip that has all its columns or none.
template <int RESULT, int TYPE, bool IS_EXACT, int APART>
DEVICE void write_strip(const array_place &array, const strip &s, const strip_outcomes &outcomes)
{
    using way = moves<TYPE, EACH_ELEMENT, 0>;
    using piece = typename way::piece;
    piece pieces[2][way::IN_ROW] = {};
    if constexpr (way::TURNS) {
        words<4> turned[2];
#pragma unroll
        for (int i = 0; i < 8; i++)
            turned[i / 4].at[i % 4] =
                packed<RESULT, TYPE, IS_EXACT, words<1>, 2>(&outcomes[i / 4][i % 4 * 2]).at[0];
        turn_over(turned, s.warp);
#pragma unroll
        for (int i = 0; i < 2 * RUN; i++) {
            const int lane = i % RUN / 2,
                      byte = (lane * NEIGHBOURS + place_in_strip(i % 2)) * way::SIZE;
            pieces[i / RUN][0].at[byte / 4] |=
                way::bits_of(words<1>{turned[i / RUN].at[lane]}, i % 2) << byte % 4 * 8;
        }
    }
#pragma unroll
    for (int half = 0; half < 2; half++)
#pragma unroll
        for (int i = 0; i < way::IN_ROW; i++) {
            if constexpr (!way::TURNS)
                pieces[half][i] = packed<RESULT, TYPE, IS_EXACT, piece, way::ELEMENTS>(
                    &outcomes[half][i * way::ELEMENTS]);
            auto *to = (piece *)way::template address<APART>(array, s, s.row(half), i);
            if (s.has_row(half) & s.has_column(s.left))
                *to = pieces[half][i];
        }
}

// With any strides, and any edge. `first` is the place of the lane's first element in the row.
template <int RESULT, int TYPE, bool IS_EXACT, int APART>
DEVICE void write_elements(const array_place &array, const strip &s, const site &first,
                           const outcome (&outcomes)[RUN])
{
    // Left free, this would be worked out again behind a branch for each element.
    const unsigned long long index = index_in<EACH_ELEMENT, 0>(array, first);
    const long long start = (long long)not_hoisted(index >> 32) << 32 | not_hoisted(index);
    char *data = array.data + start * SIZE_OF<TYPE>;
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        using element = words<(SIZE_OF<TYPE> + 3) / 4>;
        const element value = packed<RESULT, TYPE, IS_EXACT, element, 1>(&outcomes[i]);
        const long long place = place_in_pairs<APART>(s.left, i) * array.column_stride;
        if (first.is_inside & s.has_column(s.own_column() + place_in_strip(i))) {
            if constexpr (SIZE_OF<TYPE> >= 4)
                ((element *)data)[place] = value;
            else
                store_bits<SIZE_OF<TYPE> == 1 ? U8 : F16>(data, place, value.at[0]);
        }
    }
}
