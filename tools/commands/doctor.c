/* jitgemm doctor: what this machine has, and what to do about whatever it lacks. */
#include "jit/base/util.h"
#include "jit/run/program.h"
#include "tools/bench/baseline.h"
#include "tools/commands/card_report.h"
#include "tools/commands/exact_check.h"
#include "tools/commands/records.h"
#include "tools/commands/selftest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#define ROOM_FOR_A_PLAN MIB

enum { SELFTEST_PATIENCE = 6 }; /* for each product, in times the tuner's limit */

static const struct column columns[] = {
    {"check", -9, 0},
    {"state", -7, 0},
    {"detail", -1, 0},
    {0},
};

/* Only a failure stops products from running. */
enum state { STATE_OK, STATE_WARNING, STATE_FAILED };

struct doctor {
    struct report report;
    int failures;
    bool is_emulated;
    struct selftest *selftests; /* one for each family, if they were asked for */
};

__attribute__((format(printf, 5, 6))) static void say(struct doctor *doctor, const char *check,
                                                      enum state state, const char *advice,
                                                      const char *format, ...)
{
    static const char *const states[] = {"ok", "warning", "failed"};
    char detail[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);

    json_t *row = json_object();
    set_text(row, "check", check);
    set_text(row, "state", states[state]);
    set_text(row, "detail", detail);
    set_text(row, "advice", advice);
    report_row(&doctor->report, row);
    if (advice && !doctor->report.json)
        printf("%20s%s\n", "", advice);
    doctor->failures += state == STATE_FAILED;
}

static void check_gpu(struct doctor *doctor, const struct settings *settings)
{
    struct scope scope;
    if (settings->backend->is_emulated)
        return;
    if (settings->backend->enter(NULL, &scope) == JIT_GEMM_OK)
        settings->backend->leave(&scope);
    else
        say(doctor, "driver", settings->backend_named ? STATE_FAILED : STATE_WARNING,
            settings->backend->driver_advice, "%s", jit_gemm_last_error());
}

static void check_device(struct doctor *doctor, const struct rig *rig)
{
    const struct device_info *info = &rig->info;
    if (info->driver_version)
        say(doctor, "driver", STATE_OK, NULL, "supports %s %s",
            backend_named(info->target.backend)->vendor_api,
            driver_text(info->driver_version).text);
    say(doctor, "device", STATE_OK, NULL, "%s: backend %s, target %s, %d multiprocessors",
        info->model, rig->device->backend->name, info->target.name, info->multiprocessors);
}

static bool check_compiler(struct doctor *doctor, const struct rig *rig)
{
    const struct settings *settings = &rig->context->settings;
    const struct compiler_info *info;
    /* Stored plans need no compiler. */
    enum state if_unusable =
        settings->preload || settings_never_compile(settings) ? STATE_WARNING : STATE_FAILED;
    if (compiler_find(&rig->context->compilers, &rig->info, &info) != JIT_GEMM_OK) {
        say(doctor, "compiler", if_unusable, rig->device->backend->compiler_advice, "%s",
            jit_gemm_last_error());
        return false;
    }
    if (info->min_driver > rig->info.driver_version) {
        say(doctor, "compiler", if_unusable,
            "Update the driver, or name an older compiler in JIT_GEMM_COMPILER.",
            "%s makes binaries for %s %s", info->path,
            backend_named(rig->info.target.backend)->vendor_api,
            driver_text(info->min_driver).text);
        return false;
    }
    say(doctor, "compiler", STATE_OK, NULL, "%s (%s)", info->identity, info->path);
    return true;
}

/* A machine without a GPU can still build bundles for one. */
static void check_cross_compiler(struct doctor *doctor, const struct backend *backend,
                                 const char *named)
{
    const char *check = backend->compiler_name;
    const struct compiler_wish wish = {.named = named && strstr(named, check) ? named : NULL};
    struct compiler_info info;
    if (backend->compiler_find(&wish, &info) != JIT_GEMM_OK) {
        char advice[256];
        snprintf(advice, sizeof advice, "Only --target needs it. %s", backend->compiler_advice);
        say(doctor, check, STATE_WARNING, advice, "%s", jit_gemm_last_error());
        return;
    }
    say(doctor, check, STATE_OK, NULL, "%s (%s)", info.identity, info.path);
}

