/* JIT_GEMM_SPLIT_F32 against plain f32, by their distances from sums in f64. */
#include "jit/kernels/listing.h"
#include "tests/harness/cubin.h"
#include "tests/harness/force.h"
#include "tests/harness/picks.h"

#include <float.h>
#include <math.h>

enum { M = 40, N = 48, SHORT_K = 100, LONG_K = 1000, K_ON_GPU = 16384 };

static float uniform(uint64_t *seed)
{
    return (float)random_between(seed, 1, INT64_C(1) << 40) * 0x1p-40F;
}

static float either_sign(uint64_t *seed)
{
    return uniform(seed) * (random_between(seed, 0, 1) ? 1.0F : -1.0F);
}

static float any_size(uint64_t *seed)
{
    return ldexpf(either_sign(seed), (int)random_between(seed, -16, 16));
}

static float subnormal(uint64_t *seed)
{
    return either_sign(seed) * FLT_MIN;
}

static float near_underflow(uint64_t *seed)
{
    return either_sign(seed) * 0x1p-68F;
}

static float large(uint64_t *seed)
{
    return either_sign(seed) * 0x1p90F;
}

static float near_overflow(uint64_t *seed)
{
    return either_sign(seed) * 0x1p63F;
}

/* Few enough that some rows and columns have none, and some have one. */
static float seldom_special(uint64_t *seed)
{
    static const float specials[] = {INFINITY, -INFINITY, NAN, FLT_MAX, 0, 0, FLT_TRUE_MIN};
    const int64_t choice = random_between(seed, 0, 20 * SHORT_K);
    return choice < COUNT_OF(specials) ? specials[choice] : either_sign(seed);
}

static const struct data {
    const char *name;
    float (*of_a)(uint64_t *seed), (*of_b)(uint64_t *seed);
} all_data[] = {
    {"either sign", either_sign, either_sign},
    {"positive", uniform, uniform},
    {"any size", any_size, any_size},
    {"a subnormal A", subnormal, large},
    {"a subnormal B", large, subnormal},
    {"subnormal sums", near_underflow, near_underflow},
    {"large sums", large, either_sign},
    {"sums that may overflow", near_overflow, near_overflow},
    {"special values", seldom_special, seldom_special},
};

struct sample {
    int64_t k;
    float *a, *b, d[M * N];
};

static struct sample *sample_of(const struct data *data, int64_t k)
{
    struct sample *t = zeroed(1, sizeof *t);
    uint64_t seed = (uint64_t)k;
    t->k = k;
    t->a = zeroed((size_t)(M * k), sizeof(float));
    t->b = zeroed((size_t)(k * N), sizeof(float));
    for (int64_t i = 0; i < M * k; i++)
        t->a[i] = data->of_a(&seed);
    for (int64_t i = 0; i < k * N; i++)
        t->b[i] = data->of_b(&seed);
    return t;
}

static void sample_destroy(struct sample *t)
{
    free(t->a);
    free(t->b);
    free(t);
}

static jit_gemm_args shape_with(int64_t k, uint32_t flags)
{
    jit_gemm_args shape = jit_gemm_init(M, N, k, JIT_GEMM_F32);
    shape.flags = flags;
    shape.workspace_limit = JIT_GEMM_NO_WORKSPACE;
    return shape;
}

static void *on_device(jit_gemm_context *context, const void *values, int64_t count)
{
    void *memory;
    assert_ok(jit_gemm_malloc(context, (size_t)count * sizeof(float), &memory));
    assert_ok(jit_gemm_copy(context, memory, values, (size_t)count * sizeof(float), NULL));
    return memory;
}

