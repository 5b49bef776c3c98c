/* Plans as data: evaluating them, storing them, and what they ask of a GPU. None is needed. */
#include "jit/kernels/compose.h"
#include "jit/kernels/listing.h"
#include "jit/plan/builder.h"
#include "jit/store/entry.h"
#include "tests/harness/picks.h"
#include "tests/harness/rig.h"

#include <inttypes.h>

TEST(operations_are_pinned_and_total)
{
    static const struct {
        int stored_as;
        enum operation operation;
        int64_t x, y, result;
    } cases[] = {
        {5, OP_ADD, 2, 3, 5},       {5, OP_ADD, INT64_MAX, 1, INT64_MIN},
        {6, OP_SUBTRACT, 2, 3, -1}, {7, OP_MULTIPLY, INT64_MAX, 2, -2},
        {8, OP_DIVIDE, 7, 2, 3},    {8, OP_DIVIDE, INT64_MIN, -1, 0},
        {9, OP_DIVIDE_UP, 7, 2, 4}, {9, OP_DIVIDE_UP, 8, 2, 4},
        {9, OP_DIVIDE_UP, 7, 0, 0}, {9, OP_DIVIDE_UP, INT64_MAX, 2, INT64_C(1) << 62},
        {10, OP_MIN, -1, 1, -1},    {11, OP_MAX, -1, 1, 1},
        {12, OP_AT_MOST, 4, 4, 1},  {12, OP_AT_MOST, 5, 4, 0},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(cases[i].operation, cases[i].stored_as);
        assert_int_equal(operation_apply(cases[i].operation, cases[i].x, cases[i].y),
                         cases[i].result);
    }
}

/* Sharing and folding must change no value. */
TEST(built_expressions_evaluate_as_written)
{
    enum { TERMS = 60 };
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        struct plan plan;
        struct plan_builder builder;
        plan_begin(&builder, &plan, &targets[0], 0);
        const struct arguments arguments = {.m = random_between(&seed, 0, 300)};
        term_id ids[TERMS] = {builder.call.m, builder.multiprocessors,
                              term_input(&builder, OP_CHUNK)};
        int64_t expected[TERMS] = {arguments.m, 132, 2};
        for (int i = 3; i < TERMS; i++) {
            const int64_t x = random_between(&seed, 0, i - 1), y = random_between(&seed, 0, i - 1);
            const enum operation operation =
                (enum operation)random_between(&seed, OP_ADD, OP_COUNT - 1);
            const bool is_constant = i % 3 == 0;
            expected[i] = is_constant ? random_between(&seed, -1, 2)
                                      : operation_apply(operation, expected[x], expected[y]);
            ids[i] = is_constant ? term_constant(&builder, expected[i])
                                 : term_of(&builder, operation, ids[x], ids[y]);
        }
        struct plan_values values;
        plan_evaluate(&plan, &(struct plan_inputs){&arguments, 132, 0, 2}, &values);
        for (int i = 0; i < TERMS; i++)
            assert_int_equal(values.of[ids[i]], expected[i]);
    }
}

static struct {
    struct device_info device;
    struct picks picks;
} sample;

static int choose_sample(void **state)
{
    (void)state;
    if (target_device("sm_90a", &sample.device) != JIT_GEMM_OK)
        return -1;
    sample.picks = picks_choose(&sample.device, 1500);
    return 0;
}

static int free_sample(void **state)
{
    (void)state;
    free(sample.picks.items);
    return 0;
}

static struct plan plan_for(const struct candidate *candidate, const struct problem *problem)
{
    struct plan plan;
    struct source sources[PLAN_MAX_STEPS];
    if (candidate_compose(candidate, problem, &sample.device, &plan, sources) != JIT_GEMM_OK)
        fail_test("%s for %s: %s", candidate_name(candidate).text, problem_text(problem).text,
                  jit_gemm_last_error());
    for (int i = 0; i < plan.step_count; i++)
        source_free(&sources[i]);
    return plan;
}

static struct plan plan_of(const struct pick *pick)
{
    const struct problem problem =
        class_problem(&problem_classes[pick->class], nominal_sizes[pick->nominal]);
    return plan_for(&pick->candidate, &problem);
}

