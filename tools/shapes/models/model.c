#include "tools/shapes/models/model.h"

#include "jit/base/error.h"
#include "jit/base/util.h"
#include "jit/problem/call.h"
#include "jit/problem/dtypes.h"
#include "jit/problem/routing.h"
#include "tools/shapes/cells.h"
#include "tools/shapes/models/architectures.h"
#include "tools/shapes/models/config.h"
#include "tools/shapes/models/quantised.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct model {
    const struct model_options *options;
    const struct architecture *architecture;
    struct config config;
    struct format format;
    jit_gemm_dtype dtype;
    int64_t ranks;
    bool has_quantised_layer;
    struct distinct_rows *rows;
};

/* ---- One layer ---- */

/* Each rank needs whole blocks of the scales. swap_linear makes its own, of what a rank has. */
static jit_gemm_status split_among_ranks(const struct model *model, const struct linear *linear,
                                         const struct scheme *scheme, jit_gemm_args *g)
{
    if (linear->split == WHOLE || model->ranks == 1)
        return JIT_GEMM_OK;
    const bool along_k = linear->split == SPLIT_K;
    int64_t *size = along_k ? &g->k : &g->n, unit = 1;
    if (scheme && !scheme->is_swapped)
        unit = max64(along_k ? scheme->of_weights.k : scheme->of_weights.lines, 1);
    if (along_k && unit > 1 && scheme->is_permuted)
        return FAIL(JIT_GEMM_UNSUPPORTED,
                    "act-order scatters its groups along K, so ranks cannot share them out");
    if (linear->is_gate_and_up)
        unit *= 2;
    if (*size % (model->ranks * unit) != 0)
        return FAIL(JIT_GEMM_UNSUPPORTED,
                    "its %" PRId64 " %s do not divide among %" PRId64
                    " ranks, in multiples of %" PRId64,
                    *size, along_k ? "inputs" : "outputs", model->ranks, unit);
    *size /= model->ranks;
    if (along_k)
        g->bias.dtype = JIT_GEMM_NONE;
    return JIT_GEMM_OK;
}

/* Makes the first product of a layer of experts gather and gate, and adds the layer's routing. */
static jit_gemm_status join_layer(struct model *model, jit_gemm_args *up)
{
    char text[64];
    const struct signature *gate;
    snprintf(text, sizeof text, "pair: %" PRId64 "; d = silu(acc0) * acc1", up->n / 2);
    TRY(signature_parse(model->architecture->gate ? model->architecture->gate : text, &gate));
    up->epilogue = &gate->program;
    up->gather = (jit_gemm_index){NULL, JIT_GEMM_I32, (int32_t)min64(up->m, INT32_MAX)};

    const bool in_f32 = model->architecture->weighs_in_f32;
    const struct problem routing =
        routing_problem(JIT_GEMM_I64, in_f32 ? JIT_GEMM_F32 : model->dtype, model->dtype, 0);
    return distinct_rows_add(model->rows,
                             &(struct shape){.args = problem_example(&routing), .line = 1});
}

static jit_gemm_status add_product(struct model *model, const struct linear *linear,
                                   const char *name)
{
    const struct config *config = &model->config;
    struct shape shape = {.args = jit_gemm_init(0, 0, 0, model->dtype), .line = 1};
    jit_gemm_args *g = &shape.args;
    int64_t has_bias = 0, experts = 0, choices = 1;
    TRY(config_size(config, linear->n, &g->n));
    TRY(config_size(config, linear->k, &g->k));
    if (linear->bias)
        TRY(config_evaluate(config, linear->bias, &has_bias));
    if (linear->is_experts) {
        TRY(config_size(config, "num_experts", &experts));
        TRY(config_size(config, "num_experts_per_tok", &choices));
        g->groups = (jit_gemm_groups){.count = (int32_t)experts, .ragged = JIT_GEMM_RAGGED_M};
    }
    g->b.layout = linear->is_stored_k_by_n ? JIT_GEMM_ROW_MAJOR : JIT_GEMM_COL_MAJOR;
    g->bias.dtype = has_bias ? model->dtype : JIT_GEMM_NONE;
    g->bias.batch_stride = has_bias && linear->is_experts ? JIT_GEMM_PACKED : 0;

    /* In generating, the head sees only the last token of each sequence. */
    const int64_t first = linear == &language_head ? 1 : model->options->tokens.first * choices;
    g->m = model->options->tokens.last * choices;
    if (first < g->m)
        shape.ranges.of[SIZE_M] = (struct interval){first, g->m};

    const struct scheme *scheme = format_scheme_of(&model->format, name);
    TRY(split_among_ranks(model, linear, scheme, g));
    if (linear->is_gate_and_up && (scheme || model->architecture->swaps_experts))
        TRY(join_layer(model, g));
    model->has_quantised_layer |= scheme != NULL;
    if (!scheme)
        return distinct_rows_add(model->rows, &shape);
    const struct scheme own = scheme_for_width(scheme, g->k);
    return quantised_rows_add(model->rows, &own, linear->is_gate_and_up, &shape);
}

