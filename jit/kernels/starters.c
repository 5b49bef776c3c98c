/* The cost model chooses them. It lists the candidates for sizes drawn from all over the space, and
 * pools the best few of each. From that pool it takes, one at a time, the kernel that brings the
 * whole sample closest to its best times, and then thinks again about each. */
#include "jit/kernels/starters.h"

#include "jit/base/error.h"
#include "jit/base/util.h"
#include "jit/kernels/compose.h"
#include "jit/kernels/listing.h"
#include "jit/problem/classes.h"
#include "jit/problem/groups.h"

#include <math.h>
#include <stdlib.h>

/* Where products lie: the least and the most of M, N, K and the batch. */
static const struct region {
    int samples;
    double least[SIZE_COUNT], most[SIZE_COUNT];
} regions[] = {
    {24, {1, 256, 256, 1}, {128, 32768, 16384, 1}},        /* few rows */
    {32, {128, 256, 256, 1}, {16384, 32768, 16384, 1}},    /* many */
    {16, {2048, 2048, 2048, 1}, {16384, 16384, 16384, 1}}, /* large, where most time goes */
    {6, {256, 8, 256, 1}, {65536, 128, 8192, 1}},          /* few columns */
    {4, {16, 16, 16384, 1}, {512, 512, 1 << 20, 1}},       /* deep */
    {10, {8, 8, 8, 1}, {2048, 2048, 2048, 1}},             /* small */
    {12, {16, 32, 32, 8}, {1024, 1024, 1024, 256}},        /* batches */
    {16, {2, 2, 2, 1024}, {48, 48, 48, 65536}},            /* tiny, in huge batches */
};

static const int split_counts[] = {2, 3, 4, 6, 8, 16, 32, 64, 128};

enum {
    SAMPLES = 120,
    POOLED_EACH = 3, /* of a sample's candidates */
    GENERALISTS = 8, /* in the pool, of each family */
    POOL_MAX = SAMPLES * POOLED_EACH + 8 * GENERALISTS,
    TYPICAL_GROUPS = 16,
    ROUNDS = 3,
};

/* A kernel that gains less than this, as a geometric mean, is not worth its compiling. */
static const double LEAST_GAIN = 0.015;

/* What a size that no starter serves counts as, over its best time. */
static const double UNSERVED = 1e6;

struct pooled {
    struct starter starter;
    enum { POOLED_GENERALIST, POOLED_SPECIALIST, POOLED_LAST_RESORT, POOLED_STRUCK } standing;
    float losses[SAMPLES]; /* the logarithm of its time over the sample's best */
};

struct starter_pool {
    const struct device_info *device;
    struct admission admission;
    int kernels, sample_count, count;
    struct problem samples[SAMPLES];
    struct candidate picks[SAMPLES];
    struct pooled items[POOL_MAX];
};

double starter_estimate_us(const struct candidate *starter, const struct problem *problem,
                           const struct candidate *pick, const struct device_info *device)
{
    if (!problem_multiplies(problem))
        return 1;
    if (problem->batch_invariant &&
        (starter->family != pick->family ||
         max64(starter->tiling.cluster_k, 1) != max64(pick->tiling.cluster_k, 1)))
        return INFINITY;
    const struct problem weighed = problem_as_weighed(problem);
    const struct multiply multiply = candidate_multiply(starter, &weighed, device);
    /* Another release's, which this cost model does not know. */
    if (!starter->family || !starter->family->serves(&multiply.problem, &device->target))
        return 1e30;
    return candidate_estimate_us(starter, &weighed, device);
}

/* ---- The pool ---- */

static struct problem sized(const struct problem *class, const int64_t sizes[SIZE_COUNT])
{
    struct problem p = *class;
    for (enum size i = 0; i < SIZE_COUNT; i++)
        *problem_size(&p, i) = sizes[i];
    if (p.b.dtype == JIT_GEMM_NONE)
        p.k = 0;
    if (p.ragged) {
        p.batch = clamp64(p.batch, TYPICAL_GROUPS, 256);
        *problem_ragged_size(&p) *= p.batch;
        p.varying = ragged_size(p.ragged);
    }
    return p;
}

/* Steps of these irrational lengths spread any number of points evenly over four dimensions. */
static struct problem sample_of(const struct problem *class, const struct region *region, int index)
{
    static const double steps[SIZE_COUNT] = {0.8566748839, 0.7338918566, 0.6287067210,
                                             0.5385972572};
    const bool is_aligned = !class->a.unaligned && !class->b.unaligned;
    int64_t sizes[SIZE_COUNT];
    for (enum size i = 0; i < SIZE_COUNT; i++) {
        const double place = fmod(0.5 + steps[i] * index, 1);
        sizes[i] = llround(region->least[i] * pow(region->most[i] / region->least[i], place));
        if (is_aligned && (i == SIZE_N || i == SIZE_K))
            sizes[i] = round_up(sizes[i], sizes[i] > 48 ? 64 : 16);
    }
    return sized(class, sizes);
}

