/* jitgemm explain: the candidates for each problem, what is known of them, and which one wins. */
#include "jit/base/util.h"
#include "jit/kernels/compose.h"
#include "jit/kernels/listing.h"
#include "jit/run/compile.h"
#include "jit/store/lookup.h"
#include "jit/tune/tuner.h"
#include "tools/commands/command.h"

#include <math.h>
#include <stdlib.h>

static const struct column columns[] = {
    {"winner", -6, 0},      {"quick", -5, 0},       {"short_list", -10, 0},
    {"estimate_us", 11, 2}, {"measured_us", 11, 2}, {"registers", 9, 0},
    {"candidate", -56, 0},  {"verdict", -1, 0},     {0},
};

/* What is known of one candidate. */
struct finding {
    struct candidate_name name;
    bool short_listed, shown;
    const struct build *build; /* NULL unless it was compiled */
    struct trial trial;        /* zero unless it was tried */
};

struct explanation {
    const struct request *request;
    struct rig *rig;
    const struct problem *problem;
    struct candidates candidates;
    struct finding *findings; /* one for each candidate */
    struct build *builds;
    int build_count;
    int quick, winner;      /* places among the candidates, or -1 */
    jit_gemm_choice choice; /* the library's, if it was asked */
};

static int place_named(const struct explanation *e, const char *name)
{
    for (int i = 0; i < e->candidates.count; i++)
        if (strcmp(e->findings[i].name.text, name) == 0)
            return i;
    return -1;
}

static jit_gemm_status list_candidates(struct explanation *e)
{
    TRY(candidates_list(e->problem, &e->rig->info, e->rig->context->settings.families,
                        &e->candidates));
    size_t count = (size_t)e->candidates.count;
    struct candidates reordered = {calloc(count, sizeof *reordered.items), (int)count};
    e->findings = calloc(count, sizeof *e->findings);
    e->builds = calloc(count, sizeof *e->builds);
    if (!reordered.items || !e->findings || !e->builds) {
        free(reordered.items);
        return FAIL_NO_MEMORY();
    }
    for (size_t i = 0; i < count; i++) {
        reordered.items[i] = e->candidates.items[i];
        e->findings[i].name = candidate_name(&e->candidates.items[i]);
    }
    for (int i = candidates_shortlist(&reordered, SHORT_LIST_MAX); i-- > 0;)
        e->findings[place_named(e, candidate_name(&reordered.items[i]).text)].short_listed = true;
    free(reordered.items);
    return JIT_GEMM_OK;
}

static bool matches(const struct explanation *e, int place)
{
    return !e->request->match || strstr(e->findings[place].name.text, e->request->match);
}

static bool is_best_of_kind(const struct explanation *e, int place)
{
    unsigned kind = candidate_kind(&e->candidates.items[place]);
    for (int i = 0; i < place; i++)
        if (candidate_kind(&e->candidates.items[i]) == kind && matches(e, i))
            return false;
    return true;
}

/* Decides which candidates to show, and which of those to compile. */
static jit_gemm_status select_candidates(struct explanation *e)
{
    const struct request *request = e->request;
    bool timing = request->given & OPTION_TIME;
    int matched = 0;
    for (int i = 0; i < e->candidates.count; i++) {
        struct finding *finding = &e->findings[i];
        if (!matches(e, i))
            continue;
        if (finding->short_listed || matched == 0 || i == e->winner || i == e->quick ||
            (timing && (matched < request->time_count || is_best_of_kind(e, i)))) {
            e->builds[e->build_count].candidate = e->candidates.items[i];
            finding->build = &e->builds[e->build_count++];
        }
        finding->shown =
            finding->build || (request->given & OPTION_ALL) || (request->match && !timing);
        matched++;
    }
    if (!matched)
        return COMMAND_FAILED("no candidate's name contains \"%s\"", request->match);
    return JIT_GEMM_OK;
}

