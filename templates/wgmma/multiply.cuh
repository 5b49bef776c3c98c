// The wgmma kernel's main loops. Each sums a tile's steps, and returns the last one's stage. `top`
// is the warp's first row in the tile.
#include "templates/instructions/hopper.cuh"
#include "templates/wgmma/load.cuh"
#include "templates/wgmma/nibbles.cuh"
#include "templates/wgmma/weights.cuh"

// Does each step wait for the tensor cores, and release its own stage? If not, the next step
// releases it, and the caller the last. Unaligned lines take longer to load than to multiply, so
// there it is the producer that must never wait.
constexpr bool RELEASES_AT_ONCE = PROMOTES || HAS_UNALIGNED;

// What a warp has read of TMA's boxes has been multiplied by now, so this needs no fence.
DEVICE void release(ring at)
{
    if (PROMOTES || CONVERTS) // every lane must have read its scales and weights
        __syncwarp();
    const unsigned lane = threadIdx.x % 32;
    if (MULTICAST == 1 && lane == 0)
        barrier_arrive(at.empty());
    if (MULTICAST > 1 && lane < MULTICAST)
        barrier_arrive_in_block(at.empty(), lane);
}

constexpr int SLAB_ADVANCE = SLAB_ROWS * LINE_BYTES / 16;

// Where a consumer's A and B lie in the first stage.
struct factors {
    descriptor first_a, first_b;

    MEMBER explicit factors(int top)
        : first_a(descriptor::of(shared_address(shared) + top / 64 * 64 * LINE_BYTES)),
          first_b(descriptor::of(shared_address(shared) + A_BYTES))
    {
        first_b.low = uniform(first_b.low); // or else it is worked out again at every step
        if (!CONVERTS)
            first_a.low = uniform(first_a.low);
    }

    MEMBER descriptor a(ring at) const
    {
        return first_a + at.stage * (STAGE_BYTES / 16);
    }

    MEMBER descriptor b(ring at) const
    {
        return first_b + at.stage * (STAGE_BYTES / 16);
    }
};

template <int COLUMNS> struct chosen_width {
    static constexpr int VALUE = COLUMNS;
};

// Calls `act` with the narrowest width that has the columns, among FEWEST to MOST grains.
template <int FEWEST = 1, int MOST = TILE_N / GRAIN, class Action>
DEVICE void with_width(int columns, Action act)
{
    constexpr int MIDDLE = (FEWEST + MOST) / 2;
    if constexpr (FEWEST == MOST)
        act(chosen_width<MOST * GRAIN>());
    else if (columns <= MIDDLE * GRAIN)
        with_width<FEWEST, MIDDLE>(columns, act);
    else
        with_width<MIDDLE + 1, MOST>(columns, act);
}

// Below, only the first LIVE slabs are multiplied, by the first WIDTH columns.

// The tensor cores keep the accumulators, and one step runs while the next is issued.
// `free_previous` is called once they are done with the step before.
template <int LIVE, int WIDTH, int FIRST, class Tile, class Free>
DEVICE void issue_step(Tile &accumulators, factors in, ring at, bool is_first, Free free_previous)
{
    const descriptor a = in.a(at), b = in.b(at);
    barrier_wait(at.full(), at.phase);
    if constexpr (LIVE > 0) {
        accept_gathered_lines();
        wgmma_begin();
#pragma unroll
        for (int i = FIRST; i < 4; i++)
#pragma unroll
            for (int slab = 0; slab < LIVE; slab++)
                wgmma<WIDTH>(accumulators[slab], a + slab * SLAB_ADVANCE + i * A_ADVANCE,
                             b + i * B_ADVANCE, !is_first || i > FIRST);
        wgmma_commit();
        wgmma_wait<(RELEASES_AT_ONCE ? 0 : 1)>();
    }
    if (RELEASES_AT_ONCE)
        release(at);
    else
        free_previous();
}

