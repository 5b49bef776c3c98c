#include "jit/problem/routing.h"

#include "jit/problem/checks.h"

struct problem routing_problem(int64_t chosen, int64_t weights, int64_t result,
                               int64_t max_multiprocessors)
{
    return (struct problem){.m = 1,
                            .n = 1,
                            .k = 1,
                            .batch = 1,
                            .b.dtype = chosen,
                            .c.dtype = weights,
                            .d.dtype = result,
                            .max_multiprocessors = max_multiprocessors};
}

jit_gemm_status routing_read(const jit_gemm_args *g, struct call *call)
{
    const jit_gemm_dtype weights = g->c.dtype ? g->c.dtype : g->d.dtype;
    if ((g->b.dtype != JIT_GEMM_I32 && g->b.dtype != JIT_GEMM_I64) || g->m != 1 || g->n != 1 ||
        g->k != 1 || g->batch != 1)
        return INVALID("b.dtype is %s: that stands for routing, which takes i32 or i64, and has "
                       "sizes of 1",
                       dtype_names[g->b.dtype]);
    TRY(check_float_dtype("d", g->d.dtype));
    TRY(check_float_dtype("c", weights));
    call->problem = routing_problem(g->b.dtype, weights, g->d.dtype, g->max_multiprocessors);
    return JIT_GEMM_OK;
}

/* The kernels' templates say what they are given. Each is skipped where its size is 0. */

struct call routing_sort(const struct routing *r)
{
    return (struct call){
        .problem = r->problem,
        .arguments = {.m = r->tokens,
                      .k = r->top,
                      .batch = r->experts,
                      .a.address = (intptr_t)r->rows,
                      .b.address = (intptr_t)r->chosen,
                      .c.address = (intptr_t)r->offsets,
                      .d.address = (intptr_t)r->sources},
        .stream = r->stream,
    };
}

struct call routing_combine(const struct routing *r)
{
    return (struct call){
        .problem = r->problem,
        .arguments = {.m = r->tokens,
                      .n = r->width,
                      .k = r->top,
                      .a.address = (intptr_t)r->rows,
                      .b = r->outputs,
                      .c.address = (intptr_t)r->weights,
                      .d = r->result},
        .stream = r->stream,
    };
}
