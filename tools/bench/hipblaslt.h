/* hipBLASLt, behind cuBLASLt's functions and numbers, from which its own differ little. */
#ifndef TOOLS_BENCH_HIPBLASLT_H
#define TOOLS_BENCH_HIPBLASLT_H

#include "tools/bench/cublaslt_api.h"

#include <jitgemm.h>

/* Starts the HIP runtime, and loads the hipBLASLt of the same ROCm. It is never unloaded. */
jit_gemm_status hipblaslt_load(struct lt_functions *lt);

#endif
