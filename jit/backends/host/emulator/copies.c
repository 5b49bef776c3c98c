/* Asynchronous copies: by a thread, between blocks, and by TMA. Those that a thread waits for land
 * only then, and those that signal an mbarrier in any order. */
#include "jit/backends/host/emulator/cluster.h"
#include "jit/base/util.h"

/* ---- cp.async, which writes as a thread does ---- */

static char *own_piece(const struct work *work)
{
    return work->block->shared + offset_at(work->issuer, work->address, work->bytes, work->bytes);
}

static void land_piece(const struct work *work)
{
    memcpy(own_piece(work), work->piece, work->bytes);
}

void cp_async(struct thread *thread)
{
    struct work work = work_for(thread, land_piece);
    const char *from = pointer_operand(thread, 1);
    const uint64_t bytes = operand(thread, 2);
    work.bytes = operand(thread, 3) ? (unsigned)operand(thread, 3) : PIECE;
    if (bytes > work.bytes || (bytes > 0 && (uintptr_t)from % work.bytes != 0))
        fault(thread, "gives cp.async %d bytes at %p", (int)bytes, (const void *)from);
    work.address = (unsigned)operand(thread, 0);
    if (bytes > 0) /* compute-sanitizer counts a short copy as reading its whole piece */
        memcpy(work.piece, from, work.bytes);
    memset((char *)work.piece + bytes, 0, work.bytes - bytes);
    memset(own_piece(&work), POISON, work.bytes);
    queue_add(&thread->copies, work);
}

void cp_async_commit(struct thread *thread)
{
    thread->copies.groups++;
}

void cp_async_wait(struct thread *thread)
{
    queue_wait(&thread->copies, operand(thread, 0));
}

static void land_arrival(const struct work *work)
{
    struct queue *copies = &work->issuer->copies;
    queue_wait(copies, copies->groups - work->bytes);
    mbarrier_complete(work, 1, 0);
}

/* It ends a group to mark the copies that it follows, and keeps that group's number as `bytes`. */
void cp_async_arrive(struct thread *thread)
{
    struct work work = work_for(thread, land_arrival);
    work.barrier = (unsigned)operand(thread, 0);
    work.bytes = ++thread->copies.groups;
    queue_add(&thread->block->cluster->loose, work);
}

/* ---- To another block ---- */

static struct work work_with_barrier(struct thread *thread, void (*land)(const struct work *work),
                                     uint64_t barrier)
{
    struct work work = work_for(thread, land);
    work.address = (unsigned)operand(thread, 0);
    work.barrier = (unsigned)barrier;
    work.block = block_at(thread, work.address);
    if (block_at(thread, work.barrier) != work.block)
        fault(thread, "gives %s an address in one block and an mbarrier in another", work.name);
    return work;
}

static void land_store(const struct work *work)
{
    async_write(work, work->address, work->piece);
    mbarrier_complete(work, 0, PIECE);
}

void st_async(struct thread *thread)
{
    struct work work = work_with_barrier(thread, land_store, operand(thread, 2));
    memcpy(work.piece, pointer_operand(thread, 1), PIECE);
    async_spoil(&work, work.address);
    queue_add(&thread->block->cluster->loose, work);
}

static uint64_t digest_of_span(const struct work *work, unsigned address, unsigned swizzle)
{
    uint64_t digest = 0;
    for (unsigned done = 0; done < work->bytes; done += PIECE)
        digest = digest_with(digest, async_read(work, swizzled(address + done, swizzle)));
    return digest;
}

static void land_copy(const struct work *work)
{
    check_digest(work, digest_of_span(work, work->source, PIECE));
    for (unsigned done = 0; done < work->bytes; done += PIECE)
        async_write(work, work->address + done, async_read(work, work->source + done));
    mbarrier_complete(work, 0, work->bytes);
}

void bulk_copy(struct thread *thread)
{
    struct work work = work_with_barrier(thread, land_copy, operand(thread, 3));
    work.source = (unsigned)operand(thread, 1);
    work.bytes = (unsigned)operand(thread, 2);
    if (work.bytes % PIECE != 0 || work.block == thread->block)
        fault(thread, "gives cp.async.bulk %u bytes, or its own block", work.bytes);
    work.digest = digest_of_span(&work, work.source, PIECE);
    for (unsigned done = 0; done < work.bytes; done += PIECE)
        async_spoil(&work, work.address + done);
    queue_add(&thread->block->cluster->loose, work);
}

/* ---- TMA ---- */

static unsigned line_bytes(const struct tensor_map *map)
{
    return (unsigned)(map->box[0] * map_element_bytes(map->element));
}

/* The rules of cuTensorMapEncodeTiled. */
const char *map_fault(const struct tensor_map *map)
{
    for (int i = 0; i < 3; i++)
        if (map->extents[i] < 1 || map->extents[i] > 4 * GIB)
            return "an extent is not from 1 to 2^32";
    for (int i = 0; i < 2; i++) {
        if (map->stride_bytes[i] % PIECE != 0 || (uint64_t)map->stride_bytes[i] >> 40)
            return "a stride is not a multiple of 16 bytes, below 2^40";
        if (map->box[i] < 1 || map->box[i] > 256)
            return "a side of the box is not from 1 to 256";
    }
    return map->address % PIECE != 0      ? "the address is not a multiple of 16"
           : line_bytes(map) % PIECE != 0 ? "the box's lines are not a multiple of 16 bytes"
                                          : NULL;
}