TEST(names_are_never_cut_short)
{
    for (int i = 0; i < sample.picks.count; i++) {
        const struct candidate *candidate = &sample.picks.items[i].candidate;
        char tiling[2 * CANDIDATE_NAME_SIZE];
        candidate->family->describe(&candidate->tiling, tiling, sizeof tiling);
        assert_non_null(strstr(candidate_name(candidate).text, tiling));
    }
}

TEST(a_stored_plan_reads_back_and_a_cut_one_does_not)
{
    for (int i = 0; i < sample.picks.count; i++) {
        const struct plan plan = plan_of(&sample.picks.items[i]);
        struct plan read;
        struct writer first = {0}, second = {0};
        plan_write(&plan, &first);
        assert_true(writer_close(&first));
        assert_true(
            plan_read(&(struct reader){.next = (void *)first.bytes, .left = first.size}, &read));
        plan_write(&read, &second);
        assert_true(writer_close(&second));
        assert_int_equal(first.size, second.size);
        assert_memory_equal(first.bytes, second.bytes, first.size);
        for (int step = 0; step < plan.step_count; step++)
            assert_memory_equal(&read.steps[step], &plan.steps[step], sizeof plan.steps[step]);
        assert_false(plan_read(
            &(struct reader){.next = (void *)first.bytes, .left = (size_t)i % first.size}, &read));
        free(first.bytes);
        free(second.bytes);
    }
}

/* Release 0.1.0 reads version 3, of up to four steps, and leaves later versions alone. */
TEST(a_plan_is_stored_for_the_oldest_launcher_that_can_run_it)
{
    struct entry entry = {.kernel_set = "ours", .plan = plan_of(&sample.picks.items[0])}, read;
    for (int steps = 1; steps <= PLAN_MAX_STEPS; steps++) {
        entry.plan.steps[steps - 1] = entry.plan.steps[0];
        entry.plan.step_count = steps;
        struct entry_record stored;
        assert_ok(entry_to_record(&entry, "key", &stored));
        assert_contains(stored.variant, steps <= 4 ? "launcher=3 " : "launcher=4 ");
        assert_int_equal(stored.writer.bytes[0], 2 * (steps <= 4 ? 3 : 4)); /* in zigzag */
        assert_true(entry_is_from_release(&stored.record, "ours"));
        assert_false(entry_is_from_release(&stored.record, "our"));
        assert_true(entry_from_record(&stored.record, &read));
        assert_int_equal(read.plan.step_count, steps);
        assert_int_equal(read.plan.steps[steps - 1].blocks, entry.plan.steps[0].blocks);
        stored.writer.bytes[0] = 2 * 2; /* a version that no release wrote */
        assert_false(entry_from_record(&stored.record, &read));
        free(stored.writer.bytes);
    }
}

static bool stored_plan_fetches_pairs(struct sizes sizes)
{
    const struct problem problem = class_problem(class_named("bf16-nt"), sizes);
    struct candidates list;
    assert_ok(candidates_list(&problem, &sample.device, ALL_FAMILIES, &list));
    struct plan plan = plan_for(&list.items[0], &problem);
    free(list.items);
    struct writer stored = {0};
    plan_write(&plan, &stored);
    assert_true(writer_close(&stored));
    assert_true(
        plan_read(&(struct reader){.next = (void *)stored.bytes, .left = stored.size}, &plan));
    free(stored.bytes);
    return plan.steps[0].maps[0].fetches_pairs;
}

TEST(only_a_long_stream_of_long_rows_is_fetched_in_pairs)
{
    assert_true(stored_plan_fetches_pairs((struct sizes){8, 100000, 4096}));
    assert_false(stored_plan_fetches_pairs((struct sizes){8, 4096, 4096}));
    assert_false(stored_plan_fetches_pairs((struct sizes){8, 1000000, 512}));
    assert_false(stored_plan_fetches_pairs((struct sizes){4096, 4096, 100000}));
}

