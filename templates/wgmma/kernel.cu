// The wgmma family: Hopper's tensor cores, fed by TMA.
//
// Blocks are persistent. In each, a producer fills a ring of stages with steps of A and B, and up
// to three consumer warpgroups multiply them and write the tiles out. The producer runs on into the
// next tile while they do.
//
//     producer --wait empty, TMA--> | stage | stage | ... --wait full, wgmma--> consumers --> D
//         ^                                                                         |
//         +----------------------------- arrive on empty ---------------------------+
//
// In PING_PONG, one consumer's epilogue hides behind the other's main loop:
//
//     consumer 0   | multiply tile 0 | write 0 |       | multiply tile 2 | write 2 |
//     consumer 1                     | multiply tile 1 | write 1 |       | multiply tile 3 |
#include "templates/wgmma/folded.cuh"
#include "templates/wgmma/multiply.cuh"
#include "templates/wgmma/program.cuh"
#include "templates/wgmma/split_k.cuh"
#include "templates/wgmma/stagger.cuh"

// Every thread starts with an equal share of the registers. Consumers take what the producer gives.
constexpr int SHARE = 65536 / THREADS / 8 * 8;
constexpr int CONSUMER_REGISTERS = (SHARE + (SHARE - PRODUCER_REGISTERS) / CONSUMERS) / 8 * 8;

// Four warps share this. Lanes would not: each would take its turn, behind a fence of its own.
DEVICE void set_up_barriers(int warp)
{
    constexpr int FILLERS =
        BY_TMA + HAS_UNALIGNED * 4 + GATHER_WARPS * 32 + (STEP_SCALES > 0) * SCALE_WARPS;
    if (warp < 4 && elected()) {
#pragma unroll
        for (unsigned first = 0; first <= STAGES; first += 4) {
            const ring at = {first + warp};
            const bool is_inbox = at.stage == STAGES;
            if (at.stage > STAGES)
                break;
            barrier_init(at.full(), is_inbox ? 1 : FILLERS);
            // What other blocks write to is empty only when their warps say so too.
            barrier_init(at.empty(),
                         WARPGROUPS_M * 4 * (is_inbox ? CLUSTER_K : WARPGROUPS_K * MULTICAST));
        }
        barrier_publish_inits();
    }
    __syncthreads();
    if constexpr (CLUSTER > 1)
        cluster_wait();
}

DEVICE void produce(const arguments &args, const tensor_maps &maps, task_list &tasks, int warp)
{
    const bool leads = warp == CONSUMERS * 4;
#ifdef QUANTISED
    if (STEP_SCALES > 0 && !leads)
        return produce_scales(args, tasks, threadIdx.x - CONSUMERS * WARPGROUP - 32);
#endif
    fill_ring(args, maps, tasks, leads);
}

// The warp's first row in a tile.
DEVICE int top_of(int warp, int slab)
{
    return warp / 4 % WARPGROUPS_M * (A_APART ? 1 : SLABS) * 64 + slab * SLAB_ROWS + warp % 4 * 16;
}

DEVICE void scale_tile(tile_accumulators &accumulators, const tile_vectors &vectors, int warp)
{
#pragma unroll
    for (int i = 0; SUM_FACTOR != 1 && i < TILE_N / 2; i++)
        accumulators[0][i] *= SUM_FACTOR;
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++)
        scale(accumulators[slab], vectors, top_of(warp, slab));
}

#ifndef RESULT_TYPE
// From a consumer's accumulators to D. `turn` counts the block's tiles.
DEVICE void finish_tile(const arguments &args, const tensor_maps &maps, const task &t,
                        const tile_vectors &vectors, tile_accumulators &accumulators,
                        strip_writer &strips, const cluster_split_k &cluster, int turn,
                        bool is_last)
{
    const int warp = strips.warp;
    if (WARPGROUPS_K > 1 && warp >= 4)
        return handover().give(accumulators, turn);
    if constexpr (WARPGROUPS_K > 1)
        handover().take(accumulators, is_last);
    scale_tile(accumulators, vectors, warp);

    if constexpr (CLUSTER_K > 1)
        cluster.begin(turn);
#pragma unroll
    for (int slab = 0; slab < SLABS; slab++) {
        if constexpr (CLUSTER_K > 1)
            cluster.send(accumulators[slab], top_of(warp, slab));
        else if constexpr (WHOLE_ROWS)
            strips.write_whole_rows(args, maps, t, vectors, accumulators[slab], top_of(warp, slab));
        else if constexpr (STRIPS_PER_WARP > 0)
            strips.write(args, maps, t, vectors, accumulators[slab], top_of(warp, slab),
                         slab == SLABS - 1);
        else
            write_directly(args, t, vectors, accumulators[slab], top_of(warp, slab));
    }
    if constexpr (CLUSTER_K > 1)
        cluster.add_up(args, t, vectors, turn, is_last);
}
#endif

