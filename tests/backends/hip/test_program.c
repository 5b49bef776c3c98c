/* The program, for AMD's targets, on a machine with no such card. Usage: test_program JITGEMM */
#include "tests/tools/testing.h"
#include "tests/tools/user.h"

#include <stdio.h>
#include <stdlib.h>

/* Names it after the target. Skips the test if there is no compiler for that. */
static void create_bundle_for(const char *target)
{
    char line[128];
    snprintf(line, sizeof line, "bundle create %s --shapes one.csv --target %s --no-starters",
             target, target);
    if (run_program(line) == 1 && strstr(output.errors, "Install it")) {
        print_message("Skipped: %s", output.errors);
        skip();
    }
    if (strcmp(target, "gfx1030") == 0)
        assert_contains(output.errors, "use no matrix cores");
    else
        assert_string_equal(output.errors, "");
}

static void bundles_for_two_vendors_merge(void **state)
{
    (void)state;
    create_bundle_for("gfx942");
    create_bundle_for("sm_90a");
    assert_exits(0, "bundle merge both gfx942 sm_90a --json");
    assert_true(strtod(row_text(0, "driver"), NULL) >= 12);
    assert_in_range((int)strtod(row_text(0, "hip"), NULL), 6, 11);
    assert_exits(0, "bundle verify both --shapes one.csv --target gfx942");
    assert_exits(0, "bundle verify both --shapes one.csv --target sm_90a");
    assert_exits(1, "bundle verify both --shapes one.csv --target gfx90a");
    assert_contains(output.out, "only for another target");
}

static void a_bundle_is_the_same_each_time(void **state)
{
    (void)state;
    create_bundle_for("gfx942");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=none bundle create again --shapes one.csv --target gfx942 "
                    "--no-starters");
    size_t size, size_again;
    char *first = read_file("gfx942", &size), *again = read_file("again", &size_again);
    assert_int_equal(size, size_again);
    assert_memory_equal(first, again, size);
    free(first);
    free(again);
}

static void explain_needs_no_compiler(void **state)
{
    (void)state;
    assert_exits(0, "JIT_GEMM_COMPILER=/absent explain one.csv --target gfx1100 --json");
    assert_int_equal(count_rows("winner", "true"), 1);
    assert_exits(0, "JIT_GEMM_COMPILER=/absent explain one.csv --target gfx1100 --source");
    assert_contains(output.out, "__builtin_amdgcn_s_barrier");
}

static void explain_shows_that_the_pick_is_on_matrix_cores(void **state)
{
    (void)state;
    write_file("large.csv", "m,n,k\n4096,4096,4096\n");
    assert_exits(0, "JIT_GEMM_COMPILER=/absent explain large.csv --target gfx942 --json");
    assert_int_equal(count_rows("winner", "true"), 1);
    assert_string_equal(row_text(0, "family"), "mfma");
    for (size_t i = 0; i < json_array_size(output.rows); i++)
        if (row_flag(i, "winner"))
            assert_string_equal(row_text(i, "family"), "mfma");
}

static void targets_outside_the_table_work_or_say_why_not(void **state)
{
    (void)state;
    create_bundle_for("gfx1030");
    create_bundle_for("sm_87");
    assert_exits(0, "bundle verify gfx1030 --shapes one.csv --target gfx1030");
    assert_exits(0, "bundle verify sm_87 --shapes one.csv --target sm_87");
    assert_exits(1, "bundle create none --shapes one.csv --target gfx9999");
    assert_contains(output.errors, "which does not know gfx9999");
    assert_exits(1, "bundle create none --shapes one.csv --target sm_999");
    assert_contains(output.errors, "which does not know sm_999");
    assert_exits(2, "bundle create none --shapes one.csv --target mi300x");
}

/* Getting as far as counting cards shows that the real runtime has every function that is used. */
static void doctor_finds_the_runtime_and_misses_the_card(void **state)
{
    (void)state;
    create_bundle_for("gfx942");
    assert_exits(1, "HIP_VISIBLE_DEVICES=-1 JIT_GEMM_BACKEND=hip doctor");
    assert_contains(output.out, "no usable GPU behind libamdhip64");
    assert_contains(output.out, "/dev/kfd");
    assert_exits(0, "doctor");
    assert_contains(output.out, "hiprtc     ok");
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "Usage: %s JITGEMM\n", argv[0]);
        return 2;
    }
    user_begin(argv[1]);
    write_file("one.csv", "m,n,k\n16,16,16\n");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bundles_for_two_vendors_merge),
        cmocka_unit_test(a_bundle_is_the_same_each_time),
        cmocka_unit_test(explain_needs_no_compiler),
        cmocka_unit_test(explain_shows_that_the_pick_is_on_matrix_cores),
        cmocka_unit_test(targets_outside_the_table_work_or_say_why_not),
        cmocka_unit_test(doctor_finds_the_runtime_and_misses_the_card),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    user_end();
    return failures;
}
