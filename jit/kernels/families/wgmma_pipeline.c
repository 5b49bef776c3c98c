/* What surrounds the tensor cores in the wgmma and tcgen05 kernels: the grid, TMA's maps, and the
 * constants of the scheduler, the producer and the stores. */
#include "jit/kernels/families/wgmma.h"

#include "jit/base/util.h"
#include "jit/kernels/families/maps.h"

bool wgmma_pipeline_serves(const struct problem *p)
{
    /* Only 16-bit pairs can be transposed on the way in, or go through the unaligned loader. Only A
     * may be converted or turned in registers, so weights are served swapped. */
    const bool is_plain = (problem_a_is_k_major(p) || wgmma_turns(p)) && problem_b_is_k_major(p) &&
                          !p->a.unaligned && !p->b.unaligned;
    const bool b_is_16_bit = dtype_bits(p->b.dtype) == 16;
    const bool has_instruction = wgmma_converts(p) || p->tf32 || problem_is_plain_i8(p) ||
                                 (dtype_is_fp8(p->a.dtype) && dtype_is_fp8(p->b.dtype));
    /* A step of the unaligned loader must start at a multiple of 64. */
    if (p->ragged == JIT_GEMM_RAGGED_K && (p->a.unaligned || p->b.unaligned))
        return false;
    /* Gathered lines are copied in whole pieces, and nothing rounds them to tf32. */
    if (p->gather && (p->a.unaligned || p->b.unaligned || p->tf32))
        return false;
    if (problem_runs_in_strips(p) && !wgmma_serves_program(p))
        return false;
    return problem_fits_32_bits(p) &&
           ((b_is_16_bit && p->a.dtype == p->b.dtype) || (has_instruction && is_plain));
}

/* What one block holds of A or B. */
static struct factor block_factor(const struct problem *p, const struct tiling *t, bool is_a)
{
    struct factor f = factor_of(p, t, is_a);
    f.tile /= is_a ? 1 : wgmma_peers(t);
    return f;
}

/* The share of the tiles' lines along a size that lie past its end, at worst in its bucket. */
static double empty_share(struct problem p, enum size which, int64_t step)
{
    const int64_t size = *problem_size(&p, which);
    if (!problem_varies(&p, which))
        return 1 - (double)size / (double)round_up(size, step);
    return (double)step / (double)round_up(bucket_bottom(size), step);
}

/* Lines past an operand's end that are not loaded keep old values, which cost more power to
 * multiply than zeros do. So TMA fills them, if there are few enough for L2 to serve at its ease.
 */
static bool fills_edges(const struct multiply *multiply, const struct tiling *t)
{
    const double most_lines_per_cycle = 2;
    const struct problem *p = &multiply->problem;
    if (t->accumulator_buffers || t->tile_m == 64 || p->varying == JIT_GEMM_VARY_ALL || p->ragged ||
        p->gather || wgmma_converts(p) || wgmma_unaligned_lines(p, t) ||
        wgmma_loads_halves_apart(p, t))
        return false;
    /* The producer would hold the places of all these boxes, and spill. */
    if (!problem_a_is_k_major(p) && !problem_b_is_k_major(p) && t->tile_m + t->tile_n > 384)
        return false;
    const double in_a_tile =
        t->tile_m * empty_share(*p, SIZE_M, (int64_t)t->tile_m * t->cluster_m) +
        t->tile_n * empty_share(*p, SIZE_N, (int64_t)t->tile_n * t->cluster_n);
    const double step_cycles = t->tile_m * t->tile_n / 32.0;
    return in_a_tile > 0 &&
           multiply->multiprocessors * in_a_tile / step_cycles <= most_lines_per_cycle;
}

static bool ends_short(const struct multiply *multiply, const struct tiling *t, bool is_a)
{
    const struct problem *p = &multiply->problem;
    return may_end_short(p, block_factor(p, t, is_a)) && !fills_edges(multiply, t);
}

/* Memory serves long rows a few per cent faster in pairs of cache lines. That loses where L2 could
 * keep a useful part of the operands, where many tiles share both, and where much is written. */
