/* Which epilogues and tiles suit templates/wgmma/program.cuh and folded.cuh, and the first's cost.
 */
#include "jit/kernels/families/wgmma.h"

enum { STRIP_COLUMNS = 32, RUN = 8, MOST_ACCUMULATORS = 128 };

static const jit_gemm_epilogue *program_of(const struct problem *p)
{
    return &problem_epilogue(p)->program;
}

/* The order of a reduction follows the tile, which a batch-invariant product must not. */
bool wgmma_serves_program(const struct problem *p)
{
    const jit_gemm_epilogue *program = program_of(p);
    const bool stores_halves = tree_result(&program->tree, TO_D0);
    return !p->swapped && p->ragged != JIT_GEMM_RAGGED_N && program->block_maxima <= 1 &&
           !(program->reductions && (p->ragged || p->batch_invariant)) &&
           !(stores_halves && program->tree.pair % RUN != 0);
}

/* Only TMA's boxes and the vectors know of the two places that a tile's halves come from. */
bool wgmma_serves_folding(const struct problem *p)
{
    return p->swapped && p->ragged != JIT_GEMM_RAGGED_M && !p->a.unaligned && !p->b.unaligned &&
           !wgmma_converts(p) && !p->scale_a.block_k && !p->scale_b.block_k;
}

bool wgmma_tile_suits_folding(const struct problem *p, const struct tiling *t)
{
    return t->tile_m == 2 * 16 * t->warps_m && program_of(p)->tree.pair % (t->tile_m / 2) == 0;
}

bool wgmma_loads_halves_apart(const struct problem *p, const struct tiling *t)
{
    if (problem_folds_pairs(p))
        return true;
    const int64_t pair = problem_runs_in_strips(p) ? program_of(p)->tree.pair : 0;
    return pair && t->tile_n % (2 * pair) != 0;
}

static bool tile_has_whole_pairs(const struct problem *p, const struct tiling *t)
{
    const int64_t pair = program_of(p)->tree.pair;
    if (!wgmma_loads_halves_apart(p, t))
        return pair == 1 || pair % RUN == 0;
    /* Only TMA's boxes and the vectors know of the two places. */
    return pair % (t->tile_n / 2) == 0 && !p->b.unaligned && !problem_has_matrix_beside_d(p) &&
           !p->scale_b.block_k && (problem_b_is_k_major(p) || t->tile_n % 128 == 0);
}

bool wgmma_tile_suits_program(const struct problem *p, const struct tiling *t)
{
    const struct tree *tree = &program_of(p)->tree;
    const int64_t width = epilogue_width(program_of(p), t->tile_n);
    for (const struct node *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
        if (node->kind == NODE_BLOCK_MAX && width % tree_run(tree, node) != 0)
            return false;
    return width % STRIP_COLUMNS == 0 && tile_has_whole_pairs(p, t) && wgmma_consumers(t) < 3 &&
           t->tile_m * t->tile_n / (32 * t->warps_m) <= MOST_ACCUMULATORS;
}

/* These are guesses, which have not been fitted to a card. */
static const double STRIP_CYCLES = 100, INPUT_CYCLES = 100, OPERATION_CYCLES = 2.5 / 128;
static const double STORED_BYTE_CYCLES = 1.0 / 32;

double wgmma_program_cycles(const struct problem *p, const struct tiling *t)
{
    const jit_gemm_epilogue *program = program_of(p);
    const struct epilogue_traffic traffic = epilogue_traffic(p);
    const double width = (double)epilogue_width(program, t->tile_n);
    const double strips = width / STRIP_COLUMNS * t->tile_m / (16 * t->warps_m);
    return (1 + program->block_maxima) *
               (strips * (STRIP_CYCLES + (traffic.read > 0) * INPUT_CYCLES) +
                t->tile_m * width * (program->operations + 2) * OPERATION_CYCLES) +
           t->tile_m * width * traffic.written * STORED_BYTE_CYCLES;
}
