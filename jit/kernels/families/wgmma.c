/* Hopper's tensor cores: what they serve, and how a tiling is compiled and launched. */
#include "jit/kernels/families/wgmma.h"

#include <stdio.h>

enum { WARPGROUP = 128 };

static bool serves(const struct problem *p, const struct target *target)
{
    return target_runs(target, FEATURE_WGMMA) && wgmma_pipeline_serves(p) && !problem_is_fp4(p) &&
           (!problem_folds_pairs(p) || wgmma_serves_folding(p));
}

void wgmma_describe(const struct tiling *t, char *text, size_t size)
{
    char cluster[20] = "";
    if (t->cluster_m * t->cluster_n * t->cluster_k > 1)
        snprintf(cluster, sizeof cluster, " cluster%dx%dx%d", t->cluster_m % 10, t->cluster_n % 10,
                 t->cluster_k % 10);
    snprintf(text, size, "%dx%d%s stages%d%s%s%s%s", t->tile_m, t->tile_n,
             t->tile_k == 256   ? "x256"
             : t->tile_k == 128 ? "x128"
                                : "",
             t->stages, cluster, t->warps_k > 1 ? " teams" : "",
             t->ping_pong       ? " ping-pong"
             : t->residents > 1 ? " paired"
                                : "",
             t->whole_rows ? " whole-rows" : "");
}

/* ---- Source and launch ---- */

static void spell_width(const struct problem *p, int width, struct source *source)
{
    /* The accumulators follow the other operands. */
    const int first = wgmma_converts(p) ? 5 + problem_is_8_bit(p) : wgmma_turns(p) ? 6 : 3;
    source_append(source, " \\\n    X(%d, \"m64n%d\" MMA_K MMA_TYPES, \"%%%d", width, width, first);
    for (int i = 1; i < width / 2; i++)
        source_append(source, ", %%%d", first + i);
    source_append(source, "\"");
    for (int i = 0; i < width / 2; i++)
        source_append(source, ", \"+%c\"(d[%d])", problem_sums_integers(p) ? 'r' : 'f', i);
    source_append(source, ")");
}

static void spell_instruction(const struct problem *p, const struct tiling *t,
                              struct source *source)
{
    source_append(source, "#define WGMMA_SIGNS \"%s\"\n", problem_sums_integers(p) ? "" : ", 1, 1");
    if (dtype_bits(p->b.dtype) != 16)
        source_append(source, "#define WGMMA_MAJORS \"\"\n");
    else
        source_append(source, "#define WGMMA_MAJORS \", %d, %d\"\n", !problem_a_is_k_major(p),
                      !problem_b_is_k_major(p));
    source_append(source, "#define EACH_WIDTH(X)");
    for (int width = t->tile_n; width > 0; width -= wgmma_grain(p, t))
        spell_width(p, width / wgmma_summed_parts(p, t), source);
    source_append(source, "\n");
}

/* As few as it needs, or 0 where all threads keep an equal share. */
static int producer_registers(const struct problem *p, const struct tiling *t)
{
    if (wgmma_consumers(t) == 1 || t->residents > 1)
        return 0;
    if (wgmma_unaligned_lines(p, t))
        return 136;
    if (wgmma_converts(p))
        return wgmma_summed_parts(p, t) > 1 ? 40 : 64;
    if (p->gather) /* over 128 lines come in several batches */
        return (p->swapped ? t->tile_n : t->tile_m) > 128 && !problem_promotes(p) ? 72 : 56;
    /* Scales want more, but the widest tiles have none to spare. */
    return wgmma_step_scales(p, t).count && t->tile_n < 192 ? 56 : 40;
}

/* A whole warpgroup produces where it has lines or scales to load, or registers to give away. */
static int threads_of(const struct problem *p, const struct tiling *t)
{
    const bool whole_warpgroup = wgmma_unaligned_lines(p, t) || wgmma_gather_warps(p, t) > 1 ||
                                 wgmma_step_scales(p, t).count || producer_registers(p, t);
    return wgmma_consumers(t) * WARPGROUP + (whole_warpgroup ? WARPGROUP : 32);
}

static void instantiate(const struct multiply *multiply, const struct tiling *t,
                        struct plan_builder *b, struct step *step, struct source *source)
{
    const struct problem *p = &multiply->problem;
    step->threads = threads_of(p, t);
    wgmma_instantiate_pipeline(multiply, t, b, step, source);
    spell_instruction(p, t, source);
    if (problem_folds_pairs(p))
        source_append(source, "#define FOLDS 1\n");
    source_constant(source, "SCALE_WARPS", 3);
    source_constant(source, "SUMMED_PARTS", wgmma_summed_parts(p, t));
    source_constant(source, "PRODUCER_REGISTERS", producer_registers(p, t));
}

const struct family wgmma_family = {
    .name = "wgmma",
    .serves = serves,
    .batch_invariant = true,
    .takes_groups = true,
    .takes_indices = true,
    .uses_tensor_maps = true,
    .runs_epilogues_in_strips = true,
    .folds_pairs = true,
    .propose = wgmma_propose,
    .estimate_us = wgmma_estimate_us,
    .describe = wgmma_describe,
    .instantiate = instantiate,
};
