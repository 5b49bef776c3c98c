#include "jit/store/lookup.h"

#include "jit/base/util.h"
#include "jit/plan/adapt.h"
#include "jit/store/makeshift.h"
#include "jit/store/preloaded.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum merit { MERIT_NONE, MERIT_MAKESHIFT, MERIT_UNTIMED, MERIT_TUNED_ELSEWHERE, MERIT_TUNED_HERE };

struct search {
    struct storage *storage;
    const struct device_info *device;
    struct kernel_set kernel_set;
    const char *key;
    const struct problem *problem; /* that the key is of */
    const struct problem *wanted;
    enum lookup_standard standard;
    const char *compiler;
    jit_gemm_origin origin; /* of the records being visited */
    enum merit merit;       /* of the entry in `lookup` */
    struct lookup *lookup;
};

__attribute__((format(printf, 3, 4))) static void note_miss(struct lookup *lookup, enum miss miss,
                                                            const char *format, ...)
{
    if (miss < lookup->miss)
        return;
    lookup->miss = miss;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(lookup->why, sizeof lookup->why, format, arguments);
    va_end(arguments);
}

static void note_fault(struct lookup *lookup, enum cache_status status, const char *place)
{
    lookup->met_fault |= status != CACHE_OK;
    if (status == CACHE_DAMAGED)
        note_miss(lookup, MISS_DAMAGED, "%s is damaged", place);
    else if (status == CACHE_OUT_OF_MEMORY)
        note_miss(lookup, MISS_NO_MEMORY, "host memory ran out while reading %s", place);
    else if (status != CACHE_OK)
        note_miss(lookup, MISS_ABSENT, "%s could not be read", place);
}

struct fetch {
    struct storage *storage;
    bool out_of_memory;
};

static void keep_binary(const struct record *record, void *user)
{
    struct fetch *fetch = user;
    errno = 0;
    if (!storage_keep_binary(fetch->storage, binary_from_record(record)))
        fetch->out_of_memory |= errno == ENOMEM;
}

/* Returns the cache's status, which tells a binary that is gone from one that is out of reach. */
static enum cache_status fetch_binary(struct storage *storage, struct digest digest)
{
    struct fetch fetch = {.storage = storage};
    if (!storage_binary(storage, digest) &&
        storage_find_preloaded(storage, digest, keep_binary, &fetch) == CACHE_OUT_OF_MEMORY)
        fetch.out_of_memory = true;
    if (storage_binary(storage, digest))
        return CACHE_OK;
    const enum cache_status status = storage_find_cached(storage, digest, keep_binary, &fetch);
    return fetch.out_of_memory ? CACHE_OUT_OF_MEMORY : status;
}

const struct binary *lookup_binary(struct storage *storage, struct digest digest)
{
    fetch_binary(storage, digest);
    return storage_binary(storage, digest);
}

static bool was_made_on(const struct entry *entry, const struct device_info *device)
{
    return entry->multiprocessors == device->multiprocessors &&
           strcmp(entry->model, device->model) == 0;
}

bool entry_tuned_on(const struct entry *entry, const struct device_info *device)
{
    return entry->rank == RANK_TUNED && was_made_on(entry, device);
}

static bool is_usable(const struct search *search, const struct entry *entry)
{
    const int driver = search->device->driver_version;
    const char *fault = entry_fault(entry, search->problem);
    if (driver != 0 && entry->min_driver > driver)
        note_miss(search->lookup, MISS_INCOMPATIBLE,
                  "its kernels need a driver for %s %d, and this one is for %d",
                  backend_named(search->device->target.backend)->vendor_api,
                  entry->min_driver / 1000, driver / 1000);
    else if (fault)
        note_miss(search->lookup, MISS_INCOMPATIBLE, "the stored plan was revoked as wrong: %s",
                  fault);
    else if (!plan_serves(&entry->plan, search->wanted, search->device))
        note_miss(search->lookup, MISS_INCOMPATIBLE, "the stored plan does not fit this device");
    else
        return true;
    return false;
}

