// The ring of the ffma family's TMA kernel.
//
//     shared memory   | stage 0 | stage 1 | ... | at RING_BYTES, a barrier for each stage |
//     a stage         | A: A_BYTES | B |
//
// An operand that is K_MAJOR comes in a box for each SQUARE of K, with TMA's swizzle. If both are,
// their boxes alternate. Each square is then turned where it lies, to run across K like the others.
//
//     piece c of line r   K                positions
//     as it comes         4 c to 4 c + 3   r
//     once turned         4 c + r / 8      4 (r % 8) to 4 (r % 8) + 3
#include "templates/common/scheduler.cuh"
#include "templates/instructions/tma.cuh"

constexpr int SQUARE = 32, LINE_BYTES = 4 * SQUARE, SQUARE_BYTES = SQUARE * LINE_BYTES;
constexpr int A_SQUARES = A_ROW_MAJOR ? A_PITCH / SQUARE : 0;
constexpr int SQUARES = A_SQUARES + (B_ROW_MAJOR ? 0 : B_PITCH / SQUARE); // for each SQUARE of K
static_assert(STAGES * STAGE_BYTES <= RING_BYTES && SQUARE % (TILE_K / WARPS_K) == 0);

using place = unsigned;

// The bytes from the first square to a piece of one of its lines, or of a later box's.
DEVICE unsigned piece_in_square(unsigned line, unsigned k)
{
    return k / SQUARE * SQUARES * SQUARE_BYTES + line * LINE_BYTES +
           16 * (k % SQUARE / 4 ^ line % 8);
}

// After a step's last round, this comes back to its first.
DEVICE place swizzled_next_round(place at, unsigned k)
{
    return at ^ 4 * (k ^ (k + ROUND_K) % (TILE_K / WARPS_K));
}

template <bool IS_A> struct panel {
    static constexpr bool K_MAJOR = IS_A ? A_ROW_MAJOR : !B_ROW_MAJOR, ALONG_K = false;
    static constexpr int PITCH = IS_A ? A_PITCH : B_PITCH;
    static constexpr int START = IS_A                   ? 0
                                 : K_MAJOR && A_SQUARES ? A_SQUARES * SQUARE_BYTES
                                                        : A_BYTES;
    static constexpr int ROUND_BYTES = K_MAJOR ? 0 : 4 * ROUND_K * PITCH;

    static MEMBER place place_of(unsigned position, unsigned k)
    {
        const place start = shared_address(shared) + START;
        if constexpr (!K_MAJOR)
            return start + 4 * (k * PITCH + position);
        return start + position / SQUARE * SQUARE_BYTES +
               piece_in_square(position % SQUARE / 4, k) + position % 4 * 4;
    }

    static MEMBER const char *beyond(place at, int position, int k)
    {
        if constexpr (!K_MAJOR)
            return shared_pointer(at + 4 * (k * PITCH + position));
        const int line = position % SQUARE / 4;
        return shared_pointer((at ^ 16 * (k / 4 ^ line)) + position / SQUARE * SQUARE_BYTES +
                              (k % 4 * 8 + line) * LINE_BYTES);
    }

    static MEMBER place next_round(place at, int k)
    {
        return K_MAJOR ? swizzled_next_round(at, k) : at + ROUND_BYTES;
    }
};

// A position in the ring.
struct ring {
    int stage = 0, phase = 0;

    MEMBER ring next() const
    {
        return stage + 1 == STAGES ? ring{0, phase ^ 1} : ring{stage + 1, phase};
    }

    MEMBER int bytes_to_next() const
    {
        return stage + 1 == STAGES ? (1 - STAGES) * STAGE_BYTES : STAGE_BYTES;
    }

    MEMBER unsigned barrier() const
    {
        return shared_address(shared + RING_BYTES) + 8 * stage;
    }
};
