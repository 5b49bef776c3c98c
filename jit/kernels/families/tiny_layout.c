/* Lays out the tiny kernel's shared memory, and pads it against the bank conflicts that it counts.
 */
#include "jit/kernels/families/tiny.h"

#include "jit/base/util.h"

enum { LANES = 32, BANKS = 32, LINE_PADDINGS = 3, ITEM_PADDINGS = 8 };

/* A matrix as the kernel has it. Its lines follow each other along one size, and run along another.
 */
struct view {
    const struct matrix_class *matrix;
    enum size lines, length;
};

static struct view view_of(const struct problem *p, int which)
{
    const struct matrix_class *matrices[] = {&p->a, &p->b, &p->c, &p->d};
    const enum size rows = which == TINY_B ? SIZE_K : SIZE_M;
    const enum size columns = which == TINY_A ? SIZE_K : SIZE_N;
    const bool by_rows = matrices[which]->layout == JIT_GEMM_ROW_MAJOR;
    return (struct view){matrices[which], by_rows ? rows : columns, by_rows ? columns : rows};
}

static int tile_along(const struct tiling *t, enum size size)
{
    return size == SIZE_M ? t->tile_m : size == SIZE_N ? t->tile_n : t->tile_k;
}

static int patches_across(const struct tiling *t)
{
    return t->patch.by_mma ? 4 : (int)divide_up(t->tile_n, t->patch.columns);
}

int tiny_patches(const struct tiling *t, int rows)
{
    const int64_t down = t->patch.by_mma ? 8 * divide_up(t->tile_m, 8LL * t->patch.rows)
                                         : divide_up(rows, t->patch.rows);
    return (int)down * patches_across(t);
}

static bool is_fixed(const struct multiply *multiply, const struct tiling *t, enum size size)
{
    struct problem p = multiply->problem;
    return size != t->patch.long_size && !problem_varies(&p, size) &&
           !(multiply->is_in_panels && size == (p.swapped ? SIZE_N : SIZE_M)) &&
           *problem_size(&p, size) == tile_along(t, size);
}

/* The largest power of two that divides both, of which `most` is one. */
static int common_run(int count, int most)
{
    return (int)min64(count & -count, most);
}

/* Before any padding. A length that varies is taken to be a little short of its bucket's. */
static struct tiny_room room_for(const struct tiling *t, const struct tiny_layout *layout,
                                 struct view view)
{
    const bool *fixes = layout->fixes;
    const int bytes = dtype_bytes(view.matrix->dtype), piece = WIDE_BYTES / bytes;
    struct tiny_room room = {.element_bytes = bytes,
                             .lines = tile_along(t, view.lines),
                             .length = tile_along(t, view.length)};
    room.is_packed = view.matrix->unaligned && view.length != t->patch.long_size &&
                     (!fixes[view.length] || room.length % piece != 0);
    room.moves_by_elements = view.matrix->unaligned && (!room.is_packed || view.matrix->pointers);
    room.run = !room.is_packed ? piece : fixes[view.length] ? common_run(room.length, piece) : 1;
    room.pitch = !room.is_packed         ? (int)round_up(room.length, piece)
                 : fixes[view.length]    ? room.length
                 : view.length == SIZE_M ? layout->likely_rows
                                         : (room.length - 1) | 1;
    room.item_stride =
        (room.is_packed && view.lines == SIZE_M ? layout->likely_rows : room.lines) * room.pitch;
    return room;
}

/* How many cycles a warp's access takes. 128 bytes' worth of lanes go at a time, or twice as many
 * if they ask in pairs, and a bank serves one address a cycle. */
static int count_wavefronts(const int addresses[LANES], int bytes)
{
    const int unit = (int)max64(bytes, 4), places = 4 * BANKS / unit;
    bool has_pairs[] = {true, true};
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < COUNT_OF(has_pairs); i++)
            has_pairs[i] &= addresses[lane] == addresses[lane ^ 1 << i];
    const int together = (int)min64(has_pairs[0] || has_pairs[1] ? 2 * places : places, LANES);
    int wavefronts = 0;
    for (int first = 0; first < LANES; first += together) {
        int asked[BANKS][LANES], counts[BANKS] = {0}, most = 1;
        for (int lane = first; lane < first + together; lane++) {
            const int address = addresses[lane] / unit, place = address & (places - 1);
            int i = 0;
            while (i < counts[place] && asked[place][i] != address)
                i++;
            if (i == counts[place])
                asked[place][counts[place]++] = address;
            most = (int)max64(most, counts[place]);
        }
        wavefronts += most;
    }
    return wavefronts;
}

/* Where each lane of the first warp starts, along each size. */
struct lanes {
    int at[LANES][SIZE_COUNT];
};

static struct lanes first_warp(const struct tiling *t, const struct tiny_layout *layout, int which)
{
    const int across = patches_across(t), patches = tiny_patches(t, layout->likely_rows);
    struct lanes lanes = {0};
    for (int lane = 0; lane < LANES; lane++) {
        int *at = lanes.at[lane];
        at[SIZE_M] = lane % patches / across * layout->run_m;
        at[SIZE_N] = t->patch.by_mma && which == TINY_B ? lane / 4 : lane % across * layout->run_n;
        at[SIZE_K] =
            (t->patch.by_mma ? lane % 4 : lane / patches % t->patch.slices) * layout->depth;
        at[SIZE_BATCH] = lane / patches % t->patch.items;
    }
    return lanes;
}

