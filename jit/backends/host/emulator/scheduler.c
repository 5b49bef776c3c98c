/* Runs a launch's clusters in turn, and within each, its warps and its asynchronous work.
 *
 * The warp with the highest priority runs for as long as it can, and within it each lane does. So a
 * thread gets as far ahead of the others as the kernel's own waits allow. Priorities are drawn at
 * random, and some clusters draw them again often. */
#include "jit/backends/host/emulator/cluster.h"
#include "jit/base/error.h"
#include "jit/base/util.h"

#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum {
    REGISTER_FILE = 65536,
    MAX_REGISTERS = 248,
    POISONED_STACK_BYTES = 2 * KIB, /* where a thread has what a GPU keeps in registers */
};

/* Who carries an instruction out. */
enum unit {
    THREAD,
    CONVERGED, /* the lanes that are alive, once all have come to it */
    WHOLE_WARP,
};

static void exit_thread(struct thread *thread)
{
    if (thread->bulk_stores.count > 0)
        fault(thread, "exits while its cp.async.bulk.tensor may still be reading shared memory");
    thread->warp->alive &= ~(1U << thread->fiber.number % LANES);
}

/* Takes effect once the warp's other lanes have had their turn, since it costs a copy. */
static void fence_proxy_async(struct thread *thread)
{
    thread->warp->fencing |= 1U << thread->fiber.number % LANES;
}

static const struct instruction {
    const char *name;
    instruction_function *carry_out;
    enum unit unit;
    unsigned uniform; /* the set of operands on which lanes must agree */
} instructions[] = {
    [PTX_EXIT] = {"exit", exit_thread, THREAD, 0},
    [PTX_CONVERGE] = {NULL, NULL, CONVERGED, 0x1},
    [PTX_BAR_SYNC] = {"bar.sync", bar_sync, CONVERGED, 0x3},
    [PTX_BAR_ARRIVE] = {"bar.arrive", bar_arrive, CONVERGED, 0x3},
    [PTX_BARRIER_CLUSTER] = {"barrier.cluster", barrier_cluster, CONVERGED, 0},
    [PTX_SETMAXNREG] = {"setmaxnreg", setmaxnreg, WHOLE_WARP, 0x3},
    [PTX_MBARRIER_INIT] = {"mbarrier.init", mbarrier_init, THREAD, 0},
    [PTX_FENCE_MBARRIER] = {"fence.mbarrier_init", fence_mbarrier, THREAD, 0},
    [PTX_MBARRIER_ARRIVE] = {"mbarrier.arrive", mbarrier_arrive, THREAD, 0},
    [PTX_MBARRIER_TEST_WAIT] = {"mbarrier.test_wait", mbarrier_test_wait, THREAD, 0},
    [PTX_MBARRIER_TRY_WAIT] = {"mbarrier.try_wait", mbarrier_try_wait, THREAD, 0},
    [PTX_FENCE_PROXY_ASYNC] = {"fence.proxy.async", fence_proxy_async, THREAD, 0},
    [PTX_ST_ASYNC] = {"st.async", st_async, THREAD, 0},
    [PTX_CP_ASYNC] = {"cp.async", cp_async, THREAD, 0},
    [PTX_CP_ASYNC_COMMIT] = {"cp.async.commit_group", cp_async_commit, THREAD, 0},
    [PTX_CP_ASYNC_WAIT] = {"cp.async.wait_group", cp_async_wait, THREAD, 0},
    [PTX_CP_ASYNC_ARRIVE] = {"cp.async.mbarrier.arrive", cp_async_arrive, THREAD, 0},
    [PTX_BULK_COPY] = {"cp.async.bulk", bulk_copy, THREAD, 0},
    [PTX_BULK_TENSOR_LOAD] = {"cp.async.bulk.tensor", bulk_tensor_load, THREAD, 0},
    [PTX_BULK_TENSOR_PREFETCH] = {"cp.async.bulk.prefetch.tensor", bulk_tensor_prefetch, THREAD, 0},
    [PTX_BULK_TENSOR_STORE] = {"cp.async.bulk.tensor", bulk_tensor_store, THREAD, 0},
    [PTX_BULK_COMMIT] = {"cp.async.bulk.commit_group", bulk_commit, THREAD, 0},
    [PTX_BULK_WAIT_READ] = {"cp.async.bulk.wait_group", bulk_wait_read, THREAD, 0},
    [PTX_WGMMA_FENCE] = {"wgmma.fence", wgmma_fence, WHOLE_WARP, 0},
    [PTX_WGMMA] = {"wgmma.mma_async", wgmma, WHOLE_WARP, 0x1e},
    [PTX_WGMMA_COMMIT] = {"wgmma.commit_group", wgmma_commit, WHOLE_WARP, 0},
    [PTX_WGMMA_WAIT] = {"wgmma.wait_group", wgmma_wait, WHOLE_WARP, 0x1},
    [PTX_TCGEN05_ALLOC] = {"tcgen05.alloc", tcgen05_alloc, WHOLE_WARP, 0x7},
    [PTX_TCGEN05_DEALLOC] = {"tcgen05.dealloc", tcgen05_dealloc, WHOLE_WARP, 0x3},
    [PTX_TCGEN05_FENCE_BEFORE] = {"tcgen05.fence", tcgen05_fence_before, THREAD, 0},
    [PTX_TCGEN05_FENCE_AFTER] = {"tcgen05.fence", tcgen05_fence_after, THREAD, 0},
    [PTX_TCGEN05_MMA] = {"tcgen05.mma", tcgen05_mma, THREAD, 0},
    [PTX_TCGEN05_COMMIT] = {"tcgen05.commit", tcgen05_commit, THREAD, 0},
    [PTX_TCGEN05_LD] = {"tcgen05.ld", tcgen05_ld, WHOLE_WARP, 0x1},
    [PTX_TCGEN05_WAIT_LD] = {"tcgen05.wait::ld", tcgen05_wait_ld, WHOLE_WARP, 0},
    [PTX_TRY_CANCEL] = {"clusterlaunchcontrol.try_cancel", try_cancel, THREAD, 0},
    [PTX_QUERY_CANCEL] = {"clusterlaunchcontrol.query_cancel", query_cancel, THREAD, 0},
    [PTX_TCGEN05_MMA_STORED] = {"tcgen05.mma", tcgen05_mma, THREAD, 0},
    [PTX_TCGEN05_MMA_SCALED] = {"tcgen05.mma", tcgen05_mma, THREAD, 0},
    [PTX_TCGEN05_ST] = {"tcgen05.st", tcgen05_st, WHOLE_WARP, 0x1},
    [PTX_TCGEN05_WAIT_ST] = {"tcgen05.wait::st", tcgen05_wait_st, WHOLE_WARP, 0},
};

