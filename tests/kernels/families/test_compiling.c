/* The matrix of compilers: with each NVRTC that we support, the cost model's first pick for each
 * operation compiles, with no spill and no serialised instruction. */
#include "jit/api/context.h"
#include "jit/kernels/listing.h"
#include "tests/harness/picks.h"
#include "tests/harness/rig.h"

static const char *const operations[] = {
    "bf16-nt",
    "f16-tn",
    "bias-gelu",
    "unaligned-a-nt",
    "batch-invariant",
    "tf32-nt",
    "f32-nn",
    "f64-tn-batch",
    "fp8-row",
    "fp8-block",
    "w8a16-group32-zero",
    "w4a16-packed",
    "nvfp4-packed",
    "int8-row",
    "quantised-w4a8-e4m3",
    "grouped-nt",
    "grouped-fp8-block",
    "grouped-w4a16-packed",
    "grouped-k-tn",
    "grouped-n-nn",
    "pointers-unaligned",
    "gather-experts",
};

/* Of nominal_sizes: a large product, and one with few rows. */
static const int usual_sizes[] = {0, 2};

static bool is_among_operations(int class)
{
    for (int i = 0; i < COUNT_OF(operations); i++)
        if (class_named(operations[i]) == &problem_classes[class])
            return true;
    return false;
}

static struct pick first_pick(const struct device_info *device, int class, int nominal)
{
    const struct problem problem = class_problem(&problem_classes[class], nominal_sizes[nominal]);
    struct candidates list;
    assert_ok(
        candidates_admit(&problem, device, &(struct admission){.named = ALL_FAMILIES}, &list));
    const struct pick pick = {class, nominal, list.items[0]};
    free(list.items);
    return pick;
}

/* With a `stride` of n, every nth. With JIT_GEMM_SWEEP_COUNT=all, every class at every size. */
static struct picks first_picks(const struct device_info *device, int stride)
{
    const bool takes_all = number_from_environment("JIT_GEMM_SWEEP_COUNT", 0) == INT32_MAX;
    struct picks picks = {
        .items = zeroed((size_t)problem_class_count * nominal_size_count, sizeof *picks.items)};
    for (int class = 0, turn = 0; class < problem_class_count; class ++)
        for (int i = 0; i < (takes_all ? nominal_size_count : COUNT_OF(usual_sizes)); i++)
            if (takes_all || (is_among_operations(class) && turn++ % stride == 0))
                picks.items[picks.count++] =
                    first_pick(device, class, takes_all ? i : usual_sizes[i]);
    return picks;
}

/* Prints each fault, and returns their number. */
static int count_faults(jit_gemm_context *context, const char *target, int stride)
{
    struct device_info device;
    assert_ok(target_device(target, &device));
    struct picks picks = first_picks(&device, stride);
    struct build *builds = zeroed((size_t)picks.count, sizeof *builds);
    picks_compile(context, &device, picks.items, picks.count, builds);
    int faults = 0;
    for (int i = 0; i < picks.count; i++) {
        const bool fails = builds[i].status != JIT_GEMM_OK;
        if (fails || program_spills(&builds[i].program)) {
            printf("%s, on %s: %s\n", pick_text(&picks.items[i]).text, target,
                   fails ? builds[i].message : "it spills, or is serialised");
            faults++;
        }
    }
    free(builds);
    free(picks.items);
    return faults;
}

/* `./dev test` installs them, and names each in a variable. */
static jit_gemm_context *context_with_nvrtc(const char *variable, const char *version)
{
    jit_gemm_options options = jit_gemm_options_init();
    options.cache_dir = "none";
    options.compiler = getenv(variable);
    if (!options.compiler)
        skip_test("the JIT_GEMM_TEST_NVRTC_* variables do not name this NVRTC");
    jit_gemm_context *context = context_with(&options);
    struct device_info device;
    const struct compiler_info *compiler;
    assert_ok(target_device("sm_80", &device));
    assert_ok(compiler_find(&context->compilers, &device, &compiler));
    assert_contains(compiler->identity, version);
    return context;
}

