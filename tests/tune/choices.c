/* The arguments that steer which plan is chosen: the varying size, caps, batch invariance and the
 * workspace. */
#include "jit/kernels/compose.h"
#include "jit/kernels/listing.h"
#include "jit/run/compile.h"
#include "tests/harness/force.h"
#include "tests/harness/spy.h"

#include <inttypes.h>

static int64_t plans_met(jit_gemm_context *context)
{
    const jit_gemm_counters counters = counters_of(context);
    return counters.quick + counters.tuned + counters.cache_hits;
}

static int64_t *size_that_varies(jit_gemm_args *args)
{
    return args->varying == JIT_GEMM_VARY_N   ? &args->n
           : args->varying == JIT_GEMM_VARY_K ? &args->k
                                              : &args->m;
}

TEST(a_prepared_range_needs_nothing_more)
{
    jit_gemm_context *context = context_with_cache();
    jit_gemm_args shape = jit_gemm_init(16384, 8, 8, JIT_GEMM_BF16);
    int64_t workspace = -1;
    assert_ok(jit_gemm_prepare(context, &shape, 1, 16384, &workspace));
    assert_int_equal(plans_met(context), 24);
    const int64_t compiles = counters_of(context).compiles;

    /* The host would take minutes to compute them all, so it only looks most of them up. */
    struct product *product = product_create(&shape, &small_integers);
    for (jit_gemm_args args = product->args; args.m > 0; args.m--) {
        assert_true(choice_for(context, &args).workspace_size <= workspace);
        if (on_gpu() || args.m == bucket_top(args.m))
            assert_ok(jit_gemm(context, &args));
    }
    assert_right(product);
    assert_int_equal(plans_met(context), 24);
    assert_int_equal(counters_of(context).compiles, compiles);
    product_destroy(product);
    jit_gemm_context_destroy(context);
}

TEST(a_range_covers_the_alignments_that_it_produces)
{
    /* In each, the varying size is some operand's ld. */
    for (int varying = JIT_GEMM_VARY_M; varying <= JIT_GEMM_VARY_K; varying++) {
        jit_gemm_context *context = context_with_cache();
        jit_gemm_args shape = jit_gemm_init(24, 24, 24, JIT_GEMM_F16);
        shape.varying = (jit_gemm_varying)varying;
        shape.a.layout = varying == JIT_GEMM_VARY_M ? JIT_GEMM_COL_MAJOR : JIT_GEMM_ROW_MAJOR;
        assert_ok(jit_gemm_prepare(context, &shape, 33, 64, NULL));
        assert_int_equal(plans_met(context), 4);
        for (int64_t size = 33; size <= 64; size++) {
            *size_that_varies(&shape) = size;
            assert_shape_computes(context, &shape);
        }
        assert_int_equal(plans_met(context), 4);
        jit_gemm_context_destroy(context);
    }
}

TEST(exact_sizes_have_plans_of_their_own)
{
    jit_gemm_context *context = context_with_cache();
    jit_gemm_args shape = jit_gemm_init(0, 24, 24, JIT_GEMM_F16);
    for (shape.m = 33; shape.m <= 35; shape.m++)
        assert_shape_computes(context, &shape);
    assert_int_equal(plans_met(context), 1);
    shape.varying = JIT_GEMM_VARY_NONE;
    for (shape.m = 33; shape.m <= 35; shape.m++)
        assert_shape_computes(context, &shape);
    assert_int_equal(plans_met(context), 4);
    jit_gemm_context_destroy(context);
}

TEST(all_sizes_may_share_a_plan)
{
    jit_gemm_context *context = context_with_cache();
    jit_gemm_args shape = jit_gemm_init(0, 0, 0, JIT_GEMM_BF16);
    shape.varying = JIT_GEMM_VARY_ALL;
    shape.a.ld = shape.b.ld = shape.d.ld = 49;
    for (int64_t length = 33; length <= 48; length += 5) {
        shape.m = shape.k = length;
        shape.n = 81 - length;
        shape.batch = 3 + length % 2;
        assert_shape_computes(context, &shape);
    }
    assert_int_equal(plans_met(context), 1);
    jit_gemm_context_destroy(context);
}