static void multiply(jit_gemm_context *context, struct sample *t)
{
    jit_gemm_args g = shape_with(t->k, JIT_GEMM_SPLIT_F32);
    void *arrays[] = {on_device(context, t->a, M * t->k), on_device(context, t->b, t->k * N),
                      on_device(context, t->d, (int64_t)M * N)};
    g.a.data = arrays[0];
    g.b.data = arrays[1];
    g.d.data = arrays[2];
    assert_ok(jit_gemm(context, &g));
    assert_ok(jit_gemm_copy(context, t->d, arrays[2], sizeof t->d, NULL));
    for (int i = 0; i < COUNT_OF(arrays); i++)
        assert_ok(jit_gemm_free(context, arrays[i]));
}

static jit_gemm_context *splitting_context(void)
{
    struct entered entered = enter_device(shared_context());
    const bool is_served = target_runs(&entered.device->info.target, FEATURE_WGMMA);
    device_leave(entered.device, &entered.scope);
    if (!is_served)
        skip_test("only Hopper splits f32");
    jit_gemm_options options = rig_options();
    options.families = "bf16x6";
    options.on_miss = JIT_GEMM_ON_MISS_QUICK;
    return context_with(&options);
}

static void report(const char *what, int64_t k, const char *fault)
{
    printf("WRONG bf16x6\n    %s, K = %lld\n        %s\n", what, (long long)k, fault);
    fail_test("%s: %s", what, fault);
}

/* Errors are shares of the sum of the products' magnitudes. */
static void assert_no_worse(const struct sample *t, const char *what)
{
    double squares[2] = {0}, worst[2] = {0};
    for (int i = 0; i < M * N; i++) {
        double exact = 0, magnitudes = 0;
        float plain = 0;
        for (int64_t k = 0; k < t->k; k++) {
            const float a = t->a[i / N * t->k + k], b = t->b[k * N + i % N];
            exact += (double)a * b;
            magnitudes += fabs((double)a * b);
            plain = fmaf(a, b, plain);
        }
        if (!isfinite(plain) || !isfinite(t->d[i])) {
            if (isnan(plain) ? !isnan(t->d[i]) : t->d[i] != plain)
                report(what, t->k, "an infinity or a NaN differs from plain f32's");
            continue;
        }
        const double errors[] = {fabs(t->d[i] - exact) / magnitudes,
                                 fabs(plain - exact) / magnitudes};
        for (int side = 0; side < 2; side++) {
            squares[side] += errors[side] * errors[side];
            worst[side] = fmax(worst[side], errors[side]);
        }
    }
    if (squares[1] > 0)
        printf("%-24s K = %5lld: %.2f of plain f32's error, and %.2f of its worst\n", what,
               (long long)t->k, sqrt(squares[0] / squares[1]), worst[0] / worst[1]);
    if (squares[0] > squares[1] || worst[0] > worst[1])
        report(what, t->k, "its error is more than plain f32's");
}

TEST(its_error_is_no_worse_than_plain_f32s)
{
    jit_gemm_context *context = splitting_context();
    const int64_t lengths[] = {SHORT_K, LONG_K, K_ON_GPU};
    for (int i = 0; i < COUNT_OF(lengths) - !on_gpu(); i++)
        for (const struct data *data = all_data; data < all_data + COUNT_OF(all_data); data++) {
            struct sample *t = sample_of(data, lengths[i]);
            multiply(context, t);
            assert_no_worse(t, data->name);
            sample_destroy(t);
        }
    jit_gemm_context_destroy(context);
}

static float any_bits(uint64_t *seed)
{
    return ldexpf(either_sign(seed), (int)random_between(seed, -149, 100));
}

TEST(the_terms_of_any_value_add_up_to_it)
{
    jit_gemm_context *context = splitting_context();
    for (int is_of_a = 0; is_of_a < 2; is_of_a++) {
        struct sample *t = sample_of(&(struct data){"", any_bits, any_bits}, SHORT_K);
        for (int i = 0; i < (is_of_a ? N : M) * SHORT_K; i++)
            if (is_of_a)
                t->b[i] = i / N == i % N ? 1 : 0;
            else
                t->a[i] = i / SHORT_K == i % SHORT_K ? 1 : 0;
        multiply(context, t);
        for (int i = 0; i < M * N; i++)
            if (t->d[i] != (is_of_a ? t->a[i / N * SHORT_K + i % N] : t->b[i]))
                report("an identity", SHORT_K, "it changes a value");
        sample_destroy(t);
    }
    jit_gemm_context_destroy(context);
}

