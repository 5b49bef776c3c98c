/* Starters, upgrades and rollbacks, through the program. Release 0.1.0's fixtures stand for the old
 * release. Usage: test_fleet JITGEMM FIXTURES */
#include "jit/base/util.h"
#include "tests/tools/testing.h"
#include "tests/tools/user.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_COMPILER "JIT_GEMM_CACHE_DIR=none JIT_GEMM_COMPILER=/absent "
#define FAILING NO_COMPILER "JIT_GEMM_ON_MISS=fail "
#define NEAREST NO_COMPILER "JIT_GEMM_ON_MISS=nearest "

#define OLD "fixtures/format-1/kernels.bundle"
#define OLD_SHAPES "fixtures/format-1/host.csv"

static size_t last_row(void)
{
    return json_array_size(output.rows) - 1;
}

static int64_t tallied(size_t row, const char *tally, const char *name)
{
    return json_integer_value(
        json_object_get(json_object_get(json_array_get(output.rows, row), tally), name));
}

/* `tuned` and `untimed` have this release's plan for one of the old bundle's problems. */
static int make_bundles(void **state)
{
    (void)state;
    write_file("one.csv", "m,n,k,dtype\n8,24,16,f32\n");
    write_file("small.csv", "m,n,k,dtype\n16,16,16,f16\n");
    write_file("others.csv", "m,n,k,dtype\n16,16,16,f16\n33,7,19,f16\n16,16,16,f32\n");
    return run_program("JIT_GEMM_PRELOAD=" OLD
                       " bundle create tuned --shapes one.csv --no-starters") ||
           run_program("bundle create untimed --shapes one.csv --target host --no-starters") ||
           run_program("bundle create small --shapes small.csv --target host");
}

static void assert_served_by(const char *bundle, const char *release, const char *plan)
{
    char line[256];
    snprintf(line, sizeof line, "bundle verify %s --shapes one.csv --json", bundle);
    assert_exits(0, line);
    assert_string_equal(row_text(1, "release"), release);
    assert_string_equal(row_text(1, "plan"), plan);
}

static void warm_fills_the_cache_once_and_shows_progress(void **state)
{
    (void)state;
    assert_int_equal(run_on_terminal("JIT_GEMM_CACHE_DIR=warm warm --shapes small.csv --json"), 0);
    assert_contains(output.errors, "] 0/2");
    assert_int_equal(count_rows("origin", "\"compiled\""), 2);
    assert_exits(0, "JIT_GEMM_CACHE_DIR=warm JIT_GEMM_COMPILER=/absent warm --shapes small.csv "
                    "--target host --json");
    assert_int_equal(count_rows("origin", "\"cache\""), 2);
    assert_exits(1, NEAREST "JIT_GEMM_PRELOAD=warm run others.csv --json");
    assert_int_equal(count_rows("origin", "\"starter\""), 2);
    assert_false(row_flag(2, "ok"));

    assert_exits(1, "JIT_GEMM_CACHE_DIR=none warm");
    assert_contains(output.errors, "no cache to fill");
    assert_exits(1, "JIT_GEMM_COMPILER=/absent JIT_GEMM_CACHE_DIR=cold warm");
    assert_contains(output.errors, "/absent");
}

static void verify_counts_what_is_left_to_starters_and_passes_it_only_if_asked(void **state)
{
    (void)state;
    assert_exits(1, "bundle verify small --shapes others.csv --json");
    static const char *const one_each[] = {"untimed", "starter", "missing"};
    for (int i = 0; i < COUNT_OF(one_each); i++)
        assert_int_equal(row_number(last_row(), one_each[i]), 1);
    assert_contains(output.errors, "no plan for 2 of 3 problems");

    write_file("odd.csv", "m,n,k,dtype\n33,7,19,f16\n");
    assert_exits(1, NEAREST "bundle verify small --shapes odd.csv");
    assert_exits(1, FAILING "JIT_GEMM_PRELOAD=small run odd.csv");
    assert_exits(0, "bundle verify small --shapes odd.csv --allow-starters");
    assert_exits(0, NEAREST "JIT_GEMM_PRELOAD=small run odd.csv");

    write_file("fixed.csv", "m,n,k,dtype,varying\n16,16,16,f16,none\n");
    assert_exits(1, FAILING "JIT_GEMM_PRELOAD=small run fixed.csv");
    assert_contains(output.errors, "only for calls whose `varying` is m");

    assert_exits(1, "bundle create small --shapes small.csv --target host --no-starters");
    assert_contains(output.errors, "starters would be lost");
}

