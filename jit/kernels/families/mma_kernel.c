/* The kernel of the mma family and its kin: which tilings there are, and how each is compiled. */
#include "jit/kernels/families/mma.h"

#include "jit/base/util.h"

enum {
    LINE_BYTES = 128, /* of K, that a warp takes in a step; or half of that */
    MAX_REGISTERS = 256,
    MAX_RESIDENTS = 4,
};

/* Each is a tile's rows and columns, and its warps down, across and along K. */
static const struct form {
    int rows, columns, down, across, along;
} forms[] = {
    /* Large products. Warps of 64 by 64 read shared memory least. */
    {128, 256, 2, 4, 1},
    {256, 128, 4, 2, 1},
    {128, 224, 2, 4, 1},
    {128, 192, 2, 4, 1},
    {128, 128, 2, 2, 1},
    {128, 128, 2, 2, 2},
    {128, 128, 2, 4, 1},
    {128, 128, 4, 2, 1},
    /* Few tiles. */
    {128, 96, 2, 2, 1},
    {128, 64, 2, 2, 1},
    {128, 64, 2, 2, 2},
    {128, 64, 2, 1, 2},
    {128, 64, 4, 1, 1},
    {128, 64, 4, 2, 1},
    {64, 128, 2, 2, 1},
    {64, 64, 2, 2, 1},
    {64, 64, 2, 2, 2},
    {64, 64, 1, 2, 2},
    {64, 48, 2, 1, 2},
    /* Few columns, which swapping makes of few rows. */
    {128, 32, 4, 1, 1},
    {128, 16, 4, 1, 1},
    {128, 8, 4, 1, 1},
    {64, 32, 4, 1, 1},
    {64, 16, 4, 1, 1},
    {64, 8, 4, 1, 1},
    /* The same, with enough tiles to fill the device unsplit. */
    {64, 32, 2, 1, 4},
    {64, 16, 2, 1, 4},
    {64, 8, 2, 1, 4},
    {48, 64, 1, 2, 4},
    {48, 32, 1, 1, 4},
    {48, 16, 1, 1, 4},
    {48, 8, 1, 1, 4},
    {32, 64, 1, 2, 2},
    {32, 32, 1, 1, 4},
    {32, 16, 2, 1, 4},
    {32, 8, 2, 1, 4},
    {16, 32, 1, 1, 4},
    {16, 16, 1, 1, 4},
    {16, 8, 1, 1, 4},
};

/* Lines are swizzled, which takes a power of two of pieces; and a warp must not straddle scales. */
static bool can_be_laid_out(const struct mma_hardware *hardware, struct factor side)
{
    const bool is_power_of_two = side.tile == power_of_two_at_most(side.tile);
    const bool has_a_piece = side.tile * dtype_bits(side.matrix->dtype) >= 8 * WIDE_BYTES;
    return side.tile / side.warps % hardware->band == 0 &&
           (side.k_major || (is_power_of_two && has_a_piece)) &&
           (side.scale->block <= 1 || is_power_of_two);
}

