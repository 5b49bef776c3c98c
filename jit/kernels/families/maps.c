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

/* Do the operand's lines or boxes end inside cache lines? Those are read again by a later step, or
 * by another block. */
static bool straddles(const struct problem *p, struct factor f)
{
    const int64_t in_cache_line = 8 * 128 / dtype_bits(f.matrix->dtype);
    const int64_t length = f.k_major ? p->k : f.width;
    return length > in_cache_line && (problem_varies(p, f.k_major ? SIZE_K : f.across) ||
                                      (length | (f.k_major ? 0 : f.tile)) % in_cache_line != 0);
}

/* Only where much is written does L2 give up such a line before its second reading. An operand with
 * several readers is kept anyway, and saying so would only make another kernel to store. */
static bool is_revisited(const struct multiply *multiply, const struct tiling *t, bool is_a)
{
    const struct problem even = problem_evened(&multiply->problem);
    const struct factor other = factor_of(&even, t, !is_a);
    const int64_t least =
        problem_varies(&even, other.across) ? bucket_bottom(other.width) : other.width;
    const bool may_have_one_reader =
        least <= other.tile * max64(is_a ? t->cluster_n : t->cluster_m, 1);
    return may_have_one_reader && !multiply_mostly_reads(multiply) &&
           straddles(&multiply->problem, factor_of(&multiply->problem, t, is_a));
}

void write_revisited(const struct multiply *multiply, const struct tiling *t, struct source *source)
{
    source_constant(source, "A_REVISITED", is_revisited(multiply, t, true));
    source_constant(source, "B_REVISITED", is_revisited(multiply, t, false));
}