static void releases_are_named_and_a_new_one_makes_its_own_plans(void **state)
{
    (void)state;
    assert_exits(0, "bundle verify " OLD);
    assert_contains(output.out, "0.1.0: ");
    assert_exits(0, "bundle merge both " OLD " tuned --json");
    assert_int_equal(tallied(0, "releases", jit_gemm_version()), 1);
    assert_int_equal(tallied(0, "releases", "0.1.0"), row_number(0, "plans") - 1);
    const int old_plans = (int)tallied(0, "releases", "0.1.0");
    assert_exits(0, "bundle list both --json");
    assert_int_equal(count_rows("release", "\"0.1.0\""), old_plans);

    assert_served_by("tuned", jit_gemm_version(), "tuned");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=fresh JIT_GEMM_PRELOAD=" OLD " tune one.csv --json");
    assert_string_equal(row_text(0, "origin"), "tuned");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=unused JIT_GEMM_PRELOAD=tuned tune one.csv --json");
    assert_string_equal(row_text(0, "origin"), "preload");

    assert_exits(0, "bundle verify fixtures/zero-points-0.1.0/kernels.bundle --json");
    assert_int_equal(row_number(0, "revoked"), 3);
}

static void an_untimed_fix_wins_once_the_old_plan_is_dropped_and_that_can_be_undone(void **state)
{
    (void)state;
    assert_exits(0, "bundle merge merged " OLD " untimed");
    assert_served_by("merged", "0.1.0", "tuned");
    assert_exits(0, "bundle drop fixed merged --release 0.1.0 --shapes one.csv --target host");
    assert_served_by("fixed", jit_gemm_version(), "untimed");
    assert_exits(0, "bundle diff " OLD " fixed --json");
    assert_int_equal(json_array_size(output.rows), 1);
    assert_string_equal(row_text(0, "change"), "changed");
    assert_string_equal(row_text(0, "old_release"), "0.1.0");
    assert_true(row_number(0, "old_us") > 0);

    assert_exits(0, "bundle merge fixed fixed " OLD);
    assert_exits(0, "bundle diff merged fixed");
    assert_string_equal(output.out, "");
    assert_exits(0, "bundle diff " OLD " merged --json");
    assert_int_equal(count_rows("change", "\"added\""), json_array_size(output.rows));
}

static void a_target_is_dropped_with_its_kernels_and_a_mistake_drops_nothing(void **state)
{
    (void)state;
    assert_exits(0, "bundle drop rest " OLD " --target sm_90a --json");
    assert_string_equal(row_text(0, "driver"), "null");
    assert_exits(0, "bundle diff " OLD " rest --json");
    assert_int_equal(count_rows("target", "\"host\""), 0);
    assert_true(count_rows("change", "\"lost\"") > 0);
    assert_exits(1, "bundle drop other rest --release 0.1");
    assert_contains(output.errors, "no plan of rest matches");
    assert_exits(1, "bundle drop other rest --target host --target sm_89");
    assert_contains(output.errors, "matches sm_89");
    assert_exits(1, "bundle drop other rest --shapes one.csv --shapes small.csv");
    assert_contains(output.errors, "matches m=16 n=16 k=16");
    assert_exits(1, "bundle verify rest --target sm_90a");
    assert_exits(1, "bundle drop rest rest --release 0.1.0");
    assert_contains(output.errors, "--force");
}

