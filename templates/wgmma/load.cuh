// The producer of the wgmma and tcgen05 kernels, which fills the ring of stages.
#include "templates/wgmma/gathered.cuh"
#include "templates/wgmma/patience.cuh"
#include "templates/wgmma/unaligned.cuh"

// Loads an aligned operand. SHARERS blocks need the same tile, so each fetches a part for all.
// Their ranks are STRIDE apart.
//
// TMA fills lines outside the operand with zeros, but L2 serves no more than about seven such lines
// a nanosecond, to the whole device. So unless the host finds that it FILLS_EDGES in time, they are
// left unloaded, which spoils only accumulators that are never stored. A short last tile then has a
// map of its own, after the first.
// Where each tile has its own width, it takes as many boxes of BOX_LINES as it needs.
template <int TYPE, bool K_MAJOR, int WIDTH, int SHARERS, int STRIDE, bool ENDS_SHORT,
          bool REVISITED, int BOX_LINES, int APART>
struct tma_loader {
    static constexpr bool FITS = BOX_LINES < WIDTH;
    // A step is BLOCKS boxes of LINE bytes along K. A map of 4-bit weights counts in bytes.
    static constexpr int LINE =
        TILE_K * BITS<TYPE> < 8 * LINE_BYTES ? TILE_K * BITS<TYPE> / 8 : LINE_BYTES;
    static constexpr int BLOCKS = TILE_K * BITS<TYPE> / 8 / LINE,
                         PER_ELEMENT = BITS<TYPE> == 4 ? 2 : 1, BOX_K = LINE_BYTES / BYTES<TYPE>;

    int item, first, part, width;
    const tensor_map &map;
    bool is_first, is_alone; // this cluster, among all that need the same tile

    MEMBER tma_loader(const tensor_map *maps, const operand &from, const task_list &tasks,
                      const task &t, int first, int extent, bool first_in_item,
                      unsigned readers_in_item)
        : item(from.batch_stride ? t.item : 0), first(first), part(tasks.rank / STRIDE % SHARERS),
          width(width_from(first, extent)), map(maps[ENDS_SHORT && width < WIDTH]),
          is_first(first_in_item && item == t.item),
          is_alone(readers_in_item == 1 && (from.batch_stride || tasks.batch == 1))
    {
    }

    static MEMBER int width_from(int first, int extent)
    {
        if (FILLS_EDGES)
            return WIDTH;
        if (first >= extent)
            return 0;
        return ENDS_SHORT || FITS || !K_MAJOR ? lesser(extent - first, WIDTH) : WIDTH;
    }

    // Where the lines do not divide evenly, the parts overlap, or the last box runs over.
    MEMBER int bytes() const
    {
        constexpr int MULTIPLE = FITS ? BOX_LINES : K_MAJOR ? SHARERS : BOX_K;
        return divide_up(width, MULTIPLE) * MULTIPLE * BLOCKS * LINE;
    }

    template <class Action> MEMBER void each_box(int k, Action act) const
    {
        if constexpr (FITS) {
#pragma unroll 1
            for (int line = part * BOX_LINES; line < width; line += SHARERS * BOX_LINES)
#pragma unroll
                for (int i = 0; i < BLOCKS; i++)
                    act((i * WIDTH + line) * LINE,
                        box{k / PER_ELEMENT + i * BOX_K, first + line, item});
            return;
        }
        if constexpr (APART > 0 && K_MAJOR) {
            constexpr int BOXES = SHARERS > 1 ? 1 : 2, LINES = WIDTH / SHARERS / BOXES;
#pragma unroll
            for (int i = 0; i < BOXES; i++)
                if (const int line = (part + i) * LINES; width > 0)
                    act(line * LINE, box{k, source_line<APART, WIDTH>(first, line), item});
            return;
        }
        const int lines = K_MAJOR ? width : BOX_K, each = divide_up(lines, SHARERS);
        const int line = lesser(part * each, lines - each);
#pragma unroll
        for (int i = 0; i < (K_MAJOR ? BLOCKS : (WIDTH + BOX_K - 1) / BOX_K); i++) {
            if (K_MAJOR && width > 0)
                act((i * WIDTH + line) * LINE,
                    box{k / PER_ELEMENT + i * BOX_K, first + line, item});
            if (!K_MAJOR && width > i * BOX_K)
                act((i * BOX_K + line) * LINE,
                    box{source_line<APART, WIDTH>(first, i * BOX_K), k + line, item});
        }
    }

