#include "tests/harness/product.h"

#include "tests/harness/indices.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

/* All ones is a NaN in every type that has one, and not the one that arithmetic makes. */
enum { POISON = 0xff, GUARD_BYTES = 1024 };

const void *one_element_in(jit_gemm_dtype dtype)
{
    const int bytes = element_bytes(dtype);
    return bytes == 8   ? (const void *)8
           : bytes == 4 ? (const void *)4
           : bytes == 2 ? (const void *)2
                        : (const void *)1;
}

static double alpha_of(const jit_gemm_args *args)
{
    return args->a.dtype == JIT_GEMM_F64 && args->alpha_f64 != 0 ? args->alpha_f64 : args->alpha;
}

static double beta_of(const jit_gemm_args *args)
{
    return args->a.dtype == JIT_GEMM_F64 && args->beta_f64 != 0 ? args->beta_f64 : args->beta;
}

/* ---- Items and groups ---- */

struct range {
    int64_t begin, end;
};

/* What one item multiplies. */
struct part {
    struct range rows, columns, depths;
};

static int64_t item_count(const jit_gemm_args *args)
{
    return args->groups.ragged ? args->groups.count : args->batch;
}

static int32_t *offsets_for(const jit_gemm_args *shape, int64_t size, uint64_t seed)
{
    const int count = shape->groups.count;
    int32_t *offsets = zeroed((size_t)count, sizeof *offsets);
    if (shape->groups.offsets)
        return memcpy(offsets, shape->groups.offsets, (size_t)count * sizeof *offsets);
    for (int64_t i = 0, end = 0; i < count; i++) {
        if (random_between(&seed, 0, 3) > 0)
            end += random_between(&seed, 1, 3 * divide_up(size, count) + 1);
        offsets[i] = (int32_t)min64(end, size);
    }
    return offsets;
}

static struct part *parts_of(const jit_gemm_args *args, const int32_t *offsets)
{
    struct part *parts = zeroed((size_t)item_count(args) + 1, sizeof *parts);
    for (int64_t item = 0, start = 0; item < item_count(args); item++) {
        struct part *part = &parts[item];
        *part = (struct part){{0, args->m}, {0, args->n}, {0, args->k}};
        struct range *ranges[] = {NULL, &part->rows, &part->columns, &part->depths};
        struct range *own = ranges[args->groups.ragged];
        if (own) {
            *own = (struct range){start, clamp64(offsets[item], start, own->end)};
            start = own->end;
        }
    }
    return parts;
}

/* ---- Making operands ---- */

/* An operand's elements on the host. */
struct image {
    struct layout layout;
    char *bytes, *elements;
};

static double image_at(const struct image *image, int64_t item, int64_t row, int64_t column)
{
    const struct layout *layout = &image->layout;
    return load_element(layout->dtype, image->elements, index_in(layout, item, row, column));
}

static char *poisoned(int64_t bytes)
{
    return memset(zeroed((size_t)bytes, 1), POISON, (size_t)bytes);
}

static void upload(const struct product *product, struct guarded *to, const char *bytes)
{
    assert_ok(jit_gemm_malloc(product->context, (size_t)to->size, (void **)&to->memory));
    assert_ok(jit_gemm_copy(product->context, to->memory, bytes, (size_t)to->size, NULL));
}

/* `last` is the last item's part. */
static void fill(struct image *image, struct position at, const struct part *last,
                 const struct values *values, uint64_t seed)
{
    const struct layout *layout = &image->layout;
    const int64_t rows = at.role == ROLE_A   ? last->rows.end
                         : at.role == ROLE_B ? last->depths.end
                                             : layout->rows;
    const int64_t columns = at.role == ROLE_A   ? last->depths.end
                            : at.role == ROLE_B ? last->columns.end
                                                : layout->columns;
    if (layout->order == JIT_GEMM_INTERLEAVED_1) /* whose padding is zero */
        memset(image->elements, 0, (size_t)span_bytes(layout));
    for (int64_t item = 0; item < (layout->item_stride ? layout->items : 1); item++)
        for (at.row = 0; at.row < rows; at.row++)
            for (at.column = 0; at.column < columns; at.column++)
                store_element(layout->dtype, image->elements,
                              index_in(layout, item, at.row, at.column), values->at(&at, &seed));
}

