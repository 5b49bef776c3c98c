/* The epilogue knows each element's item, row and column in the caller's D, on every way that a
 * kernel has to memory. Nothing in the library reads those yet. So these run on the host, with
 * kernels edited to fetch C by them, as the caller laid it out. */
#include "jit/kernels/listing.h"
#include "tests/harness/classes.h"
#include "tests/harness/force.h"

#include <regex.h>

#define C_AT(row, column)                                                           \
    "s/e.c = load_c(row, column);/e.c = C_TYPE == NONE || !e.is_inside ? 0 : "      \
    "load<C_TYPE>(args.c.data, e.item * args.c.batch_stride + " row " * args.c.ld " \
    "+ " column ");/"

static const struct path_to_d {
    const char *name, *class;
    const char *candidate; /* a regular expression */
    bool is_split;
} paths[] = {
    {"portable", "batch", "^portable [0-9x]+$", false},
    {"portable, swapped and grouped", "grouped-nt", "^portable [0-9x]+ swap$", false},
    {"the reduction", "batch", "^portable [0-9x]+ swap$", true},
    {"the reduction to a column-major D", "f16-nt-column-d", "^portable [0-9x]+$", true},
    {"ffma", "f32-tn-batch", "^ffma .* warps.x.x1 .* blocks.$", false},
    {"ffma, swapped, with warps along K", "f32-nn", "^ffma .* warps.x.x2 .* blocks. swap$", false},
    {"dmma, swapped, with warps along K", "f64-nn", "^dmma .* warps.x.x2 stages. swap$", false},
    {"mma", "batch", "^mma 128x128x32 .* stages.$", false},
    {"mma, swapped and grouped", "grouped-nt", "^mma .* stages. swap$", false},
    {"mma's rows, with TMA", "batch", "^mma 128x96x64 .* tma$", false},
    {"mma's columns, with TMA", "grouped-nt", "^mma 128x32x64 .* tma swap$", false},
    {"mma's split-K in a cluster", "bf16-nt", "^mma .* tma cluster1x1x2$", false},
    {"mfma, in passes", "bf16-nt", "^mfma 128x128x64 .* stages.$", false},
    {"skinny, swapped", "batch", "^skinny .* warps1x2 swap$", false},
    {"skinny's staged rows", "unaligned-d", "^skinny .* warps.x1$", false},
    {"wgmma's wide, narrow and held strips", "batch", "^wgmma 128x144 stages.$", false},
    {"wgmma's column-major strips", "bf16-nt", "^wgmma 128x128 stages. swap$", false},
    {"wgmma's direct stores", "bf16-nt", "^wgmma 64x32 stages[0-9]+ swap$", false},
    {"wgmma's unaligned rows, in groups along N", "grouped-n-nn", "^wgmma .* stages[0-9]+$", false},
    {"wgmma's tiles fitted to groups", "grouped-nt", "^wgmma 128x64 stages. swap$", false},
    {"wgmma's split-K in a cluster", "bf16-nt", "^wgmma .* cluster1x1x2$", false},
    {"wgmma's split-K between warpgroups", "w4a16-packed", "^wgmma .* teams swap$", false},
    {"tcgen05, grouped along K", "grouped-k-tn", "^tcgen05 .* stages[0-9]+$", false},
    {"tcgen05, swapped", "batch", "^tcgen05 128x64 stages. swap$", false},
};

static struct candidate first_match(const struct problem *problem, const struct device_info *device,
                                    const char *pattern)
{
    struct candidates list;
    regex_t filter;
    assert_ok(candidates_list(problem, device, (1U << family_count) - 1, &list));
    assert_int_equal(regcomp(&filter, pattern, REG_EXTENDED | REG_NOSUB), 0);
    int i = 0;
    while (i < list.count && regexec(&filter, candidate_name(&list.items[i]).text, 0, NULL, 0))
        i++;
    if (i == list.count)
        fail_test("no candidate matches %s", pattern);
    const struct candidate match = list.items[i];
    regfree(&filter);
    free(list.items);
    return match;
}

static void assert_outcome(const struct path_to_d *path, const char *edit, enum outcome expected)
{
    const struct path compiler = editing_compiler(edit);
    jit_gemm_options options = rig_options();
    options.backend = "host";
    options.compiler = compiler.text;
    jit_gemm_context *context = context_with(&options);
    struct entered entered = enter_device(context);

    struct problem_class class = *class_named(path->class);
    class.c_apart = true;
    const jit_gemm_args shape = class_shape(&class, (struct sizes){216, 144, 256}, 0);
    struct product *product = product_create_in(context, &shape, &small_integers, 1);
    const struct problem problem = shape_problem(&product->args);
    struct candidate candidate = first_match(&problem, &entered.device->info, path->candidate);
    candidate.splits += path->is_split;
    const struct program program = force_build(context, entered.device, &problem, &candidate);
    if (force_run(entered.device, &program, product) != expected)
        fail_test("%s, as %s: %s", path->name, candidate_name(&candidate).text, product->complaint);
    product_destroy(product);
    device_leave(entered.device, &entered.scope);
    jit_gemm_context_destroy(context);
}

TEST(every_path_gives_the_epilogue_the_callers_row_and_column)
{
    for (int i = 0; i < COUNT_OF(paths); i++)
        assert_outcome(&paths[i], C_AT("e.row", "e.column"), RIGHT);
}

/* Or the edit might have ceased to apply. */
TEST(a_wrong_column_would_show)
{
    assert_outcome(&paths[0], C_AT("e.row", "(e.column ^ 1)"), WRONG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_path_gives_the_epilogue_the_callers_row_and_column),
        cmocka_unit_test(a_wrong_column_would_show),
    };
    return RUN_TESTS(tests);
}
