/* The host's emulation against the card: the same candidates, on the same small integers, must give
 * the same D. */
#include "jit/run/compile.h"
#include "tests/harness/force.h"
#include "tests/harness/picks.h"

enum { ON_CARD, EMULATED, SIDES };

static const struct sizes sizes[] = {{1, 1, 1}, {65, 67, 8}, {9, 21, 1096}, {260, 140, 200}};

struct side {
    jit_gemm_context *context;
    struct entered entered;
    struct build *builds;
};

static bool have_the_same_d(const struct product *x, const struct product *y)
{
    const struct layout d = layout_of(&x->args, ROLE_D);
    for (int64_t i = 0; i < d.items * d.rows * d.columns; i++) {
        const int64_t item = i / d.columns / d.rows, row = i / d.columns % d.rows;
        const bool is_in_a_group = x->low[i] <= x->high[i];
        if (is_in_a_group && product_element(x, item, row, i % d.columns) !=
                                 product_element(y, item, row, i % d.columns))
            return false;
    }
    return true;
}

/* False if the candidate does not serve these sizes. */
static bool compare(struct side *sides, const struct pick *pick, int index, int run)
{
    const jit_gemm_args shape = class_shape(&problem_classes[pick->class], sizes[run], run);
    struct product *products[SIDES];
    enum outcome outcomes[SIDES];
    for (int i = 0; i < SIDES; i++) {
        products[i] = product_create_in(sides[i].context, &shape, &small_integers, 1);
        outcomes[i] =
            force_run(sides[i].entered.device, &sides[i].builds[index].program, products[i]);
        if (outcomes[i] == WRONG)
            fail_test("%s is wrong %s: %s: %s", pick_text(pick).text,
                      i == ON_CARD ? "on the card" : "in the emulation", shape_text(&shape).text,
                      products[i]->complaint);
    }
    assert_int_equal(outcomes[ON_CARD], outcomes[EMULATED]);
    if (outcomes[ON_CARD] == RIGHT && !have_the_same_d(products[ON_CARD], products[EMULATED]))
        fail_test("%s differs: %s", pick_text(pick).text, shape_text(&shape).text);
    for (int i = 0; i < SIDES; i++)
        product_destroy(products[i]);
    return outcomes[ON_CARD] == RIGHT;
}

/* A card only approximates the smooth activations, and sums of nf4 are rounded. */
static struct picks exact_picks(const struct device_info *card, int count)
{
    struct picks picks = picks_choose(card, count);
    int kept = 0;
    for (int i = 0; i < picks.count; i++)
        if (problem_classes[picks.items[i].class].activation <= JIT_GEMM_RELU &&
            problem_classes[picks.items[i].class].b_dtype != JIT_GEMM_NF4)
            picks.items[kept++] = picks.items[i];
    picks.count = kept;
    return picks;
}

static void compare_sample(const char *family, const char *classes, int count)
{
    needs_gpu();
    setenv("JIT_GEMM_TEST_FAMILIES", family, 1);
    setenv("JIT_GEMM_SWEEP_CLASS", classes, 1);
    struct side sides[SIDES] = {
        {.context = shared_context(), .entered = enter_device(shared_context())}};
    const struct device_info *card = &sides[ON_CARD].entered.device->info;
    const struct picks picks = exact_picks(card, count);

    jit_gemm_options options = rig_options();
    options.backend = "host";
    options.compiler = "";
    sides[EMULATED].context = context_with(&options);
    sides[EMULATED].entered = enter_device(sides[EMULATED].context);
    sides[EMULATED].entered.device->info.multiprocessors = card->multiprocessors;

    for (struct side *side = sides; side < sides + SIDES; side++) {
        struct device *device = side->entered.device;
        side->builds = zeroed((size_t)picks.count, sizeof *side->builds);
        picks_compile(side->context, &device->info, picks.items, picks.count, side->builds);
        for (int i = 0; i < picks.count; i++) {
            if (side->builds[i].status != JIT_GEMM_OK)
                fail_test("%s: %s", pick_text(&picks.items[i]).text, side->builds[i].message);
            assert_ok(program_load(device, &side->builds[i].program));
        }
    }
    int compared = 0;
    for (int i = 0; i < picks.count; i++)
        for (int run = 0; run < COUNT_OF(sizes); run++)
            compared += compare(sides, &picks.items[i], i, run);
    printf("%d candidates agree, in %d runs\n", picks.count, compared);
    assert_true(picks.count > 0 && compared >= picks.count);

    for (int i = SIDES - 1; i >= 0; i--) {
        device_leave(sides[i].entered.device, &sides[i].entered.scope);
        free(sides[i].builds);
    }
    jit_gemm_context_destroy(sides[EMULATED].context);
    free(picks.items);
}

TEST(wgmma_gives_what_its_emulation_does)
{
    compare_sample("wgmma", "", 24);
    compare_sample("wgmma", "fp8", 6);
    compare_sample("wgmma", "a16", 6);
    compare_sample("wgmma", "grouped", 8);
}

TEST(skinny_gives_what_its_emulation_does)
{
    compare_sample("skinny", "", 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wgmma_gives_what_its_emulation_does),
        cmocka_unit_test(skinny_gives_what_its_emulation_does),
    };
    return RUN_TESTS(tests);
}
