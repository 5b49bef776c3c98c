// The tiny kernel's quick way to move the usual matrix, which is packed and starts on a multiple of
// 16 bytes. It is made of units, which are items or else rows, and each portion is one span of it.
// A span is loaded in whole pieces, so with a little of its neighbours:
//
//     global memory   |    portion 0    |    portion 1    |  portion 2 |
//     pieces          |   |   |   |   |   |   |   |   |   |   |   |   | :
//     loaded for 1                    '-------------------'
#include "templates/tiny/staging.cuh"

constexpr int UNITS = WALK == ALONG_BATCH ? ITEMS : TILE_M; // in a portion
constexpr int ROUND_BYTES = 16 * THREADS;

// A thread's part in moving a portion. Its pieces are ROUND_BYTES apart.
struct share {
    char *global;
    int local;
    int first; // the byte of the portion that those two point to
    int left;  // how far on from there a piece may start; or the size of a lone, short one

    MEMBER share settled()
    {
        settle(global);
        settle_place(local);
        settle(left);
        return *this;
    }
};

// Its functions know a portion by its first unit.
template <int WHICH> struct span {
    using room = matrix<WHICH>;
    static constexpr int SIZE = room::SIZE;
    static constexpr int MOST_BYTES = ITEMS * room::MOST_LINES * room::MOST_LENGTH * SIZE;
    static constexpr bool IS_RAGGED = room::RUN < room::PIECE; // it may end inside a piece
    static constexpr bool IS_COMMON = WALK == ALONG_M && WHICH == OF_B;
    static constexpr int NEAR = UNITS + 8; // units, which are at least a piece more than a portion

    char *data;
    unsigned units;
    int lines, length;
    int unit_bytes;   // 0 if all portions have the same elements
    int common_bytes; // of those
    long long misfit; // 0 if the matrix is packed and aligned

    MEMBER span(const arguments &args, const operand &global, const portion &first)
        : data(global.data), units(WALK == ALONG_BATCH ? args.batch : args.m),
          lines(room::lines_of(first)), length(room::length_of(first))
    {
        const bool stays =
            WALK == ALONG_BATCH ? room::INWARD && global.batch_stride == 0 : IS_COMMON;
        unit_bytes = stays ? 0 : (WALK == ALONG_BATCH ? lines : 1) * length * SIZE;
        common_bytes = stays ? lines * length * SIZE : 0;
        misfit = ((int)(long long)data & 15) | (length & (room::RUN - 1));
        if (room::MOST_LINES > 1)
            misfit |= global.ld ^ (unsigned)length;
        misfit |= WALK == ALONG_BATCH ? global.batch_stride ^ (unsigned)unit_bytes / SIZE
                                      : args.batch - 1;
    }

    MEMBER int units_in(unsigned unit) const
    {
        return lesser<int>(units - unit, UNITS);
    }

    MEMBER int bytes_of(int count) const
    {
        return count * unit_bytes + common_bytes;
    }

    MEMBER int bytes_nearby(unsigned unit) const
    {
        return bytes_of(lesser<int>(units - unit, NEAR));
    }

    MEMBER int phase(unsigned unit) const
    {
        return IS_RAGGED ? unit * unit_bytes & 15 : 0;
    }

    MEMBER char *address(unsigned unit) const
    {
        return data + (unsigned long long)unit * (unsigned)unit_bytes;
    }

    // How far padding has moved the piece that starts at this byte of a portion.
    MEMBER int padding_before(unsigned byte) const
    {
        if constexpr (room::IS_PACKED)
            return 0;
        const unsigned line = divisor{(unsigned)length * SIZE}.into(byte);
        const unsigned item = ITEMS > 1 ? divisor{(unsigned)lines}.into(line) : 0;
        return (line * (room::PITCH - length) + item * (room::ITEM_STRIDE - lines * room::PITCH)) *
               SIZE;
    }

    MEMBER void prefetch(unsigned unit) const
    {
        if (unit_bytes > 0)
            prefetch_pieces(address(unit) - phase(unit),
                            (phase(unit) + units_in(unit) * unit_bytes + 15) & ~15);
    }

    // ---- Loads ----

    MEMBER share share_of_load(unsigned unit, int stage) const
    {
        const int own = 16 * threadIdx.x, first = own - phase(unit);
        const int end = lesser(bytes_of(UNITS), bytes_nearby(unit) - 15);
        return {address(unit) + first, room::START + stage * STAGE_BYTES + own, first, end - first};
    }

    // Nothing past the matrix's end is read, so one thread takes its last piece, and cuts it short.
    MEMBER share share_of_loaded_end(unsigned unit, int stage) const
    {
        if (!IS_RAGGED || threadIdx.x != THREADS - 1 || (unit_bytes > 0 && units - unit >= NEAR))
            return {};
        const int end = phase(unit) + bytes_nearby(unit), last = end & ~15;
        const int first = last - phase(unit);
        return {address(unit) + first, room::START + stage * STAGE_BYTES + last, first,
                first < bytes_of(UNITS) ? end - last : 0};
    }

    MEMBER void load(const share &own) const
    {
#pragma unroll
        for (int byte = 0; byte < MOST_BYTES + IS_RAGGED * 14; byte += ROUND_BYTES)
            if (byte < own.left)
                start_piece<16, IS_COMMON>(own.local + byte + padding_before(own.first + byte),
                                           own.global + byte);
    }

    MEMBER void load_end(const share &own) const
    {
        if (IS_RAGGED && own.left > 0) {
#pragma unroll
            for (int byte = 0; byte < 12; byte += 4)
                if (byte + 4 <= own.left)
                    start_piece<4>(own.local + byte, own.global + byte);
            if (const int last = own.left - 2; SIZE == 2 && last % 4 == 0)
                *(unsigned short *)staged(own.local + last) =
                    *(unsigned short *)(own.global + last);
        }
    }

    MEMBER void load_portion(unsigned unit, int stage) const
    {
        load(share_of_load(unit, stage));
        load_end(share_of_loaded_end(unit, stage));
    }

    // ---- Stores ----

    // Threads count from a multiple of 128 bytes, so that no two warps write one line of the cache.
    MEMBER share share_of_store(unsigned unit) const
    {
        const int first = 16 * threadIdx.x - ((int)(long long)address(unit) & 127);
        return {address(unit) + first, room::START + phase(unit) + first, first,
                units_in(unit) * unit_bytes - 15 - first};
    }

    // The 16 bytes at either end go by elements, even those that a whole piece has too.
    MEMBER share share_of_stored_ends(unsigned unit) const
    {
        const int bytes = units_in(unit) * unit_bytes, back = (THREADS - threadIdx.x) * SIZE;
        const int byte = back <= 16 ? bytes - back : 32 - back;
        const bool is_needed = (phase(unit) | (bytes & 15)) && (unsigned)byte < (unsigned)bytes;
        return {address(unit) + byte, room::START + phase(unit) + byte, byte, is_needed * SIZE};
    }

    MEMBER void store(const share &own, const share &end) const
    {
        constexpr int ROUNDS = (MOST_BYTES + 111) / ROUND_BYTES + 1, TOGETHER = 4;
#pragma unroll
        for (int round = 0; round < ROUNDS; round += TOGETHER) {
            words<4> held[TOGETHER] = {};
            auto each_piece = [&](auto visit) {
#pragma unroll
                for (int i = 0; i < TOGETHER; i++) {
                    const int byte = (round + i) * ROUND_BYTES;
                    if (round + i < ROUNDS && byte < own.left && (byte > 0 || own.first >= 0))
                        visit(held[i], byte);
                }
            };
            each_piece([&](words<4> &piece, int byte) {
                piece = *(words<4> *)staged(own.local + byte + padding_before(own.first + byte));
            });
            each_piece([&](words<4> &piece, int byte) {
                *(words<4> *)(in_global_memory(own.global) + byte) = piece;
            });
        }
        if (IS_RAGGED && end.left > 0)
            store_bits<room::TYPE>(in_global_memory(end.global), 0,
                                   load_bits<room::TYPE>(staged(end.local), 0));
    }
};

