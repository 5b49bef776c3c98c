// How the wgmma and tcgen05 kernels divide their threads, their shared memory and their work.
#include "templates/common/groups.cuh"
#include "templates/common/integers.cuh"
#include "templates/instructions/tma.cuh"

constexpr int LINE_BYTES = 128, WARPGROUP = 128;
constexpr bool CONVERTS =
    IS_INTEGER<A_TYPE> && BITS<A_TYPE> < BITS<B_TYPE> || IS_FP4; // to B's type
constexpr bool HAS_GROUPS = RAGGED_M || RAGGED_N || RAGGED_K;
constexpr int CLUSTER = CLUSTER_M * CLUSTER_N * CLUSTER_K;
// Blocks that need the same B multicast it, unless they are tcgen05's PEERS, which hold half each.
constexpr int B_SHARERS = CLUSTER_M / PEERS, B_WIDTH = TILE_N / PEERS;
constexpr int MULTICAST = B_SHARERS * CLUSTER_N;
constexpr bool A_BY_TMA = !A_UNALIGNED && !IS_GATHERED<true>;
constexpr bool B_BY_TMA = !B_UNALIGNED && !IS_GATHERED<false>;
constexpr bool HAS_UNALIGNED = A_UNALIGNED || B_UNALIGNED, BY_TMA = A_BY_TMA || B_BY_TMA;

// Consumers either share each tile's rows, or take whole tiles in turn. A consumer's rows come in
// slabs of 64, one instruction each; each of its warps holds 16 rows of every slab. Where
// converting weights is what takes the time, two warpgroups may each take half of every step.
constexpr int WARPGROUPS_M = PING_PONG ? 1 : CONSUMERS / WARPGROUPS_K,
              SLABS = TILE_M / WARPGROUPS_M / 64;
static_assert(WARPGROUPS_K == 1 || WARPGROUPS_M == 1);
using slab_accumulators = accumulator[TILE_N / 2];
using tile_accumulators = slab_accumulators[SLABS];

// Tiles may share out a group's columns evenly. Each then loads and multiplies only as many as it
// has, to the next multiple of GRAIN.
constexpr bool FITS_GROUPS = GRAIN < TILE_N;

// For an epilogue whose pairs are further apart than a tile is wide, a tile's two halves come from
// places this far apart in the weights. Tiles are still numbered as if they were whole.
template <int APART, int WIDTH = TILE_N> DEVICE int source_line(int tile_start, int line)
{
    if constexpr (APART == 0)
        return tile_start + line;
    const unsigned half = WIDTH / 2, first = (unsigned)tile_start / 2;
    return first + first / greater(APART, 1) * APART + line % half + line / half * APART;
}

// If the weights are A, the kernel FOLDS such a tile, and a consumer has a slab in each half.
constexpr int A_APART = SWAPPED ? HALVES_APART : 0, B_APART = SWAPPED ? 0 : HALVES_APART;
constexpr int SLAB_ROWS = A_APART ? TILE_M / 2 : 64; // from one slab to the next

DEVICE int warp_number()
{
    return uniform(threadIdx.x / 32);
}

// Of a warp's 16 rows, lane l holds rows l / 4 and l / 4 + 8. Of every 8 columns it holds the pair
// from 2 (l % 4). So accumulator 4 j + 2 h + i is row l / 4 + 8 h, column 8 j + 2 (l % 4) + i.

DEVICE int lane_row()
{
    return threadIdx.x % 32 / 4;
}

DEVICE int lane_column()
{
    return threadIdx.x % 4 * 2;
}

// Shared memory. The host lays it out, in wgmma_layout.c, and a part that is not needed is empty.
//
//     0           | stage 0 | stage 1 | ...       each is | A: A_BYTES | B | in STAGE_BYTES
//     STRIPS      | warp 0's | warp 1's | ...     D on its way out
//     NF4_TABLE   | see nf4_table.cuh |
//     INBOX       | from block 0 | from 1 | ...   split-K in a cluster: OWN_FRAGMENTS each
//     HANDOVER    | FRAGMENTS |                   split-K between warpgroups
//     A_HEADS     | stage 0's | stage 1's | ...   16 bytes for each unaligned line; then B_HEADS
//     SCALES      | slot 0 | slot 1 | ...         each is | A_SCALES | ZEROS | B_SCALES | floats
//     VECTORS_AT  | consumer 0's | ...            the epilogue's vectors, 256 entries each
//     BARRIERS    | full, empty | ...             a pair for each stage, and one for the inbox
//
// A stage holds one step of K, as lines of 128 bytes. A line runs along K if the operand does in
// memory. Otherwise it has 64 rows or columns (32 in tf32), and as many lines make a block. Weights
// are narrower than B, so their lines may be shorter, or B may need several blocks of lines.
constexpr int A_LINE_BYTES = TILE_K * BITS<A_TYPE> / 8, B_BLOCK_BYTES = B_LINES * LINE_BYTES;
constexpr int B_BLOCKS = TILE_K * BITS<B_TYPE> / 8 / LINE_BYTES;

// An instruction takes 32 bytes of K: along a line, or else 16 lines. Descriptors count in 16s.
constexpr int A_ADVANCE = A_ROW_MAJOR ? 2 : LINE_BYTES, B_ADVANCE = B_ROW_MAJOR ? LINE_BYTES : 2;

