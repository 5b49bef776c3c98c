/* f64 on matrix cores: Hopper's, Ampere's and Blackwell's, and those of AMD's CDNA. */
#include "jit/kernels/families/family.h"

#include "jit/base/util.h"

#include <math.h>

enum { SCHEDULERS = 4 };

/* A tile, its warps each way, and the most stages that it gains by. */
static const struct tiling nvidia_tilings[] = {
    /* Large products, with 64 accumulators a thread or 32. */
    {128, 128, 16, 2, 4, 1, 4, .residents = 1},
    {128, 128, 32, 2, 4, 1, 3, .residents = 1},
    {128, 64, 16, 2, 2, 1, 4, .residents = 2},
    {128, 64, 32, 4, 2, 1, 4, .residents = 1},
    {64, 64, 16, 2, 2, 1, 4, .residents = 3},
    {64, 64, 32, 2, 2, 1, 3, .residents = 2},
    /* Few tiles. */
    {64, 64, 32, 2, 2, 2, 4, .residents = 1},
    {64, 32, 32, 2, 1, 2, 4, .residents = 2},
    {64, 32, 64, 2, 1, 4, 4, .residents = 1},
    {32, 32, 32, 1, 1, 4, 4, .residents = 3},
    {32, 16, 64, 1, 1, 4, 4, .residents = 2},
    {16, 16, 32, 1, 1, 2, 6, .residents = 4},
    /* Few columns, which swapping makes of few rows. */
    {128, 32, 16, 4, 1, 1, 4, .residents = 2},
    {64, 16, 32, 2, 1, 2, 3, .residents = 3},
    {0},
};

/* With one wave to a SIMD unit, LLVM would copy the accumulators between its two kinds of register
 * in every step. */
static const struct tiling amd_tilings[] = {
    {128, 128, 16, 2, 4, 1, 2, .residents = 1},
    {128, 64, 16, 4, 2, 1, 2, .residents = 1},
    {64, 64, 16, 2, 2, 1, 2, .residents = 2},
    {32, 32, 32, 1, 1, 4, 2, .residents = 2},
    {64, 16, 32, 2, 1, 2, 2, .residents = 1},
    {16, 16, 64, 1, 1, 4, 2, .residents = 2},
    {0},
};

struct hardware {
    const struct tiling *tilings;
    int lanes;
    int deepest_k;     /* of an instruction */
    int multiply_adds; /* a cycle, of one multiprocessor */
};

static struct hardware hardware_of(const struct family *family)
{
    return family == &dmma_family    ? (struct hardware){nvidia_tilings, 32, 16, 128}
           : family == &dmma8_family ? (struct hardware){nvidia_tilings, 32, 4, 64}
                                     : (struct hardware){amd_tilings, 64, 4, 128};
}

static bool can_take(const struct problem *p)
{
    return p->a.dtype == JIT_GEMM_F64 && problem_fits_32_bits(p);
}

static bool dmma_serves(const struct problem *p, const struct target *target)
{
    return target_runs(target, FEATURE_DMMA_M16) && can_take(p);
}

static bool dmma8_serves(const struct problem *p, const struct target *target)
{
    return target_runs(target, FEATURE_DMMA) && can_take(p);
}

static bool dmfma_serves(const struct problem *p, const struct target *target)
{
    return target_runs(target, FEATURE_MFMA) && can_take(p);
}

static int stage_bytes(const struct tiling *t)
{
    return (int)sizeof(double) * (t->tile_m + t->tile_n) * t->tile_k;
}

/* In f64, a curve takes some hundred instructions. */
static bool has_long_epilogue(const struct problem *p)
{
    return p->epilogue || p->activation > JIT_GEMM_RELU;
}

/* The accumulators may also have to wait there. */
static int shared_bytes(const struct problem *p, const struct tiling *t)
{
    const int parts = (int)sizeof(double) * t->tile_m * t->tile_n * t->warps_k;
    return (int)max64((int64_t)t->stages * stage_bytes(t),
                      t->warps_k > 1 || has_long_epilogue(p) ? parts : 0);
}

/* About what a thread of NVIDIA's needs, with two slices in hand. */
static int registers(const struct problem *p, const struct tiling *t, int slice_k)
{
    const int rows = t->tile_m / t->warps_m, columns = t->tile_n / t->warps_n;
    const int copies =
        t->tile_k * (t->tile_m * (p->a.unaligned ? 2 : 1) + t->tile_n * (p->b.unaligned ? 2 : 1)) /
        (64 * tiling_warps(t));
    return rows * columns / 16 + (rows + columns) * slice_k / 8 + 2 * copies +
           (p->a.unaligned || p->b.unaligned ? 15 : 7) + (p->c.dtype || p->bias.dtype ? 4 : 0);
}

/* The deepest that fits, with at least two to a step. The manual does not say in what order an
 * instruction adds, so a batch-invariant product keeps to one shape. */
static int slice_k(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    const int64_t most = min64(255, 2048 / (tiling_warps(t) * t->residents));
    int k = (int)min64(hardware_of(multiply->family).deepest_k, t->tile_k / t->warps_k / 2);
    while (k > 4 && (p->batch_invariant || registers(p, t, k) > most))
        k /= 2;
    return k;
}

