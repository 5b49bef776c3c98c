/* The clusters of a launch that have yet to start, and clusterlaunchcontrol, by which one that is
 * running cancels them. */
#include "jit/backends/host/emulator/cluster.h"
#include "jit/base/util.h"

/* A GPU keeps to no order. Even clusters go first here, so that relying on one shows. */
static int64_t cluster_at_turn(const struct backlog *backlog, int64_t turn)
{
    const int64_t evens = divide_up(backlog->count, 2);
    return turn < evens ? 2 * turn : 2 * (turn - evens) + 1;
}

int64_t backlog_take(struct backlog *backlog)
{
    return backlog->next < backlog->end ? cluster_at_turn(backlog, backlog->next++) : -1;
}

/* The manual promises no success, nor says which cluster goes. */
static int64_t cancel_any(struct cluster *cluster)
{
    struct backlog *backlog = cluster->backlog;
    const uint32_t draw = cluster_random(cluster) % 16;
    if (draw == 0 || backlog->next == backlog->end)
        return -1;
    return draw % 2 ? backlog_take(backlog) : cluster_at_turn(backlog, --backlog->end);
}

/* To a kernel, this is opaque. */
struct answer {
    uint64_t mark;
    int64_t first_block;
};

static const uint64_t ANSWER_MARK = 0x7fc17fc17fc17fc1;

static void land_answer(const struct work *work)
{
    async_write(work, work->address, work->piece);
    mbarrier_complete(work, 0, PIECE);
}

void try_cancel(struct thread *thread)
{
    struct cluster *cluster = thread->block->cluster;
    if (cluster->was_refused)
        fault(thread, "comes to %s after a refusal", instruction_name(thread));
    const int64_t number = cancel_any(cluster);
    const struct answer answer = {ANSWER_MARK, number < 0 ? -1 : number * cluster->launch->cluster};
    struct work work = work_for(thread, land_answer);
    memcpy(work.piece, &answer, PIECE);
    for (int rank = 0; rank < cluster->launch->cluster; rank++) {
        work.block = &cluster->blocks[rank];
        work.address = address_in(work.block, (unsigned)operand(thread, 0));
        work.barrier = address_in(work.block, (unsigned)operand(thread, 1));
        async_spoil(&work, work.address);
        queue_add(&cluster->loose, work);
    }
}

void query_cancel(struct thread *thread)
{
    const unsigned offset = offset_at(thread, (unsigned)operand(thread, 0), PIECE, PIECE);
    struct answer answer;
    memcpy(&answer, thread->block->shared + offset, PIECE);
    if (answer.mark != ANSWER_MARK)
        fault(thread, "gives %s byte %u of shared memory, where no answer has landed",
              instruction_name(thread), offset);
    thread->block->cluster->was_refused |= answer.first_block < 0;
    thread->fiber.result = (uint64_t)answer.first_block;
}
