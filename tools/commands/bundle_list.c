/* jitgemm bundle list and diff. */
#include "tools/commands/command.h"
#include "tools/commands/records.h"

#include <stdlib.h>

static jit_gemm_status list(const struct request *request)
{
    struct report report = report_for(request, record_columns);
    return records_each(request->operands[0], record_report, &report);
}

/* ---- diff ---- */

enum side { OLD, NEW };
enum change { SAME, ADDED, LOST, CHANGED, CHANGE_COUNT };

/* A plan or a set of starters, on one side. */
struct item {
    char *key;
    enum side side;
    struct digest contents;
    bool is_tuned, is_paired;
    int min_driver;
    int64_t nanoseconds;
    char name[CANDIDATE_NAME_SIZE], model[sizeof((struct entry *)0)->model];
    char release[sizeof((struct entry *)0)->release];
};

struct comparison {
    FILE *items;
    enum side side; /* being read */
    bool is_whole;
    struct report report;
    int counts[CHANGE_COUNT];
};

static void take_item(const struct record *record, void *user)
{
    struct comparison *comparison = user;
    if (!record_is_plan(record) && !record_is_starters(record))
        return;
    const struct digest parts[] = {
        digest_of(record->bytes, record->size),
        digest_of(record->dependencies, record->dependency_count * sizeof(struct digest)),
    };
    struct item item = {strdup(record->key), comparison->side,
                        .contents = digest_of(parts, sizeof parts)};
    struct entry entry;
    snprintf(item.release, sizeof item.release, "%s", record_release(record, &entry));
    item.min_driver = entry.min_driver;
    if (record_is_plan(record)) {
        item.is_tuned = record->rank != RANK_UNTIMED;
        item.nanoseconds = entry.nanoseconds;
        memcpy(item.name, entry.name, sizeof item.name);
        memcpy(item.model, entry.model, sizeof item.model);
    }
    if (!item.key || fwrite(&item, sizeof item, 1, comparison->items) != 1) {
        comparison->is_whole = false;
        free(item.key);
    }
}

/* By target and size. Of a problem's plans, the tuned and the newer come first. */
static int compare_items(const void *first, const void *second)
{
    const struct item *x = first, *y = second;
    int order = strverscmp(x->key, y->key);
    order = order ? order : y->is_tuned - x->is_tuned;
    order = order ? order : strverscmp(y->release, x->release);
    return order ? order : memcmp(&x->contents, &y->contents, sizeof x->contents);
}

static void set_side(json_t *row, const char *side, const struct item *item)
{
    json_t *facts = json_object();
    set_text(facts, "release", item ? item->release : NULL);
    set_text(facts, "driver", item && item->min_driver ? driver_text(item->min_driver).text : NULL);
    set_measure(facts, "us", item ? (double)item->nanoseconds / 1e3 : 0);
    set_text(facts, "name", item && *item->name ? item->name : NULL);
    set_text(facts, "model", item && *item->model ? item->model : NULL);
    const char *fact;
    json_t *value;
    json_object_foreach (facts, fact, value) {
        char key[32];
        snprintf(key, sizeof key, "%s_%s", side, fact);
        json_object_set(row, key, value);
    }
    json_decref(facts);
}

/* One of the two may be NULL. */
static void report_change(struct comparison *comparison, enum change change,
                          const struct item *before, const struct item *after)
{
    static const char *const words[] = {[ADDED] = "added", [LOST] = "lost", [CHANGED] = "changed"};
    comparison->counts[change]++;
    if (change == SAME)
        return;
    const struct record_name name =
        record_name(&(struct record){.key = (before ? before : after)->key});
    json_t *row = json_object();
    set_text(row, "change", words[change]);
    set_text(row, "kind", name.kind);
    set_text(row, "target", name.target);
    set_side(row, "old", before);
    set_side(row, "new", after);
    set_text(row, "problem", name.rest);
    report_row(&comparison->report, row);
}

/* From the closest likeness to the loosest. */
enum likeness { IDENTICAL, OF_ONE_MODEL, OF_ONE_PROBLEM, LIKENESS_COUNT };

static bool are_alike(const struct item *x, const struct item *y, enum likeness likeness)
{
    return likeness == IDENTICAL ? digest_equal(x->contents, y->contents)
                                 : likeness == OF_ONE_PROBLEM || strcmp(x->model, y->model) == 0;
}

/* A problem may have several plans on each side, from other releases or models of GPU. */
static void compare_problem(struct comparison *comparison, struct item *first, struct item *end)
{
    for (enum likeness likeness = 0; likeness < LIKENESS_COUNT; likeness++)
        for (struct item *before = first; before < end; before++)
            for (struct item *after = first;
                 after < end && before->side == OLD && !before->is_paired; after++)
                if (after->side == NEW && !after->is_paired && are_alike(before, after, likeness)) {
                    before->is_paired = after->is_paired = true;
                    report_change(comparison, likeness == IDENTICAL ? SAME : CHANGED, before,
                                  after);
                }
    for (const struct item *item = first; item < end; item++)
        if (!item->is_paired && item->side == OLD)
            report_change(comparison, LOST, item, NULL);
        else if (!item->is_paired)
            report_change(comparison, ADDED, NULL, item);
}

static void compare(struct comparison *comparison, struct item *items, size_t count)
{
    qsort(items, count, sizeof *items, compare_items);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(items[end].key, items[first].key) == 0)
            end++;
        compare_problem(comparison, &items[first], &items[end]);
    }
    const int *counts = comparison->counts;
    notice("%d added, %d lost, %d changed, %d the same", counts[ADDED], counts[LOST],
           counts[CHANGED], counts[SAME]);
}

static jit_gemm_status diff(const struct request *request)
{
    static const struct column columns[] = {
        {"change", -7, 0},
        {"kind", -8, 0},
        {"target", -7, 0},
        {"old_release", -11, 0},
        {"new_release", -11, 0},
        {"old_driver", -10, 0},
        {"new_driver", -10, 0},
        {"old_us", 9, 2},
        {"new_us", 9, 2},
        {"problem", -1, 0},
        {0},
    };
    char *bytes = NULL;
    size_t size = 0;
    struct comparison comparison = {open_memstream(&bytes, &size), .is_whole = true,
                                    .report = report_for(request, columns)};
    if (!comparison.items)
        return FAIL_NO_MEMORY();
    jit_gemm_status status = JIT_GEMM_OK;
    for (; comparison.side <= NEW && status == JIT_GEMM_OK; comparison.side++)
        status = records_each(request->operands[comparison.side], take_item, &comparison);
    if ((fclose(comparison.items) != 0 || !comparison.is_whole || !bytes) && status == JIT_GEMM_OK)
        status = FAIL_NO_MEMORY();
    struct item *items = (struct item *)bytes;
    const size_t count = bytes ? size / sizeof *items : 0;
    if (status == JIT_GEMM_OK)
        compare(&comparison, items, count);
    for (size_t i = 0; i < count; i++)
        free(items[i].key);
    free(bytes);
    return status;
}

const struct command bundle_list_command = {
    .name = "bundle list",
    .operands = "FILE",
    .summary = "List a bundle's plans, starters and binaries",
    .least_operands = 1,
    .most_operands = 1,
    .run = list,
};

const struct command bundle_diff_command = {
    .name = "bundle diff",
    .operands = "OLD NEW",
    .summary = "Show the plans that were added, lost and changed",
    .least_operands = 2,
    .most_operands = 2,
    .run = diff,
};
