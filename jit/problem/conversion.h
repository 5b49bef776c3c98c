/* A call of jit_gemm_quantise or jit_gemm_dequantise, as a product whose C is the plain weights. */
#ifndef JIT_PROBLEM_CONVERSION_H
#define JIT_PROBLEM_CONVERSION_H

#include "jit/problem/operands.h"

enum conversion { QUANTISING, DEQUANTISING };

/* The call is empty if there are no weights. */
jit_gemm_status conversion_read(enum conversion conversion, const jit_gemm_args *args,
                                const jit_gemm_matrix *plain, struct call *call);

#endif