static jit_gemm_status compile_candidates(struct explanation *e)
{
    jit_gemm_status status = builds_compile(&e->rig->context->compilers, &e->rig->info, e->problem,
                                            e->builds, e->build_count, NULL);
    if (status != JIT_GEMM_NO_COMPILER || (e->request->given & OPTION_TIME))
        return status;
    static bool warned;
    if (!warned)
        notice("warning: registers are unknown: %s", jit_gemm_last_error());
    warned = true;
    for (int i = 0; i < e->candidates.count; i++)
        e->findings[i].build = NULL;
    return JIT_GEMM_OK;
}

/* Without a compiler to say which candidates spill, the best estimate that needs no check. */
static int quick_pick(const struct explanation *e)
{
    struct entry entry;
    if (tuner_pick(&e->rig->context->tuning, &e->rig->info, e->problem, &entry) == JIT_GEMM_OK)
        return place_named(e, entry.name);
    for (int i = 0; i < e->candidates.count; i++)
        if (e->rig->context->settings.families != ALL_FAMILIES || !e->candidates.items[i].family ||
            family_standing(e->candidates.items[i].family, &e->rig->info.target) == TRUSTED)
            return i;
    return -1;
}

static jit_gemm_status time_candidates(struct explanation *e)
{
    struct trial *trials = calloc((size_t)e->build_count, sizeof *trials);
    if (!trials)
        return FAIL_NO_MEMORY();
    jit_gemm_status status = trials_run(&e->rig->context->tuning, e->rig->device, e->problem,
                                        e->builds, e->build_count, INFINITY, trials);
    double best = INFINITY;
    for (int i = 0; i < e->candidates.count; i++) {
        struct finding *finding = &e->findings[i];
        if (!finding->build)
            continue;
        struct trial trial = finding->trial = trials[finding->build - e->builds];
        if (trial.passed && trial.microseconds > 0 && trial.microseconds < best) {
            best = trial.microseconds;
            e->winner = i;
        }
    }
    free(trials);
    return status;
}

/* Takes the plan that a call would use, tuning if need be, and the timings stored with it. */
static jit_gemm_status ask_library(struct explanation *e)
{
    struct rig *rig = e->rig;
    jit_gemm_args args = problem_example(e->problem);
    args.stream = rig->stream;
    TRY(jit_gemm_explain(rig->context, &args, &e->choice));
    e->winner = place_named(e, e->choice.name);
    if (e->winner >= 0 && e->choice.microseconds > 0)
        e->findings[e->winner].trial =
            (struct trial){.passed = true, .microseconds = e->choice.microseconds};

    struct lookup lookup;
    lookup_plan(&rig->context->storage, &rig->info, e->problem, e->problem, ACCEPT_ANY, NULL,
                &lookup);
    for (int i = 0; lookup.hit && i < lookup.entry.timing_count; i++) {
        const struct timing *timing = &lookup.entry.timings[i];
        int place = place_named(e, timing->name);
        if (place >= 0 && timing->nanoseconds > 0)
            e->findings[place].trial =
                (struct trial){.passed = true, .microseconds = (double)timing->nanoseconds / 1e3};
    }
    return JIT_GEMM_OK;
}

/* ---- Output ---- */

static void set_configuration(json_t *row, const struct candidate *candidate)
{
    static const char *const repacks[] = {"none", "aligned", "transposed", "interleaved"};
    const struct tiling *tiling = &candidate->tiling;
    set_text(row, "family", candidate->family ? candidate->family->name : "pack");
    set_integer(row, "kind", candidate_kind(candidate));
    set_integer(row, "tile_m", tiling->tile_m);
    set_integer(row, "tile_n", tiling->tile_n);
    set_integer(row, "tile_k", tiling->tile_k);
    set_integer(row, "warps_m", tiling->warps_m);
    set_integer(row, "warps_k", tiling->warps_k);
    set_integer(row, "stages", tiling->stages);
    set_integer(row, "residents", tiling->residents);
    set_integer(row, "cluster_m", tiling->cluster_m);
    set_integer(row, "cluster_n", tiling->cluster_n);
    set_integer(row, "cluster_k", tiling->cluster_k);
    set_flag(row, "ping_pong", tiling->ping_pong);
    set_flag(row, "swapped", candidate->swapped);
    set_integer(row, "splits", candidate->splits);
    set_text(row, "repack_a", repacks[candidate->repack_a]);
    set_text(row, "repack_b", repacks[candidate->repack_b]);
    set_integer(row, "chunk_k", candidate->chunk_k);
}

