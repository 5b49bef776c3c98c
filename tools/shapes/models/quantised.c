/* This follows python/jitgemm/_checkpoints.py and _stacking.py, and the tests compare them. */
#include "tools/shapes/models/quantised.h"

#include "jit/base/error.h"
#include "jit/base/util.h"
#include "jit/problem/call.h"
#include "jit/problem/conversion.h"

enum { FP8_BLOCK = 128, NF4_LEAST_GROUP = 16 };

/* A block that is all of K counts as none, since that is all that the shape of its scales shows. */
static struct blocks blocks_of(const struct scheme *scheme, bool is_joined, const jit_gemm_args *g)
{
    struct blocks blocks = scheme->of_weights;
    const bool keeps_blocks =
        blocks.lines == FP8_BLOCK && g->n / 2 % FP8_BLOCK == 0 && g->k > blocks.k;
    if (is_joined && !keeps_blocks)
        blocks.lines = 1;
    while (scheme->weights == JIT_GEMM_NF4 && !scheme->is_swapped && g->k % blocks.k != 0 &&
           blocks.k > NF4_LEAST_GROUP)
        blocks.k /= 2; /* since they run on from one row into the next */
    if (g->k <= blocks.k && g->n <= blocks.lines)
        return (struct blocks){0, 0};
    return (struct blocks){blocks.lines, g->k <= blocks.k && blocks.lines == 1 ? 0 : blocks.k};
}

static jit_gemm_status add_packing(struct distinct_rows *rows, const struct scheme *scheme,
                                   bool is_joined, const jit_gemm_args *product)
{
    const int64_t n = is_joined ? product->n / 2 : product->n;
    struct shape shape = {.args = jit_gemm_init(1, n, product->k, scheme->weights), .line = 1};
    jit_gemm_args *g = &shape.args;
    if (dtype_bits(scheme->weights) == 4 && scheme->stored != JIT_GEMM_AWQ) /* whole elements */
        g->k = round_up(g->k, scheme->stored == JIT_GEMM_GPTQ ? 8 : 2);
    g->batch = scheme->is_stacked ? max64(product->groups.count, 1) : 1;
    g->a.dtype = JIT_GEMM_NONE;
    g->b.layout = scheme->stored;
    g->d.layout = JIT_GEMM_INTERLEAVED_1;
    g->gather_k.dtype = product->gather_k.dtype;
    return distinct_rows_add(rows, &shape);
}

/* swap_linear rounds integers itself and packs them, and has the library make any other weights. */
static bool is_quantised_here(const struct scheme *scheme)
{
    return scheme->is_swapped &&
           (dtype_is_fp8(scheme->weights) || dtype_is_tabled(scheme->weights));
}

/* Of a checkpoint's weights, NF4 alone remembers the type that it was quantised from. */
static jit_gemm_status add_product(struct distinct_rows *rows, const struct scheme *scheme,
                                   jit_gemm_layout plain, const struct shape *shape)
{
    const jit_gemm_args *g = &shape->args;
    TRY(distinct_rows_add(rows, shape));
    if (scheme->is_swapped && !is_quantised_here(scheme))
        return JIT_GEMM_OK;
    struct call call;
    TRY(call_describe(g, &call));
    call.problem.converts = scheme->is_swapped ? QUANTISING : DEQUANTISING;
    call.problem.d.layout = plain;
    call.problem.d.dtype = g->b.dtype == JIT_GEMM_NF4 || scheme->is_swapped ? g->a.dtype
                           : dtype_is_among(g->scale_b.dtype, DTYPE_FLOAT)  ? g->scale_b.dtype
                                                                            : JIT_GEMM_F32;
    const struct problem values = conversion_problem(&call.problem);
    return distinct_rows_add(rows, &(struct shape){.args = problem_example(&values), .line = 1});
}

jit_gemm_status quantised_rows_add(struct distinct_rows *rows, const struct scheme *scheme,
                                   bool is_gate_and_up, const struct shape *plain)
{
    struct shape shape;
    memcpy(&shape, plain, sizeof shape); /* with its padding, by which rows are told apart too */
    jit_gemm_args *g = &shape.args;
    if (g->a.dtype == JIT_GEMM_F32)
        return FAIL(JIT_GEMM_UNSUPPORTED, "quantised weights need --dtype f16 or bf16, not f32");
    const bool is_joined = is_gate_and_up && !scheme->is_stacked && !scheme->is_swapped;
    const struct blocks blocks = blocks_of(scheme, is_joined, g);
    /* swap_linear reads a layer's weight where it lies, and a copy of each expert's. */
    const jit_gemm_layout plain_layout =
        scheme->is_swapped && !g->groups.count ? g->b.layout : JIT_GEMM_COL_MAJOR;
    g->b.dtype = scheme->weights;
    g->scale_b = (jit_gemm_scale){.dtype = scheme->scales ? scheme->scales : g->a.dtype,
                                  .block = blocks.lines,
                                  .block_k = blocks.k,
                                  .batch_stride = JIT_GEMM_PACKED};
    if (dtype_is_fp8(scheme->weights)) {
        g->b.layout = JIT_GEMM_COL_MAJOR;
        g->quantise_a = (jit_gemm_quantising){scheme->weights, g->k > blocks.k ? (int)blocks.k : 0};
        return add_product(rows, scheme, plain_layout, &shape);
    }
    g->b.layout = JIT_GEMM_INTERLEAVED_1;
    if (scheme->has_tensor_scale)
        g->scale_a = (jit_gemm_scale){.dtype = JIT_GEMM_F32, .batch_stride = JIT_GEMM_PACKED};
    if (scheme->is_permuted && blocks.k)
        g->gather_k = (jit_gemm_index){NULL, JIT_GEMM_I32, g->groups.count};
    if (scheme->has_zeros)
        g->zero_b = g->scale_b;
    if (!is_quantised_here(scheme))
        TRY(add_packing(rows, scheme, is_joined, g));
    TRY(add_product(rows, scheme, plain_layout, &shape));
    if (!scheme->has_tensor_scale || !is_joined)
        return JIT_GEMM_OK;
    g->scale_b.dtype = JIT_GEMM_F32; /* in case gate and up differ in their tensors' scales */
    return add_product(rows, scheme, plain_layout, &shape);
}
