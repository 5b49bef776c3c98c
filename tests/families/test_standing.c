/* Which families a target has, and who may choose them. */
#include "jit/context.h"
#include "jit/tuner.h"
#include "tests/harness/force.h"
#include "tests/harness/picks.h"

struct names {
    char text[96];
};

/* Of the families that have a candidate, in the order of the table. */
static struct names listed(const char *target, const char *class, unsigned family_set)
{
    struct device_info device;
    assert_ok(target_device(target, &device));
    const struct problem problem = class_problem(class_named(class), (struct sizes){64, 512, 512});
    struct candidates list;
    assert_ok(candidates_list(&problem, &device, family_set, &list));
    struct names names = {""};
    for (int i = 0, used = 0; i < family_count; i++) {
        int found = 0;
        while (found < list.count && list.items[found].family != families[i])
            found++;
        if (found < list.count)
            used += snprintf(names.text + used, sizeof names.text - (size_t)used, "%s%s",
                             used ? " " : "", families[i]->name);
    }
    free(list.items);
    return names;
}

static unsigned every_family_named(void)
{
    return (1U << family_count) - 1;
}

TEST(no_target_gets_a_family_that_it_lacks)
{
    static const char *const cases[][3] = {
        {"sm_75", "bf16-nt", "portable"},
        {"sm_80", "bf16-nt", "skinny mma portable"},
        {"sm_75", "f32-nn", "portable"},
        {"sm_80", "f32-nn", "ffma portable"},
        {"gfx942", "f32-nn", "portable"},
        {"sm_80", "fp8-row", "portable"},
        {"sm_86", "fp8-block", "portable"},
        {"sm_86", "w4a16-awq", "mma portable"},
        {"sm_89", "fp8-block", "mma portable"},
        {"sm_90a", "bf16-nt", "wgmma skinny mma portable"},
        {"sm_100a", "bf16-nt", "tcgen05 skinny mma portable"},
        {"sm_100a", "grouped-nt", "tcgen05 mma portable"},
        {"sm_100a", "grouped-k-tn", "tcgen05 mma portable"},
        {"sm_103", "bf16-nt", "portable"},
        {"sm_100a", "tf32-nt", "mma portable"},
        {"sm_120", "bf16-nt", "skinny mma portable"},
        {"sm_130", "bf16-nt", "portable"},
        {"gfx90a", "bf16-nt", "mfma portable"},
        {"gfx942", "fp8-row", "portable"},
        {"gfx942", "fp8-fnuz-block", "mfma portable"},
        {"gfx90a", "fp8-fnuz-block", "portable"},
        {"sm_89", "fp8-fnuz-block", "portable"},
        {"sm_90a", "fp8-fnuz-block", "portable"},
        {"gfx942", "w4a16", "portable"},
        {"gfx1100", "bf16-nt", "portable"},
        {"host", "bf16-nt", "mma mfma portable"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(listed(cases[i][0], cases[i][1], every_family_named()).text,
                            cases[i][2]);
}

TEST(the_tuner_takes_no_family_that_must_be_named)
{
    assert_string_equal(listed("sm_90a", "bf16-nt", ALL_FAMILIES).text, "wgmma skinny portable");
    assert_string_equal(listed("sm_100a", "bf16-nt", ALL_FAMILIES).text, "skinny mma portable");
    assert_string_equal(listed("host", "bf16-nt", ALL_FAMILIES).text, "portable");
    assert_string_equal(listed("sm_80", "bf16-nt", ALL_FAMILIES).text, "skinny mma portable");
    assert_string_equal(listed("gfx942", "bf16-nt", ALL_FAMILIES).text, "mfma portable");
    assert_string_equal(listed("host", "f32-nn", ALL_FAMILIES).text, "portable");
}

TEST(ffma_is_trusted_only_where_it_has_run)
{
    assert_string_equal(listed("sm_90a", "f32-nt-invariant", ALL_FAMILIES).text, "ffma");
    assert_string_equal(listed("sm_80", "f32-nt-invariant", ALL_FAMILIES).text, "portable");
    assert_string_equal(listed("sm_80", "f32-nn", ALL_FAMILIES).text, "ffma portable");
}

TEST(batch_invariance_takes_no_family_that_an_untimed_pick_could_not)
{
    assert_string_equal(listed("gfx942", "batch-invariant", ALL_FAMILIES).text, "portable");
    assert_string_equal(listed("gfx942", "batch-invariant", every_family_named()).text, "mfma");
}

/* The host, passed off as a card on which mfma would have to be checked. */
static jit_gemm_context *context_with_unproven_family(jit_gemm_options options)
{
    options.backend = "host";
    options.compiler = "";
    jit_gemm_context *context = context_with(&options);
    struct entered entered = enter_device(context);
    entered.device->info.target.features |= FEATURE_MFMA;
    device_leave(entered.device, &entered.scope);
    return context;
}

/* Whether the tuner timed a candidate of mfma, and whether the plan is one. */
struct fate {
    bool timed, chosen;
};

static struct fate fate_of_mfma(const char *named, jit_gemm_miss_policy policy, double seconds)
{
    jit_gemm_options options = rig_options();
    options.families = named;
    options.tune_seconds = seconds;
    options.log_level = JIT_GEMM_LOG_ERROR;
    jit_gemm_context *context = context_with_unproven_family(options);
    const struct problem problem =
        class_problem(class_named("bf16-nt"), (struct sizes){64, 64, 256});
    struct entered entered = enter_device(context);
    struct entry entry;
    assert_ok(policy == JIT_GEMM_ON_MISS_TUNE
                  ? tuner_tune(context, entered.device, &problem, &entry)
                  : tuner_pick(context, &entered.device->info, &problem, &entry));
    device_leave(entered.device, &entered.scope);
    jit_gemm_context_destroy(context);

    struct fate fate = {.chosen = strstr(entry.name, "mfma")};
    for (int i = 0; i < entry.timing_count; i++)
        fate.timed |= strstr(entry.timings[i].name, "mfma") != NULL;
    return fate;
}

TEST(a_family_that_has_never_run_is_checked_or_named)
{
    assert_false(fate_of_mfma("", JIT_GEMM_ON_MISS_QUICK, 0).chosen);
    assert_true(fate_of_mfma("mfma,portable", JIT_GEMM_ON_MISS_QUICK, 0).chosen);
    assert_true(fate_of_mfma("", JIT_GEMM_ON_MISS_TUNE, 600).timed);
}

TEST(tuning_that_ends_before_any_check_does_not_settle_on_it)
{
    assert_false(fate_of_mfma("", JIT_GEMM_ON_MISS_TUNE, 1e-9).chosen);
    assert_true(fate_of_mfma("mfma,portable", JIT_GEMM_ON_MISS_TUNE, 1e-9).chosen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_target_gets_a_family_that_it_lacks),
        cmocka_unit_test(the_tuner_takes_no_family_that_must_be_named),
        cmocka_unit_test(ffma_is_trusted_only_where_it_has_run),
        cmocka_unit_test(batch_invariance_takes_no_family_that_an_untimed_pick_could_not),
        cmocka_unit_test(a_family_that_has_never_run_is_checked_or_named),
        cmocka_unit_test(tuning_that_ends_before_any_check_does_not_settle_on_it),
    };
    return RUN_TESTS(tests);
}
