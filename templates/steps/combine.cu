// Sums each token's outputs from its experts. For `k` choices of each of `m` tokens, A has the row
// of B that holds the output, or -1, and C has its weight. B's rows are aligned and padded to whole
// runs. D is the result, `n` wide.
//
// A thread takes a run of one token's columns, and adds the outputs in the order of the choices.
#include "templates/common/types.cuh"

constexpr int IN_FLIGHT = 8, IN_PIECE = 16 / BYTES<TYPE>, PIECES = RUN / IN_PIECE;

DEVICE void add_outputs(const arguments &args, long long token, long long column, int first,
                        float (&sums)[PIECES][IN_PIECE])
{
    int rows[IN_FLIGHT];
    unsigned weights[IN_FLIGHT];
    words<4> outputs[IN_FLIGHT][PIECES] = {};
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
        const long long choice = token * args.k + first + i;
        const bool is_choice = first + i < (int)args.k;
        rows[i] = is_choice ? ((const int *)args.a.data)[choice] : -1;
        weights[i] = is_choice ? load_bits<WEIGHT_TYPE>(args.c.data, choice) : 0;
    }
#pragma unroll
    for (int i = 0; i < IN_FLIGHT * PIECES; i++)
        if (const int row = rows[i / PIECES]; row >= 0)
            outputs[i / PIECES][i % PIECES] =
                ((const words<4> *)(args.b.data +
                                    (row * args.b.ld + column) * BYTES<TYPE>))[i % PIECES];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; i++) {
        if (rows[i] < 0)
            continue;
#pragma unroll
        for (int j = 0; j < RUN; j++) {
            const int bit = j % IN_PIECE * BITS<TYPE>;
            const unsigned bits =
                outputs[i][j / IN_PIECE].at[bit / 32] >> bit % 32 & ~0u >> (32 - BITS<TYPE>);
            float &sum = sums[j / IN_PIECE][j % IN_PIECE];
            sum = fmaf(decode<WEIGHT_TYPE>(weights[i]), decode<TYPE>(bits), sum);
        }
    }
}

DEVICE void write_run(const arguments &args, long long token, long long column,
                      const float (&sums)[PIECES][IN_PIECE])
{
    char *to = args.d.data + (token * args.d.ld + column) * BYTES<TYPE>;
    if (column + RUN <= args.n && (unsigned long long)to % 16 == 0) {
#pragma unroll
        for (int i = 0; i < PIECES; i++)
            store_wide<TYPE>(to + 16 * i, sums[i]);
        return;
    }
#pragma unroll
    for (int j = 0; j < RUN; j++)
        if (column + j < args.n)
            store<TYPE>(to, j, sums[j / IN_PIECE][j % IN_PIECE]);
}

KERNEL(THREADS, 1)(const arguments args)
{
    const long long across = divide_up(args.n, THREADS * RUN);
    wait_for_earlier_kernels();
    let_later_kernels_start();
    for (long long number = blockIdx.x; number < args.m * across; number += gridDim.x) {
        const long long token = number / across;
        const long long column = (number % across * THREADS + threadIdx.x) * RUN;
        if (column >= args.n)
            continue;
        float sums[PIECES][IN_PIECE] = {};
        for (int first = 0; first < (int)args.k; first += IN_FLIGHT)
            add_outputs(args, token, column, first, sums);
        write_run(args, token, column, sums);
    }
}
