// From the accumulators to D.
#include "templates/common/scheduler.cuh"
#include "templates/ffma/patch.cuh"

// Warps that divide K leave their accumulators in the idle ring. They go one by one, since wide
// stores would tie them to registers in the wrong banks.
DEVICE accumulator &left_by(int part, int i, int j)
{
    static_assert(WARPS_K == 1 || sizeof(own_accumulators) * THREADS <= RING_BYTES);
    const int thread = part * PART_THREADS + threadIdx.x % PART_THREADS;
    return ((accumulator *)shared)[(i * OWN_N + j) * THREADS + thread];
}

DEVICE accumulator total_of(const own_accumulators &accumulators, int i, int j)
{
    accumulator total = WARPS_K == 1 ? accumulators[i][j] : left_by(0, i, j);
#pragma unroll
    for (int part = 1; part < WARPS_K; part++)
        total += left_by(part, i, j);
    return total;
}

struct writer {
    using rows = side<true>;
    using columns = side<false>;
    const tile_epilogue<> epilogue;
    thread_vectors<OWN_M, OWN_N> vectors;

    MEMBER writer(const arguments &args, const tile<unsigned> &t)
        : epilogue(args, t.output, t.row + rows::first(), t.column + columns::first())
    {
        vectors.fetch<true>(args, t.output,
                            [&](int i) { return epilogue.top + rows::from_first(i); });
        vectors.fetch<false>(args, t.output,
                             [&](int j) { return epilogue.left + columns::from_first(j); });
    }

    // Writes COUNT neighbours in one of the thread's lines of D.
    template <int COUNT>
    MEMBER void write_run(const own_accumulators &accumulators, int line, int start) const
    {
        constexpr int ACROSS = D_ROW_MAJOR, DOWN = !ACROSS;
        const int i = ACROSS ? line : start, j = ACROSS ? start : line;
        accumulator totals[COUNT];
#pragma unroll
        for (int at = 0; at < COUNT; at++)
            totals[at] = total_of(accumulators, i + at * DOWN, j + at * ACROSS);
        epilogue.write<ACROSS>(totals, rows::from_first(i), columns::from_first(j), vectors, i, j);
    }
};

// Every warp must have left the ring. The parts take the runs in turn.
DEVICE void write_tile(const arguments &args, const tile<unsigned> &t,
                       const own_accumulators &accumulators)
{
    if constexpr (WARPS_K > 1) {
#pragma unroll
        for (int own = 0; own < OWN_M * OWN_N; own++)
            left_by(own_part(), own / OWN_N, own % OWN_N) = accumulators[own / OWN_N][own % OWN_N];
        __syncthreads();
    }
    using along = side<!D_ROW_MAJOR>;
    constexpr int RUNS = (along::OWN + 2) / 4;
    const writer to(args, t);
#pragma unroll
    for (int run = 0; run < side<D_ROW_MAJOR>::OWN * RUNS; run++) {
        if (run % WARPS_K != own_part())
            continue;
        if (run % RUNS * 4 < along::IN_FOURS)
            to.write_run<4>(accumulators, run / RUNS, run % RUNS * 4);
        else
            to.write_run<2>(accumulators, run / RUNS, along::OWN - 2);
    }
    if constexpr (WARPS_K > 1)
        __syncthreads();
}
