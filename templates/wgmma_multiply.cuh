// The wgmma kernel's main loops. Each sums a tile's steps, and returns the last one's stage. `top`
// is the warp's first row in the tile.

// Does each step wait for the tensor cores, and release its own stage? If not, the next step
// releases it, and the caller the last. Many lines take longer to load by hand than to multiply, so
// there it is the producer that must never wait.
constexpr bool RELEASES_AT_ONCE = FOLDS || A_UNALIGNED * A_LINES + B_UNALIGNED * B_LINES > 128;

DEVICE void release(ring at)
{
    if (FOLDS || CONVERTS) // every lane must have read its scales and weights
        __syncwarp();
    const unsigned lane = threadIdx.x % 32;
    if (MULTICAST == 1 && lane == 0)
        barrier_arrive(at.empty());
    if (MULTICAST > 1 && lane < MULTICAST)
        barrier_arrive_in_block(at.empty(), lane);
}

constexpr int SLAB_ADVANCE = 64 * LINE_BYTES / 16;

// The tensor cores keep the sums, and one step runs while the next is issued. `free_previous` is
// called once they are done with the step before.
template <int LIVE, class Sums, class Free>
DEVICE void issue_step(Sums &sums, ring at, int top, bool is_first, Free free_previous)
{
    const unsigned long long a = wgmma_descriptor(at.data() + top / 64 * 64 * LINE_BYTES);
    const unsigned long long b = wgmma_descriptor(at.data() + A_BYTES);
    barrier_wait(at.full(), at.lap);
    if constexpr (LIVE > 0) {
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < 4; i++)
#pragma unroll
            for (int slab = 0; slab < LIVE; slab++)
                wgmma(sums[slab], a + slab * SLAB_ADVANCE + i * A_ADVANCE, b + i * B_ADVANCE,
                      !is_first || i > 0);
        wgmma_commit();
        wgmma_wait<(RELEASES_AT_ONCE ? 0 : 1)>();
    }
    if (RELEASES_AT_ONCE)
        release(at);
    else
        free_previous();
}

// For FP8 the tensor cores' sums are narrower than fp32, so each step's are added to ours. While a
// consumer does that, another keeps the tensor cores busy.
template <int LIVE, class Sums> DEVICE void fold_step(Sums &sums, ring at, int top)
{
    // Scales are read while the tensor cores work, unless each column has its own.
    constexpr bool READS_EARLY = B_SCALES == 0 || B_RUN > 1;
    const unsigned long long a = wgmma_descriptor(at.data() + top / 64 * 64 * LINE_BYTES);
    const unsigned long long b = wgmma_descriptor(at.data() + A_BYTES);
    const step_scales scales(at);
    barrier_wait(at.full(), at.lap);
#pragma unroll
    for (int slab = 0; slab < LIVE; slab++) {
        float part[TILE_N / 2], of_columns[TILE_N / 8];
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < 4; i++)
            wgmma(part, a + slab * SLAB_ADVANCE + i * A_ADVANCE, b + i * B_ADVANCE, i > 0);
        wgmma_commit();
        const int row = top + 64 * slab + lane_row();
        const float of_rows[] = {scales.of_a(row, 0), scales.of_a(row + 8, 0)};
#pragma unroll
        for (int j = 0; READS_EARLY && j < TILE_N / 8; j++)
            of_columns[j] = scales.of_b(8 * j);
        wgmma_wait<0>();
        pin(part);
        if (READS_EARLY && slab == LIVE - 1)
            release(at);
#pragma unroll
        for (int i = 0; i < TILE_N / 2; i++) {
            const float of_column =
                READS_EARLY ? of_columns[i / 4] : scales.of_b(i / 4 * 8 + lane_column() + i % 2);
            sums[slab][i] = fmaf(part[i], of_rows[i / 2 % 2] * of_column, sums[slab][i]);
        }
    }
    if (!READS_EARLY || LIVE == 0)
        release(at);
}

