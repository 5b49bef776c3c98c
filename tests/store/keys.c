/* Keys and buckets. Every cache and bundle depends on them, so the pinned values never change. */
#include "jit/store/binary.h"
#include "tests/harness/classes.h"
#include "tests/harness/force.h"

static struct problem_text key_of(const jit_gemm_args *shape)
{
    const struct problem problem = shape_problem(shape);
    return problem_key(&problem, "sm_90a", "");
}

TEST(bucket_edges_are_pinned)
{
    static const int64_t tops[] = {1,    2,    4,    8,    16,   32,   48,    64,
                                   96,   128,  192,  256,  384,  512,  768,   1024,
                                   1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384};
    int64_t bottom = 1;
    for (int i = 0; i < COUNT_OF(tops); bottom = tops[i++] + 1) {
        for (int64_t size = bottom; size <= tops[i]; size++) {
            assert_int_equal(bucket_top(size), tops[i]);
            assert_int_equal(bucket_bottom(size), bottom);
        }
    }
    assert_int_equal(bucket_top((INT64_C(1) << 40) + 1), INT64_C(3) << 39);
}

TEST(plan_keys_are_pinned)
{
    jit_gemm_args shape = jit_gemm_init(100, 4096, 14336, JIT_GEMM_BF16);
    shape.b.layout = JIT_GEMM_COL_MAJOR;
    assert_string_equal(key_of(&shape).text, "plan target=sm_90a m=128 n=4096 k=14336 a_dtype=bf16 "
                                             "b_dtype=bf16 b_layout=col d_dtype=bf16");
    assert_string_equal(digest_text(digest_of_key(key_of(&shape).text)).hex,
                        "fe69c091a099d3987d58b158528a32e7");

    shape = jit_gemm_init(9, 11, 33, JIT_GEMM_F32);
    shape.batch = 3;
    shape.a.layout = shape.c.layout = shape.d.layout = JIT_GEMM_COL_MAJOR;
    shape.beta = 2;
    shape.c.dtype = JIT_GEMM_F32;
    shape.bias = (jit_gemm_vector){.dtype = JIT_GEMM_F16, .axis = JIT_GEMM_PER_ROW};
    shape.activation = JIT_GEMM_GELU_TANH;
    shape.flags = JIT_GEMM_ALLOW_TF32 | JIT_GEMM_CONSTANT_B;
    shape.varying = JIT_GEMM_VARY_K;
    shape.max_multiprocessors = 7;
    shape.workspace_limit = 4096;
    assert_string_equal(
        key_of(&shape).text,
        "plan target=sm_90a m=9 n=11 k=48 batch=4 a_dtype=f32 a_layout=col a_unaligned=1 "
        "b_dtype=f32 b_unaligned=1 b_constant=1 c_dtype=f32 c_layout=col c_unaligned=1 "
        "d_dtype=f32 d_layout=col d_unaligned=1 bias_dtype=f16 bias_axis=row activation=gelu_tanh "
        "tf32=1 varying=k max_multiprocessors=7 workspace_limit=4096");
}

TEST(quantised_keys_are_pinned)
{
    const struct sizes sizes = {16, 256, 512};
    jit_gemm_args shape = class_shape(class_named("fp8-block-nn-fast"), sizes, 0);
    assert_string_equal(key_of(&shape).text,
                        "plan target=sm_90a m=16 n=256 k=512 a_dtype=e4m3 b_dtype=e4m3 d_dtype=f32 "
                        "scale_a_dtype=f32 scale_a_block=1 scale_a_block_k=128 scale_b_dtype=f32 "
                        "scale_b_block=128 scale_b_block_k=128 fast_accumulation=1");
    shape = class_shape(class_named("w4a16-gptq"), sizes, 0);
    assert_string_equal(key_of(&shape).text,
                        "plan target=sm_90a m=16 n=256 k=512 a_dtype=f16 b_dtype=u4 b_layout=gptq "
                        "d_dtype=f16 scale_b_dtype=f16 scale_b_block=1 scale_b_block_k=128 "
                        "zero_b_dtype=f16 zero_b_block=1 zero_b_block_k=128");
}

TEST(grouped_keys_are_pinned)
{
    jit_gemm_args shape = jit_gemm_init(8192, 256, 512, JIT_GEMM_BF16);
    shape.groups = (jit_gemm_groups){NULL, 60, JIT_GEMM_RAGGED_M, .expected = 100};
    assert_string_equal(key_of(&shape).text, "plan target=sm_90a m=128 n=256 k=512 batch=64 "
                                             "a_dtype=bf16 b_dtype=bf16 d_dtype=bf16 ragged=m");
    /* Groups start anywhere in A's rows, however aligned those are. */
    shape.groups = (jit_gemm_groups){NULL, 8, JIT_GEMM_RAGGED_K, .expected = 1000};
    assert_string_equal(key_of(&shape).text,
                        "plan target=sm_90a m=8192 n=256 k=512 batch=8 a_dtype=bf16 a_unaligned=1 "
                        "b_dtype=bf16 d_dtype=bf16 varying=k ragged=k");
}

