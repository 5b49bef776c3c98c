#include "jit/kernels/steps/steps.h"

#include "jit/base/util.h"
#include "jit/problem/groups.h"

#include <math.h>

/* As in templates/common/reductions.cuh. */
enum { TILE_ROWS = 16, TILE_COLUMNS = 128, GATHERED_LINES = 32, RESIDENTS = 8 };
static const struct part_tile FINISHED_TILE = {TILE_ROWS, TILE_COLUMNS};

static int part_bytes(const struct problem *p)
{
    return 2 * dtype_bytes(problem_real_dtype(p));
}

/* Does it work on each element or pair alone, and store a D like any other? */
static bool is_elementwise(const struct problem *p)
{
    const jit_gemm_epilogue *program = &problem_epilogue(p)->program;
    const bool is_usual_d =
        p->d.dtype == problem_real_dtype(p) || (dtype_is_among(p->d.dtype, DTYPE_FLOAT) &&
                                                (p->d.dtype == p->a.dtype || problem_is_8_bit(p)));
    return is_usual_d && !program->block_maxima && !program->reductions;
}

bool epilogue_is_fusable(const struct problem *p)
{
    return is_elementwise(p) && !problem_epilogue(p)->program.tree.pair;
}

bool epilogue_is_foldable(const struct problem *p)
{
    const struct tree *tree = &problem_epilogue(p)->program.tree;
    return is_elementwise(p) && tree->pair && tree_result(tree, TO_D) &&
           !problem_has_matrix_beside_d(p) && !p->quantise_a && !p->gather_k;
}

struct problem candidate_product(const struct candidate *candidate, const struct problem *problem)
{
    struct problem product = *problem;
    if (candidate->finishing == IN_STRIPS)
        product.d = (struct matrix_class){0};
    if (candidate->finishing == APART) {
        product.epilogue = product.scatter = product.in_f64 = 0;
        product.d = (struct matrix_class){.dtype = problem_real_dtype(problem),
                                          .unaligned = problem->ragged == JIT_GEMM_RAGGED_N};
    }
    return product;
}

struct part_tile strips_part_tile(const struct candidate *candidate, const struct problem *p)
{
    const struct tiling *t = &candidate->tiling;
    return (struct part_tile){t->tile_m, epilogue_width(&problem_epilogue(p)->program, t->tile_n)};
}

void source_part_tile(struct source *source, struct part_tile tile)
{
    source_constant(source, "PART_ROWS", tile.rows);
    source_constant(source, "PART_COLUMNS", tile.columns);
}

static bool sums_columns(const struct tree *tree)
{
    for (int i = 0; i < tree->result_count; i++)
        if (tree->nodes[tree->results[i].node].kind == NODE_COLUMN_SUM)
            return true;
    return false;
}

/* Every reduction has room for a part in each of a tile's rows, and if need be its columns. */
static int64_t elements_in_part(struct part_tile tile, const struct problem *p)
{
    return sums_columns(&problem_epilogue(p)->program.tree) ? min64(tile.rows, tile.columns)
                                                            : tile.columns;
}

double finish_bytes(const struct candidate *candidate, const struct problem *p)
{
    if (candidate->finishing == IN_REGISTERS || candidate->finishing == FOLDED || !p->epilogue)
        return 0;
    const jit_gemm_epilogue *program = &problem_epilogue(p)->program;
    const int reductions = program->reductions;
    if (candidate->finishing == IN_STRIPS) {
        const struct part_tile tile = strips_part_tile(candidate, p);
        const double elements = (double)p->batch * (double)round_up(p->m, tile.rows) *
                                (double)round_up(epilogue_width(program, p->n), tile.columns);
        return reductions *
               (elements / (double)elements_in_part(tile, p) * part_bytes(p) + WORKSPACE_ALIGNMENT);
    }
    const double groups = spans_ragged(SPANS_MN, p) ? (double)p->batch : 0;
    const double line = (double)(p->ragged == JIT_GEMM_RAGGED_M ? p->n : p->m);
    return panel_elements(p) * panel_element_bytes(p) +
           groups * (line * reductions * 2 * part_bytes(p) + sizeof(int32_t)) +
           4 * WORKSPACE_ALIGNMENT;
}

/* These are guesses, which have not been fitted to a card. A cost of 1 is memory at full speed. */
static const double STEP_US = 2.5, STEP_COST = 1.3, FUSED_READ_COST = 1.5, FUSED_WRITE_COST = 4;
static const double OPERATIONS_PER_US = 50e3; /* of one multiprocessor */

double epilogue_us(const struct candidate *candidate, const struct problem *p,
                   const struct device_info *device, double bytes_per_us)
{
    const struct signature *signature = problem_epilogue(p);
    if (!signature)
        return 0;
    const jit_gemm_epilogue *program = &signature->program;
    const struct epilogue_traffic traffic = epilogue_traffic(p);
    const double elements =
        (double)items_spanning(SPANS_MN, p) * (double)p->m * (double)epilogue_width(program, p->n);
    const double byte_us = elements / bytes_per_us, gather_us = program->reductions ? STEP_US : 0;
    const double working_us =
        elements * program->operations / OPERATIONS_PER_US / device->multiprocessors;
    if (candidate->finishing == IN_STRIPS) /* the family has counted the rest */
        return gather_us;
    if (candidate->finishing != APART)
        return working_us +
               byte_us * (traffic.read * FUSED_READ_COST +
                          (traffic.written - dtype_bytes(p->d.dtype)) * FUSED_WRITE_COST);
    const double acc = dtype_bytes(problem_real_dtype(p)) * (program->tree.pair ? 2 : 1);
    return STEP_US + gather_us +
           fmax(working_us, byte_us * (acc + traffic.read + traffic.written) * STEP_COST);
}

