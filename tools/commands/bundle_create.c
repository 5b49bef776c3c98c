/* jitgemm bundle create: bundles the plans and starters for some shapes, or the whole cache. */
#include "jit/backends/cores.h"
#include "jit/tune/starter_making.h"
#include "jit/tune/tuner.h"
#include "tools/commands/bundle_write.h"
#include "tools/commands/crew.h"
#include "tools/commands/records.h"

#include <stdlib.h>
#include <unistd.h>

/* ---- From shapes ---- */

struct contents {
    struct problems problems, classes;
};

struct gathering {
    struct rig rig;
    struct bundle_draft *draft;
    int scalar; /* of its plans */
};

static void add_with_binaries(struct gathering *gathering, const struct record *record)
{
    struct storage *storage = &gathering->rig.context->storage;
    bundle_draft_add(record, gathering->draft);
    for (size_t i = 0; i < record->dependency_count; i++)
        bundle_draft_add(&storage_binary(storage, record->dependencies[i])->record,
                         gathering->draft);
}

static jit_gemm_status make_plan(void *user, const struct problem *problem, void *result)
{
    struct rig *rig = &((struct gathering *)user)->rig;
    struct storage *storage = &rig->context->storage;
    struct lookup *lookup = result;
    if (!rig->device)
        return tuner_pick(&rig->context->tuning, &rig->info, problem, &lookup->entry);

    /* Through the cache where there is one, so that the work is kept, and shared with others. */
    const jit_gemm_args args = problem_example(problem);
    if (storage_cache(storage))
        TRY(jit_gemm_prepare(rig->context, &args, 0, 0, NULL));
    lookup_plan(storage, &rig->info, problem, problem, ACCEPT_ANY, NULL, lookup);
    const struct kernel_set ours = kernel_set_of(storage->kernel_files, &rig->info.target);
    return lookup->hit && strcmp(lookup->entry.kernel_set, ours.text) == 0
               ? JIT_GEMM_OK
               : tuner_tune(&rig->context->tuning, rig->device, problem, &lookup->entry);
}

static jit_gemm_status add_plan(void *user, const struct problem *problem, const void *result)
{
    struct gathering *gathering = user;
    const struct rig *rig = &gathering->rig;
    const struct problem_text key =
        storage_key(&rig->context->storage, problem, rig->info.target.name);
    const struct entry *entry = &((const struct lookup *)result)->entry;
    gathering->scalar += entry_is_scalar(entry, problem, &rig->info);
    struct entry_record stored;
    const jit_gemm_status status = entry_to_record(entry, key.text, &stored);
    if (status == JIT_GEMM_OK)
        add_with_binaries(gathering, &stored.record);
    free(stored.writer.bytes);
    return status;
}

static jit_gemm_status make_starters(void *user, const struct problem *class, void *set)
{
    struct rig *rig = &((struct gathering *)user)->rig;
    const jit_gemm_status status =
        starters_make(&rig->context->compilers, &rig->info, class, STARTER_KERNELS, set);
    if (status != JIT_GEMM_UNSUPPORTED)
        return status;
    notice("warning: leaving out some starters: %s", jit_gemm_last_error());
    *(const struct record **)set = NULL;
    return JIT_GEMM_OK;
}

static jit_gemm_status add_starters(void *user, const struct problem *class, const void *result)
{
    (void)class;
    struct gathering *gathering = user;
    const struct record *set = *(const struct record *const *)result;
    if (set) {
        storage_put(&gathering->rig.context->storage, set);
        add_with_binaries(gathering, set);
    }
    return JIT_GEMM_OK;
}

/* A pick compiles one kernel at a time, so picks share out the cores. Tuning uses them all. */
static jit_gemm_status gather_target(struct gathering *gathering, const struct contents *contents)
{
    const int threads = gathering->rig.device ? 1 : usable_cores("");
    TRY(crew_run((struct crew){threads, make_plan, add_plan, sizeof(struct lookup), gathering},
                 contents->problems));
    warn_of_scalar_plans(gathering->scalar, gathering->rig.info.target.name);
    const jit_gemm_status status = crew_run(
        (struct crew){starter_threads(), make_starters, add_starters, sizeof(void *), gathering},
        contents->classes);
    if (status != JIT_GEMM_NO_COMPILER)
        return status;
    notice("warning: leaving out the starters, which need a compiler");
    return JIT_GEMM_OK;
}

static void add_empty(struct bundle_draft *draft, struct problem_text key, enum entry_rank rank)
{
    bundle_draft_add(&(struct record){.key = key.text, .variant = "", .rank = rank, .bytes = ""},
                     draft);
}

