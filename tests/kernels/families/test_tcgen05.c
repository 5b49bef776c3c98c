/* What can be checked of the tcgen05 family without a card: its descriptors, and its machine code.
 */
#include "jit/api/context.h"
#include "jit/kernels/compose.h"
#include "jit/kernels/listing.h"
#include "tests/harness/cubin.h"
#include "tests/harness/picks.h"
#include "tests/harness/rig.h"

static void assert_source_has(const char *class, int tile_n, int peers, const char *text)
{
    struct device_info device;
    assert_ok(target_device("sm_100a", &device));
    const struct problem problem = class_problem(class_named(class), nominal_sizes[0]);
    struct candidates list;
    assert_ok(candidates_list(&problem, &device, family_bit(&tcgen05_family), &list));
    struct candidate candidate = {&tcgen05_family, list.items[0].tiling, .splits = 1,
                                  .swapped = dtype_is_integer(problem.b.dtype)};
    free(list.items);
    candidate.tiling.tile_n = tile_n;
    candidate.tiling.cluster_m = peers;
    candidate.tiling.cluster_n = 1;
    struct plan plan;
    struct source sources[PLAN_MAX_STEPS];
    assert_ok(candidate_compose(&candidate, &problem, &device, &plan, sources));
    assert_contains(sources[0].text, text);
    source_free(&sources[0]);
}

/* Worked out from the fields' places: sums' type 4, A's 7, B's 10, A across K 15, B across K
 * 16, N / 8 at 17, M / 16 at 24. */
TEST(instruction_descriptors)
{
    static const struct {
        const char *class;
        int tile_n, peers;
        uint32_t wanted;
    } cases[] = {
        {"bf16-nt", 128, 1, 0x08200490},      {"bf16-nn", 256, 1, 0x08410490},
        {"f16-tt", 16, 1, 0x08048010},        {"f16-tn", 192, 1, 0x08318010},
        {"bf16-nt", 256, 2, 0x10400490},      {"tf32-nt", 128, 1, 0x08200910},
        {"fp8-row-fast", 128, 1, 0x08200090}, {"fp8-block-lines-batch", 128, 2, 0x10200410},
        {"w4a16", 64, 1, 0x08100490},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char wanted[64];
        snprintf(wanted, sizeof wanted, " INSTRUCTION = %#x;", cases[i].wanted);
        assert_source_has(cases[i].class, cases[i].tile_n, cases[i].peers, wanted);
    }
}

/* Swizzle 2 at 61, version 1 at 46, 1024 / 16 at 32, and at 16 either 1 or 8192 / 16. */
TEST(shared_memory_descriptors)
{
    assert_source_has("bf16-nn", 128, 1,
                      " A_FORM = 0x4000404000010000, B_FORM = 0x4000404002000000;");
}

/* As nvdisasm shows them. */
enum {
    UTCMMA = 0x5ea,        /* of every kind */
    UTCMMA_STORED = 0x9ea, /* with A in tensor memory */
    UTCBAR = 0x3e9,
    LDTM = 0x9ee,
    STTM = 0x9ed,
    UGETNEXTWORKID = 0x3ca,
};

static void assert_sound(const struct pick *pick, const struct build *build, int shared_bytes)
{
    if (build->status != JIT_GEMM_OK || program_spills(&build->program))
        fail_test("%s: %s", pick_text(pick).text, build->status ? build->message : "it spills");
    int step = 0;
    while (strcmp(build->program.binaries[step]->entry, "jit_gemm_tcgen05") != 0)
        assert_true(++step < build->program.plan.step_count);
    const struct binary *binary = build->program.binaries[step];
    assert_true(build->program.plan.steps[step].shared_bytes <= shared_bytes);
    const struct problem p = class_problem(&problem_classes[pick->class], nominal_sizes[0]);
    const bool has_weights = dtype_is_integer(p.b.dtype) &&
                             !(problem_a_dtype(&p) == JIT_GEMM_I8 && p.b.dtype == JIT_GEMM_I8);
    const int slices = pick->candidate.tiling.tile_k * dtype_bits(problem_a_dtype(&p)) / 256;
    assert_true(has_weights ? count_in_cubin(binary, UTCMMA_STORED) >= slices
                            : count_in_cubin(binary, UTCMMA) >= 4);
    assert_true(!has_weights || count_in_cubin(binary, STTM) >= slices);
    assert_true(count_in_cubin(binary, UTCBAR) >= 2);
    assert_true(count_in_cubin(binary, LDTM) >= pick->candidate.tiling.tile_n / 8);
    assert_int_equal(count_in_cubin(binary, UGETNEXTWORKID) > 0,
                     pick->candidate.tiling.cluster_n > 1);
}

static void check_sample(const char *target, const char *classes, int count)
{
    jit_gemm_options options = jit_gemm_options_init();
    options.cache_dir = "none";
    options.compiler = nvrtc_for_every_target();
    jit_gemm_context *context = context_with(&options);
    const struct device_info device = device_with_compiler(context, target);

    setenv("JIT_GEMM_TEST_FAMILIES", "tcgen05", 1);
    setenv("JIT_GEMM_SWEEP_CLASS", classes, 1);
    struct picks picks = picks_choose(&device, count);
    for (int i = 0; i < picks.count; i += 4)
        picks.items[i].candidate.tiling.gives_up = true;
    struct build *builds = zeroed((size_t)picks.count, sizeof *builds);
    picks_compile(context, &device, picks.items, picks.count, builds);
    for (int i = 0; i < picks.count; i++)
        assert_sound(&picks.items[i], &builds[i], device.target.shared_bytes);
    free(builds);
    free(picks.items);
    jit_gemm_context_destroy(context);
}

TEST(a_covering_set_has_the_tensor_instructions_and_no_spills)
{
    check_sample("sm_100a", "", 8);
    check_sample("sm_100a", "grouped-(n-nn|unaligned)", 2);
    check_sample("sm_100a", "tf32", 1);
    check_sample("sm_100a", "fp8-block", 2);
    check_sample("sm_100a", "a16", 2);
    check_sample("sm_100a", "w4a8|offsets", 2);
    check_sample("sm_103", "", 2);
    check_sample("sm_100a", "nvfp4-packed", 1);
    setenv("JIT_GEMM_SWEEP_CANDIDATE", "128x192.*interleave-a", 1);
    check_sample("sm_100a", "w4a4-mx$", 1);
    check_sample("sm_103", "w4a4-nv$", 1);
    unsetenv("JIT_GEMM_SWEEP_CANDIDATE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instruction_descriptors),
        cmocka_unit_test(shared_memory_descriptors),
        cmocka_unit_test(a_covering_set_has_the_tensor_instructions_and_no_spills),
    };
    return RUN_TESTS(tests);
}
