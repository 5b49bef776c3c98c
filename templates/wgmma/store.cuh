// The wgmma and tcgen05 kernels' ways from accumulators in registers to D.
#include "templates/common/epilogue.cuh"
#include "templates/wgmma/layout.cuh"

static_assert(VECTORS_AT + CONSUMERS / WARPGROUPS_K * VECTORS * 256 * 4 == BARRIERS);

// The epilogue's vectors for a tile. They are fetched before its main loop, which hides the wait,
// and shared out after it.
struct tile_vectors {
    accumulator *entries;
    accumulator fetched[VECTORS + 1][2];

    MEMBER tile_vectors(const arguments &args, const task &t, int consumer)
        : entries((accumulator *)(shared + VECTORS_AT) + consumer * VECTORS * 256)
    {
#pragma unroll
        for (int i = 0; i < 2; i++)
#pragma unroll
            for (int vector = 0; vector < VECTORS; vector++) {
                const int entry = i * WARPGROUP + threadIdx.x % WARPGROUP;
                const int line = is_per_row(vector) ? source_line<A_APART, TILE_M>(t.row, entry)
                                                    : source_line<B_APART>(t.column, entry);
                const bool in_tile = entry < (is_per_row(vector) ? TILE_M : TILE_N);
                fetched[vector][i] = in_tile ? load_entry(args, vector, t.item, line) : 0;
            }
    }

    MEMBER void share(int consumer) const
    {
        if constexpr (VECTORS > 0) {
            named_barrier_wait(CONSUMER_BARRIER + consumer, WARPGROUP);
#pragma unroll
            for (int i = 0; i < 2 * VECTORS; i++)
                entries[i * WARPGROUP + threadIdx.x % WARPGROUP] = fetched[i / 2][i % 2];
            named_barrier_wait(CONSUMER_BARRIER + consumer, WARPGROUP);
        }
    }

    MEMBER accumulator at(int vector, int row, int column) const
    {
        return entries[vector * 256 + (is_per_row(vector) ? row : column)];
    }
};

// Calls visit(row, column, pair) for this lane's pairs of accumulators in COLUMNS columns from
// `start`. Rows and columns count from the lane's first.
template <int COLUMNS, class Visit>
DEVICE void each_pair(const slab_accumulators &accumulators, int start, Visit visit)
{
#pragma unroll
    for (int j = 0; j < COLUMNS / 8; j++)
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int i = start / 2 + 4 * j + 2 * half;
            const accumulator pair[] = {accumulators[i], accumulators[i + 1]};
            visit(8 * half, start + 8 * j, pair);
        }
}

// Below, `top` is the warp's first row in the tile.

// Ahead of the rest of the epilogue, since a cluster's blocks each scale their own part of K.
DEVICE void scale(slab_accumulators &accumulators, const tile_vectors &vectors, int top)
{
#pragma unroll
    for (int i = 0; (SCALES_ROWS || SCALES_COLUMNS) && i < TILE_N / 2; i++)
        accumulators[i] = scaled(accumulators[i], vectors, top + lane_row() + i / 2 % 2 * 8,
                                 i / 4 * 8 + lane_column() + i % 2);
}

DEVICE tile_epilogue<A_APART ? FINISHED : SCALED> lane_epilogue(const arguments &args,
                                                                const task &t, int top)
{
    return {args, t.output, t.row + top + lane_row(), t.column + lane_column()};
}

// D is written in strips of 16 rows by up to 128 bytes, or by the tile's width. Each warp turns its
// strips over in shared memory of its own, so it waits for no other. A column-major D must be
// aligned, and 16-bit.
//
// A multiprocessor's stores leave at only 32 bytes a cycle. So a tile's last HELD_STRIPS wait in
// registers, and go out one at a time while the tensor cores work on the next tile.
struct strip_writer {
    static constexpr int PAIR_WORDS = BYTES<D_TYPE> / 2;
    // A lane's pairs of D's values, in the order of each_pair.
    template <int COLUMNS> using finished = words<PAIR_WORDS>[COLUMNS > 0 ? COLUMNS / 4 : 1];