/* Is a tile no more than the problem can fill by half, unless it is among the smallest? */
static bool is_snug(const struct problem *p, const struct tiling *t)
{
    const int least = p->batch_invariant ? 64 : 16;
    return (t->tile_m <= least || p->m > t->tile_m / 2) &&
           (t->tile_n <= least || p->n > t->tile_n / 2);
}

static void propose(const struct multiply *multiply, tiling_visitor offer, void *user)
{
    const struct hardware hardware = hardware_of(multiply->family);
    const struct problem even = problem_evened(&multiply->problem);
    const int reserved = hardware.lanes == 32 ? RESERVED_SHARED_BYTES : 0;
    const int shared = multiply->device->target.shared_bytes + reserved;
    for (const struct tiling *listed = hardware.tilings; listed->tile_m; listed++) {
        struct tiling t = *listed;
        const int room = shared / t.residents - reserved;
        t.stages = (int)min64(t.stages, room / stage_bytes(&t));
        if (t.stages >= min64(listed->stages, 3) && shared_bytes(&even, &t) <= room &&
            is_snug(&even, &t) && (t.warps_k == 1 || !even.batch_invariant))
            offer(&t, user);
    }
}

/* Reasoned from the machine code, and not fitted. Cycles, unless the name says otherwise. */
static const double guess_start_us = 1.6;
static const double guess_shared_byte = 1.0 / 128;
static const double guess_l2_byte = 1.0 / 36;
static const double guess_barrier = 60;
static const double guess_latency = 1200;
static const double guess_stored_element = 0.3;
static const double guess_memory_cost = 1.05;
static const double guess_sharpness = 6;

static double estimate_us(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem even = problem_evened(&multiply->problem);
    const double waves =
        ceil(multiply_tiles(multiply, t->tile_m, t->tile_n) / multiply->multiprocessors);
    const double together = even.max_multiprocessors ? 1 : fmin(waves, t->residents);
    const double steps = (double)divide_up(multiply_split_k(multiply), t->tile_k);

    const double line_bytes = (double)sizeof(double) * t->tile_k;
    const double read = line_bytes * (t->tile_m * t->warps_n + t->tile_n * t->warps_m);
    const double loaded =
        line_bytes * (double)(min64(even.m, t->tile_m) + min64(even.n, t->tile_n));
    const double busy_share = fmin(1, together * tiling_warps(t) / SCHEDULERS);
    const double limits[] = {
        (double)t->tile_m * t->tile_n * t->tile_k / hardware_of(multiply->family).multiply_adds /
            busy_share,
        (read + stage_bytes(t)) * guess_shared_byte,
        loaded * guess_l2_byte,
        guess_latency / (t->stages - 1) / together,
    };
    const double step =
        soft_maximum(limits, COUNT_OF(limits), guess_sharpness) + guess_barrier / together;

    /* A tile's first loads and its epilogue hide only behind another block. */
    const double store = t->tile_m * t->tile_n * guess_stored_element;
    const double cycles_per_us = multiply->device->target.cycles_per_us;
    const double times[] = {
        (waves * steps * step + (waves - 1) * (guess_latency + store) / together) / cycles_per_us,
        multiply_memory_us(multiply, guess_memory_cost, guess_memory_cost),
    };
    return guess_start_us + soft_maximum(times, COUNT_OF(times), guess_sharpness) +
           store / cycles_per_us;
}

static void instantiate(const struct multiply *multiply, const struct tiling *t,
                        struct plan_builder *builder, struct step *step, struct source *source)
{
    const struct problem *p = &multiply->problem;
    step->threads = hardware_of(multiply->family).lanes * tiling_warps(t);
    /* An AMD kernel declares its own shared memory. */
    if (multiply->family != &dmfma_family || source->is_emulated)
        step->shared_bytes = shared_bytes(p, t);
    /* Far more blocks than fit at once, so that the device balances them. */
    step->blocks =
        plan_grid(builder, step_tiles_in_32_bits(builder, step, t->tile_m, t->tile_n), 1024);
    source_constant(source, "LONG_EPILOGUE", has_long_epilogue(p));
    source_constant(source, "A_WHOLE",
                    p->a.unaligned || promise_whole_pieces(p, t, factor_of(p, t, true),
                                                           step->arguments.m, builder));
    source_constant(source, "B_WHOLE",
                    p->b.unaligned || promise_whole_pieces(p, t, factor_of(p, t, false),
                                                           step->arguments.n, builder));
    source_constant(source, "SHARED_BYTES", shared_bytes(p, t));
    source_constant(source, "SLICE_K", slice_k(multiply, t));
}

#define DMMA_PIPELINE                                                                     \
    .batch_invariant = true, .takes_groups = true, .takes_f64 = true, .propose = propose, \
    .estimate_us = estimate_us, .describe = tiling_describe, .instantiate = instantiate

const struct family dmma_family = {.name = "dmma", .serves = dmma_serves, DMMA_PIPELINE};
const struct family dmma8_family = {
    .name = "dmma8", .serves = dmma8_serves, .outdone_with = FEATURE_DMMA_M16, DMMA_PIPELINE};
const struct family dmfma_family = {.name = "dmfma", .serves = dmfma_serves, DMMA_PIPELINE};
