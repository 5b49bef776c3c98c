/* Prints what cuBLASLt's gradients and FP8 results come to, as a line of a name and its values, so
 * that a run with the drop-in can be compared with one without. */
#if __has_include(<cublasLt.h>)
#include "gpu.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

enum { M = 128, N = 48, K = 64, MOST = M * K, WORKSPACE = 32 << 20 };

static int size_of(cudaDataType type)
{
    return type == CUDA_R_32F ? 4 : type == CUDA_R_16BF ? 2 : 1;
}

/* From -1 to 1, in halves. */
static void *random_array(cudaDataType type)
{
    static const uint8_t e4m3[] = {0xb8, 0xb0, 0, 0x30, 0x38};
    static char bytes[MOST * 4];
    const size_t size = (size_t)size_of(type);
    for (size_t i = 0; i < MOST; i++) {
        const long choice = random() % 5;
        const float value = (float)(choice - 2) / 2;
        memcpy(bytes + i * size,
               size == 1 ? (const char *)&e4m3[choice] : (const char *)&value + 4 - size, size);
    }
    return on_device(bytes, sizeof bytes);
}

static float from_e4m3(int bits)
{
    const int exponent = bits >> 3 & 15, mantissa = (bits & 7) + (exponent ? 8 : 0);
    return ldexpf((float)(bits & 0x80 ? -mantissa : mantissa), (exponent ? exponent : 1) - 10);
}

static void print(const char *name, const void *array, cudaDataType type, size_t count)
{
    static uint8_t bytes[MOST * 4];
    const size_t size = (size_t)size_of(type);
    MUST(cudaMemcpy(bytes, array, count * size, cudaMemcpyDeviceToHost));
    printf("%s", name);
    for (size_t i = 0; i < count; i++) {
        float value = 0;
        memcpy((char *)&value + 4 - size, bytes + i * size, size);
        printf(" %g", (double)(size == 1 ? from_e4m3(bytes[i]) : value));
    }
    printf("\n");
}

static cublasLtMatmulDesc_t new_operation(cublasLtEpilogue_t epilogue)
{
    const cublasOperation_t transpose = CUBLAS_OP_T;
    cublasLtMatmulDesc_t operation;
    MUST(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    SET(TRANSA, transpose);
    SET(EPILOGUE, epilogue);
    return operation;
}

static cublasLtMatrixLayout_t layout(cudaDataType type, int rows, int columns)
{
    cublasLtMatrixLayout_t made;
    MUST(cublasLtMatrixLayoutCreate(&made, type, (uint64_t)rows, (uint64_t)columns, rows));
    return made;
}

static void multiply(const char *name, cublasLtMatmulDesc_t operation, cudaDataType factors,
                     cudaDataType c, cudaDataType d)
{
    const float alpha = 0.5F, beta = factors == CUDA_R_8F_E4M3 ? 2 : 0;
    cublasLtHandle_t handle;
    void *a = random_array(factors), *b = random_array(factors), *addend = random_array(c);
    void *result = random_array(d), *workspace;
    MUST(cublasLtCreate(&handle));
    MUST(cudaMalloc(&workspace, WORKSPACE));
    must((int)cublasLtMatmul(handle, operation, &alpha, a, layout(factors, K, M), b,
                             layout(factors, K, N), &beta, addend, layout(c, M, N), result,
                             layout(d, M, N), NULL, workspace, WORKSPACE, NULL),
         name);
    print(name, result, d, (size_t)M * N);
}

static void gelu_gradient(void)
{
    cublasLtMatmulDesc_t operation = new_operation(CUBLASLT_EPILOGUE_DGELU_BGRAD);
    const void *aux = random_array(CUDA_R_16BF), *gradient = random_array(CUDA_R_16BF);
    const int64_t ld = M;
    SET(EPILOGUE_AUX_POINTER, aux);
    SET(EPILOGUE_AUX_LD, ld);
    SET(BIAS_POINTER, gradient);
    multiply("dgelu", operation, CUDA_R_16BF, CUDA_R_16BF, CUDA_R_16BF);
    print("bias-gradient", gradient, CUDA_R_16BF, M);
}

static const void *scalar(float value)
{
    return on_device(&value, sizeof value);
}

static void fp8_product(const char *name, cudaDataType d, float c_scale)
{
    cublasLtMatmulDesc_t operation = new_operation(CUBLASLT_EPILOGUE_DEFAULT);
    const void *of_a = scalar(2), *of_b = scalar(0.25F), *of_c = scalar(c_scale);
    const void *of_d = scalar(8), *amax = scalar(0);
    SET(A_SCALE_POINTER, of_a);
    SET(B_SCALE_POINTER, of_b);
    if (c_scale != 1)
        SET(C_SCALE_POINTER, of_c);
    if (d == CUDA_R_8F_E4M3) {
        SET(D_SCALE_POINTER, of_d);
        SET(AMAX_D_POINTER, amax);
    }
    multiply(name, operation, CUDA_R_8F_E4M3, CUDA_R_16BF, d);
    if (d == CUDA_R_8F_E4M3)
        print("amax", amax, CUDA_R_32F, 1);
}

int main(void)
{
    gelu_gradient();
    fp8_product("fp8-result", CUDA_R_8F_E4M3, 1);
    fp8_product("scaled-c", CUDA_R_16BF, 3);
}
#endif