static bool share_a_kernel(const struct candidate *x, const struct candidate *y)
{
    struct candidate same = *y;
    if (x->splits > 1 && y->splits > 1)
        same.splits = x->splits;
    return x->tiling.residents == y->tiling.residents && x->tiling.stages == y->tiling.stages &&
           strcmp(candidate_name(x).text, candidate_name(&same).text) == 0;
}

static void add(struct starter_pool *pool, const struct candidate *candidate,
                const struct problem *anchor, int standing)
{
    for (int i = 0; i < pool->count; i++)
        if ((int)pool->items[i].standing == standing &&
            memcmp(&pool->items[i].starter.candidate.tiling, &candidate->tiling,
                   offsetof(struct tiling, keeps_k_whole)) == 0 &&
            share_a_kernel(&pool->items[i].starter.candidate, candidate))
            return;
    if (pool->count < POOL_MAX)
        pool->items[pool->count++] = (struct pooled){{*candidate, *anchor}, standing, {0}};
}

/* Each family in turn, so that there is something left if a compiler fails the best. */
static jit_gemm_status add_generalists(struct starter_pool *pool, struct problem anchor,
                                       int standing)
{
    struct admission admission = pool->admission;
    struct device_info device = *pool->device;
    device.cluster_limit = 1;
    anchor.varying = JIT_GEMM_VARY_ALL;
    for (;;) {
        struct candidates list;
        const jit_gemm_status status = candidates_admit(&anchor, &device, &admission, &list);
        if (status != JIT_GEMM_OK)
            return status == JIT_GEMM_UNSUPPORTED && pool->count > 0 ? JIT_GEMM_OK : status;
        const int count = candidates_shortlist(&list, GENERALISTS);
        for (int i = 0; i < count; i++)
            add(pool, &list.items[i], &anchor, standing);
        const struct family *family = list.items[0].family;
        admission.barred |= family && !anchor.batch_invariant ? family_bit(family) : ALL_FAMILIES;
        free(list.items);
    }
}

static jit_gemm_status add_sample(struct starter_pool *pool, const struct problem *sample)
{
    struct candidates list;
    const jit_gemm_status status = candidates_admit(sample, pool->device, &pool->admission, &list);
    if (status != JIT_GEMM_OK)
        return status == JIT_GEMM_UNSUPPORTED ? JIT_GEMM_OK : status;
    /* Its kernel should be the variant for sizes that are no multiple of its tile. */
    struct problem anchor = *sample;
    anchor.n += WIDE_BYTES;
    anchor.m += sample->ragged ? WIDE_BYTES : 0;
    const int count = candidates_shortlist(&list, POOLED_EACH);
    for (int i = 0; i < count; i++) {
        add(pool, &list.items[i], &anchor, POOLED_SPECIALIST);
        list.items[i].chunk_k = 0;
        add(pool, &list.items[i], &anchor, POOLED_SPECIALIST);
    }
    pool->samples[pool->sample_count] = *sample;
    pool->picks[pool->sample_count++] = list.items[0];
    free(list.items);
    return JIT_GEMM_OK;
}

/* Returns how many it gives. */
static int with_each_split(const struct starter *kernel, struct starter *starters)
{
    const int count = kernel->candidate.splits > 1 ? COUNT_OF(split_counts) : 1;
    for (int i = 0; i < count; i++) {
        starters[i] = *kernel;
        starters[i].candidate.splits = count > 1 ? split_counts[i] : 1;
    }
    return count;
}

static void weigh(const struct starter_pool *pool, struct pooled *item)
{
    struct starter starters[COUNT_OF(split_counts)];
    const int count = with_each_split(&item->starter, starters);
    for (int s = 0; s < pool->sample_count; s++) {
        const struct problem *sample = &pool->samples[s], largest = problem_bucket(sample);
        const double best_us = pool->picks[s].estimate_us;
        double us = UNSERVED * best_us;
        const bool is_shunned = item->starter.candidate.family == &portable_family &&
                                pool->picks[s].family != &portable_family &&
                                shuns_scalar_kernels(sample, pool->device);
        for (int i = 0; i < count && !is_shunned; i++)
            if (candidate_workspace_bytes(&starters[i].candidate, &largest) <=
                (double)problem_workspace_limit(sample))
                us = fmin(us, starter_estimate_us(&starters[i].candidate, sample, &pool->picks[s],
                                                  pool->device));
        item->losses[s] = (float)log(us / best_us);
    }
}

