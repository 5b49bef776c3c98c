#include "jit/store/starter_sets.h"

#include "jit/base/error.h"
#include "jit/base/util.h"
#include "jit/kernels/listing.h"
#include "jit/plan/adapt.h"

#include <math.h>
#include <stdlib.h>

/* The cost model knows another release's kernels less well. */
static const double OTHER_RELEASE_COST = 1.5;

/* Where it can, a column-major D takes the starters of its transpose. */
static bool has_starters(const struct guise *guise, const struct guise *last)
{
    return !last->is_transposed || guise->problem.d.layout == JIT_GEMM_ROW_MAJOR;
}

struct problem starter_class(const struct problem *problem)
{
    struct guise guises[GUISES_MAX];
    const struct guise *guise = guises, *last = guises + problem_guises(problem, guises) - 1;
    while (!has_starters(guise, last))
        guise++;
    return class_of(&guise->problem);
}

struct problem_text starters_key(const struct storage *storage, const struct problem *class,
                                 const char *target)
{
    const struct problem_text plan = storage_key(storage, class, target);
    const char *sizes = " m=1 n=1 k=1", *rest = strstr(plan.text, sizes);
    struct problem_text key;
    snprintf(key.text, sizeof key.text, STARTERS_KEY_PREFIX "target=%s%.1200s", target,
             rest ? rest + strlen(sizes) : strrchr(plan.text, ' '));
    return key;
}

/* ---- The stored form, as docs/formats.md describes it ---- */

/* What the cost model reads of a candidate, and the least that it can take. The length of a
 * chunk follows, and any new number must follow that. */
/* clang-format off */
#define CANDIDATE_NUMBERS(X)                                                                     \
    X(swapped, 0) X(splits, 1) X(repack_a, 0) X(repack_b, 0)                                     \
    X(tiling.tile_m, 1) X(tiling.tile_n, 1) X(tiling.tile_k, 1)                                  \
    X(tiling.warps_m, 1) X(tiling.warps_n, 1) X(tiling.warps_k, 1)                               \
    X(tiling.stages, 1) X(tiling.residents, 1)                                                   \
    X(tiling.cluster_m, 1) X(tiling.cluster_n, 1) X(tiling.cluster_k, 1)                         \
    X(tiling.accumulator_buffers, 0) X(tiling.ping_pong, 0) X(finishing, 0)                      \
    X(tiling.by_tma, 0)
/* clang-format on */

void set_draft_add(struct set_draft *draft, const struct candidate *candidate,
                   const struct entry *entry)
{
    struct writer numbers = {0};
#define WRITE(member, least) write_integer(&numbers, max64(candidate->member, least));
    CANDIDATE_NUMBERS(WRITE)
    write_integer(&numbers, candidate->chunk_k);
    struct entry_record stored;
    const bool is_encoded = entry_to_record(entry, "", &stored) == JIT_GEMM_OK;
    if (writer_close(&numbers) && is_encoded) {
        write_string(&draft->starters, candidate->family ? candidate->family->name : "");
        write_bytes(&draft->starters, numbers.bytes, numbers.size);
        write_integer(&draft->starters, entry->plan.step_count);
        write_bytes(&draft->starters, stored.writer.bytes, stored.writer.size);
        for (int i = 0; i < entry->plan.step_count; i++)
            draft->binaries[draft->binary_count++] = entry->binaries[i];
    } else {
        draft->starters.failed = true;
    }
    draft->min_driver = (int)max64(draft->min_driver, entry->min_driver);
    free(numbers.bytes);
    free(stored.writer.bytes);
}

static struct candidate read_candidate(struct reader *reader)
{
    struct candidate candidate = {0};
    char family[32];
    read_string(reader, family, sizeof family);
    struct reader numbers = {0};
    numbers.next = read_bytes(reader, &numbers.left);
#define READ(member, least) \
    candidate.member = (__typeof__(candidate.member))read_integer(&numbers, least, 1024);
    CANDIDATE_NUMBERS(READ)
    candidate.chunk_k = read_integer(&numbers, 0, INT32_MAX);
    numbers.failed |= candidate.repack_a >= REPACK_COUNT || candidate.repack_b >= REPACK_COUNT ||
                      candidate.finishing >= FINISHING_COUNT;
    for (int i = 0; i < family_count && !numbers.failed; i++)
        if (strcmp(families[i]->name, family) == 0)
            candidate.family = families[i];
    return candidate;
}