static jit_gemm_status add_layer(struct model *model, const struct linear *linear, const char *name)
{
    int64_t is_there = 1;
    if (linear->when)
        TRY(config_evaluate(&model->config, linear->when, &is_there));
    const jit_gemm_status status = is_there ? add_product(model, linear, name) : JIT_GEMM_OK;
    if (status == JIT_GEMM_UNSUPPORTED)
        return FAIL(status, "%s: %s", name, jit_gemm_last_error());
    return status;
}

/* ---- All the layers ---- */

static jit_gemm_status note_whether_sparse(struct config *config, int block)
{
    int64_t experts, first, step;
    TRY(config_evaluate(config, "num_experts", &experts));
    TRY(config_evaluate(config, "first_k_dense_replace", &first));
    TRY(config_size(config, "decoder_sparse_step", &step));
    config->is_sparse = experts > 0 && block >= first && (block + 1) % step == 0;
    const json_t *dense = json_object_get(config->json, "mlp_only_layers");
    for (size_t i = 0; i < json_array_size(dense) && i < MODEL_MAX_BLOCKS; i++)
        config->is_sparse &= json_number_value(json_array_get(dense, i)) != block;
    return JIT_GEMM_OK;
}

/* Every block is visited, since a checkpoint may leave any of them plain. */
static jit_gemm_status add_blocks(struct model *model)
{
    const struct architecture *architecture = model->architecture;
    const struct linear *parts[] = {architecture->attention, architecture->mlp,
                                    architecture->experts};
    int64_t count;
    TRY(config_size(&model->config, "num_hidden_layers", &count));
    if (count > MODEL_MAX_BLOCKS)
        return FAIL(JIT_GEMM_BAD_FILE, "the model is over the limit of %d layers",
                    MODEL_MAX_BLOCKS);
    for (int block = 0; block < count; block++) {
        if (architecture->experts)
            TRY(note_whether_sparse(&model->config, block));
        for (int i = 0; i < COUNT_OF(parts); i++) {
            for (const struct linear *linear = parts[i]; linear && linear->name; linear++) {
                char name[128];
                snprintf(name, sizeof name, "%s.%d.%s",
                         architecture->blocks ? architecture->blocks : "model.layers", block,
                         linear->name);
                TRY(add_layer(model, linear, name));
            }
        }
    }
    return JIT_GEMM_OK;
}

/* ---- What the config says of the whole ---- */

static jit_gemm_status find_architecture(struct model *model)
{
    const json_t *json = model->config.json;
    const char *type = json_text_or(json, "model_type", NULL);
    if (!type)
        return FAIL(JIT_GEMM_BAD_FILE,
                    "this JSON has no model_type, so it is not a Hugging Face model's config");
    char known[512] = "";
    for (int i = 0, used = 0; i < architecture_count; i++) {
        if (strcmp(type, architectures[i].model_type) == 0)
            model->architecture = &architectures[i];
        used += snprintf(known + used, sizeof known - (size_t)used, "%s%s", i ? ", " : "",
                         architectures[i].model_type);
    }
    if (!model->architecture)
        return FAIL(JIT_GEMM_UNSUPPORTED,
                    "the architecture \"%s\" is not one of %s: record its shapes with "
                    "JIT_GEMM_RECORD instead",
                    excerpt_of(type).text, known);
    const char *ours = model->architecture->class_name;
    const char *theirs =
        json_string_value(json_array_get(json_object_get(json, "architectures"), 0));
    if (theirs && strcasecmp(theirs, ours) != 0)
        return FAIL(JIT_GEMM_UNSUPPORTED,
                    "the architecture \"%s\" is not %s: record its shapes with JIT_GEMM_RECORD "
                    "instead",
                    excerpt_of(theirs).text, ours);
    model->config.defaults[0] = model->architecture->defaults;
    model->config.defaults[1] = common_defaults;
    return JIT_GEMM_OK;
}