const char *instruction_name(const struct thread *thread)
{
    const char *name = instructions[thread->fiber.instruction].name;
    return name ? name : pointer_operand(thread, 0);
}

/* Knuth's linear congruential generator, of which the high half is good. */
uint32_t cluster_random(struct cluster *cluster)
{
    cluster->seed = cluster->seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(cluster->seed >> 32);
}

/* ---- One warp's turn ---- */

void warp_unpark(struct warp *warp)
{
    warp->is_parked = false;
    warp->ready = warp->alive;
}

static void run_lane(struct thread *thread, uint32_t lane)
{
    struct warp *warp = thread->warp;
    struct cluster *cluster = thread->block->cluster;
    thread->fiber.is_first = !cluster->has_started;
    cluster->has_started = true;
    do {
        if (!thread->retries)
            cluster->emulation->resume(&thread->fiber);
        if (thread->fiber.instruction >= COUNT_OF(instructions))
            fault(thread, "has an instruction that only a later release emulates");
        const struct instruction *instruction = &instructions[thread->fiber.instruction];
        if (instruction->unit != THREAD) {
            warp->converging |= lane;
            return;
        }
        thread->retries = false;
        instruction->carry_out(thread);
        warp->polling |= thread->retries ? lane : 0;
    } while (warp->alive & ~warp->polling & ~warp->fencing & lane);
}

static void run_together(struct warp *warp)
{
    struct thread *leader = leader_of(warp);
    const struct instruction *instruction = &instructions[leader->fiber.instruction];
    if (instruction->unit == WHOLE_WARP && warp->alive != UINT32_MAX)
        fault(leader, "comes to %s after lanes of its warp have exited", instruction->name);
    for (uint32_t rest = warp->alive; rest; rest &= rest - 1) {
        const struct thread *other = &warp->threads[__builtin_ctz(rest)];
        bool agrees = other->fiber.instruction == leader->fiber.instruction;
        for (unsigned set = instruction->uniform; set; set &= set - 1)
            agrees &= operand(other, __builtin_ctz(set)) == operand(leader, __builtin_ctz(set));
        if (!agrees)
            fault(leader, "is at %s, and thread %u at a different %s: the warp has diverged",
                  instruction_name(leader), other->fiber.number, instruction_name(other));
    }
    warp->converging = 0;
    warp->ready = warp->alive;
    if (instruction->carry_out)
        instruction->carry_out(leader);
    if (warp->is_parked)
        warp->ready = 0;
}

static void check_nothing_is_for(const struct block *block, const struct queue *queue)
{
    for (int i = 0; i < queue->count; i++)
        if (queue->items[i].block == block)
            fault(queue->items[i].issuer, "has a %s in flight when block %u exits",
                  queue->items[i].name, block->warps->threads->fiber.block);
}

