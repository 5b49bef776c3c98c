/* Products with one long size and the others compiled in: tiny matrices in huge batches, and tall
 * or deep ones that are narrow. */
#include "jit/kernels/families/tiny.h"

#include "jit/base/util.h"

#include <math.h>
#include <stdio.h>

enum {
    WIDEST = 64,
    LONGEST_WHOLE = 128, /* the tuner shortens no size below this */
    FEWEST_ITEMS = 16,
    LEAST_LONG_SIZE = 2048,       /* of M or K, in all items */
    WARP_STEP_BYTES = 6 * KIB,    /* along K */
    PREFETCHED_BYTES = 104 * KIB, /* by a multiprocessor, while the kernel ahead ends */
    STATIC_SHARED_BYTES = 48 * KIB,
    SHARED_GRAIN_BYTES = 128,
    REGISTER_FILE = 65536,
    MOST_REGISTERS = 224,
    RESIDENT_THREADS = 1024,
    PATCHES_OFFERED = 4,
};

static bool serves(const struct problem *problem, const struct target *target)
{
    (void)target;
    return problem->a.dtype && !problem_is_quantised(problem) && problem_fits_32_bits(problem);
}

/* The host emulates cp.async for rings, and so tests both ways. */
static bool copies_async(const struct target *target, const struct tiling *t)
{
    return target->features & FEATURE_MMA || t->stages > 1 || t->patch.by_mma;
}

/* ---- Tilings ---- */

/* Loads that a thread waits for take some. */
static int registers_of(const struct multiply *multiply, const struct tiling *t,
                        const struct tiny_layout *layout)
{
    const struct problem *p = &multiply->problem;
    const int moving = !copies_async(&multiply->device->target, t) ? 64
                       : dtype_bytes(p->a.dtype) == 2 && problem_unaligned(p) && !t->patch.by_mma
                           ? 12
                           : 0;
    const int words = dtype_bytes(dtypes[p->d.dtype].accumulator) / 4;
    const int lines = t->patch.rows + t->patch.columns;
    const int depth = t->patch.by_mma ? 1 : (int)min64(layout->depth, 4);
    return 48 + moving + words * (t->patch.rows * t->patch.columns + lines * depth) +
           (p->bias.dtype ? words * lines : 0) + (p->epilogue ? 24 : 0);
}

/* The next kernel's blocks take any room that is left. Unless they all fit, some multiprocessors
 * then get more than their share, and end late. So a grid that runs at once must leave none. */
static bool must_leave_no_room(const struct multiply *multiply, const struct tiling *t)
{
    if (!(multiply->device->target.features & FEATURE_DEPENDENT_LAUNCH) ||
        t->patch.long_size == SIZE_K)
        return false;
    const double each = tiny_portions_each(multiply, t);
    return t->stages > 1 || (each <= t->residents && t->residents < 2 * each);
}

/* What a block asks for, which may be more than it uses. */
static int shared_bytes_taken(const struct multiply *multiply, const struct tiling *t, int used)
{
    const int all = multiply->device->target.shared_bytes + RESERVED_SHARED_BYTES;
    const int64_t too_much_for_another =
        round_up(all / (t->residents + 1) + 1, SHARED_GRAIN_BYTES) - RESERVED_SHARED_BYTES;
    return must_leave_no_room(multiply, t) ? (int)max64(used, too_much_for_another) : used;
}

/* Sets how many blocks share a multiprocessor. False if not even one fits. */
static bool settle_residents(const struct multiply *multiply, struct tiling *t)
{
    const struct target *target = &multiply->device->target;
    const struct tiny_layout layout = tiny_lay_out(multiply, t);
    const int registers = (int)round_up(registers_of(multiply, t, &layout), 8);
    const int threads = 32 * t->warps_m;
    t->residents = (int)min64(min64(RESIDENT_THREADS, REGISTER_FILE / registers) / threads,
                              (target->shared_bytes + RESERVED_SHARED_BYTES) /
                                  (layout.shared_bytes + RESERVED_SHARED_BYTES));
    if (must_leave_no_room(multiply, t))
        t->residents = (int)fmin(t->residents, tiny_portions_each(multiply, t));
    return t->residents > 0 && registers <= MOST_REGISTERS &&
           (copies_async(target, t) || layout.shared_bytes <= STATIC_SHARED_BYTES);
}

