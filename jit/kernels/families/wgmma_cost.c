/* How long a wgmma kernel takes: the slowest of the units that a step needs, wave after wave. */
#include "jit/kernels/families/wgmma.h"

#include "jit/base/util.h"

#include <math.h>

/* Fitted to an H100, as docs/performance.md describes. Cycles, unless the name says otherwise. */
static const double fit_start_us = 1.53;
static const double fit_early_start_us = 0.935; /* beside the kernel ahead */
static const double fit_cluster_start_us = 0.129;
static const double fit_line = 1.15;             /* to bring one to a multiprocessor */
static const double fit_straddling_line = 0.695; /* more, if it lies across two cache lines */
static const double fit_line_across = 3.63;      /* if it is unaligned, and runs across K */
static const double fit_l2_line = 0.0232;        /* of the whole device's L2, for one line */
static const double fit_l2_added = 0.00156;      /* more, which nothing hides */
static const double fit_group = 9.13;            /* multiprocessors whose requests L2 merges */
static const double fit_in_order = 0.254;    /* the share of blocks that land beside a neighbour */
static const double fit_tensor = 0.825;      /* of their time at the usual clock, on a cool card */
static const double fit_hot_tensor = 0.152;  /* more, on a busy one */
static const double fit_hot_read = 0.125;    /* and more, for reading A into narrow instructions */
static const double fit_empty_line = 0.0796; /* of L2, for a line that is filled with zeros */
static const double fit_slide = 1220;        /* for a warp to load 32 unaligned lines */
static const double fit_latency = 1230;
static const double fit_least_step = 204;
static const double fit_least_unaligned_step = 311;
static const double fit_step_sharpness = 6.35;
static const double fit_instruction = 2.06; /* these five are of weights */
static const double fit_convert_tensor = 0.722;
static const double fit_convert_step = 458;
static const double fit_lone_tensor = 0.173;
static const double fit_lone_piece = 87.1;
static const double fit_promote_tensor = 0.897; /* these four are of FP8 */
static const double fit_promote_add = 0.959;
static const double fit_promote_latency = 62.3;
static const double fit_late_product = 165;
static const double fit_scale = 0.423;           /* to fetch one that changes along K */
static const double fit_scales_start_us = 0.179; /* and the first */
static const double fit_tile = 481;              /* to finish any tile */
static const double fit_unaligned_drain = 2080;  /* more, after the unaligned loader */
static const double fit_strip_byte = 0.0283;     /* these five are for each byte of it */
static const double fit_blocked_byte = 0.00538;
static const double fit_unaligned_byte = 0.0763;
static const double fit_direct_byte = 0.0556;
static const double fit_fragment_byte = 0.077;
static const double fit_transposed_byte = 0.0171; /* more, in a strip of a column-major D */
static const double fit_shown_ping_pong = 0.485;  /* the share of finishing that nothing hides */
static const double fit_shown_paired = 0.504;     /* likewise */
static const double fit_shown_last = 0.692;       /* what memory traffic leaves of it, at the end */
static const double fit_read_cost = 0.911;
static const double fit_write_cost = 1.04;
static const double fit_wave_sharpness = 3.71;
static const double fit_shared_line_cost = 0.0423; /* more, where tiles part the cache lines of D */
static const double fit_parted_sector = 0.035;     /* of L2, to write part of one */
static const double fit_idle_cost = 0.0267;        /* more, to read with multiprocessors idle */
static const double fit_crowded_cost = 0.243;      /* and more, if the rest crowd together */
static const double fit_paired_cost = 0.0182;      /* more, to read with short rings */
static const double fit_l2_stall = 0.00419; /* by which each line from L2 holds up device memory */
static const double fit_uneven = 0.35;      /* the chance of one more wave of groups' tiles */

double wgmma_likely_width(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    const int grain = wgmma_grain(p, t);
    const double across = multiply_tiles(multiply, t->tile_m, t->tile_n * t->cluster_n) /
                          (double)divide_up(p->m, t->tile_m) * t->cluster_n;
    return fmin(t->tile_n, fmax(grain, (double)p->n / across + grain / 2.0));
}

/* What one step of one tile asks of the memory system for A or B. */
struct traffic {
    double cycles;      /* to bring its lines to the multiprocessor */
    double empty_lines; /* that run past the operand's end, to be filled with zeros */
};