/* The instruction's map, if the box may start where it does. */
static const struct tensor_map *checked_map(const struct thread *thread)
{
    const struct tensor_map *map = *(const struct tensor_map **)pointer_operand(thread, 1);
    if (!map)
        fault(thread, "uses a tensor map that the launch does not have");
    const int start = *(const int *)pointer_operand(thread, 2);
    if ((int64_t)start * map_element_bytes(map->element) % PIECE != 0)
        fault(thread,
              "starts a box at element %d of its lines, which is not at a multiple of 16 bytes",
              start);
    return map;
}

void bulk_tensor_prefetch(struct thread *thread)
{
    checked_map(thread);
}

static void add_box(struct work *work)
{
    const struct thread *thread = work->issuer;
    const struct tensor_map *map = work->box.map = checked_map(thread);
    memcpy(work->box.at, pointer_operand(thread, 2), sizeof work->box.at);
    const unsigned width = line_bytes(map);
    work->box.swizzle = width == 32 || width == 64 || width == 128 ? width : PIECE;
    work->bytes = width * (unsigned)map->box[1];
    offset_at(thread, work->address, work->bytes, 128);
}

/* The address of the box's piece that starts at this byte, before any swizzle. */
static unsigned place_in_shared(const struct work *work, unsigned byte)
{
    return swizzled(work->address + byte, work->box.swizzle);
}

/* The same piece in the tensor, and how many of its bytes are in bounds. */
static size_t place_in_tensor(const struct work *work, unsigned byte, char **place)
{
    const struct tensor_map *map = work->box.map;
    const int64_t size = map_element_bytes(map->element);
    const int64_t along = work->box.at[0] * size + byte % line_bytes(map);
    const int64_t line = work->box.at[1] + (int64_t)(byte / line_bytes(map)),
                  item = work->box.at[2];
    if (along < 0 || line < 0 || line >= map->extents[1] || item < 0 || item >= map->extents[2])
        return 0;
    *place =
        (char *)(map->address + item * map->stride_bytes[1] + line * map->stride_bytes[0] + along);
    return (size_t)clamp64(map->extents[0] * size - along, 0, PIECE);
}

static uint32_t rounded_to_tf32(uint32_t bits)
{
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return (is_nan ? 0x7fffffff : bits + 0xfff + (bits >> 13 & 1)) & 0xffffe000;
}

/* What lies outside the tensor comes as zeros, and counts towards the barrier all the same. */
static void land_load(const struct work *work)
{
    for (unsigned byte = 0; byte < work->bytes; byte += PIECE) {
        uint32_t piece[PIECE / 4] = {0};
        char *from;
        const size_t inside = place_in_tensor(work, byte, &from);
        if (inside > 0)
            memcpy(piece, from, inside);
        for (int i = 0; work->box.map->element == MAP_TF32 && i < COUNT_OF(piece); i++)
            piece[i] = rounded_to_tf32(piece[i]);
        async_write(work, place_in_shared(work, byte), piece);
    }
    mbarrier_complete(work, 0, work->bytes);
}

/* A multicast reaches each of its blocks at a time of its own. */
void bulk_tensor_load(struct thread *thread)
{
    struct work work = work_with_barrier(thread, land_load, operand(thread, 3));
    add_box(&work);
    const unsigned mask = (unsigned)operand(thread, 4);
    for (unsigned rest = mask ? mask : 1U << (work.address >> EMULATED_RANK_SHIFT); rest;
         rest &= rest - 1) {
        work.block = block_at(thread, (unsigned)__builtin_ctz(rest) << EMULATED_RANK_SHIFT);
        work.address = address_in(work.block, work.address);
        work.barrier = address_in(work.block, work.barrier);
        for (unsigned byte = 0; byte < work.bytes; byte += PIECE)
            async_spoil(&work, place_in_shared(&work, byte));
        queue_add(&thread->block->cluster->loose, work);
    }
}

/* A piece that starts inside the tensor is written whole, as cards have been reported to do. */
static void land_box_store(const struct work *work)
{
    check_digest(work, digest_of_span(work, work->address, work->box.swizzle));
    for (unsigned byte = 0; byte < work->bytes; byte += PIECE) {
        char *to;
        if (place_in_tensor(work, byte, &to) > 0)
            memcpy(to, async_read(work, place_in_shared(work, byte)), PIECE);
    }
}

void bulk_tensor_store(struct thread *thread)
{
    struct work work = work_for(thread, land_box_store);
    work.address = (unsigned)operand(thread, 0);
    add_box(&work);
    if (work.box.at[0] < 0 || work.box.at[1] < 0 || work.box.at[2] < 0)
        fault(thread, "stores a box at a negative coordinate");
    work.digest = digest_of_span(&work, work.address, work.box.swizzle);
    queue_add(&thread->bulk_stores, work);
}

void bulk_commit(struct thread *thread)
{
    thread->bulk_stores.groups++;
}

void bulk_wait_read(struct thread *thread)
{
    queue_wait(&thread->bulk_stores, operand(thread, 0));
}
