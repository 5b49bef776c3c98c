/* What the files of the wgmma family share, with each other and with the tcgen05 family. */
#ifndef JIT_KERNELS_FAMILIES_WGMMA_H
#define JIT_KERNELS_FAMILIES_WGMMA_H

#include "jit/kernels/families/family.h"

/* Is A integer weights, which consumers convert in registers? FP4 beside FP4 is only reordered. */
static inline bool wgmma_converts(const struct problem *p)
{
    return problem_converts_a(p) || (problem_is_fp4(p) && p->swapped);
}

/* Is A tf32 that does not run along K, which consumers turn over in registers? */
static inline bool wgmma_turns(const struct problem *p)
{
    return p->tf32 && !problem_a_is_k_major(p);
}

/* Do they look NF4 up in shared memory? A wide tile needs the room, and hides a slower way. */
static inline bool wgmma_has_nf4_table(const struct problem *p, const struct tiling *t)
{
    return p->a.dtype == JIT_GEMM_NF4 && !t->accumulator_buffers && t->tile_n <= 128;
}

/* A wide tile of promoted weights is summed in two halves, which share one conversion. */
static inline int wgmma_summed_parts(const struct problem *p, const struct tiling *t)
{
    return wgmma_converts(p) && problem_promotes(p) && t->tile_n > 176 ? 2 : 1;
}

/* How many blocks one instruction multiplies for. In tcgen05, two along M are a CTA pair. */
static inline int wgmma_peers(const struct tiling *t)
{
    return t->accumulator_buffers ? t->cluster_m : 1;
}

/* Of tcgen05: how many steps of converted weights tensor memory holds. */
static inline int wgmma_weight_buffers(const struct problem *p, const struct tiling *t)
{
    if (problem_is_fp4(p))
        return 3;
    return t->accumulator_buffers && wgmma_converts(p) ? 512 / t->tile_k : 0;
}

/* A step's scales of FP4 come in sheets: a word for each of 128 lines. See tcgen05/fp4.cuh. */
static inline int wgmma_fp4_sheets(const struct problem *p, const struct tiling *t)
{
    const int words = t->tile_k / (p->scale_a.block_k == 32 ? 128 : 64);
    return !problem_is_fp4(p) ? 0 : words * (1 + (t->tile_n + 127) / 128);
}

/* ---- In wgmma.c ---- */

void wgmma_describe(const struct tiling *tiling, char *text, size_t size);

/* ---- In wgmma_layout.c ---- */

/* A stage is made of lines this long: tile_m of them for A, then B's. Weights' may be shorter. */
enum { WGMMA_LINE_BYTES = 128 };

int wgmma_consumers(const struct tiling *tiling);
int wgmma_b_lines(const struct problem *problem, const struct tiling *tiling);

/* A tile multiplies whole grains of columns, and a block loads B in whole boxes of lines. There is
 * one of each, unless tiles are fitted to groups. */
int wgmma_grain(const struct problem *problem, const struct tiling *tiling);
int wgmma_b_box_lines(const struct problem *problem, const struct tiling *tiling);

/* How many lines of a step one block's unaligned loader fetches. */
int wgmma_unaligned_lines(const struct problem *problem, const struct tiling *tiling);

/* How many of the producer's warps copy gathered lines. */
int wgmma_gather_warps(const struct problem *problem, const struct tiling *tiling);

/* A step's `count` scales: one for each `group_k` of K, and `a_run` rows or `b_run` columns. They
 * are fetched for `span` steps at once. */
struct step_scales {
    int group_k, a_run, b_run, span;
    int of_a, zeros, of_b, count; /* in words */
    bool are_bytes;               /* A's are then loaded in fours, and kept in pairs */
    int weight_loads;             /* of A's, if each row has its own */
};

/* The warps that fetch a step's scales hold them in their registers. */
enum { WGMMA_MAX_WEIGHT_LOADS = 512 };

struct step_scales wgmma_step_scales(const struct problem *problem, const struct tiling *tiling);

/* Does every other line of a packed D start in the midst of one of L2's sectors? Each piece that is
 * stored then leaves part of a sector unwritten, which L2 is slow to do. */
bool wgmma_parts_sectors(const struct multiply *multiply);

/* D is written in strips: how many a warp has in a tile, is usually given room for, and has
 * room for. */
int wgmma_strip_columns(const struct problem *problem, const struct tiling *tiling);
int wgmma_strips_in_tile(const struct problem *problem, const struct tiling *tiling);
int wgmma_usual_strips(const struct problem *problem, const struct tiling *tiling);
int wgmma_strips_per_warp(const struct multiply *multiply, const struct tiling *tiling);

/* How many strips a warp holds in registers, to be written during its next tile. */
int wgmma_held_strips(const struct multiply *multiply, const struct tiling *tiling);

/* Returns the bytes of shared memory that a block takes. A source is told where each part lies. */
int wgmma_lay_out(const struct problem *problem, const struct tiling *tiling, int strips,
                  struct source *source);
bool wgmma_fits(const struct multiply *multiply, const struct tiling *tiling, int strips);

/* ---- In wgmma_pipeline.c ---- */

/* Can the producer load these operands, and the stores write the result? */
bool wgmma_pipeline_serves(const struct problem *problem);

/* How many rows of clusters the scheduler goes down before it goes across. */
int64_t wgmma_band(const struct problem *problem, const struct tiling *tiling);

/* Of the four in K's last step, those that would multiply only zeros. */
int wgmma_skipped_instructions(const struct problem *problem, const struct tiling *tiling);

/* A family's instantiate, but for its threads and the tensor cores' constants. */
void wgmma_instantiate_pipeline(const struct multiply *multiply, const struct tiling *t,
                                struct plan_builder *b, struct step *step, struct source *source);

/* ---- In wgmma_program.c, for a problem that runs in strips ---- */

bool wgmma_serves_program(const struct problem *problem);
bool wgmma_tile_suits_program(const struct problem *problem, const struct tiling *tiling);
double wgmma_program_cycles(const struct problem *problem,
                            const struct tiling *tiling); /* a tile's */

/* For one that folds pairs. */
bool wgmma_serves_folding(const struct problem *problem);
bool wgmma_tile_suits_folding(const struct problem *problem, const struct tiling *tiling);

/* For any problem. Are its epilogue's pairs too far apart to fall in one tile? */
bool wgmma_loads_halves_apart(const struct problem *problem, const struct tiling *tiling);

/* ---- In wgmma_tilings.c and wgmma_cost.c ---- */

void wgmma_propose(const struct multiply *multiply, tiling_visitor offer, void *user);
double wgmma_estimate_us(const struct multiply *multiply, const struct tiling *tiling);

/* How many columns a tile multiplies, on average. */
double wgmma_likely_width(const struct multiply *multiply, const struct tiling *tiling);

#endif
