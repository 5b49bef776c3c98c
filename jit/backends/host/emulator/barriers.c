/* The ways in which threads wait for each other. */
#include "jit/backends/host/emulator/cluster.h"

/* tcgen05's instructions are ordered across threads only by a fence on each side of a signal. */
static void note_signal(const struct thread *thread)
{
    if (thread->needs_fence_before)
        fault(thread, "signals by %s with no tcgen05.fence::before_thread_sync ahead of it",
              instruction_name(thread));
}

/* ---- Barriers for whole warps ---- */

static void open_if_complete(struct block *block, unsigned name)
{
    const uint32_t arrived = block->named_barriers[name].warps;
    const unsigned threads = block->named_barriers[name].threads;
    if (__builtin_popcount(arrived) < (threads ? (int)threads / LANES : block->warps_alive))
        return;
    block->named_barriers[name].warps = 0;
    for (uint32_t rest = arrived; rest; rest &= rest - 1) {
        struct warp *warp = &block->warps[__builtin_ctz(rest)];
        if (is_parked_at(warp, PTX_BAR_SYNC) && operand(leader_of(warp), 0) == name)
            warp_unpark(warp);
    }
}

void bar_arrive(struct thread *leader)
{
    struct block *block = leader->block;
    const unsigned name = (unsigned)operand(leader, 0), threads = (unsigned)operand(leader, 1);
    const uint32_t own = 1U << leader->fiber.number / LANES;
    if (name >= NAMED_BARRIERS || threads % LANES != 0)
        fault(leader, "asks for barrier %u with %u threads", name, threads);
    if (block->named_barriers[name].warps & own)
        fault(leader, "comes to barrier %u again before it has completed", name);
    if (block->named_barriers[name].warps && block->named_barriers[name].threads != threads)
        fault(leader, "expects %u threads at barrier %u, where others expect %u", threads, name,
              block->named_barriers[name].threads);
    note_signal(leader);
    block->named_barriers[name].warps |= own;
    block->named_barriers[name].threads = threads;
    open_if_complete(block, name);
}

static void park(struct warp *warp)
{
    for (int lane = 0; lane < LANES; lane++)
        warp->threads[lane].needs_fence_after = true;
    warp->is_parked = true;
}

void bar_sync(struct thread *leader)
{
    park(leader->warp);
    bar_arrive(leader);
}

static void open_cluster_if_complete(struct cluster *cluster)
{
    for (int i = 0; i < cluster->warp_count; i++)
        if (cluster->warps[i].alive && !is_parked_at(&cluster->warps[i], PTX_BARRIER_CLUSTER))
            return;
    cluster->has_met = true;
    for (int i = 0; i < cluster->warp_count; i++)
        warp_unpark(&cluster->warps[i]);
}

void barrier_cluster(struct thread *leader)
{
    note_signal(leader);
    park(leader->warp);
    open_cluster_if_complete(leader->block->cluster);
}

void barriers_notice_exit(struct block *block)
{
    for (unsigned name = 0; name < NAMED_BARRIERS; name++)
        open_if_complete(block, name);
    open_cluster_if_complete(block->cluster);
}

/* A warp that wants more registers waits until others of its block have given up as many. */
void setmaxnreg(struct thread *leader)
{
    struct block *block = leader->block;
    const int count = (int)operand(leader, 0), held = leader->warp->registers;
    if (count < 24 || count > 256 || count % 8 != 0 ||
        (operand(leader, 1) ? count < held : count > held))
        fault(leader, "has %d registers, and cannot %s them to %d", held,
              operand(leader, 1) ? "grow" : "shrink", count);
    leader->warp->is_parked = true;
    for (int i = -1; i < block->cluster->warps_a_block; i++) {
        struct warp *warp = i < 0 ? leader->warp : &block->warps[i];
        if (!is_parked_at(warp, PTX_SETMAXNREG))
            continue;
        const int more = (int)operand(leader_of(warp), 0) - warp->registers;
        if (more <= block->spare_registers) {
            block->spare_registers -= more;
            warp->registers += more;
            warp_unpark(warp);
        }
    }
}

/* ---- mbarriers ---- */

enum { MAX_COUNT = (1 << 20) - 1 };

/* The object is opaque. Here its eight bytes hold this, plus its number in the block. */
static const uint64_t MBARRIER_MARK = 0x7fc07fc07fc00000;

static char *object_at(const struct thread *by, unsigned address)
{
    return block_at(by, address)->shared + offset_at(by, address, 8, 8);
}

