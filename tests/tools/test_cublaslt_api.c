/* Our declarations of cuBLASLt, against the toolkit's own. */
#include "tests/tools/testing.h"
#include "tools/bench/baseline.h"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>

static void declarations_match_the_header(void **state)
{
    (void)state;
#define SAME_CONSTANT(prefix, name, value) assert_int_equal(prefix##name, LT_##name);
    LT_CONSTANTS(SAME_CONSTANT)
#if CUBLAS_VER_MAJOR * 100 + CUBLAS_VER_MINOR >= 1209
    LT_12_9_CONSTANTS(SAME_CONSTANT)
#endif

    typedef cublasLtMatmulHeuristicResult_t theirs;
    assert_int_equal(sizeof(theirs), sizeof(struct lt_heuristic));
    assert_int_equal(sizeof(cublasLtMatmulAlgo_t), sizeof(struct lt_algorithm));
    assert_int_equal(offsetof(theirs, algo), offsetof(struct lt_heuristic, algo));
    assert_int_equal(offsetof(theirs, state), offsetof(struct lt_heuristic, state));

    /* These compile only if their function takes the arguments that ours is declared with. */
    void *p = NULL;
    int i = 0;
#define ACCEPTS(name, ...)                               \
    assert_int_equal(sizeof cublasLt##name(__VA_ARGS__), \
                     sizeof((struct lt_functions *)p)->name(__VA_ARGS__))
    ACCEPTS(Create, p);
    ACCEPTS(Destroy, p);
    ACCEPTS(MatrixLayoutCreate, p, i, 1, 1, 1);
    ACCEPTS(MatrixLayoutDestroy, p);
    ACCEPTS(MatrixLayoutSetAttribute, p, i, p, 1);
    ACCEPTS(MatmulDescCreate, p, i, i);
    ACCEPTS(MatmulDescDestroy, p);
    ACCEPTS(MatmulDescSetAttribute, p, i, p, 1);
    ACCEPTS(MatmulPreferenceCreate, p);
    ACCEPTS(MatmulPreferenceDestroy, p);
    ACCEPTS(MatmulPreferenceSetAttribute, p, i, p, 1);
    ACCEPTS(MatmulAlgoGetHeuristic, p, p, p, p, p, p, p, i, p, &i);
    ACCEPTS(Matmul, p, p, p, p, p, p, p, p, p, p, p, p, p, p, 1, p);
}
#else
static void declarations_match_the_header(void **state)
{
    (void)state;
    print_message("no cublasLt.h\n");
    skip();
}
#endif

/* Descriptors need no GPU, and the library refuses an attribute of the wrong size. */
static int no_heuristic(void *handle, void *operation, void *a, void *b, void *c, void *d,
                        void *preference, int most, struct lt_heuristic *results, int *count)
{
    (void)handle, (void)results;
    *count = operation && a && b && c && d && preference ? most : 0;
    return LT_STATUS_SUCCESS;
}

static void the_library_takes_every_attribute(void **state)
{
    (void)state;
    struct baseline baseline = {.vendor = vendor_of(&cuda_backend)};
    if (baseline.vendor->load(&baseline.lt) != JIT_GEMM_OK) {
        print_message("%s\n", jit_gemm_last_error());
        skip();
    }
    baseline.lt.MatmulAlgoGetHeuristic = no_heuristic;
    jit_gemm_args args = jit_gemm_init(33, 65, 17, JIT_GEMM_BF16);
    args.batch = 3;
    args.bias.dtype = JIT_GEMM_BF16;
    args.activation = JIT_GEMM_GELU_TANH;
    args.max_multiprocessors = 7;
    struct baseline_product product;
    assert_done(baseline_describe(&baseline, &args, &product));
    assert_int_equal(product.algorithm_count, 8);
    baseline_product_free(&product);

    if (baseline.lt.GetVersion() < 120900)
        return;
    args = jit_gemm_init(64, 256, 512, JIT_GEMM_F8_E4M3);
    args.b.layout = JIT_GEMM_COL_MAJOR;
    args.d.dtype = JIT_GEMM_BF16;
    args.bias.dtype = JIT_GEMM_BF16;
    args.flags = JIT_GEMM_FAST_ACCUMULATION;
    args.scale_a = (jit_gemm_scale){.dtype = JIT_GEMM_F32, .block = 1, .block_k = 128};
    args.scale_b = (jit_gemm_scale){.dtype = JIT_GEMM_F32, .block = 128, .block_k = 128};
    args = baseline_shape(&args);
    assert_done(baseline_describe(&baseline, &args, &product));
    baseline_product_free(&product);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declarations_match_the_header),
        cmocka_unit_test(the_library_takes_every_attribute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