static jit_gemm_status read_dtype(struct model *model)
{
    const json_t *json = model->config.json;
    const char *text = json_text_or(json, "dtype", json_text_or(json, "torch_dtype", NULL));
    if ((model->dtype = model->options->dtype) != JIT_GEMM_NONE)
        return JIT_GEMM_OK;
    if (!text)
        return FAIL(JIT_GEMM_BAD_FILE, "the config has no dtype: give the model's with --dtype");
    return cell_float_dtype((struct cell){"dtype", text}, &model->dtype);
}

/* With 4 bits, swap_linear leaves plain a head that is tied to the embedding. */
static jit_gemm_status read_swap(struct model *model)
{
    int64_t is_tied = 0;
    TRY(format_of_swap(model->options->quantise, &model->format));
    if (dtype_bits(model->format.schemes->weights) == 4)
        TRY(config_evaluate(&model->config, "tie_word_embeddings", &is_tied));
    return is_tied ? names_add(&model->format.ignored, language_head.name) : JIT_GEMM_OK;
}

static jit_gemm_status read_format(struct model *model)
{
    const struct model_options *options = model->options;
    const json_t *json = model->config.json;
    const json_t *quantisation = json_object_get(json, "quantization_config");
    if (!quantisation) /* as the first releases of compressed-tensors named it */
        quantisation = json_object_get(json, "compression_config");
    if (!quantisation || json_is_null(quantisation))
        return options->quantise ? read_swap(model) : JIT_GEMM_OK;
    if (options->quantise)
        return FAIL(JIT_GEMM_BAD_FILE, "the model is quantised already: leave out --quantise");
    const jit_gemm_status status = format_read(quantisation, &model->format);
    return status == JIT_GEMM_OK ? status
                                 : FAIL(status, "quantization_config: %s", jit_gemm_last_error());
}

static jit_gemm_status check_ranks(const struct model *model)
{
    const struct architecture *architecture = model->architecture;
    if (model->ranks > 1 && architecture->is_never_split)
        return FAIL(JIT_GEMM_UNSUPPORTED, "Transformers has no tensor parallelism for %s",
                    architecture->model_type);
    int64_t heads = model->ranks;
    if (architecture->split_heads)
        TRY(config_size(&model->config, architecture->split_heads, &heads));
    if (heads % model->ranks != 0)
        return FAIL(JIT_GEMM_UNSUPPORTED,
                    "%s is %" PRId64 ", which does not divide among %" PRId64 " ranks",
                    architecture->split_heads, heads, model->ranks);
    return JIT_GEMM_OK;
}

static jit_gemm_status read_model(struct model *model)
{
    TRY(find_architecture(model));
    TRY(read_format(model));
    if (model->options->tokens.last == 0)
        return FAIL(JIT_GEMM_BAD_FILE, "a model's config needs --tokens, such as --tokens 1..8192");
    TRY(read_dtype(model));
    TRY(check_ranks(model));
    TRY(add_blocks(model));
    TRY(add_layer(model, &language_head, language_head.name));
    if (model->format.scheme_count && !model->has_quantised_layer)
        return FAIL(JIT_GEMM_BAD_FILE, "quantization_config names none of the model's layers");
    return JIT_GEMM_OK;
}

/* ---- The file ---- */

bool is_model_config(struct lines lines)
{
    const char *start = "{\"";
    for (const char *at = lines.next; at < lines.end && *start; at++)
        if (!strchr(" \t", *at) && *at != *start++)
            return false;
    return !*start;
}

static size_t give_text(void *buffer, size_t room, void *user)
{
    struct lines *lines = user;
    size_t given = 0;
    for (; given < room && lines->next < lines->end; lines->next++)
        ((char *)buffer)[given++] = (char)(*lines->next ? *lines->next : '\n');
    return given;
}

jit_gemm_status model_read(struct lines lines, const struct model_options *options,
                           struct distinct_rows *rows, int *line)
{
    json_error_t error;
    json_t *json = json_load_callback(give_text, &lines, 0, &error);
    if (!json) {
        *line = (int)max64(error.line, 0);
        return FAIL(JIT_GEMM_BAD_FILE, "the JSON is malformed: %s", error.text);
    }
    struct model model = {.options = options,
                          .config = {.json = json},
                          .ranks = max64(options->ranks, 1),
                          .rows = rows};
    const jit_gemm_status status = read_model(&model);
    format_free(&model.format);
    json_decref(json);
    return status;
}