// The tensor cores cannot turn tf32 over as they read it, so an A that does not run along K reaches
// them through registers. Two sets take turns, each with half of the step.
template <int LIVE, int WIDTH, class Tile, class Free>
DEVICE void turn_step(Tile &accumulators, factors in, ring at, int top, bool is_first,
                      Free free_previous)
{
    const descriptor b = in.b(at);
    barrier_wait(at.full(), at.phase);
    auto element = [&](unsigned further, unsigned later) {
        const unsigned row = top + lane_row(), k = threadIdx.x % 4;
        const unsigned own = (row / 32 * 32 + k) * LINE_BYTES + (row % 32 * 4 ^ k * 16);
        const unsigned place =
            (own ^ further % 32 * 4 ^ later % 8 * 16) + (further / 32 * 32 + later) * LINE_BYTES;
        return ((const words<1> *)(shared + at.stage * STAGE_BYTES + place))->at[0];
    };
#pragma unroll
    for (int set = 0; set < 2; set++) {
        unsigned a[2][SLABS][4];
#pragma unroll
        for (int i = 0; i < 8 * LIVE; i++)
            a[i / 4 % 2][i / 8][i % 4] =
                element(i / 8 * SLAB_ROWS + i % 2 * 8, 16 * set + i % 8 / 2 * 4);
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < 2; i++)
#pragma unroll
            for (int slab = 0; slab < LIVE; slab++)
                wgmma<WIDTH>(accumulators[slab], a[i][slab], b + (2 * set + i) * B_ADVANCE,
                             !is_first || set + i > 0);
        wgmma_commit();
        wgmma_wait<1>();
        if (set == 0)
            free_previous();
    }
}

// For FP8 the tensor cores' accumulators are narrower than fp32, so each step's are promoted: added
// to ours. So are integers' that have scales along K. While a consumer does that, another keeps the
// tensor cores busy. That leaves it no time to spare, so it finds out whether the next stage
// `is_full` while it waits for them.
template <int LIVE, int WIDTH, class Tile>
DEVICE void promote_step(Tile &accumulators, factors in, ring at, int top, bool &is_full)
{
    static_assert(!(PROMOTES && PING_PONG), "only a consumer that sees every phase may look ahead");
    // Scales are read while the tensor cores work, unless each column has its own.
    constexpr bool READS_EARLY = B_SCALES == 0 || B_RUN > 1;
    const descriptor a = in.a(at), b = in.b(at);
    const step_scales scales(at);
    if (!is_full)
        barrier_wait(at.full(), at.phase);
    accept_gathered_lines();
#pragma unroll
    for (int slab = 0; slab < LIVE; slab++) {
        core_sum part[WIDTH / 2];
        float of_columns[WIDTH / 8];
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < 4; i++)
            wgmma<WIDTH>(part, a + slab * SLAB_ADVANCE + i * A_ADVANCE, b + i * B_ADVANCE, i > 0);
        wgmma_commit();
        const float of_rows[] = {scales.of_a(top + lane_row(), 64 * slab, 0),
                                 scales.of_a(top + lane_row(), 64 * slab + 8, 0)};
#pragma unroll
        for (int j = 0; READS_EARLY && j < WIDTH / 8; j++)
            of_columns[j] = scales.of_b(8 * j);
        if (slab == LIVE - 1)
            is_full = barrier_test(at.next().full(), at.next().phase);
        wgmma_wait<0>();
        pin(part);
        if (READS_EARLY && slab == LIVE - 1)
            release(at);
#pragma unroll
        for (int i = 0; i < WIDTH / 2; i++) {
            const float of_column =
                READS_EARLY ? of_columns[i / 4] : scales.of_b(i / 4 * 8 + lane_column() + i % 2);
            accumulators[slab][i] = fmaf(as_accumulator(part[i]), of_rows[i / 2 % 2] * of_column,
                                         accumulators[slab][i]);
        }
    }
    if (!READS_EARLY || LIVE == 0)
        release(at);
}

