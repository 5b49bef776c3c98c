/* The mma family's kernel for cards that have TMA: its rings and clusters, and how it is launched.
 */
#include "jit/kernels/families/mma.h"

#include "jit/base/util.h"
#include "jit/kernels/families/maps.h"

enum {
    BOX_LINE_BYTES = 128, /* the most, if it is swizzled */
    MOST_BOX_LINES = 256,
    SWIZZLE_BYTES = 1024, /* after which the pattern repeats */
    FRAGMENT_BYTES = 16 * 8 * 4,
    BARRIER_PAIR_BYTES = 16,
    SCHEDULER_REGISTERS = 512, /* for each lane, among the warps of one of four schedulers */
    CONSUMER_REGISTERS = 232,  /* that eight warps can have, if a ninth gives them its own */
    MOST_STAGES = 16,
};

bool mma_tma_serves(const struct multiply *multiply)
{
    const struct problem *p = &multiply->problem;
    /* Bytes that lie across K are gathered singly, and here their addresses would spill. */
    if (dtype_bits(p->b.dtype) == 8 && !(problem_a_is_k_major(p) && problem_b_is_k_major(p)))
        return false;
    /* A map cannot follow an array of pointers or an index, nor stop where a group's part of K
     * does. */
    return multiply->family == &mma_family &&
           target_runs(&multiply->device->target, FEATURE_MMA_TMA) && p->k > 0 && !p->a.unaligned &&
           !p->b.unaligned && !p->a.pointers && !p->b.pointers && !problem_has_indices(p) &&
           p->ragged != JIT_GEMM_RAGGED_K;
}

static int inbox_bytes(const struct tiling *t)
{
    const int parts = t->cluster_k * t->warps_k, fragments = t->tile_m / 16 * (t->tile_n / 8);
    return parts > 1 ? parts * (int)divide_up(fragments, t->cluster_k) * FRAGMENT_BYTES : 0;
}

/* Each thread's, if all have the same. */
static int register_share(const struct tiling *t)
{
    return SCHEDULER_REGISTERS / (int)divide_up(t->residents * (tiling_warps(t) + 1L), 4) / 8 * 8;
}

static bool shares_registers(const struct multiply *multiply, const struct tiling *t)
{
    return tiling_warps(t) == 8 && t->residents == 1 &&
           mma_registers(multiply, t) > register_share(t) - 16;
}

static bool boxes_fit(const struct problem *p, const struct tiling *t)
{
    const bool lines_run_along_k = problem_a_is_k_major(p) && problem_b_is_k_major(p);
    return mma_a_bytes(p, t) % SWIZZLE_BYTES == 0 && mma_stage_bytes(p, t) % SWIZZLE_BYTES == 0 &&
           (lines_run_along_k || t->tile_k <= MOST_BOX_LINES);
}

/* Offers the deepest ring for a block alone, and for two to a multiprocessor. */
static bool offer_rings(const struct multiply *multiply, struct tiling t, tiling_visitor offer,
                        void *user)
{
    const int shared = multiply->device->target.shared_bytes + RESERVED_SHARED_BYTES;
    const int registers = mma_registers(multiply, &t);
    int offered_stages = 0;
    for (t.residents = 2; t.residents > 0; t.residents--) {
        const int room =
            shared / t.residents - RESERVED_SHARED_BYTES - inbox_bytes(&t) - BARRIER_PAIR_BYTES;
        t.stages = (int)min64(room / (mma_stage_bytes(&multiply->problem, &t) + BARRIER_PAIR_BYTES),
                              MOST_STAGES);
        const int most = shares_registers(multiply, &t) ? CONSUMER_REGISTERS : register_share(&t);
        if (registers <= min64(most, 256) && t.stages >= 3 && t.stages > offered_stages) {
            offer(&t, user);
            offered_stages = t.stages;
        }
    }
    return offered_stages > 0;
}