int starters_each(const struct record *set, struct entry *scratch, starter_visitor visit,
                  void *user)
{
    struct reader reader = {.next = set->bytes, .left = set->size};
    int count = 0;
    for (size_t used = 0; reader.left > 0 && !reader.failed;) {
        const struct candidate candidate = read_candidate(&reader);
        struct record record = {.dependencies = set->dependencies + used};
        record.dependency_count =
            (size_t)read_integer(&reader, 0, (int64_t)(set->dependency_count - used));
        record.bytes = read_bytes(&reader, &record.size);
        used += record.dependency_count;
        if (!reader.failed && entry_from_record(&record, scratch)) {
            count++;
            if (visit)
                visit(&candidate, scratch, user);
        }
    }
    return count;
}

/* ---- Keeping ---- */

/* One allocation. */
struct kept_set {
    struct record record;
    struct problem_text key;
    char variant[128];
    char contents[]; /* the dependencies, and then the bytes */
};

struct kept_key {
    struct digest key;
    int rank;
};

static struct kept_set *kept_set_of(const struct set_draft *draft, enum set_rank rank)
{
    const struct writer *starters = &draft->starters;
    const size_t binaries_size = draft->binary_count * sizeof *draft->binaries;
    struct kept_set *set = malloc(sizeof *set + binaries_size + starters->size);
    if (set)
        set->record = (struct record){
            .key = set->key.text,
            .variant = set->variant,
            .rank = rank,
            .dependency_count = draft->binary_count,
            .dependencies = memcpy(set->contents, draft->binaries, binaries_size),
            .size = starters->size,
            .bytes = memcpy(set->contents + binaries_size, starters->bytes, starters->size),
        };
    return set;
}

jit_gemm_status set_draft_keep(struct set_draft *draft, struct storage *storage,
                               const struct device_info *device, const struct problem *class,
                               enum set_rank rank, const struct record **set)
{
    struct kept_set *kept = writer_close(&draft->starters) ? kept_set_of(draft, rank) : NULL;
    if (kept) {
        kept->key = starters_key(storage, class, device->target.name);
        /* Sets with other kernels are other variants, so none keeps a better one out. */
        snprintf(
            kept->variant, sizeof kept->variant, "kernels=%s driver=%d binaries=%s",
            kernel_set_of(storage->kernel_files, &device->target).text, draft->min_driver,
            digest_text(digest_of(draft->binaries, draft->binary_count * sizeof *draft->binaries))
                .hex);
        const struct kept_key key = {digest_of_key(kept->key.text), rank};
        kept = table_share(&storage->starter_sets, &key, sizeof key, kept);
    }
    free(draft->starters.bytes);
    *set = kept ? &kept->record : NULL;
    return kept ? JIT_GEMM_OK : FAIL_NO_MEMORY();
}

/* ---- Choosing ---- */

struct choice {
    struct storage *storage;
    const struct device_info *device;
    struct kernel_set ours;
    bool only_ours;
    bool only_counts;      /* whole sets, and chooses nothing */
    struct candidate pick; /* the cost model's, for a batch-invariant problem */
    struct guise guise;    /* with the alignment of the class being searched */
    const char *key;
    bool set_is_sound, met_whole_set;
    double best_us;
    struct lookup *lookup;
};

static bool has_binaries(struct storage *storage, const struct entry *entry)
{
    for (int i = 0; i < entry->plan.step_count; i++)
        if (!lookup_binary(storage, entry->binaries[i]))
            return false;
    return true;
}