static bool is_current(const struct search *search, const struct entry *entry)
{
    if (entry->rank != RANK_TUNED && entry->timing_count == 0)
        note_miss(search->lookup, MISS_STALE, "the cached plan is untimed");
    else if (!was_made_on(entry, search->device))
        note_miss(search->lookup, MISS_STALE,
                  "the cached plan was tuned on %s with %d multiprocessors", entry->model,
                  entry->multiprocessors);
    else if (strcmp(entry->kernel_set, search->kernel_set.text) != 0)
        note_miss(search->lookup, MISS_STALE, "the cached plan was tuned by another release");
    else
        return true;
    return false;
}

/* A cached entry that cannot be used must go, or it would keep its replacement out. */
static void note_damage(const struct search *search, const struct record *record, const char *why)
{
    note_miss(search->lookup, MISS_DAMAGED, "%s", why);
    struct cache_error error;
    if (search->origin == JIT_GEMM_ORIGIN_CACHE &&
        store_remove(storage_cache(search->storage), digest_of_key(record->key), record->variant,
                     &error) != CACHE_OK)
        storage_fault(search->storage, &error);
}

static bool is_readable(const struct search *search, const struct record *record,
                        struct entry *entry)
{
    if (entry_from_record(record, entry))
        return true;
    /* Its checksum holds, so another release's entry is past our limits rather than damaged. */
    if (entry_is_from_release(record, search->kernel_set.text))
        note_damage(search, record, "the stored plan is malformed");
    else
        note_miss(search->lookup, MISS_INCOMPATIBLE, "the stored plan needs a newer jitgemm");
    return false;
}

static bool has_binaries(const struct search *search, const struct record *record,
                         const struct entry *entry)
{
    for (int i = 0; i < entry->plan.step_count; i++) {
        const enum cache_status status = fetch_binary(search->storage, entry->binaries[i]);
        if (storage_binary(search->storage, entry->binaries[i]))
            continue;
        if (status == CACHE_OUT_OF_MEMORY)
            note_fault(search->lookup, status, "the stored plan");
        else if (status == CACHE_BUSY || status == CACHE_FAILED)
            note_fault(search->lookup, status, "the cache");
        else
            note_damage(search, record, "a kernel of the stored plan is damaged or gone");
        return false;
    }
    return true;
}