    // Prefetches of one line queue up behind each other, so only its first reader makes one.
    MEMBER void prefetch(int k) const
    {
        if (is_first)
            each_box(k, [&](int, box at) {
                box_prefetch(map, at, cache_policy(is_alone && !REVISITED));
            });
    }

    MEMBER void load(unsigned to, int k, unsigned barrier) const
    {
        constexpr unsigned FIRST_RANKS = ((1 << SHARERS * STRIDE) - 1) / ((1 << STRIDE) - 1);
        const unsigned ranks = FIRST_RANKS
                               << (SHARERS == CLUSTER ? 0 : rank_in_cluster() - part * STRIDE);
        each_box(k, [&](int offset, box at) {
            box_load<SHARERS>(to + offset, map, at, barrier, cache_policy(is_alone && !REVISITED),
                              ranks);
        });
    }
};

// One thread is enough, unless there are lines to copy or offsets to search.
constexpr bool LONE_PRODUCER = !HAS_UNALIGNED && !GATHERS && !HAS_GROUPS;

struct producer {
    static constexpr bool A_EARLY = A_CONSTANT && A_BY_TMA, B_EARLY = B_CONSTANT && B_BY_TMA;
    // Unaligned, a step is finished this many after it is begun, and is whole once LAG more have
    // landed. The consumers may free a stage only once they have started on the next.
    static constexpr int LAG = (A_UNALIGNED && A_ROW_MAJOR) || (B_UNALIGNED && !B_ROW_MAJOR);
    static constexpr int UNALIGNED_AHEAD = STAGES - 2 < 4 + LAG ? STAGES - 2 : 4 + LAG;
    // The next kernel may start this many steps before the last, so that its head start follows on.
    static constexpr int OVERLAP_STEPS = 4;

    const task t;
    const bool leads;
    const tma_loader<A_TYPE, A_ROW_MAJOR, TILE_M, CLUSTER_N, CLUSTER_M, A_ENDS_SHORT, A_REVISITED,
                     TILE_M, A_APART>
        tma_a;
    const tma_loader<B_TYPE, !B_ROW_MAJOR, B_WIDTH, B_SHARERS, 1, B_ENDS_SHORT, B_REVISITED,
                     B_BOX_LINES, PEERS == 1 ? B_APART : 0>
        tma_b;
    const unaligned_loader<A_ROW_MAJOR, A_LINES, CLUSTER_N, 0, 0, A_HEADS> unaligned_a;
    const unaligned_loader<!B_ROW_MAJOR, B_LINES, B_SHARERS, A_UNALIGNED * A_LINES / CLUSTER_N / 32,
                           A_BYTES, B_HEADS>
        unaligned_b;

    MEMBER producer(const arguments &args, const tensor_maps &maps, const task_list &tasks,
                    unsigned number, bool leads)
        : t(tasks[number]), leads(leads),
          tma_a(maps.at + A_MAP, args.a, tasks, t, t.row, t.row_end,
                t.column - begin_of<RAGGED_N>(tasks) < TILE_N * CLUSTER_N, tasks.tiles.across),
          tma_b(maps.at + (B_BY_TMA ? B_MAP : 0), args.b, tasks, t, first_of_b(tasks), t.column_end,
                t.row - begin_of<RAGGED_M>(tasks) < TILE_M * CLUSTER_M, tasks.tiles.down),
          unaligned_a(args.a, t.item, t.row, t.row_end, (int)args.k, tasks.rank),
          unaligned_b(args.b, t.item, first_of_b(tasks), t.column_end, (int)args.k, tasks.rank)
    {
    }

    // The first row or column of the item.
    template <bool IS_RAGGED, class Tasks> static MEMBER int begin_of(const Tasks &tasks)
    {
        if constexpr (IS_RAGGED)
            return tasks.tiles.begin;
        return 0;
    }

    MEMBER int first_of_b(const task_list &tasks) const
    {
        return PEERS > 1 ? source_line<HALVES_APART>(t.column, tasks.rank % 2 * B_WIDTH) : t.column;
    }

    // In the warp that leads. Asked together with that, ptxas would loop over the lanes at each
    // box.
    MEMBER bool drives_tma() const
    {
        return BY_TMA && (LONE_PRODUCER || elected());
    }

    MEMBER void expect_boxes(ring at) const
    {
        barrier_arrive_expecting(at.full(), A_BY_TMA * tma_a.bytes() + B_BY_TMA * tma_b.bytes());
    }

