// Loads the lines of a gathered operand, which TMA cannot.
//
// GATHER_WARPS share out the lines, four at a time, and eight lanes copy each. The copies announce
// their own landing, so the producer waits only for empty stages. A warp has about 60 cycles for
// each copy, so they come in batches with no branch, and take one multiply each.
#include "templates/common/short_piece.cuh"
#include "templates/wgmma/patience.cuh"

struct gathered_loader {
    static constexpr int LINES = SWAPPED ? B_LINES : A_LINES, BLOCKS = SWAPPED ? B_BLOCKS : 1;
    static constexpr int OFFSET = SWAPPED ? A_BYTES : 0, SIZE = BYTES<(SWAPPED ? B_TYPE : A_TYPE)>;
    static constexpr int APART = 4 * (GATHERS ? GATHER_WARPS : 1); // a lane's lines
    static constexpr int COPIES = (LINES + APART - 1) / APART, BATCH = COPIES < 8 ? COPIES : 8;
    // With several batches, each of a line's eight lanes keeps one row of each, and lends it out.
    static constexpr bool LENDS = COPIES > BATCH;
    static constexpr int KEPT = LENDS ? (COPIES + 7) / 8 : COPIES;

    const arguments &args;
    const int piece = threadIdx.x % 8, warp_line = threadIdx.x / 32 * 4 % APART;
    const int line = warp_line + threadIdx.x % 32 / 8;
    const char *start; // the lane's piece of the next step, in row 0
    int width, kept[KEPT];

    MEMBER gathered_loader(const arguments &args, int first, int end, int k) : args(args)
    {
        start = (SWAPPED ? args.b : args.a).data + (long long)k * SIZE + piece * 16;
        width = lesser(end - first, LINES);
#pragma unroll
        for (int i = 0; GATHERS && i < KEPT; i++) {
            const int own = line + (LENDS ? 8 * i + piece : i) * APART;
            kept[i] = own < width ? (int)source_row(args, first + own) : NO_ROW;
        }
    }

    // `left` is the bytes that a line has from the lane's piece on, unless the step is WHOLE.
    template <bool WHOLE> MEMBER void copy_batch(ring at, int first, int left) const
    {
        // A longer stride counts as unaligned.
        const unsigned pitch = not_hoisted((unsigned)(SWAPPED ? args.b : args.a).ld * SIZE);
        const int place = not_hoisted(line * LINE_BYTES + ((piece ^ line) & 7) * 16);
        unsigned rows[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if constexpr (LENDS)
                rows[i] = __shfl_sync(~0u, kept[first / 8], threadIdx.x % 32 / 8 * 8 + i);
            else
                rows[i] = not_hoisted(kept[i]); // or each would hold 64 bits of an address
#pragma unroll
        for (int each = 0; each < BATCH * BLOCKS; each++) {
            const int i = each / BLOCKS, block = each % BLOCKS, further = (first + i) * APART;
            if (further + APART > LINES && line + further >= LINES)
                continue;
            const unsigned to = at.data() + OFFSET + block * B_BLOCK_BYTES + further * LINE_BYTES +
                                (place ^ further % 8 * 16);
            const char *from = start + (unsigned long long)rows[i] * pitch + block * LINE_BYTES;
            whole_piece_copy(to, from,
                             (int)rows[i] != NO_ROW && (WHOLE || left >= block * LINE_BYTES + 16));
        }
    }

    // The piece in which K ends has been filled with zeros. The tile's lines start at `first`.
    MEMBER void copy_short_pieces(ring at, int first, int left) const
    {
        const int block = left / LINE_BYTES;
        commit_copies();
        wait_for_copies<0>();
#pragma unroll 1
        for (int own = line; own < width; own += APART)
            if (const int row = (int)source_row(args, first + own); row != NO_ROW)
                copy_short_piece(shared + at.stage * STAGE_BYTES + OFFSET + block * B_BLOCK_BYTES +
                                     own * LINE_BYTES + ((piece ^ own) & 7) * 16,
                                 start + row * (SWAPPED ? args.b : args.a).ld * SIZE +
                                     block * LINE_BYTES,
                                 left % LINE_BYTES);
        fence_for_async_units();
    }

    // Past K there are zeros. Lines past the operand's width may be left as they are, as with TMA.
    template <bool WHOLE> MEMBER void copy(ring at, int first_line, int k)
    {
        const int left = lesser((int)args.k - k, TILE_K) * SIZE - piece * 16;
#pragma unroll
        for (int first = 0; first < COPIES; first += BATCH)
            if (first == 0 || warp_line + first * APART < width)
                copy_batch<WHOLE>(at, first, left);
        if (!WHOLE && left % LINE_BYTES > 0 && left % LINE_BYTES < 16)
            copy_short_pieces(at, first_line, left);
        start += TILE_K * SIZE;
        if (!has_given_up())
            barrier_arrive_after_copies(at.full());
    }
};

// For a consumer that has found a stage full. Threads wrote those lines, and tensor cores read
// them.
DEVICE void accept_gathered_lines()
{
    if constexpr (GATHERS)
        fence_for_async_units();
}
