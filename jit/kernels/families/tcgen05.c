/* Blackwell's tensor cores, in the wgmma family's pipeline. */
#include "jit/base/util.h"
#include "jit/kernels/families/wgmma.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    TILE_M = 128, /* so that each row has a lane of tensor memory */
    TILE_K = 64,
    WRITERS = 8, /* warps, beside the producer and the issuer */
    FEWEST_STAGES = 3,
    MAX_STAGES = 16,
};

static bool serves(const struct problem *p, const struct target *target)
{
    return target_runs(target, FEATURE_TCGEN05) && dtype_bits(p->a.dtype) == 16 &&
           p->a.dtype == p->b.dtype && !p->a.unaligned && !p->b.unaligned &&
           problem_fits_32_bits(p);
}

/* A descriptor takes lines that run across K only whole. */
static bool has_instruction(const struct problem *p, const struct tiling *t)
{
    return t->tile_n / wgmma_peers(t) % (problem_b_is_k_major(p) ? 16 : 64) == 0;
}

/* Two pairs side by side share their loads of A, and steal their tiles. */
static bool suits_cluster(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    return t->cluster_m * t->cluster_n <= multiply->multiprocessors &&
           (t->cluster_m == 1 || (p->m > TILE_M && t->tile_n >= 64)) &&
           (t->cluster_n == 1 || (p->n > t->tile_n && !p->ragged));
}

static void offer_stages(const struct multiply *multiply, struct tiling t, tiling_visitor offer,
                         void *user)
{
    t.stages = MAX_STAGES;
    while (t.stages >= FEWEST_STAGES &&
           !wgmma_fits(multiply, &t, wgmma_usual_strips(&multiply->problem, &t)))
        t.stages--;
    if (t.stages >= FEWEST_STAGES)
        offer(&t, user);
}

static void propose(const struct multiply *multiply, tiling_visitor offer, void *user)
{
    static const int widths[] = {16, 32, 64, 96, 128, 192, 256};
    static const int clusters[][2] = {{1, 1}, {2, 1}, {2, 2}};
    const struct problem *p = &multiply->problem;
    /* A column-major D may be stored from registers, which leaves fewer for the accumulators. */
    const int widest = p->d.layout == JIT_GEMM_COL_MAJOR ? 128 : 256;
    struct tiling t = {
        .tile_m = TILE_M, .tile_k = TILE_K, .warps_m = WRITERS, .accumulator_buffers = 2};
    t.warps_k = t.residents = t.cluster_k = 1;
    for (int i = 0; i < COUNT_OF(clusters); i++) {
        t.cluster_m = clusters[i][0];
        t.cluster_n = clusters[i][1];
        for (int j = 0, covered = 0; j < COUNT_OF(widths) && covered < p->n; j++) {
            t.tile_n = widths[j];
            if (t.tile_n > widest || !has_instruction(p, &t) || !suits_cluster(multiply, &t))
                continue;
            offer_stages(multiply, t, offer, user);
            covered = t.tile_n;
        }
    }
}

/* What an H100 takes, and not fitted to these cards. Cycles, unless the name says otherwise. */
static const double guess_start_us = 2.1;
static const double guess_cluster_start_us = 0.3;
static const double guess_line = 1.24;
static const double guess_tile = 1020;
static const double guess_byte = 0.026;
static const double guess_memory_cost = 1;
static const double guess_sharpness = 4;

static double estimate_us(const struct multiply *multiply, const struct tiling *t)
{
    const double multiply_adds = 4096; /* a cycle, from the data sheet */
    const double lines = (double)TILE_M / t->cluster_n + (double)t->tile_n / t->cluster_m;
    const double units[] = {TILE_M * TILE_K * t->tile_n / multiply_adds, guess_line * lines};
    const double step = soft_maximum(units, COUNT_OF(units), guess_sharpness);
    const double loop = step * (double)divide_up(multiply_split_k(multiply), TILE_K);
    const double finish =
        guess_tile + guess_byte * TILE_M * t->tile_n * dtype_bytes(multiply->problem.d.dtype);
    const int cluster = t->cluster_m * t->cluster_n;
    const double waves =
        ceil(multiply_tiles(multiply, TILE_M * t->cluster_m, t->tile_n * t->cluster_n) /
             fmax(floor(multiply_usable_multiprocessors(multiply, cluster) / cluster), 1));
    const double cycles = loop + (waves - 1) * fmax(loop, finish) + finish;
    const double times[] = {cycles / multiply->device->target.cycles_per_us,
                            multiply_memory_us(multiply, guess_memory_cost, guess_memory_cost)};
    return guess_start_us + (cluster > 1) * guess_cluster_start_us +
           soft_maximum(times, COUNT_OF(times), guess_sharpness);
}

static void describe(const struct tiling *t, char *text, size_t size)
{
    snprintf(text, size, "%dx%d stages%d%s", t->tile_m, t->tile_n, t->stages,
             t->cluster_n > 1   ? " cluster2x2x1"
             : t->cluster_m > 1 ? " cluster2x1x1"
                                : "");
}

/* For 16-bit operands and fp32 accumulators. */
static uint32_t instruction_descriptor(const struct problem *p, const struct tiling *t)
{
    const uint32_t f32_accumulators = 1, type = p->a.dtype == JIT_GEMM_BF16;
    const uint32_t a_across = !problem_a_is_k_major(p), b_across = !problem_b_is_k_major(p);
    return f32_accumulators << 4 | type << 7 | type << 10 | a_across << 15 | b_across << 16 |
           (uint32_t)t->tile_n / 8 << 17 | (uint32_t)(t->tile_m * wgmma_peers(t)) / 16 << 24;
}

/* A shared memory descriptor, without its address. Unlike Hopper's, it has a version, and three
 * bits for the swizzle. */
static uint64_t operand_form(bool k_major)
{
    const uint64_t version = 1, swizzle_128 = 2;
    const uint64_t stride_bytes = 8ULL * WGMMA_LINE_BYTES; /* from eight lines to the next */
    const uint64_t leading_bytes = k_major ? 16 : 64 * WGMMA_LINE_BYTES; /* to the next block */
    return leading_bytes / 16 << 16 | stride_bytes / 16 << 32 | version << 46 | swizzle_128 << 61;
}

static void instantiate(const struct multiply *multiply, const struct tiling *t,
                        struct plan_builder *builder, struct step *step, struct source *source)
{
    const struct problem *p = &multiply->problem;
    step->threads = 32 * (WRITERS + 2);
    wgmma_instantiate_pipeline(multiply, t, builder, step, source);
    source_append(source, "constexpr unsigned INSTRUCTION = %#" PRIx32 ";\n",
                  instruction_descriptor(p, t));
    source_append(source,
                  "constexpr unsigned long long A_FORM = %#" PRIx64 ", B_FORM = %#" PRIx64 ";\n",
                  operand_form(problem_a_is_k_major(p)), operand_form(problem_b_is_k_major(p)));
    source_constant(source, "ACCUMULATOR_BUFFERS", t->accumulator_buffers);
    source_constant(source, "TENSOR_COLUMNS",
                    power_of_two_at_most(2LL * t->accumulator_buffers * t->tile_n - 1));
}

const struct family tcgen05_family = {
    .name = "tcgen05",
    /* It has run only in the emulator. Outside the tuner's check a mistake could hang the card. */
    .standing = MUST_BE_CHECKED,
    .serves = serves,
    .takes_groups = true,
    .uses_tensor_maps = true,
    .can_give_up = true,
    .propose = propose,
    .estimate_us = estimate_us,
    .describe = describe,
    .instantiate = instantiate,
};
