/* What the cache and bundle commands share. */
#ifndef TOOLS_COMMANDS_RECORDS_H
#define TOOLS_COMMANDS_RECORDS_H

#include "cache/store.h"
#include "jit/api/settings.h"
#include "jit/store/preloaded.h"
#include "jit/store/starter_sets.h"
#include "tools/report.h"

/* Anything but CACHE_OK becomes a failure with the error's message. */
jit_gemm_status cache_result(enum cache_status status, const struct cache_error *error);

enum cache_use { CACHE_TO_READ, CACHE_TO_WRITE };

/* Opens the cache that the settings name. To read one that was never made gives a NULL store. */
jit_gemm_status cache_open(const struct settings *settings, enum cache_use use,
                           struct store **store);

/* A CUDA version such as "12.4". */
struct driver_text {
    char text[24];
};

struct driver_text driver_text(int version);

/* These two take what jit_gemm_preload does. Close the first with preloaded_destroy. */
jit_gemm_status records_open(const char *path, struct preloaded **source);
jit_gemm_status records_each(const char *path, record_visitor visit, void *user);

/* Every key is "KIND target=TARGET REST". */
struct record_name {
    char kind[16], target[32];
    const char *rest;
};

struct record_name record_name(const struct record *record);

/* A later release may add records that are none of these. */
bool record_is_plan(const struct record *record);
bool record_is_starters(const struct record *record);
bool record_is_binary(const struct record *record);

/* Reads a plan, or the first of a set of starters, and returns the version that made it. For one
 * that this release cannot read it returns "newer", and leaves the entry zeroed. */
const char *record_release(const struct record *record, struct entry *entry);

/* Why a plan that was read so has been revoked, or NULL. */
const char *record_fault(const struct record *record, const struct entry *entry);

/* A record_visitor that prints to a report with these columns. */
void record_report(const struct record *record, void *report);
extern const struct column record_columns[];

/* Does it do without matrix cores, in a type that some card's can multiply? A tuned plan does not
 * count, since it was the fastest. */
bool entry_is_scalar(const struct entry *entry, const struct problem *problem,
                     const struct device_info *device);
void warn_of_scalar_plans(int count, const char *target);

#endif
