#include "jit/kernels/steps/steps.h"

#include "jit/base/util.h"
#include "jit/problem/weights.h"

#include <math.h>

enum { TILE_BYTES = 8192 };

/* A or B, seen as `width` (M or N) by K. */
struct copy {
    enum repack repack;
    int64_t dtype, width;
    bool has_pointers, k_major, copy_is_k_major;
};

static struct copy copy_of(const struct candidate *c, const struct problem *p, enum side side)
{
    const struct factor f = factor_of(p, &c->tiling, side == SIDE_A);
    /* The step that quantises A puts its codes in the order that is wanted. */
    const enum repack repack = side == SIDE_B  ? c->repack_b
                               : p->quantise_a ? REPACK_NONE
                                               : c->repack_a;
    return (struct copy){
        repack,    f.matrix->dtype,
        f.width,   f.matrix->pointers != 0,
        f.k_major, repack == REPACK_INTERLEAVED || f.k_major != (repack == REPACK_TRANSPOSED)};
}

/* Long lines of a copy start on cache lines; short ones are not padded so far. */
static int64_t line_multiple(const struct copy *f, int64_t length)
{
    if (f->repack == REPACK_INTERLEAVED)
        return INTERLEAVED_PADDING;
    return (int64_t)(length >= 256 ? 64 : 8) * (dtype_bits(f->dtype) == 8 ? 2 : 1);
}

double copy_bytes(const struct candidate *candidate, const struct problem *problem, enum side side,
                  int64_t k)
{
    const struct copy f = copy_of(candidate, problem, side);
    if (f.repack == REPACK_NONE)
        return 0;
    const int64_t lines = f.copy_is_k_major ? f.width : k, length = f.copy_is_k_major ? k : f.width;
    return (double)lines * (double)round_up(length, line_multiple(&f, length)) *
           dtype_bits(f.dtype) / 8 * (double)problem->batch;
}

/* Fitted to an H100, as docs/performance.md describes. A cost of 1 is memory at full speed. */
static const double fit_copy_us = 2.6;
static const double fit_copy_cost = 1.95;
static const double fit_transposed_cost = 1.67;
static const double fit_spill_cost = 0.739;

double copy_us(const struct candidate *candidate, const struct problem *problem, enum side side,
               int64_t k, double bytes_per_us)
{
    const enum repack repack = copy_of(candidate, problem, side).repack;
    if (repack == REPACK_NONE)
        return 0;
    const double bytes = copy_bytes(candidate, problem, side, k);
    /* A small copy stays in L2. */
    const double cost = (repack == REPACK_ALIGNED ? fit_copy_cost : fit_transposed_cost) +
                        fit_spill_cost * fmin(1, bytes / (64 * MIB));
    return fit_copy_us + bytes * cost / bytes_per_us;
}

static void add_repack(struct composer *c, const struct bindings *arguments, const struct copy *f,
                       int64_t longest)
{
    const bool transpose = f->repack == REPACK_TRANSPOSED;
    const int length =
        (int)clamp64(power_of_two_at_most(2 * longest - 1), 16, transpose ? 64 : STEP_THREADS);
    const int elements = (int)min64(TILE_BYTES / dtype_bytes(f->dtype), MAX_TILE_ELEMENTS);
    struct source *source =
        add_tiled_step(c, arguments, "repack", f->dtype, elements / length, length);
    source_constant(source, "TRANSPOSE", transpose);
    source_constant(source, "POINTERS", f->has_pointers);
    source_end(source, "templates/steps/copy.cu");
}

void copy_add(struct composer *c, enum side side)
{
    struct plan_builder *b = &c->builder;
    const struct problem largest = problem_bucket(c->problem);
    const struct copy f = copy_of(c->candidate, &largest, side);
    if (f.repack == REPACK_NONE)
        return;
    const int64_t largest_k = chunk_length(c->candidate, &largest);
    const term_id width = side == SIDE_A ? c->product.m : c->product.n, k = c->product.k;
    struct operand_binding *operand = side == SIDE_A ? &c->product.a : &c->product.b;

    /* A broadcast operand is copied once, and stays broadcast. */
    const term_id moves =
        f.has_pointers ? term_constant(b, 1) : term_with(b, OP_MIN, operand->batch_stride, 1);
    const term_id items = term_with(b, OP_MAX, term_of(b, OP_MULTIPLY, b->call.batch, moves), 1);
    const term_id ld = term_round_up(b, f.copy_is_k_major ? c->chunk_capacity : width,
                                     line_multiple(&f, f.copy_is_k_major ? largest_k : f.width));
    const term_id item = term_of(b, OP_MULTIPLY, f.copy_is_k_major ? width : c->chunk_capacity, ld);
    const term_id total = term_bytes(b, term_of(b, OP_MULTIPLY, item, items), f.dtype);
    const struct bindings arguments = {
        .m = f.k_major ? width : k,
        .n = f.k_major ? k : width,
        .batch = items,
        .a = *operand,
        .d = {plan_reserve(b, total), ld, term_of(b, OP_MULTIPLY, item, moves)},
        .splits = b->call.splits,
    };
    *operand = arguments.d;
    if (f.repack == REPACK_INTERLEAVED)
        pack_add(c, side, k, items, arguments.a, arguments.d);
    else
        add_repack(c, &arguments, &f, f.k_major ? largest_k : f.width);
}
