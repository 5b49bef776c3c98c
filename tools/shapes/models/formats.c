#include "tools/shapes/models/formats.h"

#include "jit/base/error.h"
#include "jit/base/util.h"
#include "jit/problem/weights.h"
#include "tools/shapes/cells.h"
#include "tools/shapes/models/config.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const struct blocks per_tensor = {0, 0}, per_line = {1, 0}, per_block = {128, 128};

static bool is_set(const json_t *value)
{
    return value && !json_is_null(value) && !json_is_false(value) &&
           !(json_is_object(value) && json_object_size(value) == 0);
}

static double number_or(const json_t *object, const char *key, double fallback)
{
    const json_t *value = json_object_get(object, key);
    return is_set(value) ? json_number_value(value) : fallback;
}

static jit_gemm_status refuse(const json_t *object, const char *key, const char *supported)
{
    char *value = json_dumps(json_object_get(object, key), JSON_ENCODE_ANY);
    error_set("%s is %s, but jitgemm serves only %s", key,
              value ? excerpt_of(value).text : "missing", supported);
    free(value);
    return JIT_GEMM_UNSUPPORTED;
}

/* The member must be one of the words, or be absent. */
static jit_gemm_status require_word(const json_t *object, const char *key, const char *words)
{
    if (is_set(json_object_get(object, key)) && !is_among(json_text_or(object, key, ""), words))
        return refuse(object, key, words);
    return JIT_GEMM_OK;
}

static jit_gemm_status require_128_by_128(const json_t *object, const char *key)
{
    const json_t *sizes = json_object_get(object, key);
    if (json_array_size(sizes) != 2 || json_number_value(json_array_get(sizes, 0)) != 128 ||
        json_number_value(json_array_get(sizes, 1)) != 128)
        return refuse(object, key, "[128, 128]");
    return JIT_GEMM_OK;
}

static jit_gemm_status read_codes(const json_t *object, const char *key, struct scheme *scheme)
{
    const double bits = number_or(object, key, scheme->stored == JIT_GEMM_AWQ ? 4 : 0);
    if (bits != 4 && (bits != 8 || scheme->stored == JIT_GEMM_AWQ))
        return refuse(object, key, scheme->stored == JIT_GEMM_AWQ ? "4" : "4 and 8");
    scheme->weights = bits == 4 ? JIT_GEMM_U4 : JIT_GEMM_U8;
    scheme->has_zeros = true; /* a symmetric code's is half its range */
    return JIT_GEMM_OK;
}

static jit_gemm_status read_group(const json_t *object, struct scheme *scheme)
{
    const double group = number_or(object, "group_size", 128);
    if (group != -1 &&
        !(fabs(group) < INT32_MAX && group == (int)group && is_weight_group((int)group)))
        return refuse(object, "group_size", "multiples of 16, and -1");
    scheme->of_weights = (struct blocks){1, group == -1 ? 0 : (int64_t)group};
    return JIT_GEMM_OK;
}

/* Activations keep their 16 bits, even where the checkpoint has scales for them. */
static void take_tabled(struct scheme *scheme, jit_gemm_dtype weights, jit_gemm_dtype scales,
                        int group)
{
    scheme->weights = weights;
    scheme->stored = JIT_GEMM_COL_MAJOR;
    scheme->scales = scales;
    scheme->of_weights = (struct blocks){1, group};
    scheme->has_tensor_scale = scales == JIT_GEMM_F8_E4M3;
}

/* Activations are scaled at each call, even where the checkpoint has scales for them. */
static void take_fp8(struct scheme *scheme, struct blocks blocks)
{
    scheme->weights = JIT_GEMM_F8_E4M3;
    scheme->scales = JIT_GEMM_F32;
    scheme->of_weights = blocks;
}

/* ---- Formats with one scheme ---- */

/* Their tools never quantise the head unless asked to, nor a gate that has a single output. */
static jit_gemm_status read_modules(const json_t *config, struct format *format)
{
    struct scheme *scheme = &format->schemes[format->scheme_count++];
    const char *listed = "modules_in_block_to_quantize";
    TRY(is_set(json_object_get(config, listed)) ? names_add_listed(&scheme->targets, config, listed)
                                                : names_add(&scheme->targets, "Linear"));
    TRY(names_add(is_set(json_object_get(config, "lm_head")) ? &scheme->targets : &format->ignored,
                  "lm_head"));
    TRY(names_add(&format->ignored, "shared_expert_gate"));
    TRY(names_add_listed(&format->ignored, config, "ignored_layers"));
    return names_add_listed(&format->ignored, config, "modules_to_not_convert");
}

