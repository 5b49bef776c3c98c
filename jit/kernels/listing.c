#include "jit/kernels/listing.h"

#include "jit/base/error.h"
#include "jit/base/util.h"
#include "jit/kernels/compose.h"
#include "jit/problem/groups.h"
#include "jit/problem/weights.h"

#include <math.h>
#include <stdlib.h>

/* Up to here one tile may span the varying size, so tilings are made for its whole bucket. */
enum { ONE_TILE = 256 };

enum { SHORTEST_SPLIT = 128, MAX_SPLITS = 1024, MAX_CHUNKS = 8192 };

/* Copies larger than this are made a chunk of K at a time. */
#define MAX_COPY_BYTES (128 * MIB)

struct lister {
    struct problem problem, largest;
    const struct device_info *device;
    struct candidate current;
    struct multiply multiply; /* current's, unsplit */
    struct candidates *out;
    int capacity;
    bool out_of_memory;
};

static void add(struct lister *lister, int splits)
{
    struct candidate candidate = lister->current;
    candidate.splits = splits;
    if (candidate_workspace_bytes(&candidate, &lister->largest) >
        fmin((double)problem_workspace_limit(&lister->problem), 16.0 * GIB))
        return;
    struct candidates *out = lister->out;
    if (out->count == lister->capacity) {
        const int capacity = 2 * lister->capacity + 256;
        struct candidate *grown = realloc(out->items, (size_t)capacity * sizeof *grown);
        if (!grown) {
            lister->out_of_memory = true;
            return;
        }
        out->items = grown;
        lister->capacity = capacity;
    }
    candidate.estimate_us = candidate_estimate_us(&candidate, &lister->problem, lister->device);
    out->items[out->count++] = candidate;
}

/* Partial sums would change a row's bits with M, or take scratch for every group's capacity. */
static bool may_part_k(const struct problem *problem)
{
    return !problem->batch_invariant && !problem->ragged;
}

/* Weighs a tiling unsplit, and with the splits that fill the device half, once, twice or thrice. */
static void weigh_tiling(const struct tiling *tiling, void *user)
{
    static const double fills[] = {0.5, 1, 2, 3};
    struct lister *lister = user;
    if (!device_runs_cluster(lister->device,
                             tiling->cluster_m * tiling->cluster_n * tiling->cluster_k))
        return;
    lister->current.tiling = *tiling;
    add(lister, 1);
    /* A cluster's parting of K and a split hardly pay together. */
    if (!may_part_k(&lister->problem) || tiling->keeps_k_whole || tiling->cluster_k > 1)
        return;

    const struct multiply *multiply = &lister->multiply;
    const int64_t k = multiply->problem.k;
    const double blocks = multiply_tiles(multiply, tiling->tile_m, tiling->tile_n);
    const double usable =
        multiply_usable_multiprocessors(multiply, tiling->cluster_m * tiling->cluster_n);
    const int64_t most = min64(k / SHORTEST_SPLIT, MAX_SPLITS);
    int64_t previous = 1;
    for (int i = 0; i < COUNT_OF(fills); i++) {
        int64_t splits = min64((int64_t)(fills[i] * usable / blocks), most);
        if (splits > 1) /* so that no part is left empty by rounding */
            splits = divide_up(k, round_up(divide_up(k, splits), tiling_k_multiple(tiling)));
        if (splits > previous)
            add(lister, (int)(previous = splits));
    }
}

static int64_t chunk_for_copies(const struct lister *lister)
{
    struct candidate whole = lister->current;
    whole.splits = 1;
    whole.chunk_k = 0;
    const double limit = (double)problem_workspace_limit(&lister->problem);
    /* A chunk starts at an offset from A and B, which a plan cannot add to an array's pointers.
     * A plan has one loop, which panels take. And A is staged in whole rows. */
    if (problem_stages_a(&lister->problem) || lister->problem.a.pointers ||
        lister->problem.b.pointers || whole.finishing != IN_REGISTERS ||
        !may_part_k(&lister->problem) ||
        candidate_workspace_bytes(&whole, &lister->largest) <= limit)
        return 0;
    const double bytes_per_k = (copy_bytes(&whole, &lister->largest, SIDE_A, INTERLEAVED_PADDING) +
                                copy_bytes(&whole, &lister->largest, SIDE_B, INTERLEAVED_PADDING)) /
                               INTERLEAVED_PADDING;
    /* Half of the limit is left for the partial sums. */
    const int64_t most = (int64_t)(fmin(limit / 2, MAX_COPY_BYTES) / bytes_per_k);
    const int64_t k = lister->largest.k;
    if (most < 2 * (int64_t)SHORTEST_SPLIT || k / most > MAX_CHUNKS)
        return 0;
    return round_up(divide_up(k, divide_up(k, most - SPLIT_K_MULTIPLE)), SPLIT_K_MULTIPLE);
}

