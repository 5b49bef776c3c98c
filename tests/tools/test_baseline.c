/* The benchmark's calls to cuBLASLt, made to a stand-in that follows its manual, in f32. */
#include "tests/tools/testing.h"
#include "tools/bench/contest.h"
#include "tools/shapes/shapes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct descriptor {
    int64_t rows, columns, ld;
    int64_t attributes[40];
};

static int create(void **descriptor)
{
    *descriptor = test_calloc(1, sizeof(struct descriptor));
    return 0;
}

static int create_operation(void **operation, int compute_type, int scale_type)
{
    assert_int_equal(compute_type, LT_COMPUTE_32F);
    assert_int_equal(scale_type, LT_R_32F);
    return create(operation);
}

static int create_layout(void **layout, int type, uint64_t rows, uint64_t columns, int64_t ld)
{
    assert_true(type == LT_R_32F || type == LT_R_8F_E4M3);
    assert_true(ld >= (int64_t)rows);
    create(layout);
    *(struct descriptor *)*layout = (struct descriptor){
        (int64_t)rows, (int64_t)columns, ld, {[LT_MATRIX_LAYOUT_BATCH_COUNT] = 1}};
    return 0;
}

static int destroy(void *descriptor)
{
    test_free(descriptor);
    return 0;
}

static int set_attribute(void *descriptor, int attribute, const void *value, size_t size)
{
    memcpy(&((struct descriptor *)descriptor)->attributes[attribute], value, size);
    return 0;
}

static int heuristic(void *handle, void *operation, void *a, void *b, void *c, void *d,
                     void *preference, int most, struct lt_heuristic *results, int *count)
{
    (void)handle, (void)operation, (void)a, (void)b, (void)c, (void)d, (void)preference;
    (void)results;
    *count = most;
    return 0;
}

static float *element(const void *data, const struct descriptor *layout, bool transposed,
                      int64_t item, int64_t row, int64_t column)
{
    if (transposed)
        return element(data, layout, false, item, column, row);
    assert_true(row < layout->rows && column < layout->columns);
    assert_true(item < layout->attributes[LT_MATRIX_LAYOUT_BATCH_COUNT]);
    return (float *)data + item * layout->attributes[LT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET] +
           column * layout->ld + row;
}

static int multiply(void *handle, void *operation, const void *alpha, const void *a, void *a_layout,
                    const void *b, void *b_layout, const void *beta, const void *c, void *c_layout,
                    void *d, void *d_layout, const struct lt_algorithm *algorithm, void *workspace,
                    size_t workspace_size, void *stream)
{
    (void)handle, (void)algorithm, (void)workspace, (void)workspace_size, (void)stream;
    const int64_t *options = ((struct descriptor *)operation)->attributes;
    const struct descriptor *first = a_layout, *result = d_layout;
    const float *bias;
    memcpy(&bias, &options[LT_MATMUL_DESC_BIAS_POINTER], sizeof bias);
    bool a_transposed = options[LT_MATMUL_DESC_TRANSA];
    bool b_transposed = options[LT_MATMUL_DESC_TRANSB];
    int64_t area = result->rows * result->columns;
    for (int64_t at = 0; at < area * result->attributes[LT_MATRIX_LAYOUT_BATCH_COUNT]; at++) {
        int64_t item = at / area, i = at % result->rows, j = at % area / result->rows;
        double sum = 0;
        for (int64_t k = 0; k < (a_transposed ? first->rows : first->columns); k++)
            sum += (double)*element(a, a_layout, a_transposed, item, i, k) *
                   *element(b, b_layout, b_transposed, item, k, j);
        sum *= *(const float *)alpha;
        if (*(const float *)beta != 0)
            sum += *(const float *)beta * *element(c, c_layout, false, item, i, j);
        if (options[LT_MATMUL_DESC_EPILOGUE] & LT_EPILOGUE_BIAS)
            sum += bias[item * options[LT_MATMUL_DESC_BIAS_BATCH_STRIDE] + i];
        if (options[LT_MATMUL_DESC_EPILOGUE] & LT_EPILOGUE_RELU)
            sum = fmax(sum, 0);
        *element(d, d_layout, false, item, i, j) = (float)sum;
    }
    return 0;
}

static const struct baseline stand_in = {
    .vendor = &(const struct vendor){.name = "the stand-in"},
    .lt = {.MatrixLayoutCreate = create_layout,
           .MatrixLayoutDestroy = destroy,
           .MatrixLayoutSetAttribute = set_attribute,
           .MatmulDescCreate = create_operation,
           .MatmulDescDestroy = destroy,
           .MatmulDescSetAttribute = set_attribute,
           .MatmulPreferenceCreate = create,
           .MatmulPreferenceDestroy = destroy,
           .MatmulPreferenceSetAttribute = set_attribute,
           .MatmulAlgoGetHeuristic = heuristic,
           .Matmul = multiply},
};