static int side_registers(const struct mma_hardware *hardware, const struct problem *p,
                          const struct tiling *t, struct factor side)
{
    const int bands = side.tile / side.warps / hardware->band,
              bits = dtype_bits(side.matrix->dtype);
    const int copies = (int)divide_up((int64_t)side.tile * t->tile_k * bits / 8 / WIDE_BYTES,
                                      hardware->lanes * tiling_warps(t));
    const int fragments = 2 * bands * hardware->lane_words;
    const bool gathers = !side.k_major && !(bits == 16 && hardware->transposes_halves);
    const int per_copy = t->by_tma                  ? 0
                         : side.matrix->unaligned   ? 14
                         : hardware->has_async_copy ? 2
                                                    : 9;
    const int groups = side.scale->block_k % 32 ? 4 : side.scale->block_k % 64 ? 2 : 1;
    const int per_group = 2 * ((side.scale->block_k > 0) + (p->zero.dtype != JIT_GEMM_NONE));
    const int scales = dtype_is_integer(side.matrix->dtype) && !problem_is_8_bit(p)
                           ? bands * (bits / 2 + 2 + groups * per_group)
                           : bands * hardware->scale_registers *
                                 (side.scale->block == 1 && side.scale->block_k > 0);
    if (problem_is_fp4(p)) { /* two steps' scales, and two slices' */
        const int sets = (int)divide_up(bands, hardware->band == 8 ? 4 : 1);
        return fragments + copies * per_copy + sets * (4 + 128 / (int)p->scale_a.block_k) + 8;
    }
    const int zeros = p->zero.dtype && problem_is_8_bit(p) && bits == 4 ? 6 * bands : 0;
    /* Plain weights are read a pair at a time, each from its own address. */
    const bool is_plain = bits == 8 && side.matrix->layout != JIT_GEMM_INTERLEAVED_1;
    const int addresses = is_plain && groups > 1 && p->zero.dtype ? 4 * bands : 0;
    return fragments + gathers * fragments * 16 / bits + zeros + addresses +
           copies * (per_copy + 2 * side.is_gathered) + scales;
}

int mma_registers(const struct multiply *multiply, const struct tiling *t)
{
    const struct mma_hardware *hardware = multiply->family->hardware;
    const struct problem *p = &multiply->problem;
    const struct factor a = factor_of(p, t, true), b = factor_of(p, t, false);
    const int rows = a.tile / a.warps, columns = b.tile / b.warps;
    const int accumulators = rows * columns / hardware->lanes * (problem_promotes(p) ? 2 : 1);
    const int in_main_loop = side_registers(hardware, p, t, a) + side_registers(hardware, p, t, b);
    const int widened = mma_widens(multiply) ? 24 + (rows + columns) / 2 : 0;
    const int dequantising = problem_converts_a(p) && (a.scale->block_k || hardware->is_amd)
                                 ? 16 + rows / (p->zero.dtype == JIT_GEMM_F32 ? 1 : 2)
                                 : 0;
    const int slices = mma_line_bytes(p, t) / t->warps_k / hardware->slice_bytes;
    const int addresses = problem_converts_a(p) ? 0 : (slices - 2) * hardware->slice_registers;
    const int third_slice = mma_pairs_slices(multiply) ? (rows + columns) / 4 : 0;
    const int least = t->by_tma ? 32 : 64; /* for the epilogue */
    return accumulators + 30 + (int)max64(in_main_loop, least) + widened + third_slice +
           dequantising + addresses;
}

/* As in store.cuh, a row of fragments from each warp must pass through the ring on its way to D. */
static bool ring_holds_sums(const struct mma_hardware *hardware, const struct problem *p,
                            const struct tiling *t)
{
    const int rows = 16 * t->warps_m, padding = hardware->band == 8 ? 8 : 4;
    const int sums =
        p->d.layout == JIT_GEMM_ROW_MAJOR ? rows * (t->tile_n + padding) : t->tile_n * (rows + 4);
    return t->warps_k * sums * (int)sizeof(float) <= t->stages * mma_stage_bytes(p, t);
}

/* Offers the deepest ring for each number of residents, and says whether there was any. */
static bool offer_rings(const struct multiply *multiply, struct tiling t, tiling_visitor offer,
                        void *user)
{
    const struct mma_hardware *hardware = multiply->family->hardware;
    const struct problem *p = &multiply->problem;
    const int registers = (int)round_up(mma_registers(multiply, &t), 8);
    const int fewest = hardware->has_async_copy ? 3 : 2;
    const int most = !hardware->has_async_copy ? 2 : t.tile_m * t.tile_n > 64 * 64 ? 5 : 8;
    const int reserved = hardware->has_async_copy ? RESERVED_SHARED_BYTES : 0;
    const int shared = multiply->device->target.shared_bytes + reserved;
    int offered_stages = 0;
    for (t.residents = MAX_RESIDENTS; t.residents > 0; t.residents--) {
        const int threads = t.residents * tiling_warps(&t) * hardware->lanes;
        t.stages = (int)min64((shared / t.residents - reserved) / mma_stage_bytes(p, &t), most);
        if (registers <= min64(MAX_REGISTERS, hardware->registers / threads) &&
            t.stages >= fewest && t.stages > offered_stages && ring_holds_sums(hardware, p, &t)) {
            offer(&t, user);
            offered_stages = t.stages;
        }
    }
    return offered_stages > 0;
}