static void retire(struct warp *warp)
{
    struct block *block = warp->block;
    if (warp->wgmmas.count > 0)
        fault(warp->threads, "exits with a wgmma.mma_async in flight");
    block->warps_alive--;
    barriers_notice_exit(block);
    if (block->warps_alive > 0)
        return;
    check_nothing_is_for(block, &block->tensor_memory.pipeline);
    check_nothing_is_for(block, &block->cluster->loose);
    if (block->tensor_memory.cells)
        fault(warp->threads, "is the last to exit, and tensor memory is still allocated");
}

static void run_warp(struct warp *warp)
{
    struct block *block = warp->block;
    const unsigned order = cluster_random(block->cluster) % LANES;
    for (unsigned i = 0; i < LANES; i++) {
        const uint32_t lane = 1U << (i ^ order);
        if (warp->ready & lane) {
            warp->ready &= ~lane;
            run_lane(&warp->threads[i ^ order], lane);
        }
    }
    if (warp->fencing)
        memcpy(block->fenced, block->shared, (size_t)block->cluster->launch->shared_bytes);
    warp->ready |= warp->fencing;
    warp->fencing = 0;
    if (!warp->alive)
        retire(warp);
    else if (warp->converging == warp->alive)
        run_together(warp);
}

/* ---- One cluster ---- */

static struct warp *most_urgent(const struct cluster *cluster)
{
    struct warp *found = NULL;
    for (struct warp *warp = cluster->warps; warp < cluster->warps + cluster->warp_count; warp++)
        if (warp->ready && (!found || warp->priority > found->priority))
            found = warp;
    return found;
}

static void land_any(struct cluster *cluster)
{
    struct queue *loose = &cluster->loose;
    struct work *place = &loose->items[cluster_random(cluster) % (unsigned)loose->count];
    const struct work work = *place;
    *place = loose->items[--loose->count];
    work.land(&work);
}

/* Time passes only when nothing else can happen. False if no wait has a limit. */
static bool let_time_run_out(struct cluster *cluster)
{
    bool any = false;
    for (struct warp *warp = cluster->warps; warp < cluster->warps + cluster->warp_count; warp++) {
        for (uint32_t rest = warp->polling; rest; rest &= rest - 1) {
            struct thread *thread = &warp->threads[__builtin_ctz(rest)];
            if (operand(thread, 2)) {
                any = thread->is_out_of_time = true;
                warp->ready |= rest & -rest;
            }
        }
        warp->polling &= ~warp->ready;
    }
    return any;
}

static void run_to_end(struct cluster *cluster)
{
    static const uint32_t turns_between_draws[] = {1, 8, 64, 1024};
    const uint32_t turns = turns_between_draws[cluster_random(cluster) % 4];
    /* In most clusters, work lands only once no warp can do without it. */
    const bool lands_late = cluster_random(cluster) % 4 > 0;
    for (;;) {
        struct warp *warp = most_urgent(cluster);
        if (cluster->loose.count > 0 && (!warp || (!lands_late && cluster_random(cluster) % 8))) {
            land_any(cluster);
        } else if (warp) {
            run_warp(warp);
            if (cluster_random(cluster) % turns == 0)
                warp->priority = cluster_random(cluster);
        } else if (!let_time_run_out(cluster)) {
            break;
        }
    }
    for (int rank = 0; rank < cluster->launch->cluster; rank++)
        if (cluster->blocks[rank].warps_alive > 0)
            fault_of_deadlock(cluster);
}

struct allocation {
    struct allocation *next;
    void *memory;
};

/* Aligned as shared memory is. */
void *cluster_allocate(struct cluster *cluster, size_t bytes)
{
    struct allocation *allocation = malloc(sizeof *allocation);
    if (!allocation || posix_memalign(&allocation->memory, KIB, bytes ? bytes : 1)) {
        free(allocation);
        abandon(cluster, FAIL_NO_MEMORY());
    }
    allocation->next = cluster->allocations;
    cluster->allocations = allocation;
    return memset(allocation->memory, POISON, bytes);
}

/* Its first thread is like `first`, and each stack follows the last. */
static void create_warp(struct block *block, struct warp *warp, struct emulated_thread first,
                        size_t stack_bytes)
{
    struct cluster *cluster = block->cluster;
    *warp = (struct warp){
        .block = block,
        .threads = cluster->threads + (warp - cluster->warps) * LANES,
        .alive = UINT32_MAX,
        .ready = UINT32_MAX,
        .priority = cluster_random(cluster),
        .registers = (int)min64(REGISTER_FILE / cluster->launch->threads / 8 * 8, MAX_REGISTERS),
    };
    for (int lane = 0; lane < LANES; lane++, first.number++, first.stack_top += stack_bytes) {
        warp->threads[lane] = (struct thread){.fiber = first, .warp = warp, .block = block};
        memset(first.stack_top - POISONED_STACK_BYTES, POISON, POISONED_STACK_BYTES);
    }
}