/* A cache opens and reads well on a full disk. Only asking for room shows that, or a spent quota.
 */
static jit_gemm_status check_room(const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/room-XXXXXX", directory);
    const int file = mkstemp(path);
    int fault = errno;
    if (file >= 0) {
        unlink(path);
        fault = posix_fallocate(file, 0, ROOM_FOR_A_PLAN);
        close(file);
    }
    return fault ? FAIL(JIT_GEMM_BAD_FILE, "cannot add to %s: %s", directory, strerror(fault))
                 : JIT_GEMM_OK;
}

static void check_cache(struct doctor *doctor, const struct settings *settings)
{
    if (!settings->cache_dir && settings->cache_dir_named) {
        say(doctor, "cache", STATE_OK, NULL, "turned off");
        return;
    }
    struct store *store;
    struct store_usage usage = {0};
    struct cache_error error;
    jit_gemm_status status = cache_open(settings, CACHE_TO_WRITE, &store);
    enum cache_status verified = CACHE_OK;
    if (status == JIT_GEMM_OK) {
        verified = store_verify(store, &(struct store_verdict){0}, &error);
        status = cache_result(verified == CACHE_OK ? store_usage(store, &usage, &error) : verified,
                              &error);
        store_close(store);
    }
    if (status == JIT_GEMM_OK)
        status = check_room(settings->cache_dir);
    if (status == JIT_GEMM_OK)
        say(doctor, "cache", STATE_OK, NULL, "%s: %" PRId64 " records, %.1f of %.1f MiB",
            settings->cache_dir, usage.records, (double)usage.bytes / MIB,
            (double)settings->cache_size / MIB);
    else
        say(doctor, "cache", STATE_WARNING,
            verified == CACHE_DAMAGED
                ? "A process that meets the damage repairs it, and so does `jitgemm cache prune`."
                : "Every process will tune anew. Set JIT_GEMM_CACHE_DIR to a directory of your own "
                  "on a local disk with room.",
            "%s", jit_gemm_last_error());
}

struct stock {
    const struct rig *rig;
    int64_t usable, starters, for_other_targets, unusable;
};

static void take_stock(const struct record *record, void *user)
{
    struct stock *stock = user;
    const struct device_info *info = &stock->rig->info;
    struct entry entry;
    if (!record_is_plan(record) && !record_is_starters(record))
        return;
    record_release(record, &entry);
    if (strcmp(record_name(record).target, info->target.name) != 0)
        stock->for_other_targets++;
    else if (!*entry.release || entry.min_driver > info->driver_version ||
             record_fault(record, &entry))
        stock->unusable++;
    else
        ++*(record_is_plan(record) ? &stock->usable : &stock->starters);
}

static bool can_serve(const struct stock *stock)
{
    return stock->usable ||
           (stock->starters && settings_take_starters(&stock->rig->context->settings));
}

/* With nothing to compile with, or no leave to, only what is stored can serve. */
static void check_plans(struct doctor *doctor, const struct rig *rig, bool has_compiler)
{
    const struct settings *settings = &rig->context->settings;
    const bool compiles = has_compiler && !settings_never_compile(settings);
    struct stock preloaded = {.rig = rig}, cached = {.rig = rig};
    struct cache_error error;
    preloaded_each(rig->context->storage.preloaded, take_stock, &preloaded, &error);
    struct store *cache = compiles ? NULL : storage_cache(&rig->context->storage);
    if (cache)
        store_each(cache, take_stock, &cached, &error);
    const enum state if_none = compiles || can_serve(&cached) ? STATE_WARNING : STATE_FAILED;
    if (settings->preload)
        say(doctor, "preload", can_serve(&preloaded) ? STATE_OK : if_none,
            can_serve(&preloaded) ? NULL
                                  : "Preload a bundle for this target and driver: `jitgemm bundle "
                                    "verify` tells what one is for.",
            "%s: %" PRId64 " plans and %" PRId64 " sets of starters for %s, %" PRId64
            " for other targets, and %" PRId64
            " that are revoked or need a newer driver or jitgemm",
            settings->preload, preloaded.usable, preloaded.starters, rig->info.target.name,
            preloaded.for_other_targets, preloaded.unusable);
    else if (settings_never_compile(settings) && !can_serve(&cached))
        say(doctor, "preload", STATE_WARNING,
            "Name a bundle in JIT_GEMM_PRELOAD, unless the application calls jit_gemm_preload.",
            "nothing is preloaded or cached for %s, and the miss policy compiles nothing",
            rig->info.target.name);
}

