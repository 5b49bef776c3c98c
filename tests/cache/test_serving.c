/* Where plans come from: miss policies, preloading, and the reasons for a miss. */
#include "tests/cache/application.h"

#include <dlfcn.h>

#define DATA "cache/format-1/data.mdb"
#define BUNDLE "kernels.bundle"

enum { M = 20, OTHER_M = 100 };

/* A cache with M tuned, made once since compiling is slow. */
static struct bytes tuned_data;
static struct digest tuned_bits;

static int tune_once(void **state)
{
    void *sandbox = NULL;
    if (application_isolate(state) || sandbox_enter(&sandbox))
        return -1;
    jit_gemm_context *context = application_open(application_options(JIT_GEMM_ON_MISS_TUNE));
    jit_gemm_status status = multiply(context, M, &tuned_bits);
    jit_gemm_context_destroy(context);
    tuned_data = file_read(DATA);
    return sandbox_leave(&sandbox) || status != JIT_GEMM_OK;
}

static void lay_out_tuned_cache(void)
{
    tree_remove("cache");
    assert_int_equal(mkdir("cache", 0755) || mkdir("cache/format-1", 0755), 0);
    file_write(DATA, tuned_data.data, tuned_data.size);
}

/* Runs one product in a new context, and returns that context's counters. */
static jit_gemm_counters visit(jit_gemm_options options, int64_t m, jit_gemm_origin origin)
{
    jit_gemm_context *context = application_open(options);
    if (origin)
        multiply_expecting(context, m, origin);
    else
        assert_int_equal(multiply(context, m, NULL), JIT_GEMM_MISS);
    jit_gemm_counters counters = jit_gemm_counters_init();
    assert_int_equal(jit_gemm_get_counters(context, &counters), JIT_GEMM_OK);
    jit_gemm_context_destroy(context);
    return counters;
}

static jit_gemm_counters use(jit_gemm_miss_policy on_miss, int64_t m, jit_gemm_origin origin)
{
    return visit(application_options(on_miss), m, origin);
}

static jit_gemm_counters miss(jit_gemm_options options, int64_t m, const char *why)
{
    jit_gemm_counters counters = visit(options, m, 0);
    assert_contains(journal.text, why);
    assert_int_equal(counters.failed, 1);
    assert_int_equal(counters.compiles, 0);
    return counters;
}

/* The tuned entry, to alter and store as if another machine or release had made it. */
struct forgery {
    jit_gemm_context *context;
    struct device_info device;
    struct problem problem;
    struct entry entry;
};

static void forgery_begin(struct forgery *forgery)
{
    lay_out_tuned_cache();
    forgery->context = application_open(application_options(JIT_GEMM_ON_MISS_FAIL));
    forgery->device = device_of(forgery->context);
    forgery->problem = problem_of(M);
    struct lookup found;
    lookup_plan(&forgery->context->storage, &forgery->device, &forgery->problem, &forgery->problem,
                ACCEPT_ANY, NULL, &found);
    assert_true(found.hit);
    forgery->entry = found.entry;
}

static void forgery_store_alone(struct forgery *forgery)
{
    tree_remove("cache");
    lookup_store(&forgery->context->storage, &forgery->device, &forgery->problem, &forgery->entry);
    jit_gemm_context_destroy(forgery->context);
}

/* ---- Miss policies ---- */

static void tune_stores_a_plan_that_every_policy_finds(void **state)
{
    lay_out_tuned_cache();
    for (int policy = JIT_GEMM_ON_MISS_TUNE; policy <= JIT_GEMM_ON_MISS_FAIL; policy++) {
        jit_gemm_counters counters = use((jit_gemm_miss_policy)policy, M, JIT_GEMM_ORIGIN_CACHE);
        assert_int_equal(counters.cache_hits, 1);
        assert_int_equal(counters.compiles + counters.missed_absent + counters.cache_faults, 0);
        assert_null(strstr(journal.text, "compiling with"));
    }
}