static void create_blocks(struct cluster *cluster, const void *maps, unsigned first_block)
{
    const struct launch *launch = cluster->launch;
    const size_t threads = (size_t)cluster->warp_count * LANES;
    /* An odd number of cache lines keeps the stacks' tops in different sets. */
    const size_t stack_lines =
        cluster->emulation->stacks_bytes / (size_t)max64((int64_t)threads, 1024) / 64;
    const size_t stack_bytes = ((stack_lines - 1) | 1) * 64;
    cluster->blocks = cluster_allocate(cluster, launch->cluster * sizeof *cluster->blocks);
    cluster->warps = cluster_allocate(cluster, cluster->warp_count * sizeof *cluster->warps);
    cluster->threads = cluster_allocate(cluster, threads * sizeof *cluster->threads);

    struct emulated_thread first = {.arguments = launch->arguments,
                                    .maps = maps,
                                    .blocks = (unsigned)launch->blocks,
                                    .stack_top = cluster->emulation->stacks + stack_bytes};
    for (int rank = 0; rank < launch->cluster; rank++) {
        struct block *block = &cluster->blocks[rank];
        *block = (struct block){.cluster = cluster,
                                .warps = cluster->warps + rank * cluster->warps_a_block,
                                .warps_alive = cluster->warps_a_block};
        block->shared = first.shared = cluster_allocate(cluster, launch->shared_bytes);
        block->fenced = cluster_allocate(cluster, launch->shared_bytes);
        first.rank = (unsigned)rank;
        first.block = first_block + first.rank;
        for (int i = 0; i < cluster->warps_a_block; i++, first.stack_top += LANES * stack_bytes) {
            first.number = (unsigned)i * LANES;
            create_warp(block, &block->warps[i], first, stack_bytes);
        }
    }
}

static void run_cluster(struct cluster *cluster, const void *maps, unsigned first_block)
{
    if (setjmp(cluster->abandon) == 0) {
        create_blocks(cluster, maps, first_block);
        run_to_end(cluster);
    }
#ifdef __SANITIZE_ADDRESS__
    /* Abandoned threads leave their frames' red zones behind. */
    if (cluster->status != JIT_GEMM_OK)
        __asan_unpoison_memory_region(cluster->emulation->stacks, cluster->emulation->stacks_bytes);
#endif
    for (struct allocation *next; cluster->allocations; cluster->allocations = next) {
        next = cluster->allocations->next;
        free(cluster->allocations->memory);
        free(cluster->allocations);
    }
}

/* ---- A launch ---- */

/* To a kernel, a map is 128 opaque bytes. */
struct encoded_map {
    _Alignas(128) const struct tensor_map *map;
};

static jit_gemm_status check_launch(const struct launch *launch)
{
    if (launch->threads % LANES != 0 || launch->cluster < 1 ||
        launch->cluster > EMULATED_MAX_CLUSTER || launch->blocks % launch->cluster != 0)
        return FAIL(JIT_GEMM_DEVICE_ERROR,
                    "cannot emulate %lld blocks of %d threads in clusters of %d",
                    (long long)launch->blocks, launch->threads, launch->cluster);
    for (int i = 0; i < launch->map_count; i++)
        if (map_fault(&launch->maps[i]))
            return FAIL(JIT_GEMM_DEVICE_ERROR, "cannot encode tensor map %d: %s", i,
                        map_fault(&launch->maps[i]));
    return JIT_GEMM_OK;
}

jit_gemm_status emulator_launch(const struct emulation *emulation, const struct launch *launch)
{
    TRY(check_launch(launch));
    struct encoded_map maps[LAUNCH_MAX_MAPS] = {0};
    for (int i = 0; i < launch->map_count; i++)
        maps[i].map = &launch->maps[i];

    const int64_t clusters = launch->blocks / launch->cluster;
    struct backlog backlog = {.end = clusters, .count = clusters};
    uint64_t seed = emulation->seed * 0x9e3779b97f4a7c15;
    for (int64_t number; (number = backlog_take(&backlog)) >= 0;) {
        struct cluster cluster = {.backlog = &backlog,
                                  .launch = launch,
                                  .emulation = emulation,
                                  .warps_a_block = launch->threads / LANES,
                                  .warp_count = launch->threads / LANES * launch->cluster,
                                  .seed = seed};
        run_cluster(&cluster, maps, (unsigned)(number * launch->cluster));
        TRY(cluster.status);
        seed = cluster.seed;
    }
    return JIT_GEMM_OK;
}
