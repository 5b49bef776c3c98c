/* Which configurations of the wgmma kernel are worth weighing. */
#include "jit/kernels/families/wgmma.h"

#include "jit/base/util.h"

enum { MAX_STAGES = 16 };

struct proposal {
    const struct multiply *multiply;
    struct problem item; /* the largest that tiles should suit */
    tiling_visitor offer;
    void *user;
};

/* Stored straight from registers, many accumulators are slow. Swapped the other way they would have
 * strips, but weights have no such choice, nor has tf32 that is turned. */
static bool needs_strips(const struct problem *p, const struct tiling *t)
{
    return t->tile_m * t->tile_n / (32 * t->warps_m) >
           (wgmma_converts(p) || wgmma_turns(p) ? 128 : 64);
}

static void offer_stages(const struct proposal *proposal, struct tiling t)
{
    const struct multiply *multiply = proposal->multiply;
    const struct problem *p = &proposal->item;
    const int fewest = wgmma_unaligned_lines(p, &t) ? 4 : 3;
    t.stages = MAX_STAGES;
    while (t.stages >= fewest && !wgmma_fits(multiply, &t, wgmma_usual_strips(p, &t)))
        t.stages--;
    if (t.stages >= fewest)
        proposal->offer(&t, proposal->user);

    /* When K is long, another stage can be worth as many strips as D can do without. */
    const int least_strips = problem_runs_in_strips(p)
                                 ? wgmma_usual_strips(p, &t)
                                 : p->d.layout == JIT_GEMM_ROW_MAJOR || needs_strips(p, &t);
    struct tiling deeper = t;
    if (++deeper.stages <= 8 && p->k >= 2048 && wgmma_fits(multiply, &deeper, least_strips))
        proposal->offer(&deeper, proposal->user);

    /* Gathered lines wait in L1, which has what shared memory leaves. */
    struct tiling shallower = t;
    if (p->gather && t.residents == 1 && --shallower.stages == fewest)
        proposal->offer(&shallower, proposal->user);

    /* When K is short, room to put down a whole tile can be worth more than a stage. */
    const int strips = wgmma_strips_per_warp(multiply, &t);
    if (--t.stages >= fewest + (p->gather != 0) && p->k <= 2048 &&
        wgmma_strips_per_warp(multiply, &t) > strips)
        proposal->offer(&t, proposal->user);
}

/* A batch-invariant product parts K by this rule alone. Its N is the kernel's M when swapped. */
static int invariant_slices(const struct multiply *multiply)
{
    const struct problem p = problem_bucket(&multiply->problem);
    const int64_t ratio = p.k / max64(p.swapped ? p.m : p.n, 1024);
    const int most = multiply->device->cluster_limit ? multiply->device->cluster_limit : 8;
    return (int)power_of_two_at_most(clamp64(ratio, 1, min64(multiply->multiprocessors, most)));
}

/* Can a cluster's blocks share their loads? Only TMA can multicast, so gathered lines are not
 * shared. Weights' lines may be too short to part. */
static bool can_share(const struct proposal *proposal, const struct tiling *t)
{
    const struct multiply *multiply = proposal->multiply;
    const struct problem *p = &proposal->item;
    const int blocks = t->cluster_m * t->cluster_n;
    if (t->cluster_m > 1 &&
        (problem_gathers(p, false) || p->m <= (t->cluster_m - 1LL) * t->tile_m || t->tile_n < 64))
        return false;
    if (t->cluster_n > 1 &&
        (problem_gathers(p, true) || p->n <= (t->cluster_n - 1LL) * t->tile_n || wgmma_converts(p)))
        return false;
    /* Only two blocks can share their unaligned lines. The other kinds here never won. */
    if (t->residents > 1 || (blocks > 2 && (wgmma_unaligned_lines(p, t) || t->ping_pong)) ||
        (blocks > 4 && t->tile_m > 128))
        return false;
    if ((blocks > 4 || t->cluster_n > 2) && (t->tile_n < 64 || p->ragged))
        return false;
    /* More than two leave some multiprocessors idle, which only a single wave can afford. */
    return blocks <= multiply->multiprocessors &&
           (blocks == 2 ||
            multiply_tiles(multiply, t->tile_m, t->tile_n) <= multiply->multiprocessors);
}

