#include "jit/problem/conversion.h"

#include "jit/problem/call.h"
#include "jit/problem/checks.h"
#include "jit/problem/groups.h"

/* Only what bears on B, with one row of any A that suits it. */
static jit_gemm_status read_weights(const jit_gemm_args *g, struct call *call)
{
    const bool is_fp8 = dtype_is_fp8(g->b.dtype);
    jit_gemm_args product = jit_gemm_init(1, g->n, g->k, JIT_GEMM_BF16);
    product.batch = g->batch;
    product.a.dtype = is_fp8 ? g->b.dtype : JIT_GEMM_BF16;
    product.b = g->b;
    product.scale_b = g->scale_b;
    product.zero_b = g->zero_b;
    if (dtype_is_tabled(g->b.dtype))
        product.scale_a = g->scale_a;
    product.stream = g->stream;
    return call_describe(&product, call);
}

static struct footprint plain_footprint(const struct call *call)
{
    const struct problem *p = &call->problem;
    const bool by_rows = p->c.layout == JIT_GEMM_ROW_MAJOR;
    return (struct footprint){.at = call->arguments.c,
                              .batch = p->batch,
                              .lines = by_rows ? p->k : p->n,
                              .length = by_rows ? p->n : p->k,
                              .element_bytes = dtype_bytes(p->c.dtype)};
}

static jit_gemm_status read_plain(const jit_gemm_matrix *plain, struct call *call)
{
    const struct problem *p = &call->problem;
    TRY(check_float_dtype("plain", plain->dtype));
    TRY(check_member("plain", ".layout", (int)plain->layout, 0, JIT_GEMM_COL_MAJOR));
    const bool by_rows = plain->layout == JIT_GEMM_ROW_MAJOR;
    const int64_t lines = by_rows ? p->k : p->n, length = by_rows ? p->n : p->k;
    const int64_t ld = plain->ld && ld_is_used(plain, p->batch, lines, length) ? plain->ld : length;
    TRY(check_member("plain", ".ld", ld, length, INT64_MAX));
    call->problem.c = (struct matrix_class){.dtype = plain->dtype, .layout = plain->layout};
    call->arguments.c = (struct operand){(intptr_t)plain->data, ld,
                                         batch_stride_of(plain->batch_stride, p->batch, lines, ld)};
    const struct footprint footprint = plain_footprint(call);
    return check_placement("plain", &footprint);
}

static jit_gemm_status check_quantisable(const struct problem *p)
{
    if (dtype_is_integer(p->b.dtype) && (p->b.layout != JIT_GEMM_INTERLEAVED_1 || p->b.unaligned))
        return INVALID("b.layout is %s: integer weights are made only in JIT_GEMM_INTERLEAVED_1, "
                       "aligned to %d bytes",
                       layout_names[p->b.layout], WIDE_BYTES);
    if (!p->scale_b.dtype || (!p->scale_b.block && p->n > 1))
        return INVALID("scale_b must be present, with a block of 1, or for FP8 of 128");
    if (dtype_is_among(p->b.dtype, DTYPE_UNSIGNED) && !p->zero.dtype)
        return INVALID(
            "zero_b.dtype is JIT_GEMM_NONE, but weights of %s could then not be negative",
            dtype_names[p->b.dtype]);
    if (p->scale_a.dtype && p->scale_a.dtype != JIT_GEMM_F32)
        return INVALID("scale_a.dtype is %s: it is made only in f32",
                       dtype_names[p->scale_a.dtype]);
    return JIT_GEMM_OK;
}

static struct footprint footprint_of(const struct call *call, enum operand_name operand)
{
    return operand == OPERAND_C ? plain_footprint(call) : call_footprint(call, operand);
}

static const char *name_of(enum operand_name operand)
{
    return operand == OPERAND_C ? "plain" : operand_rows[operand].name;
}

/* What is written must lie apart from all else, and have an item for each matrix. */
static jit_gemm_status check_arrays(enum conversion conversion, const struct call *call)
{
    static const enum operand_name arrays[] = {OPERAND_C, OPERAND_B, OPERAND_SCALE_A,
                                               OPERAND_SCALE_B, OPERAND_ZERO};
    for (int i = 0; i < COUNT_OF(arrays); i++) {
        const struct footprint own = footprint_of(call, arrays[i]);
        if (own.batch > 0 && !own.at.address)
            return INVALID("%s.data is NULL", name_of(arrays[i]));
        if (own.batch == 0 || (arrays[i] == OPERAND_C) == (conversion == QUANTISING))
            continue;
        if (footprint_items_overlap(&own))
            return INVALID("%s.batch_stride makes its items overlap, but they are written",
                           name_of(arrays[i]));
        for (int j = 0; j < COUNT_OF(arrays); j++) {
            const struct footprint other = footprint_of(call, arrays[j]);
            if (j != i && footprints_overlap(&own, &other))
                return INVALID("%s overlaps %s", name_of(arrays[i]), name_of(arrays[j]));
        }
    }
    return JIT_GEMM_OK;
}

jit_gemm_status conversion_read(enum conversion conversion, const jit_gemm_args *args,
                                const jit_gemm_matrix *plain, struct call *call)
{
    jit_gemm_args g;
    TRY(call_read_args(args, &g));
    TRY(groups_unfold(&g));
    if (g.groups.ragged == JIT_GEMM_RAGGED_N || g.groups.ragged == JIT_GEMM_RAGGED_K)
        g.batch = 1; /* they divide one B */
    if (!plain)
        return INVALID("plain is NULL");
    if (!dtype_is_among(g.b.dtype, DTYPE_QUANTISED))
        return INVALID("b.dtype is %d: it must be an FP8 type, or one of weights", (int)g.b.dtype);
    TRY(read_weights(&g, call));
    call->problem.m = g.k > 0;
    if (call_is_empty(call))
        return JIT_GEMM_OK;
    TRY(read_plain(plain, call));
    if (conversion == QUANTISING)
        TRY(check_quantisable(&call->problem));
    return check_arrays(conversion, call);
}
