/* Starters: a few candidates that between them serve every size of a class of problem. */
#ifndef JIT_KERNELS_STARTERS_H
#define JIT_KERNELS_STARTERS_H

#include "jit/kernels/candidate.h"

enum {
    STARTER_KERNELS = 8, /* that multiply, in a whole set; two small ones count as one */
    STARTERS_MAX = 96,   /* a kernel that splits K is a starter for each number of parts */
};

struct starter {
    struct candidate candidate;
    struct problem anchor; /* that it is composed for */
};

/* What the choice is made from. */
struct starter_pool;

/* With `kernels` of 1 it weighs one size only, and so is quick. */
jit_gemm_status starter_pool_create(const struct problem *class, const struct device_info *device,
                                    unsigned family_set, int kernels, struct starter_pool **pool);
void starter_pool_destroy(struct starter_pool *pool);

/* Returns how many it chose. The first is the generalist: it needs no cluster and if possible no
 * workspace, and asks nothing of the sizes. There are none once every such kernel has been struck
 * out. */
int starter_pool_choose(const struct starter_pool *pool, struct starter starters[STARTERS_MAX]);

/* For one whose kernel did not compile well. */
void starter_pool_strike(struct starter_pool *pool, const struct candidate *candidate);

/* Infinite if it cannot serve the problem. `pick` is the cost model's own for the problem, and is
 * read only if that is batch-invariant: the starter must then give the same bits. */
double starter_estimate_us(const struct candidate *starter, const struct problem *problem,
                           const struct candidate *pick, const struct device_info *device);

#endif