/* Does it have no fast way but interleaved? Two factors of i8 are copied as two of FP8 are. */
static bool is_for_interleaving(const struct problem *p, const struct matrix_class *matrix)
{
    return matrix == &p->b && dtype_is_integer(matrix->dtype) &&
           (matrix->dtype != JIT_GEMM_I8 || problem_a_dtype(p) != JIT_GEMM_I8 ||
            matrix->layout > JIT_GEMM_COL_MAJOR);
}

static bool copy_may_pay(const struct lister *lister, const struct matrix_class *matrix,
                         unsigned sizes, bool k_major, enum repack repack)
{
    const bool needs_copy = matrix->pointers && lister->current.family->uses_tensor_maps;
    if (repack == REPACK_NONE)
        return !needs_copy;
    if (lister->problem.k == 0 || !problem_fits_32_bits(&lister->problem))
        return false;
    if (spans_ragged(sizes, &lister->problem)) /* scratch must not grow with the capacity */
        return false;
    if (lister->problem.gather && sizes & SPANS_M) /* nor hold the gathered rows */
        return false;
    const bool interleaves = is_for_interleaving(&lister->problem, matrix);
    if (interleaves || repack == REPACK_INTERLEAVED)
        return interleaves && repack == REPACK_INTERLEAVED && (matrix->unaligned || !k_major);
    if (repack == REPACK_TRANSPOSED && k_major)
        return lister->current.family->transposes_deep_k && matrix == &lister->problem.b &&
               dtype_bytes(matrix->dtype) == 2 && problem_has_deep_k(&lister->problem);
    const bool is_awkward = matrix->unaligned || needs_copy;
    /* Some tensor-core instructions read only along K. */
    const bool needs_k_major = lister->problem.tf32 || problem_is_quantised(&lister->problem);
    return repack == REPACK_ALIGNED ? is_awkward : is_awkward || needs_k_major;
}

/* An 8-bit A may take the order of interleaved weights. That costs nothing where the plan makes its
 * codes, and is otherwise the only way that i8 weights of that layout reach the matrix cores. */
static bool repack_of_a_may_pay(const struct lister *lister)
{
    const struct problem *p = &lister->problem;
    const struct candidate *c = &lister->current;
    const bool is_interleaved =
        p->b.layout == JIT_GEMM_INTERLEAVED_1 || c->repack_b == REPACK_INTERLEAVED;
    const bool follows = problem_is_8_bit(p) && c->family != &portable_family && is_interleaved;
    /* FP4 that is repacked stays in codes. Its sums then have other bits than those of its values.
     */
    if (problem_is_fp4(p) && c->repack_a != REPACK_NONE)
        return c->family->takes_fp4 && !p->batch_invariant &&
               c->repack_a == (is_interleaved ? REPACK_INTERLEAVED : REPACK_ALIGNED);
    if (problem_stages_a(p))
        return c->repack_a == (follows ? REPACK_INTERLEAVED : REPACK_NONE);
    if (follows && p->a.dtype == p->b.dtype)
        return c->repack_a == REPACK_INTERLEAVED && !p->a.pointers && !p->gather &&
               !spans_ragged(SPANS_MK, p);
    return copy_may_pay(lister, &p->a, SPANS_MK, problem_a_is_k_major(p), c->repack_a);
}

static bool is_fit_for(const struct family *family, const struct problem *problem)
{
    return (family->batch_invariant || !problem->batch_invariant) &&
           (family->takes_groups || !problem->ragged) &&
           (family->takes_indices || !problem_has_indices(problem)) &&
           (family->takes_f64 || !problem_is_f64(problem)) &&
           (family == &portable_family ||
            max64(problem_a_dtype(problem), problem->b.dtype) <= LAST_DTYPE_OF_FAMILIES) &&
           (family->takes_fnuz || !dtype_is_fnuz(problem_a_dtype(problem)));
}

