// The instructions that Hopper and Blackwell share, one to a function: clusters, barriers and TMA.
// Shared memory is named by 32-bit addresses.
#include "templates/common/types.cuh"
#include "templates/instructions/cp_async.cuh"
#include "templates/instructions/tma_operands.cuh"

extern __shared__ __attribute__((aligned(1024))) char shared[];

DEVICE unsigned shared_address(const void *pointer)
{
    return (unsigned)__cvta_generic_to_shared(pointer);
}

DEVICE const char *shared_pointer(unsigned address)
{
    return (const char *)__cvta_shared_to_generic(address);
}

// Keeps the compiler from moving a use of the accumulators across a wait for the tensor cores.
template <int COUNT> DEVICE void pin(float (&accumulators)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+f"(accumulators[i])::"memory");
}

template <int COUNT> DEVICE void pin(unsigned (&accumulators)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+r"(accumulators[i])::"memory");
}

// True in one lane of a converged warp, and always the same one.
DEVICE bool elected()
{
    unsigned is_leader;
    asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.u32 %0, 1, 0, p; }" : "=r"(is_leader));
    return is_leader;
}

// Four 8 by 8 matrices of 16-bit numbers, in the order of the accumulators. Lane l says where
// row l % 8 of matrix l / 8 goes, or else that column.
template <bool BY_ROWS>
DEVICE void store_matrices(char *line, unsigned a, unsigned b, unsigned c, unsigned d)
{
    if constexpr (BY_ROWS)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         shared_address(line)),
                     "r"(a), "r"(b), "r"(c), "r"(d)
                     : "memory");
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         shared_address(line)),
                     "r"(a), "r"(b), "r"(c), "r"(d)
                     : "memory");
}

template <int REGISTERS> DEVICE void registers_shrink()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS> DEVICE void registers_grow()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

// ---- Clusters ----

DEVICE unsigned rank_in_cluster()
{
    unsigned rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

DEVICE unsigned address_in_block(unsigned address, unsigned rank)
{
    unsigned remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
    return remote;
}

// Counts 16 bytes towards a barrier in the same block as `to`, once they have landed.
DEVICE void send_to_block(unsigned to, float x, float y, float z, float w, unsigned barrier)
{
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
                 " [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
                 "f"(x), "f"(y), "f"(z), "f"(w), "r"(barrier)
                 : "memory");
}

// Copies to the same place in another block, and counts the bytes towards the same barrier there.
DEVICE void copy_to_block(unsigned address, int bytes, unsigned barrier, unsigned rank)
{
    asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];" ::"r"(address_in_block(address, rank)),
                 "r"(address), "r"(bytes), "r"(address_in_block(barrier, rank))
                 : "memory");
}

