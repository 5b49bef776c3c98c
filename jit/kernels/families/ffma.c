/* True f32 products on every NVIDIA GPU since Ampere, in fused multiply-adds: how the two kernels
 * are laid out and launched. */
#include "jit/kernels/families/ffma.h"

#include "jit/base/util.h"
#include "jit/kernels/families/maps.h"

enum {
    SWIZZLE_BYTES = 1024, /* after which TMA's pattern repeats */
    BARRIER_BYTES = 8,
    LOOP_PRODUCTS = 1280, /* a longer loop outgrows the instruction cache */
};

/* An unaligned operand moves a float at a time, which is worth it only across K. */
static bool serves(const struct problem *p, const struct target *target)
{
    return target_runs(target, FEATURE_MMA) && p->a.dtype == JIT_GEMM_F32 &&
           p->b.dtype == JIT_GEMM_F32 && !p->tf32 && !(p->a.unaligned && problem_a_is_k_major(p)) &&
           !(p->b.unaligned && problem_b_is_k_major(p)) && problem_fits_32_bits(p);
}

struct ffma_panel ffma_panel(const struct problem *p, const struct tiling *t, bool is_a)
{
    const struct factor f = factor_of(p, t, is_a);
    if (t->by_tma) {
        /* A box with lines of 32, 64 or 128 bytes would be swizzled. */
        const int padded = FFMA_SQUARE % f.tile == 0 ? f.tile + 4 : f.tile;
        const int pitch = f.k_major ? (int)round_up(f.tile, FFMA_SQUARE) : padded;
        return (struct ffma_panel){.is_turned = f.k_major,
                                   .pitch = pitch,
                                   .bytes = (int)round_up(4L * pitch * t->tile_k, SWIZZLE_BYTES)};
    }
    /* Reading along K takes four times the registers, and factors from the same bank. Turning keeps
     * only one step on its way, which is too little where memory is the limit. */
    const bool may_turn = is_a ? t->tile_n >= 64 : t->tile_n >= 32 && t->tile_k <= 32;
    const bool is_turned = f.k_major && may_turn, is_along_k = f.k_major && !may_turn;
    /* A gap puts in different banks the lanes that write one turned line, or that read along K. */
    const int gap = is_turned ? 128 / t->tile_k : is_along_k ? 4 : 0;
    return (struct ffma_panel){is_turned, is_along_k, f.tile, gap,
                               4 * f.tile * t->tile_k + (is_along_k ? f.tile : t->tile_k) * gap};
}

int ffma_busy_stages(const struct problem *p, const struct tiling *t)
{
    return t->by_tma && (problem_a_is_k_major(p) || problem_b_is_k_major(p)) ? 2 : 1;
}

int ffma_round_k(const struct tiling *t)
{
    /* Where the threads load, a step of one round is mixed up with their loading, and spills. */
    int round_k = t->by_tma ? 16 : 8;
    while (round_k * t->patch.rows * t->patch.columns > LOOP_PRODUCTS)
        round_k /= 2;
    return round_k;
}

int ffma_ring_bytes(const struct problem *p, const struct tiling *t)
{
    const int stage = ffma_panel(p, t, true).bytes + ffma_panel(p, t, false).bytes;
    return (int)max64((int64_t)t->stages * stage,
                      t->warps_k > 1 ? 4 * t->tile_m * t->tile_n * t->warps_k : 0);
}

static int needed_bytes(const struct problem *p, const struct tiling *t)
{
    return ffma_ring_bytes(p, t) + (t->by_tma ? t->stages * BARRIER_BYTES : 0);
}

int ffma_fitting_blocks(const struct multiply *multiply, const struct tiling *t)
{
    return (multiply->device->target.shared_bytes + RESERVED_SHARED_BYTES) /
           (needed_bytes(&multiply->problem, t) + RESERVED_SHARED_BYTES);
}

