/* The wgmma and tcgen05 kernels' shared memory, as templates/wgmma/layout.cuh draws it. */
#include "jit/kernels/families/wgmma.h"

#include "jit/base/util.h"

enum {
    SECTOR_BYTES = 32,
    FRAGMENT_BYTES = 16 * 8 * 4,
    VECTOR_BYTES = 256 * 4,
    NF4_TABLE_BYTES = 256 * 32 * 4,
    BARRIER_PAIR_BYTES = 16,
    STEP_SCALES_HELD = 96 * 3, /* of a step in a long span: three for each of 96 threads */
    ANSWERS = 4, /* to stealing: enough for a producer to run ahead through short tiles */
    STRIP_REGISTERS = 16,
    ROOM_FOR_ACCUMULATORS = 176, /* registers, with held strips */
};

int wgmma_consumers(const struct tiling *t)
{
    return t->ping_pong ? 2 : t->warps_m / 4 * t->warps_k;
}

bool wgmma_parts_sectors(const struct multiply *multiply)
{
    const struct problem *p = &multiply->problem;
    const bool by_rows = p->d.layout == JIT_GEMM_ROW_MAJOR;
    if (p->d.unaligned || multiply->splits > 1 || problem_runs_in_strips(p) ||
        problem_folds_pairs(p) || problem_varies(p, by_rows ? SIZE_N : SIZE_M))
        return false;
    return (by_rows ? p->n : p->m) * dtype_bytes(p->d.dtype) % SECTOR_BYTES == SECTOR_BYTES / 2;
}

int wgmma_strip_columns(const struct problem *p, const struct tiling *t)
{
    if (t->whole_rows)
        return t->tile_n;
    return WGMMA_LINE_BYTES / dtype_bytes(problem_runs_in_strips(p) ? JIT_GEMM_F32 : p->d.dtype);
}

int wgmma_b_lines(const struct problem *p, const struct tiling *t)
{
    const int own = t->tile_n / wgmma_peers(t);
    return problem_b_is_k_major(p) ? own : (int)round_up(own, 64);
}

/* Each width has its own code for a step. Steps that promote or convert are long, so they have
 * fewer widths, and only where registers are to spare. tcgen05 takes its width as a number. */
int wgmma_grain(const struct problem *p, const struct tiling *t)
{
    const bool is_long = (problem_promotes(p) || wgmma_converts(p)) && !t->accumulator_buffers;
    const bool has_room =
        t->residents == 1 && t->warps_k == 1 && t->tile_m <= 128 && t->tile_n <= 128;
    const int most_widths = !is_long ? 16 : has_room ? 4 : 1;
    if (p->ragged != JIT_GEMM_RAGGED_N || !problem_b_is_k_major(p) || wgmma_peers(t) > 1)
        return t->tile_n;
    int grain = 16;
    while (grain < t->tile_n && (t->tile_n % grain != 0 || t->tile_n / grain > most_widths))
        grain += 16;
    return (int)min64(grain, t->tile_n);
}

/* Many small boxes keep TMA busy for longer than a few spare lines do. */
int wgmma_b_box_lines(const struct problem *p, const struct tiling *t)
{
    const int grain = wgmma_grain(p, t), grains = t->tile_n / grain;
    return grains > 4 && grains % 2 == 0 ? 2 * grain : grain / wgmma_peers(t);
}

int wgmma_unaligned_lines(const struct problem *p, const struct tiling *t)
{
    return (p->a.unaligned ? t->tile_m / t->cluster_n : 0) +
           (p->b.unaligned ? wgmma_b_lines(p, t) * wgmma_peers(t) / t->cluster_m : 0);
}

/* Scales take the others. More would cost paired blocks, or tcgen05's writers, their registers. */
int wgmma_gather_warps(const struct problem *p, const struct tiling *t)
{
    if (!p->gather)
        return 0;
    const int most = t->accumulator_buffers ? 2 : 4;
    return t->residents > 1 || wgmma_step_scales(p, t).count ? 1 : most;
}

/* Blocks of lines are powers of two. Tiles start at multiples of their size, unless groups do not.
 */
static int run_of(const struct scale_class *scale, int tile, bool is_ragged)
{
    return scale->block ? (int)min64(scale->block, is_ragged ? 1 : tile & -tile) : tile;
}

