/* Models' configs. tests/python/test_recorded.py compares them with the models themselves. */
#include "jit/base/util.h"
#include "tests/tools/reading.h"
#include "tests/tools/testing.h"

#include <stdio.h>

#define LLAMA                                                                               \
    "\"model_type\": \"llama\", \"torch_dtype\": \"bfloat16\", \"num_hidden_layers\": 32, " \
    "\"hidden_size\": 4096, \"intermediate_size\": 14336, \"num_attention_heads\": 32, "    \
    "\"num_key_value_heads\": 8, \"vocab_size\": 128256"

/* Later members replace Llama 3 8B's. Apostrophes stand for quotes. */
static const char *llama_with(const char *members, struct model_options options)
{
    char text[2048];
    snprintf(text, sizeof text, "{" LLAMA "%s%s}", *members ? ", " : "", members);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    if (!options.tokens.last)
        options.tokens = (struct interval){1, 8192};
    return printed("config.json", text, options);
}

static const char *quantised(const char *members, int ranks)
{
    char text[1024];
    snprintf(text, sizeof text, "'quantization_config': {%s}", members);
    return llama_with(text, (struct model_options){.ranks = ranks});
}

static void each_distinct_layer_is_a_row(void **state)
{
    (void)state;
    assert_string_equal(llama_with("", (struct model_options){0}),
                        "m,n,k,dtype,layout\n1..8192,4096,4096,bf16,nt\n1..8192,1024,4096,bf16,nt\n"
                        "1..8192,14336,4096,bf16,nt\n1..8192,4096,14336,bf16,nt\n"
                        "1..8192,128256,4096,bf16,nt\n");
    assert_string_equal(
        llama_with("'attention_bias': true",
                   (struct model_options){.tokens = {64, 64}, .ranks = 4, .dtype = JIT_GEMM_F16}),
        "m,n,k,dtype,layout,bias\n64,1024,4096,f16,nt,1\n64,256,4096,f16,nt,1\n64,4096,1024,f16,nt,"
        "\n"
        "64,3584,4096,f16,nt,\n64,4096,3584,f16,nt,\n1..64,32064,4096,f16,nt,\n");
}

static void a_config_may_be_saved_as_any_text(void **state)
{
    (void)state;
    const struct model_options options = {.tokens = {1, 2}};
    assert_contains(printed("c", "\xef\xbb\xbf\r\n{\r\n\t" LLAMA "\r\n}\r\n", options),
                    "1..2,128256,4096");
    assert_contains(printed("c", "{\n" LLAMA ",\n}\n", options),
                    "c: line 3: the JSON is malformed");
    assert_contains(printed("c", "{\"bits\": 4}", options), "has no model_type");
    assert_contains(printed("c", "{" LLAMA "}", (struct model_options){0}), "needs --tokens");
}

static void a_model_that_is_not_known_is_refused_by_name(void **state)
{
    (void)state;
    static const struct {
        const char *members, *error;
        int ranks;
    } cases[] = {
        {"'model_type': 'mamba'", "the architecture \"mamba\" is not one of deepseek_v3,", 1},
        {"'architectures': ['LlamaForTokenClassification']", "\"LlamaForTokenClassification\"", 1},
        {"'model_type': 'mixtral'", "the config has no num_local_experts", 1},
        {"'hidden_size': '4096'", "hidden_size must be a whole number", 1},
        {"'hidden_size': 1e12", "hidden_size must be a whole number", 1},
        {"'intermediate_size': null", "intermediate_size must be from 1", 1},
        {"'num_attention_heads': 0", "num_attention_heads must not be 0", 1},
        {"'head_dim': 2e9, 'num_attention_heads': 2e9", "over the limit of 2^40", 1},
        {"'num_hidden_layers': 2000", "over the limit of 1024 layers", 1},
        {"'torch_dtype': null", "give the model's with --dtype", 1},
        {"'dtype': 'float64'", "dtype is \"float64\"", 1},
        {"", "num_key_value_heads is 8, which does not divide among 16 ranks", 16},
        {"'vocab_size': 32001", "lm_head: its 32001 outputs do not divide among 2 ranks", 2},
        {"'model_type': 'gpt2'", "no tensor parallelism for gpt2", 2},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(
            llama_with(cases[i].members, (struct model_options){.ranks = cases[i].ranks}),
            cases[i].error);
}

#define GPTQ "'quant_method': 'gptq', 'bits': 4"
#define COMPRESSED(format, group)                                    \
    "'quant_method': 'compressed-tensors', 'format': '" format "', " \
    "'config_groups': {'g': {'targets': ['Linear'], " group "}}"
#define FP4 "'weights': {'type': 'float', 'num_bits': 4, 'group_size': "
#define INT4 "'weights': {'num_bits': 4, 'type': 'int', 'strategy': 'group', 'group_size': 128}"

static void a_format_that_is_not_served_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"'quant_method': 'hqq'", "quant_method is \"hqq\""},
        {"'quant_method': 'quark'", "quant_method is \"quark\""},
        {"'load_in_4bit': true", "quant_method is missing"},
        {"'quant_method': 'gptq', 'bits': 3", "bits is 3"},
        {GPTQ ", 'group_size': 24", "group_size is 24"},
        {"'quant_method': 'bitsandbytes', 'load_in_4bit': true", "bnb_4bit_quant_type is missing"},
        {"'quant_method': 'modelopt', 'quant_algo': 'W4A8_AWQ'", "quant_algo is"},
        {GPTQ ", 'checkpoint_format': 'marlin'", "checkpoint_format is \"marlin\""},
        {GPTQ ", 'dynamic': {'-:.*mlp': {}}", "dynamic is"},
        {"'quant_method': 'awq', 'version': 'GEMV'", "version is \"GEMV\""},
        {GPTQ ", 'modules_in_block_to_quantize': [['q']]", "names none of the model's layers"},
        {"'quant_method': 'awq', 'bits': 8", "bits is 8"},
        {"'quant_method': 'fp8', 'weight_block_size': [64, 64]", "weight_block_size is [64, 64]"},
        {"'quant_method': 'fp8', 'ignored_layers': ['layers.0*']", "has a wildcard"},
        {COMPRESSED("nvfp4-pack-quantized", INT4), "format is \"nvfp4-pack-quantized\""},
        {COMPRESSED("int-quantized", INT4), "format is \"int-quantized\""},
        {COMPRESSED("pack-quantized", INT4) ", 'sparsity_config': {'format': 'sparse-24-bitmask'}",
         "\"sparse-24-bitmask\""},
        {COMPRESSED("pack-quantized", INT4) ", 'ignore': ['re:(?!a)']", "the pattern \"(?!a)\""},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(quantised(cases[i][0], 1), cases[i][1]);
    assert_contains(
        llama_with("'quantization_config': {" GPTQ "}", (struct model_options){.quantise = "int8"}),
        "quantised already");
    assert_contains(quantised("'quant_method': 'jitgemm'", 1), "plain model's config");
}