    struct destination {
        box at;
        int row_end, column_end;
    };

    const int warp;
    unsigned next = 0;
    int holding = 0;
    destination held_for;
    finished<WIDE_STRIP> held[HELD_STRIPS > 0 ? HELD_STRIPS : 1];

    // As TMA swizzles lines of 32, 64 or 128 bytes. Other widths are left as they are.
    template <int COLUMNS> static MEMBER int offset_of(int row, int column)
    {
        constexpr int LINE = (D_ROW_MAJOR ? COLUMNS : 16) * BYTES<D_TYPE>;
        constexpr int MASK = LINE & (LINE - 1) ? 0 : LINE / 16 - 1;
        const int offset =
            D_ROW_MAJOR ? row * LINE + column * BYTES<D_TYPE> : column * LINE + row * BYTES<D_TYPE>;
        return offset ^ (offset >> 7 & MASK) << 4;
    }

    template <int COLUMNS>
    static MEMBER void finish_strip(const arguments &args, const task &t,
                                    const tile_vectors &vectors,
                                    const slab_accumulators &accumulators, int top, int start,
                                    finished<COLUMNS> &pairs)
    {
        const auto epilogue = lane_epilogue(args, t, top);
        int count = 0;
        each_pair<COLUMNS>(accumulators, start, [&](int row, int column, const auto &pair) {
            accumulator values[2];
#pragma unroll
            for (int i = 0; i < 2; i++)
                values[i] = epilogue.finish(pair[i], row, column + i, vectors,
                                            top + lane_row() + row, lane_column() + column + i);
            store_wide<D_TYPE>(&pairs[count++], values);
        });
    }

    // In a strip of WIDTH columns.
    template <int COLUMNS, int WIDTH = COLUMNS>
    static MEMBER void put_down(char *strip, const finished<COLUMNS> &pairs)
    {
        static_assert(D_ROW_MAJOR || STRIPS_PER_WARP == 0 || PAIR_WORDS == 1);
        const int lane = not_hoisted(threadIdx.x) % 32;
        if constexpr (PAIR_WORDS == 1) {
            const int row = D_ROW_MAJOR ? lane % 16 : lane & 8;
#pragma unroll
            for (int i = 0; i < COLUMNS / 4; i += 4) {
                const int next = i + 2 < COLUMNS / 4 ? 2 : 0; // eight last columns go down twice
                const int column = 4 * i + lane / 16 * 4 * next + (D_ROW_MAJOR ? 0 : lane % 8);
                store_matrices<D_ROW_MAJOR>(strip + offset_of<WIDTH>(row, column), pairs[i].at[0],
                                            pairs[i + 1].at[0], pairs[i + next].at[0],
                                            pairs[i + next + 1].at[0]);
            }
        } else {
#pragma unroll
            for (int i = 0; i < COLUMNS / 4; i++) {
                const int row = lane_row() + i % 2 * 8, column = lane_column() + i / 2 * 8;
                *(words<PAIR_WORDS> *)(strip + offset_of<WIDTH>(row, column)) = pairs[i];
            }
        }
    }