TEST(a_cap_bounds_every_launch)
{
    static const int caps[] = {1, 7, 78};
    jit_gemm_context *context = spy_on(context_with_cache());
    for (int i = 0; i < COUNT_OF(caps); i++) {
        jit_gemm_args shapes[] = {
            jit_gemm_init(on_gpu() ? 2000 : 200, on_gpu() ? 1000 : 200, 16, JIT_GEMM_BF16),
            jit_gemm_init(16, 64, 4001, JIT_GEMM_BF16),
            jit_gemm_init(1, 64, 8192, JIT_GEMM_F16),
        };
        shapes[2].flags = JIT_GEMM_BATCH_INVARIANT;
        for (int j = 0; j < COUNT_OF(shapes); j++) {
            spy.most_blocks = 0;
            shapes[j].max_multiprocessors = caps[i];
            struct product *product = product_create(&shapes[j], &small_integers);
            assert_computes(product, context);
            assert_in_range(spy.most_blocks, 1, caps[i]);
            product_destroy(product);
        }
    }
    jit_gemm_context_destroy(context);
}

/* Computes rows first to first + m - 1 alone, and compares them with the same rows of the whole. */
static void assert_rows_keep_their_bits(const struct product *whole, char *d, int64_t first,
                                        int64_t m)
{
    jit_gemm_args part = whole->args;
    const size_t row_bytes = (size_t)part.n * sizeof(float), bytes = (size_t)m * row_bytes;
    part.m = m;
    part.a.data = (const char *)part.a.data + first * part.k * element_bytes(part.a.dtype);
    part.d.data = d;
    assert_ok(jit_gemm(shared_context(), &part));

    char *rows = zeroed(bytes, 1);
    assert_ok(jit_gemm_copy(shared_context(), rows, d, bytes, NULL));
    const char *expected = whole->after + whole->operands[ROLE_D].start + (size_t)first * row_bytes;
    const bool same = memcmp(rows, expected, bytes) == 0;
    free(rows);
    if (!same)
        fail_test("rows from %" PRId64 " of %s differ between \"%s\" and \"%s\"", first,
                  shape_text(&part).text, choice_for(shared_context(), &part).name,
                  choice_for(shared_context(), &whole->args).name);
}

TEST(batch_invariant_rows_depend_on_neither_m_nor_position)
{
    const int64_t m = on_gpu() ? 600 : 140;
    jit_gemm_args shapes[] = {
        jit_gemm_init(m, on_gpu() ? 256 : 32, 2048, JIT_GEMM_BF16),
        jit_gemm_init(m, 11, 333, JIT_GEMM_F16), /* a row's alignment depends on its position */
        jit_gemm_init(m, 24, 520, JIT_GEMM_F32),
    };
    const int64_t parts[][2] = {{0, 1}, {77, 1}, {3, 7}, {8, 16}, {65, 70}, {1, m - 1}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        shapes[i].b.layout = JIT_GEMM_COL_MAJOR;
        shapes[i].d.dtype = JIT_GEMM_F32; /* which hides no bit of the sum */
        shapes[i].flags = JIT_GEMM_BATCH_INVARIANT | JIT_GEMM_ALLOW_TF32;
        struct product *whole = product_create(&shapes[i], &full_range);
        assert_computes(whole, shared_context());
        for (int j = 0; j < COUNT_OF(parts); j++)
            assert_rows_keep_their_bits(whole, (char *)whole->args.d.data, parts[j][0],
                                        parts[j][1]);
        product_destroy(whole);
    }
}

