#include "tools/commands/records.h"

#include "jit/base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const struct column record_columns[] = {
    {"kind", -8, 0},
    {"target", -7, 0},
    {"release", -7, 0},
    {"driver", -6, 0},
    {"bytes", 8, 0},
    {"tuned", -5, 0},
    {"us", 9, 2},
    {"model", -21, 0},
    {"name", -44, 0},
    {"problem", -1, 0},
    {0},
};

jit_gemm_status cache_result(enum cache_status status, const struct cache_error *error)
{
    return status == CACHE_OK ? JIT_GEMM_OK : FAIL(JIT_GEMM_BAD_FILE, "%s", error->message);
}

jit_gemm_status cache_open(const struct settings *settings, enum cache_use use,
                           struct store **store)
{
    *store = NULL;
    if (!settings->cache_dir)
        return FAIL(JIT_GEMM_INVALID_OPTION, "there is no cache: %s",
                    settings->cache_dir_named
                        ? "JIT_GEMM_CACHE_DIR is none"
                        : "none of JIT_GEMM_CACHE_DIR, XDG_CACHE_HOME and HOME is set");
    if (use == CACHE_TO_READ && access(settings->cache_dir, F_OK) != 0 && errno == ENOENT)
        return JIT_GEMM_OK;
    struct store_options options = {.read_only = use == CACHE_TO_READ,
                                    .trusted = settings->cache_dir_named,
                                    .max_bytes = settings->cache_size};
    struct cache_error error;
    return cache_result(store_open(settings->cache_dir, options, store, &error), &error);
}

struct driver_text driver_text(int version)
{
    struct driver_text text;
    snprintf(text.text, sizeof text.text, "%d.%d", version / 1000, version % 1000 / 10);
    return text;
}

static void note_any(const struct record *record, void *found)
{
    (void)record;
    *(bool *)found = true;
}

/* As a volume is that was mounted wrongly. */
static bool is_empty_directory(const char *path, struct preloaded *source)
{
    struct stat info;
    struct cache_error error;
    bool has_any = false;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode) &&
           preloaded_each(source, note_any, &has_any, &error) == CACHE_OK && !has_any;
}

jit_gemm_status records_open(const char *path, struct preloaded **source)
{
    if (!(*source = preloaded_create()))
        return FAIL_NO_MEMORY();
    jit_gemm_status status = preloaded_add(*source, path);
    if (status == JIT_GEMM_OK && is_empty_directory(path, *source))
        status = FAIL(JIT_GEMM_BAD_FILE, "%s holds no bundle and no cached plan", path);
    if (status != JIT_GEMM_OK)
        preloaded_destroy(*source);
    return status;
}

jit_gemm_status records_each(const char *path, record_visitor visit, void *user)
{
    struct preloaded *source;
    TRY(records_open(path, &source));
    struct cache_error error;
    const enum cache_status status = preloaded_each(source, visit, user, &error);
    preloaded_destroy(source);
    return cache_result(status, &error);
}

struct record_name record_name(const struct record *record)
{
    struct record_name name = {0};
    int rest = 0;
    sscanf(record->key, "%15s target=%31s %n", name.kind, name.target, &rest);
    name.rest = record->key + rest;
    return name;
}

bool record_is_starters(const struct record *record)
{
    return strncmp(record->key, STARTERS_KEY_PREFIX, strlen(STARTERS_KEY_PREFIX)) == 0;
}

bool record_is_plan(const struct record *record)
{
    return strncmp(record->key, PLAN_KEY_PREFIX, strlen(PLAN_KEY_PREFIX)) == 0;
}

bool record_is_binary(const struct record *record)
{
    return strncmp(record->key, BINARY_KEY_PREFIX, strlen(BINARY_KEY_PREFIX)) == 0;
}

static void keep_first(const struct candidate *starter, const struct entry *entry, void *user)
{
    (void)starter;
    struct entry *first = user;
    if (!*first->release)
        *first = *entry;
}

