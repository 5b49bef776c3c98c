// From global memory to the ring, by TMA, with zeros past the operands' ends.
#include "templates/ffma/tma/layout.cuh"

struct tensor_maps {
    tensor_map a, b;
};

template <bool IS_A> struct loader {
    using to = panel<IS_A>;
    static constexpr int BOXES = to::K_MAJOR ? TILE_K / SQUARE : 1, WIDTH = IS_A ? TILE_M : TILE_N;
    static constexpr int BYTES = 4 * TILE_K * (to::K_MAJOR ? WIDTH : to::PITCH);

    const tensor_map &map;
    int first, item;
    bool is_first, is_alone; // this block, among all that need the same lines

    MEMBER loader(const arguments &args, const tensor_maps &maps, const tile<unsigned> &t)
        : map(IS_A ? maps.a : maps.b), first(IS_A ? t.row : t.column)
    {
        const bool is_broadcast = (IS_A ? args.a : args.b).batch_stride == 0;
        item = is_broadcast ? 0 : t.item;
        is_first = (IS_A ? t.column : t.row) == 0 && item == (int)t.item;
        is_alone =
            (IS_A ? args.n <= TILE_N : args.m <= TILE_M) && (!is_broadcast || args.batch == 1);
    }

    MEMBER unsigned long long policy() const
    {
        return cache_policy(is_alone && !(IS_A ? A_REVISITED : B_REVISITED));
    }

    MEMBER box box_at(int k) const
    {
        return to::K_MAJOR ? box{k, first, item} : box{first, k, item};
    }

    MEMBER void load(ring at, int k) const
    {
        const unsigned start = shared_address(shared + to::START) + at.stage * STAGE_BYTES;
#pragma unroll
        for (int i = 0; i < BOXES; i++)
            box_load<1>(start + i * SQUARES * SQUARE_BYTES, map, box_at(k + i * SQUARE),
                        at.barrier(), policy());
    }

    // Prefetches of one line queue up behind each other, so only its first reader makes one.
    MEMBER void prefetch(int k) const
    {
#pragma unroll
        for (int i = 0; i < BOXES && is_first; i++)
            box_prefetch(map, box_at(k + i * SQUARE), policy());
    }
};

// Fills one stage after another. The warps take turns, or one scheduler would have all of the work.
struct feeder {
    const loader<true> a;
    const loader<false> b;
    const int k_end;
    int k;
    ring at;

    MEMBER feeder(const arguments &args, const tensor_maps &maps, const tile<unsigned> &t, ring at)
        : a(args, maps, t), b(args, maps, t), k_end(t.k_end), k(t.k_begin), at(at)
    {
    }

    MEMBER void fill(unsigned warp)
    {
        if (warp == (unsigned)k / TILE_K % (THREADS / 32) && k < k_end && elected()) {
            fence_for_async_units();
            barrier_arrive_expecting(at.barrier(), loader<true>::BYTES + loader<false>::BYTES);
            a.load(at, k);
            b.load(at, k);
        }
        k += TILE_K;
        at = at.next();
    }
};