/* Is a tile of this size no more than the problem can fill by half, unless it is the smallest? */
static bool is_snug(int64_t size, int tile, int smallest)
{
    return tile <= smallest || size > tile / 2;
}

/* Would the same tile do the same work, with A and B changing places, and store along D's rows? */
static bool is_better_swapped(const struct problem *p, const struct form *form)
{
    if (p->d.layout == JIT_GEMM_ROW_MAJOR || problem_converts_a(p) || problem_is_fp4(p))
        return false;
    for (const struct form *other = forms; other < forms + COUNT_OF(forms); other++)
        if (other->rows == form->columns && other->columns == form->rows)
            return true;
    return false;
}

static bool suits(const struct mma_hardware *hardware, const struct problem *p,
                  const struct tiling *t)
{
    const bool may_part_k = !p->batch_invariant && p->k > t->tile_k / 2;
    return (t->warps_k == 1 || may_part_k) && is_snug(p->m, t->tile_m, t->warps_k > 1 ? 16 : 64) &&
           is_snug(p->n, t->tile_n, 16) && can_be_laid_out(hardware, factor_of(p, t, true)) &&
           can_be_laid_out(hardware, factor_of(p, t, false));
}

bool mma_can_take(const struct problem *p)
{
    /* Steps, and warps, must not straddle the blocks of scales, as those of a group might. */
    const bool straddles = p->ragged == JIT_GEMM_RAGGED_K   ? problem_is_quantised(p)
                           : p->ragged == JIT_GEMM_RAGGED_M ? p->scale_a.block > 1
                                                            : p->ragged && p->scale_b.block > 1;
    return !straddles && problem_fits_32_bits(p);
}

/* Weights take the instruction's A, whose side is the longer if it has one. */
bool mma_takes_halves(const struct problem *p)
{
    return mma_can_take(p) && dtype_bits(p->b.dtype) == 16 &&
           (!dtype_is_integer(p->a.dtype) || problem_a_is_k_major(p));
}

typedef bool ring_offerer(const struct multiply *multiply, struct tiling tiling,
                          tiling_visitor offer, void *user);

/* Shallower steps make room for a large tile, or for a second block. */
static void offer_depths(const struct multiply *multiply, struct tiling t, ring_offerer *rings,
                         tiling_visitor offer, void *user)
{
    const bool fits = rings(multiply, t, offer, user);
    t.tile_k /= 2;
    if (!problem_is_quantised(&multiply->problem) &&
        LINE_BYTES / 2 >= 2 * multiply->family->hardware->slice_bytes &&
        (!fits || t.warps_k > 1 || t.tile_m * t.tile_n == 128 * 128))
        rings(multiply, t, offer, user);
}

void mma_propose(const struct multiply *multiply, tiling_visitor offer, void *user)
{
    const struct mma_hardware *hardware = multiply->family->hardware;
    const struct problem even = problem_evened(&multiply->problem), *p = &even;
    const int depth = 8 * LINE_BYTES / dtype_bits(p->b.dtype);
    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        const struct tiling t = {.tile_m = form->rows,
                                 .tile_n = form->columns,
                                 .tile_k = depth * form->along,
                                 .warps_m = form->down,
                                 .warps_n = form->across,
                                 .warps_k = form->along};
        if (!suits(hardware, p, &t) || is_better_swapped(p, form))
            continue;
        offer_depths(multiply, t, offer_rings, offer, user);
        if (mma_tma_serves(multiply))
            offer_depths(multiply, t, mma_tma_offer, offer, user);
    }
}