struct step_scales wgmma_step_scales(const struct problem *p, const struct tiling *t)
{
    const int64_t group = p->scale_a.block_k; /* a step is a power of two, and need not be this */
    struct step_scales s = {
        .group_k = group ? (int)min64(group & -group, t->tile_k) : t->tile_k,
        .are_bytes = dtype_bits(p->scale_a.dtype) == 8 && (group == 16 || group == 32),
        .a_run = run_of(&p->scale_a, t->tile_m, p->ragged == JIT_GEMM_RAGGED_M),
        .b_run = run_of(&p->scale_b, t->tile_n, p->ragged == JIT_GEMM_RAGGED_N),
    };
    if (problem_is_fp4(p))
        return (struct step_scales){s.group_k, 1, 1, .span = 2,
                                    .count = (int)round_up(129L * wgmma_fp4_sheets(p, t), 4)};
    s.of_a = p->scale_a.block_k ? t->tile_k / s.group_k * t->tile_m / s.a_run : 0;
    s.of_a /= s.are_bytes ? 2 : 1;
    s.weight_loads = t->tile_k / s.group_k * t->tile_m / (s.are_bytes ? 4 : 1);
    s.zeros = p->zero.dtype != JIT_GEMM_NONE ? t->tile_k / s.group_k * t->tile_m : 0;
    s.of_b = p->scale_b.block_k ? t->tile_n / s.b_run : 0;
    s.count = (int)round_up(s.of_a + s.zeros + s.of_b, 4);
    /* A longer span takes more registers, and the first step waits for all of it. */
    const int longest = problem_promotes(p) && t->tile_m > 64 && t->residents == 1 ? 8 : 4;
    const int held = STEP_SCALES_HELD * longest;
    const int loads = s.are_bytes ? s.weight_loads : s.count;
    s.span = (int)power_of_two_at_most(clamp64(held / max64(loads, 1), 1, longest));
    return s;
}

static bool spans_k(const struct scale_class *scale)
{
    return scale->dtype != JIT_GEMM_NONE && scale->block_k == 0;
}

struct layout {
    struct source *source; /* NULL while a tiling is only weighed */
    int end;
};

static int tell(const struct layout *layout, const char *name, int value)
{
    if (layout->source)
        source_constant(layout->source, name, value);
    return value;
}

static void place(struct layout *layout, const char *name, int bytes)
{
    layout->end = tell(layout, name, layout->end) + bytes;
}

int wgmma_lay_out(const struct problem *p, const struct tiling *t, int strips,
                  struct source *source)
{
    struct layout l = {.source = source};
    const struct step_scales scales = wgmma_step_scales(p, t);
    const int writers = wgmma_consumers(t) / t->warps_k, heads = t->stages * WIDE_BYTES;
    const int vectors =
        (p->bias.dtype != JIT_GEMM_NONE) + spans_k(&p->scale_a) + spans_k(&p->scale_b);
    const int a_lines = tell(&l, "A_LINES", t->tile_m);
    const int b_lines = tell(&l, "B_LINES", wgmma_b_lines(p, t));
    const int a_bytes = tell(&l, "A_BYTES", a_lines * t->tile_k * dtype_bits(p->a.dtype) / 8);
    const int b_bytes = b_lines * t->tile_k * dtype_bits(p->b.dtype) / 8;
    const int fragments = tell(&l, "FRAGMENTS", t->tile_m / 16 * (t->tile_n / 8));
    const int own = t->cluster_k > 1 ? (int)divide_up(fragments, t->cluster_k) : 0;
    const int slots = tell(&l, "SLOTS", t->stages + scales.span - 1);
    const int answers = t->accumulator_buffers && t->cluster_m * t->cluster_n > 2 ? ANSWERS : 0;
    const int strip_bytes =
        16 * (t->whole_rows ? t->tile_n * dtype_bytes(p->d.dtype) : WGMMA_LINE_BYTES);

