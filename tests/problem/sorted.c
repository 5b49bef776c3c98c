/* Products whose B was sorted along K, so that they gather A's columns. */
#include "jit/tune/workload.h"
#include "tests/harness/classes.h"
#include "tests/harness/force.h"
#include "tests/harness/refusals.h"

/* Moves the product's A to other columns, and gives it the index that finds them. */
static void shuffle_columns(struct product *product, void *index)
{
    jit_gemm_args *g = &product->args;
    const struct layout a = layout_of(g, ROLE_A);
    const int64_t count = index_in(&a, a.items - 1, g->m - 1, g->k - 1) + 1;
    uint16_t *before = zeroed((size_t)count, 2), *after = zeroed((size_t)count, 2);
    int32_t *order = zeroed((size_t)g->k, sizeof *order);
    assert_ok(jit_gemm_copy(shared_context(), before, g->a.data, (size_t)count * 2, NULL));
    for (int64_t k = 0; k < g->k; k++) {
        order[k] = (int32_t)((k * 7919 + 5) % g->k);
        for (int64_t i = 0; i < a.items * g->m; i++)
            after[index_in(&a, i / g->m, i % g->m, order[k])] =
                before[index_in(&a, i / g->m, i % g->m, k)];
    }
    order[0] = -1;
    order[1] = (int32_t)g->k;
    assert_ok(jit_gemm_copy(shared_context(), (void *)g->a.data, after, (size_t)count * 2, NULL));
    assert_ok(jit_gemm_copy(shared_context(), index, order, (size_t)g->k * sizeof *order, NULL));
    g->gather_k = (jit_gemm_index){.data = index, .dtype = JIT_GEMM_I32};
    free(before);
    free(after);
    free(order);
}

/* A's first two columns are the zeros that entries outside it give. */
static double after_two_zeros(const struct position *position, uint64_t *seed)
{
    return position->role == ROLE_A && position->column < 2 ? 0 : small_integers.at(position, seed);
}

TEST(columns_are_gathered_whole_and_in_chunks)
{
    static const struct {
        const char *class;
        struct sizes sizes;
        int64_t workspace_limit;
    } cases[] = {{"w4a16-packed", {1, 24, 300}, 0},
                 {"f16-tn", {21, 24, 300}, 0},
                 {"batch", {5, 24, 70}, 0},
                 {"w4a16-packed", {32, 8, 4000}, 128 * KIB}};
    static const struct values values = {after_two_zeros, .exact = true};
    void *index;
    assert_ok(jit_gemm_malloc(shared_context(), 4000 * sizeof(int32_t), &index));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        jit_gemm_args shape = class_shape(class_named(cases[i].class), cases[i].sizes, 1);
        shape.workspace_limit = cases[i].workspace_limit;
        struct product *product = product_create(&shape, &values);
        shuffle_columns(product, index);
        assert_computes(product, shared_context());
        product_destroy(product);
    }
    assert_ok(jit_gemm_free(shared_context(), index));
}

TEST(the_checker_sees_columns_that_were_not_gathered)
{
    struct entered entered = enter_device(shared_context());
    jit_gemm_args shape = class_shape(class_named("w4a16-packed"), (struct sizes){1, 24, 300}, 0);
    shape.gather_k.dtype = JIT_GEMM_I32;
    struct workload *workload;
    assert_ok(workload_create(&shared_context()->compilers, entered.device, &shape, 1, &workload));
    jit_gemm_args g = workload_args(workload, 0);
    assert_true(passes_check(workload, &g));
    g.gather_k = (jit_gemm_index){0};
    assert_false(passes_check(workload, &g));
    workload_destroy(workload);
    device_leave(entered.device, &entered.scope);
}

TEST(an_order_that_makes_no_sense)
{
    const jit_gemm_args shape = class_shape(class_named("w4a16"), (struct sizes){8, 32, 128}, 0);
    struct product *good = product_create(&shape, &small_integers);
    good->args.gather_k.dtype = JIT_GEMM_I32;
    assert_refused(0, "gather_k.data is NULL");
    assert_refused(g.gather_k.data = g.d.data, "overlaps D");
    assert_refused(g.gather_k.dtype = JIT_GEMM_I64, "gather_k.dtype is 16");
    assert_refused(g.quantise_a.dtype = JIT_GEMM_I8, "no groups, gather or quantise_a");
    assert_refused(g.workspace_limit = JIT_GEMM_NO_WORKSPACE, "A must be copied");
    assert_untouched(good);
    product_destroy(good);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_are_gathered_whole_and_in_chunks),
        cmocka_unit_test(the_checker_sees_columns_that_were_not_gathered),
        cmocka_unit_test(an_order_that_makes_no_sense),
    };
    return RUN_TESTS(tests);
}