static void check_baseline(struct doctor *doctor, const struct vendor *vendor)
{
    struct lt_functions lt;
    if (vendor->load(&lt) == JIT_GEMM_OK)
        say(doctor, vendor->topic, STATE_OK, NULL, "version %zu", lt.GetVersion());
    else
        say(doctor, vendor->topic, STATE_WARNING,
            "Only `jitgemm bench` needs it: put its directory in LD_LIBRARY_PATH.", "%s",
            jit_gemm_last_error());
}

/* The whole way from source to result, leaving nothing in the cache. */
static void check_product(struct doctor *doctor, const struct rig *rig)
{
    jit_gemm_options options = options_without_plans();
    options.backend = rig->device->backend->name;
    options.on_miss = JIT_GEMM_ON_MISS_QUICK;
    jit_gemm_args args = jit_gemm_init(64, 64, 64, JIT_GEMM_BF16);
    jit_gemm_context *context = NULL;
    struct verdict verdict;
    jit_gemm_status status = jit_gemm_context_create(&options, &context);
    if (status == JIT_GEMM_OK)
        status = exact_check(context, &args, &verdict);
    if (status == JIT_GEMM_OK && verdict.right)
        say(doctor, "product", STATE_OK, NULL, "compiled and ran a small one, and it was right");
    else
        say(doctor, "product", STATE_FAILED, "JIT_GEMM_LOG=debug shows each step.", "%s",
            status == JIT_GEMM_OK ? verdict.text : jit_gemm_last_error());
    jit_gemm_context_destroy(context);
}

/* It forks, so it comes before anything that loads a driver. */
static jit_gemm_status run_selftests(struct doctor *doctor, const struct settings *settings)
{
    doctor->selftests = calloc((size_t)family_count, sizeof *doctor->selftests);
    if (!doctor->selftests)
        return FAIL_NO_MEMORY();
    notice("checking each family's kernels, which may take a few minutes");
    for (int i = 0; i < family_count; i++)
        if (settings->families >> i & 1) {
            notice("%d of %d: %s", i + 1, family_count, families[i]->name);
            doctor->selftests[i] = selftest_run(i, SELFTEST_PATIENCE * settings->tune_seconds);
        }
    return JIT_GEMM_OK;
}

static void check_family(struct doctor *doctor, const struct rig *rig, int family,
                         const struct selftest *test)
{
    const char *name = families[family]->name, *evidence = family_evidence(family, &rig->info);
    const struct operations served = family_operations(family, &rig->info);
    const unsigned named = rig->context->settings.families;
    if (!*served.text || !(named >> family & 1))
        return;
    /* Beside better families, and on the host, one that must be named is there only for tests. */
    const bool is_held_back = named == ALL_FAMILIES &&
                              !(rig->info.target.features & FEATURE_HAS_RUN) &&
                              !rig->device->backend->is_emulated &&
                              family_standing(families[family], &rig->info.target) != TRUSTED;
    if (!test)
        say(doctor, name, STATE_OK,
            is_held_back
                ? "Before you name it in JIT_GEMM_FAMILIES, run `jitgemm doctor --selftest`."
                : NULL,
            "%s: %s", served.text, evidence);
    else if (*test->fault)
        say(doctor, name, STATE_FAILED, "Name only the other families in JIT_GEMM_FAMILIES.", "%s",
            test->fault);
    else
        say(doctor, name, STATE_OK,
            is_held_back ? "Name it in JIT_GEMM_FAMILIES, and every policy may choose it." : NULL,
            "%s: %s; %d kernels were right here", served.text, evidence, test->right);
}

