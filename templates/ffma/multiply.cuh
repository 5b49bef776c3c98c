// From a stage to the accumulators. The kernel's own `panel` says how a stage is laid out.
//
// A multiply-add has three operands, and the registers can deliver two in a cycle. The rest must be
// left over from the instruction before, so the order matters. A pass holds two values of the outer
// operand, and goes along the inner one, which it then reads only every other cycle.
//
//               inner
//     outer   |  0  2  4  6 |   a pass
//             |  1  3  5  7 |
//             | 14 12 10  8 |   the next comes back
//             | 15 13 11  9 |
#include "templates/ffma/patch.cuh"
#include "templates/instructions/ffma.cuh"

// A thread's rows of A, or its columns of B, over the ROUND_K that one turn of the loop takes.
template <bool IS_A> using fragment = float[ROUND_K][side<IS_A>::OWN];

template <bool IS_A> struct reader {
    using from = panel<IS_A>;
    using own = side<IS_A>;
    static_assert(!from::ALONG_K || own::OWN == own::IN_FOURS);

    place fours, last_two;

    MEMBER explicit reader(int stage)
        : fours(place_of(0) + stage), last_two(place_of(own::IN_FOURS) + stage)
    {
    }

    static MEMBER place place_of(int i)
    {
        return from::place_of(own::first() + own::from_first(i), own_part() * WARP_K);
    }

    // Reads the piece that starts with this value, if one does.
    MEMBER void read(int k, int i, fragment<IS_A> &to) const
    {
        if ((from::ALONG_K ? k : i) % 4 != 0)
            return;
        if (i == own::IN_FOURS) {
            const words<2> piece = *(const words<2> *)from::beyond(last_two, 0, k);
            to[k][i] = float_from_bits(piece.at[0]);
            to[k][i + 1] = float_from_bits(piece.at[1]);
            return;
        }
        const floats4 piece = *(const floats4 *)from::beyond(fours, own::from_first(i), k);
#pragma unroll
        for (int at = 0; at < 4; at++)
            (from::ALONG_K ? to[k + at][i] : to[k][i + at]) = piece.at[at];
    }

    MEMBER void end_round(int k)
    {
        fours = from::next_round(fours, k);
        last_two = from::next_round(last_two, k);
    }

    MEMBER void end_step(int bytes_to_next_stage)
    {
        fours += bytes_to_next_stage - WARP_K / ROUND_K * from::ROUND_BYTES;
        last_two += bytes_to_next_stage - WARP_K / ROUND_K * from::ROUND_BYTES;
    }
};

// Values that were read along K are all in one bank of registers, and two such cannot be held.
constexpr bool A_IS_OUTER =
    panel<true>::ALONG_K == panel<false>::ALONG_K ? OWN_M >= OWN_N : panel<false>::ALONG_K;
constexpr int OUTER = side<A_IS_OUTER>::OWN, INNER = side<!A_IS_OUTER>::OWN;
constexpr int PASSES = ROUND_K * OUTER / 2;

// A round's last passes are put off until the next one's reads are on their way.
constexpr int LATE_PASSES = (40 + INNER - 1) / INNER;
static_assert(WARP_K % ROUND_K == 0 && ROUND_K % 4 == 0 && LATE_PASSES < PASSES);

struct fragments {
    fragment<A_IS_OUTER> outer;
    fragment<!A_IS_OUTER> inner;

    MEMBER void multiply(int pass, own_accumulators &accumulators) const
    {
        const int k = 2 * pass / OUTER;
#pragma unroll
        for (int turn = 0; turn < 2 * INNER; turn++) {
            const int i = 2 * pass % OUTER + turn % 2;
            const int j = pass % 2 ? INNER - 1 - turn / 2 : turn / 2;
            add_product(A_IS_OUTER ? accumulators[i][j] : accumulators[j][i], outer[k][i],
                        inner[k][j]);
        }
    }
};

// Other work may be spread among the passes.
struct no_chore {
    MEMBER void beside(int)
    {
    }

    MEMBER void end_round(int)
    {
    }
};

// Takes a tile's steps from one stage after another.
struct multiplier {
    reader<A_IS_OUTER> outer;
    reader<!A_IS_OUTER> inner;
    fragments last = {};

    MEMBER explicit multiplier(int stage = 0) : outer(stage), inner(stage)
    {
    }

    MEMBER void read(int pass, fragments &to) const
    {
        const int k = 2 * pass / OUTER, i = 2 * pass % OUTER;
        outer.read(k, i, to.outer);
        outer.read(k, i + 1, to.outer);
#pragma unroll
        for (int j = 0; j < INNER && i == 0; j++)
            inner.read(k, j, to.inner);
    }

    template <class Chore>
    MEMBER void take_step(own_accumulators &accumulators, int bytes_to_next_stage, Chore &&chore)
    {
#pragma unroll 1
        for (int k = 0; k < WARP_K; k += ROUND_K) {
            fragments next;
#pragma unroll
            for (int pass = 0; pass < PASSES; pass++) {
                read(pass, next);
                chore.beside(pass);
                if (pass < LATE_PASSES)
                    last.multiply(PASSES - LATE_PASSES + pass, accumulators);
                else
                    next.multiply(pass - LATE_PASSES, accumulators);
            }
            last = next;
            outer.end_round(k);
            inner.end_round(k);
            chore.end_round(k);
        }
        outer.end_step(bytes_to_next_stage);
        inner.end_step(bytes_to_next_stage);
    }

    MEMBER void finish(own_accumulators &accumulators) const
    {
#pragma unroll
        for (int pass = PASSES - LATE_PASSES; pass < PASSES; pass++)
            last.multiply(pass, accumulators);
    }
};
