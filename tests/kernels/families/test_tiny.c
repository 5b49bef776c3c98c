/* The tiny family has its sizes compiled in, so the sweep's seldom fit it. This draws classes,
 * sizes and candidates for it, and takes the sweep's variables for a count, a seed and a filter. */
#include "jit/kernels/listing.h"
#include "tests/harness/force.h"
#include "tests/harness/picks.h"

#include <regex.h>

enum { GPU_DRAWS = 192, HOST_DRAWS = 24, SANITIZED_DRAWS = 4, VARIANTS = 8 };
enum { FIRST_PACKED = 5 }; /* of the variants */

struct draw {
    struct problem_class class;
    struct sizes sizes;
    jit_gemm_varying varying;
    struct problem problem;
    struct build build;
};

static bool one_in(uint64_t *seed, int chances)
{
    return random_between(seed, 1, chances) == 1;
}

static unsigned some_operands(uint64_t *seed)
{
    return (unsigned)random_between(seed, 0, OF_ALL);
}

static int64_t small_size(uint64_t *seed)
{
    return random_between(seed, 1, one_in(seed, 4) ? 40 : 13);
}

/* A third of the draws are sure to take the quick path, with spans that end anywhere. */
static bool has_ragged_spans(int number)
{
    return number % 3 == 1;
}

static struct problem_class draw_class(uint64_t *seed, int number)
{
    static const jit_gemm_dtype types[] = {JIT_GEMM_F32, JIT_GEMM_BF16, JIT_GEMM_F64, JIT_GEMM_F16};
    struct problem_class class = {.dtype = types[number % COUNT_OF(types)]};
    class.by_columns = some_operands(seed);
    class.unaligned = one_in(seed, 2) ? OF_ALL : some_operands(seed);
    class.pointers = one_in(seed, 4) ? some_operands(seed) : 0;
    class.broadcast = one_in(seed, 3) ? some_operands(seed) & ~OF_D : 0;
    class.in_f32 = element_bits(class.dtype) == 16 && one_in(seed, 4) ? OF_C | OF_D : 0;
    class.c_apart = one_in(seed, 3);
    class.in_place = !class.c_apart && one_in(seed, 3);
    if (!class.c_apart)
        class.pointers &= ~OF_C;
    if (has_ragged_spans(number)) {
        class.unaligned = OF_ALL;
        class.pointers = 0;
    }
    class.bias = one_in(seed, 3) ? class.dtype : JIT_GEMM_NONE;
    class.bias_axis = one_in(seed, 2) ? JIT_GEMM_PER_ROW : JIT_GEMM_PER_COLUMN;
    class.activation = one_in(seed, 4) ? JIT_GEMM_RELU : JIT_GEMM_IDENTITY;
    if (class.c_apart && one_in(seed, 2))
        class.device_alpha = class.device_beta = class.dtype;
    return class;
}

/* Half have a long batch, and the others a long M, N or K. */
static void draw_sizes(uint64_t *seed, int number, struct draw *draw)
{
    int64_t *sizes[] = {&draw->sizes.m, &draw->sizes.k, &draw->sizes.n, &draw->sizes.k};
    draw->sizes = (struct sizes){small_size(seed), small_size(seed), small_size(seed)};
    if (number % 3 == 0) { /* so that an aligned matrix can be packed too */
        draw->sizes.n = round_up(draw->sizes.n, 8);
        draw->sizes.k = round_up(draw->sizes.k, 8);
    }
    const int64_t products = draw->sizes.m * draw->sizes.n * draw->sizes.k;
    draw->class.batch = (int)(random_between(seed, 17, 40) + min64(300000 / products, 1500));
    if (number / 4 % 2) {
        *sizes[random_between(seed, 0, COUNT_OF(sizes) - 1)] = random_between(seed, 2048, 4000);
        draw->class.batch = (int)random_between(seed, 1, 2);
    }
    draw->varying = (jit_gemm_varying)random_between(seed, 0, JIT_GEMM_VARY_ALL);
}

