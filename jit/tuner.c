#include "jit/tuner.h"

#include "jit/context.h"
#include "jit/util.h"
#include "jit/workload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Times this close are noise, and the candidate that the cost model put first wins. */
static const double NEAR_TIE = 1.004;

/* The host backend is for correctness, so it only goes through the motions. */
enum { HOST_SHORT_LIST = 2 };

/* How far down the list an untimed pick looks for a kernel that compiles cleanly. */
enum { PICK_ATTEMPTS = 4 };

static void fill_entry(const jit_gemm_context *context, const struct device_info *device,
                       const struct build *build, struct entry *entry)
{
    memset(entry, 0, sizeof *entry);
    entry->rank = RANK_UNTIMED;
    entry->multiprocessors = device->multiprocessors;
    snprintf(entry->model, sizeof entry->model, "%s", device->model);
    snprintf(entry->kernel_set, sizeof entry->kernel_set, "%s", context->kernel_set);
    snprintf(entry->name, sizeof entry->name, "%s", candidate_name(&build->candidate).text);
    entry->plan = build->program.plan;
    for (int i = 0; i < entry->plan.step_count; i++) {
        const struct binary *binary = build->program.binaries[i];
        entry->binaries[i] = binary->digest;
        entry->min_driver = (int)max64(entry->min_driver, binary->min_driver);
    }
}

static bool is_clean(const struct build *build)
{
    return build->status == JIT_GEMM_OK && !program_spills(&build->program);
}

static jit_gemm_status pick_from(jit_gemm_context *context, const struct device_info *device,
                                 const struct problem *problem, struct candidates *candidates,
                                 struct build *build, struct entry *entry)
{
    /* The short list is varied, so a fault in one kind of kernel does not use up the attempts. */
    const int attempts = candidates_shortlist(candidates, PICK_ATTEMPTS);
    bool have_one = false;
    for (int i = 0; i < attempts; i++) {
        build->candidate = candidates->items[i];
        TRY(builds_compile(context, device, problem, build, 1, NULL));
        /* One that spills is slow but right, and will do if nothing better turns up. */
        if (is_clean(build) || (build->status == JIT_GEMM_OK && !have_one)) {
            fill_entry(context, device, build, entry);
            have_one = true;
        }
        if (is_clean(build))
            break;
        COUNT(context, rejected);
    }
    return have_one ? JIT_GEMM_OK : FAIL(build->status, "%s", build->message);
}

jit_gemm_status tuner_pick(jit_gemm_context *context, const struct device_info *device,
                           const struct problem *problem, struct entry *entry)
{
    struct candidates candidates;
    TRY(candidates_list(problem, device,
                        families_allowed(context->settings.families, &device->target, TRUSTED),
                        &candidates));
    struct build *build = calloc(1, sizeof *build);
    const jit_gemm_status status =
        build ? pick_from(context, device, problem, &candidates, build, entry) : FAIL_NO_MEMORY();
    free(build);
    free(candidates.items);
    return status;
}

struct contest {
    int count;
    struct build builds[SHORT_LIST_MAX];
    struct trial trials[SHORT_LIST_MAX];
};

/* The fastest of those timed, else the first that passed, else -1. */
static int winner_of(const struct contest *contest)
{
    double fastest = INFINITY;
    for (int i = 0; i < contest->count; i++)
        if (contest->trials[i].passed && contest->trials[i].microseconds > 0)
            fastest = fmin(fastest, contest->trials[i].microseconds);
    for (int i = 0; i < contest->count; i++) {
        const struct trial *trial = &contest->trials[i];
        if (trial->passed && (isinf(fastest) || (trial->microseconds > 0 &&
                                                 trial->microseconds <= fastest * NEAR_TIE)))
            return i;
    }
    return -1;
}

static void record_timings(const struct contest *contest, int winner, struct entry *entry)
{
    for (int i = 0; i < contest->count; i++) {
        const struct trial *trial = &contest->trials[i];
        if (!trial->passed || trial->microseconds <= 0)
            continue;
        struct timing *timing = &entry->timings[entry->timing_count++];
        snprintf(timing->name, sizeof timing->name, "%s",
                 candidate_name(&contest->builds[i].candidate).text);
        timing->nanoseconds = llround(trial->microseconds * 1000);
        if (i == winner)
            entry->nanoseconds = timing->nanoseconds;
    }
}

/* Was some candidate neither timed nor rejected? */
static bool was_cut_short(const struct contest *contest)
{
    for (int i = 0; i < contest->count; i++)
        if (contest->trials[i].unfinished)
            return true;
    return false;
}