const char *record_release(const struct record *record, struct entry *entry)
{
    struct entry scratch;
    memset(entry, 0, sizeof *entry);
    if (record_is_starters(record))
        starters_each(record, &scratch, keep_first, entry);
    else if (entry_from_record(record, &scratch))
        *entry = scratch;
    return *entry->release ? entry->release : "newer";
}

const char *record_fault(const struct record *record, const struct entry *entry)
{
    const struct problem problem = problem_of_key(record->key);
    return entry_fault(entry, &problem);
}

static void set_driver(json_t *row, int version)
{
    set_text(row, "driver", version ? driver_text(version).text : NULL);
}

static void describe_starters(json_t *row, const struct record *record)
{
    struct entry entry;
    set_text(row, "release", record_release(record, &entry));
    set_driver(row, entry.min_driver);
    char name[32];
    snprintf(name, sizeof name, "%d starters", starters_each(record, &entry, NULL, NULL));
    set_text(row, "name", name);
}

static void describe_plan(json_t *row, const struct record *record)
{
    struct entry entry;
    set_text(row, "release", record_release(record, &entry));
    if (!*entry.release) {
        set_text(row, "name", "(needs a newer jitgemm)");
        return;
    }
    const char *fault = record_fault(record, &entry);
    set_text(row, "name", fault ? "(revoked as wrong)" : entry.name);
    set_text(row, "revoked", fault);
    set_flag(row, "tuned", entry.rank == RANK_TUNED);
    set_measure(row, "us", (double)entry.nanoseconds / 1e3);
    set_text(row, "model", *entry.model ? entry.model : NULL);
    set_integer(row, "multiprocessors", entry.multiprocessors);
    set_text(row, "kernel_set", entry.kernel_set);
    set_driver(row, entry.min_driver);
    json_t *binaries = json_array();
    for (int i = 0; i < entry.plan.step_count; i++)
        json_array_append_new(binaries, json_string(digest_text(entry.binaries[i]).hex));
    json_object_set_new(row, "binaries", binaries);
}

static void describe_binary(json_t *row, const struct record *record)
{
    struct binary *binary = binary_from_record(record);
    set_text(row, "name", binary ? binary->entry : "(malformed)");
    if (binary) {
        set_driver(row, binary->min_driver);
        set_integer(row, "registers", binary->registers);
    }
    free(binary);
}

void record_report(const struct record *record, void *report)
{
    const struct record_name name = record_name(record);
    json_t *row = json_object();
    set_text(row, "kind", name.kind);
    set_text(row, "target", name.target);
    set_integer(row, "bytes", (int64_t)record->size);
    if (record_is_plan(record)) {
        set_text(row, "problem", name.rest);
        describe_plan(row, record);
    } else if (record_is_starters(record)) {
        set_text(row, "problem", name.rest);
        describe_starters(row, record);
    } else if (record_is_binary(record)) {
        describe_binary(row, record);
    }
    set_text(row, "key", record->key);
    set_text(row, "digest", digest_text(digest_of_key(record->key)).hex);
    report_row(report, row);
}

bool entry_is_scalar(const struct entry *entry, const struct problem *problem,
                     const struct device_info *device)
{
    return strncmp(entry->name, portable_family.name, strlen(portable_family.name)) == 0 &&
           (dtype_bits(problem->a.dtype) < 32 || problem->tf32) && entry->rank != RANK_TUNED &&
           !backend_named(device->target.backend)->is_emulated;
}

void warn_of_scalar_plans(int count, const char *target)
{
    if (count)
        notice("warning: %d of the plans for %s use no matrix cores, so they will be slow: the "
               "manual's page on targets has the types that it suits%s",
               count, target, getenv("JIT_GEMM_FAMILIES") ? ", and JIT_GEMM_FAMILIES is set" : "");
}