    // An operand that the caller has called constant need not wait for the kernel ahead.
    MEMBER void load_constants() const
    {
        if (!(A_EARLY || B_EARLY) || !leads || !drives_tma())
            return;
        ring at;
#pragma unroll 1
        for (int step = 0; step < lesser(t.steps, STAGES); step++, at.advance()) {
            expect_boxes(at);
            if (A_EARLY)
                tma_a.load(at.data(), t.loaded_from(t.k + step * TILE_K), at.full());
            if (B_EARLY)
                tma_b.load(at.data() + A_BYTES, t.loaded_from(t.k + step * TILE_K), at.full());
        }
    }

    // The first stages of what cannot be loaded yet.
    MEMBER void prefetch() const
    {
#pragma unroll 1
        for (int step = 0; step < lesser(t.steps, STAGES); step++) {
            const int k = t.k + step * TILE_K;
            const bool has_second_phase = step + STAGES < t.steps;
            if (A_EARLY ? has_second_phase : A_BY_TMA)
                tma_a.prefetch(t.loaded_from(k + A_EARLY * STAGES * TILE_K));
            if (B_EARLY ? has_second_phase : B_BY_TMA)
                tma_b.prefetch(t.loaded_from(k + B_EARLY * STAGES * TILE_K));
        }
    }

    MEMBER void load_by_tma(ring at, int k, bool started) const
    {
        if (!(started && (A_EARLY || B_EARLY)))
            expect_boxes(at);
        if (A_BY_TMA && !(started && A_EARLY))
            tma_a.load(at.data(), t.loaded_from(k), at.full());
        if (B_BY_TMA && !(started && B_EARLY))
            tma_b.load(at.data() + A_BYTES, t.loaded_from(k), at.full());
    }

    MEMBER void copy_unaligned(ring at, int step) const
    {
        if constexpr (A_UNALIGNED)
            unaligned_a.copy(at, t.k + step * TILE_K, step == 0, step == t.steps);
        if constexpr (B_UNALIGNED)
            unaligned_b.copy(at, t.k + step * TILE_K, step == 0, step == t.steps);
    }

    MEMBER void finish_unaligned(ring at) const
    {
        wait_for_copies<UNALIGNED_AHEAD - LAG>();
        __syncwarp();
        if constexpr (A_UNALIGNED)
            unaligned_a.slide(at);
        if constexpr (B_UNALIGNED)
            unaligned_b.slide(at);
        fence_for_async_units();
        __syncwarp();
        if (MULTICAST == 1 && elected())
            barrier_arrive(at.full());
        if (MULTICAST > 1 && elected()) {
            const int of_a = A_UNALIGNED ? unaligned_a.exchange(at) : 0;
            const int of_b = B_UNALIGNED ? unaligned_b.exchange(at) : 0;
            barrier_arrive_expecting(at.full(), of_a + of_b);
        }
    }

    MEMBER void begin_step(ring at, int step, bool had_head_start, bool is_last) const
    {
        if (is_last && step >= t.steps - OVERLAP_STEPS)
            let_later_kernels_start();
        barrier_wait(at.empty(), at.phase ^ 1);
        if (step < t.steps && leads && drives_tma() && !has_given_up())
            load_by_tma(at, t.k + step * TILE_K, had_head_start && step < STAGES);
    }

    // The time of this loop adds to memory's latency, so a short last step is kept out of it.
    MEMBER void fill_gathered(const arguments &args, ring &at, bool had_head_start,
                              bool is_last) const
    {
        const int first = SWAPPED ? tma_b.first : t.row;
        gathered_loader gathered(args, first, SWAPPED ? t.column_end : t.row_end, t.k);
        const int whole_steps = lesser(t.steps, ((int)args.k - t.k) / TILE_K);
        int step = 0;
#pragma unroll 1
        for (; step < whole_steps; step++, at.advance()) {
            begin_step(at, step, had_head_start, is_last);
            gathered.copy<true>(at, first, t.k + step * TILE_K);
        }
        if (step < t.steps) {
            begin_step(at, step, had_head_start, is_last);
            gathered.copy<false>(at, first, t.k + step * TILE_K);
            at.advance();
        }
        if (is_last) { // a thread's copies must not outlive it
            commit_copies();
            wait_for_copies<0>();
        }
    }