static void verify_holds_kernels_to_a_driver(void **state)
{
    (void)state;
    assert_exits(0, "bundle verify " OLD " --driver 580.65.06 --json");
    assert_string_equal(row_text(0, "driver"), "13.0");
    assert_exits(1, "bundle verify " OLD " --driver 575");
    assert_contains(output.errors, "sm_90a that needs CUDA 13.0");
    assert_exits(0, "bundle verify " OLD " --driver 535 --target host");
    assert_exits(1, "bundle verify " OLD " --driver 535 --target sm_90a --json --shapes "
                    "fixtures/format-1/sm_90a.csv");
    assert_true(row_number(last_row(), "missing") == row_number(last_row(), "problems"));
    assert_string_equal(row_text(1, "detail"),
                        "its kernels need a driver for CUDA 13, and this one is for 12");

    assert_exits(0, "bundle drop only_host " OLD " --target sm_90a");
    assert_exits(0, "bundle diff " OLD " only_host --json");
    assert_int_equal(count_rows("old_driver", "\"13.0\""), json_array_size(output.rows));
    assert_string_equal(row_text(0, "new_driver"), "null");
}

static void a_misspelt_variable_costs_one_warning(void **state)
{
    (void)state;
    assert_exits(0, "JIT_GEMM_PRELAOD=x bundle verify " OLD
                    " --target host --target host --shapes " OLD_SHAPES);
    const char *warning = strstr(output.errors, "warning: JIT_GEMM_PRELAOD is ignored");
    assert_true(warning && !strstr(strchr(warning, '\n'), "PRELAOD"));
    assert_exits(0, "JIT_GEMM_CACHE=x JITGEMM_LOG=off jit_gemm_on_miss=fail cache list");
    assert_contains(output.errors, "JIT_GEMM_CACHE is ignored");
    assert_contains(output.errors, "JITGEMM_LOG is ignored");
    assert_contains(output.errors, "jit_gemm_on_miss is ignored");
    assert_exits(0, "JITGEMM_ROOT=x JIT_GEMM_TEST_CLANG=x JIT_GEMM_REPORT=text cache list");
    assert_null(strstr(output.errors, "is ignored"));
    assert_exits(0, "JIT_GEMM_CACHE=x JIT_GEMM_LOG=off cache list");
    assert_null(strstr(output.errors, "is ignored"));
}

static void doctor_fails_when_nothing_preloaded_can_serve(void **state)
{
    (void)state;
    assert_exits(0, "bundle drop for_a_gpu " OLD " --target host");
    assert_int_equal(mkdir("empty", 0755), 0);
    assert_exits(1, FAILING "JIT_GEMM_PRELOAD=for_a_gpu doctor");
    assert_contains(output.out, "0 plans and 0 sets of starters for host");
    assert_exits(1, FAILING "JIT_GEMM_PRELOAD=empty doctor");
    assert_exits(1, NO_COMPILER "JIT_GEMM_PRELOAD=empty doctor");
    assert_exits(0, "JIT_GEMM_PRELOAD=empty doctor");
    assert_exits(0, FAILING "JIT_GEMM_PRELOAD=empty:small doctor");
}

static void directories_stand_wherever_bundles_do(void **state)
{
    (void)state;
    assert_exits(0, "bundle verify fixtures/format-1/cache --shapes " OLD_SHAPES);
    assert_exits(0, "bundle list fixtures/format-1/cache");
    assert_exits(0, "bundle merge from_cache fixtures/format-1/cache");
    assert_exits(0, FAILING "JIT_GEMM_PRELOAD=from_cache run one.csv");

    assert_int_equal(mkdir("volume", 0755) || mkdir("volume/lost+found", 0), 0);
    assert_exits(0, "JIT_GEMM_PRELOAD=volume run small.csv");
    assert_exits(1, "bundle verify volume");
    write_file("volume/README", "Kernels");
    assert_exits(1, "JIT_GEMM_PRELOAD=volume run small.csv");
    assert_contains(output.errors, "holds no bundle");
    assert_int_equal(symlink("../small", "volume/small") || link("tuned", "volume/b.bundle"), 0);
    write_file("volume/.half-written.bundle", "");
    assert_exits(0, FAILING "JIT_GEMM_PRELOAD=volume run small.csv");
    assert_exits(0, "bundle verify volume --shapes small.csv --shapes one.csv");
    write_file("volume/a.bundle", "");
    assert_exits(1, "JIT_GEMM_PRELOAD=volume run small.csv");
    assert_contains(output.errors, "volume/a.bundle");
}

