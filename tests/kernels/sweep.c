/* Forces candidates of every kind, for every class of problem, and runs each on awkward sizes. The
 * tuner's winners alone would prove little. docs/testing.md says how to widen or narrow the sweep.
 */
#include "jit/run/compile.h"
#include "tests/harness/force.h"
#include "tests/harness/picks.h"
#include "tests/harness/traps.h"

#include <unistd.h>

enum {
    GPU_PICKS = 960,
    HOST_PICKS = 90,
    NAMED_SHARE = 7, /* a family that is named takes one part in so many */
    PICKS_AT_A_TIME = 128,
    HANG_SECONDS = 10,
    MOST_FAULTS = 6,
    REJECTED_SHARE = 5, /* more than one in so many, and the sample no longer covers its kinds */
};

static bool has_fp8(const struct problem_class *class)
{
    return dtype_is_fp8(class->a_dtype);
}

/* Groups that divide K would mix large and small products in one step. */
static bool is_accurate_fp8(const struct problem_class *class)
{
    return has_fp8(class) && !(class->flags & JIT_GEMM_FAST_ACCUMULATION) &&
           class->ragged != JIT_GEMM_RAGGED_K;
}

static bool is_grouped(const struct problem_class *class)
{
    return class->ragged != JIT_GEMM_RAGGED_NONE;
}

static const int32_t wild_offsets[] = {-3, 40, 10, INT32_MIN, 70, 70, INT32_MAX, 90};

static bool has_groups_of_rows(const struct problem_class *class)
{
    return class->ragged == JIT_GEMM_RAGGED_M;
}

/* A group for each multiple of 16 that a tile may be fitted to, then two that need several. */
static const int32_t rising_offsets[] = {3,   23,  60,   114,  185,  273,  378,  500,  639,
                                         795, 968, 1158, 1365, 1589, 1829, 2085, 2342, 2872};

/* The host affords more where the emulator's own code does the multiplying. */
enum effort { FOR_ALL, FOR_EMULATOR, FOR_GPU };

static const struct run {
    struct sizes sizes;
    const struct values *values;
    bool few_multiprocessors; /* so that each block takes several tiles */
    bool stands_in;           /* for the run before, if the plan does not fit that */
    enum effort effort;
    bool (*suits)(const struct problem_class *class); /* NULL for every class */
    int groups;                                       /* 0 for the class's own number */
    const int32_t *offsets;                           /* NULL for random ones */
} runs[] = {
    {{1, 1, 1}, .values = &small_integers},
    {{65, 67, 8}, .values = &small_integers},
    {{3, 264, 72}, .values = &full_range},
    {{130, 70, 200}, .values = &full_range},
    {{64, 64, 128}, .values = &small_integers},
    {{9, 21, 1096}, .values = &small_integers}, /* a ragged last split, and empty ones */
    {{260, 140, 33}, &small_integers, .few_multiprocessors = true},
    {{264, 136, 40}, &small_integers, .few_multiprocessors = true, .stands_in = true},
    {{140, 270, 710}, &full_range, .effort = FOR_GPU},
    {{600, 530, 136}, &small_integers, .few_multiprocessors = true, .effort = FOR_EMULATOR},
    /* several tiles, each longer than a ring of stages */
    {{520, 136, 520}, &small_integers, .few_multiprocessors = true, .effort = FOR_EMULATOR},
    {{9, 16, 16384}, &large_then_small, .effort = FOR_EMULATOR, .suits = is_accurate_fp8},
    {{5, 576, 576}, &awkward_scales, .effort = FOR_GPU, .suits = has_fp8},
    {{5, 64, 10944}, &awkward_scales, .effort = FOR_GPU, .suits = has_fp8},
    {{100, 104, 128},
     &small_integers,
     .suits = is_grouped,
     .groups = COUNT_OF(wild_offsets),
     .offsets = wild_offsets},
    {{40, 24, 64}, &small_integers, .effort = FOR_GPU, .suits = is_grouped, .groups = 1030},
    {{2880, 136, 136},
     &small_integers,
     .few_multiprocessors = true,
     .effort = FOR_EMULATOR,
     .suits = has_groups_of_rows,
     .groups = COUNT_OF(rising_offsets),
     .offsets = rising_offsets},
};

/* Some kernels have small sizes compiled in. These runs keep those, and replace the large ones. */
static const struct run nominal_runs[] = {
    {{1, 5, 1100}, .values = &small_integers},
    {{77, 130, 333}, .values = &full_range},
    {{1500, 1500, 72}, &small_integers, .few_multiprocessors = true},
};

enum { LARGE = 256, ENOUGH_RUNS = 4, RUN_COUNT = COUNT_OF(runs) + COUNT_OF(nominal_runs) };

struct sweep {
    struct device *device;
    const struct pick *previous;
    struct product *products[RUN_COUNT]; /* for the previous pick, made as needed */
    int right, wrong, spilled, launches;
};

/* ---- Going on after a kernel that faults or hangs ----
 * Either one ruins the process's CUDA context, so the program starts anew, from the next pick. */