/* So many items, or a few less, that all multiprocessors get as many portions. */
static int even_share(const struct multiply *multiply, int items)
{
    const int64_t each = divide_up(multiply->problem.batch, multiply->multiprocessors);
    return (int)divide_up(each, divide_up(each, items));
}

/* Gives the threads that one item leaves over to the long size. Along the batch, each has so many
 * `rounds` of items in a portion. */
static bool stretch(const struct multiply *multiply, struct tiling *t, int rounds)
{
    const struct problem *p = &multiply->problem;
    const int bytes = dtype_bytes(p->a.dtype), piece = WIDE_BYTES / bytes;
    if (t->patch.long_size == SIZE_M)
        t->tile_m = t->patch.rows * (t->patch.by_mma ? 8 : 1);
    const int layers = 32 * t->warps_m / tiny_patches(t, t->tile_m);
    if (layers == 0)
        return false;
    if (t->patch.long_size == SIZE_BATCH) {
        const int items = t->patch.items = even_share(multiply, layers * rounds);
        if (!(multiply->device->target.features & FEATURE_MMA) && items >= 2 * piece)
            t->patch.items -= items % piece; /* since a span's ragged ends are slow there */
    } else if (t->patch.long_size == SIZE_M) {
        t->tile_m *= layers - layers % (8 / (int)min64(t->tile_m & -t->tile_m, 8));
    } else {
        const bool has_runs = problem_a_is_k_major(p) || problem_b_is_k_major(p);
        const int turn = layers * (has_runs ? piece : 1);
        const int wanted = t->warps_m * WARP_STEP_BYTES / bytes / (t->tile_m + t->tile_n);
        t->patch.slices = layers;
        t->tile_k = (int)max64((int64_t)turn * divide_up(wanted, turn) / 8 * 8, 8);
    }
    return t->tile_m > 0;
}

/* Is there no smaller patch that would need as few? */
static bool is_snug(int size, int own)
{
    return divide_up(size, divide_up(size, own)) == own;
}

struct ranked {
    struct tiling tiling;
    double us;
};

static void rank(struct ranked best[PATCHES_OFFERED], struct ranked other)
{
    for (int i = 0; i < PATCHES_OFFERED; i++)
        if (best[i].us == 0 || other.us < best[i].us) {
            const struct ranked displaced = best[i];
            best[i] = other;
            if ((other = displaced).us == 0)
                break;
        }
}

static int most_stages(const struct multiply *multiply)
{
    return target_runs(&multiply->device->target, FEATURE_MMA) ? 3 : 1;
}

/* In rings of every length. A ring that no block would go round is left out. */
static void offer_rings(const struct multiply *multiply, struct tiling t, tiling_visitor offer,
                        void *user)
{
    const double each = t.patch.long_size == SIZE_K ? INFINITY : tiny_portions_each(multiply, &t);
    for (t.stages = 1; t.stages <= most_stages(multiply); t.stages++)
        if (settle_residents(multiply, &t) && each > (t.stages - 1) * t.residents)
            offer(&t, user);
}

static void offer_rounds(const struct multiply *multiply, struct tiling form, tiling_visitor offer,
                         void *user)
{
    const int most_rounds = form.patch.long_size != SIZE_BATCH ? 1 : form.patch.by_mma ? 16 : 4;
    for (int rounds = 1, last = 0; rounds <= most_rounds; rounds *= 2) {
        struct tiling t = form;
        if (stretch(multiply, &t, rounds) && t.patch.items != last)
            offer_rings(multiply, t, offer, user);
        last = t.patch.items;
    }
}