static void set_resources(json_t *row, const struct program *program)
{
    int64_t registers = 0, shared_bytes = 0;
    for (int i = 0; i < program->plan.step_count; i++) {
        registers = max64(registers, program->binaries[i]->registers);
        shared_bytes = max64(shared_bytes, program->plan.steps[i].shared_bytes);
    }
    if (registers)
        set_integer(row, "registers", registers);
    set_integer(row, "shared_bytes", shared_bytes);
    set_integer(row, "steps", program->plan.step_count);
}

static const char *verdict_of(const struct finding *finding)
{
    if (finding->trial.passed)
        return "right";
    if (finding->build && finding->build->status != JIT_GEMM_OK)
        return finding->build->message;
    if (*finding->trial.verdict)
        return finding->trial.verdict;
    return finding->build && program_spills(&finding->build->program) ? "spills" : NULL;
}

/* Why a pick that is not timed may pass over a better estimate. */
static const char *standing_of(const struct explanation *e, const struct candidate *candidate)
{
    return candidate->family && e->rig->context->settings.families == ALL_FAMILIES &&
                   family_standing(candidate->family, &e->rig->info.target) == MUST_BE_CHECKED
               ? "only the tuner may choose it, on the card"
               : NULL;
}

static void print_candidates(const struct explanation *e)
{
    struct report report = report_for(e->request, columns);
    if (!report.json)
        printf("%s\n%d candidates for %s\n", problem_text(e->problem).text, e->candidates.count,
               e->rig->info.target.name);
    for (int i = 0; i < e->candidates.count; i++) {
        const struct finding *finding = &e->findings[i];
        if (!finding->shown)
            continue;
        json_t *row = json_object();
        set_problem(row, e->problem);
        set_text(row, "target", e->rig->info.target.name);
        set_text(row, "candidate", finding->name.text);
        set_integer(row, "rank", i);
        set_configuration(row, &e->candidates.items[i]);
        if (finding->build && finding->build->status == JIT_GEMM_OK)
            set_resources(row, &finding->build->program);
        set_measure(row, "estimate_us", e->candidates.items[i].estimate_us);
        set_measure(row, "measured_us", finding->trial.microseconds);
        const char *verdict = verdict_of(finding);
        set_text(row, "verdict", verdict ? verdict : standing_of(e, &e->candidates.items[i]));
        set_flag(row, "short_list", finding->short_listed);
        set_flag(row, "quick", i == e->quick);
        set_flag(row, "winner", i == e->winner);
        if (i == e->winner && e->choice.reason)
            set_text(row, "reason", e->choice.reason);
        report_row(&report, row);
    }
    if (!report.json && e->choice.name)
        printf("%s: %s\n", printable(e->choice.name).text, printable(e->choice.reason).text);
    if (!report.json)
        putchar('\n');
}

