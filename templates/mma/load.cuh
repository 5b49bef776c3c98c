// From global memory to the ring, in pieces of 16 bytes, with zeros past the operand's ends.
//
// An aligned operand is copied asynchronously, where the target can. Otherwise the pieces wait in
// registers while a step is multiplied.
#include "templates/common/indices.cuh"
#include "templates/common/short_piece.cuh"
#include "templates/mma/layout.cuh"

// Reads only the first `bytes`.
template <int TYPE, bool UNALIGNED> DEVICE words<4> load_piece(const char *from, int bytes)
{
    constexpr int UNIT = BITS<TYPE> < 8 ? U8 : TYPE, SIZE = BYTES<UNIT>;
    if (!UNALIGNED && bytes == 16)
        return *(const words<4> *)from;
    words<4> piece = {};
    if (bytes > 0) {
#pragma unroll
        for (int byte = 0; byte < 16; byte += SIZE)
            piece.at[byte / 4] |= (byte < bytes ? load_bits<UNIT>(from + byte, 0) : 0)
                                  << byte % 4 * 8;
    }
    return piece;
}

// Loads that start with the last slice of the step before have a whole step to reach the registers.
// A kernel that gathers or converts its elements has none to spare for so long.
constexpr bool LOADS_EARLY = !HAS_ASYNC_COPY && !HAS_WEIGHTS && A_ROW_MAJOR && !B_ROW_MAJOR;

