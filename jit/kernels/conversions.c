#include "jit/kernels/conversions.h"

#include "jit/base/util.h"
#include "jit/problem/scales.h"
#include "jit/problem/weights.h"

void conversion_source(enum conversion conversion, const struct problem *problem,
                       const struct target *target, struct source *source)
{
    struct problem p = *problem; /* less what would only make more kernels */
    p.a.layout = p.a.unaligned = p.b.unaligned = p.d.unaligned = 0;
    source_begin(source, target, conversion == QUANTISING ? "quantise_b" : "dequantise_b");
    source_constant(source, "THREADS", CONVERSION_THREADS);
    source_problem(source, &p);
    source_end(source, conversion == QUANTISING ? "templates/weights/quantise.cu"
                                                : "templates/weights/dequantise.cu");
}

int64_t conversion_tasks(enum conversion conversion, const struct call *call, enum pass pass)
{
    const struct problem *p = &call->problem;
    if (conversion == DEQUANTISING)
        return pass == PASS_CODES ? p->batch * p->n * p->k : 0;
    const int64_t of_item[PASS_COUNT] = {
        [PASS_COLUMNS] = p->scale_a.dtype ? p->n : 0,
        [PASS_TENSOR] = p->scale_a.dtype != JIT_GEMM_NONE,
        [PASS_SCALES] =
            scale_blocks(p->n, p->scale_b.block) * scale_blocks(p->k, p->scale_b.block_k),
        [PASS_CODES] = p->n * (dtype_is_fp8(p->b.dtype) ? p->k : divide_up(p->k, INTERLEAVED_RUN)),
    };
    return p->batch * of_item[pass];
}