/* The tuner may take any candidate, so all must agree, not just the first picks. */
TEST(batch_invariant_candidates_agree)
{
    static const int64_t listed_at[] = {1, 64, 4096};
    jit_gemm_args shape = jit_gemm_init(70, 136, 1160, JIT_GEMM_BF16);
    shape.b.layout = JIT_GEMM_COL_MAJOR;
    shape.d.dtype = JIT_GEMM_F32;
    shape.alpha = 0.3F;
    shape.bias.dtype = JIT_GEMM_F32;
    shape.flags = JIT_GEMM_BATCH_INVARIANT;
    struct product *product = product_create(&shape, &full_range);
    const size_t size = (size_t)product->operands[ROLE_D].size;
    assert_computes(product, shared_context());
    const struct digest expected = digest_of(product->after, size);

    struct entered entered = enter_device(shared_context());
    struct build *builds = zeroed(SHORT_LIST_MAX, sizeof *builds);
    for (int i = 0; i < COUNT_OF(listed_at); i++) {
        struct problem problem = shape_problem(&shape);
        problem.m = listed_at[i];
        struct candidates list;
        assert_ok(candidates_list(&problem, &entered.device->info, ALL_FAMILIES, &list));
        const int count = candidates_shortlist(&list, on_gpu() ? SHORT_LIST_MAX : 2);
        for (int j = 0; j < count; j++)
            builds[j].candidate = list.items[j];
        free(list.items);
        assert_ok(builds_compile(&shared_context()->compilers, &entered.device->info, &problem,
                                 builds, count, NULL));
        for (int j = 0; j < count; j++) {
            struct program program =
                force_build(shared_context(), entered.device, &problem, &builds[j].candidate);
            const enum outcome outcome = force_run(entered.device, &program, product);
            if (outcome == WRONG ||
                (outcome == RIGHT && !digest_equal(expected, digest_of(product->after, size))))
                fail_test("\"%s\" gives other bits", candidate_name(&builds[j].candidate).text);
        }
    }
    free(builds);
    device_leave(entered.device, &entered.scope);
    product_destroy(product);
}

/* One takes over from the other at the M where a copy of A no longer fits in the workspace. */
TEST(batch_invariant_f32_families_agree)
{
    static const char *const names[] = {"ffma", "portable"};
    jit_gemm_args shape = jit_gemm_init(20, 36, 333, JIT_GEMM_F32);
    shape.flags = JIT_GEMM_BATCH_INVARIANT;
    struct product *product = product_create(&shape, &full_range);
    struct digest bits[COUNT_OF(names)];
    for (int i = 0; i < COUNT_OF(names); i++) {
        jit_gemm_options options = rig_options();
        options.families = names[i];
        jit_gemm_context *context = context_with(&options);
        assert_computes(product, context);
        bits[i] = digest_of(product->after, (size_t)product->operands[ROLE_D].size);
        jit_gemm_context_destroy(context);
    }
    assert_true(digest_equal(bits[0], bits[1]));
    product_destroy(product);
}

/* A context in which this product's plan needs a workspace. */
static struct product *split_product(jit_gemm_context **context)
{
    const jit_gemm_args shape = jit_gemm_init(32, 48, 1500, JIT_GEMM_F16);
    *context = spy_on(context_with_cache());
    plant_split_plan(*context, &shape, 6);
    return product_create(&shape, &small_integers);
}

TEST(the_library_keeps_its_own_workspace)
{
    jit_gemm_context *context;
    struct product *product = split_product(&context);
    assert_computes(product, context);
    assert_computes(product, context);
    assert_int_equal(spy.borrowings, 1);
    assert_int_equal(spy.launches, 2 * choice_for(context, &product->args).launches);
    product_destroy(product);
    jit_gemm_context_destroy(context);
}

TEST(the_callers_workspace_is_used_instead)
{
    jit_gemm_context *context;
    struct product *product = split_product(&context);
    int64_t bytes = 0;
    assert_ok(jit_gemm_prepare(context, &product->args, 0, 0, &bytes));
    product_give_workspace(product, bytes);
    assert_computes(product, context);
    assert_string_equal(choice_for(context, &product->args).name, "planted");
    assert_int_equal(spy.borrowings, 0);
    product_destroy(product);
    jit_gemm_context_destroy(context);
}