/* The rules of cuTensorMapEncodeTiled. NULL if they hold. */
static const char *fault_in_map(const struct tensor_map *map)
{
    if (map->address % 16)
        return "a tensor map's address is unaligned";
    for (int i = 0; i < 3; i++)
        if (map->extents[i] < 1 || map->extents[i] > INT64_C(1) << 32)
            return "a tensor map's extent is out of range";
    for (int i = 0; i < 2; i++)
        if (map->stride_bytes[i] < 0 || map->stride_bytes[i] % 16 || map->stride_bytes[i] >> 40)
            return "a tensor map's stride is unaligned or out of range";
    if (map->box[0] * map_element_bytes(map->element) % 16 || map->box[0] > 256 ||
        map->box[1] < 1 || map->box[1] > 256)
        return "a tensor map's box is not allowed";
    return NULL;
}

static const char *fault_in_launch(const struct launch *launch, int cap)
{
    if (launch->blocks < 1 || launch->blocks > (cap ? cap : INT32_MAX))
        return "the grid is empty or too large";
    if (launch->blocks % launch->cluster)
        return "the grid is not made of whole clusters";
    if (launch->shared_bytes > sample.device.target.shared_bytes)
        return "it needs too much shared memory";
    for (int i = 0; i < launch->map_count; i++)
        if (fault_in_map(&launch->maps[i]))
            return fault_in_map(&launch->maps[i]);
    return NULL;
}

/* In the last chunk, every step runs. */
static void check_launches(const struct pick *pick, const struct plan *plan, struct sizes sizes,
                           int variant)
{
    const struct problem_class *class = &problem_classes[pick->class];
    const jit_gemm_args shape = class_shape(class, sizes, variant);
    struct call call;
    assert_ok(call_describe(&shape, &call));
    struct plan_inputs inputs = {&call.arguments, sample.device.multiprocessors, 0, 0};
    struct plan_values values;
    plan_evaluate(plan, &inputs, &values);
    if (!values.of[plan->fits]) {
        if (variant == 0)
            fail_test("%s does not fit those sizes", pick_text(pick).text);
        return;
    }
    inputs.chunk = values.of[plan->chunks] - 1;
    plan_evaluate(plan, &inputs, &values);
    for (int i = 0; i < plan->step_count; i++) {
        struct arguments arguments;
        struct launch launch;
        step_resolve(&plan->steps[i], &values, &arguments, &launch);
        if (class->quantise_a.dtype && class->ragged && inputs.chunk == 0 && i == 0)
            continue; /* it shifts the offsets for later panels, and is not launched for the first
                       */
        const char *fault = fault_in_launch(&launch, class->max_multiprocessors);
        if (fault)
            fail_test("%s, step %d at %" PRId64 "x%" PRId64 "x%" PRId64 ": %s",
                      pick_text(pick).text, i, shape.m, shape.n, shape.k, fault);
    }
}

TEST(plans_ask_only_for_launches_that_a_gpu_accepts)
{
    uint64_t seed = 1;
    for (int i = 0; i < sample.picks.count; i++) {
        const struct pick *pick = &sample.picks.items[i];
        const struct plan plan = plan_of(pick);
        check_launches(pick, &plan, nominal_sizes[pick->nominal], 0);
        for (int variant = 1; variant <= 12; variant++) {
            const int64_t most = INT64_C(1) << variant;
            const struct sizes sizes = {random_between(&seed, 1, most),
                                        random_between(&seed, 1, most),
                                        random_between(&seed, 1, most)};
            check_launches(pick, &plan, sizes, variant);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operations_are_pinned_and_total),
        cmocka_unit_test(built_expressions_evaluate_as_written),
        cmocka_unit_test(names_are_never_cut_short),
        cmocka_unit_test(a_stored_plan_reads_back_and_a_cut_one_does_not),
        cmocka_unit_test(a_plan_is_stored_for_the_oldest_launcher_that_can_run_it),
        cmocka_unit_test(only_a_long_stream_of_long_rows_is_fetched_in_pairs),
        cmocka_unit_test(plans_ask_only_for_launches_that_a_gpu_accepts),
    };
    return cmocka_run_group_tests(tests, choose_sample, free_sample);
}