bool mma_tma_offer(const struct multiply *multiply, struct tiling t, tiling_visitor offer,
                   void *user)
{
    static const int clusters[] = {2, 3, 4, 8};
    const struct problem *p = &multiply->problem;
    t.by_tma = true;
    t.cluster_m = t.cluster_n = t.cluster_k = 1;
    if (!boxes_fit(p, &t) || !offer_rings(multiply, t, offer, user))
        return false;
    if (p->batch_invariant || p->ragged || t.warps_k > 2)
        return true;

    /* A cluster splits K where there would otherwise be multiprocessors with nothing to do. */
    const double tiles = multiply_tiles(multiply, t.tile_m, t.tile_n);
    for (int i = 0; i < COUNT_OF(clusters); i++) {
        t.cluster_k = clusters[i];
        const double usable = multiply_usable_multiprocessors(multiply, t.cluster_k);
        if (tiles * t.cluster_k <= 2 * usable && t.cluster_k <= usable &&
            p->k >= 2L * t.cluster_k * t.tile_k)
            offer_rings(multiply, t, offer, user);
    }
    return true;
}

/* Returns whether the operand has a second map, for a short last tile. */
static bool map_factor(struct plan_builder *b, const struct problem *p, const struct tiling *t,
                       struct step *step, bool is_a)
{
    const struct bindings *args = &step->arguments;
    const struct factor f = factor_of(p, t, is_a);
    const int bits = dtype_bits(f.matrix->dtype), length = f.k_major ? t->tile_k : f.tile;
    const term_id width = is_a ? args->m : args->n;
    const term_id k =
        f.matrix->layout == JIT_GEMM_INTERLEAVED_1 ? term_round_up(b, args->k, 64) : args->k;
    struct map_binding *map = &step->maps[step->map_count++];
    *map = map_of(b, bits, is_a ? args->a : args->b, f.k_major ? k : width, f.k_major ? width : k,
                  args->batch);
    map->box[0] = term_constant(b, min64(length * bits, 8 * BOX_LINE_BYTES) / max64(bits, 8));
    map->box[1] = term_constant(b, f.k_major ? f.tile : t->tile_k);
    if (may_end_short(p, f))
        map_short_tile(b, step, width, f.tile, 1);
    return may_end_short(p, f);
}

void mma_tma_instantiate(const struct multiply *multiply, const struct tiling *t,
                         struct plan_builder *b, struct step *step, struct source *source)
{
    const struct problem *p = &multiply->problem;
    const int inbox = t->stages * mma_stage_bytes(p, t), barriers = inbox + inbox_bytes(t);
    step->threads = 32 * (tiling_warps(t) + (shares_registers(multiply, t) ? 4 : 1));
    step->shared_bytes = barriers + (t->stages + 1) * BARRIER_PAIR_BYTES;
    step->cluster = t->cluster_k;

    /* How many large clusters fit at once differs from card to card, so the device deals them out.
     */
    const term_id tiles = step_tiles_in_32_bits(b, step, t->tile_m, t->tile_n);
    const term_id blocks = plan_grid(b, term_with(b, OP_MULTIPLY, tiles, t->cluster_k),
                                     t->cluster_k > 2 ? 1024 : t->residents);
    const term_id clusters = term_with(b, OP_MAX, term_with(b, OP_DIVIDE, blocks, t->cluster_k), 1);
    step->blocks = term_with(b, OP_MULTIPLY, clusters, t->cluster_k);

    source_constant(source, "A_ENDS_SHORT", map_factor(b, p, t, step, true));
    source_constant(source, "B_ENDS_SHORT", map_factor(b, p, t, step, false));
    write_revisited(multiply, t, source);
    source_constant(source, "INBOX", inbox);
    source_constant(source, "BARRIERS", barriers);
    source_constant(source, "CLUSTER_K", t->cluster_k);
    /* The tiles of one wave should cover a square. */
    source_constant(source, "BAND_TILES", min64(2048 / t->tile_m, 16));
}