static struct traffic traffic_of(const struct multiply *multiply, const struct tiling *t, bool is_a)
{
    const struct problem *p = &multiply->problem;
    const struct factor f = factor_of(p, t, is_a);
    const double tiles = (double)divide_up(f.width, f.tile);
    const double width =
        fmin((double)f.width / tiles, is_a ? INFINITY : wgmma_likely_width(multiply, t));
    const int line_k = WGMMA_LINE_BYTES * 8 / dtype_bits(f.matrix->dtype);
    const double lines =
        (f.k_major ? width : line_k * ceil(width / line_k)) * fmax((double)t->tile_k / line_k, 0.5);
    if (f.matrix->unaligned)
        return (struct traffic){lines * (f.k_major ? fit_line : fit_line_across), 0};

    const bool straddles = (f.k_major ? p->k : f.width | f.tile) % line_k != 0;
    const int64_t zeros =
        round_up(p->k, t->tile_k) - p->k - wgmma_skipped_instructions(p, t) * t->tile_k / 4;
    const double with_zeros = f.k_major ? zeros > 0 : (double)zeros / t->tile_k;
    const double last_step = with_zeros * lines / (double)divide_up(p->k, t->tile_k);
    const double last_tile = !f.k_major && f.width % line_k ? line_k / tiles : 0;
    return (struct traffic){lines * (fit_line + straddles * fit_straddling_line),
                            last_step + last_tile};
}

/* What a step asks of a multiprocessor's arithmetic, and how long a consumer takes over its share
 * even if nothing is in its way. */
struct load {
    double shared, serial;
};

/* For each thread's share of a piece of 64 by 64 weights, as wgmma/weights.cuh has them. */
static double conversion_instructions(const struct problem *p, const struct tiling *t)
{
    if (problem_is_8_bit(p)) /* as common/nibbles.cuh has them */
        return 8 * ((problem_sums_integers(p) ? 1.5 : 4.5) +
                    (p->b.layout != JIT_GEMM_INTERLEAVED_1) * 2.5);
    const bool is_wide = dtype_bits(p->a.dtype) == 8;
    const double spread = (is_wide ? 1 : 0.75) + (p->a.layout != JIT_GEMM_INTERLEAVED_1);
    if (dtype_is_tabled(p->a.dtype)) {
        const double of_nf4 = wgmma_has_nf4_table(p, t) ? 2.25 : 7.5;
        const double value =
            p->a.dtype == JIT_GEMM_NF4 ? of_nf4 : 2 + (p->scale_a.dtype != JIT_GEMM_F8_E4M3);
        return 16 * (spread + value + (p->scale_a.block_k > 0));
    }
    const double value = 2 + (is_wide && p->b.dtype == JIT_GEMM_BF16);
    const double scale = !p->scale_a.block_k ? 0 : p->scale_a.dtype == p->b.dtype ? 1 : 5;
    return 16 * (spread + value + scale + (p->zero.dtype != JIT_GEMM_NONE));
}

/* For each accumulator that is promoted. An integer is first converted. */
static double promotion_instructions(const struct problem *p)
{
    return problem_promotes(p) ? 1 + problem_sums_integers(p) : 0;
}

static struct load convert_load(const struct problem *p, const struct tiling *t, double tensor,
                                double width)
{
    const double pieces = t->tile_m * t->tile_k / 4096.0;
    const double converting = pieces * (conversion_instructions(p, t) * fit_instruction +
                                        width / 4 * promotion_instructions(p) * fit_promote_add);
    const double waiting = tensor * fit_lone_tensor + pieces * fit_lone_piece;
    return (struct load){hypot(converting, tensor * fit_convert_tensor),
                         waiting / wgmma_consumers(t) + fit_convert_step};
}

static struct load promotion_load(const struct problem *p, const struct tiling *t, double tensor,
                                  double width)
{
    const bool multiplies_scales =
        p->scale_a.block_k && p->scale_b.block_k && wgmma_step_scales(p, t).b_run < t->tile_n;
    const double slab = fit_promote_latency +
                        width / 2 * promotion_instructions(p) * fit_promote_add +
                        multiplies_scales * fit_late_product;
    return (struct load){tensor * fit_promote_tensor,
                         (tensor + t->tile_m / 64.0 * slab) / wgmma_consumers(t)};
}

/* A guess, from the count of instructions. */
static const double TURNED_ROW_CYCLES = 0.4;

static struct load arithmetic_load(const struct problem *p, const struct tiling *t, double width)
{
    const double tensor = t->tile_m * width * t->tile_k * dtype_bits(p->b.dtype) / 32768.0;
    return wgmma_converts(p) ? convert_load(p, t, tensor, width)
           : problem_promotes(p)
               ? promotion_load(p, t, tensor, width)
               : (struct load){tensor * fit_tensor + wgmma_turns(p) * t->tile_m * TURNED_ROW_CYCLES,
                               0};
}