static bool is_read(const jit_gemm_args *args, enum role role)
{
    switch (role) {
    case ROLE_C: return beta_of(args) != 0;
    case ROLE_D: return beta_of(args) != 0 && args->c.dtype == JIT_GEMM_NONE;
    case ROLE_BIAS: return true;
    default: return alpha_of(args) != 0;
    }
}

static const void *make_pointers(struct product *product, enum role role,
                                 const struct layout *layout, const char *first)
{
    const char **pointers = zeroed((size_t)layout->items, sizeof *pointers);
    for (int64_t item = 0; item < layout->items; item++)
        pointers[item] = first + index_in(layout, item, 0, 0) * element_bytes(layout->dtype);
    struct guarded *array = &product->pointer_arrays[role];
    array->size = array->end = layout->items * (int64_t)sizeof *pointers;
    upload(product, array, (const char *)pointers);
    free(pointers);
    return array->memory;
}

static void make_scalar(struct product *product, jit_gemm_scalar *scalar, double value,
                        struct guarded *place)
{
    if (scalar->dtype == JIT_GEMM_NONE)
        return;
    union {
        double f64;
        float f32;
        uint16_t half;
    } bytes;
    store_element(scalar->dtype, &bytes, 0, value);
    place->size = place->end = element_bytes(scalar->dtype);
    upload(product, place, (const char *)&bytes);
    scalar->data = place->memory;
}

static struct image make_operand(struct product *product, enum role role, const struct part *last,
                                 const struct values *values, uint64_t seed)
{
    jit_gemm_args *args = &product->args;
    const void **pointers[] = {&args->a.data,      &args->b.data,           &args->c.data,
                               &args->bias.data,   &args->scale_a.data,     &args->scale_b.data,
                               &args->zero_b.data, [ROLE_D] = &args->d.data};
    struct image image = {.layout = layout_of(args, role)};
    if (image.layout.dtype == JIT_GEMM_NONE)
        return image;

    struct guarded *operand = &product->operands[role];
    operand->start = GUARD_BYTES + (intptr_t)*pointers[role];
    if (image.layout.pointers == JIT_GEMM_POINTERS_ANY)
        operand->start += element_bytes(image.layout.dtype);
    operand->end = operand->start + span_bytes(&image.layout);
    operand->size = operand->end + (role == ROLE_D || values->nan_after ? GUARD_BYTES : 0);
    image.bytes = poisoned(operand->size);
    image.elements = image.bytes + operand->start;
    if (is_read(args, role) && operand->end > operand->start)
        fill(&image,
             (struct position){role == ROLE_D ? ROLE_C : role, image.layout.dtype,
                               .b_dtype = args->b.dtype},
             last, values, seed);
    upload(product, operand, image.bytes);
    *pointers[role] = operand->memory + operand->start;
    if (image.layout.pointers)
        *pointers[role] = make_pointers(product, role, &image.layout, *pointers[role]);
    return image;
}

/* Returns the entries, which end where their allocation does. */
static int32_t *make_index(struct product *product, jit_gemm_index *index, uint64_t seed)
{
    const jit_gemm_args *g = &product->args;
    const int which = index == &g->gather_k ? 2 : index == &g->gather;
    const jit_gemm_index columns = {NULL, index->dtype, (int32_t)min64(g->k, INT32_MAX)};
    const int64_t count = which == 2 ? g->k * (index->rows ? item_count(g) : 1) : g->m;
    int32_t *entries = index_entries(which == 2 ? &columns : index, count, which, seed + which);
    struct guarded *place = &product->indices[which];
    place->size = place->end = count * (int64_t)sizeof *entries;
    if (entries)
        upload(product, place, (const char *)entries);
    index->data = place->memory;
    return entries;
}

/* Returns each item's part. The offsets end where their allocation does. */
static struct part *make_groups(struct product *product, uint64_t seed)
{
    jit_gemm_args *args = &product->args;
    if (!args->groups.ragged)
        return parts_of(args, NULL);
    const int64_t sizes[] = {0, args->m, args->n, args->k};
    int32_t *offsets = offsets_for(args, sizes[args->groups.ragged], seed);
    struct guarded *operand = &product->operands[ROLE_OFFSETS];
    operand->size = operand->end = args->groups.count * (int64_t)sizeof *offsets;
    upload(product, operand, (const char *)offsets);
    args->groups.offsets = (const int32_t *)operand->memory;
    struct part *parts = parts_of(args, offsets);
    free(offsets);
    return parts;
}

