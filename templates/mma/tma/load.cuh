// The producer of the mma family's TMA kernel: one warp, which fills the ring.
#include "templates/mma/tma/layout.cuh"

// An operand has a second map if its last tile may end short.
struct tensor_maps {
    tensor_map at[2 + A_ENDS_SHORT + B_ENDS_SHORT];
};

// TMA fills what lies past the end of K with zeros. It is slow to do so, so whole lines and boxes
// past M or N are left unloaded, which spoils only accumulators that are never stored.
template <bool IS_A> struct box_loader {
    using to = panel<IS_A>;
    static constexpr bool ENDS_SHORT = IS_A ? A_ENDS_SHORT : B_ENDS_SHORT;
    // A map of 4-bit weights counts in bytes.
    static constexpr int PER_UNIT = BITS<to::TYPE> == 4 ? 2 : 1;
    static constexpr int BOX_LENGTH = to::LENGTH / to::BOXES;
    static constexpr int UNROLLED = to::K_MAJOR ? to::BOXES : 1; // or the producer would spill

    const tensor_map *map;
    int item, first, lines, boxes;
    bool is_first, is_alone; // this block, among all that need the same lines

    MEMBER box_loader(const arguments &args, const tensor_maps &maps, const task_list &tasks,
                      const task &t)
    {
        const bool is_broadcast = (IS_A ? args.a : args.b).batch_stride == 0;
        item = is_broadcast ? 0 : t.item;
        first = IS_A ? t.row : t.column;
        const int width = lesser((int)(IS_A ? t.row_end : t.column_end) - first, to::WIDTH);
        lines = ENDS_SHORT ? width : to::LINES;
        boxes = to::K_MAJOR || to::BOXES == 1 ? to::BOXES : divide_up(width, BOX_LENGTH);
        map = maps.at + (IS_A ? 0 : 1 + A_ENDS_SHORT) + (lines < to::LINES);
        is_first = (IS_A ? t.column : t.row) == 0 && item == t.item;
        is_alone = (IS_A ? tasks.tiles.across : tasks.tiles.down) == 1 &&
                   (!is_broadcast || args.batch == 1);
    }

    MEMBER int bytes() const
    {
        return boxes * lines * to::PITCH;
    }

    MEMBER unsigned long long policy() const
    {
        return cache_policy(is_alone && !(IS_A ? A_REVISITED : B_REVISITED));
    }

    MEMBER box box_at(int i, int k) const
    {
        return to::K_MAJOR ? box{(k + i * BOX_LENGTH) / PER_UNIT, first, item}
                           : box{first + i * BOX_LENGTH, k, item};
    }

    MEMBER void load(ring at, int k) const
    {
        const unsigned start = shared_address(shared + to::START) + at.offset;
#pragma unroll UNROLLED
        for (int i = 0; i < boxes; i++)
            box_load<1>(start + i * to::LINES * to::PITCH, *map, box_at(i, k), at.full(), policy());
    }

    // Prefetches of one line queue up behind each other, so only its first reader makes one.
    MEMBER void prefetch(int k) const
    {
#pragma unroll UNROLLED
        for (int i = 0; is_first && i < boxes; i++)
            box_prefetch(*map, box_at(i, k), policy());
    }
};

// While the kernel ahead finishes, memory would stand idle. This is not left to the producer, whose
// loads it would delay when that kernel has already ended.
DEVICE void prefetch_first_steps(const arguments &args, const tensor_maps &maps, task_list &tasks)
{
    if (!RAGGED_M && !RAGGED_N && tasks.tiles.has(tasks.first) && elected()) {
        const task t = tasks[tasks.first];
        const box_loader<true> a(args, maps, tasks, t);
        const box_loader<false> b(args, maps, tasks, t);
#pragma unroll 1
        for (int k = t.k_begin; k < (int)lesser(t.k_end, t.k_begin + STAGES * TILE_K);
             k += TILE_K) {
            a.prefetch(k);
            b.prefetch(k);
        }
    }
    __syncwarp();
}

DEVICE void produce(const arguments &args, const tensor_maps &maps, task_list &tasks)
{
    // The next kernel may start this many steps before the last, so that its head start follows on.
    constexpr int OVERLAP_STEPS = 4;
    ring at;
    if (RAGGED_M || RAGGED_N)
        wait_for_earlier_kernels();
    for (unsigned number = tasks.first; tasks.tiles.has(number); number += tasks.stride) {
        const task t = tasks[number];
        const box_loader<true> a(args, maps, tasks, t);
        const box_loader<false> b(args, maps, tasks, t);
        const bool is_last = !tasks.tiles.has(number + tasks.stride);
        wait_for_earlier_kernels();
#pragma unroll 1
        for (int k = t.k_begin; k < (int)t.k_end; k += TILE_K, at = at.next()) {
            if (is_last && k + OVERLAP_STEPS * TILE_K >= (int)t.k_end)
                let_later_kernels_start();
            barrier_wait(at.empty(), at.phase ^ 1);
            if (elected()) {
                fence_for_async_units();
                barrier_arrive_expecting(at.full(), a.bytes() + b.bytes());
                a.load(at, k);
                b.load(at, k);
            }
        }
    }
}
