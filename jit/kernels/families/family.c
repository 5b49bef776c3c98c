#include "jit/kernels/families/family.h"

#include "jit/base/util.h"

#include <math.h>

void tiling_describe(const struct tiling *t, char *text, size_t size)
{
    snprintf(text, size, "%dx%dx%d warps%dx%dx%d stages%d", t->tile_m, t->tile_n, t->tile_k,
             t->warps_m, t->warps_n, t->warps_k, t->stages);
}

struct factor factor_of(const struct problem *p, const struct tiling *t, bool is_a)
{
    if (is_a)
        return (struct factor){&p->a,     &p->scale_a, problem_a_is_k_major(p), SIZE_M, p->m,
                               t->tile_m, t->warps_m,  problem_gathers(p, true)};
    return (struct factor){&p->b,     &p->scale_b, problem_b_is_k_major(p),  SIZE_N, p->n,
                           t->tile_n, t->warps_n,  problem_gathers(p, false)};
}

static double bytes_of(const struct matrix_class *matrix, int64_t rows, int64_t columns)
{
    return (double)rows * (double)columns * dtype_bits(matrix->dtype) / 8;
}

struct epilogue_traffic epilogue_traffic(const struct problem *p)
{
    const struct signature *signature = problem_epilogue(p);
    const jit_gemm_epilogue *program = &signature->program;
    const int64_t d_columns = max64(epilogue_d_columns(program, program->tree.pair ? 2 : 1), 0);
    struct epilogue_traffic traffic = {.written = (double)d_columns *
                                                  (p->d.dtype ? dtype_bytes(p->d.dtype) : 2)};
    for (int i = 0; i < program->tree.operand_count; i++)
        if (signature->kinds[i].form == JIT_GEMM_EACH_ELEMENT && signature->kinds[i].width == 0)
            *(epilogue_value_of(program, i) ? &traffic.written : &traffic.read) +=
                dtype_bytes(signature->kinds[i].dtype);
    return traffic;
}

double multiply_memory_us(const struct multiply *multiply, double read_cost, double write_cost)
{
    const struct problem even = problem_evened(&multiply->problem), *p = &even;
    double read = bytes_of(&p->a, p->m, p->k) + bytes_of(&p->b, p->k, p->n);
    double results = bytes_of(&p->c, p->m, p->n) + bytes_of(&p->d, p->m, p->n);
    results /= problem_folds_pairs(p) ? 2 : 1;
    if (problem_runs_in_strips(p)) {
        const double elements =
            (double)p->m * (double)epilogue_width(&problem_epilogue(p)->program, p->n);
        read += elements * epilogue_traffic(p).read;
        results += elements * epilogue_traffic(p).written;
    }
    /* Partial sums mostly stay in L2. */
    const double weight = multiply->splits > 1 ? 0.5 * multiply->splits : 1;
    return (double)p->batch * (read_cost * read + write_cost * weight * results) /
           multiply->device->target.memory_bytes_per_us;
}

double soft_maximum(const double *times, int count, double sharpness)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += pow(times[i], sharpness);
    return pow(sum, 1 / sharpness);
}

int64_t multiply_split_k(const struct multiply *multiply)
{
    const int64_t k = problem_evened(&multiply->problem).k;
    return min64(k, round_up(divide_up(k, multiply->splits), SPLIT_K_MULTIPLE));
}

/* A cluster must sit within one group of 16 to 18 multiprocessors, which leaves some over. */
double multiply_usable_multiprocessors(const struct multiply *multiply, int cluster)
{
    if (cluster <= 2)
        return multiply->multiprocessors;
    const double placed = (16 - 16 % cluster) / 17.6 * multiply->device->multiprocessors;
    return fmin(multiply->multiprocessors, placed + 0.5);
}

/* Each group that is not empty has a tile, and on average leaves half of its last one unused. */
static double likely_tiles_along(int64_t size, int64_t groups, int tile)
{
    const double busy = (double)min64(size, groups);
    return groups > 1 ? fmax(busy, (double)size / tile + busy / 2) : (double)divide_up(size, tile);
}

