/* The time of an ffma kernel, from the instructions that its warps issue. */
#include "jit/kernels/families/ffma.h"

#include "jit/base/util.h"

#include <math.h>

enum { SCHEDULERS = 4 };

/* Fitted to an H100, as docs/performance.md describes. Cycles, unless the name says otherwise. */
static const double fit_start_us = 1.35;
static const double fit_tma_start_us = 1.47;
static const double fit_product = 0.8;
static const double fit_along_k = 0.136;
static const double fit_read = 2.64;
static const double fit_round = 8.48;
static const double fit_step = 46.2;
static const double fit_piece = 16;
static const double fit_turned_piece = 20.5;
static const double fit_unaligned_floats = 2.02; /* that cost as much as a piece */
static const double fit_square = 168;
static const double fit_lone_read = 1.2;
static const double fit_step_wait = 101;
static const double fit_piece_wait = 9.56;
static const double fit_square_wait = 29.1;
static const double fit_first_crowding = 0.475;
static const double fit_mild_crowding = 0.0961;
static const double fit_tile = 645;
static const double fit_first_float = 0.0471;
static const double fit_own_element = 6.93;
static const double fit_stored_element = 0.236;
static const double fit_added_element = 0.0317;
static const double fit_l2_byte = 0.0373;
static const double fit_memory_cost = 0.978;
static const double fit_sharpness = 3.08;

/* The timings did not bear on these. */
static const double guess_shared_read = 2;
static const double guess_latency = 1200;
static const double guess_crowding = 0.9;

/* What one warp does in a step. */
struct warp_work {
    double issued, waited; /* the second is time that other blocks can use */
    double reads;
};

static struct warp_work warp_work(const struct problem *p, const struct tiling *t)
{
    const double warps = tiling_warps(t), depth = (double)t->tile_k / t->warps_k;
    const double products = depth * t->patch.rows * t->patch.columns;
    struct warp_work work = {.reads = depth * ffma_reads(t), .waited = fit_step_wait};
    work.issued = products * fit_product + work.reads * fit_read +
                  depth / ffma_round_k(t) * fit_round + fit_step;
    double squares = 0;
    for (int i = 0; i < 2; i++) {
        const struct ffma_panel panel = ffma_panel(p, t, i == 0);
        const double floats = (double)panel.pitch * t->tile_k;
        if (t->by_tma) {
            squares += panel.is_turned * floats / (FFMA_SQUARE * FFMA_SQUARE);
            continue;
        }
        const double pieces =
            floats / (32 * warps) / ((i ? p->b : p->a).unaligned ? fit_unaligned_floats : 4);
        work.issued += pieces * (panel.is_turned ? fit_turned_piece : fit_piece) +
                       panel.is_along_k * products * fit_along_k;
        work.waited += pieces * fit_piece_wait;
    }
    work.issued += squares / warps * fit_square;
    work.waited += squares / warps * fit_square_wait;
    return work;
}

/* The cycles of so many blocks that share a multiprocessor. */
static double together(const struct multiply *multiply, const struct tiling *t,
                       struct warp_work work, double blocks)
{
    const double warps = tiling_warps(t),
                 steps = (double)divide_up(multiply_split_k(multiply), t->tile_k);
    const double alone = warps > SCHEDULERS ? warps / SCHEDULERS * work.issued
                                            : work.issued + work.reads * fit_lone_read;
    const double step =
        fmax(fmax(blocks * warps / SCHEDULERS * work.issued, alone + work.waited),
             fmax(blocks * warps * work.reads * guess_shared_read,
                  guess_latency / (t->stages - ffma_busy_stages(&multiply->problem, t))));
    const double element = fit_stored_element + (t->warps_k > 1) * t->warps_k * fit_added_element;
    const double first_floats = (t->tile_m + t->tile_n) * t->tile_k;
    const double ends = fit_tile + first_floats * fit_first_float +
                        t->patch.rows * t->patch.columns * fit_own_element;
    return steps * step + ends + blocks * t->tile_m * t->tile_n * element;
}

/* A last wave that is part full is not spread evenly. This is the share of its free places that the
 * busiest multiprocessor fills all the same. A few warps finish together, and so free all at once.
 */
static double crowding(const struct multiply *multiply, const struct tiling *t, double residents,
                       double waves_before)
{
    if (waves_before == 0)
        return ffma_limits_residents(multiply, t) ? fit_first_crowding : 0;
    return residents * tiling_warps(t) <= 2 * SCHEDULERS ? guess_crowding : fit_mild_crowding;
}

double ffma_estimate_us(const struct multiply *multiply, const struct tiling *t)
{
    const double tiles = multiply_tiles(multiply, t->tile_m, t->tile_n);
    const double each = ceil(tiles / multiply->multiprocessors);
    const double residents = multiply->problem.max_multiprocessors
                                 ? 1
                                 : fmax(fmin(t->residents, ffma_fitting_blocks(multiply, t)), 1);
    const struct warp_work work = warp_work(&multiply->problem, t);
    const double waves = floor(each / residents), rest = each - waves * residents;
    const double crowded = rest + crowding(multiply, t, residents, waves) * (residents - rest);
    const double cycles = waves * together(multiply, t, work, residents) +
                          (rest > 0 ? together(multiply, t, work, crowded) : 0);
    const double loaded = 4 * each * (t->tile_m + t->tile_n) * (double)multiply_split_k(multiply);
    const double rate = multiply->device->target.cycles_per_us;
    const double times[] = {cycles / rate, loaded * fit_l2_byte / rate,
                            multiply_memory_us(multiply, fit_memory_cost, fit_memory_cost)};
    return (t->by_tma ? fit_tma_start_us : fit_start_us) +
           soft_maximum(times, COUNT_OF(times), fit_sharpness);
}