/* What the two kernels are given, as panel.cuh lists it. */
static struct bindings bind(struct composer *c, const struct bindings *whole,
                            const struct panel *panel)
{
    struct plan_builder *b = &c->builder;
    const struct problem *p = c->problem;
    const jit_gemm_epilogue *program = &problem_epilogue(p)->program;
    struct bindings arguments = {
        .m = panel->rows,
        .n = term_with(b, OP_DIVIDE, whole->n, program->tree.pair ? 2 : 1),
        .batch = panel->items,
        .k = panel->first_row,
        .split_k = panel->first_item,
        .splits = whole->splits,
        .a = panel->acc,
        .d = whole->d,
        .offsets = b->call.offsets,
        .scatter = whole->scatter,
        .scatter_rows = whole->scatter_rows,
    };
    memcpy(arguments.arrays, whole->arrays, sizeof arguments.arrays);
    if (!program->reductions)
        return arguments;

    /* Each group may start one more tile. */
    const term_id of_groups = spans_ragged(SPANS_MN, p)
                                  ? term_of(b, OP_MULTIPLY, whole->batch,
                                            p->ragged == JIT_GEMM_RAGGED_M ? whole->n : whole->m)
                                  : 0;
    const term_id each =
        term_of(b, OP_ADD, term_with(b, OP_DIVIDE_UP, panel->elements, TILE_ROWS), of_groups);
    const term_id bytes =
        term_with(b, OP_MULTIPLY, each, (int64_t)part_bytes(p) * program->reductions);
    arguments.b = (struct operand_binding){plan_reserve(b, bytes), each, 0};
    arguments.c = (struct operand_binding){plan_reserve(b, bytes), whole->m, whole->batch};
    return arguments;
}

/* All that the two kernels know of the problem. Groups along K are a batch to them. */
static struct problem problem_to_finish(const struct problem *p)
{
    return (struct problem){.d = p->d,
                            .ragged = spans_ragged(SPANS_MN, p) ? p->ragged : 0,
                            .epilogue = p->epilogue,
                            .scatter = p->scatter,
                            .in_f64 = problem_is_f64(p)};
}

static void gather_add(struct composer *c, const struct bindings *arguments, struct part_tile tile)
{
    struct plan_builder *b = &c->builder;
    struct problem own = problem_to_finish(c->problem);
    own.scatter = 0;
    struct source *source;
    struct step *step = add_step(c, arguments, "gather", &source);
    const term_id lines =
        term_with(b, OP_DIVIDE_UP, term_of(b, OP_MAX, arguments->m, arguments->n), GATHERED_LINES);
    step->blocks = plan_grid(b, term_of(b, OP_MULTIPLY, lines, arguments->batch), RESIDENTS);
    source_problem(source, &own);
    source_part_tile(source, tile);
    source_end(source, "templates/steps/gather.cu");
}

/* To the gather kernel, the whole product is one panel. */
void strips_add(struct composer *c, void (*add_product)(struct composer *c))
{
    struct plan_builder *b = &c->builder;
    const jit_gemm_epilogue *program = &problem_epilogue(c->problem)->program;
    if (!program->reductions) {
        add_product(c);
        return;
    }
    const struct part_tile tile = strips_part_tile(c->candidate, c->problem);
    struct bindings arguments = {
        .m = b->call.m,
        .n = term_with(b, OP_DIVIDE, b->call.n, program->tree.pair ? 2 : 1),
        .batch = b->call.batch,
        .c = {0, b->call.m, b->call.batch},
    };
    memcpy(arguments.arrays, b->call.arrays, sizeof arguments.arrays);
    const term_id rows =
        term_of(b, OP_MULTIPLY, arguments.batch, term_round_up(b, arguments.m, tile.rows));
    const term_id elements =
        term_of(b, OP_MULTIPLY, rows, term_round_up(b, arguments.n, tile.columns));
    arguments.b.ld = term_with(b, OP_DIVIDE, elements, elements_in_part(tile, c->problem));
    const term_id bytes = term_with(b, OP_MULTIPLY, arguments.b.ld, part_bytes(c->problem));
    term_id table = arguments.b.address =
        plan_reserve(b, term_with(b, OP_MULTIPLY, bytes, program->reductions));
    for (const struct tree_result *result = program->tree.results;
         result < program->tree.results + program->tree.result_count; result++)
        if (node_is_reduction(&program->tree.nodes[result->node])) {
            b->call.arrays[result->to].address = table;
            table = term_of(b, OP_ADD, table, bytes);
        }
    add_product(c);
    gather_add(c, &arguments, tile);
}

void finish_add(struct composer *c, void (*add_product)(struct composer *c))
{
    struct plan_builder *b = &c->builder;
    const struct problem *problem = c->problem, own = problem_to_finish(problem);
    const struct problem product = candidate_product(c->candidate, problem);
    const struct bindings whole = b->call;
    const struct panel panel = panels_begin(c);
    const struct bindings arguments = bind(c, &whole, &panel);
    memset(b->call.arrays, 0, sizeof b->call.arrays);
    c->problem = &product;
    add_product(c);
    c->problem = problem;

    struct source *source;
    struct step *step = add_step(c, &arguments, "finish", &source);
    b->ragged = own.ragged;
    step->arguments.k = step->arguments.split_k = 0; /* which need not fit in 32 bits */
    step->blocks = plan_grid(b, step_tiles_in_32_bits(b, step, TILE_ROWS, TILE_COLUMNS), RESIDENTS);
    step->arguments = arguments;
    source_problem(source, &own);
    source_part_tile(source, FINISHED_TILE);
    source_end(source, "templates/steps/finish.cu");
    if (problem_epilogue(problem)->program.reductions)
        gather_add(c, &arguments, FINISHED_TILE);
}