    l.end = t->stages * tell(&l, "STAGE_BYTES", a_bytes + b_bytes);
    place(&l, "STRIPS",
          writers * 4 * tell(&l, "STRIPS_PER_WARP", strips) * tell(&l, "STRIP_BYTES", strip_bytes));
    place(&l, "NF4_TABLE",
          tell(&l, "NF4_TABLE_BYTES", wgmma_has_nf4_table(p, t) * NF4_TABLE_BYTES));
    place(&l, "INBOX", t->cluster_k * tell(&l, "OWN_FRAGMENTS", own) * FRAGMENT_BYTES);
    place(&l, "HANDOVER", (t->warps_k - 1) * fragments * FRAGMENT_BYTES);
    place(&l, "A_HEADS", p->a.unaligned && !problem_a_is_k_major(p) ? a_lines * heads : 0);
    place(&l, "B_HEADS", p->b.unaligned && !problem_b_is_k_major(p) ? b_lines * heads : 0);
    place(&l, "SCALES", slots * tell(&l, "STEP_SCALES", scales.count) * 4);
    place(&l, "VECTORS_AT", writers * vectors * VECTOR_BYTES);
    place(&l, "BARRIERS", (t->stages + 1) * BARRIER_PAIR_BYTES);
    place(&l, "ANSWERS", tell(&l, "ANSWER_COUNT", answers) * WIDE_BYTES);
    place(&l, "ANSWER_BARRIERS", answers * BARRIER_PAIR_BYTES);
    place(&l, "BUFFER_BARRIERS", t->accumulator_buffers * BARRIER_PAIR_BYTES);
    place(&l, "WEIGHT_BARRIERS",
          tell(&l, "WEIGHT_BUFFERS", wgmma_weight_buffers(p, t)) * BARRIER_PAIR_BYTES);
    place(&l, "ALLOCATION", t->accumulator_buffers ? 8 : 0);
    place(&l, "GIVEN_UP", t->accumulator_buffers ? 8 : 0);
    return tell(&l, "SHARED_BYTES", l.end);
}

bool wgmma_fits(const struct multiply *multiply, const struct tiling *t, int strips)
{
    const int all = multiply->device->target.shared_bytes + RESERVED_SHARED_BYTES;
    return wgmma_lay_out(&multiply->problem, t, strips, NULL) + RESERVED_SHARED_BYTES <=
           all / t->residents;
}

int wgmma_strips_in_tile(const struct problem *p, const struct tiling *t)
{
    if (problem_runs_in_strips(p))
        return 1;
    const bool pays_to_transpose =
        dtype_bits(p->d.dtype) == 16 && !p->d.unaligned && t->tile_n > wgmma_strip_columns(p, t);
    const bool has_strips =
        (p->d.layout == JIT_GEMM_ROW_MAJOR || pays_to_transpose) && t->cluster_k == 1;
    return has_strips ? (problem_folds_pairs(p) ? 1 : t->tile_m / t->warps_m / 16) *
                            (int)divide_up(t->tile_n, wgmma_strip_columns(p, t))
                      : 0;
}

/* With two, a warp fills one strip while TMA drains the other. */
int wgmma_usual_strips(const struct problem *p, const struct tiling *t)
{
    const bool one_will_do =
        !problem_runs_in_strips(p) && (p->d.unaligned || wgmma_unaligned_lines(p, t));
    return (int)min64(wgmma_strips_in_tile(p, t), one_will_do ? 1 : 2);
}

int wgmma_strips_per_warp(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    int strips = p->d.unaligned ? wgmma_usual_strips(p, t) : wgmma_strips_in_tile(p, t);
    while (strips > 0 && !wgmma_fits(multiply, t, strips))
        strips--;
    return strips;
}

/* They need a next tile to hide behind. More than two gain nothing. */
int wgmma_held_strips(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    const int accumulators = t->tile_m * t->tile_n / (32 * t->warps_m);
    const bool is_hidden_anyway = t->ping_pong || t->residents > 1 || t->accumulator_buffers;
    const bool is_busy = problem_promotes(p) || wgmma_converts(p) || wgmma_unaligned_lines(p, t) ||
                         problem_runs_in_strips(p) || p->gather || wgmma_turns(p) ||
                         wgmma_consumers(t) == 3;
    if (wgmma_strips_per_warp(multiply, t) == 0 || p->d.unaligned || t->whole_rows ||
        is_hidden_anyway || is_busy ||
        multiply_tiles(multiply, t->tile_m, t->tile_n) <= multiply->multiprocessors)
        return 0;
    return (int)clamp64(min64(t->tile_n / wgmma_strip_columns(p, t),
                              (ROOM_FOR_ACCUMULATORS - accumulators) / STRIP_REGISTERS),
                        0, 2);
}
