#include "jit/kernels/families/maps.h"

#include "jit/base/util.h"
#include "jit/problem/groups.h"

static term_id bytes_of(struct plan_builder *b, term_id elements, int bits)
{
    return bits < 8 ? term_with(b, OP_DIVIDE_UP, elements, 8 / bits)
                    : term_with(b, OP_MULTIPLY, elements, bits / 8);
}

struct map_binding map_of(struct plan_builder *b, int bits, struct operand_binding at,
                          term_id length, term_id lines, term_id items)
{
    const term_id moves = term_with(b, OP_MIN, at.batch_stride, 1);
    return (struct map_binding){
        .element = bits == 32   ? MAP_32_BIT
                   : bits == 16 ? MAP_16_BIT
                                : MAP_8_BIT,
        .address = at.address,
        .extents = {bits < 8 ? bytes_of(b, length, bits) : length, lines,
                    term_with(b, OP_MAX, term_of(b, OP_MULTIPLY, items, moves), 1)},
        .stride_bytes = {bytes_of(b, at.ld, bits),
                         term_with(b, OP_MAX, bytes_of(b, at.batch_stride, bits), WIDE_BYTES)},
    };
}

bool may_end_short(const struct problem *p, struct factor f)
{
    const unsigned spans = f.across == SIZE_M ? SPANS_M : SPANS_N;
    return f.k_major && !f.matrix->unaligned && !f.is_gathered && !spans_ragged(spans, p) &&
           (problem_varies(p, f.across) || f.width % f.tile != 0);
}

void map_short_tile(struct plan_builder *b, struct step *step, term_id width, int tile, int sharers)
{
    const term_id missing = term_of(b, OP_SUBTRACT, term_round_up(b, width, tile), width);
    struct map_binding *last = &step->maps[step->map_count++];
    *last = last[-1];
    last->box[1] = term_with(b, OP_DIVIDE_UP,
                             term_of(b, OP_SUBTRACT, term_constant(b, tile), missing), sharers);
}

/* Where one line ends in the cache line in which the next begins, a tile's first step and its last
 * both read that. Fetching it twice costs little only if lines are long. */
static bool is_revisited(const struct problem *p, const struct tiling *t, struct factor f)
{
    enum { CACHE_LINE_BITS = 8 * 128, LONG_BITS = 8 * 4 * KIB };
    const int64_t bits = dtype_bits(f.matrix->dtype);
    return f.k_major && p->k > t->tile_k && p->k < LONG_BITS / bits &&
           (problem_varies(p, SIZE_K) || p->k * bits % CACHE_LINE_BITS != 0);
}

void write_revisited(const struct problem *p, const struct tiling *t, struct source *source)
{
    source_constant(source, "A_REVISITED", is_revisited(p, t, factor_of(p, t, true)));
    source_constant(source, "B_REVISITED", is_revisited(p, t, factor_of(p, t, false)));
}