static jit_gemm_status print_sources(const struct explanation *e, int place)
{
    if (place < 0)
        return COMMAND_FAILED("the winner is no candidate of this release; try --target");
    struct plan plan;
    struct source sources[PLAN_MAX_STEPS];
    const char *name = e->findings[place].name.text;
    TRY(candidate_compose(&e->candidates.items[place], e->problem, &e->rig->info, &plan, sources));
    struct report report = report_for(e->request, NULL);
    for (int i = 0; i < plan.step_count; i++) {
        if (report.json) {
            json_t *row = json_object();
            set_problem(row, e->problem);
            set_text(row, "target", e->rig->info.target.name);
            set_text(row, "candidate", name);
            set_integer(row, "step", i);
            set_text(row, "entry", sources[i].entry);
            set_text(row, "source", sources[i].text);
            report_row(&report, row);
        } else {
            printf("// %s\n// %s, step %d of %d\n%s\n", problem_text(e->problem).text, name, i + 1,
                   plan.step_count, sources[i].text);
        }
        source_free(&sources[i]);
    }
    return JIT_GEMM_OK;
}

/* ---- The command ---- */

static jit_gemm_status explain_problem(struct explanation *e)
{
    const unsigned given = e->request->given;
    TRY(list_candidates(e));
    if (e->rig->device && !(given & (OPTION_TIME | OPTION_MATCH)))
        TRY(ask_library(e));
    e->quick = quick_pick(e);
    TRY(select_candidates(e));
    if (given & OPTION_SOURCE) {
        if (given & OPTION_MATCH)
            return print_sources(e, place_named(e, candidate_name(&e->builds[0].candidate).text));
        return print_sources(e, e->rig->device ? e->winner : e->quick);
    }
    TRY(compile_candidates(e));
    if (given & OPTION_TIME && problem_multiplies(e->problem))
        TRY(time_candidates(e));
    else if (!e->rig->device)
        e->winner = e->quick;
    print_candidates(e);
    return JIT_GEMM_OK;
}

struct explainer {
    const struct request *request;
    struct rig rig;
    int problems, failures;
};

static jit_gemm_status explain_call(const struct call *call, void *user)
{
    struct explainer *explainer = user;
    struct explanation e = {.request = explainer->request,
                            .rig = &explainer->rig,
                            .problem = &call->problem,
                            .quick = -1,
                            .winner = -1,
                            .choice = jit_gemm_choice_init()};
    explainer->problems++;
    if (explain_problem(&e) != JIT_GEMM_OK) {
        notice("%s: %s", problem_text(e.problem).text, jit_gemm_last_error());
        explainer->failures++;
    }
    free(e.candidates.items);
    free(e.findings);
    free(e.builds);
    return JIT_GEMM_OK;
}

static jit_gemm_status explain_rows(struct explainer *explainer, const char *target)
{
    const struct shapes *shapes = &explainer->request->shapes;
    TRY(rig_open(&explainer->rig, jit_gemm_options_init(), target));
    jit_gemm_status status = JIT_GEMM_OK;
    for (int i = 0; i < shapes->count && status == JIT_GEMM_OK; i++) {
        const struct shape *row = &shapes->rows[i];
        status = call_each_in_ranges(&row->args, &row->ranges, explain_call, explainer);
    }
    rig_close(&explainer->rig);
    return status;
}

static jit_gemm_status explain(const struct request *request)
{
    struct explainer explainer = {.request = request};
    for (int i = 0; i < request->targets.count; i++)
        TRY(explain_rows(&explainer, request->targets.items[i]));
    if (explainer.failures)
        return COMMAND_FAILED("%d of %d problems failed", explainer.failures, explainer.problems);
    return JIT_GEMM_OK;
}

static const char *misuse(const struct request *request)
{
    if ((request->given & OPTION_TIME) && (request->given & (OPTION_TARGET | OPTION_SOURCE)))
        return "--time goes with neither --target nor --source";
    return NULL;
}

const struct command explain_command = {
    .name = "explain",
    .operands = "SHAPES",
    .summary = "Show the candidates and the winner, or its source",
    .least_operands = 1,
    .most_operands = 1,
    .operand_is_shapes = true,
    .options =
        OPTION_SUITE | OPTION_TARGET | OPTION_SOURCE | OPTION_ALL | OPTION_MATCH | OPTION_TIME,
    .misuse = misuse,
    .run = explain,
};
