/* Calls that nobody foresaw, served under `nearest` by another problem's plan or by a starter.
 * JIT_GEMM_TEST_CLASSES says how many classes of problem the random tests take, and
 * JIT_GEMM_TEST_STARTERS how many kernels a set of starters has. */
#include "jit/kernels/listing.h"
#include "jit/problem/classes.h"
#include "jit/tune/starter_making.h"
#include "tests/harness/classes.h"
#include "tests/harness/force.h"

enum { CALLS_EACH = 12 };

/* A directory of its own for each test's plans. */
static struct path stock;

static jit_gemm_context *maker(void)
{
    static int count;
    char name[32];
    snprintf(name, sizeof name, "stock-%d", count++);
    stock = scratch_path(name);
    jit_gemm_options options = rig_options();
    options.cache_dir = stock.text;
    return context_with(&options);
}

static jit_gemm_context *server(jit_gemm_miss_policy policy)
{
    jit_gemm_options options = rig_options();
    options.preload = stock.text;
    options.compiler = "/no/compiler";
    options.on_miss = policy;
    return context_with(&options);
}

static void stock_plan(const jit_gemm_args *shape)
{
    jit_gemm_context *context = maker();
    assert_ok(jit_gemm_prepare(context, shape, 0, 0, NULL));
    jit_gemm_context_destroy(context);
}

static bool is_served(const struct problem *problem, const struct device_info *device)
{
    struct candidates list;
    const jit_gemm_status status = candidates_list(problem, device, rig_families(), &list);
    if (status == JIT_GEMM_OK)
        free(list.items);
    return status == JIT_GEMM_OK;
}

/* As `bundle create` does. Compiling for the emulator is slow, so it gets fewer kernels. */
static void stock_starters(const jit_gemm_args *shape)
{
    jit_gemm_context *context = maker();
    struct entered entered = enter_device(context);
    const struct problem problem = shape_problem(shape), own = starter_class(&problem);
    const struct problem classes[] = {own, class_unaligned(&own)};
    for (int i = 0; i < COUNT_OF(classes); i++) {
        const struct record *set;
        if (i > 0 && !is_served(&classes[i], &entered.device->info))
            continue; /* as a family alone may not serve the unaligned */
        assert_ok(starters_make(
            &context->compilers, &entered.device->info, &classes[i],
            (int)number_from_environment("JIT_GEMM_TEST_STARTERS", on_gpu() ? STARTER_KERNELS : 2),
            &set));
        assert_true(storage_put(&context->storage, set));
    }
    device_leave(entered.device, &entered.scope);
    jit_gemm_context_destroy(context);
}

static void assert_served(jit_gemm_context *context, const jit_gemm_args *shape,
                          jit_gemm_origin origin)
{
    assert_shape_computes(context, shape);
    assert_int_equal(choice_for(context, shape).origin, origin);
}

static jit_gemm_args attention(int64_t m, int64_t n, int64_t k, int64_t batch)
{
    jit_gemm_args shape = jit_gemm_init(m, n, k, JIT_GEMM_BF16);
    shape.b.layout = JIT_GEMM_COL_MAJOR;
    shape.batch = batch;
    return shape;
}

static void assert_unforeseen_calls_served(jit_gemm_origin origin)
{
    jit_gemm_args calls[] = {
        attention(6, 6, 64, 12), attention(5, 5, 32, 1),  attention(5, 5, 32, 24),
        attention(5, 5, 40, 12), attention(1, 1, 32, 12), attention(8, 8, 32, 12),
        attention(5, 5, 32, 12), attention(5, 5, 32, 12), attention(5, 5, 32, 12),
    };
    calls[6].flags = JIT_GEMM_CONSTANT_B;
    calls[7].workspace_limit = 32 * MIB;
    calls[8].max_multiprocessors = 1;
    jit_gemm_context *context = server(JIT_GEMM_ON_MISS_NEAREST);
    for (int i = 0; i < COUNT_OF(calls); i++)
        assert_served(context, &calls[i], origin);
    jit_gemm_context_destroy(context);

    context = server(JIT_GEMM_ON_MISS_FAIL);
    for (int i = 0; i < COUNT_OF(calls); i++)
        assert_status(jit_gemm_prepare(context, &calls[i], 0, 0, NULL), JIT_GEMM_MISS);
    jit_gemm_context_destroy(context);
}