static jit_gemm_status read_gptq(const json_t *config, struct format *format)
{
    struct scheme *scheme = format->schemes;
    scheme->stored = JIT_GEMM_GPTQ;
    scheme->scales = JIT_GEMM_F16;
    scheme->is_permuted = is_set(json_object_get(config, "desc_act")) &&
                          !is_set(json_object_get(config, "static_groups"));
    TRY(require_word(config, "checkpoint_format", "gptq gptq_v2"));
    TRY(require_word(config, "format", "gptq gptq_v2"));
    TRY(require_word(config, "pack_dtype", "int32"));
    if (is_set(json_object_get(config, "dynamic")))
        return refuse(config, "dynamic", "GPTQ with the same settings in every layer");
    if (is_set(json_object_get(config, "is_marlin_format")))
        return refuse(config, "is_marlin_format", "GPTQ's own layout");
    TRY(read_codes(config, "bits", scheme));
    TRY(read_group(config, scheme));
    return read_modules(config, format);
}

static jit_gemm_status read_awq(const json_t *config, struct format *format)
{
    struct scheme *scheme = format->schemes;
    scheme->stored = JIT_GEMM_AWQ;
    scheme->scales = JIT_GEMM_F16;
    TRY(require_word(config, "version", "gemm"));
    TRY(require_word(config, "format", "gemm"));
    if (json_is_false(json_object_get(config, "zero_point")))
        return refuse(config, "zero_point", "AWQ with zero points");
    TRY(read_codes(config, "bits", scheme));
    TRY(read_group(config, scheme));
    return read_modules(config, format);
}

static jit_gemm_status read_fp8(const json_t *config, struct format *format)
{
    struct scheme *scheme = format->schemes;
    const bool has_blocks = is_set(json_object_get(config, "weight_block_size"));
    take_fp8(scheme, has_blocks ? per_block : per_tensor);
    TRY(require_word(config, "fmt", "e4m3"));
    TRY(require_word(config, "activation_scheme", has_blocks ? "dynamic" : "dynamic static"));
    if (has_blocks)
        TRY(require_128_by_128(config, "weight_block_size"));
    return read_modules(config, format);
}

static jit_gemm_status read_fbgemm_fp8(const json_t *config, struct format *format)
{
    take_fp8(format->schemes, per_line);
    return read_modules(config, format);
}

static jit_gemm_status read_mxfp4(const json_t *config, struct format *format)
{
    (void)config; /* which lists all but the experts as not converted */
    struct scheme *scheme = &format->schemes[format->scheme_count++];
    take_tabled(scheme, JIT_GEMM_F4_E2M1, JIT_GEMM_F8_E8M0, 32);
    scheme->is_stacked = true;
    return names_add(&scheme->targets, "experts");
}

static jit_gemm_status read_modelopt(const json_t *config, struct format *format)
{
    const char *algorithm = json_text_or(config, "quant_algo", "");
    if (is_among(algorithm, "FP8 fp8"))
        take_fp8(format->schemes, per_tensor);
    else if (is_among(algorithm, "NVFP4 nvfp4"))
        take_tabled(format->schemes, JIT_GEMM_F4_E2M1, JIT_GEMM_F8_E4M3, 16);
    else
        return refuse(config, "quant_algo", "NVFP4 and FP8");
    TRY(names_add_listed(&format->ignored, config, "ignore"));
    return read_modules(config, format);
}

/* It replaces only linear layers, which a model's experts are not. */
static jit_gemm_status read_bitsandbytes(const json_t *config, struct format *format)
{
    if (!is_set(json_object_get(config, "load_in_4bit")))
        return refuse(config, "load_in_4bit", "true");
    if (!is_among(json_text_or(config, "bnb_4bit_quant_type", ""), "nf4"))
        return refuse(config, "bnb_4bit_quant_type", "nf4");
    take_tabled(format->schemes, JIT_GEMM_NF4, JIT_GEMM_F32, 64);
    TRY(names_add(&format->ignored, "experts"));
    TRY(names_add_listed(&format->ignored, config, "llm_int8_skip_modules"));
    return read_modules(config, format);
}

