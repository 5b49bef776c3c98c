// What the instructions of tma.cuh do, after the PTX manual, for the host to run.
#include "templates/common/types.cuh"
#include "templates/instructions/cp_async_emulation.cuh"
#include "templates/instructions/tma_operands.cuh"

template <class T, int COUNT> DEVICE void pin(T (&)[COUNT])
{
}

// The manual does not say which lane it is, so here it is not the first.
DEVICE bool elected()
{
    emulate(PTX_CONVERGE, (word) "elect.sync");
    return threadIdx.x % 32 == 5;
}

// stmatrix: lane 8 i + r says where row r of matrix i goes. Lane l has, in word i, elements
// 2 (l % 4) and the next of row l / 4; or with .trans, of that column.
template <bool BY_ROWS>
static void store_matrices(char *line, unsigned a, unsigned b, unsigned c, unsigned d)
{
    if ((word)line % 16 != 0)
        __builtin_trap();
    const word *rows = share_with_warp<32>("stmatrix", (word)line);
    const unsigned matrices[] = {a, b, c, d}, own = threadIdx.x % 32 / 4;
    for (int i = 0; i < 8; i++) {
        const unsigned matrix = i / 2, along = threadIdx.x % 4 * 2 + i % 2;
        store_bits<F16>((char *)rows[8 * matrix + (BY_ROWS ? own : along)], BY_ROWS ? along : own,
                        matrices[matrix] >> i % 2 * 16);
    }
}

template <int REGISTERS> DEVICE void registers_shrink()
{
    emulate(PTX_SETMAXNREG, REGISTERS, false);
}

template <int REGISTERS> DEVICE void registers_grow()
{
    emulate(PTX_SETMAXNREG, REGISTERS, true);
}

// ---- Clusters ----

DEVICE unsigned rank_in_cluster()
{
    return running->rank;
}

DEVICE unsigned address_in_block(unsigned address, unsigned rank)
{
    return rank << EMULATED_RANK_SHIFT | address % (1 << EMULATED_RANK_SHIFT);
}

DEVICE void send_to_block(unsigned to, float x, float y, float z, float w, unsigned barrier)
{
    const float values[] = {x, y, z, w};
    emulate(PTX_ST_ASYNC, to, (word)values, barrier);
}

DEVICE void copy_to_block(unsigned address, int bytes, unsigned barrier, unsigned rank)
{
    emulate(PTX_BULK_COPY, address_in_block(address, rank), address, bytes,
            address_in_block(barrier, rank));
}

DEVICE void cluster_wait()
{
    emulate(PTX_BARRIER_CLUSTER);
}

// ---- Barriers ----

DEVICE void named_barrier_wait(int name, int threads)
{
    emulate(PTX_BAR_SYNC, name, threads);
}

DEVICE void named_barrier_arrive(int name, int threads)
{
    emulate(PTX_BAR_ARRIVE, name, threads);
}

DEVICE void barrier_init(unsigned barrier, int arrivals)
{
    emulate(PTX_MBARRIER_INIT, barrier, arrivals);
}

DEVICE void barrier_publish_inits()
{
    emulate(PTX_FENCE_MBARRIER);
}

DEVICE void barrier_arrive(unsigned barrier)
{
    emulate(PTX_MBARRIER_ARRIVE, barrier);
}

DEVICE void barrier_arrive_in_block(unsigned barrier, unsigned rank)
{
    emulate(PTX_MBARRIER_ARRIVE, address_in_block(barrier, rank));
}

DEVICE void barrier_arrive_expecting(unsigned barrier, int bytes)
{
    emulate(PTX_MBARRIER_ARRIVE, barrier, bytes);
}

DEVICE void barrier_wait(unsigned barrier, unsigned parity)
{
    emulate(PTX_MBARRIER_TRY_WAIT, barrier, parity);
}

DEVICE bool barrier_test(unsigned barrier, unsigned parity)
{
    return emulate(PTX_MBARRIER_TEST_WAIT, barrier, parity);
}

DEVICE bool barrier_wait_at_most(unsigned barrier, unsigned parity, unsigned nanoseconds)
{
    return emulate(PTX_MBARRIER_TRY_WAIT, barrier, parity, nanoseconds);
}

DEVICE void barrier_wait_for_cluster(unsigned barrier, unsigned parity)
{
    barrier_wait(barrier, parity);
}

// ---- TMA ----

DEVICE void fence_for_async_units()
{
    emulate(PTX_FENCE_PROXY_ASYNC);
}

// There is no cache for these three to advise.

DEVICE void map_prefetch(const tensor_map &)
{
}

DEVICE unsigned long long cache_policy(bool)
{
    return 0;
}

DEVICE void box_prefetch(const tensor_map &map, box at, unsigned long long)
{
    emulate(PTX_BULK_TENSOR_PREFETCH, 0, (word)&map, (word)&at);
}

template <int BLOCKS>
DEVICE void box_load(unsigned to, const tensor_map &map, box at, unsigned barrier,
                     unsigned long long, unsigned short ranks = (1 << BLOCKS) - 1)
{
    emulate(PTX_BULK_TENSOR_LOAD, to, (word)&map, (word)&at, barrier, BLOCKS > 1 ? ranks : 0);
}

DEVICE void box_store(const tensor_map &map, box at, unsigned from)
{
    emulate(PTX_BULK_TENSOR_STORE, from, (word)&map, (word)&at);
}

DEVICE void box_stores_commit()
{
    emulate(PTX_BULK_COMMIT);
}

template <int PENDING> DEVICE void box_stores_wait()
{
    emulate(PTX_BULK_WAIT_READ, PENDING);
}

// ---- Asynchronous copies by threads ----

DEVICE void barrier_arrive_after_copies(unsigned barrier)
{
    emulate(PTX_CP_ASYNC_ARRIVE, barrier);
}

DEVICE void piece_copy(unsigned to, const char *from, int bytes)
{
    emulate(PTX_CP_ASYNC, to, (word)from, bytes);
}

DEVICE void whole_piece_copy(unsigned to, const char *from, bool is_inside)
{
    piece_copy(to, from, is_inside ? 16 : 0);
}
