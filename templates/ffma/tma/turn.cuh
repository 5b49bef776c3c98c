// Turns a stage's squares, a piece of every line at a time. A warp takes only its own part of K.
// Done all at once, this would hold up the other warps' reads. So it is spread among the rounds of
// the step before.
#include "templates/ffma/multiply.cuh"

struct turner {
    static constexpr int WARPS = WARPS_M * WARPS_N, OWN_SQUARES = (SQUARES + WARPS - 1) / WARPS;
    static constexpr int TURNS = OWN_SQUARES * ROUND_K / 4; // in a round
    static constexpr int AT_ONCE = 4;
    static_assert(TURNS <= (PASSES - 1) * AT_ONCE);

    const int first_square;
    place first;
    words<4> held[AT_ONCE] = {};

    MEMBER turner(unsigned warp, ring at)
        : first_square(warp % WARPS),
          first(shared_address(shared) + (A_SQUARES ? 0 : A_BYTES) + at.stage * STAGE_BYTES +
                first_square * SQUARE_BYTES +
                piece_in_square(threadIdx.x % 32, warp / WARPS * WARP_K))
    {
    }

    MEMBER bool has(int turn) const
    {
        const int square = turn / (ROUND_K / 4) * WARPS;
        return turn >= 0 && turn < TURNS &&
               (square + WARPS <= SQUARES || square + first_square < SQUARES);
    }

    MEMBER char *piece(int turn) const
    {
        return (char *)shared_pointer((first ^ turn % (ROUND_K / 4) * 16) +
                                      turn / (ROUND_K / 4) * WARPS * SQUARE_BYTES);
    }

    // Puts down what it took up at the pass before, and takes up more. ptxas moves a store as early
    // as it can, with every read ahead of it. So these come in a round's first passes.
    MEMBER void beside(int pass)
    {
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (const int turn = (pass - 1) * AT_ONCE + i; has(turn))
                store_matrices<true>(piece(turn), held[i].at[0], held[i].at[1], held[i].at[2],
                                     held[i].at[3]);
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (const int turn = pass * AT_ONCE + i; has(turn))
                held[i] = *(const words<4> *)piece(turn);
    }

    MEMBER void end_round(int k)
    {
        first = swizzled_next_round(first, k);
    }

    // A tile's first step has none before it.
    MEMBER void take_step()
    {
#pragma unroll 1
        for (int k = 0; k < WARP_K; k += ROUND_K) {
#pragma unroll
            for (int pass = 0; pass * AT_ONCE < TURNS + AT_ONCE; pass++)
                beside(pass);
            end_round(k);
        }
    }
};
