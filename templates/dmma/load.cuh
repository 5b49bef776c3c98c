// From global memory to the ring, with zeros past the operand's ends. Where the target has no
// asynchronous copies, the pieces wait in registers while a step is multiplied.
#include "templates/dmma/layout.cuh"

// Neighbouring threads take neighbouring pieces. Each has the same piece of COPIES lines.
template <bool IS_A> struct loader {
    using to = panel<IS_A>;
    static constexpr int PIECE = (IS_A ? A_UNALIGNED : B_UNALIGNED) ? 1 : 2; // in doubles
    static constexpr int PIECES = to::LENGTH / PIECE, APART = THREADS / PIECES;
    static constexpr int COPIES = to::LINES / APART;
    static constexpr bool WHOLE = IS_A ? A_WHOLE : B_WHOLE; // no line ends inside a piece
    static constexpr bool POINTERS = IS_A ? A_POINTERS : B_POINTERS;
    static_assert(THREADS % PIECES == 0 && to::LINES % APART == 0);

    const int line = threadIdx.x / PIECES, place = threadIdx.x % PIECES * PIECE;
    const double *from;
    long long ld;
    int lines, length; // that the operand has from the thread's first piece on
    double held[HAS_ASYNC_COPY ? 1 : COPIES][PIECE];

    MEMBER loader(const arguments &args, const task &t)
    {
        const operand &matrix = IS_A ? args.a : args.b;
        const int first = IS_A ? t.row : t.column, width = (int)(IS_A ? args.m : args.n) - first;
        const int depth = t.k_end - t.k_begin;
        ld = matrix.ld;
        from = (const double *)origin_of<POINTERS>(matrix, t.item) +
               index_of<to::K_MAJOR>(matrix, t.item, first, t.k_begin) + line * ld + place;
        lines = (to::K_MAJOR ? width : depth) - line;
        length = (to::K_MAJOR ? depth : width) - place;
    }

    MEMBER int byte_of(int stage, int i) const
    {
        return to::beyond(stage + to::START + to::at(line, place), i * APART, 0);
    }

    MEMBER void start(int stage)
    {
        const double *source = from;
#pragma unroll
        for (int i = 0; i < COPIES; i++, source += APART * ld) {
            const bool is_inside = i * APART < lines && length > 0;
#if HAS_ASYNC_COPY
            if (WHOLE || PIECE == 1 || length != 1) {
                start_whole_copy<8 * PIECE>(byte_of(stage, i), source, is_inside);
            } else {
                start_whole_copy<8>(byte_of(stage, i), source, is_inside);
                start_whole_copy<8>(byte_of(stage, i) + 8, source, false);
            }
#else
            held[i][0] = held[i][PIECE - 1] = 0;
            if (is_inside) {
                held[i][0] = source[0];
                held[i][PIECE - 1] = WHOLE || length >= PIECE ? source[PIECE - 1] : 0;
            }
#endif
        }
        from = to::K_MAJOR ? from + TILE_K : source;
        (to::K_MAJOR ? length : lines) -= TILE_K;
    }

    MEMBER void put_down(int stage) const
    {
#pragma unroll
        for (int i = 0; i < COPIES; i++)
            store_wide<F64>(shared + byte_of(stage, i), held[i]);
    }
};

DEVICE int next_stage(int stage)
{
    return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
}

// Fills one stage after another. Past the end of K it goes on with zeros, so that the number of
// steps on their way never changes.
struct feeder {
    static_assert(HAS_ASYNC_COPY || STAGES == 2);
    loader<true> a;
    loader<false> b;
    int stage = (STAGES - 1) * STAGE_BYTES; // of the latest step to be started

    MEMBER feeder(const arguments &args, const task &t) : a(args, t), b(args, t)
    {
    }

    MEMBER void start_step()
    {
        stage = next_stage(stage);
        a.start(stage);
        b.start(stage);
#if HAS_ASYNC_COPY
        commit_copies();
#endif
    }

    // Waits for the oldest step, and for every warp to have read the one before. That one's stage
    // is then the next to be filled.
    MEMBER void wait() const
    {
#if HAS_ASYNC_COPY
        wait_for_copies<STAGES - 2>();
#else
        keep_order(); // or the loads would be waited for before the step is multiplied
        a.put_down(stage);
        b.put_down(stage);
#endif
        __syncthreads();
    }

    MEMBER void drain() const
    {
#if HAS_ASYNC_COPY
        wait_for_copies<0>();
#endif
        __syncthreads();
    }
};