/* With no gaps but those that keep it aligned, and on a multiple of 16 bytes. */
static void pack(jit_gemm_matrix *matrix, int64_t rows, int64_t columns, bool is_unaligned)
{
    if (!matrix->dtype)
        return;
    const int64_t length = matrix->layout == JIT_GEMM_ROW_MAJOR ? columns : rows;
    matrix->data = NULL;
    matrix->ld =
        is_unaligned ? max64(length, 2) : round_up(length, 128 / element_bits(matrix->dtype));
    matrix->batch_stride = matrix->batch_stride ? JIT_GEMM_PACKED : 0;
}

/* After the first variant, the sizes that vary shrink. So they do after the first packed one. */
static jit_gemm_args shape_of(const struct draw *draw, int variant)
{
    struct sizes sizes = draw->sizes;
    int64_t *each[] = {&sizes.m, &sizes.n, &sizes.k};
    const struct problem problem = {.varying = draw->varying};
    for (enum size size = SIZE_M; size <= SIZE_K; size++)
        if (problem_varies(&problem, size))
            *each[size] = max64(*each[size] - variant % FIRST_PACKED, 1);
    jit_gemm_args shape = class_shape(&draw->class, sizes, variant);
    if (variant >= FIRST_PACKED) {
        pack(&shape.a, shape.m, shape.k, draw->class.unaligned & OF_A);
        pack(&shape.b, shape.k, shape.n, draw->class.unaligned & OF_B);
        pack(&shape.c, shape.m, shape.n, draw->class.unaligned & OF_C);
        pack(&shape.d, shape.m, shape.n, draw->class.unaligned & OF_D);
    }
    shape.varying = draw->varying;
    return shape;
}

/* The host has too few multiprocessors to bring out the tilings that a card gets. */
static void draw_candidate(uint64_t *seed, struct device_info device, int number, struct draw *draw)
{
    const jit_gemm_args shape = shape_of(draw, 0);
    struct candidates list;
    draw->problem = shape_problem(&shape);
    device.multiprocessors = (int)max64(device.multiprocessors, 16);
    assert_ok(candidates_list(&draw->problem, &device, family_bit(&tiny_family), &list));
    int place = (int)random_between(seed, 0, list.count - 1);
    for (int tries = 0; has_ragged_spans(number) && tries < list.count; tries++) {
        const struct tiling *t = &list.items[place].tiling;
        if (element_bits(draw->class.dtype) == 16 ? t->patch.by_mma : t->stages > 1)
            break;
        place = (place + 1) % list.count;
    }
    draw->build.candidate = list.items[place];
    free(list.items);
}

static struct draw *draw_all(const struct device_info *device, int count)
{
    uint64_t seed = (uint64_t)number_from_environment("JIT_GEMM_SWEEP_SEED", 1);
    struct draw *draws = zeroed((size_t)count, sizeof *draws);
    for (int i = 0; i < count; i++) {
        draws[i].class = draw_class(&seed, i);
        draw_sizes(&seed, i, &draws[i]);
        draw_candidate(&seed, *device, i, &draws[i]);
    }
    return draws;
}

struct compiling {
    jit_gemm_context *context;
    const struct device_info *device;
    struct draw *draws;
};

static void compile_one(int index, void *user)
{
    const struct compiling *all = user;
    struct draw *draw = &all->draws[index];
    const jit_gemm_status status = builds_compile(&all->context->compilers, all->device,
                                                  &draw->problem, &draw->build, 1, NULL);
    if (status != JIT_GEMM_OK)
        draw->build.status = status;
}

static void assert_built(const struct draw *draw)
{
    if (draw->build.status != JIT_GEMM_OK)
        fail_test("%s for %s: %s", candidate_name(&draw->build.candidate).text,
                  problem_text(&draw->problem).text, draw->build.message);
}

static void assert_same_bits_again(struct device *device, const struct program *program,
                                   struct product *product)
{
    const size_t size = (size_t)product->operands[ROLE_D].size;
    char *first = memcpy(zeroed(size, 1), product->after, size);
    assert_int_equal(force_run(device, program, product), RIGHT);
    assert_memory_equal(first, product->after, size);
    free(first);
}