static void check_backend(struct doctor *doctor)
{
    struct rig rig;
    if (rig_open(&rig, jit_gemm_options_init(), NULL) != JIT_GEMM_OK) {
        say(doctor, "device", STATE_FAILED, NULL, "%s", jit_gemm_last_error());
        return;
    }
    doctor->is_emulated = rig.device->backend->is_emulated;
    check_device(doctor, &rig);
    const bool compiles = check_compiler(doctor, &rig);
    check_plans(doctor, &rig, compiles);
    if (doctor->selftests && !compiles)
        say(doctor, "selftest", STATE_FAILED, NULL, "it needs a compiler");
    for (int i = 0; i < family_count; i++)
        check_family(doctor, &rig, i, doctor->selftests && compiles ? &doctor->selftests[i] : NULL);
    /* Here a kernel that hung would hang with no limit. */
    if (compiles && !doctor->failures)
        check_product(doctor, &rig);
    for (int i = 0; rig.device->backend->is_emulated && backends[i]; i++)
        if (!backends[i]->is_emulated)
            check_cross_compiler(doctor, backends[i], rig.context->settings.compiler);
    if (vendor_of(rig.device->backend))
        check_baseline(doctor, vendor_of(rig.device->backend));
    rig_close(&rig);
}

static jit_gemm_status check_all(struct doctor *doctor, bool tests_families)
{
    say(doctor, "library", STATE_OK, NULL, "jitgemm %s", jit_gemm_version());
    unsetenv("JIT_GEMM_RECORD"); /* the trial product is none of the application's */
    jit_gemm_context *context;
    if (jit_gemm_context_create(NULL, &context) == JIT_GEMM_OK) {
        const struct settings *settings = &context->settings;
        if (settings->families != ALL_FAMILIES)
            say(doctor, "families", STATE_OK, NULL, "only %s, as JIT_GEMM_FAMILIES says",
                family_names(settings->families).text);
        if (tests_families && run_selftests(doctor, settings) != JIT_GEMM_OK)
            say(doctor, "selftest", STATE_FAILED, NULL, "%s", jit_gemm_last_error());
        check_cache(doctor, settings);
        check_gpu(doctor, settings);
        if (!doctor->failures)
            check_backend(doctor);
        free(doctor->selftests);
        jit_gemm_context_destroy(context);
    } else {
        say(doctor, "settings", STATE_FAILED, "Correct that variable, or unset it.", "%s",
            jit_gemm_last_error());
    }
    return doctor->failures ? COMMAND_FAILED("products cannot run here as things stand")
                            : JIT_GEMM_OK;
}

/* What the checks found is on disk before the benchmark starts, in case that never ends. */
static jit_gemm_status examine_for_report(struct doctor *doctor, const struct request *request)
{
    FILE *file;
    TRY(card_report_create(&file));
    json_t *rows = doctor->report.kept_rows = json_array();
    jit_gemm_status status = check_all(doctor, true);
    card_report_write(file, rows);
    if (status == JIT_GEMM_OK)
        status = card_report_bench(request, doctor->is_emulated, rows);
    card_report_write(file, rows);
    json_decref(rows);
    const bool has_failed = ferror(file);
    if (fclose(file) != 0 || has_failed)
        return FAIL(JIT_GEMM_BAD_FILE, "cannot write " CARD_REPORT_NAME ": %s", strerror(errno));
    notice("wrote " CARD_REPORT_NAME);
    return status;
}

static jit_gemm_status examine(const struct request *request)
{
    struct doctor doctor = {.report = report_for(request, columns)};
    return request->given & OPTION_REPORT ? examine_for_report(&doctor, request)
                                          : check_all(&doctor, request->given & OPTION_SELFTEST);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check the driver, compiler, device and cache",
    .options = OPTION_SELFTEST | OPTION_REPORT,
    .run = examine,
};
