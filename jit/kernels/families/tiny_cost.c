/* The tiny kernel's time. Memory works on between kernels, since each prefetches, so a product
 * takes the longest of that, its launch, and a multiprocessor's work on what is in L2. */
#include "jit/kernels/families/tiny.h"

#include "jit/base/util.h"

#include <math.h>

enum { LANES = 32, SCHEDULERS = 4, WAVEFRONT_BYTES = 128, SECTOR_BYTES = 32 };

/* Fitted to an H100, but for the guesses. Instructions, unless the name says otherwise. */
static const double fit_start_us = 1.01;
static const double guess_late_start_us = 0.15; /* if the next kernel cannot start beside it */
static const double fit_block_us = 0.0013;      /* to launch one */
static const double fit_first_block_us = 0.416;
static const double fit_block = 66.5; /* these three are of each warp */
static const double fit_portion = 34.4;
static const double fit_round = 15.5;
static const double fit_product = 0.466;
static const double fit_mma = 10.2;
static const double fit_load = 0.711;
static const double fit_conversion = 0.399;
static const double fit_result = 1.5;
static const double fit_store = 1.63;
static const double fit_packed_piece = 3.64;
static const double fit_padded_piece = 21;
static const double guess_line_piece = 30;
static const double guess_element = 5;
static const double fit_access_cycles = 0.302; /* of shared memory, besides its wavefronts */
static const double fit_wavefront_cycles = 0.588;
static const double fit_moved_wavefront_cycles = 0.918;
static const double fit_l2_byte_cycles = 0.0504;
static const double fit_lone_warp_cycles = 2.91; /* for each of its instructions */
static const double fit_latency_cycles = 949;
static const double fit_memory_cost = 0.915;
static const double fit_ring_memory_cost = 0.932; /* since the device cannot balance such blocks */
static const double fit_memory_start_us = 1.12;
static const double fit_lone_block = 0.137; /* of memory's time, if it loads alone */
static const double fit_ragged_bytes = 101; /* for a portion of D that ends inside a sector */
static const double fit_work_sharpness = 2.28;
static const double fit_sharpness = 6.11;

/* What one portion takes. */
struct load {
    double instructions, shared_cycles; /* of a warp that multiplies, for one patch */
    double moves, moved_cycles, bytes;  /* of all warps together */
};

static double piece_instructions(const struct tiling *t, const struct tiny_room *room)
{
    if (room->moves_by_elements)
        return guess_line_piece + guess_element * WIDE_BYTES / room->element_bytes;
    return room->is_packed                ? fit_packed_piece
           : t->patch.long_size == SIZE_K ? guess_line_piece
                                          : fit_padded_piece;
}

static struct load load_of(const struct multiply *multiply, const struct tiling *t,
                           const struct tiny_layout *layout, double depth)
{
    const bool by_mma = t->patch.by_mma;
    const double own_k = ceil(depth / (by_mma ? 4 : t->patch.slices));
    const double sums = t->patch.rows * t->patch.columns;
    const double elements[] = {own_k * t->patch.rows, own_k * t->patch.columns / (by_mma ? 2 : 1),
                               sums, sums};
    const int bytes = layout->rooms[TINY_A].element_bytes;
    struct load load = {.instructions = fit_round};
    load.instructions += by_mma ? ceil(own_k / 4) * ceil(sums / 4) * fit_mma
                                : own_k * sums * (bytes == 8 ? 2 : 1) * fit_product;
    for (int i = 0; i < TINY_MATRICES; i++) {
        const struct tiny_room *room = &layout->rooms[i];
        if (!room->element_bytes)
            continue;
        const double accesses = elements[i] / room->width;
        load.instructions += i >= TINY_C ? accesses * fit_store + elements[i] * fit_result
                                         : accesses * fit_load + (bytes == 2 && !by_mma) *
                                                                     elements[i] * fit_conversion;
        load.shared_cycles +=
            accesses * (fit_access_cycles + room->wavefronts * fit_wavefront_cycles);

        const bool stays =
            i == TINY_B && t->patch.long_size == SIZE_M && multiply->problem.batch == 1;
        const double share = i == TINY_B ? !stays : (double)layout->likely_rows / t->tile_m;
        const double moved = share * t->patch.items * room->lines * room->length;
        load.bytes += moved * room->element_bytes;
        load.moves +=
            moved * room->element_bytes / WIDE_BYTES / LANES * piece_instructions(t, room);
        load.moved_cycles += moved * fmax(room->element_bytes, room->moves_by_elements ? 4 : 0) /
                             WAVEFRONT_BYTES * fit_moved_wavefront_cycles;
    }
    return load;
}

