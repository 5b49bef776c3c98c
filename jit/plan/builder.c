#include "jit/plan/builder.h"

#include "jit/problem/problem.h"

static term_id add_term(struct plan_builder *builder, struct term term)
{
    struct plan *plan = builder->plan;
    for (int i = 0; i < plan->term_count; i++) {
        const struct term *old = &plan->terms[i];
        if (old->operation == term.operation && old->x == term.x && old->y == term.y &&
            old->constant == term.constant)
            return (term_id)i;
    }
    if (plan->term_count == PLAN_MAX_TERMS) {
        builder->overflowed = true;
        return 0;
    }
    plan->terms[plan->term_count] = term;
    return (term_id)plan->term_count++;
}

term_id term_constant(struct plan_builder *builder, int64_t constant)
{
    return add_term(builder, (struct term){.operation = OP_CONSTANT, .constant = constant});
}

term_id term_input(struct plan_builder *builder, enum operation input)
{
    return add_term(builder, (struct term){.operation = (uint8_t)input});
}

static bool is_constant(const struct term *term, int64_t constant)
{
    return term->operation == OP_CONSTANT && term->constant == constant;
}

term_id term_of(struct plan_builder *builder, enum operation operation, term_id x, term_id y)
{
    const struct term *left = &builder->plan->terms[x], *right = &builder->plan->terms[y];
    if (left->operation == OP_CONSTANT && right->operation == OP_CONSTANT)
        return term_constant(builder, operation_apply(operation, left->constant, right->constant));
    const bool scales = operation >= OP_MULTIPLY && operation <= OP_DIVIDE_UP;
    if ((scales && is_constant(right, 1)) || (operation <= OP_SUBTRACT && is_constant(right, 0)))
        return x;
    if ((operation == OP_MULTIPLY && is_constant(left, 1)) ||
        (operation == OP_ADD && is_constant(left, 0)))
        return y;
    return add_term(builder, (struct term){.operation = (uint8_t)operation, .x = x, .y = y});
}

term_id term_with(struct plan_builder *builder, enum operation operation, term_id x, int64_t y)
{
    return term_of(builder, operation, x, term_constant(builder, y));
}

term_id term_round_up(struct plan_builder *builder, term_id x, int64_t multiple)
{
    return term_with(builder, OP_MULTIPLY, term_with(builder, OP_DIVIDE_UP, x, multiple), multiple);
}

term_id term_bytes(struct plan_builder *builder, term_id elements, int64_t dtype)
{
    return dtype_bits(dtype) == 4 ? term_with(builder, OP_DIVIDE, elements, 2)
                                  : term_with(builder, OP_MULTIPLY, elements, dtype_bytes(dtype));
}

enum { ARRAY_WORDS = sizeof(struct array_place) / sizeof(int64_t) };

static void take_words(struct plan_builder *builder, int first, int count)
{
    for (int i = first; i < first + count; i++)
        builder->call.words[i] =
            add_term(builder, (struct term){.operation = OP_ARGUMENT, .constant = i});
}

void plan_take_operands(struct plan_builder *builder, const struct problem *problem)
{
    FOR_EACH_OPERAND (row)
        if (operand_dtype(row, problem) != JIT_GEMM_NONE)
            take_words(builder, row->first_word, row->words);
    if (problem->ragged)
        take_words(builder, WORD_OF(offsets), 1);
    const struct signature *epilogue = problem_epilogue(problem);
    for (int i = 0; epilogue && i < epilogue->program.tree.operand_count; i++)
        take_words(builder, WORD_OF(arrays) + i * ARRAY_WORDS, ARRAY_WORDS);
    if (problem->device_alpha)
        take_words(builder, WORD_OF(device_alpha), 1);
    if (problem->device_beta)
        take_words(builder, WORD_OF(device_beta), 1);
    if (problem->gather)
        take_words(builder, WORD_OF(gather), 2);
    if (problem->gather_k)
        take_words(builder, WORD_OF(gather_k), 1);
    if (problem->scatter)
        take_words(builder, WORD_OF(scatter), 2);
}

void plan_begin(struct plan_builder *builder, struct plan *plan, const struct target *target,
                int64_t max_multiprocessors)
{
    memset(plan, 0, sizeof *plan);
    *builder = (struct plan_builder){
        .plan = plan,
        .capped = max_multiprocessors > 0,
        .dependent_launch = target->features & FEATURE_DEPENDENT_LAUNCH,
    };
    plan->workspace_bytes = term_constant(builder, 0);
    plan->fits = plan->chunks = term_constant(builder, 1);
    take_words(builder, 0, WORD_OF(c));
    take_words(builder, WORD_OF(d), operand_rows[OPERAND_D].words);
    take_words(builder, WORD_OF(split_k), 1);
    builder->call.splits = term_constant(builder, 1);
    builder->multiprocessors = term_input(builder, OP_MULTIPROCESSORS);
    if (builder->capped)
        builder->multiprocessors =
            term_with(builder, OP_MIN, builder->multiprocessors, max_multiprocessors);
}

static void require_order(struct plan_builder *builder, term_id x, term_id y)
{
    builder->plan->fits =
        term_of(builder, OP_MULTIPLY, builder->plan->fits, term_of(builder, OP_AT_MOST, x, y));
}

void plan_require(struct plan_builder *builder, term_id x, int64_t low, int64_t high)
{
    if (low > 0) /* no size is negative */
        require_order(builder, term_constant(builder, low), x);
    if (high < INT64_MAX)
        require_order(builder, x, term_constant(builder, high));
}

term_id plan_reserve(struct plan_builder *builder, term_id bytes)
{
    const term_id offset = builder->plan->workspace_bytes;
    builder->plan->workspace_bytes =
        term_of(builder, OP_ADD, offset, term_round_up(builder, bytes, WORKSPACE_ALIGNMENT));
    return term_of(builder, OP_ADD, term_input(builder, OP_WORKSPACE), offset);
}

term_id plan_grid(struct plan_builder *builder, term_id work, int residents)
{
    const term_id slots =
        term_with(builder, OP_MULTIPLY, builder->multiprocessors, builder->capped ? 1 : residents);
    return term_of(builder, OP_MIN, work, slots);
}

struct bindings bindings_swapped(struct bindings arguments)
{
    struct bindings result = arguments;
    result.m = arguments.n;
    result.n = arguments.m;
    FOR_EACH_OPERAND (row)
        memcpy(&result.words[operand_rows[row->twin].first_word], &arguments.words[row->first_word],
               row->words * sizeof(term_id));
    return result;
}