/* With a cap, a block goes round its ring several times. */
static void assert_runs_right(struct device *device, struct draw *draw)
{
    assert_built(draw);
    assert_ok(program_load(device, &draw->build.program));
    for (int variant = 0; variant < VARIANTS; variant++) {
        const jit_gemm_args shape = shape_of(draw, variant);
        struct product *product =
            product_create(&shape, variant % 2 ? &full_range : &small_integers);
        const enum outcome outcome = force_run(device, &draw->build.program, product);
        if (outcome != RIGHT) {
            printf("WRONG %s\n    %s\n        %s\n", candidate_name(&draw->build.candidate).text,
                   shape_text(&shape).text,
                   outcome == WRONG ? product->complaint : "it does not fit");
            fail_test("variant %d of %s is wrong", variant, problem_text(&draw->problem).text);
        }
        if (variant == 1)
            assert_same_bits_again(device, &draw->build.program, product);
        product_destroy(product);
    }
}

TEST(drawn_candidates_are_right)
{
#ifdef __SANITIZE_ADDRESS__
    const int usual = SANITIZED_DRAWS;
#else
    const int usual = on_gpu() ? GPU_DRAWS : HOST_DRAWS;
#endif
    const int count = (int)number_from_environment("JIT_GEMM_SWEEP_COUNT", usual);
    const char *only = getenv("JIT_GEMM_SWEEP_ONLY");
    regex_t filter;
    assert_int_equal(regcomp(&filter, only ? only : "", REG_EXTENDED | REG_NOSUB), 0);
    struct entered entered = enter_device(shared_context());
    struct compiling all = {shared_context(), &entered.device->info,
                            draw_all(&entered.device->info, count)};
    for (int i = 0; i < count; i++)
        all.draws[i].problem.max_multiprocessors = i % 3 ? 2 : 0;
    if (!only)
        parallel_for(count, 0, compile_one, &all);
    for (int i = 0; i < count; i++) {
        if (regexec(&filter, candidate_name(&all.draws[i].build.candidate).text, 0, NULL, 0) != 0)
            continue;
        if (only)
            compile_one(i, &all);
        assert_runs_right(entered.device, &all.draws[i]);
    }
    printf("%d right, 0 wrong\n", count);
    regfree(&filter);
    free(all.draws);
    device_leave(entered.device, &entered.scope);
}

/* The first of the family on a target's short list, or else one with no family. */
static struct candidate first_pick(const char *target, const jit_gemm_args *shape)
{
    struct device_info device;
    struct candidates list;
    const struct problem problem = shape_problem(shape);
    assert_ok(target_device(target, &device));
    assert_ok(candidates_list(&problem, &device, ALL_FAMILIES, &list));
    struct candidate first = {0};
    for (int i = candidates_shortlist(&list, SHORT_LIST_MAX) - 1; i >= 0; i--)
        if (list.items[i].family == &tiny_family)
            first = list.items[i];
    free(list.items);
    return first;
}

static jit_gemm_args typical_shape(int number)
{
    static const struct {
        int64_t m, n, k, batch;
        jit_gemm_dtype dtype;
        jit_gemm_layout a_layout;
    } shapes[] = {
        {23, 5, 13, 50000, JIT_GEMM_F64, JIT_GEMM_ROW_MAJOR},
        {3, 19, 6, 40000, JIT_GEMM_BF16, JIT_GEMM_COL_MAJOR},
        {2000000, 12, 12, 1, JIT_GEMM_F32, JIT_GEMM_ROW_MAJOR},
        {12, 12, 2000000, 1, JIT_GEMM_F32, JIT_GEMM_COL_MAJOR},
    };
    const int i = number % COUNT_OF(shapes);
    jit_gemm_args shape = jit_gemm_init(shapes[i].m, shapes[i].n, shapes[i].k, shapes[i].dtype);
    shape.batch = shapes[i].batch;
    shape.a.layout = shapes[i].a_layout;
    return shape;
}

TEST(every_target_tries_it_for_its_shapes_and_not_for_others)
{
    const jit_gemm_args square = jit_gemm_init(512, 512, 512, JIT_GEMM_F32);
    for (const struct target *target = targets; target < targets + target_count; target++) {
        if (target->features & FEATURE_EMULATION)
            continue;
        for (int i = 0; i < 4; i++) {
            const jit_gemm_args shape = typical_shape(i);
            if (!first_pick(target->name, &shape).family)
                fail_test("%s does not try it for %s", target->name, shape_text(&shape).text);
        }
        assert_null(first_pick(target->name, &square).family);
    }
}

