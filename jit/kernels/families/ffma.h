/* What the files of the ffma family share. */
#ifndef JIT_KERNELS_FAMILIES_FFMA_H
#define JIT_KERNELS_FAMILIES_FFMA_H

#include "jit/kernels/families/family.h"

enum { FFMA_SQUARE = 32 }; /* the side of what a warp turns at a time, after TMA */

/* How an operand lies in a stage. */
struct ffma_panel {
    bool is_turned, is_along_k;
    int pitch, gap; /* in floats: the width with any padding, and what follows every four lines */
    int bytes;
};

struct ffma_panel ffma_panel(const struct problem *problem, const struct tiling *tiling, bool is_a);

/* The stages that are in use, and so not on their way: one to multiply, and any one to turn. */
int ffma_busy_stages(const struct problem *problem, const struct tiling *tiling);

/* How much of K one turn of the innermost loop takes. */
int ffma_round_k(const struct tiling *tiling);

/* How many blocks share a multiprocessor, at most. */
int ffma_fitting_blocks(const struct multiply *multiply, const struct tiling *tiling);

/* The stages, or the sums of the warps that divide K if those are larger. */
int ffma_ring_bytes(const struct problem *problem, const struct tiling *tiling);

/* The reads of shared memory that a thread makes for each K. */
static inline int ffma_reads(const struct tiling *t)
{
    return (t->patch.rows + 2) / 4 + (t->patch.columns + 2) / 4;
}

/* Blocks that start beside the kernel ahead crowd wherever it has ended first, and leave other
 * multiprocessors idle. So a block takes enough shared memory to keep out more than its
 * `residents`, unless it is so narrow that memory is the limit. */
static inline bool ffma_limits_residents(const struct multiply *multiply, const struct tiling *t)
{
    return target_runs(&multiply->device->target, FEATURE_DEPENDENT_LAUNCH) &&
           (t->by_tma || t->tile_n > 16);
}

void ffma_propose(const struct multiply *multiply, tiling_visitor offer, void *user);
double ffma_estimate_us(const struct multiply *multiply, const struct tiling *tiling);

#endif