struct spans {
    const span<OF_A> a;
    const span<OF_B> b;
    const span<OF_C> c;
    const span<OF_D> d;

    MEMBER spans(const arguments &args, const portion &first)
        : a(args, args.a, first), b(args, args.b, first), c(args, args.c, first),
          d(args, args.d, first)
    {
    }

    MEMBER bool are_usable() const
    {
        return (a.misfit | b.misfit | (C_TYPE == NONE ? 0 : c.misfit) | d.misfit) == 0;
    }

    MEMBER unsigned units() const
    {
        return d.units;
    }

    // Memory would otherwise be idle from the last loads of the kernel ahead until its end.
    MEMBER void prefetch(unsigned unit, unsigned step) const
    {
#pragma unroll 1
        do {
            a.prefetch(unit);
            b.prefetch(unit);
            if (C_TYPE != NONE)
                c.prefetch(unit);
        } while (PREFETCHED > 1 && (unit += step) < lesser(units(), PREFETCHED * step));
    }

    // What all portions have in common stays in each stage from its first filling.
    MEMBER void fill(unsigned unit, int stage, bool reads_c, bool is_first) const
    {
        auto load = [&](const auto &from) {
            if (is_first || from.unit_bytes > 0)
                from.load_portion(unit, stage);
        };
        if (unit < units()) {
            load(a);
            load(b);
            if (reads_c)
                load(c);
        }
        commit_copies();
    }
};

// Of a block's first portion of A and B, ready to be started by a few instructions.
struct first_loads {
    const share a, b, end_of_a, end_of_b;

    MEMBER first_loads(const spans &in, unsigned unit)
        : a(in.a.share_of_load(unit, 0).settled()), b(in.b.share_of_load(unit, 0).settled()),
          end_of_a(in.a.IS_RAGGED ? in.a.share_of_loaded_end(unit, 0).settled() : share{}),
          end_of_b(in.b.IS_RAGGED ? in.b.share_of_loaded_end(unit, 0).settled() : share{})
    {
    }

    MEMBER void start(const spans &in) const
    {
        in.a.load(a);
        in.b.load(b);
        in.a.load_end(end_of_a);
        in.b.load_end(end_of_b);
    }
};