DEVICE void consume(const arguments &whole, const tensor_maps &maps, task_list &tasks, int warp)
{
    const int consumer = warp / 4, k_part = WARPGROUPS_K > 1 ? consumer : 0;
    ring at;
    at.base = uniform(at.base); // or else each step would begin by waiting for a special register
    strip_writer strips = {warp};
    const cluster_split_k cluster = {(int)tasks.rank, warp};
    tile_sums sums = {}; // left undefined, they make ptxas 12 serialise every wgmma
    task t = tasks[tasks.first];
    wait_for_earlier_kernels();

    int turn = 0;
    for (unsigned number = tasks.first; tasks.tiles.has(number); number += tasks.stride, turn++) {
        if (turn > 0)
            t = tasks[number];
        if (PING_PONG && turn % 2 != consumer) {
            at.skip(t.steps);
            continue;
        }
        const arguments &args = clipped(whole, t);
        const tile_vectors vectors(args, t, consumer);
#ifdef RESULT_TYPE
        strip_program program(args, t, top_of(warp, 0), warp);
#endif
        // Looking for the next group takes a while, so it is done while the tensor cores are busy.
        const bool passes_turn = PING_PONG && tasks.tiles.has(number + tasks.stride);
        // Parities tell only two phases apart, so a consumer may not look ahead before its turn.
        if (PING_PONG && turn > 0)
            named_barrier_wait(TURN_BARRIER + consumer, 2 * WARPGROUP);
        const bool is_last = !tasks.tiles.has(number + tasks.stride);
        stagger stagger(consumer, t.steps, is_last);
        const ring last = multiply(sums, at, t, top_of(warp, 0), k_part, [&] {
            strips.send_one_held(whole, maps);
            stagger.after_step();
        });
        stagger.after_tile();
        if (passes_turn)
            named_barrier_arrive(TURN_BARRIER + 1 - consumer, 2 * WARPGROUP);
        strips.send_all_held(whole, maps);
        if (k_part == 0)
            vectors.share(consumer);
        wgmma_wait<0>();
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++)
            pin(sums[slab]);
        if (!RELEASES_AT_ONCE)
            release(last);
        with_accumulators(sums, [&](tile_accumulators &accumulators) {
#if FOLDS
            scale_tile(accumulators, vectors, warp);
            write_folded(args, maps, t, vectors, accumulators, strips, top_of(warp, 0));
#elif defined(RESULT_TYPE)
            scale_tile(accumulators, vectors, warp);
            program.run(accumulators, vectors);
#else
            finish_tile(args, maps, t, vectors, accumulators, strips, cluster, turn, is_last);
#endif
        });
    }
    strips.send_all_held(whole, maps);
    if (D_BY_TMA && elected())
        box_stores_wait<0>();
}

KERNEL(THREADS, RESIDENTS)(const arguments args, const GRID_CONSTANT tensor_maps maps)
{
    const int warp = warp_number();
    if (warp == CONSUMERS * 4 && elected())
        for (int i = 0; i < MAPS; i++)
            map_prefetch(maps.at[i]);
    task_list tasks(args);
    set_up_barriers(warp);
    if constexpr (HAS_GROUPS) {
        if (warp == 0)
            prefetch_likely_weights(args, maps, tasks);
        wait_for_earlier_kernels();
        if (!tasks.tiles.has(tasks.first))
            return;
    }

    if (warp >= CONSUMERS * 4) {
        if constexpr (PRODUCER_REGISTERS > 0)
            registers_shrink<PRODUCER_REGISTERS>();
        produce(args, maps, tasks, warp);
    } else {
        prefetch_first_steps(args, maps, tasks, warp);
        if constexpr (PRODUCER_REGISTERS > 0)
            registers_grow<CONSUMER_REGISTERS>();
        if constexpr (NF4_TABLE_BYTES > 0)
            fill_nf4_table();
        consume(args, maps, tasks, warp);
    }
}