// Neighbouring threads take neighbouring pieces. Each has the same piece of COPIES lines.
template <bool IS_A> struct loader {
    using to = panel<IS_A>;
    static constexpr int TYPE = to::TYPE, PIECE = 128 / BITS<TYPE>; // in elements
    static constexpr int APART = THREADS / to::PIECES, COPIES = (to::LINES + APART - 1) / APART;
    static constexpr bool UNALIGNED = IS_A ? A_UNALIGNED : B_UNALIGNED;
    static constexpr bool WHOLE = IS_A ? A_WHOLE : B_WHOLE; // no line ends inside a piece
    static constexpr bool THROUGH_REGISTERS = UNALIGNED || !HAS_ASYNC_COPY;

    const int line = threadIdx.x / to::PIECES, piece = threadIdx.x % to::PIECES;
    const char *from;
    long long ld_bytes;
    int lines, length; // that the operand has from the thread's first piece on
    words<4> held[THROUGH_REGISTERS ? COPIES : 1];
    int gathered[IS_GATHERED<IS_A> ? COPIES : 1]; // which row each copy is of

    static MEMBER long long in_bytes(long long elements)
    {
        return BITS<TYPE> < 8 ? elements >> 1 : elements * BYTES<TYPE>;
    }

    MEMBER loader(const arguments &args, const task &t)
    {
        const operand &matrix = IS_A ? args.a : args.b;
        const int first = IS_A ? t.row : t.column, width = (int)(IS_A ? args.m : args.n) - first;
        // The last run of interleaved weights is whole, since its elements are out of order.
        const int depth = (IS_A || IS_FP4) && A_INTERLEAVED
                              ? divide_up(t.k_end - t.k_begin, 64) * 64
                              : t.k_end - t.k_begin;
        from = origin_of < IS_A
                   ? A_POINTERS
                   : B_POINTERS >
                         (matrix, t.item) +
                             in_bytes(index_of<to::K_MAJOR>(matrix, t.item, first, t.k_begin) +
                                      line * matrix.ld + piece * PIECE);
        ld_bytes = in_bytes(matrix.ld);
        lines = (to::K_MAJOR ? width : depth) - line;
        length = (to::K_MAJOR ? depth : width) - piece * PIECE;
        if constexpr (IS_GATHERED<IS_A>) {
            from = matrix.data + in_bytes(t.k_begin + piece * PIECE);
#pragma unroll
            for (int i = 0; i < COPIES; i++)
                gathered[i] =
                    i * APART < lines ? (int)source_row(args, first + line + i * APART) : NO_ROW;
        }
    }

    MEMBER bool has_line(int i) const
    {
        return IS_GATHERED<IS_A> ? gathered[i] != NO_ROW : i * APART < lines;
    }

    MEMBER bool has_copy(int i) const
    {
        return (i + 1) * APART <= to::LINES || line + i * APART < to::LINES;
    }

    MEMBER int place_of(int i) const
    {
        return to::at(line + i * APART % 8, 16 * piece) + i * APART / 8 * 8 * to::PITCH;
    }

    static constexpr MEMBER int slice_of(int i)
    {
        return LOADS_EARLY ? SLICES - 1 : i * (SLICES - 1) / COPIES;
    }

    MEMBER int bytes_inside() const
    {
        const int elements = WHOLE ? (length > 0) * PIECE : greater(lesser(length, PIECE), 0);
        return divide_up(elements, 8 / lesser(BITS<TYPE>, 8)) * BYTES<TYPE>;
    }

    // If so, cp.async fills the piece with zeros in any line that may be the operand's last.
    MEMBER bool is_short() const
    {
        return !WHOLE && !THROUGH_REGISTERS && length > 0 && length < PIECE;
    }

    // Starts those of a step's copies that go with this slice.
    MEMBER void fetch(int stage, int slice)
    {
        const int inside = bytes_inside();
#pragma unroll
        for (int i = 0; i < COPIES; i++) {
            if (slice_of(i) != slice || !has_copy(i))
                continue;
            const char *source =
                from + (IS_GATHERED<IS_A> ? greater(gathered[i], 0) : i * APART) * ld_bytes;
            const bool is_copied =
                IS_GATHERED<IS_A> ? has_line(i) && !is_short() : i * APART < lines - is_short();
            const int bytes = is_copied ? inside : 0;
            if constexpr (THROUGH_REGISTERS)
                held[i] = load_piece<TYPE, UNALIGNED>(source, bytes);
#if HAS_ASYNC_COPY
            else if constexpr (WHOLE)
                start_whole_copy(stage + place_of(i), source, has_line(i) && length > 0);
            else
                start_copy(stage + place_of(i), source, bytes);
#endif
        }
    }

#if HAS_ASYNC_COPY
    MEMBER void overwrite_zeros(int stage, int further, int row) const
    {
        const unsigned thread = not_hoisted(threadIdx.x), own = thread / to::PIECES + further;
        if (own < to::LINES)
            copy_short_piece(shared + stage + to::at(own, thread % to::PIECES * 16),
                             from + (int)not_hoisted(row) * ld_bytes, bytes_inside());
    }

    MEMBER void copy_short_pieces(int stage) const
    {
        const int last = (int)not_hoisted(lines) - 1;
        if (!IS_GATHERED<IS_A> && (last < 0 || last >= to::LINES || last % APART != 0))
            return;
        commit_copies();
        wait_for_copies<0>();
        if constexpr (IS_GATHERED<IS_A>) {
#pragma unroll
            for (int i = 0; i < COPIES; i++)
                if (has_line(i))
                    overwrite_zeros(stage, i * APART, gathered[i]);
        } else {
            overwrite_zeros(stage, last, last);
        }
    }
#endif

    MEMBER void end_step(int stage)
    {
#if HAS_ASYNC_COPY
        if (is_short())
            copy_short_pieces(stage);
#endif
        if constexpr (THROUGH_REGISTERS) {
#pragma unroll
            for (int i = 0; i < COPIES; i++)
                if (has_copy(i))
                    *(words<4> *)(shared + stage + place_of(i)) = held[i];
        }
        from += to::K_MAJOR ? to::PITCH : TILE_K * ld_bytes;
        (to::K_MAJOR ? length : lines) -= TILE_K;
    }
};

DEVICE int next_stage(int stage)
{
    return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
}

// Fills one stage after another. Past the end of K it goes on with zeros, so that the number of
// steps on their way never changes.
struct feeder {
    loader<true> a;
    loader<false> b;
    int stage = 0;

    MEMBER feeder(const arguments &args, const task &t) : a(args, t), b(args, t)
    {
    }

    MEMBER void fetch(int slice)
    {
        a.fetch(stage, slice);
        b.fetch(stage, slice);
    }

    MEMBER void end_step()
    {
        a.end_step(stage);
        b.end_step(stage);
#if HAS_ASYNC_COPY
        commit_copies();
#endif
        stage = next_stage(stage);
    }

    // Until all but the latest PENDING steps have arrived, for every thread.
    template <int PENDING> MEMBER void wait() const
    {
#if HAS_ASYNC_COPY
        wait_for_copies<PENDING>();
#endif
        __syncthreads();
    }
};