/* The patches that the model likes best for this many threads. */
static void offer_patches(const struct multiply *multiply, struct tiling form, tiling_visitor offer,
                          void *user)
{
    static const int sides[] = {1, 2, 3, 4, 5, 6, 8, 12};
    const bool is_deep = form.patch.long_size == SIZE_K;
    struct multiply likely = *multiply;
    if (is_deep)
        likely.splits = (int)clamp64(2LL * multiply->multiprocessors / multiply->problem.batch, 1,
                                     multiply->problem.k / LONGEST_WHOLE + 1);
    struct ranked best[PATCHES_OFFERED] = {0};
    for (int i = 0; i < (COUNT_OF(sides) - 1) * COUNT_OF(sides); i++) {
        form.patch.rows = sides[i / COUNT_OF(sides)];
        form.patch.columns = sides[i % COUNT_OF(sides)];
        struct tiling t = form;
        t.stages = is_deep ? (int)min64(most_stages(multiply), 2) : 1;
        if ((t.patch.long_size == SIZE_M || is_snug(t.tile_m, t.patch.rows)) &&
            is_snug(t.tile_n, t.patch.columns) && stretch(multiply, &t, 1) &&
            settle_residents(multiply, &t))
            rank(best, (struct ranked){form, tiny_estimate_us(&likely, &t)});
    }
    for (int i = 0; i < PATCHES_OFFERED && best[i].us > 0; i++)
        offer_rounds(multiply, best[i].tiling, offer, user);
}

/* A warp takes all of an item's columns, and all of its rows or else 16 of them. */
static void offer_fragments(const struct multiply *multiply, struct tiling form,
                            tiling_visitor offer, void *user)
{
    const int whole = form.patch.long_size == SIZE_M ? 8 : (int)divide_up(form.tile_m, 8);
    form.patch.by_mma = true;
    form.patch.columns = 2 * (int)divide_up(form.tile_n, 8);
    form.patch.rows = whole;
    offer_rounds(multiply, form, offer, user);
    form.patch.rows = form.patch.long_size == SIZE_M ? 4 : 2;
    if (whole > 2)
        offer_rounds(multiply, form, offer, user);
}

/* SIZE_COUNT if the problem is not for this family. Where either way round would do, threads are
 * numbered along D's lines. */
static enum size long_size_of(const struct problem *p)
{
    const bool is_upright = p->d.layout == JIT_GEMM_ROW_MAJOR;
    if (p->n > WIDEST)
        return SIZE_COUNT;
    if (p->m <= LONGEST_WHOLE && p->k <= LONGEST_WHOLE)
        return p->batch >= FEWEST_ITEMS && (is_upright || p->m > WIDEST) ? SIZE_BATCH : SIZE_COUNT;
    if (p->k <= WIDEST && p->m * p->batch >= LEAST_LONG_SIZE)
        return SIZE_M;
    return p->m <= WIDEST && p->k * p->batch >= LEAST_LONG_SIZE && is_upright ? SIZE_K : SIZE_COUNT;
}

static void propose(const struct multiply *multiply, tiling_visitor offer, void *user)
{
    const struct problem top = problem_bucket(&multiply->problem);
    const enum size long_size = long_size_of(&top);
    for (int warps = 2; warps <= 8 && long_size != SIZE_COUNT; warps *= 2) {
        const struct tiling form = {
            .tile_m = (int)top.m,
            .tile_n = (int)top.n,
            .tile_k = (int)top.k,
            .warps_m = warps,
            .keeps_k_whole = long_size != SIZE_K,
            .patch = {.long_size = long_size, .items = 1, .slices = 1},
        };
        offer_patches(multiply, form, offer, user);
        if (long_size != SIZE_K && dtype_bytes(top.a.dtype) == 2 &&
            target_runs(&multiply->device->target, FEATURE_MMA))
            offer_fragments(multiply, form, offer, user);
    }
}

static void describe(const struct tiling *t, char *text, size_t size)
{
    char walk[16];
    snprintf(walk, sizeof walk, "items%d", t->patch.items % 10000);
    snprintf(text, size, "%dx%dx%d %s %s%dx%d warps%d stages%d", t->tile_m, t->tile_n, t->tile_k,
             t->patch.long_size == SIZE_M   ? "tall"
             : t->patch.long_size == SIZE_K ? "deep"
                                            : walk,
             t->patch.by_mma ? "mma" : "patch", t->patch.rows, t->patch.columns, t->warps_m,
             t->stages);
}

/* ---- Source and launch ---- */

static void source_rooms(struct source *source, const char *name, const int values[TINY_MATRICES])
{
    source_append(source, "constexpr int %s[] = {%d, %d, %d, %d};\n", name, values[TINY_A],
                  values[TINY_B], values[TINY_C], values[TINY_D]);
}

