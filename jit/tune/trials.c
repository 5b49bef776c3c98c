#include "jit/tune/trials.h"

#include "jit/base/errand.h"
#include "jit/base/util.h"
#include "jit/tune/quiet.h"
#include "jit/tune/workload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ROUNDS = 9,
    USUAL_ROUNDS = 5, /* the rest are for short launches that are nearly tied */
    MAX_COPIES = 128,
    MAX_LAUNCHES = 32, /* in one timing, before rounding up to the copies */
    SHORTEST = 128,    /* no size is shortened below this */
    FEWEST_GROUPS = 8,
};

static const double TIMING_US = 500; /* how long one timing aims to be */
static const double SHORT_LAUNCH_US = 100;
static const double LAUNCH_SHARE = 1. / 500; /* of the tuner's time, for one launch */

/* At its power cap a card slows down, and all candidates look alike. So it rests after a timing. */
static const double REST_FACTOR = 3, LONGEST_REST_US = 10000;

struct runner {
    const struct arena *arena;
    const struct build *build;
    struct build *rehearsal; /* the same candidate with waits that give up, or NULL */
    struct timed_graph graph;
    int rounds;
    double times[ROUNDS];
};

struct arena {
    struct tuning *tuning;
    struct device *device;
    double deadline;
    void *stream;
    struct workload *workload;
    void *workspace;
    int64_t workspace_bytes;
    bool has_groups;
    int copies, launches;
    int count;
    struct runner *runners;
    struct trial *trials;
};

static void reject(const struct arena *arena, int index, const char *why)
{
    struct trial *trial = &arena->trials[index];
    *trial = (struct trial){0};
    snprintf(trial->verdict, sizeof trial->verdict, "%.255s", why);
    COUNT(arena->tuning->log, rejected);
    log_message(arena->tuning->log, JIT_GEMM_LOG_INFO, "rejected %s: %s",
                candidate_name(&arena->runners[index].build->candidate).text, why);
}

static jit_gemm_status check_undisturbed(const struct arena *arena)
{
    if (arena->tuning->needs_quiet)
        return quiet_check_during(arena->device, arena->tuning->log);
    return errand_is_cancelled() ? FAIL(DISTURBED, "checking was cancelled") : JIT_GEMM_OK;
}

/* Halves the longest size, keeping the problem's alignment. False if none is long. While groups are
 * many it drops half of them instead, since their size is what suits one tile or another. */
static bool shorten(struct problem *problem)
{
    int64_t *ragged = problem_ragged_size(problem);
    if (ragged && problem->batch > FEWEST_GROUPS) {
        problem->batch = divide_up(problem->batch, 2);
        *ragged = divide_up(*ragged, 2);
        return true;
    }
    int64_t *longest = &problem->k;
    if (problem->m > *longest)
        longest = &problem->m;
    if (problem->n > *longest && !(problem->epilogue && problem_epilogue(problem)->fixes_n))
        longest = &problem->n;
    if (problem->batch > 1 && (problem->batch > *longest / 16 || *longest <= SHORTEST))
        problem->batch = divide_up(problem->batch, 2);
    else if (*longest > SHORTEST)
        *longest = round_up(*longest / 2, SPLIT_K_MULTIPLE);
    else
        return false;
    return true;
}

static double operations(const struct problem *p)
{
    return (double)p->m * (double)p->n * (double)max64(p->k, 1) *
           (p->ragged ? 1 : (double)p->batch);
}

static int64_t largest_workspace(const struct arena *arena, const jit_gemm_args *shape)
{
    struct call call;
    int64_t bytes = 0;
    if (call_describe(shape, &call) == JIT_GEMM_OK)
        for (int i = 0; i < arena->count; i++)
            if (arena->trials[i].unfinished)
                bytes = max64(bytes, plan_needs(&arena->runners[i].build->program.plan, &call,
                                                &arena->device->info)
                                         .workspace_bytes);
    return bytes;
}

