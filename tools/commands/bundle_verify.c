/* jitgemm bundle verify. It needs no compiler, and with --target no GPU. */
#include "jit/store/makeshift.h"
#include "tools/commands/census.h"
#include "tools/commands/problems.h"
#include "tools/commands/records.h"

#include <stdlib.h>

enum cover { COVER_TUNED, COVER_UNTIMED, COVER_STARTER, COVER_MISSING, COVER_COUNT };

static const char *const cover_names[COVER_COUNT] = {"tuned", "untimed", "starter", "missing"};

struct coverage {
    const struct request *request;
    struct problems problems;
    struct report rows;
    json_t *summaries; /* one for each target */
    char gaps[ERROR_MESSAGE_SIZE / 2];
};

struct target_coverage {
    int counts[COVER_COUNT], makeshifts, scalar;
    json_t *releases;
};

/* Asks the library's own lookups, so that what is covered here is a hit there. */
static json_t *cover_problem(const struct rig *rig, const struct problem *problem,
                             struct target_coverage *target)
{
    struct storage *storage = &rig->context->storage;
    struct lookup lookup;
    lookup_plan(storage, &rig->info, problem, problem, ACCEPT_ANY, NULL, &lookup);
    const bool is_covered = lookup.hit;
    const bool is_makeshift =
        is_covered && entry_is_makeshift(storage, &rig->info, problem, &lookup.entry);
    enum cover cover =
        lookup.entry.rank == RANK_TUNED && !is_makeshift ? COVER_TUNED : COVER_UNTIMED;

    json_t *row = json_object();
    set_text(row, "target", rig->info.target.name);
    set_problem(row, problem);
    set_text(row, "release", is_covered ? lookup.entry.release : NULL);
    set_text(row, "detail", is_covered ? lookup.entry.name : lookup.why);
    if (is_covered) {
        tally_add(target->releases, lookup.entry.release, 1);
    } else {
        lookup_starter(storage, &rig->info, problem, false, &lookup);
        cover = lookup.hit ? COVER_STARTER : COVER_MISSING;
    }
    set_flag(row, "covered", is_covered);
    set_flag(row, "tuned", cover == COVER_TUNED);
    set_flag(row, "makeshift", is_makeshift);
    set_text(row, "plan", cover_names[cover]);
    target->counts[cover]++;
    target->makeshifts += is_makeshift;
    target->scalar += is_covered && entry_is_scalar(&lookup.entry, problem, &rig->info);
    return row;
}

static void cover_target(struct coverage *coverage, const struct rig *rig)
{
    const char *name = rig->info.target.name;
    struct target_coverage target = {.releases = json_object()};
    for (int i = 0; i < coverage->problems.count; i++)
        report_row(&coverage->rows, cover_problem(rig, &coverage->problems.items[i], &target));
    if (target.makeshifts)
        notice("warning: %d of the plans for %s are makeshifts, which may be many times slower: "
               "make the bundle again, with this release",
               target.makeshifts, name);
    warn_of_scalar_plans(target.scalar, name);

    json_t *summary = json_object();
    set_flag(summary, "summary", true);
    set_text(summary, "target", name);
    set_integer(summary, "problems", coverage->problems.count);
    for (enum cover cover = 0; cover < COVER_COUNT; cover++)
        set_integer(summary, cover_names[cover], target.counts[cover]);
    set_integer(summary, "scalar", target.scalar);
    json_object_set_new(summary, "releases", target.releases);
    json_array_append_new(coverage->summaries, summary);

    const bool takes_starters = coverage->request->given & OPTION_ALLOW_STARTERS;
    const int unserved =
        target.counts[COVER_MISSING] + (takes_starters ? 0 : target.counts[COVER_STARTER]);
    const size_t used = strlen(coverage->gaps);
    if (unserved)
        snprintf(coverage->gaps + used, sizeof coverage->gaps - used, "%s%d of %d problems on %s",
                 used ? ", " : "", unserved, coverage->problems.count, name);
}

static jit_gemm_status cover_targets(struct coverage *coverage)
{
    const struct request *request = coverage->request;
    for (int i = 0; i < request->targets.count; i++) {
        struct rig rig;
        TRY(rig_open_strictly(&rig, options_without_plans(), request->targets.items[i]));
        if (request->driver && backend_named(rig.info.target.backend) == &cuda_backend)
            rig.info.driver_version = cuda_of_driver(request->driver);
        const jit_gemm_status status = jit_gemm_preload(rig.context, request->operands[0], 0);
        if (!coverage->rows.json && i == 0)
            putchar('\n');
        if (status == JIT_GEMM_OK)
            cover_target(coverage, &rig);
        rig_close(&rig);
        TRY(status);
    }

    static const struct column columns[] = {
        {"target", -7, 0}, {"problems", 8, 0},  {"tuned", 6, 0},
        {"untimed", 7, 0}, {"starter", 7, 0},   {"missing", 7, 0},
        {"scalar", 6, 0},  {"releases", -1, 0}, {0}};
    struct report report = report_for(request, columns);
    if (!report.json)
        putchar('\n');
    for (size_t i = 0; i < json_array_size(coverage->summaries); i++)
        report_row(&report, json_incref(json_array_get(coverage->summaries, i)));
    return *coverage->gaps
               ? COMMAND_FAILED("%s has no plan for %s", request->operands[0], coverage->gaps)
               : JIT_GEMM_OK;
}

static jit_gemm_status verify(const struct request *request)
{
    static const struct column columns[] = {{"target", -7, 0},
                                            PROBLEM_COLUMNS,
                                            {"covered", -7, 0},
                                            {"plan", -7, 0},
                                            {"release", -7, 0},
                                            {"detail", -1, 0},
                                            {0}};
    const jit_gemm_status counted = census_report(request, request->operands[0]);
    if (!request->shapes_paths.count || (counted != JIT_GEMM_OK && counted != TOO_NEW))
        return counted;
    if (counted == TOO_NEW)
        notice("%s", jit_gemm_last_error());
    struct coverage coverage = {.request = request, .rows = report_for(request, columns)};
    TRY(problems_list(&request->shapes, &coverage.problems));
    coverage.summaries = json_array();
    const jit_gemm_status status = cover_targets(&coverage);
    json_decref(coverage.summaries);
    free(coverage.problems.items);
    return status == JIT_GEMM_OK && counted == TOO_NEW
               ? COMMAND_FAILED(
                     "every problem has a plan for driver %d, but other kernels need a newer one",
                     request->driver)
               : status;
}

const struct command bundle_verify_command = {
    .name = "bundle verify",
    .operands = "FILE",
    .summary = "Check that a bundle is whole, and covers some shapes",
    .least_operands = 1,
    .most_operands = 1,
    .options = OPTION_SHAPES | OPTION_SUITE | OPTION_TARGET | OPTION_DRIVER | OPTION_ALLOW_STARTERS,
    .options_for_shapes = OPTION_ALLOW_STARTERS,
    .run = verify,
};
