/* What surrounds the products in a layer of experts: sorting the router's choices by expert, and
 * combining each token's outputs. One plan does both, at every size. Its problem has sizes of 1 and
 * no A. Its B, C and D have the types of the choices, of their weights and of the result. */
#ifndef JIT_PROBLEM_ROUTING_H
#define JIT_PROBLEM_ROUTING_H

#include "jit/problem/operands.h"

/* A choice is one of the tokens * top. A row is a place in the order of the experts. */
struct routing {
    struct problem problem;
    int64_t tokens, top, experts, width;
    const void *chosen, *weights;
    int32_t *offsets; /* where each expert's rows end */
    int32_t *sources; /* each row's token */
    int32_t *rows;    /* each choice's row, or -1 */
    /* Rows of `width`. The outputs' start on multiples of 32 bytes, and are padded to one. */
    struct operand outputs, result;
    void *stream;
};

struct problem routing_problem(int64_t chosen, int64_t weights, int64_t result,
                               int64_t max_multiprocessors);

/* For arguments that stand for such a problem, as its example and a shapes file's row do. */
jit_gemm_status routing_read(const jit_gemm_args *g, struct call *call);

/* Fills the offsets, the sources and the rows. */
struct call routing_sort(const struct routing *routing);

/* Sums the outputs into the result. */
struct call routing_combine(const struct routing *routing);

#endif