    // Neighbouring lanes store neighbouring elements, which is all that an unaligned D allows.
    template <int COLUMNS>
    static MEMBER void store_rows(const arguments &args, const char *strip, destination to)
    {
        const int lane = not_hoisted(threadIdx.x) % 32;
        const int rows = to.row_end - to.at.y, columns = to.column_end - to.at.x;
        char *address = address_in_d(args, to.at.item, to.at.y, to.at.x + lane);
        const int targets =
            SCATTERS && lane % 16 < rows ? (int)target_row(args, to.at.y + lane % 16) : NO_ROW;
#pragma unroll 8
        for (int row = 0; row < 16; row++, address += args.d.ld * BYTES<D_TYPE>) {
            if constexpr (SCATTERS) {
                const int target = __shfl_sync(~0u, targets, row);
                if (target == NO_ROW)
                    continue;
                address = address_in_d(args, to.at.item, target, to.at.x + lane);
            }
#pragma unroll
            for (int column = 0; column < COLUMNS; column += 32)
                if (row < rows && column + lane < lesser(columns, COLUMNS))
                    store_bits<D_TYPE>(
                        address, column,
                        load_bits<D_TYPE>(strip + offset_of<COLUMNS>(row, column + lane), 0));
        }
    }

    // Two lanes take each column.
    template <int COLUMNS>
    static MEMBER void store_columns(const arguments &args, const char *strip, destination to)
    {
        const int lane = not_hoisted(threadIdx.x) % 32, row = lane % 2 * 8;
        const int columns = lesser(to.column_end - to.at.x, COLUMNS);
        char *address = address_in_d(args, to.at.item, to.at.y + row, to.at.x);
#pragma unroll 1
        for (int column = lane / 2; column < columns && to.at.y + row < to.row_end; column += 16)
            *(words<4> *)(address + column * args.d.ld * BYTES<D_TYPE>) =
                *(const words<4> *)(strip + offset_of<COLUMNS>(row, column));
    }

    // The warp's next, once TMA has done with it.
    MEMBER char *take_strip()
    {
        char *strip = shared + STRIPS + (warp * STRIPS_PER_WARP + next) * STRIP_BYTES;
        next = next + 1 == STRIPS_PER_WARP ? 0 : next + 1;
        if (!D_UNALIGNED && elected())
            box_stores_wait<(STRIPS_PER_WARP > 0 ? STRIPS_PER_WARP - 1 : 0)>();
        __syncwarp();
        return strip;
    }

    template <int COLUMNS>
    static MEMBER void store(const arguments &args, const tensor_maps &maps, const char *strip,
                             destination to)
    {
        // TMA would not stop where a group does.
        const bool without_tma = D_UNALIGNED || (RAGGED_M && to.at.y + 16 > to.row_end) ||
                                 (RAGGED_N && to.at.x + COLUMNS > to.column_end);
        if (!without_tma)
            fence_for_async_units();
        __syncwarp();
        if (without_tma && D_ROW_MAJOR)
            store_rows<COLUMNS>(args, strip, to);
        if (without_tma && !D_ROW_MAJOR)
            store_columns<COLUMNS>(args, strip, to);
        if (!D_UNALIGNED && elected()) {
            if (!without_tma)
                box_store(maps.at[COLUMNS == WIDE_STRIP ? WIDE_MAP : NARROW_MAP],
                          D_ROW_MAJOR ? to.at : box{to.at.y, to.at.x, to.at.item},
                          shared_address(strip));
            box_stores_commit(); // even of none, since the wait above counts strips
        }
    }

    template <int COLUMNS>
    MEMBER void send(const arguments &args, const tensor_maps &maps, const finished<COLUMNS> &pairs,
                     destination to)
    {
        if (RAGGED_N && to.at.x >= to.column_end)
            return;
        char *strip = take_strip();
        put_down<COLUMNS>(strip, pairs);
        store<COLUMNS>(args, maps, strip, to);
    }

    // A part at a time, since registers could not hold it all beside the accumulators. NVRTC 12
    // crashes if COLUMNS is a local constant.
    template <int START = 0, int COLUMNS = (TILE_N - START < 32 ? TILE_N - START : 32)>
    static MEMBER void
    put_down_whole_rows(const arguments &args, const task &t, const tile_vectors &vectors,
                        const slab_accumulators &accumulators, int top, char *strip)
    {
        finished<COLUMNS> pairs;
        finish_strip<COLUMNS>(args, t, vectors, accumulators, top, START, pairs);
        put_down<COLUMNS, TILE_N>(strip + START * BYTES<D_TYPE>, pairs);
        if constexpr (START + COLUMNS < TILE_N)
            put_down_whole_rows<START + COLUMNS>(args, t, vectors, accumulators, top, strip);
    }

