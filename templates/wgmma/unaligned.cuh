// Loads a 16-bit operand whose lines start anywhere, which TMA cannot.
//
// Nine aligned pieces of 16 bytes cover a line. They are copied as they are, and then one thread
// slides the line into shape:
//
//     copied   ...ABCDE FGHIJKLM NOPQRSTU ... xyz.....
//     wanted   ABCDEFGH IJKLMNOP ... ...xyz
//
// Across K, the first piece goes to a `head` beside the stages. Along K, each stage takes a whole
// cache line, so a line's later pieces are found in the next stage.
//
// Each warp looks after whole groups of 32 lines, so warps need not wait for each other. SHARERS
// blocks need the same lines, so they take groups in turn, and send each other the finished ones.
#include "templates/common/short_piece.cuh"
#include "templates/wgmma/layout.cuh"

// The operand's lines start OFFSET bytes into a stage, and its heads at HEADS_AT.
template <bool K_MAJOR, int COUNT, int SHARERS, int FIRST_WARP, int OFFSET, int HEADS_AT>
struct unaligned_loader {
    static constexpr int ROUND = 4 * SHARERS * 32; // lines from a warp's group to its next
    const char *origin, *end;
    long long line_bytes;
    int width_left, k_end, lane, part, own_line;

    MEMBER unaligned_loader(const operand &from, int item, int first, int extent, int k_end,
                            unsigned rank)
        : origin(from.data + 2 * index_of<K_MAJOR>(from, item, first, 0)),
          end(from.data + 2 * (index_of<K_MAJOR>(from, item, extent - 1, k_end - 1) + 1)),
          line_bytes(2 * from.ld), width_left(lesser(extent - first, COUNT)), k_end(k_end),
          lane(threadIdx.x % 32), part(rank % SHARERS),
          own_line(((threadIdx.x / 32 - FIRST_WARP) % 4 * SHARERS + part) * 32)
    {
    }

    // What lies beyond the operand's width is left as it is, as with TMA.
    MEMBER int lines_in_use() const
    {
        return K_MAJOR ? width_left : divide_up(width_left, 64) * 64;
    }

    static MEMBER int head_of(ring at, int line)
    {
        return HEADS_AT + (at.stage * COUNT + line) * 16;
    }

    static MEMBER int place_of(int line, int piece)
    {
        return OFFSET + line * LINE_BYTES + ((piece ^ line) & 7) * 16;
    }

    // Fills a piece with the `left` bytes that its line still has, and then zeros.
    MEMBER void copy_part(unsigned to, const char *from, int left) const
    {
        const int bytes = greater(0, lesser(left, 16));
        if (from + 16 <= end)
            piece_copy(to, from, bytes);
        else
            copy_short_piece(shared + (to - shared_address(shared)), from, bytes);
    }

    // How far past a cache line one of a group's lines starts. It is the same in all of a warp's
    // groups and steps.
    MEMBER int shift_of(int line) const
    {
        const unsigned low = (unsigned)(unsigned long long)origin;
        return (low + (own_line + line) * (unsigned)line_bytes) % LINE_BYTES;
    }

    // L2 serves a cache line in one request only if it goes to one line here, with its sectors of
    // 32 bytes kept whole. So it is only turned, to bring the sector where the step starts to the
    // front.
    static MEMBER int turned_place_of(int line, unsigned shift, int piece)
    {
        return place_of(line, piece - shift / 32 * 2);
    }

    // The last step is completed by one more call, which borrows the next stage.
    template <bool WHOLE> MEMBER void copy_along(ring at, int group, int k, bool is_first) const
    {
        const int lines = width_left - group, bytes = 2 * lesser(k_end - k, 64);
        const char *start = origin + (group + lane / 8) * line_bytes + 2LL * k;
#pragma unroll
        for (int i = 0; i < 8; i++, start += 4 * line_bytes) {
            const int line = 4 * i + lane / 8, offset = lane % 8 * 16;
            // Worked out afresh on the rare path, to spare registers.
            const int shift = WHOLE ? shift_of(line) : (unsigned long long)start % LINE_BYTES;
            const unsigned to =
                at.data() + group * LINE_BYTES + turned_place_of(line, shift, lane % 8);
            const char *from = (const char *)((unsigned long long)start & ~127ull | offset);
            if (line >= lines || (is_first && offset + 16 <= shift))
                continue;
            if constexpr (WHOLE)
                piece_copy(to, from, 16);
            else
                copy_part(to, from, bytes + shift - offset);
        }
    }