static void quick_stores_an_untimed_plan_that_tune_replaces(void **state)
{
    lay_out_tuned_cache();
    jit_gemm_counters counters = use(JIT_GEMM_ON_MISS_QUICK, 16, JIT_GEMM_ORIGIN_QUICK);
    assert_true(counters.quick == 1 && counters.missed_absent == 1 && counters.tuned == 0);
    assert_contains(journal.text, "nothing is stored");
    use(JIT_GEMM_ON_MISS_QUICK, 16, JIT_GEMM_ORIGIN_CACHE);

    jit_gemm_options no_compiler = application_options(JIT_GEMM_ON_MISS_TUNE);
    no_compiler.compiler = "/no/compiler";
    visit(no_compiler, 16, JIT_GEMM_ORIGIN_CACHE);

    assert_int_equal(use(JIT_GEMM_ON_MISS_TUNE, 16, JIT_GEMM_ORIGIN_TUNED).missed_stale, 1);
    assert_contains(journal.text, "untimed");
    use(JIT_GEMM_ON_MISS_TUNE, 16, JIT_GEMM_ORIGIN_CACHE);
}

static void fail_refuses_and_stores_nothing(void **state)
{
    lay_out_tuned_cache();
    for (int i = 0; i < 2; i++)
        assert_int_equal(
            miss(application_options(JIT_GEMM_ON_MISS_FAIL), OTHER_M, "m=100").missed_absent, 1);

    jit_gemm_options options = application_options(JIT_GEMM_ON_MISS_FAIL);
    options.families = "portable";
    miss(options, M, "with this JIT_GEMM_FAMILIES");
}

static void nearest_borrows_the_closest_bucket_and_never_compiles(void **state)
{
    miss(application_options(JIT_GEMM_ON_MISS_NEAREST), M, "no other problem");

    struct forgery forgery;
    forgery_begin(&forgery);
    forgery.problem = problem_of(128);
    strcpy(forgery.entry.name, "for 128");
    lookup_store(&forgery.context->storage, &forgery.device, &forgery.problem, &forgery.entry);
    jit_gemm_context_destroy(forgery.context);

    /* The buckets are 32 (tuned), 48, 64, 96, 128, and a tie goes to the larger. */
    jit_gemm_context *context = application_open(application_options(JIT_GEMM_ON_MISS_NEAREST));
    const int64_t sizes[] = {1, 16, 48, 49, 96, 129, 256};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        multiply_expecting(context, sizes[i], JIT_GEMM_ORIGIN_NEAREST);
        assert_int_equal(strcmp(choice_of(context, sizes[i]).name, "for 128") == 0, sizes[i] > 48);
    }
    assert_int_equal(context->log.counters.nearest_hits, COUNT_OF(sizes));
    assert_int_equal(context->log.counters.compiles, 0);
    jit_gemm_context_destroy(context);
    miss(application_options(JIT_GEMM_ON_MISS_FAIL), 48, "nothing is stored");
}

/* ---- Entries that others made ---- */

static void two_releases_alternate_and_each_tunes_once(void **state)
{
    lay_out_tuned_cache();
    for (int round = 0; round < 3; round++) {
        jit_gemm_context *other = application_open(application_options(JIT_GEMM_ON_MISS_TUNE));
        other->storage.kernel_files = &kernel_files[1];
        multiply_expecting(other, M, round == 0 ? JIT_GEMM_ORIGIN_TUNED : JIT_GEMM_ORIGIN_CACHE);
        if (round == 0)
            assert_contains(journal.text, "another release");
        jit_gemm_context_destroy(other);
        use(JIT_GEMM_ON_MISS_TUNE, M, JIT_GEMM_ORIGIN_CACHE);
    }
}

