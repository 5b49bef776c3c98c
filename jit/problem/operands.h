/* A call, parted into a problem and its run-time values, and the arrays that it names. */
#ifndef JIT_PROBLEM_OPERANDS_H
#define JIT_PROBLEM_OPERANDS_H

#include "jit/problem/footprint.h"
#include "jit/problem/problem.h"

struct call {
    struct problem problem;     /* at the caller's sizes, or the expected; K is 0 when alpha is */
    struct arguments arguments; /* with no defaults left in them */
    void *stream;
    void *workspace;
    int64_t workspace_size;
    bool if_ready;
    const char *rounded_scalar; /* "alpha" or "beta", if f64's seems to have lost bits; or NULL */
};

static inline bool call_is_empty(const struct call *call)
{
    return call->problem.m == 0 || call->problem.n == 0 || call->problem.batch == 0;
}

/* Sets of sizes, with a bit for each jit_gemm_ragged. */
enum {
    SPANS_M = 1 << JIT_GEMM_RAGGED_M,
    SPANS_N = 1 << JIT_GEMM_RAGGED_N,
    SPANS_K = 1 << JIT_GEMM_RAGGED_K,
    SPANS_MK = SPANS_M | SPANS_K,
    SPANS_KN = SPANS_K | SPANS_N,
    SPANS_MN = SPANS_M | SPANS_N,
};

/* Only a result is written, and only weights may be integers or constant. */
enum operand_role {
    ROLE_FACTOR,
    ROLE_WEIGHTS,
    ROLE_SCALE,
    ROLE_ZERO_POINT,
    ROLE_ADDEND,
    ROLE_RESULT
};

#define AS_NUMBER(NAME, ...) OPERAND_##NAME,
enum operand_name { ARGUMENTS(SKIP_ROW, AS_NUMBER, AS_NUMBER, AS_NUMBER) OPERAND_COUNT };

/* A row of the table in arguments.cuh. It reaches its operand by offsets alone, and functions take
 * the row, not its number, so an epilogue's operands can follow as rows made at run time. */
struct operand_row {
    const char *name, *constants_prefix;
    enum { FORM_MATRIX, FORM_VECTOR, FORM_SCALE } form;
    enum operand_role role;
    unsigned spans;
    enum operand_name twin;
    size_t in_args, in_problem, class_bytes;
    int first_word, words;
};

/* clang-format off */
#define AS_ROW(form, class, place, NAME, member, public, role, spans, twin)              \
    {#public, #NAME, form, role, spans, OPERAND_##twin, offsetof(jit_gemm_args, public), \
     offsetof(struct problem, member), sizeof(struct class), WORD_OF(member),            \
     sizeof(struct place) / sizeof(int64_t)},
/* clang-format on */
#define AS_MATRIX_ROW(...) AS_ROW(FORM_MATRIX, matrix_class, operand, __VA_ARGS__)
#define AS_VECTOR_ROW(...) AS_ROW(FORM_VECTOR, vector_class, operand, __VA_ARGS__)
#define AS_SCALE_ROW(...) AS_ROW(FORM_SCALE, scale_class, scales, __VA_ARGS__)

/* In the header, so that the loops that every call runs unroll to constants. */
static const struct operand_row operand_rows[] = {
    ARGUMENTS(SKIP_ROW, AS_MATRIX_ROW, AS_VECTOR_ROW, AS_SCALE_ROW)};

#define FOR_EACH_OPERAND(row) /* NOLINTNEXTLINE(*-macro-parentheses) */ \
    for (const struct operand_row *row = operand_rows; row < operand_rows + OPERAND_COUNT; row++)
#define UNROLL_EACH_OPERAND(row) _Pragma("GCC unroll 16") FOR_EACH_OPERAND (row)

/* Its jit_gemm_matrix, jit_gemm_vector or jit_gemm_scale, each of which starts with its data. */
static inline void *operand_given(const struct operand_row *row, const jit_gemm_args *args)
{
    return (char *)args + row->in_args;
}

/* Its member of pointer_arrays, or NULL if it has none. */
static inline jit_gemm_pointers *operand_pointers_given(const struct operand_row *row,
                                                        const jit_gemm_args *args)
{
    return row <= &operand_rows[OPERAND_D]
               ? (jit_gemm_pointers *)&args->pointer_arrays + (row - operand_rows)
               : NULL;
}

/* Its matrix_class, vector_class or scale_class, each of which starts with its type. */
static inline void *operand_class(const struct operand_row *row, const struct problem *problem)
{
    return (char *)problem + row->in_problem;
}

/* Its struct operand or struct scales. */
static inline void *operand_place(const struct operand_row *row, const struct call *call)
{
    return (char *)&call->arguments + row->first_word * sizeof(int64_t);
}

/* JIT_GEMM_NONE if it is absent. */
static inline int64_t operand_dtype(const struct operand_row *row, const struct problem *problem)
{
    return *(const int64_t *)operand_class(row, problem);
}

/* Has it C, or any other matrix that lies as the product does and is not D? */
static inline bool problem_has_matrix_beside_d(const struct problem *problem)
{
    FOR_EACH_OPERAND (row)
        if (row->form == FORM_MATRIX && row->spans == SPANS_MN && row != &operand_rows[OPERAND_D] &&
            operand_dtype(row, problem))
            return true;
    return false;
}

static inline bool operand_has_pointers(const struct operand_row *row,
                                        const struct problem *problem)
{
    return row->form == FORM_MATRIX &&
           ((const struct matrix_class *)operand_class(row, problem))->pointers;
}

static inline void operand_drop(const struct operand_row *row, struct problem *problem)
{
    memset(operand_class(row, problem), 0, row->class_bytes);
}

/* The sizes that it has entries along. */
static inline unsigned operand_spans(const struct operand_row *row, const struct problem *problem)
{
    const struct vector_class *vector = operand_class(row, problem);
    const struct scale_class *scale = operand_class(row, problem);
    if (row->form == FORM_VECTOR)
        return vector->axis == JIT_GEMM_PER_ROW ? SPANS_M : SPANS_N;
    if (row->form == FORM_SCALE)
        return (scale->block ? row->spans & SPANS_MN : 0) | (scale->block_k ? SPANS_K : 0);
    return row->spans;
}

/* A bit for each operand that is an unaligned matrix. */
unsigned problem_unaligned(const struct problem *problem);

/* The same product as D' = B' A', on the same memory. */
struct problem problem_transposed(const struct problem *problem);

#endif