TEST(one_plan_serves_other_sizes_batches_alignments_and_limits)
{
    /* Too large for `tiny`, whose kernels serve only the sizes that they were made for. */
    jit_gemm_args foreseen = attention(197, 197, 96, 12);
    foreseen.a.data = one_element_in(JIT_GEMM_BF16);
    stock_plan(&foreseen);
    assert_unforeseen_calls_served(JIT_GEMM_ORIGIN_NEAREST);
}

TEST(so_do_the_starters_of_one_class)
{
    const jit_gemm_args foreseen = attention(64, 64, 64, 1);
    stock_starters(&foreseen);
    assert_unforeseen_calls_served(JIT_GEMM_ORIGIN_STARTER);
}

TEST(a_plan_is_never_lent_to_a_call_that_allows_less)
{
    jit_gemm_args foreseen = jit_gemm_init(32, 32, 32, JIT_GEMM_F32), calls[5];
    foreseen.flags = JIT_GEMM_ALLOW_TF32 | JIT_GEMM_CONSTANT_B;
    stock_plan(&foreseen);
    for (int i = 0; i < COUNT_OF(calls); i++)
        calls[i] = foreseen, calls[i].m = 64;
    calls[0].flags = JIT_GEMM_CONSTANT_B;
    calls[1].flags = JIT_GEMM_ALLOW_TF32;
    calls[2].flags |= JIT_GEMM_BATCH_INVARIANT;
    calls[3].b.data = one_element_in(JIT_GEMM_F32);
    calls[4].activation = JIT_GEMM_RELU;
    jit_gemm_context *context = server(JIT_GEMM_ON_MISS_NEAREST);
    for (int i = 0; i < COUNT_OF(calls); i++)
        assert_status(jit_gemm_prepare(context, &calls[i], 0, 0, NULL), JIT_GEMM_MISS);
    jit_gemm_context_destroy(context);

    jit_gemm_args split = jit_gemm_init(32, 32, 128, JIT_GEMM_F32);
    split.activation = JIT_GEMM_SILU;
    split.flags = JIT_GEMM_SPLIT_F32;
    stock_plan(&split);
    context = server(JIT_GEMM_ON_MISS_NEAREST);
    split.m = 64;
    assert_ok(jit_gemm_prepare(context, &split, 0, 0, NULL));
    split.flags = 0;
    assert_status(jit_gemm_prepare(context, &split, 0, 0, NULL), JIT_GEMM_MISS);
    jit_gemm_context_destroy(context);
}

TEST(a_plan_that_is_preloaded_later_takes_over_and_calls_are_counted_by_origin)
{
    const jit_gemm_args foreseen = attention(16, 16, 32, 1), call = attention(32, 16, 32, 1);
    stock_plan(&foreseen);
    jit_gemm_context *context = server(JIT_GEMM_ON_MISS_NEAREST);
    struct product *product = product_create(&call, &small_integers);
    for (int i = 0; i < 3; i++)
        assert_computes(product, context);
    stock_plan(&call);
    assert_ok(jit_gemm_preload(context, stock.text, 0));
    assert_computes(product, context);
    const jit_gemm_counters counters = counters_of(context);
    assert_int_equal(counters.nearest_calls, 3);
    assert_int_equal(counters.preload_calls, 1);
    assert_int_equal(counters.takeovers, 1);
    product_destroy(product);
    jit_gemm_context_destroy(context);
}

/* ---- Any class, at random sizes ---- */

static int64_t random_size(uint64_t *seed)
{
    const int64_t most = on_gpu() ? 700 : 150;
    return random_between(seed, 0, 3) ? random_between(seed, 1, most) : random_between(seed, 1, 3);
}

static jit_gemm_args random_shape(const struct problem_class *class, uint64_t *seed)
{
    const struct sizes sizes = {random_size(seed), random_size(seed), random_size(seed)};
    jit_gemm_args shape = class_shape(class, sizes, (int)random_between(seed, 0, 2));
    if (!class->ragged && !random_between(seed, 0, 3))
        shape.max_multiprocessors = (int32_t)random_between(seed, 1, 3);
    return shape;
}