void mma_describe(const struct tiling *t, char *text, size_t size)
{
    tiling_describe(t, text, size);
    char cluster[16] = "";
    if (t->cluster_k > 1)
        snprintf(cluster, sizeof cluster, " cluster1x1x%d", t->cluster_k % 10);
    if (t->by_tma)
        snprintf(text + strlen(text), size - strlen(text), " tma%s", cluster);
}

static void instantiate_copies(const struct multiply *multiply, const struct tiling *t,
                               struct plan_builder *builder, struct step *step,
                               struct source *source)
{
    const struct problem *p = &multiply->problem;
    const struct mma_hardware *hardware = multiply->family->hardware;
    const int shared_bytes = t->stages * mma_stage_bytes(p, t);
    step->threads = hardware->lanes * tiling_warps(t);
    /* HIP alone lets static shared memory be all that there is. */
    step->shared_bytes =
        hardware->is_amd && !(multiply->device->target.features & FEATURE_EMULATION) ? 0
                                                                                     : shared_bytes;
    /* Far more blocks than fit at once, so that the device balances them. But with groups, each
     * block has the offsets to walk, and most might find nothing to do. */
    step->blocks = plan_grid(builder, step_tiles_in_32_bits(builder, step, t->tile_m, t->tile_n),
                             p->ragged || mma_overlaps_tiles(multiply, t) ? t->residents : 1024);

    source_constant(source, "SHARED_BYTES", shared_bytes);
    source_constant(source, "GROUP_LANES", hardware->is_amd ? 1 : 32);
    source_constant(source, "A_WHOLE",
                    promise_whole_pieces(p, t, factor_of(p, t, true), step->arguments.m, builder));
    source_constant(source, "B_WHOLE",
                    promise_whole_pieces(p, t, factor_of(p, t, false), step->arguments.n, builder));
    source_append(source, "#define OVERLAPS_TILES %d\n", mma_overlaps_tiles(multiply, t));
    source_append(source, "#define HAS_ASYNC_COPY %d\n", hardware->has_async_copy);
}

/* The host emulates that in the kernel with TMA, and the other way in the other kernel. */
static bool has_e2m1_cvt(const struct multiply *multiply, const struct tiling *t)
{
    const unsigned features = multiply->device->target.features;
    return multiply->family == &cdna4_family ||
           (multiply->family == &mma_family &&
            (features & FEATURE_EMULATION ? t->by_tma : features & FEATURE_MMA_FP4));
}

void mma_instantiate(const struct multiply *multiply, const struct tiling *t,
                     struct plan_builder *builder, struct step *step, struct source *source)
{
    const struct problem *p = &multiply->problem;
    const struct mma_hardware *hardware = multiply->family->hardware;
    (t->by_tma ? mma_tma_instantiate : instantiate_copies)(multiply, t, builder, step, source);
    source_constant(source, "BY_TMA", t->by_tma);
    source_constant(source, "A_BYTES", mma_a_bytes(p, t));
    source_constant(source, "STAGE_BYTES", mma_stage_bytes(p, t));
    source_constant(source, "WAVE_SIZE", hardware->lanes);
    source_constant(source, "SLICE_BYTES", hardware->slice_bytes);
    source_constant(source, "BAND", hardware->band);
    source_constant(source, "LANE_WORDS", hardware->lane_words);
    if (has_e2m1_cvt(multiply, t))
        source_append(source, "#define HAS_E2M1_CVT\n");
    source_append(source, "#define PAIRS_SLICES %d\n", mma_pairs_slices(multiply));
    source_append(source, "#define HAS_WEIGHTS %d\n",
                  problem_converts_a(p) && !problem_is_8_bit(p));
    source_append(source, "#define HAS_NIBBLES %d\n", problem_converts_a(p) && problem_is_8_bit(p));
}