static bool streams_long_rows(const struct multiply *multiply)
{
    const struct problem p = problem_evened(&multiply->problem);
    const double reading_us = multiply_memory_us(multiply, 1, 0);
    const bool has_long_rows = p.k >= 2 * KIB / dtype_bytes(p.b.dtype);
    return has_long_rows && !wgmma_converts(&p) && reading_us > 50 && min64(p.m, p.n) <= 256 &&
           multiply_mostly_reads(multiply);
}

static void map_factor(struct plan_builder *b, const struct multiply *multiply,
                       const struct tiling *t, struct step *step, bool is_a)
{
    const struct problem *p = &multiply->problem;
    const struct bindings *args = &step->arguments;
    const struct factor f = block_factor(p, t, is_a);
    const term_id width = is_a ? args->m : args->n;
    struct map_binding *map = &step->maps[step->map_count++];
    const int bits = dtype_bits(f.matrix->dtype);
    const term_id k =
        f.matrix->layout == JIT_GEMM_INTERLEAVED_1 ? term_round_up(b, args->k, 64) : args->k;
    *map = map_of(b, bits, is_a ? args->a : args->b, f.k_major ? k : width, f.k_major ? width : k,
                  args->batch);
    if (p->tf32)
        map->element = MAP_TF32;
    map->fetches_pairs = f.k_major && streams_long_rows(multiply);
    const bool takes_two_boxes = f.k_major && is_a == p->swapped && wgmma_loads_halves_apart(p, t);
    const int blocks = is_a ? t->cluster_n : t->cluster_m;
    const int sharers = takes_two_boxes && blocks == 1 ? 2 : blocks / (is_a ? 1 : wgmma_peers(t));
    map->box[0] =
        term_constant(b, min64((int64_t)t->tile_k * bits, 8L * WGMMA_LINE_BYTES) / max64(bits, 8));
    const int fitted = is_a ? f.tile : wgmma_b_box_lines(p, t);
    map->box[1] = term_constant(
        b, fitted < f.tile ? fitted : divide_up(f.k_major ? f.tile : t->tile_k, sharers));
    if (ends_short(multiply, t, is_a))
        map_short_tile(b, step, width, f.tile, sharers);
}

static void map_strips(struct plan_builder *b, const struct problem *p, struct step *step,
                       int columns)
{
    const struct bindings *args = &step->arguments;
    struct map_binding *map = &step->maps[step->map_count++];
    const bool by_rows = p->d.layout == JIT_GEMM_ROW_MAJOR;
    const term_id m = problem_folds_pairs(p) ? term_with(b, OP_DIVIDE, args->m, 2) : args->m;
    *map = map_of(b, dtype_bits(p->d.dtype), args->d, by_rows ? args->n : m, by_rows ? m : args->n,
                  term_of(b, OP_MULTIPLY, args->batch, args->splits));
    map->box[0] = term_constant(b, by_rows ? columns : 16);
    map->box[1] = term_constant(b, by_rows ? 16 : columns);
}

/* A wave of blocks should cover a square. But tiles that are fitted to small groups differ in
 * width, so that only neighbouring blocks keep in step. And where a wave spans all the columns
 * anyway, neighbours should share the larger operand, since L2 merges their requests. */
int64_t wgmma_band(const struct problem *p, const struct tiling *t)
{
    if (!p->ragged && p->n <= 2048 && p->m >= 2 * p->n && p->k > 2048)
        return 1;
    const bool drifts = wgmma_grain(p, t) < t->tile_n && problem_evened(p).n <= 2048;
    const int rows = drifts ? 512 : 2048, each = t->tile_m * t->cluster_m;
    return max64((rows + each / 2) / each, 1);
}

/* Only the plain main loop can, and only TMA loads from anywhere along K. */
int wgmma_skipped_instructions(const struct problem *p, const struct tiling *t)
{
    if (t->accumulator_buffers || dtype_bits(p->a.dtype) < 16 || wgmma_turns(p) || p->ragged ||
        p->gather || wgmma_unaligned_lines(p, t) || problem_varies(p, SIZE_K) || p->k < t->tile_k)
        return 0;
    return (int)((round_up(p->k, t->tile_k) - p->k) * 4 / t->tile_k);
}