static void another_models_plan_serves_when_preloaded_but_is_tuned_again_when_cached(void **state)
{
    for (int same_model = 0; same_model < 2; same_model++) {
        struct forgery forgery;
        forgery_begin(&forgery);
        if (same_model)
            forgery.entry.multiprocessors += 7;
        else
            strcpy(forgery.entry.model, "another model");
        forgery_store_alone(&forgery);
        bundle_from_cache(BUNDLE);

        jit_gemm_context *server = application_open(server_options(JIT_GEMM_ON_MISS_TUNE, BUNDLE));
        multiply_expecting(server, M, JIT_GEMM_ORIGIN_PRELOAD);
        assert_false(choice_of(server, M).tuned_here);
        assert_contains(choice_of(server, M).reason, "not tuned here");
        jit_gemm_context_destroy(server);
    }
    assert_int_equal(use(JIT_GEMM_ON_MISS_TUNE, M, JIT_GEMM_ORIGIN_TUNED).missed_stale, 1);

    /* Tuned here beats preloaded, and preloaded wins a tie. */
    jit_gemm_options both = application_options(JIT_GEMM_ON_MISS_TUNE);
    both.preload = BUNDLE;
    visit(both, M, JIT_GEMM_ORIGIN_CACHE);
    bundle_from_cache(BUNDLE);
    visit(both, M, JIT_GEMM_ORIGIN_PRELOAD);
}

static void bundle_with(const char *path, const char *name, const char *kernel_set,
                        const char *release)
{
    struct forgery forgery;
    forgery_begin(&forgery);
    snprintf(forgery.entry.name, sizeof forgery.entry.name, "%s", name);
    if (kernel_set) {
        snprintf(forgery.entry.kernel_set, sizeof forgery.entry.kernel_set, "%s", kernel_set);
        snprintf(forgery.entry.release, sizeof forgery.entry.release, "%s", release);
    }
    forgery_store_alone(&forgery);
    bundle_from_cache(path);
}

static void assert_wins(const char *preload, const char *name)
{
    jit_gemm_context *server = application_open(server_options(JIT_GEMM_ON_MISS_FAIL, preload));
    assert_string_equal(choice_of(server, M).name, name);
    jit_gemm_context_destroy(server);
}

static void merging_and_preloading_choose_the_same_plan(void **state)
{
    static const char *const contests[][3] = {
        {"ours", "again", "again"}, {"again", "ours", "ours"}, {"ours", "ten", "ours"},
        {"ten", "ours", "ours"},    {"nine", "ten", "ten"},    {"ten", "nine", "ten"},
    };
    bundle_with("ours", "ours", NULL, NULL);
    bundle_with("again", "again", NULL, NULL);
    bundle_with("nine", "nine", "f", "0.9.0");
    bundle_with("ten", "ten", "e", "0.10.0");
    for (int i = 0; i < COUNT_OF(contests); i++) {
        struct cache_error error;
        struct bundle_draft *draft = bundle_draft_create();
        for (int input = 0; input < 2; input++) {
            struct bundle *bundle;
            assert_int_equal(bundle_open(contests[i][input], &bundle, &error), CACHE_OK);
            assert_int_equal(bundle_each(bundle, bundle_draft_add, draft, &error), CACHE_OK);
            bundle_close(bundle);
        }
        assert_int_equal(bundle_draft_write(draft, "merged", &error), CACHE_OK);
        bundle_draft_destroy(draft);
        char both[32];
        snprintf(both, sizeof both, "%s:%s", contests[i][0], contests[i][1]);
        assert_wins(both, contests[i][2]);
        assert_wins("merged", contests[i][2]);
    }
}