/* When none has passed, takes the first that was not tried and needs no check. */
static jit_gemm_status settle_unchecked(jit_gemm_context *context, const struct device_info *device,
                                        const struct problem *problem,
                                        const struct contest *contest, struct entry *entry)
{
    for (int i = 0; i < contest->count; i++) {
        const struct build *build = &contest->builds[i];
        if (contest->trials[i].unfinished &&
            (context->settings.families != ALL_FAMILIES ||
             family_standing(build->candidate.family, &device->target) == TRUSTED)) {
            fill_entry(context, device, build, entry);
            return JIT_GEMM_OK;
        }
    }
    return tuner_pick(context, device, problem, entry);
}

/* JIT_GEMM_COMPILE_FAILED if all were rejected. */
static jit_gemm_status hold_contest(jit_gemm_context *context, struct device *device,
                                    const struct problem *problem, double deadline,
                                    struct contest *contest, struct entry *entry)
{
    const double began = seconds_now();
    struct source checker;
    workload_source(&device->info.target, problem_is_quantised(problem), &checker);
    jit_gemm_status status =
        builds_compile(context, &device->info, problem, contest->builds, contest->count, &checker);
    source_free(&checker);
    TRY(status);

    const double compiled = seconds_now();
    status = trials_run(context, device, problem, contest->builds, contest->count, deadline,
                        contest->trials);
    log_message(&context->log, JIT_GEMM_LOG_DEBUG, "compiling took %.2f s, and the trials %.2f s",
                compiled - began, seconds_now() - compiled);
    if (status != JIT_GEMM_OK && status != JIT_GEMM_OUT_OF_MEMORY)
        return status;
    const int winner = winner_of(contest);
    if (was_cut_short(contest))
        log_warning(&context->log, WARNING_UNTIMED, "%s is not tuned: %s",
                    problem_text(problem).text,
                    status == JIT_GEMM_OK ? "tuning ran out of time" : jit_gemm_last_error());
    if (winner < 0 && was_cut_short(contest))
        return settle_unchecked(context, &device->info, problem, contest, entry);
    if (winner < 0)
        return FAIL(JIT_GEMM_COMPILE_FAILED, "no candidate for %s passed; of %s: %s",
                    problem_text(problem).text, candidate_name(&contest->builds[0].candidate).text,
                    contest->builds[0].status != JIT_GEMM_OK ? contest->builds[0].message
                                                             : contest->trials[0].verdict);

    fill_entry(context, &device->info, &contest->builds[winner], entry);
    if (!was_cut_short(contest)) {
        entry->rank = RANK_TUNED;
        record_timings(contest, winner, entry);
    }
    return JIT_GEMM_OK;
}

static jit_gemm_status tune_among(jit_gemm_context *context, struct device *device,
                                  const struct problem *problem, unsigned family_set,
                                  double deadline, struct entry *entry)
{
    struct candidates candidates;
    TRY(candidates_list(problem, &device->info, family_set, &candidates));
    struct contest *contest = calloc(1, sizeof *contest);
    if (contest) {
        contest->count = candidates_shortlist(
            &candidates, device->backend == &host_backend ? HOST_SHORT_LIST : SHORT_LIST_MAX);
        for (int i = 0; i < contest->count; i++)
            contest->builds[i].candidate = candidates.items[i];
    }
    free(candidates.items);
    const jit_gemm_status status =
        contest ? hold_contest(context, device, problem, deadline, contest, entry)
                : FAIL_NO_MEMORY();
    free(contest);
    return status;
}

jit_gemm_status tuner_tune(jit_gemm_context *context, struct device *device,
                           const struct problem *problem, struct entry *entry)
{
    if (problem_is_packing(problem)) { /* there is one way, so its plan is as good as tuned */
        TRY(tuner_pick(context, &device->info, problem, entry));
        entry->rank = RANK_TUNED;
        return JIT_GEMM_OK;
    }
    const double deadline = seconds_now() + context->settings.tune_seconds;
    const unsigned allowed = context->settings.families, last_resort = 1U << (family_count - 1);
    const jit_gemm_status status = tune_among(context, device, problem, allowed, deadline, entry);
    if (status != JIT_GEMM_COMPILE_FAILED || !(allowed & last_resort) || allowed == last_resort ||
        problem->batch_invariant)
        return status;
    log_warning(&context->log, WARNING_WRONG_RESULT, "%s; trying the %s family",
                jit_gemm_last_error(), families[family_count - 1]->name);
    return tune_among(context, device, problem, last_resort, deadline, entry);
}
