/* What can be checked of the mma family, turing and ffma without a card: their machine code. */
#include "jit/api/context.h"
#include "jit/kernels/listing.h"
#include "tests/harness/cubin.h"
#include "tests/harness/picks.h"
#include "tests/harness/rig.h"

/* As nvdisasm shows them. QMMA is for FP8, OMMA for FP4, and IMMA for int8. */
enum {
    HMMA = 0x23c,
    QMMA = 0x27a,
    OMMA = 0x47f,
    IMMA = 0x237,
    FFMA = 0x223,
    SYNCS_WAIT = 0x5a7,
    UTMALDG = 0x5b4,
    USETMAXREG = 0x9c8
};

static void assert_sound(const struct pick *pick, const struct build *build)
{
    assert_ok(build->status);
    const struct tiling *t = &pick->candidate.tiling;
    int step = 0;
    while (!strstr(build->program.binaries[step]->entry, pick->candidate.family->name))
        assert_true(++step < build->program.plan.step_count);
    const struct binary *binary = build->program.binaries[step];

    /* One for each 16 by 8 by 32 bytes of a warp's step; Turing's are half as deep. */
    const struct problem p = class_problem(&problem_classes[pick->class], nominal_sizes[0]);
    const bool is_scaled = problem_is_fp4(&p) && pick->candidate.repack_a != REPACK_NONE;
    const int line_bytes =
        t->tile_k *
        dtype_bits(problem_is_fp4(&p) && !is_scaled ? JIT_GEMM_BF16 : problem_a_dtype(&p)) / 8;
    const int wanted = t->tile_m / 16 * (t->tile_n / 8) * (line_bytes / 32) / tiling_warps(t) *
                       (pick->candidate.family == &turing_family ? 2 : 1);
    const int found = is_scaled ? count_in_cubin(binary, OMMA)
                                : count_in_cubin(binary, HMMA) + count_in_cubin(binary, QMMA) +
                                      count_in_cubin(binary, IMMA);
    if (found < wanted)
        fail_test("%s has %d matrix instructions, not %d", pick_text(pick).text, found, wanted);
    assert_int_equal(count_in_cubin(binary, UTMALDG) >= 2, t->by_tma);
    /* An empty stage may still have reads on their way. */
    assert_int_equal(is_fenced_in_cubin(binary, SYNCS_WAIT, UTMALDG), t->by_tma);
    /* The compiler drops these if a load by TMA becomes a call. */
    const bool has_idle_warps =
        build->program.plan.steps[step].threads > 32 * (tiling_warps(t) + 1);
    assert_true(!has_idle_warps || count_in_cubin(binary, USETMAXREG) >= 2);
}

static void check_sample(const char *target, const char *family, const char *candidates, int count)
{
    jit_gemm_options options = jit_gemm_options_init();
    options.cache_dir = "none";
    options.compiler = nvrtc_for_every_target();
    jit_gemm_context *context = context_with(&options);
    const struct device_info device = device_with_compiler(context, target);

    setenv("JIT_GEMM_TEST_FAMILIES", family, 1);
    setenv("JIT_GEMM_SWEEP_CANDIDATE", candidates, 1);
    struct picks picks = picks_choose(&device, count);
    struct build *builds = zeroed((size_t)picks.count, sizeof *builds);
    picks_compile(context, &device, picks.items, picks.count, builds);
    int spilling = 0;
    for (int i = 0; i < picks.count; i++) {
        assert_sound(&picks.items[i], &builds[i]);
        if (program_spills(&builds[i].program))
            printf("%d. %s spills on %s\n", ++spilling, pick_text(&picks.items[i]).text, target);
    }
    free(builds);
    free(picks.items);
    jit_gemm_context_destroy(context);
    assert_int_equal(spilling, 0);
}

TEST(kernels_that_threads_feed)
{
    check_sample("sm_75", "turing", "", 3);
    check_sample("sm_80", "mma", "", 3);
    check_sample("sm_89", "mma", "", 3);
}

TEST(kernels_that_tma_feeds)
{
    check_sample("sm_120", "mma", "tma", 8);
    check_sample("sm_121", "mma", "128x256.* tma", 2);
    check_sample("sm_90a", "mma", "tma", 2);
}

TEST(kernels_for_fp4)
{
    setenv("JIT_GEMM_SWEEP_CLASS", "w4a4", 1);
    check_sample("sm_120", "mma", "128x128.*(interleave|align)-a", 2);
    setenv("JIT_GEMM_SWEEP_CLASS", "nvfp4-packed", 1);
    check_sample("sm_121", "mma", "", 1);
    unsetenv("JIT_GEMM_SWEEP_CLASS");
}

/* Half of them keep both factors for the next, as templates/ffma/multiply.cuh draws it. In ptxas's
 * own order about one in twenty does. */
TEST(ffma_keeps_the_order_of_its_products)
{
    enum { REUSES_BOTH_FACTORS = 3 << 2 };
    static const char *const names[] = {"sm_86", "sm_90a"};
    jit_gemm_options options = jit_gemm_options_init();
    options.cache_dir = "none";
    options.compiler = nvrtc_for_every_target();
    jit_gemm_context *context = context_with(&options);
    const struct problem problem = class_problem(class_named("f32-nn"), nominal_sizes[0]);
    for (int i = 0; i < COUNT_OF(names); i++) {
        const struct device_info device = device_with_compiler(context, names[i]);
        struct candidates list;
        assert_ok(candidates_list(&problem, &device, family_bit(&ffma_family), &list));
        const struct pick pick = {(int)(class_named("f32-nn") - problem_classes), 0, list.items[0]};
        free(list.items);
        struct build *build = zeroed(1, sizeof *build);
        picks_compile(context, &device, &pick, 1, build);
        assert_ok(build->status);
        assert_false(program_spills(&build->program));
        const struct binary *binary = build->program.binaries[0];
        const int all = count_in_cubin(binary, FFMA);
        assert_true(all >= 256);
        assert_in_range(count_with_top_bits(binary, FFMA, REUSES_BOTH_FACTORS), all / 3, all);
        free(build);
    }
    jit_gemm_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_that_threads_feed),
        cmocka_unit_test(kernels_that_tma_feeds),
        cmocka_unit_test(kernels_for_fp4),
        cmocka_unit_test(ffma_keeps_the_order_of_its_products),
    };
    return RUN_TESTS(tests);
}