/* The same product, as D' = B' A'. */
static jit_gemm_args transposed(jit_gemm_args shape)
{
    jit_gemm_args twin = shape;
    twin.m = shape.n, twin.n = shape.m, twin.a = shape.b, twin.b = shape.a;
    jit_gemm_matrix *matrices[] = {&twin.a, &twin.b, &twin.c, &twin.d};
    for (int i = 0; i < COUNT_OF(matrices); i++)
        matrices[i]->layout = !matrices[i]->layout;
    twin.bias.axis = !shape.bias.axis;
    twin.flags &= ~(uint32_t)JIT_GEMM_CONSTANT_B;
    return twin;
}

static const struct problem_class *random_class(uint64_t *seed, jit_gemm_args *example)
{
    for (;;) {
        const struct problem_class *class =
            &problem_classes[random_between(seed, 0, problem_class_count - 1)];
        *example = class_shape(class, (struct sizes){random_size(seed) + 8, 128, 256}, 0);
        const struct problem problem = shape_problem(example);
        struct entered entered = enter_device(shared_context());
        const bool has_candidates = is_served(&problem, &entered.device->info);
        device_leave(entered.device, &entered.scope);
        if (has_candidates)
            return class;
    }
}

/* Returns how many calls found something to serve them. Each of those must be right. */
static int try_random_calls(const struct problem_class *class, uint64_t *seed)
{
    jit_gemm_context *context = server(JIT_GEMM_ON_MISS_NEAREST);
    const bool has_twin = !class->ragged && !class->b_dtype && !class->a_dtype &&
                          !(class->flags & (JIT_GEMM_BATCH_INVARIANT | JIT_GEMM_CONSTANT_B));
    int served = 0;
    for (int i = 0; i < CALLS_EACH; i++) {
        jit_gemm_args shape = random_shape(class, seed);
        if (has_twin && i % 3 == 2)
            shape = transposed(shape);
        const jit_gemm_status status = jit_gemm_prepare(context, &shape, 0, 0, NULL);
        if (status == JIT_GEMM_MISS) {
            print_message("%s\n", jit_gemm_last_error());
            continue;
        }
        assert_ok(status);
        assert_shape_computes(context, &shape);
        served++;
    }
    jit_gemm_context_destroy(context);
    return served;
}

static int64_t class_count(void)
{
    return number_from_environment("JIT_GEMM_TEST_CLASSES",
                                   on_gpu() || rig_families() == ALL_FAMILIES ? 6 : 1);
}

TEST(whatever_is_borrowed_is_right)
{
    uint64_t seed = (uint64_t)number_from_environment("JIT_GEMM_SWEEP_SEED", 1);
    int served = 0;
    for (int64_t left = 2 * class_count(); left > 0; left--) {
        jit_gemm_args example;
        const struct problem_class *class = random_class(&seed, &example);
        stock_plan(&example);
        served += try_random_calls(class, &seed);
    }
    assert_true(served >= class_count());
}

TEST(starters_serve_every_size_of_their_class)
{
    uint64_t seed = (uint64_t)number_from_environment("JIT_GEMM_SWEEP_SEED", 1) + 1;
    for (int64_t left = class_count(); left > 0; left--) {
        jit_gemm_args example;
        const struct problem_class *class = random_class(&seed, &example);
        stock_starters(&example);
        const int served = try_random_calls(class, &seed);
        /* A family alone may serve no call of some alignments, or with no workspace. */
        assert_in_range(served, rig_families() == ALL_FAMILIES ? CALLS_EACH : 1, CALLS_EACH);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_plan_serves_other_sizes_batches_alignments_and_limits),
        cmocka_unit_test(so_do_the_starters_of_one_class),
        cmocka_unit_test(a_plan_is_never_lent_to_a_call_that_allows_less),
        cmocka_unit_test(a_plan_that_is_preloaded_later_takes_over_and_calls_are_counted_by_origin),
        cmocka_unit_test(whatever_is_borrowed_is_right),
        cmocka_unit_test(starters_serve_every_size_of_their_class),
    };
    const struct CMUnitTest of_a_family[] = {
        cmocka_unit_test(whatever_is_borrowed_is_right),
        cmocka_unit_test(starters_serve_every_size_of_their_class),
    };
    return getenv("JIT_GEMM_TEST_FAMILIES") ? RUN_TESTS(of_a_family) : RUN_TESTS(tests);
}
