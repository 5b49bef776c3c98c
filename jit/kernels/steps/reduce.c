#include "jit/kernels/steps/steps.h"

#include "jit/base/util.h"

#include <math.h>

enum { PARTIAL_ROW_MULTIPLE = 4 };

double reduce_bytes(const struct candidate *candidate, const struct problem *p)
{
    if (!candidate_has_partial_sums(candidate))
        return 0;
    const bool by_rows = p->d.layout == JIT_GEMM_ROW_MAJOR;
    return (double)p->batch * candidate->splits * (double)(by_rows ? p->m : p->n) *
           (double)round_up(by_rows ? p->n : p->m, PARTIAL_ROW_MULTIPLE) *
           dtype_bytes(problem_real_dtype(p));
}

/* Enough threads share a sum that each loads its parts in one go. */
static int reduce_groups(int splits)
{
    return splits > 32 ? 16 : splits > 8 ? 4 : 1;
}

/* Fitted to an H100, as docs/performance.md describes. A cost of 1 is memory at full speed. */
static const double fit_reduce_us = 1.15;
static const double fit_reduce_cost = 1.13;
static const double fit_reduce_round_us = 0.0551;

double reduce_end_us(const struct candidate *c, const struct problem *p, double start_us,
                     double bytes_per_us)
{
    const double rounds = ceil(c->splits / (8.0 * reduce_groups(c->splits))) + (c->splits > 8);
    return start_us + fit_reduce_us + rounds * fit_reduce_round_us +
           reduce_bytes(c, p) * fit_reduce_cost / bytes_per_us;
}

/* The partial sums have D's layout, so that the reduction reads and writes along the same lines. */
void reduce_bind_partial_sums(struct composer *c)
{
    struct plan_builder *b = &c->builder;
    struct bindings *arguments = &c->product;
    const bool by_rows = c->problem->d.layout == JIT_GEMM_ROW_MAJOR;
    const term_id ld =
        term_round_up(b, by_rows ? arguments->n : arguments->m, PARTIAL_ROW_MULTIPLE);
    const term_id part = term_of(b, OP_MULTIPLY, by_rows ? arguments->m : arguments->n, ld);
    const jit_gemm_dtype real = problem_real_dtype(c->problem);
    const term_id bytes = term_with(b, OP_MULTIPLY, term_of(b, OP_MULTIPLY, part, arguments->batch),
                                    c->candidate->splits * (int64_t)dtype_bytes(real));
    arguments->c = arguments->d = (struct operand_binding){plan_reserve(b, bytes), ld, part};
    arguments->alpha = term_constant(b, scalar_word(real, 1));
    arguments->beta =
        c->candidate->chunk_k == 0
            ? 0
            : term_of(b, OP_MULTIPLY, term_with(b, OP_MIN, term_input(b, OP_CHUNK), 1),
                      arguments->alpha);
    arguments->splits = term_constant(b, c->candidate->splits);
    arguments->split_k = term_round_up(b, term_of(b, OP_DIVIDE_UP, arguments->k, arguments->splits),
                                       tiling_k_multiple(&c->candidate->tiling));
}

/* Operands that outgrow L2 push old partial sums out to memory, and those writes slow the reads by
 * far more than their share. In a shorter product, discarding them costs more than it saves. */
static bool discards_partial_sums(const struct multiply *multiply)
{
    const double filling_l2_us = 10;
    return multiply_memory_us(multiply, 1, 0) > filling_l2_us;
}

void reduce_add(struct composer *c, const struct multiply *multiply)
{
    struct plan_builder *b = &c->builder;
    const bool by_rows = c->problem->d.layout == JIT_GEMM_ROW_MAJOR;
    struct problem p = by_rows ? *c->problem : problem_transposed(c->problem);
    FOR_EACH_OPERAND (row)
        if (row->spans & SPANS_K)
            operand_drop(row, &p);
    p.gather = 0;
    struct bindings arguments = by_rows ? b->call : bindings_swapped(b->call);
    arguments.a = c->product.d;
    arguments.k = arguments.split_k = 0; /* unused, and K need not fit in 32 bits */

    const int groups = reduce_groups(c->candidate->splits);
    struct source *source;
    struct step *step = add_step(c, &arguments, "reduce", &source);
    const term_id runs = step_tiles_in_32_bits(b, step, 1, PARTIAL_ROW_MULTIPLE);
    const term_id blocks =
        plan_grid(b, term_with(b, OP_DIVIDE_UP, runs, STEP_THREADS / groups), 1024);
    const term_id is_last = c->candidate->chunk_k == 0
                                ? term_constant(b, 1)
                                : term_of(b, OP_AT_MOST, b->plan->chunks,
                                          term_with(b, OP_ADD, term_input(b, OP_CHUNK), 1));
    step->arguments.splits = c->product.splits;
    step->blocks = term_of(b, OP_MULTIPLY, blocks, is_last);
    source_constant(source, "GROUPS", groups);
    source_constant(source, "DISCARDS", discards_partial_sums(multiply));
    source_problem(source, &p);
    source_end(source, "templates/steps/reduce.cu");
}
