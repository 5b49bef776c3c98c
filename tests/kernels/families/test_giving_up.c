/* A mistake in tcgen05 must cost the tuner a moment, and not hang the card. These run on the host,
 * whose compiler a script can stand in for. */
#include "jit/kernels/listing.h"
#include "jit/run/compile.h"
#include "jit/tune/tuner.h"
#include "tests/harness/force.h"
#include "tests/harness/picks.h"

#include <math.h>

#define HANGS_AT_THE_END "s/stage = 0; stage < STAGES;/stage = 0; stage <= STAGES;/"

static struct transcript transcript;

static void assert_tuner_takes(const char *family, const char *class, const char *edit)
{
    const struct path compiler = editing_compiler(edit);
    jit_gemm_options options = rig_options();
    options.backend = "host";
    options.families = strcmp(family, "tcgen05") == 0 ? "tcgen05" : "tcgen05,mma";
    options.compiler = compiler.text;
    options.on_miss = JIT_GEMM_ON_MISS_TUNE;
    options.tune_seconds = 600;
    transcribe(&options, JIT_GEMM_LOG_INFO, &transcript);
    jit_gemm_context *context = context_with(&options);

    jit_gemm_args shape = class_shape(class_named(class), (struct sizes){128, 64, 128}, 0);
    shape.workspace_limit = JIT_GEMM_NO_WORKSPACE;
    struct product *product = product_create_in(context, &shape, &small_integers, 1);
    assert_computes(product, context);
    const jit_gemm_choice choice = choice_for(context, &product->args);
    assert_contains(choice.name, family);
    assert_true(choice.tuned_here);
    product_destroy(product);
    jit_gemm_context_destroy(context);
}

/* The emulator would refuse a launch that hung, or that ended with work in flight. */
static void assert_gave_up(void)
{
    assert_contains(transcript.text, "since one of its family failed or gave up waiting");
    assert_contains(transcript.text, "which gave a wrong result");
    assert_null(strstr(transcript.text, "of block"));
}

TEST(a_sound_kernel_passes_both_checks)
{
    assert_tuner_takes("tcgen05", "bf16-nt", "");
    assert_null(strstr(transcript.text, "rejected"));
}

TEST(a_kernel_that_would_hang_gives_way_to_mma)
{
    assert_tuner_takes("mma ", "grouped-nt", "s/buffer.phase ^ 1/buffer.phase/");
    assert_gave_up();
}

TEST(so_does_one_that_would_hang_only_after_writing_all_of_d)
{
    assert_tuner_takes("mma ", "bf16-nt", HANGS_AT_THE_END);
    assert_gave_up();
}

static struct candidate candidate_with(const char *words, const struct problem *problem,
                                       const struct device *device)
{
    struct candidates list;
    assert_ok(candidates_list(problem, &device->info, family_bit(&tcgen05_family), &list));
    int i = 0;
    while (!strstr(candidate_name(&list.items[i]).text, words))
        assert_true(++i < list.count);
    const struct candidate found = list.items[i];
    free(list.items);
    return found;
}

/* Two of these store no D, so the kernel must spoil something else. */
TEST(so_does_one_that_runs_an_epilogue)
{
    const struct path compiler = editing_compiler(HANGS_AT_THE_END);
    jit_gemm_options options = rig_options();
    options.backend = "host";
    options.families = "tcgen05";
    options.compiler = compiler.text;
    transcribe(&options, JIT_GEMM_LOG_INFO, &transcript);
    jit_gemm_context *context = context_with(&options);
    struct entered entered = enter_device(context);

    static const char *const epilogues[] = {"i: i64[m,1]; i = row_argmax(acc)",
                                            "y: u8[m,n]; y = abs(acc) / 1000", "d = acc"};
    for (int i = 0; i < COUNT_OF(epilogues); i++) {
        const struct signature *signature;
        assert_ok(signature_parse(epilogues[i], &signature));
        jit_gemm_args shape = class_shape(class_named("bf16-nt"), (struct sizes){128, 64, 128}, 0);
        shape.epilogue = &signature->program;
        shape.operands = signature->examples;
        const struct problem problem = shape_problem(&shape);
        struct build build = {.candidate = candidate_with("strips", &problem, entered.device)};
        struct trial trial;
        assert_ok(
            builds_compile(&context->compilers, &entered.device->info, &problem, &build, 1, NULL));
        assert_ok(
            trials_run(&context->tuning, entered.device, &problem, &build, 1, INFINITY, &trial));
        assert_false(trial.passed);
    }
    assert_contains(transcript.text, "which gave a wrong result");
    assert_null(strstr(transcript.text, "of block"));
    device_leave(entered.device, &entered.scope);
    jit_gemm_context_destroy(context);
}

/* The first candidate with `words` in its name, as it is first checked. It must end by itself, in
 * any order of its warps, and leave a wrong result. */
static void assert_gives_up(const char *class, const char *words, const char *edit)
{
    const struct path compiler = editing_compiler(edit);
    jit_gemm_options options = rig_options();
    options.backend = "host";
    options.compiler = compiler.text;
    jit_gemm_context *context = context_with(&options);
    struct entered entered = enter_device(context);

    const jit_gemm_args shape = class_shape(class_named(class), (struct sizes){264, 520, 136}, 0);
    const struct problem problem = shape_problem(&shape);
    struct candidate candidate = candidate_with(words, &problem, entered.device);
    candidate.tiling.gives_up = true;
    const struct program program = force_build(context, entered.device, &problem, &candidate);

    struct product *product = product_create_in(context, &shape, &small_integers, 1);
    for (int order = 0; order < 4; order++) {
        assert_int_equal(force_run(entered.device, &program, product), WRONG);
        if (strstr(product->complaint, "of block"))
            fail_test("%s, with %s: %s", words, edit, product->complaint);
    }
    product_destroy(product);
    device_leave(entered.device, &entered.scope);
    jit_gemm_context_destroy(context);
}

TEST(clusters_give_up_too)
{
    assert_gives_up("bf16-nt", "cluster2x1x1", "s/tell_leader(at.full());//");
    assert_gives_up("bias-relu", "cluster2x2x1",
                    "s/(next.full(), ANSWER_BYTES)/(next.full(), 32)/");
    /* One warp of writers alone is late, and the others must not wait for it at the next tile. */
    assert_gives_up(
        "bias-relu", "cluster2x2x1",
        "s/for_cluster(next.full(),/for_cluster(next.full() + 8 * (threadIdx.x < 32),/");
}

TEST(so_do_writers_that_promote_or_convert)
{
    assert_gives_up("fp8-block", "cluster2x1x1", "s/WRITERS_SCALE \\* WRITERS/WRITERS + 1/");
    assert_gives_up("w4a16", "cluster2x1x1", "s/tell_leader(buffer.full());//");
}

TEST(so_does_the_unaligned_loader)
{
    assert_gives_up("grouped-n-nn", "cluster2x1x1", "s/HAS_UNALIGNED \\* 4/5/");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_kernel_passes_both_checks),
        cmocka_unit_test(a_kernel_that_would_hang_gives_way_to_mma),
        cmocka_unit_test(so_does_one_that_would_hang_only_after_writing_all_of_d),
        cmocka_unit_test(so_does_one_that_runs_an_epilogue),
        cmocka_unit_test(clusters_give_up_too),
        cmocka_unit_test(so_do_writers_that_promote_or_convert),
        cmocka_unit_test(so_does_the_unaligned_loader),
    };
    return RUN_TESTS(tests);
}