/* ---- compressed-tensors ---- */

static jit_gemm_status read_fp8_blocks(const json_t *tensors, struct blocks *blocks)
{
    TRY(require_word(tensors, "strategy", "tensor channel group block"));
    if (number_or(tensors, "num_bits", 8) != 8)
        return refuse(tensors, "num_bits", "floats of 8 bits");
    const char *strategy = json_text_or(tensors, "strategy", "tensor");
    *blocks = is_among(strategy, "tensor") ? per_tensor : per_line;
    if (is_among(strategy, "group")) {
        *blocks = (struct blocks){1, 128};
        if (number_or(tensors, "group_size", 0) != 128)
            return refuse(tensors, "group_size", "128, for FP8");
    } else if (is_among(strategy, "block")) {
        *blocks = per_block;
        TRY(require_128_by_128(tensors, "block_structure"));
    }
    return JIT_GEMM_OK;
}

static jit_gemm_status read_config_group(const json_t *group, const char *layout,
                                         struct scheme *scheme)
{
    const json_t *weights = json_object_get(group, "weights");
    if (!json_is_object(weights))
        return refuse(group, "weights", "groups that quantise their weights");
    if (is_set(json_object_get(group, "output_activations")))
        return refuse(group, "output_activations", "null");
    layout = json_text_or(group, "format", layout);
    TRY(names_add_listed(&scheme->targets, group, "targets"));

    const bool is_float = is_among(json_text_or(weights, "type", "int"), "float");
    if (is_float && number_or(weights, "num_bits", 8) == 4) {
        const double size = number_or(weights, "group_size", 0);
        take_tabled(scheme, JIT_GEMM_F4_E2M1, size == 16 ? JIT_GEMM_F8_E4M3 : JIT_GEMM_F8_E8M0,
                    size == 16 ? 16 : 32);
        return size == 16 || size == 32 ? JIT_GEMM_OK
                                        : refuse(weights, "group_size", "16 and 32, for FP4");
    }
    if (is_float) {
        take_fp8(scheme, per_tensor);
        return read_fp8_blocks(weights, &scheme->of_weights);
    }
    const bool is_packed = is_among(layout, "pack-quantized");
    if (!is_packed && (!is_among(layout, "int-quantized naive-quantized") ||
                       number_or(weights, "num_bits", 0) != 8))
        return FAIL(JIT_GEMM_UNSUPPORTED,
                    "format is \"%s\", but jitgemm serves integers only as pack-quantized, or "
                    "with 8 bits as int-quantized",
                    excerpt_of(layout).text);
    scheme->stored = JIT_GEMM_COL_MAJOR;
    scheme->of_weights =
        is_among(json_text_or(weights, "strategy", ""), "tensor") ? per_tensor : per_line;
    scheme->is_permuted = json_is_true(json_object_get(weights, "actorder")) ||
                          is_among(json_text_or(weights, "actorder", ""), "group dynamic");
    TRY(require_word(weights, "strategy", is_packed ? "channel group" : "tensor channel group"));
    TRY(read_codes(weights, "num_bits", scheme));
    /* As from_checkpoint reads them: signed, or else transposed, which is GPTQ's layout. */
    scheme->has_zeros = json_is_false(json_object_get(weights, "symmetric"));
    if (scheme->has_zeros && is_packed)
        scheme->stored = JIT_GEMM_GPTQ;
    else
        scheme->weights = scheme->weights == JIT_GEMM_U4 ? JIT_GEMM_I4 : JIT_GEMM_I8;
    return is_set(json_object_get(weights, "group_size")) ? read_group(weights, scheme)
                                                          : JIT_GEMM_OK;
}

static jit_gemm_status read_compressed_tensors(const json_t *config, struct format *format)
{
    TRY(require_word(config, "format",
                     "pack-quantized int-quantized float-quantized naive-quantized mixed-precision "
                     "nvfp4-pack-quantized mxfp4-pack-quantized"));
    TRY(require_word(json_object_get(config, "sparsity_config"), "format", "dense"));
    if (is_set(json_object_get(config, "transform_config")))
        return refuse(config, "transform_config", "weights that need no transform");
    json_t *groups = json_object_get(config, "config_groups"), *group;
    if (json_object_size(groups) < 1 || json_object_size(groups) > FORMAT_MAX_SCHEMES)
        return FAIL(JIT_GEMM_UNSUPPORTED, "config_groups must have from 1 to %d groups",
                    FORMAT_MAX_SCHEMES);
    const char *name;
    json_object_foreach (groups, name, group)
        TRY(read_config_group(group, json_text_or(config, "format", ""),
                              &format->schemes[format->scheme_count++]));
    return names_add_listed(&format->ignored, config, "ignore");
}

