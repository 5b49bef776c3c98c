/* What the files of the tiny family share. templates/tiny/ has drawings. */
#ifndef JIT_KERNELS_FAMILIES_TINY_H
#define JIT_KERNELS_FAMILIES_TINY_H

#include "jit/kernels/families/family.h"

enum { TINY_A, TINY_B, TINY_C, TINY_D, TINY_MATRICES };

/* A matrix's place in shared memory. Sizes are in elements, unless the name says otherwise. */
struct tiny_room {
    int element_bytes; /* 0 if it does not pass through */
    int start_bytes;
    int lines, length, pitch, item_stride;
    bool is_packed; /* so that the kernel takes its strides from its sizes */
    bool moves_by_elements;
    int run; /* every line starts on a multiple of so many */
    /* A thread reads or writes `width` at a time, which takes a warp so many `wavefronts`. */
    int width, wavefronts;
};

struct tiny_layout {
    bool fixes[SIZE_BATCH]; /* is that size compiled in? */
    int likely_rows;        /* of a tile, which are fewer than it has room for if M varies */
    int run_m, run_n, depth;
    struct tiny_room rooms[TINY_MATRICES];
    int stage_bytes, shared_bytes;
};

/* The most blocks in the grid, for each multiprocessor. Those that have no ring to keep full are
 * many, so that the device balances them. */
static inline int tiny_blocks_each(const struct tiling *tiling)
{
    return tiling->residents * (tiling->stages == 1 ? 16 : 1);
}

/* ---- In tiny_layout.c ---- */

struct tiny_layout tiny_lay_out(const struct multiply *multiply, const struct tiling *tiling);

/* How many patches cover so many rows of one item. */
int tiny_patches(const struct tiling *tiling, int rows);

/* ---- In tiny_cost.c ---- */

/* Of the busiest multiprocessor. */
double tiny_portions_each(const struct multiply *multiply, const struct tiling *tiling);

double tiny_estimate_us(const struct multiply *multiply, const struct tiling *tiling);

#endif