    // The others move up, since registers cannot be indexed.
    MEMBER void send_one_held(const arguments &args, const tensor_maps &maps)
    {
        if (HELD_STRIPS == 0 || holding == 0)
            return;
        send<WIDE_STRIP>(args, maps, held[0], held_for);
        holding--;
        held_for.at.x += WIDE_STRIP;
#pragma unroll
        for (int strip = 1; strip < HELD_STRIPS; strip++)
#pragma unroll
            for (int i = 0; i < WIDE_STRIP / 4; i++)
                held[strip - 1][i] = held[strip][i];
    }

    MEMBER void send_all_held(const arguments &args, const tensor_maps &maps)
    {
#pragma unroll 1
        while (HELD_STRIPS > 0 && holding > 0)
            send_one_held(args, maps);
    }

    MEMBER void write_whole_rows(const arguments &args, const tensor_maps &maps, const task &t,
                                 const tile_vectors &vectors, const slab_accumulators &accumulators,
                                 int top)
    {
        if (t.row + top >= args.m)
            return;
        char *strip = take_strip();
        put_down_whole_rows(args, t, vectors, accumulators, top, strip);
        store<TILE_N>(args, maps, strip,
                      {{t.column, t.row + top, t.output}, (int)args.m, (int)args.n});
    }

    // If it `holds`, nothing may be held yet.
    MEMBER void write(const arguments &args, const tensor_maps &maps, const task &t,
                      const tile_vectors &vectors, const slab_accumulators &accumulators, int top,
                      bool holds)
    {
        constexpr int WIDE_STRIPS = TILE_N / WIDE_STRIP;
        const int sent = WIDE_STRIPS - (holds ? HELD_STRIPS : 0);
        auto from = [&](int start) {
            const box at = {t.column + start, t.row + top, RAGGED_M || RAGGED_N ? 0 : t.output};
            return destination{at, (int)args.m, (int)args.n};
        };
        if (t.row + top >= args.m)
            return;
#pragma unroll
        for (int strip = 0; strip < sent; strip++) {
            finished<WIDE_STRIP> pairs;
            finish_strip<WIDE_STRIP>(args, t, vectors, accumulators, top, strip * WIDE_STRIP,
                                     pairs);
            send<WIDE_STRIP>(args, maps, pairs, from(strip * WIDE_STRIP));
        }
        if constexpr (NARROW_STRIP > 0) {
            finished<NARROW_STRIP> pairs;
            finish_strip<NARROW_STRIP>(args, t, vectors, accumulators, top, TILE_N - NARROW_STRIP,
                                       pairs);
            send<NARROW_STRIP>(args, maps, pairs, from(TILE_N - NARROW_STRIP));
        }
#pragma unroll
        for (int strip = sent; strip < WIDE_STRIPS; strip++)
            finish_strip<WIDE_STRIP>(args, t, vectors, accumulators, top, strip * WIDE_STRIP,
                                     held[strip - sent]);
        holding = WIDE_STRIPS - sent;
        held_for = from(sent * WIDE_STRIP);
    }
};

// In a column-major D, which is what few rows become when A and B are swapped, lanes already hold
// neighbouring elements. That is enough for a narrow tile, or for fp32.
DEVICE void write_directly(const arguments &args, const task &t, const tile_vectors &vectors,
                           const slab_accumulators &accumulators, int top)
{
    const auto epilogue = lane_epilogue(args, t, top);
    each_pair<TILE_N>(accumulators, 0, [&](int row, int column, const auto &pair) {
        epilogue.write<true>(pair, row, column, vectors, top + lane_row() + row,
                             lane_column() + column);
    });
}