// Integer weights become A in registers, in pieces of 64 by 64. Two sets of registers take turns,
// so that one piece is multiplied while the next is converted. ptxas cannot follow more in one
// loop.
template <int WIDTH, class Tile, class Free>
DEVICE void convert_step(Tile &accumulators, factors in, ring at, int top, int k_part,
                         Free free_previous)
{
    static_assert(!CONVERTS || SLABS == 1);
    constexpr int BLOCKS = B_BLOCKS / WARPGROUPS_K, SETS = BLOCKS > 1 ? 2 : 1;
    const descriptor b = in.b(at);
    if (SETS == 1)
        free_previous();
    barrier_wait(at.full(), at.phase);
    accept_gathered_lines();
#pragma unroll 1
    for (unsigned first = 0; first < BLOCKS; first += SETS) {
        const unsigned start = k_part * BLOCKS + (BLOCKS > SETS ? first : 0);
        weights_piece pieces[SETS];
#pragma unroll
        for (int set = 0; set < SETS; set++)
            pieces[set].read(at, top, start, set);
#pragma unroll
        for (int set = 0; set < SETS; set++) {
            const unsigned block = start + set;
            unsigned weights[4][4];
            pieces[set].convert(weights);
            wgmma_begin();
#pragma unroll
            for (int i = 0; i < 4; i++)
                wgmma<WIDTH>(accumulators[0], weights[i],
                             b + block * (B_BLOCK_BYTES / 16) + i * B_ADVANCE);
            wgmma_commit();
            wgmma_wait<SETS - 1>();
            if (SETS > 1 && set == 0 && first == 0)
                free_previous();
        }
    }
}

// Beside an 8-bit B, the weights of a block of 128 are two pieces. The second is converted while
// the first is multiplied. They stay converted for the rest of a tile that is summed in parts.
struct widened_block {
    nibbles_piece pieces[2];
    unsigned weights[2][2][4];
    const descriptor b;

    MEMBER widened_block(descriptor of_step, ring at, int top, unsigned block)
        : b(of_step + block * (B_BLOCK_BYTES / 16))
    {
#pragma unroll
        for (int piece = 0; piece < 2; piece++)
            pieces[piece].read(at, top, 2 * block + piece);
    }

    template <int WIDTH, class Sums, class Issued>
    MEMBER void issue(Sums &sums, int column, Issued issued)
    {
#pragma unroll
        for (int piece = 0; piece < 2; piece++) {
            if (column == 0)
                pieces[piece].convert(weights[piece]);
            if (column == 0 || piece == 0)
                wgmma_begin();
#pragma unroll
            for (int i = 0; i < 2; i++)
                wgmma<WIDTH>(sums, weights[piece][i],
                             b + (column * LINE_BYTES / 16 + (2 * piece + i) * B_ADVANCE),
                             !PROMOTES || piece + i > 0);
            if (column == 0 || piece == 1)
                wgmma_commit();
            issued(piece);
        }
    }
};

// As convert_step, or if it PROMOTES as promote_step, with A's scales for each block.
template <int WIDTH, class Tile, class Free>
DEVICE void widen_step(Tile &accumulators, factors in, ring at, int top, int k_part,
                       Free free_previous)
{
    constexpr int BLOCKS = B_BLOCKS / WARPGROUPS_K;
    const descriptor b = in.b(at);
    const step_scales scales(at);
    barrier_wait(at.full(), at.phase);
    accept_gathered_lines();
    constexpr int UNROLLED = PROMOTES ? BLOCKS : 1; // else ptxas would have four sets to follow
#pragma unroll UNROLLED
    for (int own = 0; own < BLOCKS; own++) {
        const unsigned block = k_part * BLOCKS + own;
        widened_block weights(b, at, top, block);
        if constexpr (PROMOTES) {
            constexpr int PART = WIDTH / SUMMED_PARTS;
#pragma unroll
            for (int left = 0; left < WIDTH; left += PART) {
                core_sum part[PART / 2];
                weights.issue<PART>(part, left, [](int) {});
                const float of_rows[] = {
                    scales.of_a(top + lane_row(), 0, 128 * block) * WEIGHT_UNIT,
                    scales.of_a(top + lane_row(), 8, 128 * block) * WEIGHT_UNIT};
                wgmma_wait<0>();
                pin(part);
                if (B_SCALES == 0 && own == BLOCKS - 1 && left + PART == WIDTH)
                    release(at);
#pragma unroll
                for (int i = 0; i < PART / 2; i++) {
                    const float of_column = scales.of_b(left + i / 4 * 8 + lane_column() + i % 2);
                    accumulator &total = accumulators[0][left / 2 + i];
                    total = fmaf(as_accumulator(part[i]), of_rows[i / 2 % 2] * of_column, total);
                }
            }
        } else {
            weights.issue<WIDTH>(accumulators[0], 0, [&](int piece) {
                wgmma_wait<1>();
                if (own + piece == 0)
                    free_previous();
            });
        }
    }
    if (B_SCALES > 0)
        release(at);
}

