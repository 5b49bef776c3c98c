#include "tests/harness/picks.h"

#include "jit/api/context.h"
#include "jit/base/table.h"
#include "jit/kernels/listing.h"
#include "jit/problem/conversion.h"
#include "jit/run/compile.h"
#include "tests/harness/rig.h"

#include <inttypes.h>
#include <regex.h>

struct device_info device_with_compiler(jit_gemm_context *context, const char *target)
{
    struct device_info device;
    const struct compiler_info *compiler;
    assert_ok(target_device(target, &device));
    if (compiler_find(&context->compilers, &device, &compiler) != JIT_GEMM_OK)
        skip_test(jit_gemm_last_error());
    return device;
}

const char *nvrtc_for_every_target(void)
{
    const char *named = getenv("JIT_GEMM_TEST_NVRTC_13");
    return named ? named : "";
}

const struct sizes nominal_sizes[] = {
    {4096, 4096, 4096}, {384, 1536, 1552},   {16, 4096, 4096}, {1, 2048, 2048},
    {24, 40, 56},       {7, 9, 13},          {100000, 16, 24}, {50000, 3, 70},
    {10, 60000, 32},    {128, 256, 2000000}, {4096, 2048, 64}, {6000, 1000, 136},
};
const int nominal_size_count = COUNT_OF(nominal_sizes);

struct problem class_problem(const struct problem_class *class, struct sizes sizes)
{
    jit_gemm_args shape = class_shape(class, sizes, 0);
    struct call call;
    assert_ok(call_describe(&shape, &call));
    return call.problem;
}

/* The variable's value is a regular expression. Unset, it lets everything pass. */
static regex_t filter_from(const char *variable)
{
    const char *wanted = getenv(variable);
    regex_t filter;
    if (regcomp(&filter, wanted ? wanted : "", REG_EXTENDED | REG_NOSUB) != 0)
        fail_test("%s is not a regular expression", variable);
    return filter;
}

static bool passes(const regex_t *filter, const char *name)
{
    return regexec(filter, name, 0, NULL, 0) == 0;
}

static void list_all(const struct device_info *device, int class, int nominal,
                     const regex_t *candidates, struct picks *all, int *room)
{
    struct problem problem = class_problem(&problem_classes[class], nominal_sizes[nominal]);
    struct candidates list;
    const unsigned named = rig_families();
    const jit_gemm_status status = candidates_list(&problem, device, named, &list);
    if (status == JIT_GEMM_UNSUPPORTED && named != ALL_FAMILIES)
        return;
    assert_ok(status);
    if (all->count + list.count > *room) { /* a sanitizer's realloc always copies */
        *room = 2 * (all->count + list.count);
        all->items = reallocarray(all->items, (size_t)*room, sizeof *all->items);
        assert_non_null(all->items);
    }
    for (int i = 0; i < list.count; i++)
        if (passes(candidates, candidate_name(&list.items[i]).text))
            all->items[all->count++] = (struct pick){class, nominal, list.items[i]};
    free(list.items);
}

static void shuffle(struct picks *picks, uint64_t seed)
{
    for (int i = picks->count - 1; i > 0; i--) {
        struct pick *other = &picks->items[random_between(&seed, 0, i)], kept = picks->items[i];
        picks->items[i] = *other;
        *other = kept;
    }
}

/* Each round takes one candidate for every value of a trait that none taken so far has. */
enum round {
    BY_KERNEL_KIND,
    BY_STEPS_AROUND_IT,
    BY_CLASS_AND_FAMILY,
    BY_KIND,
    BY_CLASS_AND_KIND,
    BY_CLASS_AND_NAME,
    ROUND_COUNT,
};

static const char *const coverage[ROUND_COUNT + 1] = {
    "",
    "kind of kernel",
    "kind of kernel and of plan",
    "kind of kernel and of plan, and each family for each class",
    "kind",
    "kind for each class",
    "name for each class",
};

static bool is_first_with_trait(struct table *seen, struct pick *pick, enum round round)
{
    const struct candidate *c = &pick->candidate;
    const struct candidate kernel = {c->family, c->tiling, c->swapped, .splits = 1};
    char trait[CANDIDATE_NAME_SIZE + 32] = {0};
    const size_t size = sizeof trait;
    if (round == BY_KERNEL_KIND)
        snprintf(trait, size, "%u", candidate_kind(&kernel));
    else if (round == BY_STEPS_AROUND_IT)
        snprintf(trait, size, "%d %d %d %d", c->repack_a, c->repack_b, c->splits > 1,
                 c->chunk_k > 0);
    else if (round == BY_CLASS_AND_FAMILY)
        snprintf(trait, size, "%d %s", pick->class, c->family->name);
    else if (round == BY_CLASS_AND_NAME)
        snprintf(trait, size, "%d %s", pick->class, candidate_name(c).text);
    else
        snprintf(trait, size, "%d %u", round == BY_KIND ? 0 : pick->class, candidate_kind(c));
    return table_insert(seen, trait, size, pick) == pick;
}

