// The scales and zero points of a lane's lines of integer weights, fetched a step ahead. A family
// includes this after its own lane_line.
#include "templates/common/scales.cuh"
#include "templates/mma/layout.cuh"

static_assert(WARP_K == 64 && A_ROW_MAJOR, "a step is one run of each line");

struct weight_groups {
    using from = panel<true>;
    static constexpr int BANDS = from::BANDS;
    // A run is cut into this many, so that none straddles two of the caller's groups.
    static constexpr int GROUPS = SCALE_A_BLOCK_K % 32 ? 4 : SCALE_A_BLOCK_K % 64 ? 2 : 1;

    struct group {
        float scale, zero;
    };

    const arguments &args;
    const task &t;
    int next_k;
    group groups[BANDS][GROUPS], ahead[BANDS][GROUPS]; // this step's, and the next's on their way

    MEMBER weight_groups(const arguments &args, const task &t)
        : args(args), t(t), next_k(t.k_begin + warp_k())
    {
        fetch_groups();
    }

    static MEMBER int row_of(int band)
    {
        return warp_row() + BAND * band + lane_line();
    }

    static MEMBER const char *find(int stage, int band, int byte)
    {
        return shared + stage + from::at(row_of(0), warp_k() * BITS<A_TYPE> / 8 + byte) +
               BAND * band * from::PITCH;
    }

    // Past an edge the nearest group stands in, which spares each load a branch.
    MEMBER void fetch_groups()
    {
#pragma unroll
        for (int i = 0; i < BANDS * GROUPS; i++) {
            const long long row = lesser<long long>(t.row + row_of(i / GROUPS), args.m - 1);
            const long long k = lesser<long long>(next_k + i % GROUPS * (64 / GROUPS), args.k - 1);
            ahead[i / GROUPS][i % GROUPS] = {
                SCALE_A_BLOCK_K ? load_scale<true>(args, t.item, row, k) : 1,
                load_zero(args, t.item, row, k)};
        }
        next_k += TILE_K;
    }

    MEMBER void advance_groups()
    {
#pragma unroll
        for (int i = 0; i < BANDS * GROUPS; i++)
            groups[i / GROUPS][i % GROUPS] = ahead[i / GROUPS][i % GROUPS];
        if constexpr (SCALE_A_BLOCK_K > 0)
            fetch_groups();
    }
};