static bool is_weighed(const jit_gemm_args *shape)
{
    struct device_info device;
    struct candidates list;
    const struct problem problem = shape_problem(shape);
    assert_ok(target_device("sm_90a", &device));
    assert_ok(candidates_list(&problem, &device, ALL_FAMILIES, &list));
    bool found = false;
    for (int i = 0; i < list.count; i++)
        found |= list.items[i].family == &bf16x6_family;
    free(list.items);
    return found;
}

TEST(only_the_flag_allows_it_and_only_for_a_long_enough_k)
{
    static const struct {
        int64_t k;
        uint32_t flags;
        bool splits;
    } calls[] = {
        {97, JIT_GEMM_SPLIT_F32, true},
        {96, JIT_GEMM_SPLIT_F32, false},
        {1024, 0, false},
        {1024, JIT_GEMM_SPLIT_F32 | JIT_GEMM_ALLOW_TF32, false},
        {1024, JIT_GEMM_SPLIT_F32 | JIT_GEMM_BATCH_INVARIANT, false},
    };
    for (int i = 0; i < COUNT_OF(calls); i++) {
        jit_gemm_args shape = shape_with(calls[i].k, calls[i].flags);
        shape.a.ld = 1024;
        assert_int_equal(is_weighed(&shape), calls[i].splits);
    }
}

/* Without a fence, TMA may refill a stage before a warp that has released it has its values. */
TEST(it_compiles_with_its_fences_and_no_spill_or_serialised_instruction)
{
    enum { LDS = 0x984, SYNCS_ARRIVE = 0x9a7 };
    static const char *const variables[] = {"JIT_GEMM_TEST_NVRTC_12", "JIT_GEMM_TEST_NVRTC_12_8",
                                            "JIT_GEMM_TEST_NVRTC_13"};
    static const char *const classes[] = {"split-f32-nn", "split-f32-nt-batch",
                                          "split-f32-tn-column-d"};
    struct build *build = zeroed(1, sizeof *build);
    for (int i = 0; i < COUNT_OF(variables); i++) {
        jit_gemm_options options = jit_gemm_options_init();
        options.cache_dir = "none";
        options.compiler = getenv(variables[i]);
        jit_gemm_context *context = context_with(&options);
        const struct device_info device = device_with_compiler(context, "sm_90a");
        const struct problem problem = class_problem(class_named(classes[i]), nominal_sizes[0]);
        struct candidates list;
        assert_ok(candidates_list(&problem, &device, ALL_FAMILIES, &list));
        *build = (struct build){.candidate = list.items[0]};
        free(list.items);
        assert_ptr_equal(build->candidate.family, &bf16x6_family);
        assert_ok(builds_compile(&context->compilers, &device, &problem, build, 1, NULL));
        assert_ok(build->status);
        assert_false(program_spills(&build->program));
        assert_true(is_fenced_in_cubin(build->program.binaries[0], LDS, SYNCS_ARRIVE));
        jit_gemm_context_destroy(context);
    }
    free(build);
}

int main(void)
{
    setlinebuf(stdout);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_error_is_no_worse_than_plain_f32s),
        cmocka_unit_test(the_terms_of_any_value_add_up_to_it),
        cmocka_unit_test(only_the_flag_allows_it_and_only_for_a_long_enough_k),
        cmocka_unit_test(it_compiles_with_its_fences_and_no_spill_or_serialised_instruction),
    };
    const struct CMUnitTest first[] = {tests[0]};
    return getenv("JIT_GEMM_SWEEP_ONLY") ? RUN_TESTS(first) : RUN_TESTS(tests);
}