static void offer_clusters(const struct proposal *proposal, struct tiling t)
{
    static const int sharers[][2] = {{2, 1}, {1, 2}, {4, 1}, {1, 4}, {2, 2}, {4, 2}, {2, 4}};
    static const int slice_counts[] = {2, 3, 4, 8};
    const struct multiply *multiply = proposal->multiply;
    const struct problem *p = &proposal->item;
    const double tiles = multiply_tiles(multiply, t.tile_m, t.tile_n);
    const bool can_slice = !t.ping_pong && !t.whole_rows && t.tile_m <= 128 &&
                           !problem_runs_in_strips(p) && !problem_folds_pairs(p) &&
                           t.tile_m * t.tile_n / t.warps_m <= 16 * 256;
    if (p->batch_invariant && invariant_slices(multiply) > 1) {
        t.cluster_k = invariant_slices(multiply);
        if (can_slice)
            offer_stages(proposal, t);
        return;
    }
    offer_stages(proposal, t);

    for (int i = 0; i < COUNT_OF(sharers); i++) {
        struct tiling shared = t;
        shared.cluster_m = sharers[i][0];
        shared.cluster_n = sharers[i][1];
        if (can_share(proposal, &shared))
            offer_stages(proposal, shared);
    }
    for (int i = 0; can_slice && !p->batch_invariant && i < COUNT_OF(slice_counts); i++) {
        t.cluster_k = slice_counts[i];
        if (t.cluster_k <= multiply->multiprocessors &&
            p->k >= 2 * (int64_t)t.tile_k * t.cluster_k &&
            tiles * t.cluster_k <= (t.residents + 1) * multiply->multiprocessors)
            offer_stages(proposal, t);
    }
}

/* The cursor over the groups takes registers too. Past these, some NVRTC that we support spills. */
static int most_accumulators_with_groups(const struct problem *p, const struct tiling *t)
{
    if (p->d.unaligned && (t->ping_pong || t->residents > 1))
        return t->ping_pong ? 96 : 48;
    if (t->tile_m == 256 && wgmma_unaligned_lines(p, t))
        return 96;
    const bool is_busy = p->bias.dtype != JIT_GEMM_NONE || p->ragged == JIT_GEMM_RAGGED_K;
    return (t->ping_pong || t->tile_m == 256) && is_busy ? 176 : 192;
}

/* Registers must hold a thread's accumulators, and what its loop and the epilogue need. */
static bool accumulators_fit(const struct problem *p, const struct tiling *t)
{
    const int accumulators = t->tile_m * t->tile_n / (32 * t->warps_m),
              slabs = t->tile_m / t->warps_m / 16;
    const int held = accumulators + (problem_promotes(p) ? accumulators / slabs : 0) +
                     wgmma_turns(p) * 16 * slabs +
                     (!wgmma_converts(p)                       ? 0
                      : t->tile_k > 64 && !problem_is_8_bit(p) ? 32
                                                               : 16);
    const bool has_unaligned = wgmma_unaligned_lines(p, t) > 0;
    if (needs_strips(p, t) && wgmma_strips_in_tile(p, t) == 0)
        return false;
    if (t->warps_k > 1 && accumulators > 32) /* wider, converting is not what takes the time */
        return false;
    if (t->warps_k > 1 && t->residents > 1 && t->tile_n > 16 && p->scale_a.block_k % 32 != 0)
        return false;
    if (problem_is_8_bit(p) && p->zero.dtype != JIT_GEMM_NONE && accumulators > 128)
        return false;
    /* The largest tile fills them, and a bias makes it spill. */
    if (t->tile_m == 256 && accumulators > 176 && p->bias.dtype != JIT_GEMM_NONE)
        return false;
    /* So does a long formula beside two slabs, or with a third consumer's share of the registers.
     */
    const bool has_formula =
        (p->epilogue && !problem_runs_in_strips(p) && !problem_folds_pairs(p)) ||
        p->activation > JIT_GEMM_RELU;
    if (has_formula && accumulators > (wgmma_consumers(t) == 3 ? 64 : t->tile_m == 256 ? 112 : 160))
        return false;
    if (p->ragged && accumulators > most_accumulators_with_groups(p, t))
        return false;
    if (wgmma_consumers(t) == 3) /* and narrower tiles do as well with two */
        return held <= (wgmma_converts(p)     ? 112
                        : problem_promotes(p) ? 128
                                              : 100) &&
               accumulators >= (held == accumulators ? 32 : 64);
    /* Halves of the widest leave the producer no registers for groups, an index or more scales. */
    if (wgmma_summed_parts(p, t) > 1)
        return t->warps_m == 8 && t->residents == 1 && t->tile_n % 32 == 0 && !p->ragged &&
               !p->gather && !p->scale_b.block_k && !p->c.dtype;
    if (t->residents == 1)
        return held <= 192 && accumulators <= (has_unaligned || p->c.dtype != JIT_GEMM_NONE ? 128
                                               : !p->gather                                 ? 192
                                               : p->swapped                                 ? 160
                                                                                            : 128);
    if (wgmma_consumers(t) == 1)
        return accumulators <= 64 && held <= 96;
    return accumulators <= 32 && held <= (wgmma_step_scales(p, t).count ? 48 : 64) &&
           !has_unaligned;
}