static struct {
    pthread_mutex_t lock;
    struct pick_text running;
    int next, faults;
    double since; /* 0 while nothing runs */
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Noreturn void resume_after(const char *fault)
{
    printf("%s %s\n", fault, progress.running.text);
    fflush(NULL);
    char next[16], faults[16];
    snprintf(next, sizeof next, "%d", progress.next);
    snprintf(faults, sizeof faults, "%d", progress.faults + 1);
    setenv("JIT_GEMM_SWEEP_FROM", next, 1);
    setenv("JIT_GEMM_SWEEP_FAULTS", faults, 1);
    rmdir(scratch_path("").text);
    if (progress.faults + 1 < MOST_FAULTS)
        execl("/proc/self/exe", "sweep", (char *)NULL);
    printf("Giving up; JIT_GEMM_SWEEP_FROM=%s would go on.\n", next);
    fflush(NULL);
    _exit(1);
}

static void *watch_for_hangs(void *limit)
{
    for (;;) {
        sleep(1);
        pthread_mutex_lock(&progress.lock);
        if (progress.since && seconds_now() > progress.since + (double)*(int64_t *)limit)
            resume_after("HANG");
        pthread_mutex_unlock(&progress.lock);
    }
    return NULL;
}

static void start_watching(void)
{
    static int64_t limit;
    limit = number_from_environment("JIT_GEMM_SWEEP_HANG_SECONDS", HANG_SECONDS);
    pthread_t watcher;
    assert_int_equal(pthread_create(&watcher, NULL, watch_for_hangs, &limit), 0);
    pthread_detach(watcher);
}

static void set_running(const struct pick *pick, int index)
{
    pthread_mutex_lock(&progress.lock);
    progress.since = pick ? seconds_now() : 0;
    if (pick) {
        progress.running = pick_text(pick);
        progress.next = index + 1;
    }
    pthread_mutex_unlock(&progress.lock);
}

/* ---- Running one pick ---- */

static void forget_products(struct sweep *sweep, int first)
{
    for (int i = first; i < RUN_COUNT; i++) {
        if (sweep->products[i])
            product_destroy(sweep->products[i]);
        sweep->products[i] = NULL;
    }
}

static struct run run_for(const struct pick *pick, int index)
{
    if (index < COUNT_OF(runs))
        return runs[index];
    struct run run = nominal_runs[index - COUNT_OF(runs)];
    const struct sizes nominal = nominal_sizes[pick->nominal];
    run.sizes.m = nominal.m < LARGE ? nominal.m : run.sizes.m;
    run.sizes.n = nominal.n < LARGE ? nominal.n : run.sizes.n;
    run.sizes.k = nominal.k < LARGE ? nominal.k : run.sizes.k;
    return run;
}

/* Each split of K has as many tiles again. */
static enum effort affordable(const struct pick *pick)
{
    const struct family *family = pick->candidate.family;
    const bool is_quick =
        (family == &wgmma_family || family == &tcgen05_family) && pick->candidate.splits <= 3;
    return on_gpu() ? FOR_GPU : is_quick ? FOR_EMULATOR : FOR_ALL;
}

static enum outcome run_once(struct sweep *sweep, const struct pick *pick,
                             const struct program *program, int index)
{
    const struct run run = run_for(pick, index);
    const struct problem_class *class = &problem_classes[pick->class];
    if (run.effort > affordable(pick) || (run.suits && !run.suits(class)))
        return DOES_NOT_FIT;
    if (!sweep->products[index]) {
        jit_gemm_args shape = class_shape(class, run.sizes, index);
        if (run.groups) {
            shape.groups.count = run.groups;
            shape.groups.offsets = run.offsets;
            shape.gather_k.rows = shape.gather_k.rows ? run.groups : 0;
        }
        sweep->products[index] = product_create(&shape, run.values);
    }

    /* A plan must serve a smaller card too. */
    struct device_info *info = &sweep->device->info;
    const int multiprocessors = info->multiprocessors;
    if (run.few_multiprocessors) {
        info->multiprocessors = 2;
        for (int i = 0; i < program->plan.step_count; i++)
            info->multiprocessors =
                (int)max64(info->multiprocessors, program->plan.steps[i].cluster);
    }
    enum outcome outcome = force_run(sweep->device, program, sweep->products[index]);
    info->multiprocessors = multiprocessors;
    sweep->launches += outcome != DOES_NOT_FIT;
    return outcome;
}

static bool runs_right(struct sweep *sweep, const struct pick *pick, struct build *build)
{
    if (build->status != JIT_GEMM_OK ||
        program_load(sweep->device, &build->program) != JIT_GEMM_OK) {
        printf("UNBUILT %s\n    %s\n", pick_text(pick).text,
               build->status ? build->message : jit_gemm_last_error());
        return false;
    }
    if (sweep->previous && sweep->previous->class != pick->class)
        forget_products(sweep, 0);
    if (sweep->previous && sweep->previous->nominal != pick->nominal)
        forget_products(sweep, COUNT_OF(runs));
    sweep->previous = pick;

    int fitted = 0, wrong = 0;
    enum outcome outcome = DOES_NOT_FIT;
    for (int i = 0; i < RUN_COUNT; i++) {
        if (i == COUNT_OF(runs) && fitted >= ENOUGH_RUNS)
            break;
        if (i < COUNT_OF(runs) && runs[i].stands_in && outcome != DOES_NOT_FIT)
            continue;
        outcome = run_once(sweep, pick, &build->program, i);
        fitted += outcome != DOES_NOT_FIT;
        if (outcome != WRONG)
            continue;
        if (wrong++ == 0)
            printf("WRONG %s\n", pick_text(pick).text);
        if (wrong <= 2)
            printf("    %s\n        %s\n", shape_text(&sweep->products[i]->args).text,
                   sweep->products[i]->complaint);
        if (jit_gemm_synchronize(shared_context(), NULL) != JIT_GEMM_OK)
            resume_after("FAULT");
    }
    if (wrong)
        printf("    wrong at %d of %d sizes\n", wrong, fitted);
    if (!fitted)
        printf("UNFIT for every size: %s\n", pick_text(pick).text);
    return fitted && !wrong;
}

/* The candidates' own splits and chunks suit their nominal sizes. These suit the runs. */
static void vary_parts_of_k(struct picks *picks)
{
    for (int i = 0; i < picks->count; i++) {
        struct candidate *candidate = &picks->items[i].candidate;
        if (candidate->splits > 1 && i % 2)
            candidate->splits = 2 + i / 2 % 8;
        if (candidate->chunk_k)
            candidate->chunk_k = (int64_t)SPLIT_K_MULTIPLE * (1 + i % 5);
    }
}

/* The tuner drops a whole family if a build that can give up is wrong, so some are such builds. */
static void vary_patience(struct picks *picks)
{
    for (int i = 2; i < picks->count; i += 3)
        picks->items[i].candidate.tiling.gives_up = picks->items[i].candidate.family->can_give_up;
}

/* The host has few multiprocessors, and these families suit their candidates to the number. So it
 * poses as the card that the named one was made for, and runs that card's candidates. */
static struct device_info device_to_list_for(struct device_info *device)
{
    static const struct {
        const struct family *family;
        const char *target;
    } cards[] = {
        {&wgmma_family, "sm_90a"}, {&skinny_family, "sm_90a"}, {&tcgen05_family, "sm_100a"}};
    const unsigned named = rig_families();
    struct device_info card = *device;
    for (int i = 0; i < COUNT_OF(cards) && !on_gpu(); i++)
        if (__builtin_popcount(named) == 1 && families[__builtin_ctz(named)] == cards[i].family)
            assert_ok(target_device(cards[i].target, &card));
    device->multiprocessors = card.multiprocessors;
    return card;
}

TEST(every_kind_of_candidate_is_right)
{
    jit_gemm_context *context = shared_context();
    struct entered entered = enter_device(context);
    struct sweep sweep = {.device = entered.device};
    const int share = rig_families() == ALL_FAMILIES ? 1 : NAMED_SHARE;
    const struct device_info card = device_to_list_for(&sweep.device->info);
    struct picks picks = picks_choose(&card, (on_gpu() ? GPU_PICKS : HOST_PICKS) / share);
    vary_parts_of_k(&picks);
    vary_patience(&picks);
    picks_narrow(&picks, "JIT_GEMM_SWEEP_ONLY");
    const bool stops_early = getenv("JIT_GEMM_SWEEP_ONLY");
    const int at_a_time = stops_early ? 1 : PICKS_AT_A_TIME;
    const int first = (int)number_from_environment("JIT_GEMM_SWEEP_FROM", 0);
    progress.faults = (int)number_from_environment("JIT_GEMM_SWEEP_FAULTS", 0);
    if (on_gpu())
        start_watching();

    struct build *builds = zeroed(PICKS_AT_A_TIME, sizeof *builds);
    for (int start = first; start < picks.count && !(stops_early && sweep.wrong);
         start += at_a_time) {
        const int count = (int)min64(at_a_time, picks.count - start);
        const struct pick *batch = picks.items + start;
        picks_compile(context, &sweep.device->info, batch, count, builds);
        for (int i = 0; i < count; i++) {
            set_running(&batch[i], start + i);
            if (builds[i].status == JIT_GEMM_OK && program_spills(&builds[i].program))
                sweep.spilled++;
            else if (runs_right(&sweep, &batch[i], &builds[i]))
                sweep.right++;
            else
                sweep.wrong++;
            set_running(NULL, 0);
        }
    }
    printf("%d right, %d wrong, %d skipped for spilling, in %d runs\n", sweep.right, sweep.wrong,
           sweep.spilled, sweep.launches);

    forget_products(&sweep, 0);
    free(builds);
    free(picks.items);
    device_leave(entered.device, &entered.scope);
    assert_int_equal(sweep.wrong + progress.faults, 0);
    assert_true(sweep.right > 0);
    assert_true(sweep.spilled <= divide_up(picks.count, REJECTED_SHARE));
}

int main(void)
{
    setlinebuf(stdout);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kind_of_candidate_is_right)};
    return RUN_TESTS(tests);
}