TEST(every_field_of_a_problem_reaches_its_key)
{
    const jit_gemm_args shape = jit_gemm_init(64, 64, 64, JIT_GEMM_F32);
    const struct problem plain = shape_problem(&shape);
    const struct problem_text plain_key = key_of(&shape);
    const struct signature *epilogue;
    assert_ok(signature_parse("d = acc", &epilogue));
    for (int i = 0; i < problem_field_count; i++) {
        struct problem changed = plain;
        const struct problem_field *field = &problem_fields[i];
        problem_set(&changed, field,
                    field_is_epilogue(field) ? (intptr_t)epilogue : problem_get(&plain, field) + 1);
        assert_string_not_equal(problem_key(&changed, "sm_90a", "").text, plain_key.text);
    }
    /* Only B can be constant, and no call is swapped, so four members have no row. */
    assert_int_equal(problem_field_count + 4, sizeof(struct problem) / sizeof(int64_t));
    assert_string_not_equal(problem_key(&plain, "sm_80", "").text, plain_key.text);
    assert_contains(problem_key(&plain, "sm_90a", family_names(1U << (family_count - 1)).text).text,
                    " families=portable");
}

/* So each key that 0.1.0 could store stays as it was. */
TEST(the_longest_key_is_whole)
{
    enum { FIELDS_OF_0_1_0 = 36 };
    assert_string_equal(problem_fields[FIELDS_OF_0_1_0 - 1].name, "ragged");
    struct problem longest = {0};
    for (int i = 0; i < FIELDS_OF_0_1_0; i++) {
        const char *const *words = problem_fields[i].words;
        int64_t value = words ? 1 : INT64_C(1) << 60;
        for (int word = 2; words && words[word]; word++)
            value = strlen(words[word]) > strlen(words[value]) ? word : value;
        problem_set(&longest, &problem_fields[i], value);
    }
    const struct problem_text key =
        problem_key(&longest, "sm_100a", family_names(~(1U << 31)).text);
    assert_in_range(strlen(key.text), 1, sizeof key.text - 2);
    assert_contains(key.text, " families=");
}

/* With names of families that bring the key to `length` bytes, of which the last is `last`. */
static struct problem_text key_of_length(const struct problem *problem, size_t length, char last)
{
    char names[4096] = {0};
    const size_t count = length + 1 - strlen(problem_key(problem, "sm_90a", "x").text);
    memset(names, 'x', count - 1);
    names[count - 1] = last;
    return problem_key(problem, "sm_90a", names);
}

TEST(a_key_that_does_not_fit_is_a_digest_of_all_of_it)
{
    const jit_gemm_args shape = jit_gemm_init(64, 64, 64, JIT_GEMM_F32);
    const struct problem problem = shape_problem(&shape);
    const struct problem_text whole = key_of_length(&problem, 1279, 'y');
    assert_int_equal(strlen(whole.text), 1279);
    assert_int_equal(whole.text[1278], 'y');
    assert_string_equal(key_of_length(&problem, 1280, 'y').text,
                        "plan target=sm_90a digest=b9cb6abf8d988e75ff031a949975d82e");

    struct problem other = problem;
    other.n = 65;
    static const size_t lengths[] = {1280, 1281, 4000};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        const struct problem_text key = key_of_length(&problem, lengths[i], 'y');
        assert_string_not_equal(key.text, key_of_length(&problem, lengths[i], 'z').text);
        assert_string_not_equal(key.text, key_of_length(&problem, lengths[i] + 1, 'y').text);
        assert_string_not_equal(key.text, key_of_length(&other, lengths[i], 'y').text);
    }
}