static void a_repeated_miss_is_not_looked_up_each_time_nor_remembered_for_ever(void **state)
{
    enum { CALLS = 1000 };
    jit_gemm_options options = application_options(JIT_GEMM_ON_MISS_FAIL);
    jit_gemm_context *context = application_open(options);
    faults.failing_open = CALLS + 1; /* it counts them down */
    lay_out_tuned_cache();
    const jit_gemm_args args = jit_gemm_init(OTHER_M, 8, 16, JIT_GEMM_F32);
    for (int i = 0; i < CALLS; i++) {
        assert_int_equal(jit_gemm_prepare(context, &args, 0, 0, NULL), JIT_GEMM_MISS);
        assert_contains(jit_gemm_last_error(), "nothing is stored");
    }
    assert_true(faults.failing_open > CALLS / 2);
    faults.failing_open = 0;
    assert_int_equal(context->log.counters.missed_absent, CALLS);

    use(JIT_GEMM_ON_MISS_QUICK, OTHER_M, JIT_GEMM_ORIGIN_QUICK);
    for (int naps = 0; multiply(context, OTHER_M, NULL) != JIT_GEMM_OK; naps++) {
        assert_true(naps < 200);
        usleep(10000);
    }
    jit_gemm_context_destroy(context);
}

static void a_bundle_for_another_gpu_is_named(void **state)
{
    struct forgery forgery;
    forgery_begin(&forgery);
    assert_int_equal(target_device("sm_80", &forgery.device), JIT_GEMM_OK);
    forgery_store_alone(&forgery);
    bundle_from_cache(BUNDLE);
    miss(server_options(JIT_GEMM_ON_MISS_FAIL, BUNDLE), M,
         "on host: it is preloaded only for another target, sm_80, from " BUNDLE);
    assert_int_equal(journal.warnings, 1);

    jit_gemm_context *context = application_open(server_options(JIT_GEMM_ON_MISS_TUNE, BUNDLE));
    assert_int_equal(multiply(context, M, NULL), JIT_GEMM_NO_COMPILER);
    assert_contains(jit_gemm_last_error(), "another target, sm_80");
    jit_gemm_context_destroy(context);
}

/* Replaces the tuned entry with a payload that this release cannot read. */
static void store_unreadable(const char *variant, int64_t launcher)
{
    struct forgery forgery;
    forgery_begin(&forgery);
    struct problem_text key = problem_key(&forgery.problem, "host", "");
    struct entry_record stored;
    assert_int_equal(entry_to_record(&forgery.entry, key.text, &stored), JIT_GEMM_OK);
    struct store *store = storage_cache(&forgery.context->storage);
    struct cache_error error;
    assert_int_equal(store_remove(store, digest_of_key(key.text), stored.variant, &error),
                     CACHE_OK);

    stored.writer.bytes[0] = (char)(2 * launcher); /* in zigzag */
    stored.record.size -= launcher == LAUNCHER_VERSION;
    stored.record.variant = variant ? variant : stored.variant;
    assert_int_equal(store_put(store, &stored.record, 1, &error), CACHE_OK);
    free(stored.writer.bytes);
    jit_gemm_context_destroy(forgery.context);
}

static void an_unreadable_plan_stays_unless_this_release_wrote_it(void **state)
{
    const jit_gemm_options options = application_options(JIT_GEMM_ON_MISS_FAIL);
    for (int launcher = LAUNCHER_VERSION; launcher <= LAUNCHER_VERSION + 1; launcher++) {
        store_unreadable("another release", launcher);
        for (int i = 0; i < 2; i++)
            assert_int_equal(miss(options, M, "newer jitgemm").missed_incompatible, 1);
    }
    store_unreadable(NULL, LAUNCHER_VERSION);
    assert_int_equal(miss(options, M, "malformed").missed_damaged, 1);
    assert_int_equal(miss(options, M, "nothing is stored").missed_absent, 1);
}

static void add_with_more_fields(const struct record *record, void *draft)
{
    struct record longer = *record;
    char *bytes = calloc(longer.size += 3, 1);
    assert_non_null(bytes);
    longer.bytes = memcpy(bytes, record->bytes, record->size);
    bundle_draft_add(&longer, draft);
    free(bytes);
}

