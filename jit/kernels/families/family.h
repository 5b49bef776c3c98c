/* A family is one kernel template, with the knowledge of where it applies, how it can be
 * configured, and what that costs. To add one, write its file and list it in table.c. */
#ifndef JIT_KERNELS_FAMILIES_FAMILY_H
#define JIT_KERNELS_FAMILIES_FAMILY_H

#include "jit/kernels/source.h"
#include "jit/plan/builder.h"
#include "jit/problem/indices.h"

/* One configuration of a kernel. Each family uses the members that it has a meaning for. */
struct tiling {
    int tile_m, tile_n, tile_k;    /* what a block takes at a time */
    int warps_m, warps_n, warps_k; /* how its multiplying warps divide each, if they do */
    int stages;                    /* loads in flight */
    int residents;                 /* blocks meant to share a multiprocessor */
    int cluster_m, cluster_n;      /* blocks that share their loads */
    int cluster_k;                 /* blocks that share a tile, and add up their accumulators */
    int accumulator_buffers;       /* tiles' accumulators in tensor memory */
    bool keeps_k_whole;            /* it is not fit to write partial sums */
    bool gives_up;                 /* its waits end by themselves, and it then leaves a NaN in D */
    bool by_tma;                   /* of a family that has a kernel with TMA and one without */
    bool ping_pong;                /* two sets of warps take tiles in turn */
    bool whole_rows;               /* it stores each row of a tile in one piece */
    /* Where each thread sums `rows` by `columns` of one of the `items`, or over one of the
     * `slices`. */
    struct {
        enum size long_size;
        int rows, columns, items, slices;
        bool by_mma; /* so that a warp's patches are its instructions' fragments */
    } patch;
};

/* What one kernel is asked to do: the problem after swapping, repacking and splitting. */
struct multiply {
    struct problem problem;
    const struct family *family;
    const struct device_info *device;
    int multiprocessors; /* that it may use */
    int splits;
    bool is_in_panels; /* so a launch may have fewer of the caller's rows */
};

typedef void (*tiling_visitor)(const struct tiling *tiling, void *user);

/* What it takes for a family to be chosen. Naming it in JIT_GEMM_FAMILIES is always enough. */
enum standing {
    TRUSTED,
    MUST_BE_CHECKED, /* by the tuner, on the card, since it has never run on hardware */
    MUST_BE_NAMED,
};

struct family {
    const char *name; /* its kernel is templates/NAME/kernel.cu */
    enum standing standing;
    unsigned outdone_with; /* a target with any of these features has it only for tests */
    const struct mma_hardware *hardware; /* if it shares the mma family's pipeline */
    /* Unless it is named, it is weighed only where this better family has nothing to offer. */
    const struct family *stands_in_for;
    bool (*serves)(const struct problem *problem, const struct target *target);
    /* Do all its tilings sum a row in one order, whatever M is and wherever the row stands? */
    bool batch_invariant;
    /* Does its kernel follow common/groups.cuh? If not, `serves` never sees a grouped problem. */
    bool takes_groups;
    /* Can it gather and scatter rows, as in common/indices.cuh? Likewise. */
    bool takes_indices;
    /* Does it know FP8's fnuz kinds from the others? If not, `serves` never sees them. */
    bool takes_fnuz;
    bool takes_fp4; /* in both factors, by block-scaled instructions */
    bool takes_f64; /* likewise */
    /* A map cannot follow an array of pointers. So such an A or B is copied first, and `serves`
     * sees such a D, and a scattered one, as unaligned. */
    bool uses_tensor_maps;
    /* If so, `serves` may see a problem that problem_runs_in_strips. */
    bool runs_epilogues_in_strips;
    bool folds_pairs; /* likewise, for problem_folds_pairs */
    /* Does it heed a tiling's `gives_up`? If so, the trials check such a build first. */
    bool can_give_up;
    /* Is its kernel made for the problem's own sizes and layouts? Then nothing is copied for it,
     * and it is no starter. */
    bool is_made_to_measure;
    /* Might it gain by a row-major copy of a column-major B, where K is deep? */
    bool transposes_deep_k;
    /* Offers the tilings worth weighing. It does not depend on `splits`. */
    void (*propose)(const struct multiply *multiply, tiling_visitor offer, void *user);
    double (*estimate_us)(const struct multiply *multiply, const struct tiling *tiling);
    void (*describe)(const struct tiling *tiling, char *text, size_t size);
    /* What a kernel is called, if not by the family's name. */
    const char *(*entry)(const struct problem *problem, const struct tiling *tiling);
    /* Completes a step whose arguments are bound, and adds its own constants to the source. */
    void (*instantiate)(const struct multiply *multiply, const struct tiling *tiling,
                        struct plan_builder *builder, struct step *step, struct source *source);
};

extern const struct family tcgen05_family, wgmma_family, skinny_family, mma_family, turing_family,
    cdna4_family, mfma_family, rdna3_family, rdna4_family, ffma_family, dmma_family, dmma8_family,
    dmfma_family, tiny_family, bf16x6_family, portable_family;

/* Only the portable family multiplies a later type, which the others would take for one of its
 * kind. Raise this once each of them serves that type or declines it. */
#define LAST_DTYPE_OF_FAMILIES JIT_GEMM_F8_E8M0