/* Chooses the problem to time, and enough copies of it that each launch finds L2 cold. */
static jit_gemm_status size_up(struct arena *arena, const struct problem *problem,
                               jit_gemm_args *shape)
{
    const int64_t budget = min64(arena->tuning->memory, arena->device->backend->free_bytes() / 4);
    double estimate_us = INFINITY;
    for (int i = 0; i < arena->count; i++)
        estimate_us = fmin(estimate_us, arena->runners[i].build->candidate.estimate_us);

    struct problem timed = *problem;
    int64_t bytes;
    double launch_us;
    bool fits;
    do {
        *shape = problem_example(&timed);
        bytes = workload_bytes(shape);
        arena->workspace_bytes = largest_workspace(arena, shape);
        launch_us = estimate_us * operations(&timed) / operations(problem);
        fits = bytes > 0 && bytes + arena->workspace_bytes <= budget;
    } while ((!fits || launch_us > 1e6 * arena->tuning->seconds * LAUNCH_SHARE) && shorten(&timed));
    /* With memory this short, the shortened problem says nothing about the real one. */
    if (!fits || (budget < arena->tuning->memory && budget < 64 * MIB &&
                  operations(&timed) < operations(problem) / 2))
        return FAIL(JIT_GEMM_OUT_OF_MEMORY, "tuning may use only %lld bytes of device memory",
                    (long long)budget);

    const int64_t wanted =
        arena->tuning->only_checks ? 1 : divide_up(3 * arena->device->info.l2_bytes, bytes);
    arena->copies =
        (int)clamp64(min64(wanted, (budget - arena->workspace_bytes) / bytes), 1, MAX_COPIES);
    /* Whole walks over the copies, so that no timing starts on one that the last has just read. */
    arena->launches = (int)round_up(
        (int64_t)fmin(ceil(TIMING_US / fmax(launch_us, 1)), MAX_LAUNCHES), arena->copies);
    shape->stream = arena->stream;
    if (shape->d.dtype == JIT_GEMM_I32) /* which takes only the defaults */
        return JIT_GEMM_OK;
    /* Unlike the defaults, these show a candidate that leaves one out, or cuts it to a float. */
    const double excess = shape->a.dtype == JIT_GEMM_F64 ? 0x1p-30 : 0;
    jit_gemm_set_alpha(shape, 0.75 + excess);
    jit_gemm_set_beta(shape, shape->beta * (excess - 1.5));
    return JIT_GEMM_OK;
}

static jit_gemm_status call_on_copy(const struct arena *arena, int copy, struct call *call)
{
    jit_gemm_args args = workload_args(arena->workload, copy);
    args.workspace = arena->workspace;
    args.workspace_size = arena->workspace_bytes;
    return call_check(&args, call);
}

static jit_gemm_status enqueue_launches(void *user, launch_function launch, void *queue)
{
    const struct runner *runner = user;
    const struct arena *arena = runner->arena;
    for (int i = 0; i < arena->launches; i++) {
        struct call call;
        TRY(call_on_copy(arena, i % arena->copies, &call));
        call.stream = queue;
        TRY(program_enqueue(arena->device, &runner->build->program, &call, launch));
    }
    return JIT_GEMM_OK;
}

static jit_gemm_status check(const struct arena *arena, int index, struct program *program)
{
    struct call call;
    TRY(check_undisturbed(arena));
    TRY(call_on_copy(arena, 0, &call));
    TRY(workload_poison(arena->workload));
    jit_gemm_status status = program_load(arena->device, program);
    if (status == JIT_GEMM_OK)
        status = program_launch(arena->device, program, &call);
    if (status == JIT_GEMM_OUT_OF_MEMORY)
        return status;
    if (status != JIT_GEMM_OK) {
        reject(arena, index, jit_gemm_last_error());
        return JIT_GEMM_OK;
    }

    struct verdict verdict;
    TRY(workload_check(arena->workload, CHECK_SAMPLE, &verdict));
    arena->trials[index].passed = verdict.right;
    if (!verdict.right) {
        log_warning(arena->tuning->log, WARNING_WRONG_RESULT,
                    "rejected %s, which gave a wrong result: %s",
                    candidate_name(&arena->runners[index].build->candidate).text, verdict.text);
        reject(arena, index, verdict.text);
    }
    return JIT_GEMM_OK;
}

/* A hang may depend on timing, so when one rehearsal fails, none of its family is let run. */
static jit_gemm_status rehearse(const struct arena *arena, int index)
{
    struct build *rehearsal = arena->runners[index].rehearsal;
    TRY(check(arena, index, &rehearsal->program));
    const bool passed = arena->trials[index].passed;
    arena->trials[index].passed = false;
    for (int i = 0; i < arena->count && !passed; i++)
        if (arena->trials[i].unfinished &&
            arena->runners[i].build->candidate.family == rehearsal->candidate.family)
            reject(arena, i, "it is not safe, since one of its family failed or gave up waiting");
    return JIT_GEMM_OK;
}

/* A kernel's time may have two values, by where its blocks happen to land, and a median could hide
 * the worse. So all rounds count but the slowest, which may have been disturbed. With groups each
 * round has others, and none is left out. */
static double typical_time(const struct arena *arena, const struct runner *runner)
{
    double sum = 0, slowest = 0;
    for (int i = 0; i < runner->rounds; i++) {
        sum += runner->times[i];
        slowest = fmax(slowest, runner->times[i]);
    }
    return arena->has_groups || runner->rounds == 1 ? sum / runner->rounds
                                                    : (sum - slowest) / (runner->rounds - 1);
}