/* ---- The reference ---- */

static jit_gemm_dtype a_as_multiplied(const jit_gemm_args *args)
{
    return args->quantise_a.dtype ? args->quantise_a.dtype : args->a.dtype;
}

/* On the host, only the emulations of wgmma and tcgen05 do. */
static bool has_narrow_fp8_sums(void)
{
    const char *named = rig_options().families;
    return on_gpu() || (named && (strstr(named, "wgmma") || strstr(named, "tcgen05")));
}

/* Of the type in which it is summed, and enough for tensor cores that truncate. */
static double unit_of(const jit_gemm_args *args)
{
    return args->a.dtype == JIT_GEMM_F64 ? 0x1p-52 : 0x1p-23;
}

/* Let S be the sum of |a b| along K, and u that unit.
 * Roundings that fall at random add up to about sqrt(K) u S, and those that all fall one way, once
 * for each 8 of K, to K/8 u S. Cutting both operands to tf32 costs up to 2^-9 S more.
 * FP8 tensor cores cut each product to about 2^-13 of the sum that it joins, and at random. */
static double sum_tolerance(const jit_gemm_args *args, const struct values *values)
{
    bool cut = is_fp8(a_as_multiplied(args)) && has_narrow_fp8_sums() && !values->short_products;
    bool tf32 = args->a.dtype == JIT_GEMM_F32 && args->flags & JIT_GEMM_ALLOW_TF32 &&
                !(args->flags & JIT_GEMM_BATCH_INVARIANT);
    double k = (double)args->k;
    return (2 * sqrt(k) + k / 8 + 8) * unit_of(args) + (tf32 ? 0x1p-9 : 0) + (cut ? 0x1p-8 : 0);
}

/* Rounding keeps order, so a value within `error` of x rounds to between these two. */
static void allow(struct product *product, int64_t index, double x, double error)
{
    const jit_gemm_args *args = &product->args;
    /* No activation is steeper than 1.13, and the smooth ones are only approximated. */
    if (args->activation > JIT_GEMM_RELU)
        error = 1.13 * error + 8 * unit_of(args) * fabs(x);
    double y = activate(args->activation, x);
    product->low[index] = round_to(args->d.dtype, y - error);
    product->high[index] = round_to(args->d.dtype, y + error);
}

static double scale_at(const jit_gemm_scale *scale, const struct image *image, int64_t item,
                       int64_t line, int64_t k)
{
    return image_at(image, item, scale->block ? line / scale->block : 0,
                    scale->block_k ? k / scale->block_k : 0);
}

static double a_at(const jit_gemm_args *args, const struct image *images, int64_t item, int64_t row,
                   int64_t k)
{
    if (row < 0)
        return 0;
    const double value = image_at(&images[ROLE_A], item, row, k);
    if (!args->scale_a.dtype || args->quantise_a.dtype)
        return value;
    return value * scale_at(&args->scale_a, &images[ROLE_SCALE_A], item, row, k);
}

/* Weights are rounded where the header says. */
static double b_at(const jit_gemm_args *args, const struct image *images, int64_t item,
                   int64_t column, int64_t k)
{
    double value = image_at(&images[ROLE_B], item, k, column);
    if (is_tabled(args->b.dtype))
        value = round_to(args->a.dtype, tabled_value(args->b.dtype, (int)value));
    if (args->zero_b.dtype) {
        const double zero = scale_at(&args->zero_b, &images[ROLE_ZERO], item, column, k);
        value = element_bits(a_as_multiplied(args)) == 8
                    ? offset_weight(a_as_multiplied(args), args->b.dtype, value, zero)
                    : round_to(args->a.dtype, (float)(value - zero));
    }
    const bool in_groups = element_bits(a_as_multiplied(args)) == 16 && args->scale_b.block_k;
    if (args->scale_b.dtype) {
        const double scale = scale_at(&args->scale_b, &images[ROLE_SCALE_B], item, column, k);
        value *= in_groups && is_tabled(args->b.dtype) ? round_to(args->a.dtype, scale) : scale;
    }
    if (args->scale_a.dtype && args->quantise_a.dtype) /* which is applied after A is quantised */
        value *= scale_at(&args->scale_a, &images[ROLE_SCALE_A], item, 0, 0);
    return in_groups ? round_to(args->a.dtype, (float)value) : value;
}

