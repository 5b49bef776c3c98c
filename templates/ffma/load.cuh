// From global memory to the ring, with zeros past the end of K. Past M or N the ring may hold
// anything, since those accumulators are never stored.
#include "templates/common/scheduler.cuh"
#include "templates/instructions/ampere.cuh"
#include "templates/instructions/cp_async_pieces.cuh"

using place = const char *;

// One operand's share of a stage, in which it lies as it does in global memory, unless it is TURNED
// to run across K on its way through registers. Offsets count floats.
//
//     shared memory   | stage 0 | stage 1 | ...    each is | A: A_BYTES | B | in STAGE_BYTES
//     a panel         | line | line | line | line | GAP | line | line | ...
template <bool IS_A> struct panel {
    static constexpr int WIDTH = IS_A ? TILE_M : TILE_N, START = IS_A ? 0 : A_BYTES;
    static constexpr bool K_MAJOR = IS_A ? A_ROW_MAJOR : !B_ROW_MAJOR;
    static constexpr bool TURNED = IS_A ? A_TURNED : B_TURNED, ALONG_K = K_MAJOR && !TURNED;
    static constexpr int GAP = IS_A ? A_GAP : B_GAP;
    static constexpr int ROUND_BYTES = ALONG_K ? 4 * ROUND_K : ROUND_K * (4 * WIDTH + GAP);

    // Offsets add up, if one of the two is at multiples of four.
    static MEMBER int at(unsigned position, unsigned k)
    {
        return ALONG_K ? position * TILE_K + position / 4 * GAP + k
                       : k * WIDTH + k / 4 * GAP + position;
    }

    static MEMBER place place_of(unsigned position, unsigned k)
    {
        return beyond(shared + START, position, k);
    }

    static MEMBER const char *beyond(place from, unsigned position, unsigned k)
    {
        return from + 4 * at(position, k);
    }

    static MEMBER place next_round(place from, int)
    {
        return from + ROUND_BYTES;
    }
};

static_assert(STAGES * STAGE_BYTES <= RING_BYTES);

DEVICE int next_stage(int stage)
{
    return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
}

