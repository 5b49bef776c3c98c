/* What the programs for the real cuBLAS share. */
#ifndef TESTS_DROPIN_GPU_GPU_H
#define TESTS_DROPIN_GPU_GPU_H

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

#define MUST(call) must((int)(call), #call)

#define SET(NAME, value)                                                                  \
    MUST(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_##NAME, &(value), \
                                        sizeof(value)))

static inline void must(int status, const char *call)
{
    if (status != 0) {
        fprintf(stderr, "%s gave %d\n", call, status);
        exit(EXIT_FAILURE);
    }
}

static inline void *on_device(const void *bytes, size_t size)
{
    void *copy;
    MUST(cudaMalloc(&copy, size));
    MUST(cudaMemcpy(copy, bytes, size, cudaMemcpyHostToDevice));
    return copy;
}

#endif