static void list_family(struct lister *lister, const struct family *family,
                        enum finishing finishing)
{
    const struct problem *p = &lister->problem;
    const int repacks = family->is_made_to_measure ? 1 : REPACK_COUNT * REPACK_COUNT;
    for (int choice = 0; choice < repacks * 2; choice++) {
        struct candidate *c = &lister->current;
        *c = (struct candidate){
            .family = family,
            .splits = 1,
            .swapped = choice % 2,
            .finishing = finishing,
            .repack_a = (enum repack)(choice / 2 % REPACK_COUNT),
            .repack_b = (enum repack)(choice / 2 / REPACK_COUNT),
        };
        if (!repack_of_a_may_pay(lister) ||
            !copy_may_pay(lister, &p->b, SPANS_K | SPANS_N, problem_b_is_k_major(p), c->repack_b))
            continue;
        c->chunk_k = chunk_for_copies(lister);
        lister->multiply = candidate_multiply(c, p, lister->device);
        if (family->serves(&lister->multiply.problem, &lister->device->target))
            family->propose(&lister->multiply, weigh_tiling, lister);
    }
}

/* Ties fall back on the names, so that the order is the same everywhere. */
static int compare_estimates(const void *left, const void *right)
{
    const struct candidate *x = left, *y = right;
    if (x->estimate_us != y->estimate_us)
        return x->estimate_us < y->estimate_us ? -1 : 1;
    return strcmp(candidate_name(x).text, candidate_name(y).text);
}

bool shuns_scalar_kernels(const struct problem *problem, const struct device_info *device)
{
    return !(device->target.features & FEATURE_HAS_RUN) &&
           (dtype_bits(problem_a_dtype(problem)) == 16 || problem_is_fp4(problem));
}

/* `offering` has the families that have been listed, and had candidates. */
static bool is_admitted(const struct family *family, const struct admission *admission,
                        const struct lister *lister, unsigned offering)
{
    if (family_bit(family) & admission->barred || !is_fit_for(family, &lister->problem))
        return false;
    if (admission->named != ALL_FAMILIES)
        return family_bit(family) & admission->named;
    if (family == &portable_family && offering && !admission->will_be_checked &&
        shuns_scalar_kernels(&lister->problem, lister->device))
        return false;
    /* A batch-invariant row's bits must not depend on whether its plan was tuned. */
    const bool is_checked = admission->will_be_checked && !lister->problem.batch_invariant;
    return family_standing(family, &lister->device->target) <=
               (is_checked ? MUST_BE_CHECKED : TRUSTED) &&
           !(family_bit(family->stands_in_for) & offering);
}

struct problem problem_as_weighed(const struct problem *problem)
{
    struct problem weighed = *problem;
    for (enum size i = SIZE_M; i <= SIZE_N; i++) {
        int64_t *size = problem_size(&weighed, i);
        if (problem_varies(problem, i) && *size <= ONE_TILE)
            *size = bucket_top(*size);
    }
    return weighed;
}

jit_gemm_status candidates_list(const struct problem *problem, const struct device_info *device,
                                unsigned family_set, struct candidates *candidates)
{
    const struct admission admission = {.named = family_set, .will_be_checked = true};
    return candidates_admit(problem, device, &admission, candidates);
}

static enum chore chore_of(const struct problem *problem)
{
    return problem_is_routing(problem) ? ROUTES : problem->converts ? CONVERTS : PACKS;
}