static jit_gemm_status fill(struct starter_pool *pool, const struct problem *class)
{
    struct problem middling = sized(class, (int64_t[]){1024, 2048, 2048, 1});
    middling.workspace_limit = JIT_GEMM_NO_WORKSPACE;
    if (add_generalists(pool, middling, POOLED_GENERALIST) != JIT_GEMM_OK) {
        middling.workspace_limit = 0; /* for an epilogue, or a named family that copies */
        TRY(add_generalists(pool, middling, POOLED_GENERALIST));
    }
    if (pool->kernels == 1 || !problem_multiplies(class))
        return JIT_GEMM_OK;
    for (const struct region *region = regions; region < regions + COUNT_OF(regions); region++)
        for (int i = 0; i < region->samples && pool->sample_count < SAMPLES; i++) {
            const struct problem sample = sample_of(class, region, i);
            TRY(add_sample(pool, &sample));
        }
    /* Most families count in 32 bits. */
    const struct problem unaligned = class_unaligned(class);
    struct problem huge = sized(class, (int64_t[]){INT64_C(1) << 32, 16, 16, 1});
    huge.workspace_limit = JIT_GEMM_NO_WORKSPACE;
    if (!class->ragged && memcmp(class, &unaligned, sizeof unaligned) == 0)
        TRY(add_generalists(pool, huge, POOLED_LAST_RESORT));
    for (int i = 0; i < pool->count; i++)
        weigh(pool, &pool->items[i]);
    return JIT_GEMM_OK;
}

jit_gemm_status starter_pool_create(const struct problem *class, const struct device_info *device,
                                    unsigned family_set, int kernels, struct starter_pool **pool)
{
    if (!(*pool = calloc(1, sizeof **pool)))
        return FAIL_NO_MEMORY();
    (*pool)->device = device;
    (*pool)->admission.named = family_set;
    for (int i = 0; i < family_count && problem_multiplies(class); i++)
        (*pool)->admission.barred |= families[i]->is_made_to_measure ? 1U << i : 0;
    (*pool)->kernels = kernels;
    const jit_gemm_status status = fill(*pool, class);
    if (status != JIT_GEMM_OK)
        free(*pool);
    return status;
}

void starter_pool_destroy(struct starter_pool *pool)
{
    free(pool);
}

void starter_pool_strike(struct starter_pool *pool, const struct candidate *candidate)
{
    for (int i = 0; i < pool->count; i++)
        if (share_a_kernel(&pool->items[i].starter.candidate, candidate))
            pool->items[i].standing = POOLED_STRUCK;
}

/* ---- The choice ---- */

static const struct pooled *first_of(const struct starter_pool *pool, int standing)
{
    for (int i = 0; i < pool->count; i++)
        if ((int)pool->items[i].standing == standing)
            return &pool->items[i];
    return NULL;
}

struct chosen {
    const struct pooled *items[2 * STARTER_KERNELS];
    int count;
};

/* In halves of a usual kernel. A skinny one is small, and ffma's is large if it has TMA. */
static int room_for(const struct pooled *item)
{
    const struct candidate *c = &item->starter.candidate;
    return c->family == &skinny_family ? 1 : c->family == &ffma_family && c->tiling.by_tma ? 3 : 2;
}

/* The best for that place, beside the others. NULL if none is worth having, or there is no room. */
static const struct pooled *most_gainful(const struct starter_pool *pool,
                                         const struct chosen *chosen, int place)
{
    float losses[SAMPLES];
    int room = 2 * pool->kernels;
    for (int i = 0; i < chosen->count; i++) {
        for (int s = 0; i != place && s < pool->sample_count; s++)
            losses[s] =
                i ? fminf(losses[s], chosen->items[i]->losses[s]) : chosen->items[0]->losses[s];
        room -= i != place ? room_for(chosen->items[i]) : 0;
    }
    const struct pooled *best = NULL;
    double best_gain = LEAST_GAIN * pool->sample_count;
    for (const struct pooled *item = pool->items; item < pool->items + pool->count; item++) {
        double gain = 0;
        for (int s = 0; s < pool->sample_count; s++)
            gain += fmaxf(losses[s] - item->losses[s], 0);
        if (item->standing != POOLED_STRUCK && room_for(item) <= room && gain > best_gain) {
            best = item;
            best_gain = gain;
        }
    }
    return best;
}

/* A kernel taken early was a compromise, which later ones may have made needless. */
static void choose_kernels(const struct starter_pool *pool, struct chosen *chosen)
{
    for (int round = 0; round < ROUNDS; round++)
        for (int place = 1; place <= chosen->count; place++) {
            const struct pooled *item = most_gainful(pool, chosen, place);
            if (item) {
                chosen->items[place] = item;
                chosen->count += place == chosen->count;
            } else if (place < chosen->count) {
                chosen->items[place--] = chosen->items[--chosen->count];
            }
        }
}

int starter_pool_choose(const struct starter_pool *pool, struct starter starters[STARTERS_MAX])
{
    struct chosen chosen = {{first_of(pool, POOLED_GENERALIST)}, 1};
    if (!chosen.items[0])
        return 0;
    choose_kernels(pool, &chosen);
    const struct pooled *last_resort = first_of(pool, POOLED_LAST_RESORT);
    int count = 0;
    for (int i = 0; i < chosen.count && count + COUNT_OF(split_counts) < STARTERS_MAX; i++) {
        const struct starter *kernel = &chosen.items[i]->starter;
        count += with_each_split(kernel, &starters[count]);
        if (last_resort && kernel->candidate.family == last_resort->starter.candidate.family)
            last_resort = NULL;
    }
    if (last_resort)
        starters[count++] = last_resort->starter;
    return count;
}