/* The share of `requests` that differ, if each is for any one of `tiles`. */
static double distinct_share(double requests, double tiles)
{
    return tiles / (tiles + requests - 1);
}

/* What `active` multiprocessors take from L2 in a step. Requests from one group of multiprocessors
 * for the same line are merged. Clusters are dealt to the groups in turn, but lone blocks tend to
 * land beside their neighbours in the scheduler's order. */
static double l2_lines(const struct multiply *multiply, const struct tiling *t, double active)
{
    const struct problem p = problem_evened(&multiply->problem);
    const int blocks = t->cluster_m * t->cluster_n * t->cluster_k;
    const double wave = fmax(active / blocks, 1), group = fmin(fit_group / blocks, wave);
    const double down = (double)divide_up(p.m, (int64_t)t->tile_m * t->cluster_m);
    const double across = (double)divide_up(p.n, (int64_t)t->tile_n * t->cluster_n);
    const double band = fmin((double)wgmma_band(&multiply->problem, t), down);
    const double rows = fmin(down, fmax(band, wave / across)), columns = fmin(across, wave / rows);
    const double in_order = blocks == 1 ? fmin(fit_in_order, 1) : 0;
    const double of_a = (1 - in_order) * distinct_share(fmax(group, 1), wave / columns) +
                        in_order * fmin(1, fmax(band / group, 1 / across));
    const double of_b = (1 - in_order) * distinct_share(fmax(group, 1), fmax(wave / rows, 1)) +
                        in_order / fmin(band, group);
    const struct traffic a = traffic_of(multiply, t, true), b = traffic_of(multiply, t, false);
    return active * (of_a * a.cycles / t->cluster_n + of_b * b.cycles / t->cluster_m) / fit_line;
}

/* The card lowers its clock as it draws more power. This is what a step's power costs it, if every
 * multiprocessor is at work. */
static double heat_cycles(const struct problem *p, const struct tiling *t, double width)
{
    const double tensor = t->tile_m * width * t->tile_k * dtype_bits(p->b.dtype) / 32768.0;
    return tensor * (fit_hot_tensor + fit_hot_read * 64 / fmax(width, 64));
}

/* For a multiprocessor to gather one line, with any number of warps. Timed on an H200. */
static const double GATHER_CYCLES = 6;

static double gather_cycles(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    if (!p->gather)
        return 0;
    const struct problem even = problem_evened(p);
    const double rows =
        p->swapped ? wgmma_likely_width(multiply, t) : fmin(t->tile_m, (double)even.m);
    const double lines = rows * t->tile_k * dtype_bytes(p->b.dtype) / WGMMA_LINE_BYTES;
    return lines * GATHER_CYCLES;
}

/* A step, on a multiprocessor that runs `together` blocks while `active` multiprocessors load. */
static double step_cycles(const struct multiply *multiply, const struct tiling *t, double together,
                          double active)
{
    const struct problem *p = &multiply->problem;
    const struct traffic a = traffic_of(multiply, t, true), b = traffic_of(multiply, t, false);
    const double unaligned = wgmma_unaligned_lines(p, t),
                 in_flight = t->stages - (unaligned > 0 ? 2.5 : 1.5);
    const double from_l2 = l2_lines(multiply, t, active);
    const struct load arithmetic = arithmetic_load(p, t, wgmma_likely_width(multiply, t));
    const double units[] = {
        arithmetic.shared + wgmma_step_scales(p, t).count * fit_scale,
        arithmetic.serial / together,
        a.cycles + b.cycles,
        gather_cycles(multiply, t),
        from_l2 * fit_l2_line,
        active * (a.empty_lines / t->cluster_n + b.empty_lines / t->cluster_m) * fit_empty_line,

        fit_latency / in_flight / together,
        (unaligned > 0 ? fit_least_unaligned_step + ceil(unaligned / 128) * fit_slide
                       : fit_least_step) /
            together,
    };
    return soft_maximum(units, COUNT_OF(units), fit_step_sharpness) + from_l2 * fit_l2_added +
           heat_cycles(p, t, wgmma_likely_width(multiply, t)) * active / multiply->multiprocessors;
}