static void describe(const struct tiling *t, char *text, size_t size)
{
    tiling_describe(t, text, size);
    if (t->by_tma)
        snprintf(text + strlen(text), size - strlen(text), " tma patch%dx%d", t->patch.rows,
                 t->patch.columns);
    snprintf(text + strlen(text), size - strlen(text), " blocks%d", t->residents);
}

/* ptxas keeps multiply-adds in the order written only if a kernel's name has CUTLASS's in it. Its
 * own order gives the same results, and is the better one where both operands are read along K. */
static const char *entry(const struct problem *p, const struct tiling *t)
{
    const bool is_along_k = ffma_panel(p, t, true).is_along_k && ffma_panel(p, t, false).is_along_k;
    return is_along_k ? "ffma" : "ffma_ordered_like_cutlass";
}

static void map_factor(struct plan_builder *b, const struct problem *p, const struct tiling *t,
                       struct step *step, bool is_a)
{
    const struct bindings *args = &step->arguments;
    const struct factor f = factor_of(p, t, is_a);
    const term_id width = is_a ? args->m : args->n;
    struct map_binding *map = &step->maps[step->map_count++];
    *map = map_of(b, 32, is_a ? args->a : args->b, f.k_major ? args->k : width,
                  f.k_major ? width : args->k, args->batch);
    map->box[0] = term_constant(b, f.k_major ? FFMA_SQUARE : ffma_panel(p, t, is_a).pitch);
    map->box[1] = term_constant(b, f.k_major ? f.tile : t->tile_k);
}

/* The threads that share a line of an operand, when they all fill the ring. */
static int threads_abreast(struct factor f, const struct tiling *t)
{
    if (f.k_major)
        return t->tile_k / 4;
    const int64_t fewest = f.matrix->unaligned ? min64(f.tile, 32) : min64(f.tile / 4, 8);
    return (int)max64(fewest, 32 * tiling_warps(t) / t->tile_k);
}

static void instantiate(const struct multiply *multiply, const struct tiling *t,
                        struct plan_builder *builder, struct step *step, struct source *source)
{
    const struct problem *p = &multiply->problem;
    step->threads = 32 * tiling_warps(t);
    step->shared_bytes = needed_bytes(p, t);
    if (ffma_limits_residents(multiply, t))
        step->shared_bytes = (int)max64(step->shared_bytes,
                                        multiply->device->target.shared_bytes / (t->residents + 1));
    /* Far more blocks than fit at once, so that the device balances them. */
    step->blocks =
        plan_grid(builder, step_tiles_in_32_bits(builder, step, t->tile_m, t->tile_n), 1024);

    for (int i = 0; i < 2; i++) {
        const bool is_a = i == 0;
        const char name = "AB"[i];
        const struct ffma_panel panel = ffma_panel(p, t, is_a);
        if (t->by_tma) {
            map_factor(builder, p, t, step, is_a);
            source_append(source, "constexpr int %c_PITCH = %d;\n", name, panel.pitch);
        } else {
            source_append(source, "constexpr int %c_TURNED = %d, %c_GAP = %d, %c_ABREAST = %d;\n",
                          name, panel.is_turned, name, panel.gap, name,
                          threads_abreast(factor_of(p, t, is_a), t));
        }
    }
    if (t->by_tma)
        write_revisited(multiply, t, source);
    source_constant(source, "A_BYTES", ffma_panel(p, t, true).bytes);
    source_constant(source, "STAGE_BYTES",
                    ffma_panel(p, t, true).bytes + ffma_panel(p, t, false).bytes);
    source_constant(source, "RING_BYTES", ffma_ring_bytes(p, t));
    source_constant(source, "LANES_N", t->tile_n / t->warps_n / t->patch.columns);
    source_constant(source, "ROUND_K", ffma_round_k(t));
}

const struct family ffma_family = {
    .name = "ffma",
    .entry = entry,
    .serves = serves,
    /* With the same bits as `portable`, which takes over where a copy of A would be too large. */
    .batch_invariant = true,
    .propose = ffma_propose,
    .estimate_us = ffma_estimate_us,
    .describe = describe,
    .instantiate = instantiate,
};