static jit_gemm_status time_once(const struct arena *arena, int index)
{
    const struct backend *backend = arena->device->backend;
    struct runner *runner = &arena->runners[index];
    const bool is_first = runner->rounds == 0, rests = !backend->is_emulated;
    double warm_up = 0, microseconds;
    TRY(check_undisturbed(arena));
    if (is_first)
        TRY(backend->graph_build(&runner->graph, enqueue_launches, runner));
    /* A short timing would feel the rest before it, and what the last candidate left in L2. */
    if (is_first || (rests && runner->times[0] < 4 * TIMING_US))
        TRY(backend->graph_time(&runner->graph, arena->stream, &warm_up));
    TRY(backend->graph_time(&runner->graph, arena->stream, &microseconds));
    if (rests)
        usleep((useconds_t)fmin(REST_FACTOR * (warm_up + microseconds), LONGEST_REST_US));
    runner->times[runner->rounds++] = fmax(microseconds / arena->launches, 1e-3);
    arena->trials[index].microseconds = typical_time(arena, runner);
    arena->trials[index].unfinished = false;
    return JIT_GEMM_OK;
}

/* How far behind a candidate may be, and still be timed in this round. With groups, each round may
 * suit another. */
static double allowed_lag(const struct arena *arena, int round)
{
    if (round >= USUAL_ROUNDS)
        return 1.03;
    return round < 2 ? INFINITY : round < 3 || arena->has_groups ? 1.25 : 1.05;
}

static double fastest_so_far(const struct arena *arena)
{
    double fastest = INFINITY;
    for (int i = 0; i < arena->count; i++)
        if (arena->trials[i].microseconds > 0)
            fastest = fmin(fastest, arena->trials[i].microseconds);
    return fastest;
}

/* In turns, and back and forth, so that a drifting clock treats all alike. */
static jit_gemm_status time_all(const struct arena *arena)
{
    for (int round = 0; round < ROUNDS; round++) {
        const double fastest = fastest_so_far(arena), slowest = fastest * allowed_lag(arena, round);
        if (round == USUAL_ROUNDS && (arena->has_groups || fastest > SHORT_LAUNCH_US))
            break;
        if (arena->has_groups && round > 0)
            TRY(workload_draw_groups(arena->workload, round));
        for (int turn = 0; turn < arena->count && seconds_now() < arena->deadline; turn++) {
            const int i = round % 2 ? arena->count - 1 - turn : turn;
            const struct trial *trial = &arena->trials[i];
            if (trial->passed && trial->microseconds <= slowest)
                TRY(time_once(arena, i));
        }
    }
    return JIT_GEMM_OK;
}

static jit_gemm_status compete(struct arena *arena, const struct problem *problem,
                               struct build *builds)
{
    struct device *device = arena->device;
    jit_gemm_args shape;
    TRY(size_up(arena, problem, &shape));
    if (arena->workspace_bytes > 0)
        TRY(device->backend->borrow(device->handle, (size_t)arena->workspace_bytes, arena->stream,
                                    &arena->workspace));
    TRY(workload_create(arena->tuning->compilers, device, &shape, arena->copies, &arena->workload));
    for (int i = 0; i < arena->count && seconds_now() < arena->deadline; i++)
        if (arena->trials[i].unfinished && arena->runners[i].rehearsal)
            TRY(rehearse(arena, i));
    for (int i = 0; i < arena->count && seconds_now() < arena->deadline; i++) {
        if (arena->trials[i].unfinished)
            TRY(check(arena, i, &builds[i].program));
        if (arena->trials[i].passed && arena->tuning->only_checks) {
            for (int other = i; other < arena->count; other++)
                arena->trials[other].unfinished = false;
            return JIT_GEMM_OK;
        }
    }
    return time_all(arena);
}

static jit_gemm_status compete_on_own_stream(struct arena *arena, const struct problem *problem,
                                             struct build *builds)
{
    const struct backend *backend = arena->device->backend;
    TRY(backend->stream_create(&arena->stream));
    const jit_gemm_status status = compete(arena, problem, builds);
    for (int i = 0; i < arena->count; i++)
        backend->graph_destroy(&arena->runners[i].graph);
    workload_destroy(arena->workload);
    if (arena->workspace)
        backend->give_back(arena->device->handle, arena->workspace, arena->stream);
    /* Waiting is what returns the memory to the system. */
    const jit_gemm_status waited = backend->synchronize(arena->stream);
    backend->stream_destroy(arena->stream);
    return waited != JIT_GEMM_OK ? waited : status;
}