static void keep(void *value, void *user)
{
    (void)value, (void)user;
}

/* Moves the round's picks up behind the `taken` at the front, and returns the new total. */
static int take_round(struct picks *all, int taken, enum round round, int64_t most)
{
    struct table *seen = zeroed(1, sizeof *seen);
    const int taken_before = taken;
    for (int i = 0; i < all->count && taken < most; i++) {
        if (is_first_with_trait(seen, &all->items[i], round) && i >= taken_before) {
            struct pick kept = all->items[taken];
            all->items[taken++] = all->items[i];
            all->items[i] = kept;
        }
    }
    table_clear(seen, keep, NULL);
    free(seen);
    return taken;
}

static int by_problem(const void *left, const void *right)
{
    const struct pick *x = left, *y = right;
    if (x->class != y->class)
        return x->class - y->class;
    if (x->nominal != y->nominal)
        return x->nominal - y->nominal;
    return strcmp(candidate_name(&x->candidate).text, candidate_name(&y->candidate).text);
}

struct picks picks_choose(const struct device_info *device, int count)
{
    struct picks all = {0};
    int room = 0;
    regex_t classes = filter_from("JIT_GEMM_SWEEP_CLASS");
    regex_t candidates = filter_from("JIT_GEMM_SWEEP_CANDIDATE");
    for (int class = 0; class < problem_class_count; class ++)
        if (passes(&classes, problem_classes[class].name))
            for (int nominal = 0; nominal < nominal_size_count; nominal++)
                list_all(device, class, nominal, &candidates, &all, &room);
    regfree(&classes);
    regfree(&candidates);
    if (all.count == 0 && rig_families() != ALL_FAMILIES)
        skip_test("the families that are named have no such candidate on this device");
    if (all.count == 0)
        fail_test("no candidate passes JIT_GEMM_SWEEP_CLASS and JIT_GEMM_SWEEP_CANDIDATE");
    shuffle(&all, (uint64_t)number_from_environment("JIT_GEMM_SWEEP_SEED", 1));

#ifdef __SANITIZE_ADDRESS__
    count /= 3; /* each takes that much longer */
#endif
    const int64_t most = number_from_environment("JIT_GEMM_SWEEP_COUNT", count);
    int taken = 0, finished = 0;
    for (enum round round = 0; round < ROUND_COUNT; round++) {
        taken = take_round(&all, taken, round, most);
        finished += taken < most;
    }
    printf("Chose %d of %d candidates for %s%s%s\n", taken, all.count, device->target.name,
           finished ? ", with every " : "", coverage[finished]);
    all.count = taken;
    qsort(all.items, (size_t)all.count, sizeof *all.items, by_problem);
    return all;
}

void picks_narrow(struct picks *picks, const char *variable)
{
    regex_t filter = filter_from(variable);
    int kept = 0;
    for (int i = 0; i < picks->count; i++)
        if (passes(&filter, pick_text(&picks->items[i]).text))
            picks->items[kept++] = picks->items[i];
    picks->count = kept;
    regfree(&filter);
}

struct compiling {
    jit_gemm_context *context;
    const struct device_info *device;
    const struct problem *problems;
    struct build *builds;
};

static void compile_one(int index, void *user)
{
    const struct compiling *all = user;
    struct build *build = &all->builds[index];
    jit_gemm_status status = builds_compile(&all->context->compilers, all->device,
                                            &all->problems[index], build, 1, NULL);
    if (status != JIT_GEMM_OK) {
        build->status = status;
        snprintf(build->message, sizeof build->message, "%s", jit_gemm_last_error());
    }
}

void picks_compile(jit_gemm_context *context, const struct device_info *device,
                   const struct pick *picks, int count, struct build *builds)
{
    struct problem *problems = zeroed((size_t)count, sizeof *problems);
    for (int i = 0; i < count; i++) {
        problems[i] =
            class_problem(&problem_classes[picks[i].class], nominal_sizes[picks[i].nominal]);
        builds[i] = (struct build){.candidate = picks[i].candidate};
    }
    parallel_for(count, 0, compile_one, &(struct compiling){context, device, problems, builds});
    free(problems);
}

struct pick_text pick_text(const struct pick *pick)
{
    const struct sizes *sizes = &nominal_sizes[pick->nominal];
    struct pick_text out;
    snprintf(out.text, sizeof out.text, "\"%s\" for %s, listed at %" PRId64 "x%" PRId64 "x%" PRId64,
             candidate_name(&pick->candidate).text, problem_classes[pick->class].name, sizes->m,
             sizes->n, sizes->k);
    return out;
}

struct problem class_conversion(const char *class, enum conversion conversion)
{
    struct problem problem = class_problem(class_named(class), nominal_sizes[0]);
    problem.converts = conversion;
    problem.gather_k = SHARED_ORDER;
    return conversion_problem(&problem);
}