static void write_constants(const struct multiply *multiply, const struct tiling *t,
                            struct source *source)
{
    const struct problem *p = &multiply->problem;
    const struct step_scales scales = wgmma_step_scales(p, t);
    source_append(source, "#define GIVES_UP %d\n", t->gives_up);
    source_constant(source, "GRAIN", wgmma_grain(p, t));
    source_constant(source, "B_BOX_LINES", wgmma_b_box_lines(p, t));
    source_constant(source, "GATHER_WARPS", wgmma_gather_warps(p, t));
    source_constant(source, "GROUP_K", scales.group_k);
    source_constant(source, "BYTE_SCALES", scales.are_bytes);
    source_constant(source, "A_RUN", scales.a_run);
    source_constant(source, "B_RUN", scales.b_run);
    source_constant(source, "A_SCALES", scales.of_a);
    source_constant(source, "ZEROS", scales.zeros);
    source_constant(source, "B_SCALES", scales.of_b);
    source_constant(source, "SPAN", scales.span);
    source_constant(source, "CONSUMERS", wgmma_consumers(t));
    source_constant(source, "WARPGROUPS_K", t->warps_k);
    source_constant(source, "PING_PONG", t->ping_pong);
    source_constant(source, "PEERS", wgmma_peers(t));
    source_constant(source, "CLUSTER_M", t->cluster_m);
    source_constant(source, "CLUSTER_N", t->cluster_n);
    source_constant(source, "CLUSTER_K", t->cluster_k);
    source_constant(source, "BAND", wgmma_band(p, t));
    source_constant(source, "SKIPPED", wgmma_skipped_instructions(p, t));
    source_constant(source, "FILLS_EDGES", fills_edges(multiply, t));
    source_constant(source, "A_ENDS_SHORT", ends_short(multiply, t, true));
    source_constant(source, "B_ENDS_SHORT", ends_short(multiply, t, false));
    source_constant(source, "HALVES_APART",
                    wgmma_loads_halves_apart(p, t) ? problem_epilogue(p)->program.tree.pair : 0);
    source_constant(source, "HELD_STRIPS", wgmma_held_strips(multiply, t));
}

void wgmma_instantiate_pipeline(const struct multiply *multiply, const struct tiling *t,
                                struct plan_builder *b, struct step *step, struct source *source)
{
    const struct problem *p = &multiply->problem;
    const int strips = wgmma_strips_per_warp(multiply, t);
    write_constants(multiply, t, source);
    write_revisited(multiply, t, source);
    step->shared_bytes = wgmma_lay_out(p, t, strips, source);
    step->cluster = t->cluster_m * t->cluster_n * t->cluster_k;

    const term_id tiles =
        step_tiles_in_32_bits(b, step, t->tile_m * t->cluster_m, t->tile_n * t->cluster_n);
    /* How many large clusters fit at once differs from card to card, so the device deals them out.
     */
    const term_id blocks = plan_grid(b, term_with(b, OP_MULTIPLY, tiles, step->cluster),
                                     step->cluster > 2 ? 1024 : t->residents);
    const term_id clusters =
        term_with(b, OP_MAX, term_with(b, OP_DIVIDE, blocks, step->cluster), 1);
    step->blocks = term_with(b, OP_MULTIPLY, clusters, step->cluster);

    if (!p->a.unaligned && !problem_gathers(p, true))
        map_factor(b, multiply, t, step, true);
    if (!p->b.unaligned && !problem_gathers(p, false))
        map_factor(b, multiply, t, step, false);
    if (strips == 0 || p->d.unaligned || problem_runs_in_strips(p))
        return;
    if (t->tile_n >= wgmma_strip_columns(p, t))
        map_strips(b, p, step, wgmma_strip_columns(p, t));
    if (t->tile_n % wgmma_strip_columns(p, t) != 0)
        map_strips(b, p, step, t->tile_n % wgmma_strip_columns(p, t));
}