double multiply_tiles(const struct multiply *multiply, int tile_m, int tile_n)
{
    const struct problem *p = &multiply->problem;
    if (p->ragged == JIT_GEMM_RAGGED_M)
        return likely_tiles_along(p->m, p->batch, tile_m) * (double)divide_up(p->n, tile_n);
    if (p->ragged == JIT_GEMM_RAGGED_N)
        return (double)divide_up(p->m, tile_m) * likely_tiles_along(p->n, p->batch, tile_n);
    return (double)divide_up(p->m, tile_m) * (double)divide_up(p->n, tile_n) * (double)p->batch *
           multiply->splits;
}

/* At worst, every group that can have an element has just one in its last tile. */
static term_id most_tiles_along(struct plan_builder *builder, term_id size, term_id groups,
                                int tile)
{
    const term_id unused =
        term_with(builder, OP_MULTIPLY, term_of(builder, OP_MIN, size, groups), tile - 1);
    return term_with(builder, OP_DIVIDE, term_of(builder, OP_ADD, size, unused), tile);
}

term_id step_tiles(struct plan_builder *builder, const struct step *step, int tile_m, int tile_n)
{
    const struct bindings *args = &step->arguments;
    const term_id down = term_with(builder, OP_DIVIDE_UP, args->m, tile_m);
    const term_id across = term_with(builder, OP_DIVIDE_UP, args->n, tile_n);
    if (builder->ragged == JIT_GEMM_RAGGED_M)
        return term_of(builder, OP_MULTIPLY,
                       most_tiles_along(builder, args->m, args->batch, tile_m), across);
    if (builder->ragged == JIT_GEMM_RAGGED_N)
        return term_of(builder, OP_MULTIPLY, down,
                       most_tiles_along(builder, args->n, args->batch, tile_n));
    return term_of(builder, OP_MULTIPLY, term_of(builder, OP_MULTIPLY, down, across),
                   term_of(builder, OP_MULTIPLY, args->batch, args->splits));
}

term_id step_tiles_in_32_bits(struct plan_builder *builder, const struct step *step, int tile_m,
                              int tile_n)
{
    const struct bindings *args = &step->arguments;
    const term_id tiles = step_tiles(builder, step, tile_m, tile_n);
    const term_id longest =
        term_of(builder, OP_MAX, term_of(builder, OP_MAX, args->m, args->n), args->k);
    plan_require(builder, term_of(builder, OP_MAX, longest, tiles), 0, MAX_32_BIT_SIZE);
    return tiles;
}

bool problem_has_deep_k(const struct problem *problem)
{
    return problem->k > 16 * max64(max64(problem->m, problem->n), 64);
}

bool problem_fits_32_bits(const struct problem *problem)
{
    const struct problem bucket = problem_bucket(problem), p = problem_evened(&bucket);
    /* No tile is smaller than 16 by 8, and K is split only where tiles are few. */
    const double tiles = (double)divide_up(p.m, 8) * (double)divide_up(p.n, 8) * (double)p.batch;
    return max64(max64(p.m, p.n), p.k) <= MAX_32_BIT_SIZE && tiles <= MAX_32_BIT_SIZE;
}

bool promise_whole_pieces(const struct problem *p, const struct tiling *t, struct factor f,
                          term_id width, struct plan_builder *builder)
{
    if (f.matrix->layout == JIT_GEMM_INTERLEAVED_1)
        return true;
    /* A promise narrows the plan. Quantised tiles make one only if they have no registers to spare
     * for a short piece. */
    if (f.matrix->unaligned || dtype_bits(f.matrix->dtype) < 8 ||
        (problem_is_quantised(p) && t->tile_m * t->tile_n < 64 * 64 * t->warps_m * t->warps_n))
        return false;
    const int64_t piece = WIDE_BYTES / dtype_bytes(f.matrix->dtype);
    if (problem_varies(p, f.k_major ? SIZE_K : f.across) || (f.k_major ? p->k : f.width) % piece)
        return false;
    const term_id size = f.k_major ? builder->call.k : width;
    plan_require(builder, term_of(builder, OP_SUBTRACT, term_round_up(builder, size, piece), size),
                 0, 0);
    return true;
}
