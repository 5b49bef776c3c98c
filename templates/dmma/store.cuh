// From the f64 families' accumulators to D. A warp's lanes fill whole sectors either way that D
// lies, so each stores its own elements.
#include "templates/common/epilogue.cuh"
#include "templates/dmma/layout.cuh"

// Warps that divide K each finish some of the lanes' rows.
constexpr int KEPT_M = OWN_M / WARPS_K, PART_THREADS = THREADS / WARPS_K;
static_assert(OWN_M % WARPS_K == 0);

// Accumulators wait in the idle ring if warps must add up their parts, or if the epilogue is so
// long that it takes a row at a time, in a loop.
constexpr bool SETS_ASIDE = WARPS_K > 1 || LONG_EPILOGUE;

DEVICE any_double *left_by(int part, int i, int j)
{
    return (any_double *)shared + (i * OWN_N + j) * THREADS + part * PART_THREADS +
           threadIdx.x % PART_THREADS;
}

DEVICE double total_of(own_accumulators &accumulators, int i, int j)
{
    double total = SETS_ASIDE ? *left_by(0, i, j) : accumulators.at(i, j);
#pragma unroll
    for (int part = 1; part < WARPS_K; part++)
        total += *left_by(part, i, j);
    return total;
}

// Where K is short, waiting for C to come from memory would be much of a tile's time.
DEVICE void prefetch_c(const arguments &args, const task &t)
{
#if HAS_ASYNC_COPY
    constexpr int LINE = 16, ACROSS = (C_ROW_MAJOR ? TILE_N : TILE_M) / LINE; // of L2, in doubles
    const tile_epilogue<> corner(args, t.output, t.row, t.column);
#pragma unroll 1
    for (int i = threadIdx.x; i < TILE_M * TILE_N / LINE; i += THREADS) {
        const int row = C_ROW_MAJOR ? i / ACROSS : i % ACROSS * LINE;
        const int column = C_ROW_MAJOR ? i % ACROSS * LINE : i / ACROSS;
        if (corner.beta != 0 && corner.holds(row, column))
            prefetch_to_l2(corner.c + 8 * index_of<C_ROW_MAJOR>(args.c, 0, row, column));
    }
#endif
}

// An aligned C ends on a multiple of 16 bytes, so a pair is all inside or all outside.
DEVICE void load_run_of_c(const tile_epilogue<> &from, int row, int column, double (&run)[RUN])
{
    if constexpr (C_TYPE != NONE && C_ROW_MAJOR && !C_UNALIGNED && RUN == 2) {
        // Compared as a double, beta would queue behind other warps' matrix instructions.
        const bool reads_c = same_bits<real_bits>(from.beta) << 1 != 0;
        words<4> pair = {};
        if (reads_c && from.holds(row, column))
            pair = *(const words<4> *)(from.c + 8 * index_of<true>(from.args.c, 0, row, column));
#pragma unroll
        for (int i = 0; i < RUN; i++)
            run[i] = decode<F64>((bits_in<F64>)pair.at[2 * i + 1] << 32 | pair.at[2 * i]);
    } else {
#pragma unroll
        for (int i = 0; i < RUN; i++)
            run[i] = from.load_c(row, column + i);
    }
}

// C may be D, so no load of it can pass a store. All of these rows are finished first.
template <int ROWS>
DEVICE void write_rows(const arguments &args, const task &t, own_accumulators &accumulators,
                       int first)
{
    auto row_of = [](int i) { return i * ROWS_APART; };
    auto column_of = [](int j) { return j / RUN * BAND + j % RUN; };
    const unsigned top = t.row + warp_row() + row_of(first) + lane_row();
    const unsigned left = t.column + warp_column() + lane_column();
    const tile_epilogue<> epilogue(args, t.output, top, left);
    thread_vectors<ROWS, OWN_N> vectors;
    vectors.template fetch<true>(args, t.output, [&](int i) { return top + row_of(i); });
    vectors.template fetch<false>(args, t.output, [&](int j) { return left + column_of(j); });

    double values[ROWS][OWN_N / RUN][RUN];
#pragma unroll
    for (int i = 0; i < ROWS; i++)
#pragma unroll
        for (int j = 0; j < OWN_N; j += RUN)
            load_run_of_c(epilogue, row_of(i), column_of(j), values[i][j / RUN]);
#pragma unroll
    for (int i = 0; i < ROWS; i++)
#pragma unroll
        for (int j = 0; j < OWN_N; j++) {
            const long long row = top + row_of(i), column = left + column_of(j);
            double &value = values[i][j / RUN][j % RUN];
            value = value_of(args, {t.output, SWAPPED ? column : row, SWAPPED ? row : column,
                                    epilogue.holds(row_of(i), column_of(j)),
                                    total_of(accumulators, first + i, j),
                                    BIAS_TYPE == NONE ? 0 : vectors.at(BIAS, i, j), value,
                                    epilogue.alpha, epilogue.beta});
        }
#pragma unroll
    for (int i = 0; i < ROWS; i++)
#pragma unroll
        for (int j = 0; j < OWN_N; j += RUN)
            epilogue.store_run<true>(values[i][j / RUN], row_of(i), column_of(j));
}

DEVICE void write_tile(const arguments &args, const task &t, own_accumulators &accumulators)
{
    constexpr int TOGETHER = LONG_EPILOGUE ? 1 : KEPT_M * OWN_N <= 16 ? KEPT_M : 16 / OWN_N;
    constexpr int UNROLLED = LONG_EPILOGUE ? 1 : KEPT_M;
    if constexpr (SETS_ASIDE) {
#pragma unroll
        for (int own = 0; own < OWN_M * OWN_N; own++)
            *left_by(warp_part(), own / OWN_N, own % OWN_N) =
                accumulators.at(own / OWN_N, own % OWN_N);
        __syncthreads();
    }
#pragma unroll UNROLLED
    for (int i = 0; i < KEPT_M; i += TOGETHER)
        write_rows<TOGETHER>(args, t, accumulators, warp_part() * KEPT_M + i);
    if constexpr (SETS_ASIDE)
        __syncthreads();
}