/* As nvdisasm shows them: 16 aligned bytes, which start with the opcode. Bit 109 keeps the turn. */
static void assert_promotion_yields(jit_gemm_context *context)
{
    struct device_info device;
    assert_ok(target_device("sm_90a", &device));
    const struct pick pick =
        first_pick(&device, (int)(class_named("fp8-block") - problem_classes), 0);
    struct build *build = zeroed(1, sizeof *build);
    picks_compile(context, &device, &pick, 1, build);
    assert_ok(build->status);
    const struct binary *binary = build->program.binaries[0];
    int all = 0, yielding = 0;
    for (size_t i = 0; i + 16 <= binary->code_size; i += 16) {
        const uint8_t *instruction = (const uint8_t *)binary->code + i;
        const bool is_ffma = instruction[0] == 0x23 && (instruction[1] & 0xf) == 0x2;
        all += is_ffma;
        yielding += is_ffma && !(instruction[109 / 8] >> 109 % 8 & 1);
    }
    free(build);
    assert_true(all >= 64);
    assert_in_range(yielding, all * 2 / 5, all * 3 / 5);
}

static void assert_picks_compile(const char *variable, const char *version)
{
    jit_gemm_context *context = context_with_nvrtc(variable, version);
    const int faults = count_faults(context, "sm_75", 6) + count_faults(context, "sm_80", 1) +
                       count_faults(context, "sm_89", 1) + count_faults(context, "sm_90a", 1);
    assert_promotion_yields(context);
    jit_gemm_context_destroy(context);
    assert_int_equal(faults, 0);
}

TEST(with_the_oldest_nvrtc)
{
    assert_picks_compile("JIT_GEMM_TEST_NVRTC_12", "nvrtc 12.4 ");
}

TEST(with_the_nvrtc_of_pytorch_2_10)
{
    assert_picks_compile("JIT_GEMM_TEST_NVRTC_12_8", "nvrtc 12.8 ");
}

TEST(with_nvrtc_13)
{
    assert_picks_compile("JIT_GEMM_TEST_NVRTC_13", "nvrtc 13.");
}

/* A candidate's kind has a bit for each of its traits. */
static void keep_new_traits(struct picks *picks)
{
    unsigned seen[32] = {0};
    int kept = 0;
    for (int i = 0; i < picks->count; i++) {
        const struct candidate *candidate = &picks->items[i].candidate;
        unsigned *of_family = &seen[__builtin_ctz(family_bit(candidate->family))];
        if (candidate_kind(candidate) & ~*of_family)
            picks->items[kept++] = picks->items[i];
        *of_family |= candidate_kind(candidate);
    }
    picks->count = kept;
}

/* Its front end crashes on some C++ that 13 accepts, and first picks reach only part of ours. */
TEST(the_oldest_nvrtc_compiles_every_trait_of_every_family_on_hopper)
{
    jit_gemm_context *context = context_with_nvrtc("JIT_GEMM_TEST_NVRTC_12", "nvrtc 12.4 ");
    struct device_info device;
    assert_ok(target_device("sm_90a", &device));
    struct picks picks = picks_choose(&device, 600);
    keep_new_traits(&picks);
    struct build *builds = zeroed((size_t)picks.count, sizeof *builds);
    picks_compile(context, &device, picks.items, picks.count, builds);
    for (int i = 0; i < picks.count; i++)
        if (builds[i].status != JIT_GEMM_OK)
            fail_test("%s: %s", pick_text(&picks.items[i]).text, builds[i].message);
    free(builds);
    free(picks.items);
    jit_gemm_context_destroy(context);
}

TEST(a_sample_compiles_for_every_other_card)
{
    static const char *const cards[] = {"sm_75",  "sm_86",  "sm_87",  "sm_100a",
                                        "sm_103", "sm_110", "sm_120", "sm_121"};
    jit_gemm_context *context = context_with_nvrtc("JIT_GEMM_TEST_NVRTC_13", "nvrtc 13.");
    int faults = 0;
    for (int i = 0; i < COUNT_OF(cards); i++)
        faults += count_faults(context, cards[i], 7 + i % 3 * 2);
    jit_gemm_context_destroy(context);
    assert_int_equal(faults, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_the_oldest_nvrtc),
        cmocka_unit_test(with_the_nvrtc_of_pytorch_2_10),
        cmocka_unit_test(with_nvrtc_13),
        cmocka_unit_test(the_oldest_nvrtc_compiles_every_trait_of_every_family_on_hopper),
        cmocka_unit_test(a_sample_compiles_for_every_other_card),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
