/* Tensor maps, for the kernels that load by TMA. */
#ifndef JIT_KERNELS_FAMILIES_MAPS_H
#define JIT_KERNELS_FAMILIES_MAPS_H

#include "jit/kernels/families/family.h"

/* `items` matrices of `lines` by `length`. A broadcast one is mapped once, and a 4-bit one as
 * bytes. The caller gives it a box. */
struct map_binding map_of(struct plan_builder *builder, int bits, struct operand_binding at,
                          term_id length, term_id lines, term_id items);

/* Might the last tile of A (or B) be short of lines that TMA would fetch? A group's last tile reads
 * on into the next group instead. */
bool may_end_short(const struct problem *problem, struct factor factor);

/* Repeats the step's last map, with a box of the lines that the last tile has, or a share of them.
 */
void map_short_tile(struct plan_builder *builder, struct step *step, term_id width, int tile,
                    int sharers);

/* Writes A_REVISITED and B_REVISITED: must L2 keep the operand, even if one block alone reads it?
 */
void write_revisited(const struct multiply *multiply, const struct tiling *tiling,
                     struct source *source);

#endif
