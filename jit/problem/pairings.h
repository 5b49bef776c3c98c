/* Which types of A, B, C and D go together. */
#ifndef JIT_PROBLEM_PAIRINGS_H
#define JIT_PROBLEM_PAIRINGS_H

#include <jitgemm.h>

/* The type in which A is multiplied. */
static inline jit_gemm_dtype args_a_dtype(const jit_gemm_args *g)
{
    return g->quantise_a.dtype ? g->quantise_a.dtype : g->a.dtype;
}

jit_gemm_status check_factor_dtypes(const jit_gemm_args *g);

/* Of C or D, once the factors have been checked. */
jit_gemm_status check_result_dtype(const char *name, jit_gemm_dtype dtype, const jit_gemm_args *g);

#endif