static void fields_and_kinds_of_record_that_come_later_are_ignored(void **state)
{
    lay_out_tuned_cache();
    struct store *store;
    struct cache_error error;
    struct bundle_draft *draft = bundle_draft_create();
    assert_int_equal(store_open("cache", (struct store_options){0}, &store, &error), CACHE_OK);
    assert_int_equal(store_each(store, add_with_more_fields, draft, &error), CACHE_OK);
    bundle_draft_add(&(struct record){.key = "signature target=host", .variant = ""}, draft);
    assert_int_equal(bundle_draft_write(draft, BUNDLE, &error), CACHE_OK);
    bundle_draft_destroy(draft);
    store_close(store);

    jit_gemm_context *context = application_open(server_options(JIT_GEMM_ON_MISS_FAIL, NULL));
    assert_int_equal(jit_gemm_preload(context, BUNDLE, JIT_GEMM_PRELOAD_MODULES), JIT_GEMM_OK);
    multiply_expecting(context, M, JIT_GEMM_ORIGIN_PRELOAD);
    jit_gemm_context_destroy(context);
}

static void another_compiler_version_gives_new_binaries(void **state)
{
    static const char script[] =
        "#!/bin/sh\n[ $1 = --version ] && echo c++ 99 && exit\nexec c++ \"$@\"\n";
    file_write("c++", script, strlen(script));
    assert_int_equal(chmod("c++", 0755), 0);
    lay_out_tuned_cache();
    jit_gemm_options options = application_options(JIT_GEMM_ON_MISS_QUICK);
    visit(options, 1, JIT_GEMM_ORIGIN_QUICK);
    assert_int_equal(visit(options, 2, JIT_GEMM_ORIGIN_QUICK).compiles, 0);
    options.compiler = "./c++";
    assert_int_equal(visit(options, 4, JIT_GEMM_ORIGIN_QUICK).compiles, 1);
    assert_int_equal(visit(options, 8, JIT_GEMM_ORIGIN_QUICK).compiles, 0);
}

static void a_plan_for_a_newer_driver_is_a_miss_and_can_be_replaced(void **state)
{
    struct forgery forgery;
    forgery_begin(&forgery);
    tree_remove("cache");
    forgery.device.driver_version = 12040;
    for (int needs = 13000; needs >= 12000; needs -= 1000) {
        forgery.entry.min_driver = needs;
        lookup_store(&forgery.context->storage, &forgery.device, &forgery.problem, &forgery.entry);
        struct lookup found;
        lookup_plan(&forgery.context->storage, &forgery.device, &forgery.problem, &forgery.problem,
                    ACCEPT_CURRENT, NULL, &found);
        assert_int_equal(found.hit, needs == 12000);
        if (!found.hit)
            assert_contains(found.why, "CUDA 13, and this one is for 12");
    }
    jit_gemm_context_destroy(forgery.context);
}

/* ---- Damage ---- */

static void assert_missed_then_repaired(void)
{
    jit_gemm_counters counters = miss(application_options(JIT_GEMM_ON_MISS_FAIL), M, "damaged");
    assert_int_equal(counters.missed_damaged, 1);
    assert_int_equal(journal.warnings, 1);
    use(JIT_GEMM_ON_MISS_QUICK, M, JIT_GEMM_ORIGIN_QUICK);
    assert_int_equal(use(JIT_GEMM_ON_MISS_FAIL, M, JIT_GEMM_ORIGIN_CACHE).cache_faults, 0);
}

static void a_damaged_cache_is_a_miss_and_a_repair(void **state)
{
    lay_out_tuned_cache();
    assert_int_equal(truncate(DATA, (off_t)tuned_data.size / 2), 0);
    assert_missed_then_repaired();

    lay_out_tuned_cache();
    file_damage(DATA, "\177ELF", 4);
    assert_missed_then_repaired();

    lay_out_tuned_cache();
    file_damage(DATA, "plan target", 11);
    assert_missed_then_repaired();
}

