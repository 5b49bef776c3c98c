/* A program written for cuBLAS, with NVIDIA's headers. Its operands are small integers, so its
 * results must be exact. */
#if __has_include(<cublasLt.h>)
#include "gpu.h"

#include <cublas_v2.h>

enum { M = 136, N = 72, K = 200, BATCH = 3 };

struct array {
    float *host, *device;
    size_t bytes;
};

static struct array random_array(int count)
{
    struct array x = {.bytes = (size_t)count * sizeof(float)};
    MUST(!(x.host = malloc(x.bytes)));
    for (int i = 0; i < count; i++)
        x.host[i] = (float)(random() % 5 - 2);
    MUST(cudaMalloc((void **)&x.device, x.bytes));
    MUST(cudaMemcpy(x.device, x.host, x.bytes, cudaMemcpyHostToDevice));
    return x;
}

/* Column-major, with A stored as its transpose. */
static struct array a, b, c, bias;
static const float alpha = 2, beta = -1;

enum epilogue { PLAIN, WITH_BIAS, WITH_BIAS_AND_RELU };

/* Checks C on the device, and then restores it. */
static void check(const char *name, int batch, enum epilogue epilogue)
{
    static float got[BATCH * N * M];
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemcpy(got, c.device, c.bytes, cudaMemcpyDeviceToHost));
    for (int i = 0; i < batch * N * M; i++) {
        const int item = i / (N * M), column = i / M % N, row = i % M;
        float sum = 0;
        for (int k = 0; k < K; k++)
            sum += a.host[(item * M + row) * K + k] * b.host[(item * N + column) * K + k];
        sum = alpha * sum + beta * c.host[i] + (epilogue != PLAIN ? bias.host[row] : 0);
        must(got[i] != (epilogue == WITH_BIAS_AND_RELU && sum < 0 ? 0 : sum), name);
    }
    MUST(cudaMemcpy(c.device, c.host, c.bytes, cudaMemcpyHostToDevice));
}

/* From the last item to the first. */
static void *pointers_into(struct array x)
{
    const char *pointers[BATCH];
    for (int item = 0; item < BATCH; item++)
        pointers[BATCH - 1 - item] = (char *)x.device + item * (x.bytes / BATCH);
    return on_device(pointers, sizeof pointers);
}

static void use_cublas(cudaStream_t stream)
{
    cublasHandle_t handle;
    MUST(cublasCreate(&handle));
    MUST(cublasSetStream(handle, stream));
    MUST(cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, M, N, K, &alpha, a.device, K, b.device, K,
                     &beta, c.device, M));
    check("the check of cublasSgemm", 1, PLAIN);
    MUST(cublasGemmStridedBatchedEx_64(
        handle, CUBLAS_OP_T, CUBLAS_OP_N, M, N, K, &alpha, a.device, CUDA_R_32F, K, (int64_t)M * K,
        b.device, CUDA_R_32F, K, (int64_t)N * K, &beta, c.device, CUDA_R_32F, M, (int64_t)M * N,
        BATCH, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_GEMM_DEFAULT));
    check("the check of cublasGemmStridedBatchedEx_64", BATCH, PLAIN);
    MUST(cublasSgemmBatched(handle, CUBLAS_OP_T, CUBLAS_OP_N, M, N, K, &alpha, pointers_into(a), K,
                            pointers_into(b), K, &beta, pointers_into(c), M, BATCH));
    check("the check of cublasSgemmBatched", BATCH, PLAIN);
    MUST(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
    MUST(cublasGemmBatchedEx_64(handle, CUBLAS_OP_T, CUBLAS_OP_N, M, N, K,
                                on_device(&alpha, sizeof alpha), pointers_into(a), CUDA_R_32F, K,
                                pointers_into(b), CUDA_R_32F, K, on_device(&beta, sizeof beta),
                                pointers_into(c), CUDA_R_32F, M, BATCH,
                                CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_GEMM_DEFAULT));
    check("the check of cublasGemmBatchedEx_64", BATCH, PLAIN);
    MUST(cublasDestroy(handle));
}

static void use_lt(cudaStream_t stream)
{
    const cublasOperation_t transpose = CUBLAS_OP_T;
    const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a_layout, b_layout, c_layout;
    MUST(cublasLtCreate(&handle));
    MUST(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    SET(TRANSA, transpose);
    SET(EPILOGUE, epilogue);
    SET(BIAS_POINTER, bias.device);
    MUST(cublasLtMatrixLayoutCreate(&a_layout, CUDA_R_32F, K, M, K));
    MUST(cublasLtMatrixLayoutCreate(&b_layout, CUDA_R_32F, K, N, K));
    MUST(cublasLtMatrixLayoutCreate(&c_layout, CUDA_R_32F, M, N, M));
    MUST(cublasLtMatmul(handle, operation, &alpha, a.device, a_layout, b.device, b_layout, &beta,
                        c.device, c_layout, c.device, c_layout, NULL, NULL, 0, stream));
    check("the check of cublasLtMatmul", 1, WITH_BIAS_AND_RELU);
    const cublasLtPointerMode_t pointer_mode = CUBLASLT_POINTER_MODE_DEVICE;
    SET(POINTER_MODE, pointer_mode);
    MUST(cublasLtMatmul(handle, operation, on_device(&alpha, sizeof alpha), a.device, a_layout,
                        b.device, b_layout, on_device(&beta, sizeof beta), c.device, c_layout,
                        c.device, c_layout, NULL, NULL, 0, stream));
    check("the check of cublasLtMatmul's scalars on the device", 1, WITH_BIAS_AND_RELU);

    const cublasLtEpilogue_t with_aux = CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
    const int64_t aux_ld = M;
    void *aux = on_device(c.host, c.bytes);
    SET(EPILOGUE, with_aux);
    SET(EPILOGUE_AUX_POINTER, aux);
    SET(EPILOGUE_AUX_LD, aux_ld);
    MUST(cublasLtMatmul(handle, operation, on_device(&alpha, sizeof alpha), a.device, a_layout,
                        b.device, b_layout, on_device(&beta, sizeof beta), c.device, c_layout,
                        c.device, c_layout, NULL, NULL, 0, stream));
    MUST(cudaMemcpyAsync(c.device, aux, c.bytes, cudaMemcpyDeviceToDevice, stream));
    check("the check of GELU's input", 1, WITH_BIAS);
}

int main(void)
{
    a = random_array(BATCH * M * K);
    b = random_array(BATCH * N * K);
    c = random_array(BATCH * N * M);
    bias = random_array(M);
    cudaStream_t stream;
    MUST(cudaStreamCreate(&stream));
    use_cublas(stream);
    use_lt(stream);
}
#endif