/* Would swapping the other way give the same tile, with no need to transpose it? Groups, scales,
 * indices and weights are not the same both ways. */
static bool is_mirror_image(const struct problem *p, const struct tiling *t)
{
    return p->d.layout == JIT_GEMM_COL_MAJOR && needs_strips(p, t) && t->tile_n % 128 == 0 &&
           !p->ragged && !problem_has_indices(p) && !problem_promotes(p) && !wgmma_converts(p) &&
           !problem_folds_pairs(p);
}

/* If so, it matters how well tiles fill the last. Integers have no instruction for every width. */
static bool has_few_waves(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    return !p->ragged && !problem_is_quantised(p) && !problem_sums_integers(p) &&
           !wgmma_unaligned_lines(p, t) && t->residents == 1 &&
           multiply_tiles(multiply, t->tile_m, t->tile_n) <= 8.0 * multiply->multiprocessors;
}

/* TMA does not swizzle wide strips, so their rows must fall in different banks by themselves. */
static bool suits_whole_rows(const struct problem *p, const struct tiling *t)
{
    const int bytes = t->tile_n * dtype_bytes(p->d.dtype);
    return bytes > WGMMA_LINE_BYTES && bytes % 64 != 0;
}

static void offer_widths(const struct proposal *proposal, struct tiling t)
{
    const struct multiply *multiply = proposal->multiply;
    const struct problem *p = &proposal->item;
    int64_t across = INT64_MAX;
    for (t.tile_n = 8; t.tile_n <= 256; t.tile_n += 8) {
        if (t.whole_rows ? !suits_whole_rows(p, &t)
                         : t.tile_n > 48 && t.tile_n % 16 != 0 && !has_few_waves(multiply, &t))
            continue;
        /* One that is fitted to its group stands in for those a little narrower. */
        if (wgmma_grain(p, &t) < t.tile_n && t.tile_n % 32 != 0)
            continue;
        if (problem_sums_integers(p) && t.tile_n == 40) /* for which there is no instruction */
            continue;
        if (problem_runs_in_strips(p) && !wgmma_tile_suits_program(p, &t))
            continue;
        /* A wider tile is only waste unless it saves a column of tiles. */
        const bool saves =
            divide_up(p->n, t.tile_n) < across || (p->ragged == JIT_GEMM_RAGGED_N && across > 1);
        const bool is_sliver =
            t.tile_n < 64 &&
            multiply_tiles(multiply, t.tile_m, 64) > 4.0 * multiply->multiprocessors && p->n > 64;
        const bool has_turns =
            multiply_tiles(multiply, t.tile_m, t.tile_n) > multiply->multiprocessors;
        across = divide_up(p->n, t.tile_n);
        t.keeps_k_whole = problem_runs_in_strips(p) || problem_folds_pairs(p) ||
                          (p->d.layout == JIT_GEMM_COL_MAJOR && needs_strips(p, &t));
        if (saves && !is_sliver && accumulators_fit(p, &t) && !is_mirror_image(p, &t) &&
            (has_turns || !t.ping_pong))
            offer_clusters(proposal, t);
    }
}

