/* One cluster of blocks while it runs, and what the emulator's files do to it. */
#ifndef JIT_BACKENDS_HOST_EMULATOR_CLUSTER_H
#define JIT_BACKENDS_HOST_EMULATOR_CLUSTER_H

#include "jit/backends/host/host.h"

#include <setjmp.h>
#include <string.h>

enum {
    LANES = 32,
    PIECE = 16,    /* bytes: the unit of swizzles, and of every asynchronous access */
    POISON = 0xff, /* a NaN in every type that has one */
    NAMED_BARRIERS = 16,
    MAX_MBARRIERS = 64,
    MAX_ACCUMULATORS = 4, /* that one warp's wgmma instructions have at once */
};

enum element { F16, BF16, TF32, E4M3, E5M2, S8, E2M1 };

/* Rows of A, or columns of B, by 32 bytes of K in shared memory, as a descriptor lays them out. */
struct matrix {
    unsigned start, leading, stride; /* an address, and two offsets in bytes */
    unsigned swizzle;                /* its width in bytes; PIECE for none */
    unsigned first, rows;
    enum element element;
    bool transposed; /* K does not run along the pieces */
};

/* Asynchronous work that has been issued, and has yet to land. */
struct work {
    void (*land)(const struct work *work);
    const char *name;
    struct thread *issuer;
    struct block *block; /* whose memory it is for */
    unsigned group, address, barrier, bytes;
    unsigned ranks;  /* of the blocks that a commit signals */
    uint64_t digest; /* of the shared memory that it reads, as that was when it was issued */
    union {
        char piece[PIECE];
        unsigned source;
        struct {
            const struct tensor_map *map;
            int at[3];
            unsigned swizzle;
        } box;
        struct {
            struct matrix a, b;
            struct accumulator *accumulator;
            unsigned stored_a; /* its tensor address, if `a` has no rows */
            struct {
                unsigned address, first_byte;
            } scales[2];        /* of A and B */
            unsigned block;     /* that shares a scale, or 0 */
            bool adds, in_e8m0; /* or else the scales are e4m3 */
        } product;
        float *registers;
    };
};

struct queue {
    struct work *items;
    int count, capacity;
    unsigned groups; /* committed so far */
};

struct thread {
    struct emulated_thread fiber;
    struct warp *warp;
    struct block *block;
    bool retries; /* its instruction could not finish */
    bool is_out_of_time;
    bool needs_fence_before, needs_fence_after; /* tcgen05's */
    struct queue copies, bulk_stores, tensor_loads, tensor_stores;
};

/* The registers of a warp's 16 rows, while wgmma has them. */
struct accumulator {
    int instructions; /* in flight */
    unsigned columns;
    float *registers[LANES];
    float *values;
};

struct warp {
    struct block *block;
    struct thread *threads;
    /* Sets of lanes. One that is alive may be ready to run, be waiting for the others, have just
     * made a proxy fence, or be waiting at an mbarrier. */
    uint32_t alive, ready, converging, fencing, polling;
    bool is_parked; /* at a barrier for whole warps, or for registers */
    uint32_t priority;
    int registers;
    bool has_wgmma_fence;
    struct queue wgmmas;
    struct accumulator accumulators[MAX_ACCUMULATORS];
};

struct mbarrier {
    unsigned address, phase;
    int arrivals, pending, bytes;
    const struct thread *unfenced; /* who initialised it, until that thread's fence */
};

struct block {
    struct cluster *cluster;
    struct warp *warps;
    int warps_alive;
    /* Shared memory as threads see it, and as it was at the last proxy fence. */
    char *shared, *fenced;
    int mbarrier_count;
    struct mbarrier mbarriers[MAX_MBARRIERS];
    struct {
        uint32_t warps;
        unsigned threads;
    } named_barriers[NAMED_BARRIERS];
    int spare_registers;
    struct {
        float *cells; /* NULL unless it is allocated */
        unsigned first, columns;
        unsigned peers;        /* its cta_group; 0 until it has allocated */
        struct queue pipeline; /* what it has issued */
    } tensor_memory;
};

/* A launch's clusters take turns, and those from `next` up to `end` have yet to start. */
struct backlog {
    int64_t next, end, count;
};

struct cluster {
    struct backlog *backlog;
    const struct launch *launch;
    const struct emulation *emulation;
    int warps_a_block, warp_count;
    struct block *blocks;
    struct warp *warps;
    struct thread *threads;
    struct queue loose; /* work that may land in any order */
    struct allocation *allocations;
    uint64_t seed;
    bool has_started;
    bool has_met;     /* at a barrier.cluster */
    bool was_refused; /* by clusterlaunchcontrol, and has seen that */
    jit_gemm_status status;
    jmp_buf abandon;
};

static inline uint64_t operand(const struct thread *thread, int index)
{
    return thread->fiber.operands[index];
}

static inline void *pointer_operand(const struct thread *thread, int index)
{
    return (void *)(uintptr_t)thread->fiber.operands[index];
}

/* Its first lane that is alive. */
static inline struct thread *leader_of(const struct warp *warp)
{
    return &warp->threads[__builtin_ctz(warp->alive)];
}