/* One item's rows of A or columns of B, scaled, each with its part of K contiguous. */
static double *lines_along_k(const struct product *product, const struct image *images,
                             int64_t item, bool of_b, struct range which, struct range depths)
{
    const jit_gemm_args *args = &product->args;
    const int32_t *gather = of_b ? NULL : product->gather;
    const int64_t count = which.end - which.begin, k = depths.end - depths.begin;
    double *lines = zeroed((size_t)(count * k), sizeof *lines);
    const int32_t *order = of_b || !product->gather_k
                               ? NULL
                               : product->gather_k + (args->gather_k.rows ? item * k : 0);
    for (int64_t line = 0; line < count; line++)
        for (int64_t i = 0; i < k; i++)
            if (!order || (order[i] >= 0 && order[i] < k))
                lines[line * k + i] = (of_b ? b_at : a_at)(
                    args, images, item, index_row(&args->gather, gather, which.begin + line),
                    order ? order[i] : depths.begin + i);
    const int64_t block = args->quantise_a.block_k ? args->quantise_a.block_k : k;
    for (int64_t line = 0; !of_b && args->quantise_a.dtype && line < count; line++)
        for (int64_t i = 0; i < k; i += block)
            if (args->quantise_a.dtype == JIT_GEMM_F4_E2M1)
                quantise_to_fp4(&args->scale_b, lines + line * k, k);
            else
                quantise_values(args->quantise_a.dtype, lines + line * k + i, min64(block, k - i));
    return lines;
}

/* This loop is most of a test's work, and sanitizers have nothing to find in it. */
__attribute__((no_sanitize("address", "thread", "undefined"))) static double
dot(const double *x, const double *y, int64_t count, double *magnitude)
{
    double sum = 0, sum_of_magnitudes = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += x[i] * y[i];
        sum_of_magnitudes += fabs(x[i] * y[i]);
    }
    *magnitude = sum_of_magnitudes;
    return sum;
}

_Static_assert(LDBL_MANT_DIG > DBL_MANT_DIG, "f64 is checked in long doubles");

__attribute__((no_sanitize("address", "thread", "undefined"))) static long double
long_dot(const double *x, const double *y, int64_t count)
{
    long double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (long double)x[i] * y[i];
    return sum;
}

static void expect_item(struct product *product, const struct image *images, int64_t item,
                        struct part part, const struct values *values)
{
    const jit_gemm_args *args = &product->args;
    const struct image *c = &images[args->c.dtype ? ROLE_C : ROLE_D];
    if (alpha_of(args) == 0)
        part.depths.end = part.depths.begin;
    const int64_t k = part.depths.end - part.depths.begin;
    const int64_t output = images[ROLE_D].layout.items > 1 ? item : 0;
    const bool is_exact =
        args->d.dtype == JIT_GEMM_I32 ||
        (values->exact && alpha_of(args) == args->alpha && beta_of(args) == args->beta &&
         !args->quantise_a.dtype && args->b.dtype != JIT_GEMM_NF4);
    const double tolerance = sum_tolerance(args, values);
    double *rows = lines_along_k(product, images, item, false, part.rows, part.depths);
    double *columns = lines_along_k(product, images, item, true, part.columns, part.depths);
    for (int64_t i = part.rows.begin; i < part.rows.end; i++) {
        const int64_t target = index_row(&args->scatter, product->scatter, i);
        for (int64_t j = part.columns.begin; target >= 0 && j < part.columns.end; j++) {
            double magnitude;
            const double *x = rows + (i - part.rows.begin) * k,
                         *y = columns + (j - part.columns.begin) * k;
            long double sum = dot(x, y, k, &magnitude);
            if (args->a.dtype == JIT_GEMM_F64)
                sum = long_dot(x, y, k);
            double addend = beta_of(args) != 0 ? beta_of(args) * image_at(c, item, i, j) : 0;
            double bias = args->bias.dtype ? image_at(&images[ROLE_BIAS], item, i, j) : 0;
            double error = tolerance * fabs(alpha_of(args)) * magnitude +
                           2 * unit_of(args) * (fabs(addend) + fabs(bias));
            allow(product, (output * args->m + target) * args->n + j,
                  (double)(alpha_of(args) * sum + addend + bias), is_exact ? 0 : error);
        }
    }
    free(rows);
    free(columns);
}