TEST(the_tuner_also_tries_a_close_rival)
{
    const jit_gemm_args shape = jit_gemm_init(300000, 23, 16, JIT_GEMM_F16);
    const struct problem problem = shape_problem(&shape);
    struct device_info device;
    struct candidates list;
    assert_ok(target_device("sm_90a", &device));
    assert_ok(candidates_list(&problem, &device, ALL_FAMILIES, &list));
    const int count = candidates_shortlist(&list, SHORT_LIST_MAX);
    int own = 0;
    for (int i = 0; i < count; i++)
        own += list.items[i].family == &tiny_family;
    free(list.items);
    assert_in_range(own, 1, count - 1);
}

static void assert_compiles_for(const char *target, int first, int count)
{
    jit_gemm_options options = jit_gemm_options_init();
    options.cache_dir = "none";
    options.compiler = target[0] == 's' ? nvrtc_for_every_target() : NULL;
    jit_gemm_context *context = context_with(&options);
    const struct device_info device = device_with_compiler(context, target);
    struct draw *draw = zeroed(1, sizeof *draw);
    for (int i = first; i < first + count; i++) {
        const jit_gemm_args shape = typical_shape(i);
        *draw = (struct draw){.problem = shape_problem(&shape),
                              .build.candidate = first_pick(target, &shape)};
        compile_one(0, &(struct compiling){context, &device, draw});
        assert_built(draw);
        assert_false(program_spills(&draw->build.program));
    }
    free(draw);
    jit_gemm_context_destroy(context);
}

TEST(it_compiles_for_hopper)
{
    assert_compiles_for("sm_90a", 0, 4);
}

TEST(it_compiles_without_cp_async)
{
    assert_compiles_for("sm_75", 1, 1);
}

TEST(it_compiles_for_amd)
{
    assert_compiles_for("gfx90a", 3, 2);
}

static bool fits(const struct program *program, const jit_gemm_args *shape)
{
    struct call call;
    assert_ok(call_describe(shape, &call));
    return plan_needs(&program->plan, &call, &(struct device_info){.multiprocessors = 4}).fits;
}

/* Another problem may try to borrow its plan. */
TEST(its_plan_fits_only_the_sizes_that_it_was_made_for)
{
    struct entered entered = enter_device(shared_context());
    jit_gemm_args shape = typical_shape(0);
    const struct problem problem = shape_problem(&shape);
    const struct candidate pick =
        first_pick(on_gpu() ? entered.device->info.target.name : "sm_90a", &shape);
    const struct program program = force_build(shared_context(), entered.device, &problem, &pick);
    static const struct {
        int64_t m, n, k;
        bool fits;
    } calls[] = {{17, 5, 13, true},  {32, 5, 13, true},  {33, 5, 13, false}, {23, 4, 13, false},
                 {23, 6, 13, false}, {23, 5, 12, false}, {23, 5, 14, false}};
    for (int i = 0; i < COUNT_OF(calls); i++) {
        shape = jit_gemm_init(calls[i].m, calls[i].n, calls[i].k, JIT_GEMM_F64);
        assert_int_equal(fits(&program, &shape), calls[i].fits);
    }
    device_leave(entered.device, &entered.scope);
}

int main(void)
{
    setlinebuf(stdout);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drawn_candidates_are_right),
        cmocka_unit_test(its_plan_fits_only_the_sizes_that_it_was_made_for),
        cmocka_unit_test(every_target_tries_it_for_its_shapes_and_not_for_others),
        cmocka_unit_test(the_tuner_also_tries_a_close_rival),
        cmocka_unit_test(it_compiles_for_hopper),
        cmocka_unit_test(it_compiles_without_cp_async),
        cmocka_unit_test(it_compiles_for_amd),
    };
    const struct CMUnitTest first[] = {tests[0]};
    return getenv("JIT_GEMM_SWEEP_ONLY") ? RUN_TESTS(first) : RUN_TESTS(tests);
}