template <int LIVE, class Tile, class Work>
DEVICE ring multiply_slabs(Tile &accumulators, ring &at, const task &t, int top, int k_part,
                           Work meanwhile)
{
    ring previous = at;
    const factors in(top);
    bool is_full = false;
    __builtin_assume(t.steps > 0);
#pragma unroll 1
    for (int step = 0; step < t.steps; step++) {
        const int depth = t.k_end - t.k - step * TILE_K;
        if (RAGGED_K && depth < TILE_K) {
            wipe_step<WARPGROUPS_M * WARPGROUP>(at, depth);
            named_barrier_wait(WIPE_BARRIER + threadIdx.x / (WARPGROUPS_M * WARPGROUP),
                               WARPGROUPS_M * WARPGROUP);
        }
        auto free_previous = [&] {
            if (step > 0)
                release(previous);
        };
        with_width(t.column_end - t.column, [&](auto chosen) {
            constexpr int WIDTH = decltype(chosen)::VALUE;
            if constexpr (CONVERTS && BITS<B_TYPE> == 8)
                widen_step<WIDTH>(accumulators, in, at, top, k_part, free_previous);
            else if constexpr (PROMOTES)
                promote_step<LIVE, WIDTH>(accumulators, in, at, top, is_full);
            else if constexpr (CONVERTS)
                convert_step<WIDTH>(accumulators, in, at, top, k_part, free_previous);
            else if constexpr (A_TYPE == F32 && !A_ROW_MAJOR)
                turn_step<LIVE, WIDTH>(accumulators, in, at, top, step == 0, free_previous);
            else if (t.is_backed(t.k + step * TILE_K))
                issue_step<LIVE, WIDTH, SKIPPED>(accumulators, in, at, step == 0, free_previous);
            else
                issue_step<LIVE, WIDTH, 0>(accumulators, in, at, step == 0, free_previous);
        });
        meanwhile();
        previous = at;
        at.advance();
    }
    return previous;
}

// `meanwhile` is called after each step has been issued.
template <class Tile, class Work>
DEVICE ring multiply(Tile &accumulators, ring &at, const task &t, int top, int k_part,
                     Work meanwhile)
{
    if constexpr (PROMOTES || CONVERTS) {
#pragma unroll
        for (int i = 0; i < SLABS * TILE_N / 2; i++)
            accumulators[i / (TILE_N / 2)][i % (TILE_N / 2)] = 0;
    }
    // Slabs past the end of a group would cost time, and power that the other tiles need. But over
    // many steps a block that skips them gets too far ahead to share its loads through L2.
    constexpr int MOST_SKIPPING_STEPS = 64;
    if (RAGGED_M && !CONVERTS && t.steps <= MOST_SKIPPING_STEPS) {
        const int rows = t.row_end - t.row - top / 64 * 64;
        if (rows <= 0)
            return multiply_slabs<0>(accumulators, at, t, top, k_part, meanwhile);
        if (SLABS > 1 && rows <= 64)
            return multiply_slabs<1>(accumulators, at, t, top, k_part, meanwhile);
    }
    return multiply_slabs<SLABS>(accumulators, at, t, top, k_part, meanwhile);
}

// What a consumer sums a tile in. These are its accumulators, unless it sums integers for a D that
// is not exact.
constexpr bool KEEPS_INTEGERS = SUMS_INTEGERS && !PROMOTES;
using tile_sums = value_in<KEEPS_INTEGERS ? I32 : F32>[SLABS][TILE_N / 2];

template <class Finish> DEVICE void with_accumulators(tile_accumulators &sums, Finish finish)
{
    finish(sums);
}

template <class Sums, class Finish> DEVICE void with_accumulators(Sums &sums, Finish finish)
{
    constexpr int EACH = TILE_N / 2;
    tile_accumulators converted;
#pragma unroll
    for (int i = 0; i < SLABS * EACH; i++)
        converted[i / EACH][i % EACH] = as_total(sums[i / EACH][i % EACH]);
    finish(converted);
    // The next tile's first instruction seems to read the sums, so they would keep their registers.
#pragma unroll
    for (int i = 0; i < SLABS * EACH; i++)
        sums[i / EACH][i % EACH] = float_to_bits(converted[i / EACH][i % EACH]);
}