    // With small tiles, this loop is what a step waits for.
    MEMBER void fill_alone(ring &at, bool had_head_start, bool is_last) const
    {
        const int end = t.k + t.steps * TILE_K;
        const int started = had_head_start ? t.k + STAGES * TILE_K : 0;
        const int overlap = is_last ? greater(end - OVERLAP_STEPS * TILE_K, t.k) : -1;
#pragma unroll 1
        for (int k = t.k; k != end; k += TILE_K, at.advance()) {
            if (k == overlap)
                let_later_kernels_start();
            barrier_wait(at.empty(), at.phase ^ 1);
            if (!has_given_up())
                load_by_tma(at, k, k < started);
        }
    }

    MEMBER void fill(const arguments &args, ring &at, bool had_head_start, bool is_last) const
    {
        if constexpr (LONE_PRODUCER)
            return fill_alone(at, had_head_start, is_last);
        if constexpr (GATHERS)
            return fill_gathered(args, at, had_head_start, is_last);
        ring landing = at;
#pragma unroll 1
        for (int step = 0; step < t.steps + (HAS_UNALIGNED ? UNALIGNED_AHEAD : 0); step++) {
            if (step < t.steps + LAG) {
                begin_step(at, step, had_head_start, is_last);
                copy_unaligned(at, step);
            }
            if (step < t.steps)
                at.advance();
            if constexpr (HAS_UNALIGNED) {
                commit_copies();
                if (step >= UNALIGNED_AHEAD) {
                    finish_unaligned(landing);
                    landing.advance();
                }
            }
        }
    }
};

// While the kernel ahead finishes, memory would stand idle. This is not left to the producer, whose
// loads it would delay when that kernel has already ended.
DEVICE void prefetch_first_steps(const arguments &args, const tensor_maps &maps, task_list &tasks,
                                 int warp)
{
    if (BY_TMA && !HAS_GROUPS && warp == 0 && tasks.tiles.has(tasks.first) && elected())
        producer(args, maps, tasks, tasks.first, true).prefetch();
    __syncwarp();
}

// Likewise for a group's weights. Offsets are mostly older than the kernel ahead, as in the second
// product of a layer of experts. Those that come with an index are as new as it is.
template <class Tasks>
DEVICE void prefetch_likely_weights(const arguments &args, const tensor_maps &maps, Tasks tasks)
{
    if constexpr (!GATHERS && (RAGGED_M ? B_BY_TMA : RAGGED_N && A_BY_TMA)) {
        if (tasks.tiles.template has<true>(tasks.first) && elected()) {
            const producer p(args, maps, tasks, tasks.first, true);
#pragma unroll 1
            for (int step = 0; step < lesser(p.t.steps, STAGES); step++)
                RAGGED_M ? p.tma_b.prefetch(step * TILE_K) : p.tma_a.prefetch(step * TILE_K);
        }
        __syncwarp();
    }
}

// `leads` is true in the warp that drives TMA.
DEVICE void fill_ring(const arguments &args, const tensor_maps &maps, task_list &tasks, bool leads)
{
    if (!HAS_UNALIGNED && !GATHERS && !(leads && (!LONE_PRODUCER || elected())))
        return;
    ring at;
    for (unsigned number = tasks.first; tasks.tiles.has(number); number += tasks.stride) {
        const producer p(args, maps, tasks, number, leads);
        const bool starts_early = number == tasks.first && !HAS_GROUPS;
        if (starts_early) {
            p.load_constants();
            if (HAS_UNALIGNED || GATHERS)
                __syncwarp();
            wait_for_earlier_kernels();
        }
        p.fill(args, at, starts_early, !tasks.tiles.has(number + tasks.stride));
    }
    // A signal to a block that has gone is a fault, so this one stays for the last of them.
    for (int stage = 0; MULTICAST > 1 && stage < STAGES; stage++, at.advance())
        barrier_wait(at.empty(), at.phase ^ 1);
}

// A group's last step of K reads on into the next group. Either factor might be NaN there, so both
// are wiped from line `depth` of each block of 64. The WIPERS threads must then wait for each
// other.
template <int WIPERS> DEVICE void wipe_step(ring at, int depth)
{
    words<4> *pieces = (words<4> *)(shared + at.stage * STAGE_BYTES);
    barrier_wait(at.full(), at.phase);
#pragma unroll 1
    for (unsigned piece = threadIdx.x % WIPERS; piece < STAGE_BYTES / 16; piece += WIPERS)
        if ((int)(piece / 8 % 64) >= depth)
            pieces[piece] = {};
    fence_for_async_units();
}