static struct mbarrier *mbarrier_at(const struct thread *by, unsigned address)
{
    struct block *block = block_at(by, address);
    uint64_t object;
    memcpy(&object, object_at(by, address), sizeof object);
    if (object - MBARRIER_MARK >= (uint64_t)block->mbarrier_count)
        fault(by, "uses the mbarrier at byte %u, which is not initialised or has been overwritten",
              offset_at(by, address, 8, 8));
    return &block->mbarriers[object - MBARRIER_MARK];
}

static unsigned own_address(const struct thread *thread)
{
    const unsigned address = (unsigned)operand(thread, 0);
    if (block_at(thread, address) != thread->block)
        fault(thread, "gives %s an address in another block", instruction_name(thread));
    return address;
}

const struct mbarrier *mbarrier_awaited(const struct thread *thread)
{
    return mbarrier_at(thread, own_address(thread));
}

void mbarrier_init(struct thread *thread)
{
    struct block *block = thread->block;
    const unsigned address = own_address(thread);
    const int arrivals = (int)operand(thread, 1);
    if (arrivals < 1 || arrivals > MAX_COUNT || block->mbarrier_count == MAX_MBARRIERS)
        fault(thread, "cannot initialise mbarrier number %d for %d arrivals", block->mbarrier_count,
              arrivals);
    const uint64_t object = MBARRIER_MARK + (uint64_t)block->mbarrier_count;
    memcpy(object_at(thread, address), &object, sizeof object);
    block->mbarriers[block->mbarrier_count++] = (struct mbarrier){
        .address = address, .arrivals = arrivals, .pending = arrivals, .unfenced = thread};
}

void fence_mbarrier(struct thread *thread)
{
    for (int i = 0; i < thread->block->mbarrier_count; i++)
        if (thread->block->mbarriers[i].unfenced == thread)
            thread->block->mbarriers[i].unfenced = NULL;
}

/* They look again when their turn comes, by which time a later phase may have ended too. */
static void wake_those_at(const struct block *block, unsigned address)
{
    for (int i = 0; i < block->cluster->warps_a_block; i++) {
        struct warp *warp = &block->warps[i];
        for (uint32_t rest = warp->polling; rest; rest &= rest - 1)
            if ((unsigned)operand(&warp->threads[__builtin_ctz(rest)], 0) == address)
                warp->ready |= rest & -rest;
        warp->polling &= ~warp->ready;
    }
}

/* `bytes` is added to the tx-count. */
static void update(const struct thread *by, unsigned address, int arrivals, int bytes, bool is_far)
{
    struct mbarrier *barrier = mbarrier_at(by, address);
    if (is_far && barrier->unfenced)
        fault(by, "signals the mbarrier at byte %u, which has had no fence.mbarrier_init",
              offset_at(by, address, 8, 8));
    barrier->bytes += bytes;
    barrier->pending -= arrivals;
    if (barrier->pending < 0 || barrier->bytes > MAX_COUNT || barrier->bytes < -MAX_COUNT)
        fault(by, "leaves the mbarrier at byte %u with %d arrivals and %d bytes to come",
              offset_at(by, address, 8, 8), barrier->pending, barrier->bytes);
    if (barrier->pending > 0 || barrier->bytes != 0)
        return;
    barrier->phase++;
    barrier->pending = barrier->arrivals;
    wake_those_at(block_at(by, address), address);
}

void mbarrier_arrive(struct thread *thread)
{
    const unsigned address = (unsigned)operand(thread, 0);
    note_signal(thread);
    update(thread, address, 1, (int)operand(thread, 1), block_at(thread, address) != thread->block);
}

void mbarrier_complete(const struct work *work, int arrivals, unsigned bytes)
{
    update(work->issuer, work->barrier, arrivals, -(int)bytes, true);
}

/* A parity names the current phase, which has not ended, or the one before it. */
void mbarrier_test_wait(struct thread *thread)
{
    if (operand(thread, 1) > 1)
        fault(thread, "waits for parity %u", (unsigned)operand(thread, 1));
    thread->fiber.result = mbarrier_awaited(thread)->phase % 2 != operand(thread, 1);
    thread->needs_fence_after = true;
}

void mbarrier_try_wait(struct thread *thread)
{
    mbarrier_test_wait(thread);
    thread->retries = !thread->fiber.result && !thread->is_out_of_time;
    thread->is_out_of_time = false;
}
