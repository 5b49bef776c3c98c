/* The step of a family's kernel, which has its own source and cost. */
#include "jit/kernels/steps/steps.h"

#include "jit/base/util.h"
#include "jit/problem/weights.h"

int64_t tiling_k_multiple(const struct tiling *tiling)
{
    return max64(SPLIT_K_MULTIPLE, tiling->tile_k);
}

/* A chunk also starts on a block of the scales, so that its kernel can count blocks from there. */
static int64_t chunk_multiple(const struct candidate *candidate, const struct problem *problem)
{
    const int64_t step = tiling_k_multiple(&candidate->tiling);
    int64_t block = 1, multiple = step;
    FOR_EACH_OPERAND (row)
        if (row->form == FORM_SCALE)
            block = max64(block, ((struct scale_class *)operand_class(row, problem))->block_k);
    while (multiple % block != 0)
        multiple += step;
    return multiple;
}

/* 0 if there are no chunks. */
static int64_t chunk_k_of(const struct candidate *candidate, const struct problem *problem)
{
    return round_up(candidate->chunk_k, chunk_multiple(candidate, problem));
}

int64_t chunk_length(const struct candidate *candidate, const struct problem *problem)
{
    return candidate->chunk_k > 0 ? min64(chunk_k_of(candidate, problem), problem->k) : problem->k;
}

static struct matrix_class repacked(struct matrix_class matrix, enum repack repack)
{
    if (repack == REPACK_NONE)
        return matrix;
    return (struct matrix_class){
        .dtype = matrix.dtype,
        .layout = repack == REPACK_INTERLEAVED  ? JIT_GEMM_INTERLEAVED_1
                  : repack == REPACK_TRANSPOSED ? !matrix.layout
                                                : matrix.layout,
    };
}

/* A kernel for FP4 rounds K up itself, since its scales end where K does. */
static bool takes_whole_runs(const struct candidate *candidate, const struct problem *problem)
{
    return candidate->repack_a == REPACK_INTERLEAVED && !problem_is_fp4(problem);
}

struct multiply candidate_multiply(const struct candidate *candidate, const struct problem *problem,
                                   const struct device_info *device)
{
    struct problem p = candidate_product(candidate, problem);
    /* One kernel serves every chunk, so it is made for one that ends as raggedly as the last. */
    p.k = chunk_length(candidate, problem);
    if (p.k < problem->k)
        p.k -= round_up(problem->k, chunk_multiple(candidate, problem)) - problem->k;
    p = problem_once_reordered(&p);
    if (p.quantise_a)
        p = problem_once_quantised(&p, candidate->repack_a);
    p.a = repacked(p.a, candidate->repack_a);
    p.b = repacked(p.b, candidate->repack_b);
    /* If A is in B's order and their widths are alike, nothing else differs. */
    if (takes_whole_runs(candidate, problem))
        p.k = round_up(p.k, INTERLEAVED_RUN);
    if (takes_whole_runs(candidate, problem) && p.a.dtype == p.b.dtype) {
        p.a.layout = JIT_GEMM_ROW_MAJOR;
        p.b.layout = JIT_GEMM_COL_MAJOR;
    }
    if (candidate_has_partial_sums(candidate)) {
        p.d.dtype = dtypes[p.d.dtype].accumulator;
        p.d.pointers = JIT_GEMM_POINTERS_NONE;
        p.activation = JIT_GEMM_IDENTITY;
        p.epilogue = p.scatter = 0;
        p.device_alpha = p.device_beta = JIT_GEMM_NONE;
        FOR_EACH_OPERAND (row)
            if (!(row->spans & SPANS_K) && row != &operand_rows[OPERAND_D])
                operand_drop(row, &p);
        if (candidate->chunk_k > 0)
            p.c = p.d;
    }
    if ((p.d.pointers || p.scatter) && candidate->family && candidate->family->uses_tensor_maps)
        matrix_make_unaligned(&p.d); /* which it stores without a map */
    const int64_t cap = problem->max_multiprocessors;
    return (struct multiply){
        .problem = candidate->swapped ? problem_transposed(&p) : p,
        .family = candidate->family,
        .device = device,
        .multiprocessors =
            cap > 0 && cap < device->multiprocessors ? (int)cap : device->multiprocessors,
        .splits = candidate->splits,
        .is_in_panels = candidate->finishing == APART,
    };
}

static void skip_to_chunk(struct plan_builder *b, int64_t dtype, bool k_major,
                          struct operand_binding *matrix, term_id first_k)
{
    const term_id elements = k_major ? first_k : term_of(b, OP_MULTIPLY, first_k, matrix->ld);
    matrix->address = term_of(b, OP_ADD, matrix->address, term_bytes(b, elements, dtype));
}