jit_gemm_status candidates_admit(const struct problem *problem, const struct device_info *device,
                                 const struct admission *admission, struct candidates *candidates)
{
    *candidates = (struct candidates){0};
    if (!problem_multiplies(problem) && !admission->barred) { /* there is one way */
        if (!(candidates->items = malloc(sizeof *candidates->items)))
            return FAIL_NO_MEMORY();
        candidates->items[candidates->count++] =
            (struct candidate){.splits = 1, .chore = chore_of(problem)};
        return JIT_GEMM_OK;
    }
    struct lister lister = {
        .problem = problem_as_weighed(problem),
        .largest = problem_bucket(problem),
        .device = device,
        .out = candidates,
    };

    unsigned offering = 0;
    for (int i = 0; i < family_count; i++) {
        if (!is_admitted(families[i], admission, &lister, offering))
            continue;
        const int before = candidates->count;
        if (!problem->epilogue || epilogue_is_fusable(problem))
            list_family(&lister, families[i], IN_REGISTERS);
        if (problem->epilogue)
            list_family(&lister, families[i], APART);
        if (problem->epilogue && families[i]->runs_epilogues_in_strips &&
            problem->d.layout == JIT_GEMM_ROW_MAJOR && !problem->d.pointers && !problem->scatter)
            list_family(&lister, families[i], IN_STRIPS);
        if (problem->epilogue && families[i]->folds_pairs && epilogue_is_foldable(problem))
            list_family(&lister, families[i], FOLDED);
        offering |= (unsigned)(candidates->count > before) << i;
        /* Families differ in their bits, so the choice among them must not depend on M. */
        if (problem->batch_invariant && candidates->count > 0)
            break;
    }
    if (candidates->count > 0 && !lister.out_of_memory) {
        qsort(candidates->items, (size_t)candidates->count, sizeof *candidates->items,
              compare_estimates);
        return JIT_GEMM_OK;
    }
    free(candidates->items);
    *candidates = (struct candidates){0};
    const struct candidate least = {.finishing = problem->epilogue ? APART : IN_REGISTERS};
    const double for_a = staged_bytes(&least, &lister.largest);
    if (!lister.out_of_memory && for_a > (double)problem_workspace_limit(problem))
        return FAIL(
            JIT_GEMM_UNSUPPORTED, "%s needs %.0f bytes of workspace, which is over the limit of %s",
            problem->quantise_a ? "quantise_a" : "gather_k", for_a, problem_text(problem).text);
    const double needed = finish_bytes(&(struct candidate){.finishing = APART}, &lister.largest);
    if (!lister.out_of_memory && needed > (double)problem_workspace_limit(problem) &&
        !epilogue_is_fusable(problem))
        return FAIL(JIT_GEMM_UNSUPPORTED,
                    "this epilogue needs %.0f bytes of workspace, which is over the limit of %s",
                    needed, problem_text(problem).text);
    return lister.out_of_memory
               ? FAIL_NO_MEMORY()
               : FAIL(JIT_GEMM_UNSUPPORTED,
                      "none of the families allowed (JIT_GEMM_FAMILIES) serves %s on %s",
                      problem_text(problem).text, device->target.name);
}

static int count_of_kind(const struct candidate *items, int count, unsigned kind)
{
    int found = 0;
    for (int i = 0; i < count; i++)
        found += candidate_kind(&items[i]) == kind;
    return found;
}

/* The first few stand in for one that fails. Past eight, compiling costs more than a near miss. */
static double hopeless_us(double best_us, int taken)
{
    const double far = 1.6 * best_us + 1, near = 1.08 * best_us + 6;
    return taken < 3 ? INFINITY : taken < 8 ? far : fmin(far, near);
}

static void move_up(struct candidate *items, int from, int to)
{
    const struct candidate moved = items[from];
    memmove(&items[to + 1], &items[to], (size_t)(from - to) * sizeof *items);
    items[to] = moved;
}

static bool finishes_apart(const struct candidate *candidate)
{
    return candidate->finishing == APART;
}

static bool is_of_general_family(const struct candidate *candidate)
{
    return candidate->family && !candidate->family->is_made_to_measure;
}

/* Gives the best that `is_wanted` a place, the last if need be. Returns how many are then taken. */
static int include_one(struct candidates *candidates, int taken, int most,
                       bool (*is_wanted)(const struct candidate *), double slowest_us)
{
    int i = 0;
    while (i < candidates->count && !is_wanted(&candidates->items[i]))
        i++;
    if (most == 1 || i < taken || i == candidates->count ||
        candidates->items[i].estimate_us > slowest_us)
        return taken;
    taken = (int)min64(taken + 1, most);
    move_up(candidates->items, i, taken - 1);
    return taken;
}

/* The model errs alike on candidates of one kind, so each one taken handicaps its fellows. Those
 * that are made to measure could still take every place, and a long epilogue may make all that fuse
 * it spill. So a place is kept for one of another sort. */
int candidates_shortlist(struct candidates *candidates, int most)
{
    const double handicap = 1.06;
    struct candidate *items = candidates->items;
    int taken = 1;
    for (; taken < most; taken++) {
        int best = 0;
        double best_score = hopeless_us(items[0].estimate_us, taken);
        for (int i = taken; i < candidates->count && items[i].estimate_us < best_score; i++) {
            const double score =
                items[i].estimate_us *
                pow(handicap, count_of_kind(items, taken, candidate_kind(&items[i])));
            if (score < best_score) {
                best = i;
                best_score = score;
            }
        }
        if (best == 0)
            break;
        move_up(items, best, taken);
    }
    taken = include_one(candidates, taken, most, is_of_general_family, 1.6 * items[0].estimate_us);
    return include_one(candidates, taken, most, finishes_apart, INFINITY);
}
