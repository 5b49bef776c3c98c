// How the tiny kernel's matrices lie in shared memory, and how they get there and back. A matrix
// is made of lines, which are its rows or else its columns. It is kept in one of two ways:
//
//     packed   | phase | line | line | line | line | line | line |       as it lies in a packed
//                      '----- item 0 ------'------ item 1 ------'        batch, at any alignment
//
//     padded   | line  . | line  . | line  . | .. | line  . | line  . |  each line on a multiple
//              '---------- item 0 -----------'    '---- item 1 ----      of 16 bytes
//
// The `phase` makes a packed span start as far from a multiple of 16 bytes as it does in global
// memory, so it moves in pieces of that size. So do aligned lines. Other lines move by elements.
#include "templates/common/types.cuh"

#if COPIES_ASYNC
#include "templates/instructions/cp_async_pieces.cuh"
#else
__shared__ __attribute__((aligned(16))) char staging[SHARED_BYTES];

DEVICE char *staged(int offset)
{
    return staging + offset;
}

template <int SIZE> DEVICE void start_piece(int to, const char *from);

template <class T> DEVICE void settle(T &value)
{
}

DEVICE void commit_copies()
{
}

template <int PENDING> DEVICE void wait_for_copies()
{
}
#endif

// The size along which tiles follow each other. A tile spans each of the others.
enum { ALONG_M, ALONG_K = 2, ALONG_BATCH };

// What a block has in one stage. A plan has promised that 32 bits will do.
struct portion {
    unsigned item, row, k;
    int items, rows, columns, depth;
};

// The sizes that are compiled in fold away.
DEVICE portion first_portion(const arguments &args)
{
    portion p = {};
    p.items = ITEMS;
    p.rows = FIXES_M || WALK == ALONG_M ? TILE_M : (int)args.m;
    p.columns = FIXES_N ? TILE_N : (int)args.n;
    p.depth = FIXES_K || WALK == ALONG_K ? TILE_K : (int)args.k;
    return p;
}

template <int SIZE> struct __attribute__((aligned(SIZE), may_alias)) piece {
    unsigned at[SIZE / 4];
};

template <> struct __attribute__((may_alias)) piece<2> {
    unsigned short at[1];
};

// A word at a time, since for AMD an assignment would go through scratch memory.
template <int SIZE> DEVICE piece<SIZE> copy_of(const piece<SIZE> &from)
{
    piece<SIZE> to;
#pragma unroll
    for (int i = 0; i < (SIZE + 3) / 4; i++)
        to.at[i] = from.at[i];
    return to;
}

struct journey {
    char *global;
    int local;
    bool is_inside;
};

template <int SIZE, bool INWARD> constexpr bool WAITS_FOR = INWARD && (!COPIES_ASYNC || SIZE < 4);

// All loads start before any store. Compilers would part those that a thread WAITS_FOR if they had
// conditions, so there a journey that is not inside must repeat one that is.
template <int SIZE, bool INWARD, int COUNT> DEVICE void travel(const journey (&all)[COUNT])
{
    piece<SIZE> held[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if constexpr (WAITS_FOR<SIZE, INWARD> || !INWARD)
            held[i] =
                copy_of(*(const piece<SIZE> *)(INWARD ? all[i].global : staged(all[i].local)));
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if constexpr (WAITS_FOR<SIZE, INWARD>) {
            *(piece<SIZE> *)staged(all[i].local) = copy_of(held[i]);
        } else if (all[i].is_inside) {
            if constexpr (INWARD)
                start_piece<SIZE>(all[i].local, all[i].global);
            else
                *(piece<SIZE> *)all[i].global = copy_of(held[i]);
        }
}

// The threads share `count` pieces, and each takes AT_ONCE at a time.
template <int SIZE, bool INWARD, int AT_ONCE, class Locate>
DEVICE void move_pieces(unsigned count, Locate locate)
{
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < count; first += AT_ONCE * THREADS) {
        journey all[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const unsigned number = first + i * THREADS;
            all[i] = locate(number < count ? number : first);
            all[i].is_inside &= number < count;
        }
        travel<SIZE, INWARD>(all);
    }
}

// Divides by multiplying, which is exact while the two numbers' product is under 2^31.
struct divisor {
    const unsigned value, inverse = 0x80000000u / value + 1;

    MEMBER unsigned into(unsigned number) const
    {
        return (unsigned)((unsigned long long)(2 * number) * inverse >> 32);
    }
};

enum { OF_A, OF_B, OF_C, OF_D };

template <int WHICH, class T> static constexpr MEMBER T among(T a, T b, T c, T d)
{
    return WHICH == OF_A ? a : WHICH == OF_B ? b : WHICH == OF_C ? c : d;
}

