/* How integer weights, K by N, lie in memory in each of their layouts. */
#ifndef JIT_PROBLEM_WEIGHTS_H
#define JIT_PROBLEM_WEIGHTS_H

#include "jit/problem/footprint.h"
#include "jit/problem/problem.h"

/* JIT_GEMM_INTERLEAVED_1 permutes runs of elements, and by default pads K to two of them. */
enum { INTERLEAVED_RUN = 64, INTERLEAVED_PADDING = 128 };

/* May this many of K share a scale? The matrix cores take 16 at a time. */
static inline bool is_weight_group(int64_t group)
{
    return group > 0 && group <= 65536 && group % 16 == 0;
}

/* In elements, with the padding that the layout calls for. */
struct weights_extent {
    int64_t lines, length;
    int64_t ld_multiple;
    int64_t packed_ld; /* what an ld of 0 means */
};

struct weights_extent weights_extent(const struct matrix_class *class, int64_t k, int64_t n);

/* In bytes, since an element may be half of one. */
struct footprint weights_footprint(const struct matrix_class *class, struct operand at,
                                   int64_t batch, int64_t k, int64_t n);

/* Checks the caller's weights, whose type is known to be an integer. */
jit_gemm_status weights_read(const char *name, const jit_gemm_matrix *matrix, int64_t batch,
                             int64_t k, int64_t n, struct matrix_class *class, struct operand *at);

#endif