double tiny_portions_each(const struct multiply *multiply, const struct tiling *t)
{
    const double portions = ceil(multiply_tiles(multiply, t->tile_m, t->tile_n) / t->patch.items);
    return ceil(portions / multiply->multiprocessors);
}

static double memory_us(const struct multiply *multiply, const struct tiling *t,
                        const struct tiny_layout *layout)
{
    const struct tiny_room *d = &layout->rooms[TINY_D];
    const int rows = layout->fixes[SIZE_M] || t->patch.long_size == SIZE_M ? t->tile_m : 1;
    const bool is_ragged = t->patch.items * rows * t->tile_n * d->element_bytes % SECTOR_BYTES;
    const double portions = tiny_portions_each(multiply, t) * multiply->multiprocessors;
    const double cost = (t->stages > 1 ? fit_ring_memory_cost : fit_memory_cost) +
                        fit_lone_block / (t->residents * t->stages);
    return fit_memory_start_us + multiply_memory_us(multiply, cost, cost) +
           is_ragged * portions * fit_ragged_bytes / multiply->device->target.memory_bytes_per_us;
}

double tiny_estimate_us(const struct multiply *multiply, const struct tiling *t)
{
    const struct problem *p = &multiply->problem;
    const struct tiny_layout layout = tiny_lay_out(multiply, t);
    const double k = (double)multiply_split_k(multiply), steps = ceil(k / t->tile_k);
    const struct load load = load_of(multiply, t, &layout, fmin(k, t->tile_k));
    const double each = tiny_portions_each(multiply, t);
    const double blocks = fmin(each, p->max_multiprocessors ? 1 : tiny_blocks_each(t));
    const double turns = ceil(each / (p->max_multiprocessors ? 1 : t->residents));

    /* A warp's patches, in all and at worst. */
    const int patches = tiny_patches(t, layout.likely_rows), layers = LANES * t->warps_m / patches;
    const int items = t->patch.items * t->patch.slices, full_rounds = items / layers;
    const double busy = full_rounds * ceil((double)layers * patches / LANES) +
                        ceil((double)(items % layers) * patches / LANES);
    const double rounds = ceil((double)items / layers);

    /* Slices are added up at each tile's end, when the ring is empty. */
    const double adding =
        ceil(log2(t->patch.slices)) * (3.0 * t->patch.rows * t->patch.columns + 20);
    const double issued =
        each * steps * (busy * load.instructions + load.moves + t->warps_m * fit_portion) +
        blocks * t->warps_m * fit_block;
    const double alone =
        (rounds * load.instructions + load.moves / t->warps_m + fit_portion) * fit_lone_warp_cycles;
    const double waiting =
        alone + (turns * steps - 1) * fmax(alone, (alone + fit_latency_cycles) / t->stages) +
        (p->k > t->tile_k ? (turns - 1) * fit_latency_cycles : 0) +
        turns * adding * fit_lone_warp_cycles;
    const double cycles[] = {
        issued / SCHEDULERS,
        each * steps * (busy * load.shared_cycles + load.moved_cycles),
        each * steps * load.bytes * fit_l2_byte_cycles,
        waiting,
    };
    const double times[] = {
        fit_start_us + (t->residents < 2 * each) * guess_late_start_us +
            soft_maximum(cycles, COUNT_OF(cycles), fit_work_sharpness) /
                multiply->device->target.cycles_per_us,
        fit_first_block_us + blocks * multiply->multiprocessors * fit_block_us,
        memory_us(multiply, t, &layout),
    };
    return soft_maximum(times, COUNT_OF(times), fit_sharpness);
}