TEST(what_only_matters_at_run_time_does_not)
{
    const jit_gemm_args plain = jit_gemm_init(100, 64, 64, JIT_GEMM_F16);
    jit_gemm_args shape;
    memset(&shape, 0xa5, sizeof shape); /* which stays in any padding */
    shape.size = sizeof shape;
    shape.m = 97;
    shape.n = shape.k = 64;
    shape.batch = 1;
    shape.a = shape.b = shape.d = plain.a;
    shape.a.ld = 1024;
    shape.b.data = (const void *)16;
    shape.d.batch_stride = 12345;
    shape.alpha = -3;
    shape.beta = 0; /* so C, which is garbage, is not looked at */
    shape.bias.data = NULL;
    shape.bias.dtype = JIT_GEMM_NONE;
    shape.scale_a.data = shape.scale_b.data = shape.zero_b.data = NULL;
    shape.scale_a.dtype = shape.scale_b.dtype = shape.zero_b.dtype = JIT_GEMM_NONE;
    shape.groups = plain.groups;
    shape.device_alpha = shape.device_beta = plain.device_alpha;
    shape.pointer_arrays.a = shape.pointer_arrays.b = shape.pointer_arrays.d =
        JIT_GEMM_POINTERS_NONE;
    shape.epilogue = NULL;
    shape.gather = shape.scatter = shape.gather_k = plain.gather;
    shape.quantise_a = plain.quantise_a;
    shape.activation = JIT_GEMM_IDENTITY;
    shape.flags = JIT_GEMM_ALLOW_TF32 | JIT_GEMM_FAST_ACCUMULATION;
    shape.varying = JIT_GEMM_VARY_M;
    shape.max_multiprocessors = 0;
    shape.workspace = NULL;
    shape.workspace_size = shape.workspace_limit = 0;
    assert_string_equal(key_of(&shape).text, key_of(&plain).text);
}

TEST(a_problems_example_has_that_problem)
{
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        const struct sizes sizes = {random_between(&seed, 1, 20), random_between(&seed, 1, 20),
                                    random_between(&seed, 0, 20)};
        const jit_gemm_args shape = class_shape(&problem_classes[i % problem_class_count], sizes,
                                                (int)random_between(&seed, 0, 5));
        const struct problem problem = shape_problem(&shape);
        const jit_gemm_args example = problem_example(&problem);
        const struct problem again = shape_problem(&example);
        assert_string_equal(problem_text(&again).text, problem_text(&problem).text);

        const struct problem transposed = problem_transposed(&problem);
        const struct problem back = problem_transposed(&transposed);
        assert_memory_equal(&back, &problem, sizeof problem);
    }
}

/* Stored plans name these words by number, and stored kernels read them by place. */
TEST(argument_words_are_pinned)
{
    const int words[] = {WORD_OF(m),
                         WORD_OF(n),
                         WORD_OF(k),
                         WORD_OF(batch),
                         WORD_OF(alpha),
                         WORD_OF(beta),
                         WORD_OF(a),
                         WORD_OF(a.ld),
                         WORD_OF(a.batch_stride),
                         WORD_OF(b),
                         WORD_OF(c),
                         WORD_OF(d),
                         WORD_OF(bias),
                         WORD_OF(splits),
                         WORD_OF(split_k),
                         WORD_OF(scale_a),
                         WORD_OF(scale_a.stride),
                         WORD_OF(scale_a.k_stride),
                         WORD_OF(scale_a.batch_stride),
                         WORD_OF(scale_b),
                         WORD_OF(zero),
                         WORD_OF(offsets),
                         WORD_OF(arrays),
                         WORD_OF(arrays[1].row_stride),
                         WORD_OF(device_alpha),
                         WORD_OF(device_beta),
                         WORD_OF(gather),
                         WORD_OF(scatter_rows),
                         WORD_OF(gather_k)};
    const int pinned[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,   12,  15,  18,  21, 22,
                          23, 24, 25, 26, 27, 31, 35, 36, 41, 100, 101, 102, 105, 106};
    assert_memory_equal(words, pinned, sizeof pinned);
}

TEST(binary_keys_follow_source_target_and_compiler)
{
    const struct binary_key key = binary_key("", "sm_90a", "nvrtc 13.0");
    assert_string_equal(key.text, "binary target=sm_90a source=99aa06d3014798d86001c324468d497f "
                                  "compiler=nvrtc 13.0");
    assert_string_not_equal(binary_key(" ", "sm_90a", "nvrtc 13.0").text, key.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bucket_edges_are_pinned),
        cmocka_unit_test(plan_keys_are_pinned),
        cmocka_unit_test(quantised_keys_are_pinned),
        cmocka_unit_test(grouped_keys_are_pinned),
        cmocka_unit_test(every_field_of_a_problem_reaches_its_key),
        cmocka_unit_test(the_longest_key_is_whole),
        cmocka_unit_test(a_key_that_does_not_fit_is_a_digest_of_all_of_it),
        cmocka_unit_test(what_only_matters_at_run_time_does_not),
        cmocka_unit_test(a_problems_example_has_that_problem),
        cmocka_unit_test(argument_words_are_pinned),
        cmocka_unit_test(binary_keys_follow_source_target_and_compiler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
