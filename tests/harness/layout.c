#include "tests/harness/layout.h"

#include "jit/base/util.h"
#include "tests/harness/numbers.h"

static int per_word(jit_gemm_dtype dtype)
{
    return 32 / element_bits(dtype);
}

static struct layout matrix_layout(const jit_gemm_matrix *matrix, int64_t rows, int64_t columns)
{
    const jit_gemm_layout order = matrix->layout;
    const bool by_rows = order != JIT_GEMM_COL_MAJOR && order != JIT_GEMM_INTERLEAVED_1;
    const int multiple = order == JIT_GEMM_INTERLEAVED_1                              ? 128
                         : order == JIT_GEMM_AWQ                                      ? 8
                         : order != JIT_GEMM_GPTQ && element_bits(matrix->dtype) == 4 ? 2
                                                                                      : 1;
    const int64_t ld = matrix->ld ? matrix->ld : round_up(by_rows ? columns : rows, multiple);
    const int64_t lines = order == JIT_GEMM_GPTQ ? round_up(rows, per_word(matrix->dtype))
                          : by_rows              ? rows
                                                 : columns;
    return (struct layout){
        .dtype = matrix->dtype,
        .order = order,
        .rows = rows,
        .columns = columns,
        .item_stride = matrix->batch_stride == JIT_GEMM_PACKED ? ld * lines : matrix->batch_stride,
        .row_stride = by_rows ? ld : 1,
        .column_stride = by_rows ? 1 : ld,
    };
}

static struct layout bias_layout(const jit_gemm_args *args)
{
    const jit_gemm_vector *bias = &args->bias;
    bool per_row = bias->axis == JIT_GEMM_PER_ROW;
    int64_t stride = bias->stride ? bias->stride : 1;
    int64_t packed = stride * (per_row ? args->m : args->n);
    return (struct layout){
        .dtype = bias->dtype,
        .rows = per_row ? args->m : 1,
        .columns = per_row ? 1 : args->n,
        .item_stride = bias->batch_stride == JIT_GEMM_PACKED ? packed : bias->batch_stride,
        .row_stride = per_row ? stride : 0,
        .column_stride = per_row ? 0 : stride,
    };
}

static struct layout scale_layout(const jit_gemm_args *args, const jit_gemm_scale *scale,
                                  int64_t lines)
{
    const bool packed = !scale->stride && !scale->k_stride;
    const int64_t rows = scale->block ? divide_up(lines, scale->block) : 1;
    const int64_t columns = scale->block_k ? divide_up(args->k, scale->block_k) : 1;
    struct layout layout = {
        .dtype = scale->dtype,
        .rows = rows,
        .columns = columns,
        .item_stride = scale->batch_stride,
        .row_stride = !scale->block ? 0
                      : packed      ? columns
                                    : scale->stride,
        .column_stride = !scale->block_k ? 0
                         : packed        ? 1
                                         : scale->k_stride,
    };
    if (scale->batch_stride == JIT_GEMM_PACKED)
        layout.item_stride =
            max64(max64(rows * layout.row_stride, columns * layout.column_stride), 1);
    return layout;
}

static struct layout item_layout(const jit_gemm_args *args, enum role role)
{
    const int64_t rows_of_a = args->gather.dtype ? args->gather.rows : args->m;
    const int64_t rows_of_d = args->scatter.dtype ? args->scatter.rows : args->m;
    switch (role) {
    case ROLE_A: return matrix_layout(&args->a, rows_of_a, args->k);
    case ROLE_B: return matrix_layout(&args->b, args->k, args->n);
    case ROLE_C: return matrix_layout(&args->c, args->m, args->n);
    case ROLE_D: return matrix_layout(&args->d, rows_of_d, args->n);
    case ROLE_SCALE_A: return scale_layout(args, &args->scale_a, rows_of_a);
    case ROLE_SCALE_B: return scale_layout(args, &args->scale_b, args->n);
    case ROLE_ZERO: return scale_layout(args, &args->zero_b, args->n);
    default: return bias_layout(args);
    }
}