TEST(a_workspace_that_is_too_small_gets_another_plan)
{
    jit_gemm_context *context;
    struct product *product = split_product(&context);
    const int64_t sizes[] = {choice_for(context, &product->args).workspace_size - 1, 1};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        product_give_workspace(product, sizes[i]);
        assert_computes(product, context);
        assert_true(choice_for(context, &product->args).workspace_size <= sizes[i]);
    }
    assert_int_equal(spy.borrowings, 0);
    product_destroy(product);
    jit_gemm_context_destroy(context);
}

static jit_gemm_status refuse_to_lend(struct backend_device *device, size_t bytes, void *stream,
                                      void **data)
{
    (void)device, (void)stream, (void)data;
    return FAIL(JIT_GEMM_OUT_OF_MEMORY, "cannot lend %zu bytes", bytes);
}

TEST(no_memory_for_a_workspace_gets_a_plan_without_one)
{
    jit_gemm_context *context;
    struct product *product = split_product(&context);
    spy.table.borrow = refuse_to_lend;
    assert_computes(product, context);
    product_destroy(product);
    jit_gemm_context_destroy(context);
}

static void assert_candidates_keep_to_the_limit(const struct device_info *device,
                                                const jit_gemm_args *shape)
{
    const struct problem problem = shape_problem(shape);
    const struct call largest = call_largest_of_bucket(&problem);
    const int64_t limit = shape->workspace_limit ? max64(shape->workspace_limit, 0) : 256 * MIB;
    struct candidates list;
    assert_ok(candidates_list(&problem, device, ALL_FAMILIES, &list));
    for (int i = 0; i < list.count; i += 1 + i / 16) {
        struct plan plan;
        struct source sources[PLAN_MAX_STEPS];
        assert_ok(candidate_compose(&list.items[i], &problem, device, &plan, sources));
        for (int step = 0; step < plan.step_count; step++)
            source_free(&sources[step]);
        const struct plan_needs needs = plan_needs(&plan, &largest, device);
        if (!needs.fits || needs.workspace_bytes > limit)
            fail_test("\"%s\" %s %s, needing %" PRId64 " bytes",
                      candidate_name(&list.items[i]).text,
                      needs.fits ? "is listed for" : "does not fit the bucket of",
                      problem_text(&problem).text, needs.workspace_bytes);
    }
    free(list.items);
}

TEST(scratch_stays_within_its_limit_however_large_k_is)
{
    static const int64_t limits[] = {0, JIT_GEMM_NO_WORKSPACE, 100000, 8 * MIB};
    static const int64_t sizes[][3] = {{512, 256, 6400001},
                                       {8192, 255, 1000000},
                                       {17, 4096, 14336},
                                       {2, 2, INT64_C(1) << 31},
                                       {8, 8, 40000001}};
    struct device_info device;
    assert_ok(target_device("sm_90a", &device));
    for (int i = 0; i < COUNT_OF(limits); i++) {
        for (int j = 0; j < COUNT_OF(sizes); j++) {
            jit_gemm_args shape =
                jit_gemm_init(sizes[j][0], sizes[j][1], sizes[j][2], JIT_GEMM_F16);
            shape.workspace_limit = limits[i];
            assert_candidates_keep_to_the_limit(&device, &shape);
            shape.varying = JIT_GEMM_VARY_K;
            assert_candidates_keep_to_the_limit(&device, &shape);
        }
    }
}

static struct candidates list_for_hopper(jit_gemm_args shape, struct call *call,
                                         struct device_info *device)
{
    struct candidates list;
    assert_ok(call_describe(&shape, call));
    assert_ok(target_device("sm_90a", device));
    assert_ok(candidates_list(&call->problem, device, ALL_FAMILIES, &list));
    return list;
}

