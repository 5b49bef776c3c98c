/* From the caller's layer of experts to the calls that run it, with every check.
 *
 *     workspace   | offsets | sources | rows | up's D | down's D | what the products' plans need |
 */
#ifndef JIT_PROBLEM_LAYER_H
#define JIT_PROBLEM_LAYER_H

#include "jit/problem/routing.h"

enum { LAYER_UP, LAYER_DOWN, LAYER_PRODUCTS };

struct layer {
    jit_gemm_layer given;
    jit_gemm_args products[LAYER_PRODUCTS]; /* the caller's */
};

struct layer_calls {
    struct routing routing;
    struct call products[LAYER_PRODUCTS];
    int64_t bytes; /* of the workspace, up to the products' part */
};

jit_gemm_status layer_read(const jit_gemm_layer *theirs, struct layer *layer);

/* As call_describe: pointers may be NULL, and there is no workspace yet. */
jit_gemm_status layer_describe(const struct layer *layer, struct layer_calls *calls);

/* As call_check, in a workspace that is large enough. */
jit_gemm_status layer_check(const struct layer *layer, void *workspace, int64_t workspace_size,
                            struct layer_calls *calls);

#endif