/* Two tuners on one GPU would spoil each other's timings, so threads and processes take turns. */
static jit_gemm_status compete_alone(struct arena *arena, const struct problem *problem,
                                     struct build *builds)
{
    char name[80];
    snprintf(name, sizeof name, "device %s", arena->device->info.identity);

    /* Waiting for a turn is not tuning, and has a limit of its own. */
    const double arrived = seconds_now();
    pthread_mutex_lock(&arena->device->card->timing_lock);
    struct claim claim;
    struct storage *storage = arena->tuning->storage;
    const bool is_patient = !arena->tuning->needs_quiet;
    const bool has_turn =
        storage_claim(storage, name, is_patient ? storage->wait_seconds : 0, &claim);
    arena->deadline += seconds_now() - arrived;
    const jit_gemm_status status =
        has_turn     ? compete_on_own_stream(arena, problem, builds)
        : is_patient ? JIT_GEMM_OK
                     : FAIL(DISTURBED, "its timing is put off, since another process is tuning");
    claim_release(&claim);
    pthread_mutex_unlock(&arena->device->card->timing_lock);
    return status;
}

static jit_gemm_status compete_as_asked(struct arena *arena, const struct problem *problem,
                                        struct build *builds)
{
    const struct tuning *tuning = arena->tuning;
    if (tuning->only_checks)
        return compete_on_own_stream(arena, problem, builds);
    if (!tuning->needs_quiet)
        return compete_alone(arena, problem, builds);
    TRY(quiet_check_before(arena->device, tuning->log));
    TRY(compete_alone(arena, problem, builds));
    return quiet_check_after(arena->device, tuning->log);
}

static jit_gemm_status compile_rehearsals(const struct arena *arena, const struct problem *problem,
                                          struct build *rehearsals)
{
    int count = 0;
    for (int i = 0; i < arena->count; i++) {
        struct runner *runner = &arena->runners[i];
        if (arena->trials[i].unfinished && runner->build->candidate.family->can_give_up) {
            runner->rehearsal = &rehearsals[count++];
            runner->rehearsal->candidate = runner->build->candidate;
            runner->rehearsal->candidate.tiling.gives_up = true;
        }
    }
    if (count > 0)
        TRY(builds_compile(arena->tuning->compilers, &arena->device->info, problem, rehearsals,
                           count, NULL));
    for (int i = 0; i < arena->count; i++)
        if (arena->runners[i].rehearsal && arena->runners[i].rehearsal->status != JIT_GEMM_OK)
            reject(arena, i, arena->runners[i].rehearsal->message);
    return JIT_GEMM_OK;
}

static jit_gemm_status prepare_and_compete(struct arena *arena, const struct problem *problem,
                                           struct build *builds)
{
    struct build *rehearsals = calloc((size_t)arena->count, sizeof *rehearsals);
    jit_gemm_status status =
        rehearsals ? compile_rehearsals(arena, problem, rehearsals) : FAIL_NO_MEMORY();
    if (status == JIT_GEMM_OK)
        status = compete_as_asked(arena, problem, builds);
    free(rehearsals);
    return status;
}

jit_gemm_status trials_run(struct tuning *tuning, struct device *device,
                           const struct problem *problem, struct build *builds, int count,
                           double deadline, struct trial *trials)
{
    struct arena arena = {
        .tuning = tuning,
        .device = device,
        .deadline = deadline,
        .has_groups = problem->ragged != JIT_GEMM_RAGGED_NONE,
        .count = count,
        .runners = calloc((size_t)count + 1, sizeof *arena.runners),
        .trials = trials,
    };
    for (int i = 0; i < count; i++)
        trials[i] = (struct trial){.unfinished = true, .verdict = "out of time or memory"};
    if (!arena.runners)
        return FAIL_NO_MEMORY();
    bool any = false;
    for (int i = 0; i < count; i++) {
        arena.runners[i] = (struct runner){.arena = &arena, .build = &builds[i]};
        if (builds[i].status != JIT_GEMM_OK)
            reject(&arena, i, builds[i].message);
        else if (program_spills(&builds[i].program) && !builds[i].may_spill)
            reject(&arena, i, "it spills registers, or the compiler had to slow it down");
        any |= trials[i].unfinished;
    }

    const jit_gemm_status status = any && seconds_now() < deadline
                                       ? prepare_and_compete(&arena, problem, builds)
                                       : JIT_GEMM_OK;
    for (int i = 0; i < count; i++)
        if (trials[i].passed) {
            trials[i].verdict[0] = '\0';
            log_message(tuning->log, JIT_GEMM_LOG_DEBUG, "%s: %.2f us, estimated %.2f",
                        candidate_name(&builds[i].candidate).text, trials[i].microseconds,
                        builds[i].candidate.estimate_us);
        }
    free(arena.runners);
    return status;
}