template <int WHICH> struct matrix {
    static constexpr int TYPE = among<WHICH>(A_TYPE, B_TYPE, C_TYPE, D_TYPE);
    static constexpr bool ROW_MAJOR =
        among<WHICH>(A_ROW_MAJOR, B_ROW_MAJOR, C_ROW_MAJOR, D_ROW_MAJOR);
    static constexpr bool ALIGNED =
        !among<WHICH>(A_UNALIGNED, B_UNALIGNED, C_UNALIGNED, D_UNALIGNED);
    static constexpr bool POINTERS = among<WHICH>(A_POINTERS, B_POINTERS, C_POINTERS, D_POINTERS);
    static constexpr int MOST_ROWS = WHICH == OF_B ? TILE_K : TILE_M;
    static constexpr int MOST_COLUMNS = WHICH == OF_A ? TILE_K : TILE_N;
    static constexpr int MOST_LINES = ROW_MAJOR ? MOST_ROWS : MOST_COLUMNS;
    static constexpr int MOST_LENGTH = ROW_MAJOR ? MOST_COLUMNS : MOST_ROWS;
    static constexpr int SIZE = BYTES<TYPE>, PIECE = 16 / SIZE;
    static constexpr int START = STARTS[WHICH], PITCH = PITCHES[WHICH];
    static constexpr int ITEM_STRIDE = ITEM_STRIDES[WHICH];
    static constexpr int RUN = RUNS[WHICH]; // so many elements divide the start of every line
    static constexpr bool IS_PACKED = PITCH == 0, INWARD = WHICH != OF_D;

    // Loads that a thread waits for go in batches, as do those of pointers.
    static constexpr int AT_ONCE = WAITS_FOR<16, INWARD> ? 8 : POINTERS ? 4 : 1;

    const operand &global;
    const bool is_broadcast = INWARD && !POINTERS && global.batch_stride == 0;
    int pitch, item_stride; // in shared memory
    bool is_span;

    static MEMBER int lines_of(const portion &p)
    {
        return ROW_MAJOR ? (WHICH == OF_B ? p.depth : p.rows) : WHICH == OF_A ? p.depth : p.columns;
    }

    static MEMBER int length_of(const portion &p)
    {
        return ROW_MAJOR ? (WHICH == OF_A ? p.depth : p.columns) : WHICH == OF_B ? p.depth : p.rows;
    }

    MEMBER matrix(const operand &global, const portion &first) : global(global)
    {
        pitch = IS_PACKED ? length_of(first) : PITCH;
        item_stride = is_broadcast ? 0 : IS_PACKED ? lines_of(first) * pitch : ITEM_STRIDE;
        is_span = IS_PACKED && !POINTERS && (lines_of(first) == 1 || global.ld == pitch) &&
                  (ITEMS == 1 || global.batch_stride == item_stride) &&
                  (((long long)global.data | global.batch_stride * SIZE) & (RUN * SIZE - 1)) == 0;
    }

    // Of the portion's first item, unless there are pointers.
    MEMBER char *corner(const portion &p, char *origin) const
    {
        return origin + SIZE * index_of<ROW_MAJOR>(global, POINTERS ? 0 : p.item,
                                                   WHICH == OF_B ? p.k : p.row,
                                                   WHICH == OF_A ? p.k : 0);
    }

    // Where the portion starts in shared memory.
    MEMBER int start(const portion &p, int stage) const
    {
        const int phase = (int)(long long)corner(p, global.data) & (is_span ? 15 : 0);
        return START + stage * STAGE_BYTES + phase;
    }

    MEMBER int offset(int item, int line, int place) const
    {
        return (item * item_stride + line * pitch + place) * SIZE;
    }

    MEMBER int offset_of(int item, int row, int column) const
    {
        return ROW_MAJOR ? offset(item, row, column) : offset(item, column, row);
    }

    MEMBER char *at(int corner, int row, int column) const
    {
        return staged(corner + offset_of(0, row, column));
    }

    MEMBER journey locate(const portion &p, int stage, unsigned own, unsigned line,
                          unsigned place) const
    {
        char *origin = corner(p, origin_of<POINTERS>(global, p.item + own));
        return {origin + index_of<true>(global, POINTERS ? 0 : own, line, place) * SIZE,
                START + stage * STAGE_BYTES + offset(own, line, place), true};
    }

    // In each line, up to COUNT pieces of EACH elements, from element `first` on.
    template <int EACH, int COUNT>
    MEMBER void move_lines(const portion &p, int items, int stage, unsigned first) const
    {
        move_pieces<EACH * SIZE, INWARD, EACH == 1 ? 1 : AT_ONCE>(
            items * MOST_LINES * COUNT, [&](unsigned number) {
                const unsigned own = ITEMS > 1 ? number / (MOST_LINES * COUNT) : 0;
                unsigned line = number / COUNT - own * MOST_LINES;
                unsigned place = first + number % COUNT * EACH;
                const bool is_inside = (int)line < lines_of(p) && (int)place + EACH <= length_of(p);
                if (WAITS_FOR<EACH * SIZE, INWARD> && !is_inside)
                    line = place = 0;
                journey to = locate(p, stage, own, line, place);
                to.is_inside = is_inside;
                return to;
            });
    }

    // Nothing outside the span is touched, so its ends may go by elements.
    MEMBER void move_span(char *from, int to, unsigned bytes) const
    {
        const unsigned head = lesser(-to & 15u, bytes), middle = (bytes - head) & ~15u;
        move_pieces<16, INWARD, AT_ONCE>(middle / 16, [&](unsigned number) {
            return journey{from + (head + 16 * number), (int)(to + head + 16 * number), true};
        });
        if (middle < bytes)
            move_pieces<SIZE, INWARD, 1>((bytes - middle) / SIZE, [&](unsigned number) {
                const unsigned byte = number * SIZE + (number * SIZE < head ? 0 : middle);
                return journey{from + byte, (int)(to + byte), true};
            });
    }

    // Each of a line's `takers` moves a piece, if the line turns out to allow it. Otherwise they
    // take its elements in turn, and repeat the last, which is quicker than passing it over.
    static MEMBER void take_part(journey line, unsigned length, unsigned taker, unsigned takers)
    {
        auto from = [&](unsigned place) {
            return journey{line.global + (long long)place * SIZE, (int)(line.local + place * SIZE),
                           true};
        };
        if (!IS_PACKED && length % PIECE == 0 && (long long)line.global % 16 == 0) {
            const journey whole[] = {from(taker * PIECE)};
            return travel<16, INWARD>(whole);
        }
        journey elements[PIECE];
#pragma unroll
        for (int i = 0; i < PIECE; i++)
            elements[i] = from(lesser(taker + i * takers, length - 1));
        travel<SIZE, INWARD>(elements);
    }

    // A packed item counts as one line.
    MEMBER void move_unaligned(const portion &p, int items, int stage) const
    {
        constexpr int TOGETHER = POINTERS && !WAITS_FOR<SIZE, INWARD> ? 4 : 1;
        const bool is_one_line = IS_PACKED && global.ld == pitch;
        const unsigned length = length_of(p) * (is_one_line ? lines_of(p) : 1);
        const divisor lines = {is_one_line ? 1u : lines_of(p)}, takers = {divide_up(length, PIECE)};
        const unsigned count = items * lines.value * takers.value;
#pragma unroll 1
        for (unsigned first = threadIdx.x; first < count; first += TOGETHER * THREADS) {
            journey starts[TOGETHER];
            unsigned taker[TOGETHER];
#pragma unroll
            for (int i = 0; i < TOGETHER; i++) {
                const unsigned number = lesser(first + i * THREADS, count - 1);
                const unsigned of_all = takers.into(number),
                               own = ITEMS > 1 ? lines.into(of_all) : 0;
                taker[i] = number - of_all * takers.value;
                starts[i] = locate(p, stage, own, of_all - own * lines.value, 0);
            }
#pragma unroll
            for (int i = 0; i < TOGETHER; i++)
                if (first + i * THREADS < count)
                    take_part(starts[i], length, taker[i], takers.value);
        }
    }

    // D leaves shared memory, and the others enter it.
    MEMBER void move(const portion &p, int stage) const
    {
        const int items = is_broadcast ? 1 : p.items, length = length_of(p);
        if constexpr (ALIGNED) {
            if (length >= PIECE)
                move_lines<PIECE, (MOST_LENGTH > PIECE ? MOST_LENGTH / PIECE : 1)>(p, items, stage,
                                                                                   0);
            if (length % PIECE != 0)
                move_lines<1, PIECE>(p, items, stage, length - length % PIECE);
        } else if (is_span) {
            move_span(corner(p, global.data), start(p, stage), items * lines_of(p) * length * SIZE);
        } else {
            move_unaligned(p, items, stage);
        }
    }
};

// Hands over COUNT neighbours, which start on a multiple of their size.
template <int TYPE, int COUNT, class Take> DEVICE void read_run(const char *from, Take take)
{
    constexpr int SIZE = BYTES<TYPE>;
    const auto run = *(const piece<COUNT * SIZE> *)from;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if constexpr (SIZE == 8)
            take(i, decode<TYPE>((bits_in<TYPE>)run.at[2 * i + 1] << 32 | run.at[2 * i]));
        else
            take(i, decode<TYPE>(run.at[i * SIZE / 4] >> i * SIZE % 4 * 8));
}

struct matrices {
    const matrix<OF_A> a;
    const matrix<OF_B> b;
    const matrix<OF_C> c;
    const matrix<OF_D> d;

    MEMBER matrices(const arguments &args, const portion &first)
        : a(args.a, first), b(args.b, first), c(args.c, first), d(args.d, first)
    {
    }
};