// ABREAST threads share a line, and take its pieces in turn. So most of a thread's addresses differ
// by constants.
template <bool IS_A> struct loader {
    using to = panel<IS_A>;
    static constexpr bool K_MAJOR = to::K_MAJOR, POINTERS = IS_A ? A_POINTERS : B_POINTERS;
    static constexpr int PIECE = (IS_A ? A_UNALIGNED : B_UNALIGNED) ? 1 : 4; // in floats
    static constexpr int ABREAST = IS_A ? A_ABREAST : B_ABREAST;
    static constexpr int LINES = K_MAJOR ? to::WIDTH : TILE_K, APART = THREADS / ABREAST;
    static constexpr int LENGTH = K_MAJOR ? TILE_K : to::WIDTH, STRIDE = ABREAST * PIECE;
    static constexpr int DOWN = (LINES + APART - 1) / APART, ALONG = (LENGTH + STRIDE - 1) / STRIDE;
    static_assert(THREADS % ABREAST == 0 && (APART % 4 == 0 || to::GAP == 0));
    static_assert(K_MAJOR ? LENGTH == STRIDE : LINES % APART == 0 || DOWN == 1);

    const int line = threadIdx.x / ABREAST, start = threadIdx.x % ABREAST * PIECE;
    const int own_position = K_MAJOR ? line : start, own_k = K_MAJOR ? start : line;
    const int first_byte = to::START + 4 * to::at(own_position, own_k);
    const float *from;
    long long ld;
    int width;             // that the tile has in the operand, from the thread's first piece on
    bool has_whole_pieces; // unless K ends
    floats4 held[to::TURNED ? DOWN : 1] = {};

    MEMBER loader(const arguments &args, const tile<unsigned> &t)
    {
        const operand &matrix = IS_A ? args.a : args.b;
        const int first = IS_A ? t.row : t.column;
        const int tile_width = lesser((int)(IS_A ? args.m : args.n) - first, to::WIDTH);
        from = (const float *)origin_of<POINTERS>(matrix, t.item) +
               index_of<K_MAJOR>(matrix, t.item, first + own_position, t.k_begin + own_k);
        ld = matrix.ld;
        width = K_MAJOR || LINES >= APART || line < LINES ? tile_width - own_position : 0;
        has_whole_pieces = K_MAJOR || tile_width % PIECE == 0;
    }

    // A piece is in the thread's i-th line, and lies `position` and `k` from its first.
    template <class Visit> MEMBER void for_each_piece(int stage, Visit visit) const
    {
        const float *source = from;
#pragma unroll
        for (int i = 0; i < DOWN; i++, source += APART * ld)
#pragma unroll
            for (int j = 0; j < ALONG; j++) {
                const int position = K_MAJOR ? i * APART : j * STRIDE;
                const int k = K_MAJOR ? j * STRIDE : i * APART;
                if (position < width)
                    visit(i, position, k, stage + first_byte + 4 * to::at(position, k),
                          source + j * STRIDE);
            }
    }

    MEMBER void fetch_whole(int stage)
    {
        for_each_piece(stage, [&](int i, int, int, int byte, const float *source) {
            if constexpr (to::TURNED)
                held[i] = *(const floats4 *)source;
            else
                start_piece<4 * PIECE>(byte, (const char *)source);
        });
    }

    // `depth` is how much of K there is from this step on.
    MEMBER void fetch_ragged(int stage, int depth)
    {
        for_each_piece(stage, [&](int i, int position, int k, int byte, const float *source) {
            const int left = depth - own_k - k;
            // Not clamped, since ptxas 13.0 gets the comparison with a clamp's bound wrong.
            const int count = K_MAJOR ? left : left > 0 ? width - position : 0;
            if constexpr (to::TURNED) {
#pragma unroll
                for (int at = 0; at < 4; at++)
                    held[i].at[at] = at < count ? source[at] : 0;
            } else if (count >= PIECE) {
                start_piece<4 * PIECE>(byte, (const char *)source);
            } else {
#pragma unroll
                for (int at = 0; at < PIECE; at++)
                    if (at + 1 < PIECE && at < count)
                        start_piece<4>(byte + 4 * at, (const char *)(source + at));
                    else
                        ((float *)(shared + byte))[at] = 0;
            }
        });
    }

    MEMBER void put_down(int stage) const
    {
        if constexpr (to::TURNED)
            for_each_piece(stage, [&](int i, int, int, int byte, const float *) {
#pragma unroll
                for (int at = 0; at < 4; at++)
                    ((float *)(shared + byte))[to::at(0, at)] = held[i].at[at];
            });
    }

    MEMBER void advance()
    {
        from += K_MAJOR ? TILE_K : TILE_K * ld;
    }
};

// Fills one stage after another. Past the end of K it goes on with empty groups of copies, so that
// the number of groups on their way never changes.
struct feeder {
    loader<true> a;
    loader<false> b;
    int stage = 0, depth;

    MEMBER feeder(const arguments &args, const tile<unsigned> &t)
        : a(args, t), b(args, t), depth(t.k_end - t.k_begin)
    {
    }

    MEMBER void begin_step()
    {
        if (depth >= TILE_K && a.has_whole_pieces && b.has_whole_pieces) {
            a.fetch_whole(stage);
            b.fetch_whole(stage);
        } else if (depth > 0) {
            a.fetch_ragged(stage, depth);
            b.fetch_ragged(stage, depth);
        }
        commit_copies();
    }

    MEMBER void end_step()
    {
        a.put_down(stage);
        b.put_down(stage);
        a.advance();
        b.advance();
        stage = next_stage(stage);
        depth -= TILE_K;
    }

    // Until the oldest step has arrived, and every warp has read the one before.
    MEMBER void wait() const
    {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
    }
};