static void consider_starter(const struct candidate *candidate, const struct entry *entry,
                             void *user)
{
    struct choice *choice = user;
    const struct problem *problem = &choice->guise.problem;
    const int driver = choice->device->driver_version;
    const bool is_ours = strcmp(entry->kernel_set, choice->ours.text) == 0;
    const bool can_run =
        (driver == 0 || entry->min_driver <= driver) && !entry_fault(entry, problem);
    choice->set_is_sound &= is_ours && can_run;
    if (!can_run || (choice->only_ours && !is_ours))
        return;
    if (choice->only_counts) {
        choice->set_is_sound &= has_binaries(choice->storage, entry);
        return;
    }
    const double us = starter_estimate_us(candidate, problem, &choice->pick, choice->device) *
                      (is_ours ? 1 : OTHER_RELEASE_COST);
    if (!(us < choice->best_us) || !plan_serves(&entry->plan, problem, choice->device))
        return;
    if (!has_binaries(choice->storage, entry)) {
        choice->set_is_sound = false;
        return;
    }
    choice->best_us = us;
    choice->lookup->entry = *entry;
    choice->lookup->hit = true;
}

static void consider_set(const struct record *set, void *user)
{
    struct choice *choice = user;
    choice->set_is_sound = set->rank == SET_WHOLE;
    if (strcmp(set->key, choice->key) == 0 &&
        starters_each(set, &choice->lookup->scratch, consider_starter, choice) > 0)
        choice->met_whole_set |= choice->set_is_sound;
}

static void consider_class(struct choice *choice)
{
    struct storage *storage = choice->storage;
    const struct problem class = class_of(&choice->guise.problem);
    const struct problem_text text = starters_key(storage, &class, choice->device->target.name);
    struct kept_key key = {.key = digest_of_key(text.text)};
    choice->key = text.text;
    for (; key.rank <= SET_WHOLE; key.rank++) {
        const struct kept_set *kept = table_find(&storage->starter_sets, &key, sizeof key);
        if (kept)
            consider_set(&kept->record, choice);
    }
    storage_find_preloaded(storage, key.key, consider_set, choice);
    if (!choice->met_whole_set)
        storage_find_cached(storage, key.key, consider_set, choice);
    choice->key = NULL;
}

bool starters_are_stored(struct storage *storage, const struct device_info *device,
                         const struct problem *class, struct lookup *scratch)
{
    struct choice choice = {
        .storage = storage,
        .device = device,
        .ours = kernel_set_of(storage->kernel_files, &device->target),
        .only_counts = true,
        .guise.problem = *class,
        .lookup = scratch,
    };
    consider_class(&choice);
    return choice.met_whole_set;
}

static bool find_pick(const struct storage *storage, const struct device_info *device,
                      const struct problem *problem, struct candidate *pick)
{
    struct candidates list;
    const struct admission admission = {.named = storage->families};
    if (candidates_admit(problem, device, &admission, &list) != JIT_GEMM_OK)
        return false;
    *pick = list.items[0];
    free(list.items);
    return true;
}

bool lookup_starter(struct storage *storage, const struct device_info *device,
                    const struct problem *problem, bool only_ours, struct lookup *lookup)
{
    struct choice choice = {
        .storage = storage,
        .device = device,
        .ours = kernel_set_of(storage->kernel_files, &device->target),
        .only_ours = only_ours,
        .best_us = INFINITY,
        .lookup = lookup,
    };
    lookup->hit = false;
    lookup->origin = JIT_GEMM_ORIGIN_STARTER;
    if (problem->batch_invariant && !find_pick(storage, device, problem, &choice.pick))
        return false;
    struct guise guises[GUISES_MAX];
    const int count = problem_guises(problem, guises);
    int classes = 0;
    bool has_own_set = false;
    for (int i = 0; i < 2 * count && !lookup->hit; i++) {
        choice.guise = guises[i / 2];
        if (i % 2)
            choice.guise.problem = class_unaligned(&choice.guise.problem);
        if (!has_starters(&choice.guise, &guises[count - 1]))
            continue;
        choice.met_whole_set = false;
        consider_class(&choice);
        has_own_set |= classes++ == 0 && choice.met_whole_set;
    }
    lookup->hit = lookup->hit && plan_adapt(&lookup->entry.plan, &choice.guise);
    return has_own_set;
}