// A last step that K leaves part empty would have to be filled with zeros. So it is loaded from
// further back, and its first SKIPPED instructions, of four, are left out.
//
//     K       ... | the step before | last |
//     stage              | skipped  | last |
constexpr int BACKED_K = SKIPPED * TILE_K / 4;

// Split-K moves accumulators in fragments: a warp's 16 rows by 8 columns.
constexpr int FRAGMENT_BYTES = 16 * 8 * 4;

// Named barriers; 0 is the whole block's.
constexpr int CONSUMER_BARRIER = 1, TURN_BARRIER = 4, WIPE_BARRIER = 6, HANDOVER_BARRIER = 8,
              SUMS_BARRIER = 12, PATIENCE_BARRIER = 15;

// D has a map for whole strips, and one for a narrower last. The host passes only those in use.
constexpr int WIDE_STRIP = STRIP_BYTES / 16 / BYTES<D_TYPE>, NARROW_STRIP = TILE_N % WIDE_STRIP;
constexpr bool WHOLE_ROWS = STRIP_BYTES > 16 * LINE_BYTES;
constexpr bool D_BY_TMA = STRIPS_PER_WARP > 0 && !D_UNALIGNED && D_TYPE != NONE;
constexpr int A_MAP = 0, B_MAP = A_BY_TMA + A_ENDS_SHORT;
constexpr int WIDE_MAP = B_MAP + B_BY_TMA + B_ENDS_SHORT;
constexpr int NARROW_MAP = WIDE_MAP + (D_BY_TMA && TILE_N >= WIDE_STRIP);
constexpr int MAPS = NARROW_MAP + (D_BY_TMA && NARROW_STRIP > 0);

struct tensor_maps {
    tensor_map at[MAPS > 0 ? MAPS : 1];
};

// A position in the ring of stages. Each has a barrier that says it is full, and one for empty.
// The pair after the last stage's is the inbox's.
struct ring {
    unsigned stage = 0, phase = 0;
    unsigned slot = 0; // of its scales, which only advance() keeps track of
    unsigned base = shared_address(shared);

    MEMBER void advance()
    {
        slot = slot + 1 == SLOTS ? 0 : slot + 1;
        if (++stage == STAGES) {
            stage = 0;
            phase ^= 1;
        }
    }

    MEMBER ring next() const
    {
        ring after = *this;
        after.advance();
        return after;
    }

    MEMBER void skip(unsigned steps)
    {
        phase ^= (stage + steps) / STAGES % 2;
        stage = (stage + steps) % STAGES;
    }

    MEMBER unsigned data() const
    {
        return base + stage * STAGE_BYTES;
    }

    MEMBER unsigned full() const
    {
        return base + BARRIERS + stage * 16;
    }

    MEMBER unsigned empty() const
    {
        return full() + 8;
    }
};

// One block's part of a cluster's tile. It may lie wholly outside D, or its group. A fitted tile's
// `column_end` is its own, which keeps it from storing its neighbour's columns.
struct task {
    int item, output, row, column;
    int k, steps;
    int row_end, column_end, k_end;

    MEMBER bool is_backed(int step_k) const
    {
        return SKIPPED > 0 && k_end - step_k <= TILE_K - BACKED_K;
    }

    MEMBER int loaded_from(int step_k) const
    {
        return is_backed(step_k) ? step_k - BACKED_K : step_k;
    }
};

// With groups, whole warps must ask together, and for numbers that do not decrease.
struct task_list {
    scheduler_for<unsigned, TILE_M * CLUSTER_M, TILE_N * CLUSTER_N, BAND, 32> tiles;
    unsigned rank, first, stride, batch, all_k;

    MEMBER explicit task_list(const arguments &args)
        : tiles(args), rank(CLUSTER > 1 ? rank_in_cluster() : 0), first(blockIdx.x / CLUSTER),
          stride(gridDim.x / CLUSTER), batch((unsigned)args.batch), all_k((unsigned)args.k)
    {
    }

    MEMBER task operator[](unsigned number) const
    {
        const auto t = tiles[number];
        const unsigned steps = divide_up(t.k_end - t.k_begin, TILE_K), slice = rank % CLUSTER_K;
        const unsigned begin = steps * slice / CLUSTER_K, end = steps * (slice + 1) / CLUSTER_K;
        // An empty part of K takes one step beyond the end, where loads give zeros.
        const unsigned k =
            end > begin ? t.k_begin + begin * TILE_K : divide_up(all_k, TILE_K) * TILE_K;
        unsigned column = t.column + rank / CLUSTER_M % CLUSTER_N * TILE_N,
                 column_end = t.column_end;
        if constexpr (FITS_GROUPS)
            share_out(tiles, column, column_end);
        return {(int)t.item,    (int)t.output,   (int)(t.row + rank % CLUSTER_M * TILE_M),
                (int)column,    (int)k,          (int)greater(end - begin, 1u),
                (int)t.row_end, (int)column_end, (int)t.k_end};
    }

    // Tiles of one width keep in step, and so share their loads through L2.
    template <class Group>
    static MEMBER void share_out(const Group &group, unsigned &column, unsigned &column_end)
    {
        const unsigned grains = divide_up((unsigned)(group.end - group.begin), GRAIN);
        const unsigned width = divide_up(grains, group.across * CLUSTER_N) * GRAIN;
        column = group.begin + (column - group.begin) / TILE_N * width;
        column_end = lesser(column + width, column_end);
    }
};