struct product *product_create_in(jit_gemm_context *context, const jit_gemm_args *shape,
                                  const struct values *values, uint64_t seed)
{
    struct product *product = zeroed(1, sizeof *product);
    product->args = *shape;
    product->context = context;
    struct part *parts = make_groups(product, seed);
    struct part last = parts[max64(item_count(shape) - 1, 0)];
    product->gather = make_index(product, &product->args.gather, seed);
    product->scatter = make_index(product, &product->args.scatter, seed);
    product->gather_k = make_index(product, &product->args.gather_k, seed);
    if (product->gather)
        last.rows.end = shape->gather.rows;
    struct image images[ROLE_COUNT] = {0};
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (role != ROLE_OFFSETS)
            images[role] = make_operand(product, role, &last, values, random_next(&seed));
    make_scalar(product, &product->args.device_alpha, alpha_of(shape), &product->alpha);
    make_scalar(product, &product->args.device_beta, beta_of(shape), &product->beta);

    size_t elements = (size_t)(images[ROLE_D].layout.items * images[ROLE_D].layout.rows * shape->n);
    product->low = zeroed(elements, sizeof *product->low);
    product->high = zeroed(elements, sizeof *product->high);
    for (size_t i = 0; (shape->groups.ragged || product->scatter) && i < elements; i++)
        product->low[i] = INFINITY;
    for (int64_t item = 0; item < item_count(shape); item++)
        expect_item(product, images, item, parts[item], values);
    free(parts);

    product->before = images[ROLE_D].bytes;
    product->after = poisoned(product->operands[ROLE_D].size);
    for (enum role role = 0; role < ROLE_D; role++)
        free(images[role].bytes);
    return product;
}

struct product *product_create(const jit_gemm_args *shape, const struct values *values)
{
    static uint64_t seed;
    return product_create_in(shared_context(), shape, values, seed++);
}

void product_destroy(struct product *product)
{
    product_give_workspace(product, 0);
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        assert_ok(jit_gemm_free(product->context, product->operands[role].memory));
        assert_ok(jit_gemm_free(product->context, product->pointer_arrays[role].memory));
    }
    assert_ok(jit_gemm_free(product->context, product->alpha.memory));
    assert_ok(jit_gemm_free(product->context, product->beta.memory));
    for (int i = 0; i < COUNT_OF(product->indices); i++)
        assert_ok(jit_gemm_free(product->context, product->indices[i].memory));
    free(product->gather);
    free(product->scatter);
    free(product->gather_k);
    free(product->before);
    free(product->after);
    free(product->low);
    free(product->high);
    free(product);
}

void product_give_workspace(struct product *product, int64_t bytes)
{
    struct guarded *workspace = &product->workspace;
    assert_ok(jit_gemm_free(product->context, workspace->memory));
    *workspace =
        (struct guarded){NULL, GUARD_BYTES, GUARD_BYTES + bytes, bytes + GUARD_BYTES + GUARD_BYTES};
    if (bytes) {
        char *poison = poisoned(workspace->size);
        upload(product, workspace, poison);
        free(poison);
    }
    product->args.workspace = bytes ? workspace->memory + workspace->start : NULL;
    product->args.workspace_size = bytes;
}

/* ---- Checking ---- */

#define COMPLAIN(product, ...) \
    (snprintf((product)->complaint, sizeof(product)->complaint, __VA_ARGS__), false)

static bool succeeded(struct product *product, jit_gemm_status status)
{
    return status == JIT_GEMM_OK ||
           COMPLAIN(product, "%s: %.200s", jit_gemm_status_name(status), jit_gemm_last_error());
}

static bool copy(struct product *product, void *to, const void *from, int64_t bytes)
{
    return succeeded(
        product, jit_gemm_copy(product->context, to, from, (size_t)bytes, product->args.stream));
}

bool product_reset(struct product *product)
{
    const struct guarded *d = &product->operands[ROLE_D];
    return copy(product, d->memory, product->before, d->size);
}

