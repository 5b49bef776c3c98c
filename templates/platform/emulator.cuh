// What passes between a kernel on the host and the library (jit/backends/host), which includes this
// file as C. Stored binaries rely on it: append only.

// A kernel in plain CUDA is given this, and runs by itself.
struct host_launch {
    const void *arguments;
    long long blocks, threads;
    char *stacks; // one for each thread
    long long stack_bytes;
};

// In any other, each thread is a fiber. It runs plain C++ until it comes to an instruction that
// involves others, and leaves that to the emulator.
enum emulated_instruction {
    // Each with its operands. An address is one in shared memory.
    PTX_EXIT,
    PTX_CONVERGE,           // the name of an instruction that waits for the whole warp
    PTX_BAR_SYNC,           // name, threads or 0 for all
    PTX_BAR_ARRIVE,         // name, threads
    PTX_BARRIER_CLUSTER,    // (arrive, then wait)
    PTX_SETMAXNREG,         // registers, whether they grow
    PTX_MBARRIER_INIT,      // address, arrivals
    PTX_FENCE_MBARRIER,     //
    PTX_MBARRIER_ARRIVE,    // address, bytes to expect
    PTX_MBARRIER_TEST_WAIT, // address, parity; gives whether that phase has ended
    PTX_MBARRIER_TRY_WAIT,  // address, parity, a time limit or 0; gives the same
    PTX_FENCE_PROXY_ASYNC,  //
    PTX_ST_ASYNC,           // address, pointer to 16 bytes, barrier
    PTX_CP_ASYNC,         // address, pointer, bytes that are not to be zeros, all bytes or 0 for 16
    PTX_CP_ASYNC_COMMIT,  //
    PTX_CP_ASYNC_WAIT,    // groups left pending
    PTX_BULK_COPY,        // address, source address, bytes, barrier
    PTX_BULK_TENSOR_LOAD, // address, map, pointer to 3 coordinates, barrier, multicast mask or 0
    PTX_BULK_TENSOR_STORE, // address, map, pointer to 3 coordinates
    PTX_BULK_COMMIT,       //
    PTX_BULK_WAIT_READ,    // groups left pending
    PTX_WGMMA_FENCE,       //
    PTX_WGMMA,             // accumulators, A's descriptor, B's, scale-d, form, or A's 4 registers
    PTX_WGMMA_COMMIT,      //
    PTX_WGMMA_WAIT,        // groups left pending
    PTX_TCGEN05_ALLOC,     // address, columns, the cta_group of this and all later instructions
    PTX_TCGEN05_DEALLOC,   // tensor address, columns
    PTX_TCGEN05_FENCE_BEFORE,
    PTX_TCGEN05_FENCE_AFTER,
    PTX_TCGEN05_MMA, // tensor address, A's descriptor, B's, instruction descriptor, input-d, kind
    PTX_TCGEN05_COMMIT, // barrier, multicast mask or 0
    PTX_TCGEN05_LD,     // tensor address, pointer to 4 registers (the shape 16x256b)
    PTX_TCGEN05_WAIT_LD,
    PTX_TRY_CANCEL,         // address, barrier, both in every block of the cluster
    PTX_QUERY_CANCEL,       // address; gives the first block that was cancelled, or -1
    PTX_TCGEN05_MMA_STORED, // as PTX_TCGEN05_MMA, with A's tensor address
    PTX_TCGEN05_ST,         // tensor address, pointer to 4 registers (the shape 16x128b, twice)
    PTX_TCGEN05_WAIT_ST,
    PTX_CP_ASYNC_ARRIVE, // barrier, which counts the arrival among those that it was set up for
    // As PTX_TCGEN05_MMA_STORED. The high halves of the two tensor addresses hold those of A's and
    // B's scales, and that of the instruction descriptor holds the length of a block.
    PTX_TCGEN05_MMA_SCALED,
    PTX_BULK_TENSOR_PREFETCH, // 0, map, pointer to 3 coordinates
};

// A shared address is its block's rank in the cluster, over an offset. CUDA keeps the first bytes.
enum { EMULATED_RANK_SHIFT = 24, EMULATED_SHARED_START = 1024, EMULATED_MAX_CLUSTER = 8 };

struct emulated_thread {
    const void *arguments, *maps;
    char *shared;
    unsigned number, block, blocks, rank;
    char *stack_top;
    void *stack; // where it has stopped; null until it starts
    unsigned instruction;
    unsigned long long result, operands[6];
    unsigned is_first; // of its cluster to run, until it has
};