/* The last serves every problem. A set of families has bit i for families[i]. */
extern const struct family *const families[];
extern const int family_count;
#define ALL_FAMILIES (~0U) /* none is named, so their standing decides */

enum standing family_standing(const struct family *family, const struct target *target);

struct family_names {
    char text[128];
};

/* As keys have them: between commas, and none for ALL_FAMILIES. */
struct family_names family_names(unsigned set);

/* The set of just this one; empty for NULL. */
unsigned family_bit(const struct family *family);

/* Parts of K start at multiples of this, so that they keep an operand's alignment, and of tile_k if
 * that is more. Chunks also start on a block of the scales. Splits may start inside one. */
enum { SPLIT_K_MULTIPLE = 64 };

/* ---- For the families' own use ---- */

enum { RESERVED_SHARED_BYTES = 1024 }; /* by CUDA, for each block */

static inline int tiling_warps(const struct tiling *t)
{
    return t->warps_m * t->warps_n * t->warps_k;
}

/* Its tile, warps and stages. */
void tiling_describe(const struct tiling *tiling, char *text, size_t size);

/* A or B, as a kernel has it: `width` rows or columns, along `across`, by K. */
struct factor {
    const struct matrix_class *matrix;
    const struct scale_class *scale;
    bool k_major;
    enum size across;
    int64_t width;
    int tile, warps; /* that divide the width, and then the tile */
    bool is_gathered;
};

struct factor factor_of(const struct problem *problem, const struct tiling *tiling, bool is_a);

/* Is A weights, which are converted to B's type on their way to the matrix cores? */
static inline bool problem_converts_a(const struct problem *p)
{
    return dtype_is_integer(p->a.dtype) && dtype_bits(p->a.dtype) < dtype_bits(p->b.dtype);
}

/* Are both factors i8, with K in its own order? */
static inline bool problem_is_plain_i8(const struct problem *p)
{
    return p->a.dtype == JIT_GEMM_I8 && p->b.dtype == JIT_GEMM_I8 &&
           p->a.layout <= JIT_GEMM_COL_MAJOR && p->b.layout <= JIT_GEMM_COL_MAJOR;
}

/* Up to this K, no sum of products of bytes can leave an int32. */
enum { MAX_INTEGER_SUM_K = (1 << 17) - 1 };

/* Are each step's sums of 8-bit products promoted: added to fp32 ones, times that block's scales?
 */
static inline bool problem_promotes(const struct problem *p)
{
    if (!problem_is_8_bit(p) || p->d.dtype == JIT_GEMM_I32)
        return false;
    if (p->scale_a.block_k || p->scale_b.block_k)
        return true;
    if (p->zero.dtype && problem_sums_integers(p)) /* whose NaN only a scale can carry */
        return true;
    if (!problem_sums_integers(p))
        return !p->fast_accumulation;
    return (problem_varies(p, SIZE_K) ? bucket_top(p->k) : p->k) > MAX_INTEGER_SUM_K;
}

/* Is the kernel to run all of the caller's epilogue? It then stores only what that does, with D in
 * RESULT_TYPE, and leaves its reductions in parts: one for each 16 rows of a tile. */
static inline bool problem_runs_in_strips(const struct problem *p)
{
    return p->epilogue && !p->d.dtype;
}

/* Is it to make each element of D from a pair of its sums? */
static inline bool problem_folds_pairs(const struct problem *p)
{
    return p->epilogue && p->d.dtype && problem_epilogue(p)->program.tree.pair;
}

/* The bytes that an epilogue moves for each of its elements. A D of no type counts as 16-bit. */
struct epilogue_traffic {
    double read, written;
} epilogue_traffic(const struct problem *problem);

/* The time to move the multiply's operands through device memory once. A cost of 1 is full speed.
 */
double multiply_memory_us(const struct multiply *multiply, double read_cost, double write_cost);

/* Is what it writes too little to disturb its reading? */
static inline bool multiply_mostly_reads(const struct multiply *multiply)
{
    return multiply_memory_us(multiply, 1, 0) > 12 * multiply_memory_us(multiply, 0, 1);
}

/* How many multiprocessors clusters of so many blocks can fill at once. */
double multiply_usable_multiprocessors(const struct multiply *multiply, int cluster);

/* The time of things that overlap: the longest, and somewhat more when others come close to it. */
double soft_maximum(const double *times, int count, double sharpness);

/* The length of one split's K, or of the mean group's. */
int64_t multiply_split_k(const struct multiply *multiply);

/* The number of tiles in all items and splits: now, and as a term of the plan. With groups, the
 * first is what is likely, and the second the most that any offsets can make. */
double multiply_tiles(const struct multiply *multiply, int tile_m, int tile_n);
term_id step_tiles(struct plan_builder *builder, const struct step *step, int tile_m, int tile_n);

/* Does no line of A, or of B, end inside a piece of 16 bytes? If so, the plan holds calls to that.
 */
bool promise_whole_pieces(const struct problem *p, const struct tiling *t, struct factor f,
                          term_id width, struct plan_builder *builder);

/* Is K many times M and N? */
bool problem_has_deep_k(const struct problem *problem);

/* For kernels that count sizes and tiles in 32 bits, with room to round up. */
enum { MAX_32_BIT_SIZE = 3 << 29 };
bool problem_fits_32_bits(const struct problem *problem);
term_id step_tiles_in_32_bits(struct plan_builder *builder, const struct step *step, int tile_m,
                              int tile_n);

#endif