/* Adds an empty record for each one to come, with the best rank that it can have. */
static jit_gemm_status outline_target(struct gathering *gathering, const struct contents *contents)
{
    const struct rig *rig = &gathering->rig;
    const struct storage *storage = &rig->context->storage;
    const char *target = rig->info.target.name;
    for (int i = 0; i < contents->problems.count; i++)
        add_empty(gathering->draft, storage_key(storage, &contents->problems.items[i], target),
                  rig->device ? RANK_TUNED : RANK_UNTIMED);
    for (int i = 0; i < contents->classes.count; i++)
        add_empty(gathering->draft, starters_key(storage, &contents->classes.items[i], target),
                  RANK_UNTIMED);
    return JIT_GEMM_OK;
}

static jit_gemm_status for_each_target(const struct request *request,
                                       jit_gemm_status (*gather)(struct gathering *gathering,
                                                                 const struct contents *contents),
                                       const struct contents *contents, struct bundle_draft *draft)
{
    for (int i = 0; i < request->targets.count; i++) {
        struct gathering gathering = {.draft = draft};
        TRY(rig_open_to_tune(&gathering.rig, request->targets.items[i]));
        const jit_gemm_status status = gather(&gathering, contents);
        rig_close(&gathering.rig);
        if (status != JIT_GEMM_OK) {
            notice("%s", jit_gemm_last_error());
            return COMMAND_FAILED("%s was not written", request->operands[0]);
        }
    }
    return JIT_GEMM_OK;
}

/* So that hours of tuning do not end in a refusal. */
static jit_gemm_status check_ahead(const struct request *request, const struct contents *contents)
{
    struct bundle_draft *outline = bundle_draft_create();
    jit_gemm_status status =
        outline ? for_each_target(request, outline_target, contents, outline) : FAIL_NO_MEMORY();
    if (status == JIT_GEMM_OK) {
        bundle_trim(outline);
        status = bundle_check_losses(request, outline);
    }
    bundle_draft_destroy(outline);
    return status;
}

static jit_gemm_status gather_shapes(const struct request *request, struct bundle_draft *draft)
{
    struct contents contents = {0};
    TRY(problems_list(&request->shapes, &contents.problems));
    problems_keep_shard(&contents.problems, request->shard, request->shard_count);
    jit_gemm_status status = request->given & OPTION_NO_STARTERS
                                 ? JIT_GEMM_OK
                                 : problems_classes(contents.problems, &contents.classes);
    if (status == JIT_GEMM_OK && access(request->operands[0], F_OK) == 0)
        status = check_ahead(request, &contents);
    if (status == JIT_GEMM_OK)
        status = for_each_target(request, gather_target, &contents, draft);
    free(contents.problems.items);
    free(contents.classes.items);
    return status;
}

/* ---- From the cache ---- */

struct copying {
    struct bundle_draft *draft;
    int64_t plans, host_plans; /* a set of starters counts as one */
};

static void copy_record(const struct record *record, void *user)
{
    struct copying *copying = user;
    if (record_is_plan(record) || record_is_starters(record)) {
        copying->plans++;
        copying->host_plans += strcmp(record_name(record).target, "host") == 0;
    }
    bundle_draft_add(record, copying->draft);
}

static jit_gemm_status copy_cache(const struct settings *settings, struct bundle_draft *draft)
{
    struct copying copying = {.draft = draft};
    struct store *store;
    TRY(cache_open(settings, CACHE_TO_READ, &store));
    if (store) {
        struct cache_error error;
        enum cache_status status = store_each(store, copy_record, &copying, &error);
        store_close(store);
        if (status == CACHE_DAMAGED)
            notice("warning: leaving out what is damaged: %s", error.message);
        else
            TRY(cache_result(status, &error));
    }
    if (copying.plans <= bundle_trim(draft))
        return COMMAND_FAILED("%s holds no plan: run `jitgemm tune` first, or give --shapes",
                              settings->cache_dir);
    /* As `jitgemm run` leaves it on a machine with no GPU. */
    if (copying.host_plans == copying.plans && !settings->backend->is_emulated)
        return COMMAND_FAILED("%s holds only kernels for the CPU: give --shapes and --target for a "
                              "GPU's, or set JIT_GEMM_BACKEND=host to bundle these",
                              settings->cache_dir);
    return JIT_GEMM_OK;
}

static jit_gemm_status gather_cache(const struct request *request, struct bundle_draft *draft)
{
    (void)request;
    struct settings settings;
    jit_gemm_options options = jit_gemm_options_init();
    TRY(settings_read(&options, &settings));
    jit_gemm_status status = copy_cache(&settings, draft);
    settings_free(&settings);
    return status;
}

static jit_gemm_status create(const struct request *request)
{
    return bundle_write(request, request->shapes_paths.count ? gather_shapes : gather_cache);
}

const struct command bundle_create_command = {
    .name = "bundle create",
    .operands = "OUT",
    .summary = "Bundle the whole cache, or the plans for some shapes",
    .least_operands = 1,
    .most_operands = 1,
    .options = OPTION_SHAPES | OPTION_SUITE | OPTION_TARGET | OPTION_SHARD | OPTION_NO_STARTERS |
               OPTION_FORCE,
    .options_for_shapes = OPTION_TARGET | OPTION_SHARD | OPTION_NO_STARTERS,
    .run = create,
};