static void keep_if_better(struct tiny_room *best, struct tiny_room room, struct view view,
                           const struct lanes *lanes)
{
    int addresses[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const int *at = lanes->at[lane];
        addresses[lane] = room.element_bytes * (at[SIZE_BATCH] * room.item_stride +
                                                at[view.lines] * room.pitch + at[view.length]);
    }
    room.wavefronts = count_wavefronts(addresses, room.width * room.element_bytes);
    if (best->wavefronts == 0 || room.wavefronts < best->wavefronts)
        *best = room;
}

/* Padding adds at most half to a line, or to an item. */
static struct tiny_room padded(struct tiny_room plain, struct view view, const struct lanes *lanes,
                               int items)
{
    struct tiny_room best = plain;
    keep_if_better(&best, plain, view, lanes);
    for (int lines = 0; lines < LINE_PADDINGS && !plain.is_packed; lines++)
        for (int ends = !lines; ends < (items > 1 ? ITEM_PADDINGS : 1); ends += ends ? ends : 1) {
            struct tiny_room room = plain;
            room.pitch += lines * plain.run;
            room.item_stride = room.lines * room.pitch + ends * plain.run;
            if (best.wavefronts > 1 && 2 * room.item_stride <= 3 * plain.item_stride)
                keep_if_better(&best, room, view, lanes);
        }
    return best;
}

/* A packed room also has space for its phase. */
static int room_bytes(const struct tiny_room *room, int items)
{
    const int item = room->is_packed ? room->lines * room->length : room->item_stride;
    return (int)round_up((int64_t)items * item * room->element_bytes, WIDE_BYTES) +
           room->is_packed * WIDE_BYTES;
}

static void place_rooms(const struct problem *p, const struct tiling *t, struct tiny_layout *layout)
{
    struct tiny_room *rooms = layout->rooms;
    for (int i = TINY_A; i <= TINY_C; i++) {
        rooms[i].start_bytes = layout->stage_bytes;
        layout->stage_bytes += room_bytes(&rooms[i], t->patch.items);
    }
    const int ring = rooms[TINY_D].start_bytes = t->stages * layout->stage_bytes;
    int64_t beyond = room_bytes(&rooms[TINY_D], t->patch.items);
    for (int i = TINY_A; i <= TINY_B; i++) { /* which a patch that overhangs reads past */
        const int own =
            (i == TINY_A ? t->patch.rows : t->patch.columns) * (t->patch.by_mma ? 8 : 1);
        const int stride = view_of(p, i).length == SIZE_K ? rooms[i].pitch + 1 : 1;
        beyond = max64(beyond, (int64_t)own * stride * rooms[i].element_bytes);
    }
    const int parts = t->patch.long_size != SIZE_K
                          ? 0
                          : 16 * t->warps_m * t->patch.rows * t->patch.columns *
                                dtype_bytes(dtypes[p->d.dtype].accumulator);
    layout->shared_bytes = (int)round_up(max64(ring + beyond, parts), WIDE_BYTES);
}

static struct tiny_layout laid_out(const struct multiply *multiply, const struct tiling *t,
                                   bool rows_adjoin)
{
    const struct problem *p = &multiply->problem;
    struct tiny_layout layout = {.run_m = 1, .run_n = 1, .depth = 1};
    for (enum size size = SIZE_M; size <= SIZE_K; size++)
        layout.fixes[size] = is_fixed(multiply, t, size);
    layout.likely_rows =
        layout.fixes[SIZE_M] || t->patch.long_size == SIZE_M
            ? t->tile_m
            : (int)min64((bucket_bottom(t->tile_m) + t->tile_m) / 2 | 1, t->tile_m);

    /* A thread takes as many neighbours as it can read at once. */
    int *const runs[] = {&layout.run_m, &layout.run_n, &layout.depth};
    const int most[] = {t->patch.rows, t->patch.columns, (int)power_of_two_at_most(t->tile_k)};
    const int count = t->patch.long_size == SIZE_K ? TINY_C : TINY_MATRICES;
    for (int i = 0; i < count; i++) {
        const struct view view = view_of(p, i);
        if (view.matrix->dtype)
            layout.rooms[i] = room_for(t, &layout, view);
        if (i <= TINY_B)
            *runs[view.length] =
                (int)max64(*runs[view.length], common_run(most[view.length], layout.rooms[i].run));
    }

    if (rows_adjoin)
        layout.run_m = t->patch.rows;
    if (t->patch.by_mma) {
        layout.run_m = 1;
        layout.run_n = 2;
        layout.depth = layout.fixes[SIZE_K] && t->tile_k % 2 == 0 && t->tile_k > 4
                           ? (int)min64(layout.depth, 2)
                           : 1;
    }

    for (int i = 0; i < count; i++) {
        const struct lanes lanes = first_warp(t, &layout, i);
        const struct view view = view_of(p, i);
        struct tiny_room *room = &layout.rooms[i];
        const bool is_single =
            i == TINY_C || (t->patch.by_mma && i == TINY_B && view.length == SIZE_N);
        room->width = is_single ? 1 : common_run(*runs[view.length], room->run);
        if (view.matrix->dtype)
            *room = padded(*room, view, &lanes, t->patch.items);
    }
    place_rooms(p, t, &layout);
    return layout;
}

/* A thread's rows lie at constant offsets if they adjoin, which is worth a few conflicts. */
struct tiny_layout tiny_lay_out(const struct multiply *multiply, const struct tiling *t)
{
    const struct tiny_layout apart = laid_out(multiply, t, false);
    if (apart.fixes[SIZE_M] || t->patch.long_size != SIZE_BATCH || t->patch.by_mma)
        return apart;
    const struct tiny_layout adjoining = laid_out(multiply, t, true);
    for (int i = 0; i < TINY_MATRICES; i++)
        if (adjoining.rooms[i].wavefronts > apart.rooms[i].wavefronts + 1)
            return apart;
    return adjoining;
}