    // Across K, lines are unrelated. `lines` of the group's hold `bytes` each.
    template <bool WHOLE>
    MEMBER void copy_across(ring at, int group, const char *corner, int lines, int bytes) const
    {
        auto copy = [&](unsigned to, const char *start, int line, int piece) {
            const int shift = (unsigned long long)start % 16;
            if constexpr (WHOLE)
                piece_copy(to, start - shift + 16 * piece, piece == 8 ? shift : 16);
            else
                copy_part(to, start - shift + 16 * piece,
                          line < lines ? bytes + shift - 16 * piece : 0);
        };
        copy(shared_address(shared) + head_of(at, group + lane), corner + lane * line_bytes, lane,
             0);
        const char *start = corner + lane / 8 * line_bytes;
#pragma unroll(WHOLE ? 8 : 1)
        for (int i = 0; i < 8; i++, start += 4 * line_bytes) {
            const int line = 4 * i + lane / 8;
            copy(at.data() + group * LINE_BYTES + place_of(line, lane % 8), start, line,
                 lane % 8 + 1);
        }
    }

    // Called for each step of a tile, and perhaps once more with `is_beyond`.
    MEMBER void copy(ring at, int k, bool is_first, bool is_beyond) const
    {
#pragma unroll 1
        for (int group = own_line; group < lines_in_use(); group += ROUND) {
            if constexpr (K_MAJOR) {
                if (!is_first && k + 64 <= k_end)
                    copy_along<true>(at, group, k, false);
                else
                    copy_along<false>(at, group, k, is_first);
            } else if (!is_beyond) {
                const int column = group / 64 * 64, depth = k + group % 64;
                const char *corner = origin + depth * line_bytes + 2 * column;
                const int lines = k_end - depth, bytes = 2 * lesser(width_left - column, 64);
                if (lines > 32 && bytes == LINE_BYTES)
                    copy_across<true>(at, group, corner, lines, bytes);
                else
                    copy_across<false>(at, group, corner, lines, bytes);
            }
        }
    }

    // Where the i-th of a line's nine pieces was copied to.
    static MEMBER int copied_at(ring at, int line, unsigned shift, int i)
    {
        if constexpr (K_MAJOR) {
            const unsigned piece = shift / 16 + i, stage = piece < 8 ? at.stage : at.next().stage;
            return stage * STAGE_BYTES + turned_place_of(line, shift, piece);
        }
        return i == 0 ? head_of(at, line) : at.stage * STAGE_BYTES + place_of(line, i - 1);
    }

    MEMBER void slide(ring at) const
    {
        const unsigned shift = shift_of(lane);
#pragma unroll 1
        for (int group = own_line; group + lane < lines_in_use(); group += ROUND) {
            const int line = not_hoisted(group + lane);
            const unsigned first = at.stage * STAGE_BYTES + place_of(line, 0);
            unsigned w[36];
#pragma unroll
            for (int i = 0; i < 9; i++) {
                const words<4> loaded = *(words<4> *)(shared + copied_at(at, line, shift, i));
#pragma unroll
                for (int j = 0; j < 4; j++)
                    w[4 * i + j] = loaded.at[j];
            }
#pragma unroll
            for (int i = 0; i < 34; i++)
                w[i] = shift & 8 ? w[i + 2] : w[i];
#pragma unroll
            for (int i = 0; i < 33; i++)
                w[i] = shift & 4 ? w[i + 1] : w[i];
#pragma unroll
            for (int i = 0; i < 8; i++) {
                words<4> slid;
#pragma unroll
                for (int j = 0; j < 4; j++)
                    slid.at[j] = __funnelshift_r(w[4 * i + j], w[4 * i + j + 1], shift * 8);
                *(words<4> *)(shared + (first ^ i * 16)) = slid;
            }
        }
    }

    // One lane sends its warp's groups. Returns the bytes that the same warp of the other block
    // sends.
    MEMBER int exchange(ring at) const
    {
        static_assert(SHARERS <= 2 || !HAS_UNALIGNED);
        auto bytes_from = [&](int group) {
            return greater(lesser(lines_in_use() - group, 32), 0) * LINE_BYTES;
        };
        int expected = 0;
#pragma unroll
        for (int first = 0; SHARERS == 2 && first < COUNT; first += ROUND) {
            const int own = first + own_line;
            if (bytes_from(own) > 0)
                copy_to_block(at.data() + OFFSET + own * LINE_BYTES, bytes_from(own), at.full(),
                              1 - part);
            expected += bytes_from(own ^ 32);
        }
        return expected;
    }
};