static void what_missed_most_comes_first(void **state)
{
    (void)state;
    write_file("missed.csv", "m,n,k,misses\n1,8,8,5E+00\n2,8,8,\n3,8,8,4\n8,8,8,1\n3,8,8,2\n");
    assert_exits(0, "shapes missed.csv");
    assert_string_equal(output.out, "m,n,k,dtype,layout,misses\n3,8,8,bf16,nn,6\n"
                                    "1,8,8,bf16,nn,5\n8,8,8,bf16,nn,1\n2,8,8,bf16,nn,\n");
    assert_exits(1, "bundle verify small --shapes missed.csv --json");
    static const int sizes[] = {3, 1, 8, 2};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_int_equal(row_number(i + 1, "m"), sizes[i]);
}

static void a_family_that_serves_only_aligned_calls_still_gives_a_bundle(void **state)
{
    (void)state;
    write_file("groups.csv", "op,dtype,layout,m,n,k,groups\nfp8-block,bf16,nt,256,256,256,4\n");
    const int code = run_program("JIT_GEMM_BACKEND= JIT_GEMM_FAMILIES=wgmma bundle create aligned "
                                 "--shapes groups.csv --target sm_90a --json");
    if (code == 1 && strstr(output.errors, "looked for"))
        skip();
    assert_int_equal(code, 0);
    assert_contains(output.errors, "leaving out some starters");
    assert_true(row_number(0, "plans") == 1 && row_number(0, "starters") == 1);
}

static void plans_without_matrix_cores_are_pointed_out(void **state)
{
    (void)state;
    write_file("halves.csv", "m,n,k,dtype\n64,64,64,f16\n64,64,64,bf16\n64,64,64,f32\n");
    const int code = run_program("JIT_GEMM_BACKEND= bundle create turing --shapes halves.csv "
                                 "--target sm_75 --no-starters");
    if (code == 1 && strstr(output.errors, "looked for"))
        skip();
    assert_contains(output.errors, "1 of the plans for sm_75 use no matrix cores");
    assert_exits(0, "bundle verify turing --shapes halves.csv --target sm_75 --json");
    assert_true(row_number(last_row(), "scalar") == 1);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "Usage: %s JITGEMM FIXTURES\n", argv[0]);
        return 2;
    }
    char *fixtures = realpath(argv[2], NULL);
    user_begin(argv[1]);
    if (!fixtures || symlink(fixtures, "fixtures") != 0)
        return 1;
    free(fixtures);
    setenv("JIT_GEMM_TUNE_SECONDS", "300", 1); /* however busy the machine */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warm_fills_the_cache_once_and_shows_progress),
        cmocka_unit_test(verify_counts_what_is_left_to_starters_and_passes_it_only_if_asked),
        cmocka_unit_test(releases_are_named_and_a_new_one_makes_its_own_plans),
        cmocka_unit_test(an_untimed_fix_wins_once_the_old_plan_is_dropped_and_that_can_be_undone),
        cmocka_unit_test(a_target_is_dropped_with_its_kernels_and_a_mistake_drops_nothing),
        cmocka_unit_test(verify_holds_kernels_to_a_driver),
        cmocka_unit_test(a_misspelt_variable_costs_one_warning),
        cmocka_unit_test(doctor_fails_when_nothing_preloaded_can_serve),
        cmocka_unit_test(directories_stand_wherever_bundles_do),
        cmocka_unit_test(a_family_that_serves_only_aligned_calls_still_gives_a_bundle),
        cmocka_unit_test(plans_without_matrix_cores_are_pointed_out),
        cmocka_unit_test(what_missed_most_comes_first),
    };
    int failures = cmocka_run_group_tests(tests, make_bundles, NULL);
    user_end();
    return failures;
}