static bool has_entries_along_ragged(const jit_gemm_args *args, enum role role)
{
    const bool m = args->groups.ragged == JIT_GEMM_RAGGED_M;
    const bool n = args->groups.ragged == JIT_GEMM_RAGGED_N;
    const bool k = args->groups.ragged == JIT_GEMM_RAGGED_K;
    switch (role) {
    case ROLE_A: return m || k;
    case ROLE_B: return k || n;
    case ROLE_BIAS: return args->bias.axis == JIT_GEMM_PER_ROW ? m : n;
    case ROLE_SCALE_A: return (m && args->scale_a.block) || (k && args->scale_a.block_k);
    case ROLE_SCALE_B:
    case ROLE_ZERO: return (n && args->scale_b.block) || (k && args->scale_b.block_k);
    default: return m || n;
    }
}

struct layout layout_of(const jit_gemm_args *args, enum role role)
{
    struct layout layout = item_layout(args, role);
    const jit_gemm_pointer_arrays *arrays = &args->pointer_arrays;
    const jit_gemm_pointers pointers[ROLE_COUNT] = {arrays->a, arrays->b,
                                                    arrays->c, [ROLE_D] = arrays->d};
    layout.pointers = pointers[role];
    layout.items = args->groups.ragged ? args->groups.count : args->batch;
    if (has_entries_along_ragged(args, role))
        layout.items = 1;
    if (has_entries_along_ragged(args, role) || layout.item_stride == JIT_GEMM_SHARED)
        layout.item_stride = 0;
    return layout;
}

/* For each k of a run, its place: the header's formulas, turned round. */
static int interleaved_8[64], interleaved_4[64];

__attribute__((constructor)) static void list_interleaved_places(void)
{
    for (int t = 0; t < 4; t++) {
        for (int i = 0; i < 4; i++) {
            for (int j = 0; j < 4; j++)
                interleaved_8[16 * j + 8 * (i / 2) + 2 * t + i % 2] = 16 * t + 4 * j + i;
            for (int j = 0; j < 2; j++)
                for (int h = 0; h < 2; h++)
                    interleaved_4[32 * j + 8 * i + 2 * t + h] = 16 * t + 8 * j + 4 * h + i;
        }
    }
}

static int64_t awq_place(int64_t column)
{
    static const int order[] = {0, 2, 4, 6, 1, 3, 5, 7};
    int place = 0;
    while (order[place] != column % 8)
        place++;
    return column / 8 * 8 + place;
}

int64_t index_in(const struct layout *layout, int64_t item, int64_t row, int64_t column)
{
    if (layout->pointers)
        item = layout->items - 1 - item;
    if (layout->order == JIT_GEMM_INTERLEAVED_1) {
        const int *places = element_bits(layout->dtype) == 8 ? interleaved_8 : interleaved_4;
        row = row / 64 * 64 + places[row % 64];
    } else if (layout->order == JIT_GEMM_GPTQ) {
        const int fields = per_word(layout->dtype);
        const int64_t word = row / fields * layout->row_stride + column;
        return item * layout->item_stride + word * fields + row % fields;
    } else if (layout->order == JIT_GEMM_AWQ) {
        column = awq_place(column);
    }
    return item * layout->item_stride + row * layout->row_stride + column * layout->column_stride;
}

int64_t span_bytes(const struct layout *layout)
{
    if (!layout->items || !layout->rows || !layout->columns)
        return 0;
    const int unit = layout->order == JIT_GEMM_INTERLEAVED_1 ? 64
                     : layout->order >= JIT_GEMM_GPTQ        ? per_word(layout->dtype)
                                                             : 1;
    const int64_t lowest = layout->pointers ? layout->items - 1 : 0;
    const int64_t last = index_in(layout, lowest, layout->rows - 1, layout->columns - 1);
    const int64_t elements = (layout->items - 1) * layout->item_stride + round_up(last + 1, unit);
    return divide_up(elements * element_bits(layout->dtype), 8);
}