static inline bool is_parked_at(const struct warp *warp, enum emulated_instruction instruction)
{
    return warp->is_parked && leader_of(warp)->fiber.instruction == instruction;
}

/* One, two or three bits from bit 7 of the address flip those from bit 4. */
static inline unsigned swizzled(unsigned address, unsigned width)
{
    return address ^ (address >> 3 & (width - PIECE));
}

static inline uint64_t digest_with(uint64_t digest, const char *piece)
{
    uint64_t halves[2];
    memcpy(halves, piece, PIECE);
    digest = (digest ^ digest >> 32) + halves[0] * 0x9e3779b97f4a7c15 + halves[1];
    return digest * 0xbf58476d1ce4e5b9;
}

/* An instruction is carried out for one thread, or else once for a warp whose lanes have all come
 * to it. It is then given the warp's leader. */
typedef void instruction_function(struct thread *thread);

/* ---- In scheduler.c ---- */

const char *instruction_name(const struct thread *thread);
uint32_t cluster_random(struct cluster *cluster);
void *cluster_allocate(struct cluster *cluster, size_t bytes); /* poisoned, and kept to its end */
void warp_unpark(struct warp *warp);

/* ---- In backlog.c ---- */

/* Returns the number of the cluster that is to run next, or -1. */
int64_t backlog_take(struct backlog *backlog);

instruction_function try_cancel, query_cancel;

/* ---- In faults.c. Each ends the launch. ---- */

_Noreturn void fault(const struct thread *thread, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
_Noreturn void fault_of_deadlock(struct cluster *cluster);
_Noreturn void abandon(struct cluster *cluster, jit_gemm_status status);

/* ---- In memory.c ---- */

/* The block that an address names, which must still be there. */
struct block *block_at(const struct thread *by, unsigned address);

/* Where that block has these bytes, which must be aligned and inside its shared memory. */
unsigned offset_at(const struct thread *by, unsigned address, unsigned bytes, unsigned alignment);

/* The same place in another block. */
unsigned address_in(const struct block *block, unsigned address);

/* A piece, for the async proxy. Threads must have fenced what they wrote there. */
const char *async_read(const struct work *work, unsigned address);
void async_write(const struct work *work, unsigned address, const void *piece);
void async_spoil(const struct work *work, unsigned address);

/* The work must not have seen shared memory change while it was in flight. */
void check_digest(const struct work *work, uint64_t digest);

struct work work_for(struct thread *issuer, void (*land)(const struct work *work));
void queue_add(struct queue *queue, struct work work);

/* Lands, in order, all but the latest `pending` groups. */
void queue_wait(struct queue *queue, uint64_t pending);

/* ---- In barriers.c ---- */

instruction_function bar_sync, bar_arrive, barrier_cluster, setmaxnreg, mbarrier_init,
    fence_mbarrier, mbarrier_arrive, mbarrier_test_wait, mbarrier_try_wait;

/* What asynchronous work does to an mbarrier as it lands. */
void mbarrier_complete(const struct work *work, int arrivals, unsigned bytes);

const struct mbarrier *mbarrier_awaited(const struct thread *thread);

/* Barriers for all threads do not wait for those that have exited. */
void barriers_notice_exit(struct block *block);

/* ---- In copies.c ---- */

instruction_function st_async, cp_async, cp_async_commit, cp_async_wait, cp_async_arrive, bulk_copy,
    bulk_tensor_load, bulk_tensor_prefetch, bulk_tensor_store, bulk_commit, bulk_wait_read;

/* Why the driver would not encode the map, or NULL. */
const char *map_fault(const struct tensor_map *map);

/* ---- In matrices.c ---- */

enum { MAX_ROWS = 256, MAX_DEPTH = 64 };

/* The fields that Hopper's descriptors and Blackwell's have in common. */
struct matrix matrix_described(const struct thread *by, uint64_t descriptor, unsigned swizzle);

unsigned element_depth(enum element element); /* how many make an instruction's K */

/* Puts its values `pitch` apart. */
void piece_decode(enum element element, const void *piece, float *values, unsigned pitch);

/* Returns their digest. `a` and `b`, unless NULL, get element k of row r at [k * rows + r]. */
uint64_t factors_read(const struct work *work, float *a, float *b);

/* sums += a' b, for values as above. A row of the sums is `pitch` from the last. */
void matrices_multiply(float *sums, unsigned pitch, const float *a, unsigned rows, const float *b,
                       unsigned columns, unsigned depth);

/* The same for S8, whose sums are int32s in the floats' places, and wrap. */
void matrices_multiply_integers(float *sums, unsigned pitch, const float *a, unsigned rows,
                                const float *b, unsigned columns, unsigned depth);

/* Sums of FP8 products keep 14 bits on an H100, and the manual promises no more of any card. */
void truncate_fp8_sums(float *sums, unsigned count);

/* ---- In wgmma.c and tcgen05.c ---- */

instruction_function wgmma_fence, wgmma, wgmma_commit, wgmma_wait;
instruction_function tcgen05_alloc, tcgen05_dealloc, tcgen05_fence_before, tcgen05_fence_after,
    tcgen05_mma, tcgen05_commit, tcgen05_ld, tcgen05_wait_ld, tcgen05_st, tcgen05_wait_st;

#endif