/* Routing is uneven, and the busiest groups have several times the mean. */
static struct problem large_item(const struct problem *problem)
{
    struct problem item = *problem;
    int64_t *size = problem_ragged_size(&item);
    if (size)
        *size = min64(*size, 4 * divide_up(*size, item.batch) + 8);
    return item;
}

/* A consumer that waits for each step needs the other to be multiplying too, so it takes no turns,
 * and a third may help. One that converts has a single slab. Warpgroup split-K changes the bits. */
static bool suits(const struct problem *p, const struct tiling *t)
{
    const bool waits = problem_promotes(p) || wgmma_converts(p);
    const bool is_plain =
        !p->ragged && !p->gather && !p->a.unaligned && !p->b.unaligned && !p->c.dtype;
    return (t->tile_m == 64 || p->m > t->tile_m / 2) && (t->tile_m < 256 || !wgmma_converts(p)) &&
           (waits ? !t->ping_pong : wgmma_consumers(t) != 3 || is_plain) &&
           (!problem_folds_pairs(p) || wgmma_tile_suits_folding(p, t)) &&
           (t->warps_k == 1 || (wgmma_converts(p) && !p->batch_invariant));
}

/* Whole rows take room from the stages, so they are only for plain products that part sectors. */
static bool wants_whole_rows(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    return wgmma_parts_sectors(multiply) && p->d.layout == JIT_GEMM_ROW_MAJOR &&
           dtype_bits(p->d.dtype) == 16 && !p->ragged && !problem_has_indices(p) &&
           !problem_is_quantised(p) && !p->a.unaligned && !p->b.unaligned && t->residents == 1;
}

void wgmma_propose(const struct multiply *multiply, tiling_visitor offer, void *user)
{
    static const struct tiling forms[] = {
        {.tile_m = 64, .warps_m = 4, .warps_k = 1, .residents = 2},
        {.tile_m = 64, .warps_m = 4, .warps_k = 1, .residents = 1},
        {.tile_m = 64, .warps_m = 4, .warps_k = 2, .residents = 2},
        {.tile_m = 64, .warps_m = 4, .warps_k = 2, .residents = 1},
        {.tile_m = 128, .warps_m = 8, .warps_k = 1, .residents = 2},
        {.tile_m = 128, .warps_m = 8, .warps_k = 1, .residents = 1},
        {.tile_m = 128, .warps_m = 4, .warps_k = 1, .residents = 1, .ping_pong = true},
        {.tile_m = 192, .warps_m = 12, .warps_k = 1, .residents = 1},
        {.tile_m = 256, .warps_m = 8, .warps_k = 1, .residents = 1},
    };
    const struct proposal proposal = {multiply, large_item(&multiply->problem), offer, user};
    const struct problem *p = &proposal.item;
    /* A step is a line of B, or for weights half a line of A or a whole one. Its length shapes a
     * split's bits, and it has one scale for each column. */
    const int line_of_b = WGMMA_LINE_BYTES * 8 / dtype_bits(p->b.dtype);
    const int longest = p->batch_invariant || p->scale_b.block_k
                            ? line_of_b
                            : WGMMA_LINE_BYTES * 8 / dtype_bits(p->a.dtype);
    for (int i = 0; i < COUNT_OF(forms); i++) {
        struct tiling t = forms[i];
        t.tile_n = 8;
        t.cluster_m = t.cluster_n = t.cluster_k = 1;
        t.tile_k = (int)max64((int64_t)line_of_b * t.warps_k, longest / 2);
        for (; suits(p, &t) && t.tile_k <= longest; t.tile_k *= 2)
            if (wgmma_step_scales(p, &t).weight_loads <= WGMMA_MAX_WEIGHT_LOADS)
                offer_widths(&proposal, t);
        t.tile_k = line_of_b;
        t.whole_rows = true;
        if (suits(p, &t) && wants_whole_rows(multiply, &t))
            offer_widths(&proposal, t);
    }
}