/* ---- Any of them ---- */

static const struct {
    const char *method;
    jit_gemm_status (*read)(const json_t *config, struct format *format);
} methods[] = {
    {"gptq", read_gptq},
    {"awq", read_awq},
    {"fp8", read_fp8},
    {"fbgemm_fp8", read_fbgemm_fp8},
    {"compressed-tensors", read_compressed_tensors},
    {"mxfp4", read_mxfp4},
    {"modelopt", read_modelopt},
    {"bitsandbytes", read_bitsandbytes},
};

jit_gemm_status format_read(const json_t *quantization_config, struct format *format)
{
    const char *method = json_text_or(quantization_config, "quant_method", "");
    if (is_among(method, "jitgemm"))
        return FAIL(JIT_GEMM_UNSUPPORTED,
                    "jitgemm saved this model, and only its tensors tell the format: give the "
                    "plain model's config with --quantise, or record a run with JIT_GEMM_RECORD");
    char known[256] = "";
    for (int i = 0, used = 0; i < COUNT_OF(methods); i++) {
        if (is_among(method, methods[i].method))
            return methods[i].read(quantization_config, format);
        used += snprintf(known + used, sizeof known - (size_t)used, "%s%s", i ? ", " : "",
                         methods[i].method);
    }
    return refuse(quantization_config, "quant_method", known);
}

const char *const swap_names[] = {"int8",  "int4", "int4_128", "int4_64", "int4_32", "fp8", "mxfp4",
                                  "nvfp4", "nf4",  "nf4_128",  "nf4_64",  "nf4_32",  NULL};

jit_gemm_status format_of_swap(const char *name, struct format *format)
{
    struct scheme *scheme = &format->schemes[format->scheme_count++];
    const char *suffix = strchr(name, '_');
    const int group = suffix ? (int)strtol(suffix + 1, NULL, 10) : 0;
    if (is_among(name, "fp8")) {
        take_fp8(scheme, per_line);
    } else if (is_among(name, "mxfp4")) {
        take_tabled(scheme, JIT_GEMM_F4_E2M1, JIT_GEMM_F8_E8M0, 32);
    } else if (is_among(name, "nvfp4")) {
        take_tabled(scheme, JIT_GEMM_F4_E2M1, JIT_GEMM_F8_E4M3, 16);
    } else if (strstr(name, "nf4")) {
        take_tabled(scheme, JIT_GEMM_NF4, JIT_GEMM_NONE, group ? group : 64);
    } else {
        scheme->has_zeros = !is_among(name, "int8");
        scheme->weights = scheme->has_zeros ? JIT_GEMM_U4 : JIT_GEMM_I8;
        scheme->stored = JIT_GEMM_COL_MAJOR;
        scheme->of_weights = (struct blocks){1, group};
    }
    scheme->is_swapped = true;
    return names_add(&scheme->targets, "Linear");
}

/* As default_int4 in python/jitgemm/torch/_rounding.py. */
struct scheme scheme_for_width(const struct scheme *scheme, int64_t k)
{
    struct scheme own = *scheme;
    if (own.is_swapped && own.weights == JIT_GEMM_U4 && !own.of_weights.k) {
        own.of_weights.k = k < 1024 ? 32 : k < 4096 ? 64 : 128;
        own.has_zeros = k < 4096;
        own.weights = own.has_zeros ? JIT_GEMM_U4 : JIT_GEMM_I4;
    }
    return own;
}

const struct scheme *format_scheme_of(const struct format *format, const char *module)
{
    for (int i = 0; i < format->scheme_count; i++)
        if (names_match(&format->schemes[i].targets, module))
            return names_match(&format->ignored, module) ? NULL : &format->schemes[i];
    return NULL;
}

void format_free(struct format *format)
{
    for (int i = 0; i < FORMAT_MAX_SCHEMES; i++)
        names_free(&format->schemes[i].targets);
    names_free(&format->ignored);
}