/* From a tile's last step to its being on its way to D. */
static double finish_cycles(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    const double fixed = fit_tile + (wgmma_unaligned_lines(p, t) > 0) * fit_unaligned_drain;
    const int rows = problem_folds_pairs(p) ? t->tile_m / 2 : t->tile_m;
    const double bytes = rows * wgmma_likely_width(multiply, t) * dtype_bytes(p->d.dtype);
    if (problem_runs_in_strips(p))
        return fixed + wgmma_program_cycles(p, t);
    if (t->cluster_k > 1)
        return fixed + t->tile_m * t->tile_n * 4 * fit_fragment_byte +
               bytes / t->cluster_k * fit_direct_byte;
    if (wgmma_strips_per_warp(multiply, t) == 0)
        return fixed + bytes * fit_direct_byte;
    if (p->d.unaligned)
        return fixed + bytes * fit_unaligned_byte;
    const double blocked =
        1 - (double)wgmma_strips_per_warp(multiply, t) / wgmma_strips_in_tile(p, t);
    const bool transposes = p->d.layout == JIT_GEMM_COL_MAJOR;
    return fixed +
           bytes * (fit_strip_byte + blocked * fit_blocked_byte + transposes * fit_transposed_byte);
}

static double start_us(const struct multiply *multiply, const struct tiling *t, bool is_early)
{
    const bool has_cluster = t->cluster_m * t->cluster_n * t->cluster_k > 1;
    const bool has_scales = wgmma_step_scales(&multiply->problem, t).count > 0;
    return (is_early ? fit_early_start_us : fit_start_us) + has_cluster * fit_cluster_start_us +
           has_scales * fit_scales_start_us;
}

/* On average, there is one for each row of a strip, or else for each sector. */
static double parted_sectors(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    if (!wgmma_parts_sectors(multiply) || p->ragged)
        return 0;
    const double elements = (double)p->batch * (double)p->m * (double)p->n;
    if (p->d.layout == JIT_GEMM_COL_MAJOR)
        return elements * dtype_bytes(p->d.dtype) / 32;
    return elements / t->tile_n * (double)divide_up(t->tile_n, wgmma_strip_columns(p, t));
}

static double memory_us(const struct multiply *multiply, const struct tiling *t, double blocks)
{
    const struct problem *p = &multiply->problem;
    const bool shares_lines = p->d.layout == JIT_GEMM_ROW_MAJOR && p->n > t->tile_n &&
                              t->tile_n % wgmma_strip_columns(p, t) != 0;
    const double idle = fmax(0, 1 - blocks / multiply->multiprocessors);
    /* Blocks with no cluster may all land in a few groups of multiprocessors, and crowd their
     * paths. */
    const bool may_crowd = t->cluster_m * t->cluster_n * t->cluster_k == 1;
    const double read_cost = fit_read_cost + (t->residents > 1) * fit_paired_cost +
                             idle * (fit_idle_cost + may_crowd * idle * fit_crowded_cost);
    return multiply_memory_us(multiply, read_cost,
                              fit_write_cost + shares_lines * fit_shared_line_cost);
}

double wgmma_estimate_us(const struct multiply *multiply, const struct tiling *t)
{
    const int cluster = t->cluster_m * t->cluster_n * t->cluster_k;
    const double blocks =
        cluster * multiply_tiles(multiply, t->tile_m * t->cluster_m, t->tile_n * t->cluster_n);
    const double usable = multiply_usable_multiprocessors(multiply, cluster);
    const double waves = ceil(blocks / usable), together = fmin(waves, t->residents);
    const double steps = ceil(ceil((double)multiply_split_k(multiply) / t->tile_k) / t->cluster_k);
    const double finish = finish_cycles(multiply, t);
    const double shown = t->ping_pong ? fit_shown_ping_pong : together > 1 ? fit_shown_paired : 1;
    const double cycles_per_us = multiply->device->target.cycles_per_us;
    const double in_l2 = steps * l2_lines(multiply, t, blocks) * fit_l2_stall +
                         parted_sectors(multiply, t) * fit_parted_sector;
    const double memory = memory_us(multiply, t, blocks) + in_l2 / cycles_per_us;

    const double full_loop = steps * step_cycles(multiply, t, together, usable);
    const double full_wave[] = {
        fmax(full_loop + finish * shown, (full_loop + finish) / 2) / cycles_per_us,
        memory * usable / blocks,
    };
    const double stragglers = blocks - (waves - 1) * usable;
    const double last_loop = steps * step_cycles(multiply, t, together, stragglers);
    const double overlapped = finish * shown * (1 - fit_shown_last);
    const double last_wave[] = {(last_loop + overlapped) / cycles_per_us,
                                memory * stragglers / blocks};
    const double extra_waves = multiply->problem.ragged ? fit_uneven * stragglers / usable : 0;

    return start_us(multiply, t, t->residents * usable >= 2 * blocks) +
           (waves - 1) * soft_maximum(full_wave, 2, fit_wave_sharpness) +
           soft_maximum(last_wave, 2, fit_wave_sharpness) +
           (finish - overlapped + extra_waves * last_loop) / cycles_per_us;
}