static void ranks_need_whole_groups_in_order(void **state)
{
    (void)state;
    assert_contains(quantised(GPTQ, 8),
                    "\n1..8192,4096,1792,bf16,,u4,interleaved_1,,,f16,1,128,f16,\n");
    assert_contains(quantised(GPTQ ", 'desc_act': true", 1), "gather_k");
    assert_contains(quantised(GPTQ ", 'desc_act': true", 2), "o_proj: act-order");
    assert_contains(llama_with("'intermediate_size': 11008, 'quantization_config': {" GPTQ "}",
                               (struct model_options){.ranks = 4}),
                    "down_proj: its 11008 inputs do not divide among 4 ranks, in multiples of 128");
}

static void four_bit_formats_have_their_own_scales(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"'quant_method': 'modelopt', 'quant_algo': 'NVFP4'",
         ",e2m1,interleaved_1,,,f32,e4m3,1,16"},
        {COMPRESSED("nvfp4-pack-quantized", FP4 "16}"), ",e2m1,interleaved_1,,,f32,e4m3,1,16"},
        {COMPRESSED("mxfp4-pack-quantized", FP4 "32}"), ",e2m1,interleaved_1,,,e8m0,1,32"},
        {"'quant_method': 'bitsandbytes', 'load_in_4bit': true, 'bnb_4bit_quant_type': 'nf4'",
         ",nf4,interleaved_1,,f32,1,64"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(quantised(cases[i][0], 1), cases[i][1]);
    assert_contains(
        llama_with("'model_type': 'mixtral', 'num_local_experts': 8, 'num_experts_per_tok': 2, "
                   "'quantization_config': {'quant_method': 'mxfp4'}",
                   (struct model_options){0}),
        "e8m0,1,32");
}

static void lists_of_modules_say_which_layers_stay_plain(void **state)
{
    (void)state;
    static const char plain_down[] = "1..8192,4096,14336,bf16,nt,";
    static const char packed_down[] = "1..8192,4096,14336,bf16,,";
    static const struct {
        const char *members;
        bool has_plain, has_packed;
    } cases[] = {
        {GPTQ ", 'modules_to_not_convert': ['down', 'proj', 'layers.32']", false, true},
        {GPTQ ", 'modules_to_not_convert': ['mlp']", true, false},
        {GPTQ ", 'modules_to_not_convert': ['model.layers.31.mlp.down_proj']", true, true},
        {GPTQ ", 'modules_in_block_to_quantize': [['self_attn.q_proj'], ['mlp.up_proj']]", true,
         false},
        {COMPRESSED("pack-quantized", INT4) ", 'ignore': ['re:.*\\\\.\\\\d+\\\\.mlp.*']", true,
         false},
        {COMPRESSED("pack-quantized", INT4) ", 'ignore': ['re:mlp', 're:.*(down|head)$']", false,
         true},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = quantised(cases[i].members, 1);
        assert_int_equal(strstr(text, plain_down) != NULL, cases[i].has_plain);
        assert_int_equal(strstr(text, packed_down) != NULL, cases[i].has_packed);
    }
    assert_contains(quantised(GPTQ, 1), "1..8192,128256,4096,bf16,nt,");
    assert_contains(quantised(GPTQ ", 'lm_head': true", 1), "1..8192,128256,4096,bf16,u4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_distinct_layer_is_a_row),
        cmocka_unit_test(a_config_may_be_saved_as_any_text),
        cmocka_unit_test(a_model_that_is_not_known_is_refused_by_name),
        cmocka_unit_test(a_format_that_is_not_served_is_refused_by_name),
        cmocka_unit_test(ranks_need_whole_groups_in_order),
        cmocka_unit_test(four_bit_formats_have_their_own_scales),
        cmocka_unit_test(lists_of_modules_say_which_layers_stay_plain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