/* Of a few candidates for Hopper, swapped or not, how many fill their edges with zeros. */
static int count_filling(int64_t m, bool swapped)
{
    enum { LOOKED_AT = 12 };
    jit_gemm_args shape = jit_gemm_init(m, 8000, 4096, JIT_GEMM_BF16);
    shape.b.layout = JIT_GEMM_COL_MAJOR;
    struct call call;
    struct device_info device;
    struct candidates list = list_for_hopper(shape, &call, &device);
    int seen = 0, filling = 0;
    for (int i = 0; i < list.count && seen < LOOKED_AT; i++) {
        if (list.items[i].swapped != swapped)
            continue;
        struct plan plan;
        struct source sources[PLAN_MAX_STEPS];
        assert_ok(candidate_compose(&list.items[i], &call.problem, &device, &plan, sources));
        seen++;
        for (int step = 0; step < plan.step_count; step++) {
            filling += strstr(sources[step].text, "FILLS_EDGES = 1") != NULL;
            source_free(&sources[step]);
        }
    }
    free(list.items);
    return filling;
}

/* Tiles may fit 256 rows exactly, but their plan also serves 193, where zeros would slow it. */
TEST(edges_are_filled_only_if_the_whole_bucket_can_afford_it)
{
    for (int swapped = 0; swapped < 2; swapped++) {
        assert_int_equal(count_filling(256, swapped), 0);
        assert_true(count_filling(8192, swapped) > 0);
    }
}

static bool revisits_a(int64_t k)
{
    const jit_gemm_args shape = jit_gemm_init(100000, 128, k, JIT_GEMM_BF16);
    struct call call;
    struct device_info device;
    struct plan plan;
    struct source sources[PLAN_MAX_STEPS];
    struct candidates list = list_for_hopper(shape, &call, &device);
    assert_ok(candidate_compose(&list.items[0], &call.problem, &device, &plan, sources));
    assert_int_equal(plan.step_count, 1);
    const bool revisits =
        strstr(sources[0].text, list.items[0].swapped ? "B_REVISITED = 1" : "A_REVISITED = 1");
    source_free(&sources[0]);
    free(list.items);
    return revisits;
}

TEST(rows_that_share_cache_lines_stay_in_l2_if_much_is_written)
{
    assert_true(revisits_a(200));
    assert_false(revisits_a(40));
    assert_false(revisits_a(256));
    assert_false(revisits_a(8200));
}

static bool picks_whole_rows(int64_t n, int64_t k)
{
    struct call call;
    struct device_info device;
    struct candidates list =
        list_for_hopper(jit_gemm_init(100000, n, k, JIT_GEMM_BF16), &call, &device);
    const bool whole_rows = list.items[0].tiling.whole_rows;
    free(list.items);
    return whole_rows;
}

TEST(rows_that_end_inside_sectors_are_stored_whole)
{
    assert_true(picks_whole_rows(664, 128));
    assert_false(picks_whole_rows(672, 128));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prepared_range_needs_nothing_more),
        cmocka_unit_test(edges_are_filled_only_if_the_whole_bucket_can_afford_it),
        cmocka_unit_test(rows_that_share_cache_lines_stay_in_l2_if_much_is_written),
        cmocka_unit_test(rows_that_end_inside_sectors_are_stored_whole),
        cmocka_unit_test(a_range_covers_the_alignments_that_it_produces),
        cmocka_unit_test(exact_sizes_have_plans_of_their_own),
        cmocka_unit_test(all_sizes_may_share_a_plan),
        cmocka_unit_test(a_cap_bounds_every_launch),
        cmocka_unit_test(batch_invariant_rows_depend_on_neither_m_nor_position),
        cmocka_unit_test(batch_invariant_candidates_agree),
        cmocka_unit_test(batch_invariant_f32_families_agree),
        cmocka_unit_test(the_library_keeps_its_own_workspace),
        cmocka_unit_test(the_callers_workspace_is_used_instead),
        cmocka_unit_test(a_workspace_that_is_too_small_gets_another_plan),
        cmocka_unit_test(no_memory_for_a_workspace_gets_a_plan_without_one),
        cmocka_unit_test(scratch_stays_within_its_limit_however_large_k_is),
    };
    return RUN_TESTS(tests);
}
