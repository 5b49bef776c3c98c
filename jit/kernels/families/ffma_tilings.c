/* The tilings of the ffma family that are worth weighing for a problem. */
#include "jit/kernels/families/ffma.h"

#include "jit/base/util.h"

#include <math.h>

/* A tile, its warps each way, its stages and residents, and a thread's rows and columns. */
#define TILING(m, n, k, wm, wn, wk, stages, blocks, own_m, own_n)                            \
    {                                                                                        \
        m, n, k, wm, wn, wk, stages, blocks, .patch = {.rows = (own_m), .columns = (own_n) } \
    }

static const struct tiling filled_by_threads[] = {
    /* Large products. */
    TILING(256, 128, 16, 4, 2, 1, 2, 1, 16, 8),
    TILING(128, 128, 32, 2, 2, 1, 2, 2, 16, 8),
    TILING(96, 128, 16, 2, 2, 1, 2, 3, 12, 8),
    /* Few tiles, or a short K. */
    TILING(128, 64, 16, 4, 1, 1, 2, 3, 8, 8),
    TILING(128, 64, 32, 4, 1, 2, 2, 1, 8, 8),
    TILING(64, 64, 32, 2, 1, 2, 2, 3, 8, 8),
    TILING(64, 64, 16, 2, 2, 1, 2, 4, 4, 8),
    /* Few columns, which swapping makes of few rows. */
    TILING(128, 32, 32, 2, 1, 2, 3, 2, 8, 8),
    TILING(128, 16, 32, 4, 1, 1, 3, 3, 4, 4),
    TILING(128, 8, 32, 2, 1, 2, 3, 3, 4, 4),
    /* The same, with enough tiles to fill the device unsplit. */
    TILING(32, 16, 128, 1, 1, 8, 4, 1, 4, 4),
};

/* With TMA a tile may be any even patch times one of these: the warps each way, and a warp's lanes
 * across. Swapping gives their mirror images. */
static const struct team {
    int warps_m, warps_n, warps_k, lanes_n;
} teams[] = {
    {2, 2, 1, 4}, {4, 1, 1, 4}, {4, 2, 1, 8}, {2, 1, 2, 8}, {2, 1, 2, 4}, {2, 2, 2, 4},
    {1, 1, 4, 4}, {2, 1, 4, 8}, {2, 1, 4, 4}, {1, 1, 8, 4}, {1, 1, 4, 2}, {1, 1, 8, 2},
};

enum {
    LEAST_OWN = 4,
    MOST_OWN = 20,
    MOST_PATCH = 160,
    OTHER_REGISTERS = 64, /* than accumulators, for each thread */
    TURNING_REGISTERS = 16,
    REGISTERS = 65536,
    WIDEST_BOX = 256,
    MOST_RESIDENTS = 4,
    MOST_STAGES = 8,
    FLYING_BYTES = 48 * 1024, /* for each multiprocessor, to hide memory's latency */
    FEWEST_DEEP_STEPS = 16,
    KEPT_WHOLE = 8,
    KEPT_SPLIT = 4,
    SHORTEST_SPLIT = 128,
};

/* Is a tile no more than the problem can fill by half, unless it is among the smallest? */
static bool is_snug(const struct problem *p, const struct tiling *t)
{
    return (t->tile_m <= 128 || p->m > t->tile_m / 2) && (t->tile_n <= 16 || p->n > t->tile_n / 2);
}

/* A map cannot follow an array of pointers. */
static bool tma_serves(const struct multiply *multiply)
{
    const struct problem *p = &multiply->problem;
    return target_runs(&multiply->device->target, FEATURE_MMA_TMA) && p->k > 0 && !p->a.unaligned &&
           !p->b.unaligned && !p->a.pointers && !p->b.pointers;
}

static bool has_room(const struct multiply *multiply, const struct tiling *t)
{
    return ffma_fitting_blocks(multiply, t) >= t->residents;
}

/* Chooses the depth of a step, and the stages. Returns whether the residents then fit. */
static bool choose_ring(const struct multiply *multiply, struct tiling *t)
{
    const int busy = ffma_busy_stages(&multiply->problem, t);
    t->stages = busy + 1;
    t->tile_k = FFMA_SQUARE * t->warps_k;
    if (t->warps_k > 1 && (!has_room(multiply, t) || t->tile_k > WIDEST_BOX / 2 ||
                           multiply_split_k(multiply) < (int64_t)FEWEST_DEEP_STEPS * t->tile_k))
        t->tile_k /= 2;
    const int flying = 4 * (t->tile_m + t->tile_n) * t->tile_k * t->residents;
    t->stages = (int)min64(busy + divide_up(FLYING_BYTES, flying), MOST_STAGES);
    while (t->stages > busy && !has_room(multiply, t))
        t->stages--;
    return t->stages > busy;
}