static bool fetch(struct product *product)
{
    const struct guarded *d = &product->operands[ROLE_D];
    return copy(product, product->after, d->memory, d->size);
}

/* The offset of the first byte that is not poison, or -1. */
static int64_t first_written(const char *bytes, int64_t size)
{
    if (bytes[0] == (char)POISON && memcmp(bytes, bytes + 1, (size_t)size - 1) == 0)
        return -1;
    int64_t offset = 0;
    while (bytes[offset] == (char)POISON)
        offset++;
    return offset;
}

static bool workspace_guards_hold(struct product *product)
{
    const struct guarded *workspace = &product->workspace;
    char guards[2][GUARD_BYTES];
    return !workspace->memory ||
           (copy(product, guards[0], workspace->memory, GUARD_BYTES) &&
            copy(product, guards[1], workspace->memory + workspace->end, GUARD_BYTES) &&
            (first_written((const char *)guards, sizeof guards) < 0 ||
             COMPLAIN(product, "a byte outside the workspace was written")));
}

/* Poisons each element that it has checked, which must leave nothing but poison. */
static bool elements_are_right(struct product *product, char *elements)
{
    const struct layout d = layout_of(&product->args, ROLE_D);
    const int size = element_bytes(d.dtype);
    const char *before = product->before + product->operands[ROLE_D].start;
    const double *low = product->low, *high = product->high;
    for (int64_t item = 0; item < d.items; item++) {
        for (int64_t row = 0; row < d.rows; row++) {
            for (int64_t column = 0; column < d.columns; column++, low++, high++) {
                int64_t index = index_in(&d, item, row, column);
                const double value = load_element(d.dtype, elements, index);
                const bool in_a_group = !(*low > *high);
                if (!in_a_group &&
                    memcmp(elements + index * size, before + index * size, (size_t)size) != 0)
                    return COMPLAIN(product,
                                    "D[%" PRId64 "][%" PRId64 "] is no result, but was written",
                                    row, column);
                if (in_a_group &&
                    (isnan(*low) ? !isnan(value) : !(value >= *low && value <= *high)))
                    return COMPLAIN(
                        product,
                        "D[%" PRId64 "][%" PRId64 "][%" PRId64
                        "] is %.17g%s, not in [%.17g, %.17g]",
                        item, row, column, value,
                        first_written(elements + index * size, size) < 0 ? " (unwritten)" : "",
                        *low, *high);
                for (int i = 0; i < size; i++)
                    elements[index * size + i] = (char)POISON;
            }
        }
    }
    return true;
}

bool product_is_right(struct product *product)
{
    if (!fetch(product))
        return false;
    const struct guarded *d = &product->operands[ROLE_D];
    char *rest = memcpy(zeroed((size_t)d->size, 1), product->after, (size_t)d->size);
    bool right = elements_are_right(product, rest + d->start);
    int64_t stray = right ? first_written(rest, d->size) : -1;
    free(rest);
    if (stray >= 0)
        return COMPLAIN(product, "a write strayed to %" PRId64 " bytes from D's start, outside D",
                        stray - d->start);
    return right && workspace_guards_hold(product);
}

bool product_is_untouched(struct product *product)
{
    return fetch(product) &&
           (memcmp(product->before, product->after, (size_t)product->operands[ROLE_D].size) == 0 ||
            COMPLAIN(product, "D was written"));
}

bool product_computes(struct product *product, jit_gemm_context *context)
{
    return product_reset(product) && succeeded(product, jit_gemm(context, &product->args)) &&
           product_is_right(product);
}

double product_element(const struct product *product, int64_t item, int64_t row, int64_t column)
{
    const struct layout d = layout_of(&product->args, ROLE_D);
    return load_element(d.dtype, product->after + product->operands[ROLE_D].start,
                        index_in(&d, item, row, column));
}

void check_product(bool right, const struct product *product, const char *file, int line)
{
    if (!right)
        fail_at(file, line, "%s: %s", shape_text(&product->args).text, product->complaint);
}

void check_shape(jit_gemm_context *context, const jit_gemm_args *shape, const char *file, int line)
{
    const struct values *kinds[] = {&small_integers, &full_range};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        struct product *product = product_create(shape, kinds[i]);
        check_product(product_computes(product, context), product, file, line);
        product_destroy(product);
    }
}