static void a_passing_fault_is_not_taken_for_damage(void **state)
{
    lay_out_tuned_cache();
    int misses = 0;
    for (int open = 1; open <= 3; open++) {
        faults.failing_open = open;
        jit_gemm_context *context = application_open(application_options(JIT_GEMM_ON_MISS_FAIL));
        if (multiply(context, M, NULL) == JIT_GEMM_MISS) {
            assert_contains(jit_gemm_last_error(), "the cache could not be read");
            misses++;
        }
        faults.failing_open = 0;
        multiply_expecting(context, M, JIT_GEMM_ORIGIN_CACHE);
        jit_gemm_context_destroy(context);
    }
    assert_int_equal(misses, 2); /* of the plan, and of its binary */
}

static void a_bad_preload_is_an_error_and_adds_nothing(void **state)
{
    lay_out_tuned_cache();
    bundle_from_cache(BUNDLE);
    file_flip_bit(BUNDLE, 8 * (size_t)file_size(BUNDLE) - 1);
    assert_int_equal(truncate(DATA, (off_t)tuned_data.size / 2), 0);
    const char *const paths[] = {BUNDLE, "cache", "absent", "cache/format-1"};
    const char *const causes[] = {"fails its checksum", "cut short", "No such file",
                                  "is not a cache"};
    for (int i = 0; i < COUNT_OF(paths); i++) {
        jit_gemm_options options = server_options(JIT_GEMM_ON_MISS_FAIL, paths[i]);
        jit_gemm_context *context;
        assert_int_equal(jit_gemm_context_create(&options, &context), JIT_GEMM_BAD_FILE);
        assert_contains(jit_gemm_last_error(), causes[i]);

        context = application_open(server_options(JIT_GEMM_ON_MISS_FAIL, NULL));
        assert_int_equal(jit_gemm_preload(context, paths[i], 0), JIT_GEMM_BAD_FILE);
        assert_contains(jit_gemm_last_error(), paths[i]);
        assert_int_equal(jit_gemm_preload(context, NULL, 0), JIT_GEMM_INVALID_ARGUMENT);
        assert_int_equal(jit_gemm_preload(context, paths[i], 2), JIT_GEMM_INVALID_ARGUMENT);
        assert_int_equal(multiply(context, M, NULL), JIT_GEMM_MISS);
        jit_gemm_context_destroy(context);
    }
}

static void a_bundle_cut_while_in_use_is_a_miss(void **state)
{
    lay_out_tuned_cache();
    bundle_from_cache(BUNDLE);
    jit_gemm_context *context = application_open(server_options(JIT_GEMM_ON_MISS_FAIL, BUNDLE));
    assert_int_equal(truncate(BUNDLE, 0), 0);
    assert_int_equal(multiply(context, M, NULL), JIT_GEMM_MISS);
    assert_int_equal(context->log.counters.missed_damaged, 1);
    jit_gemm_context_destroy(context);
}

/* ---- Preloading ---- */

static void serve_as_another_user(int directory)
{
    become_unprivileged();
    const char *path = directory ? "shipped/cache" : "shipped/" BUNDLE;
    jit_gemm_context *context = application_open(server_options(JIT_GEMM_ON_MISS_FAIL, path));
    struct digest bits;
    if (multiply(context, M, &bits) != JIT_GEMM_OK)
        fail_msg("%s", jit_gemm_last_error());
    assert_true(digest_equal(bits, tuned_bits));
    assert_true(choice_of(context, M).tuned_here);
    assert_int_equal(context->log.counters.preload_hits, 1);
    assert_int_equal(journal.warnings, 0);
}

static void moved_and_read_only_they_give_the_same_bits(void **state)
{
    lay_out_tuned_cache();
    bundle_from_cache(BUNDLE);
    assert_int_equal(mkdir("shipped", 0755) || rename(BUNDLE, "shipped/" BUNDLE) ||
                         rename("cache", "shipped/cache"),
                     0);
    uint64_t before = tree_fingerprint(".");
    visit(server_options(JIT_GEMM_ON_MISS_FAIL, "shipped/cache:shipped/" BUNDLE), M,
          JIT_GEMM_ORIGIN_PRELOAD);
    tree_make_read_only("shipped");
    children_run(2, serve_as_another_user);
    assert_int_equal(tree_fingerprint("."), before);
}