static void check_row(const struct rig *rig, jit_gemm_args shape)
{
    struct contest contest;
    struct baseline_product product;
    struct verdict verdict;
    shape.stream = rig->stream;
    assert_done(contest_open(&contest, rig, &shape));
    jit_gemm_args args = workload_args(contest.workloads[OPERANDS_AS_GIVEN], 0);
    assert_done(baseline_describe(&stand_in, &args, &product));
    assert_done(contest_check(&contest, &(struct contender){.product = &product}, &verdict));
    if (!verdict.right)
        fail_msg("%s", verdict.text);

    args.alpha *= 2; /* so the check is known to see a wrong call */
    assert_done(baseline_launch(&product, 0, &args));
    assert_done(workload_check(contest.workloads[OPERANDS_AS_GIVEN], CHECK_SAMPLE, &verdict));
    assert_false(verdict.right);
    baseline_product_free(&product);
    contest_close(&contest);
}

static void every_layout_and_epilogue_is_right(void **state)
{
    (void)state;
    static const char rows[] =
        "dtype,m,n,k,layout,d_layout,bias,bias_axis,activation,beta,batch,lda,ldc,b_batch_stride,"
        "bias_batch_stride\n"
        "f32,5,7,9,nn\nf32,5,7,9,nt\nf32,5,7,9,tn\nf32,5,7,9,tt\n"
        "f32,5,7,9,nn,col\nf32,5,7,9,nt,col\nf32,5,7,9,tn,col\nf32,5,7,9,tt,col\n"
        "f32,1,7,9,tn\nf32,5,1,9,nn\nf32,5,7,1,nt\n"
        "f32,5,7,9,nt,row,1,column,relu,0.5,3,12,8,0,packed\n"
        "f32,5,7,9,tn,col,1,row,none,-2,2\n";
    struct shapes shapes;
    assert_done(shapes_parse("rows", rows, strlen(rows), (struct shapes_options){0}, &shapes));
    struct rig rig;
    jit_gemm_options options = options_without_plans();
    options.backend = "host";
    assert_done(rig_open(&rig, options, NULL));
    for (int i = 0; i < shapes.count; i++)
        check_row(&rig, shapes.rows[i].args);
    rig_close(&rig);
    shapes_free(&shapes);
}

static void preferences_are_honest(void **state)
{
    (void)state;
    _Alignas(256) static const float memory[2];
    jit_gemm_args args = jit_gemm_init(8, 8, 8, JIT_GEMM_F32);
    args.a.data = memory + 1;
    struct baseline_product product;
    assert_done(baseline_describe(&stand_in, &args, &product));
    const int64_t *preferences = ((struct descriptor *)product.preference)->attributes;
    assert_int_equal(preferences[LT_MATMUL_PREF_MAX_WORKSPACE_BYTES], 64 << 20);
    assert_int_equal(preferences[LT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], 256); /* our B */
    assert_int_equal(preferences[LT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES], 4);
    baseline_product_free(&product);

    args.activation = JIT_GEMM_SILU;
    assert_int_equal(baseline_describe(&stand_in, &args, &product), JIT_GEMM_UNSUPPORTED);
}

static void scales_go_with_their_swapped_operands(void **state)
{
    (void)state;
    _Alignas(256) static const float of_a[1], of_b[1];
    jit_gemm_args args = jit_gemm_init(64, 256, 640, JIT_GEMM_F8_E4M3);
    args.d.dtype = JIT_GEMM_F32;
    args.scale_a = (jit_gemm_scale){of_a, JIT_GEMM_F32, .block = 1, .block_k = 128};
    args.scale_b = (jit_gemm_scale){of_b, JIT_GEMM_F32, .block = 128, .block_k = 128};
    args = baseline_shape(&args);
    assert_true(args.scale_a.stride == 1 && args.scale_a.k_stride == 64);
    assert_true(args.scale_b.stride == 8 && args.scale_b.k_stride == 1);

    struct baseline_product product;
    assert_done(baseline_describe(&stand_in, &args, &product));
    const int64_t *options = ((struct descriptor *)product.operation)->attributes;
    assert_int_equal(options[LT_MATMUL_DESC_A_SCALE_POINTER], (intptr_t)of_b);
    assert_int_equal(options[LT_MATMUL_DESC_B_SCALE_POINTER], (intptr_t)of_a);
    assert_int_equal(options[LT_MATMUL_DESC_A_SCALE_MODE], LT_MATMUL_MATRIX_SCALE_BLK128x128_32F);
    assert_int_equal(options[LT_MATMUL_DESC_B_SCALE_MODE], LT_MATMUL_MATRIX_SCALE_VEC128_32F);
    assert_int_equal(options[LT_MATMUL_DESC_FAST_ACCUM], 0);
    baseline_product_free(&product);
}

static void weights_are_compared_unquantised(void **state)
{
    (void)state;
    jit_gemm_args args = jit_gemm_init(8, 64, 128, JIT_GEMM_BF16);
    args.b.layout = JIT_GEMM_COL_MAJOR;
    const jit_gemm_args dense = args;
    args.b.dtype = JIT_GEMM_U4;
    args.b.layout = JIT_GEMM_AWQ;
    args.scale_b = args.zero_b = (jit_gemm_scale){.dtype = JIT_GEMM_F16, .block = 1};
    args = baseline_shape(&args);
    assert_memory_equal(&args, &dense, sizeof args);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_and_epilogue_is_right),
        cmocka_unit_test(preferences_are_honest),
        cmocka_unit_test(scales_go_with_their_swapped_operands),
        cmocka_unit_test(weights_are_compared_unquantised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