// Relaxed, so that it does not wait for earlier stores.
DEVICE void cluster_wait()
{
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// ---- Barriers ----

DEVICE void named_barrier_wait(int name, int threads)
{
    asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

DEVICE void named_barrier_arrive(int name, int threads)
{
    asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

DEVICE void barrier_init(unsigned barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

DEVICE void barrier_publish_inits()
{
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

DEVICE void barrier_arrive(unsigned barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

DEVICE void barrier_arrive_in_block(unsigned barrier, unsigned rank)
{
    asm volatile(
        "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(barrier, rank))
        : "memory");
}

DEVICE void barrier_arrive_expecting(unsigned barrier, int bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// Waits for the phase of that parity to end. A new barrier counts as having just ended phase 1.
DEVICE void barrier_wait(unsigned barrier, unsigned parity)
{
    asm volatile("{ .reg .pred done;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                 "@!done bra again; }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

// Would that wait end at once? If so, this does as well as waiting.
DEVICE bool barrier_test(unsigned barrier, unsigned parity)
{
    unsigned has_ended;
    asm volatile("{ .reg .pred done; mbarrier.test_wait.parity.shared::cta.b64 done, [%1], %2;\n"
                 "selp.u32 %0, 1, 0, done; }"
                 : "=r"(has_ended)
                 : "r"(barrier), "r"(parity)
                 : "memory");
    return has_ended;
}

// False if the wait takes too long. A pause, while the card runs other work, hardly counts.
DEVICE bool barrier_wait_at_most(unsigned barrier, unsigned parity, unsigned nanoseconds)
{
    constexpr unsigned long long LONGEST_TURN_NS = 2'000'000;
    unsigned long long waited = 0, then = 0, now;
    for (; !barrier_test(barrier, parity); then = now) {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        waited += lesser(now - then, LONGEST_TURN_NS);
        if (waited > nanoseconds)
            return false;
    }
    return true;
}

// Waits at a barrier that guards what other blocks of the cluster have sent.
DEVICE void barrier_wait_for_cluster(unsigned barrier, unsigned parity)
{
    asm volatile("{ .reg .pred done;\n"
                 "again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], %1;\n"
                 "@!done bra again; }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

// ---- TMA ----

// Orders ordinary accesses to shared memory before TMA's and the tensor cores'. Reads need it too,
// unless their values have been used: an arrival on an mbarrier can overtake them.
DEVICE void fence_for_async_units()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void map_prefetch(const tensor_map &map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// What is read only once should not push out of L2 what is read again, kernels' code included.
// The rest must be "unchanged": under "normal", L2 serves many readers of one line far slower.
DEVICE unsigned long long cache_policy(bool read_once)
{
    unsigned long long first, unchanged;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_unchanged.b64 %0;" : "=l"(unchanged));
    return read_once ? first : unchanged;
}

DEVICE void box_prefetch(const tensor_map &map, box at, unsigned long long policy)
{
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global.L2::cache_hint"
                 " [%0, {%1, %2, %3}], %4;" ::"l"(&map),
                 "r"(at.x), "r"(at.y), "r"(at.item), "l"(policy)
                 : "memory");
}

// On sm_12x a load that might go to another block takes a function call, and that voids setmaxnreg.
#if __CUDA_ARCH__ >= 1200
#define BOX_LOAD "cp.async.bulk.tensor.3d.shared::cta.global.mbarrier::complete_tx::bytes"
#else
#define BOX_LOAD "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
#endif

// With several BLOCKS, each gets the box, and its own barrier gets the count of bytes. `ranks` has
// a bit for each.
template <int BLOCKS>
DEVICE void box_load(unsigned to, const tensor_map &map, box at, unsigned barrier,
                     unsigned long long policy, unsigned short ranks = (1 << BLOCKS) - 1)
{
    if constexpr (BLOCKS == 1)
        asm volatile(BOX_LOAD ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
                     "l"(&map), "r"(at.x), "r"(at.y), "r"(at.item), "r"(barrier), "l"(policy)
                     : "memory");
    else
        asm volatile(BOX_LOAD ".multicast::cluster.L2::cache_hint"
                              " [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(to),
                     "l"(&map), "r"(at.x), "r"(at.y), "r"(at.item), "r"(barrier), "h"(ranks),
                     "l"(policy)
                     : "memory");
}

DEVICE void box_store(const tensor_map &map, box at, unsigned from)
{
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(
            &map),
        "r"(at.x), "r"(at.y), "r"(at.item), "r"(from)
        : "memory");
}

DEVICE void box_stores_commit()
{
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Waits until no more than PENDING of this thread's commits are still reading shared memory.
template <int PENDING> DEVICE void box_stores_wait()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// ---- Asynchronous copies by threads ----

// Arrives once all of the thread's earlier copies have landed, without waiting for them.
DEVICE void barrier_arrive_after_copies(unsigned barrier)
{
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// Fills 16 bytes: the first `bytes` from global memory, and the rest with zeros.
DEVICE void piece_copy(unsigned to, const char *from, int bytes)
{
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(bytes)
                 : "memory");
}

// The same, for all 16 or none.
DEVICE void whole_piece_copy(unsigned to, const char *from, bool is_inside)
{
    asm volatile("{ .reg .pred outside; setp.eq.u32 outside, %2, 0;\n"
                 "cp.async.cg.shared.global.L2::256B [%0], [%1], 16, outside; }" ::"r"(to),
                 "l"(from), "r"((unsigned)is_inside)
                 : "memory");
}