/* Positive if `x` wins. It is 0 only for what a merge takes as one record. */
static int compare_equals(const struct entry *x, const struct entry *y, const char *ours)
{
    const int orders[] = {
        (strcmp(x->kernel_set, ours) == 0) - (strcmp(y->kernel_set, ours) == 0),
        strcmp(x->kernel_set, y->kernel_set) ? strverscmp(x->release, y->release) : 0,
        x->makeshift[0] ? (x->timing_count > 0) - (y->timing_count > 0) : 0,
        x->min_driver - y->min_driver,
        x->multiprocessors - y->multiprocessors,
        strcmp(x->model, y->model),
        strcmp(x->kernel_set, y->kernel_set),
        strcmp(x->makeshift, y->makeshift),
    };
    for (int i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

/* The rule of docs/deployment.md, by which preloading some files is the same as merging them. */
static bool is_better(const struct search *search, const struct entry *entry, enum merit merit)
{
    const struct lookup *best = search->lookup;
    if (merit != search->merit || search->origin != best->origin)
        return merit > search->merit;
    const int order = compare_equals(entry, &best->entry, search->kernel_set.text);
    return order ? order > 0 : search->origin == JIT_GEMM_ORIGIN_PRELOAD;
}

/* What is preloaded was shipped to be used. But a batch-invariant product must have the bits of its
 * other buckets, which may be compiled now. */
static bool accepts_makeshift(const struct search *search, const struct entry *entry)
{
    const bool is_shipped = search->origin == JIT_GEMM_ORIGIN_PRELOAD &&
                            (!search->problem->batch_invariant || entry->makeshift[0]);
    const bool is_ours = strcmp(entry->kernel_set, search->kernel_set.text) == 0;
    if (search->standard == ACCEPT_ANY || is_shipped ||
        (is_ours && search->compiler && strcmp(entry->makeshift, search->compiler) == 0))
        return true;
    search->lookup->wants_compiler |= is_ours;
    note_miss(search->lookup, MISS_STALE,
              "the stored plan, %.64s, is a makeshift of another compiler or release", entry->name);
    return false;
}

static void consider(const struct record *record, void *user)
{
    struct search *search = user;
    struct entry *entry = &search->lookup->scratch;
    if (strcmp(record->key, search->key) != 0 || !is_readable(search, record, entry))
        return;

    const bool must_be_current = search->origin == JIT_GEMM_ORIGIN_CACHE
                                     ? search->standard == ACCEPT_CURRENT
                                     : search->storage->preloads_must_be_current;
    enum merit merit = entry_tuned_on(entry, search->device) ? MERIT_TUNED_HERE
                       : entry->rank == RANK_TUNED           ? MERIT_TUNED_ELSEWHERE
                                                             : MERIT_UNTIMED;
    if (!is_better(search, entry, merit) || !is_usable(search, entry) ||
        (must_be_current && !is_current(search, entry)) || !has_binaries(search, record, entry))
        return;
    if (entry_is_makeshift(search->storage, search->device, search->problem, entry)) {
        merit = MERIT_MAKESHIFT;
        if (!is_better(search, entry, merit) || !accepts_makeshift(search, entry))
            return;
    }
    search->merit = merit;
    search->lookup->hit = true;
    search->lookup->entry = *entry;
    search->lookup->origin = search->origin;
}

/* Shipping the wrong bundle is an easy mistake, and "nothing is stored" would hide it. */
static void note_other_targets(struct storage *storage, const struct device_info *device,
                               const struct problem *problem, struct lookup *lookup)
{
    for (int i = 0; i < target_count; i++) {
        if (strcmp(targets[i].name, device->target.name) == 0)
            continue;
        const struct problem_text key = storage_key(storage, problem, targets[i].name);
        const char *holder = preloaded_holder(storage->preloaded, digest_of_key(key.text));
        if (holder) {
            note_miss(lookup, MISS_OTHER_TARGET,
                      "it is preloaded only for another target, %s, from %s", targets[i].name,
                      holder);
            return;
        }
    }
}

/* So is bundling ranges of sizes that the program's calls do not say may vary. */
static void note_other_varying(struct storage *storage, const struct device_info *device,
                               const struct problem *problem, struct lookup *lookup)
{
    struct problem other = *problem;
    for (other.varying = 0; other.varying <= JIT_GEMM_VARY_ALL; other.varying++) {
        const struct problem_text key = storage_key(storage, &other, device->target.name);
        if (other.varying != problem->varying &&
            preloaded_holder(storage->preloaded, digest_of_key(key.text)))
            note_miss(lookup, MISS_ABSENT, "it is preloaded only for calls whose `varying` is %s",
                      varying_names[other.varying]);
    }
}

void lookup_plan(struct storage *storage, const struct device_info *device,
                 const struct problem *stored_as, const struct problem *problem,
                 enum lookup_standard standard, const char *compiler, struct lookup *lookup)
{
    const struct problem_text key = storage_key(storage, stored_as, device->target.name);
    const struct digest digest = digest_of_key(key.text);
    struct search search = {
        .storage = storage,
        .device = device,
        .kernel_set = kernel_set_of(storage->kernel_files, &device->target),
        .key = key.text,
        .problem = stored_as,
        .wanted = problem,
        .standard = standard,
        .compiler = compiler,
        .origin = JIT_GEMM_ORIGIN_PRELOAD,
        .lookup = lookup,
    };
    memset(lookup, 0, sizeof *lookup);
    note_miss(lookup, MISS_ABSENT, "nothing is stored for it%s",
              storage->families == ALL_FAMILIES ? "" : " with this JIT_GEMM_FAMILIES");

    note_fault(lookup, storage_find_preloaded(storage, digest, consider, &search),
               "a preloaded file");
    search.origin = JIT_GEMM_ORIGIN_CACHE;
    if (search.merit < MERIT_TUNED_HERE)
        note_fault(lookup, storage_find_cached(storage, digest, consider, &search), "the cache");
    if (!lookup->hit && lookup->miss == MISS_ABSENT && stored_as == problem) {
        note_other_varying(storage, device, problem, lookup);
        note_other_targets(storage, device, problem, lookup);
    }
}

void lookup_store(struct storage *storage, const struct device_info *device,
                  const struct problem *problem, const struct entry *entry)
{
    const struct problem_text key = storage_key(storage, problem, device->target.name);
    struct entry_record stored;
    if (entry_to_record(entry, key.text, &stored) == JIT_GEMM_OK)
        storage_put(storage, &stored.record);
    free(stored.writer.bytes);
}