static void skip_scales_to_chunk(struct plan_builder *b, const struct scale_class *class,
                                 struct scales_binding *scales, term_id first_k)
{
    if (class->block_k == 0)
        return;
    const term_id elements =
        term_of(b, OP_MULTIPLY, term_with(b, OP_DIVIDE, first_k, class->block_k), scales->k_stride);
    scales->address = term_of(b, OP_ADD, scales->address, term_bytes(b, elements, class->dtype));
}

void multiply_bind_chunk(struct composer *c)
{
    struct plan_builder *b = &c->builder;
    const struct problem *p = c->problem;
    struct bindings *arguments = &c->product;
    *arguments = b->call;
    c->chunk_capacity = arguments->k;
    const int64_t chunk_k = chunk_k_of(c->candidate, p);
    if (chunk_k == 0)
        return;
    const term_id first_k = term_with(b, OP_MULTIPLY, term_input(b, OP_CHUNK), chunk_k);
    b->plan->chunks = term_with(b, OP_DIVIDE_UP, arguments->k, chunk_k);
    c->chunk_capacity = term_with(b, OP_MIN, arguments->k, chunk_k);
    arguments->k = term_with(b, OP_MIN, term_of(b, OP_SUBTRACT, arguments->k, first_k), chunk_k);
    arguments->split_k = arguments->k;
    skip_to_chunk(b, p->a.dtype, problem_a_is_k_major(p), &arguments->a, first_k);
    skip_to_chunk(b, p->b.dtype, problem_b_is_k_major(p), &arguments->b, first_k);
    FOR_EACH_OPERAND (row)
        if (row->form == FORM_SCALE)
            skip_scales_to_chunk(b, operand_class(row, p),
                                 (struct scales_binding *)&arguments->words[row->first_word],
                                 first_k);
}

/* What every family's kernel is told. Weights reach the tensor cores in B's type. */
static void describe(const struct problem *p, const struct tiling *t, struct source *source)
{
    const char *of_b = dtypes[p->b.dtype].ptx_name;
    const char *of_a = dtype_is_integer(p->a.dtype) ? of_b : dtypes[p->a.dtype].ptx_name;
    if (of_a && of_b)
        source_append(source, "#define MMA_K \"k%d\"\n#define MMA_TYPES \".%s.%s.%s\"\n",
                      32 / dtype_bytes(p->b.dtype), problem_sums_integers(p) ? "s32" : "f32", of_a,
                      of_b);
    source_append(source, "constexpr int TILE_M = %d, TILE_N = %d, TILE_K = %d;\n", t->tile_m,
                  t->tile_n, t->tile_k);
    source_append(source, "constexpr int WARPS_M = %d, WARPS_N = %d, WARPS_K = %d;\n", t->warps_m,
                  t->warps_n, t->warps_k);
    source_append(source, "constexpr int STAGES = %d, RESIDENTS = %d;\n", t->stages, t->residents);
    source_append(source, "#define IS_FP4 %d\n", problem_is_fp4(p));
    source_constant(source, "PROMOTES", problem_promotes(p));
    source_problem(source, p);
}

void multiply_add(struct composer *c, const struct multiply *multiply)
{
    const struct problem *p = &multiply->problem;
    const struct family *family = multiply->family;
    struct bindings arguments = p->swapped ? bindings_swapped(c->product) : c->product;
    if (takes_whole_runs(c->candidate, p)) {
        arguments.k = term_round_up(&c->builder, arguments.k, INTERLEAVED_RUN);
        arguments.split_k = term_round_up(&c->builder, arguments.split_k, INTERLEAVED_RUN);
    }
    if (problem_sums_integers(p) && !problem_promotes(p) && p->d.dtype != JIT_GEMM_I32 &&
        family != &portable_family)
        plan_require(&c->builder, arguments.k, 0, MAX_INTEGER_SUM_K);
    struct source *source;
    const char *entry = family->entry ? family->entry(p, &c->candidate->tiling) : family->name;
    struct step *step = add_step(c, &arguments, entry, &source);
    if (family != &portable_family)
        source_use_instructions(source, &c->device->target);
    describe(p, &c->candidate->tiling, source);
    if (problem_runs_in_strips(p)) {
        source_append(source, "#define RESULT_TYPE %d\n", (int)c->problem->d.dtype);
        source_part_tile(source, strips_part_tile(c->candidate, p));
    }
    c->builder.ragged = p->ragged;
    family->instantiate(multiply, &c->candidate->tiling, &c->builder, step, source);
    source_constant(source, "THREADS", step->threads);
    char kernel[64];
    snprintf(kernel, sizeof kernel, "templates/%s/%skernel.cu", family->name,
             c->candidate->tiling.by_tma ? "tma/" : "");
    source_end(source, kernel);
}