// Integer weights become A in registers, in pieces of 64 by 64. Two sets of registers take turns,
// so that one piece is multiplied while the next is converted. ptxas cannot follow more in one
// loop.
template <class Sums, class Free>
DEVICE void convert_step(Sums &sums, ring at, int top, int team, Free free_previous)
{
    constexpr int BLOCKS = B_BLOCKS / TEAMS, SETS = BLOCKS * SLABS > 1 ? 2 : 1;
    const unsigned long long b = wgmma_descriptor(at.data() + A_BYTES);
    if (SETS == 1)
        free_previous();
    barrier_wait(at.full(), at.lap);
#pragma unroll 1
    for (unsigned first = 0; first < BLOCKS; first += SETS / SLABS) {
        const unsigned start = team * BLOCKS + (BLOCKS > SETS / SLABS ? first : 0);
        weights_piece pieces[SETS];
#pragma unroll
        for (int set = 0; set < SETS; set++)
            pieces[set].read(at, top + set % SLABS * 64, start, set / SLABS);
#pragma unroll
        for (int set = 0; set < SETS; set++) {
            const unsigned block = start + set / SLABS;
            unsigned weights[4][4];
            pieces[set].convert(weights);
            wgmma_begin();
#pragma unroll
            for (int i = 0; i < 4; i++)
                wgmma(sums[set % SLABS], weights[i],
                      b + block * (B_BLOCK_BYTES / 16) + i * B_ADVANCE);
            wgmma_commit();
            wgmma_wait<SETS - 1>();
            if (SETS > 1 && set == 0 && first == 0)
                free_previous();
        }
    }
}

// Of FP8 and 16-bit tiles, only the first LIVE slabs are multiplied.
template <int LIVE, class Sums, class Work>
DEVICE ring multiply_slabs(Sums &sums, ring &at, const task &t, int top, int team, Work meanwhile)
{
    ring previous = at;
    __builtin_assume(t.steps > 0);
#pragma unroll 1
    for (int step = 0; step < t.steps; step++) {
        const int depth = t.k_end - t.k - step * TILE_K;
        if (RAGGED_K && depth < TILE_K) {
            wipe_step<TEAM_SIZE * WARPGROUP>(at, depth);
            named_barrier_wait(TEAM_BARRIER + threadIdx.x / (TEAM_SIZE * WARPGROUP),
                               TEAM_SIZE * WARPGROUP);
        }
        auto free_previous = [&] {
            if (step > 0)
                release(previous);
        };
        if constexpr (FOLDS)
            fold_step<LIVE>(sums, at, top);
        else if constexpr (CONVERTS)
            convert_step(sums, at, top, team, free_previous);
        else
            issue_step<LIVE>(sums, at, top, step == 0, free_previous);
        meanwhile();
        previous = at;
        at.advance();
    }
    return previous;
}

// `meanwhile` is called after each step has been issued.
template <class Sums, class Work>
DEVICE ring multiply(Sums &sums, ring &at, const task &t, int top, int team, Work meanwhile)
{
    if constexpr (FOLDS || CONVERTS) {
#pragma unroll
        for (int i = 0; i < SLABS * TILE_N / 2; i++)
            sums[i / (TILE_N / 2)][i % (TILE_N / 2)] = 0;
    }
    // Slabs past the end of a group would cost time, and power that the other tiles need. But over
    // many steps a block that skips them gets too far ahead to share its loads through L2.
    constexpr int MOST_SKIPPING_STEPS = 64;
    if (RAGGED_M && !CONVERTS && t.steps <= MOST_SKIPPING_STEPS) {
        const int rows = t.row_end - t.row - top / 64 * 64;
        if (rows <= 0)
            return multiply_slabs<0>(sums, at, t, top, team, meanwhile);
        if (SLABS > 1 && rows <= 64)
            return multiply_slabs<1>(sums, at, t, top, team, meanwhile);
    }
    return multiply_slabs<SLABS>(sums, at, t, top, team, meanwhile);
}