static void preloading_ends_a_miss_and_can_load_the_modules(void **state)
{
    struct forgery forgery;
    forgery_begin(&forgery);
    jit_gemm_context_destroy(forgery.context);
    for (uint32_t flags = 0; flags <= JIT_GEMM_PRELOAD_MODULES; flags++) {
        jit_gemm_context *context = application_open(server_options(JIT_GEMM_ON_MISS_FAIL, NULL));
        assert_int_equal(multiply(context, M, NULL), JIT_GEMM_MISS);
        assert_int_equal(jit_gemm_preload(context, "cache", flags), JIT_GEMM_OK);
        struct device *device = context->devices.cards[0];
        void *kernel = table_find(&device->kernels, forgery.entry.binaries, sizeof(struct digest));
        assert_int_equal(kernel != NULL, flags);
        multiply_expecting(context, M, JIT_GEMM_ORIGIN_PRELOAD);
        jit_gemm_context_destroy(context);
    }
}

static jit_gemm_context *inherited_host, *inherited_cuda;

static void work_after_fork(int index)
{
    multiply_expecting(inherited_host, M, JIT_GEMM_ORIGIN_PRELOAD);
}

static void preloading_touches_no_device_so_children_work(void **state)
{
    lay_out_tuned_cache();
    bundle_from_cache(BUNDLE);
    jit_gemm_options options = server_options(JIT_GEMM_ON_MISS_FAIL, BUNDLE);
    inherited_host = application_open(options);
    options.backend = "cuda";
    inherited_cuda = application_open(options);
    assert_int_equal(jit_gemm_preload(inherited_cuda, "cache", 0), JIT_GEMM_OK);
    assert_null(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
    assert_null(inherited_host->devices.cards[0]);
    children_run(4, work_after_fork);
    jit_gemm_context_destroy(inherited_host);
    jit_gemm_context_destroy(inherited_cuda);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(tune_stores_a_plan_that_every_policy_finds),
        SANDBOXED(quick_stores_an_untimed_plan_that_tune_replaces),
        SANDBOXED(fail_refuses_and_stores_nothing),
        SANDBOXED(nearest_borrows_the_closest_bucket_and_never_compiles),
        SANDBOXED(two_releases_alternate_and_each_tunes_once),
        SANDBOXED(another_models_plan_serves_when_preloaded_but_is_tuned_again_when_cached),
        SANDBOXED(merging_and_preloading_choose_the_same_plan),
        SANDBOXED(a_repeated_miss_is_not_looked_up_each_time_nor_remembered_for_ever),
        SANDBOXED(a_bundle_for_another_gpu_is_named),
        SANDBOXED(an_unreadable_plan_stays_unless_this_release_wrote_it),
        SANDBOXED(fields_and_kinds_of_record_that_come_later_are_ignored),
        SANDBOXED(another_compiler_version_gives_new_binaries),
        SANDBOXED(a_plan_for_a_newer_driver_is_a_miss_and_can_be_replaced),
        SANDBOXED(a_damaged_cache_is_a_miss_and_a_repair),
        SANDBOXED(a_passing_fault_is_not_taken_for_damage),
        SANDBOXED(a_bad_preload_is_an_error_and_adds_nothing),
        SANDBOXED(a_bundle_cut_while_in_use_is_a_miss),
        SANDBOXED(moved_and_read_only_they_give_the_same_bits),
        SANDBOXED(preloading_ends_a_miss_and_can_load_the_modules),
        SANDBOXED(preloading_touches_no_device_so_children_work),
    };
    return cmocka_run_group_tests(tests, tune_once, NULL);
}