static int blocks_each(const struct multiply *multiply, const struct tiling *t, int most)
{
    const double tiles = multiply_tiles(multiply, t->tile_m, t->tile_n);
    return (int)fmax(fmin(ceil(tiles / multiply->multiprocessors), most), 1);
}

/* The few tilings with the lowest estimates so far, in order. */
struct ranking {
    int most, count;
    struct ranked {
        struct tiling tiling;
        double us;
    } best[KEPT_WHOLE + 1];
};

/* Of one with the same tile and warps, or else the count. */
static int place_of(const struct ranking *ranking, const struct tiling *t)
{
    int place = 0;
    while (place < ranking->count &&
           memcmp(&ranking->best[place].tiling, t, offsetof(struct tiling, stages)) != 0)
        place++;
    return place;
}

static void rank(struct ranking *ranking, const struct multiply *multiply, struct tiling t)
{
    const bool turns = ffma_busy_stages(&multiply->problem, &t) > 1;
    const int registers = (int)round_up(
        t.patch.rows * t.patch.columns + OTHER_REGISTERS + (turns ? TURNING_REGISTERS : 0), 8);
    const int most = (int)min64(MOST_RESIDENTS, REGISTERS / 32 / tiling_warps(&t) / registers);
    struct ranked added = {.us = INFINITY};
    for (t.residents = blocks_each(multiply, &t, most); t.residents > 0; t.residents--) {
        const double us = choose_ring(multiply, &t) ? ffma_estimate_us(multiply, &t) : INFINITY;
        if (us < added.us)
            added = (struct ranked){t, us};
    }
    if (isinf(added.us))
        return;
    int place = place_of(ranking, &added.tiling);
    if (place == ranking->count)
        ranking->count += ranking->count < ranking->most;
    else if (ranking->best[place].us <= added.us)
        return;
    for (; place > 0 && ranking->best[place - 1].us > added.us; place--)
        ranking->best[place] = ranking->best[place - 1];
    ranking->best[place] = added;
}

/* With the splits that fill the device once, and twice. */
static void rank_splits(struct ranking *ranking, const struct multiply *multiply, struct tiling t)
{
    const double tiles = multiply_tiles(multiply, t.tile_m, t.tile_n);
    const int64_t most = multiply->problem.k / SHORTEST_SPLIT;
    struct multiply parted = *multiply;
    for (int fills = 1; fills <= 2; fills++) {
        parted.splits = (int)min64((int64_t)(fills * multiply->multiprocessors / tiles), most);
        if (parted.splits > 1)
            rank(ranking, &parted, t);
    }
}

/* There are hundreds, and the best are those whose last wave happens to be full. */
static void propose_for_tma(const struct multiply *multiply, tiling_visitor offer, void *user)
{
    const struct problem *p = &multiply->problem;
    struct ranking whole = {.most = KEPT_WHOLE}, split = {.most = KEPT_SPLIT};
    for (const struct team *team = teams; team < teams + COUNT_OF(teams); team++)
        for (int rows = LEAST_OWN; rows <= MOST_OWN; rows += 2)
            for (int columns = LEAST_OWN; columns <= MOST_OWN && rows * columns <= MOST_PATCH;
                 columns += 2) {
                struct tiling t = TILING(rows * team->warps_m * 32 / team->lanes_n,
                                         columns * team->warps_n * team->lanes_n, 0, team->warps_m,
                                         team->warps_n, team->warps_k, 0, 0, rows, columns);
                t.by_tma = true;
                /* Two lanes across are only for the narrowest tiles. */
                if (max64(t.tile_m, t.tile_n) > WIDEST_BOX || !is_snug(p, &t) ||
                    (t.warps_k > 1 && p->batch_invariant) || (team->lanes_n == 2 && columns > 6))
                    continue;
                rank(&whole, multiply, t);
                rank_splits(&split, multiply, t);
            }
    for (int i = 0; i < whole.count; i++)
        offer(&whole.best[i].tiling, user);
    for (int i = 0; i < split.count; i++) {
        const struct tiling *t = &split.best[i].tiling;
        const int twin = place_of(&whole, t);
        if (twin == whole.count || whole.best[twin].tiling.residents != t->residents)
            offer(t, user);
    }
}

void ffma_propose(const struct multiply *multiply, tiling_visitor offer, void *user)
{
    const struct problem *p = &multiply->problem;
    for (int i = 0; i < COUNT_OF(filled_by_threads); i++) {
        struct tiling t = filled_by_threads[i];
        if (!is_snug(p, &t) || (t.warps_k > 1 && p->batch_invariant) ||
            ffma_fitting_blocks(multiply, &t) == 0)
            continue;
        /* The residents should be as many as there is work for, which a split may add to. */
        const int fewest = ffma_limits_residents(multiply, &t)
                               ? blocks_each(multiply, &t, t.residents)
                               : t.residents;
        for (; t.residents >= fewest; t.residents--)
            offer(&t, user);
    }
    if (tma_serves(multiply))
        propose_for_tma(multiply, offer, user);
}