static void source_layout(struct source *source, const struct tiny_layout *layout)
{
    int starts[TINY_MATRICES], pitches[TINY_MATRICES], strides[TINY_MATRICES], runs[TINY_MATRICES];
    for (int i = 0; i < TINY_MATRICES; i++) {
        const struct tiny_room *room = &layout->rooms[i];
        starts[i] = room->start_bytes;
        pitches[i] = room->is_packed ? 0 : room->pitch;
        strides[i] = room->item_stride;
        runs[i] = (int)max64(room->run, 1);
    }
    source_rooms(source, "STARTS", starts);
    source_rooms(source, "PITCHES", pitches);
    source_rooms(source, "ITEM_STRIDES", strides);
    source_rooms(source, "RUNS", runs);
    source_append(source, "constexpr bool FIXES_M = %d, FIXES_N = %d, FIXES_K = %d;\n",
                  layout->fixes[SIZE_M], layout->fixes[SIZE_N], layout->fixes[SIZE_K]);
    source_append(source, "constexpr int RUN_M = %d, RUN_N = %d, DEPTH = %d;\n", layout->run_m,
                  layout->run_n, layout->depth);
    source_constant(source, "STAGE_BYTES", layout->stage_bytes);
    source_constant(source, "SHARED_BYTES", layout->shared_bytes);
}

/* Might each portion of every matrix be one span of memory? */
static bool may_be_spans(const struct problem *p, const struct tiling *t)
{
    const bool has_whole_rows = p->a.layout == JIT_GEMM_ROW_MAJOR &&
                                p->d.layout == JIT_GEMM_ROW_MAJOR &&
                                (!p->c.dtype || p->c.layout == JIT_GEMM_ROW_MAJOR);
    return !p->a.pointers && !p->b.pointers && !p->c.pointers && !p->d.pointers &&
           (t->patch.long_size == SIZE_BATCH || (t->patch.long_size == SIZE_M && has_whole_rows));
}

static void instantiate(const struct multiply *multiply, const struct tiling *t,
                        struct plan_builder *builder, struct step *step, struct source *source)
{
    enum { UNROLLED_PRODUCTS = 256 };
    const struct tiny_layout layout = tiny_lay_out(multiply, t);
    const bool is_async = copies_async(&multiply->device->target, t);
    source_append(source, "#define COPIES_ASYNC %d\n", is_async);
    source_append(source, "#define BY_MMA %d\n", t->patch.by_mma);
    source_append(source, "#define TAKES_SPANS %d\n",
                  is_async && may_be_spans(&multiply->problem, t));
    source_constant(source, "HAS_ROUNDS",
                    t->patch.items * tiny_patches(t, t->tile_m) > 32 * t->warps_m);
    const int prefetched =
        t->stages == 1 ? 1 : PREFETCHED_BYTES / t->residents / layout.stage_bytes;
    source_constant(source, "PREFETCHED", max64(prefetched, 1));
    source_append(source, "constexpr int WALK = %d, ITEMS = %d;\n", (int)t->patch.long_size,
                  t->patch.items);
    source_append(source, "constexpr int OWN_M = %d, OWN_N = %d;\n", t->patch.rows,
                  t->patch.columns);
    const int64_t unrolled = UNROLLED_PRODUCTS / (t->patch.rows * t->patch.columns * layout.depth);
    source_constant(source, "UNROLLED", clamp64(unrolled, 1, t->keeps_k_whole ? 64 : 3));
    source_layout(source, &layout);

    const term_id sizes[] = {step->arguments.m, step->arguments.n, step->arguments.k};
    const int bounds[] = {t->tile_m, t->tile_n, t->tile_k};
    for (enum size size = SIZE_M; size <= SIZE_K; size++)
        if (size != t->patch.long_size)
            plan_require(builder, sizes[size], layout.fixes[size] ? bounds[size] : 0, bounds[size]);
    const term_id tiles = step_tiles_in_32_bits(builder, step, t->tile_m, t->tile_n);
    step->threads = 32 * t->warps_m;
    step->shared_bytes = is_async ? shared_bytes_taken(multiply, t, layout.shared_bytes) : 0;
    step->blocks = plan_grid(builder, term_with(builder, OP_DIVIDE_UP, tiles, t->patch.items),
                             tiny_blocks_each(t));
}

const struct family tiny_family = {
    .name = "tiny",
    .serves = serves,
    .takes_f64 = true,
    .is_made_to_measure = true,
    .propose = propose,
    .estimate_us = tiny_estimate_us,
    .describe = describe,
    .instantiate = instantiate,
};
