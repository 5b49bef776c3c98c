/* One table of functions for each way of compiling and running kernels. Backends know no GEMM.
 * A function that returns a status has set the thread's last error when it fails. */
#ifndef JIT_BACKENDS_BACKEND_H
#define JIT_BACKENDS_BACKEND_H

#include "jit/backends/target.h"

#include <stdbool.h>

/* Each backend defines its own. */
struct backend_device;
struct kernel;

struct compiler_wish {
    const char *named;  /* by the user, or NULL */
    const char *target; /* that it must know, or NULL */
    int driver_version; /* that must run its binaries, or 0 */
};

struct compiler_info {
    char path[512];
    char name[64];      /* for messages */
    char identity[512]; /* version and options: all that shapes a binary but source and target */
    int version;
    int min_driver;          /* what its binaries need, as device_info counts */
    double patience_seconds; /* if it finishes nothing for this long, it has hung */
};

struct compiled {
    void *code; /* from malloc */
    size_t size;
    int registers; /* 0 if unknown */
    bool spills;   /* or the compiler warned that it had to slow the kernel down */
};

enum compile_outcome {
    OUTCOME_COMPILED,
    OUTCOME_REFUSED,   /* the compiler's verdict on the source */
    OUTCOME_CUT_SHORT, /* it crashed, hung, was killed or lacked memory, so another try may do
                          better */
};

struct compilation {
    const char *source; /* in */
    enum compile_outcome outcome;
    struct compiled compiled;
    char *log; /* from malloc: what the compiler said, or what became of it */
    double seconds;
};

enum map_element { MAP_16_BIT, MAP_32_BIT, MAP_TF32 /* f32, rounded as it is loaded */, MAP_8_BIT };

static inline int map_element_bytes(int64_t element)
{
    return element == MAP_8_BIT ? 1 : element == MAP_16_BIT ? 2 : 4;
}

/* A three-dimensional array, innermost first, that TMA moves in flat boxes. The boxes
 * are swizzled in shared memory across their own width, if that is 32, 64 or 128 bytes. */
struct tensor_map {
    int64_t element; /* a map_element, in a word so that there is no padding to compare */
    int64_t address;
    int64_t extents[3];
    int64_t stride_bytes[2];
    int64_t box[2];
    int64_t fetches_pairs; /* a miss in L2 brings two of its lines from memory, not one */
};

enum { LAUNCH_MAX_MAPS = 6 };

/* Grids, blocks and clusters have one dimension. */
struct launch {
    int64_t blocks;
    int threads, cluster, shared_bytes;
    bool dependent; /* may start before the kernel ahead ends, and waits for that one itself */
    const void *arguments; /* the kernel's first parameter; the maps, if any, are its second */
    int map_count;
    struct tensor_map maps[LAUNCH_MAX_MAPS];
};

/* The share of a card that a stream runs on, as with a green context. All 0 for the whole card. */
struct partition {
    int multiprocessors;
    int cluster_limit; /* as in device_info */
};

/* Where `enter` led, and what it did to the thread, for `leave` to undo. */
struct scope {
    int ordinal;
    struct partition partition;
    bool pushed;
    int previous; /* the ordinal to go back to, where there is no stack to pop */
};

struct stream_identity {
    uint64_t capture; /* 0 unless the stream is being captured into a graph */
    uint64_t stream;  /* Outside a capture, work with one number runs in order. */
};

/* Of a graph. */
struct nodes {
    void **items; /* from malloc */
    size_t count;
};

/* `queue` is a stream, unless the function came with a queue of its own. */
typedef jit_gemm_status (*launch_function)(struct kernel *kernel, const struct launch *launch,
                                           void *queue);
typedef jit_gemm_status (*enqueue_function)(void *user, launch_function launch, void *queue);

/* Launches in a row, between two events. The host has no graphs, and enqueues them each time. */
struct timed_graph {
    void *executable, *start, *stop;
    enqueue_function enqueue;
    void *user;
};

struct backend {
    const char *name;
    const char *vendor_api; /* that a driver_version is a version of */
    const char *compiler_name;
    const char *driver_advice, *compiler_advice; /* for a user who lacks one */
    bool is_emulated;              /* for correctness alone: its timings mean nothing */
    const char *platform_template; /* the path of the one that adapts the others to this backend */

    /* Compilers need no device, and run in child processes. `compile` is as batch_run. */
    jit_gemm_status (*compiler_find)(const struct compiler_wish *wish, struct compiler_info *info);
    jit_gemm_status (*compile)(const struct compiler_info *compiler, const struct target *target,
                               struct compilation *compilations, int count);

    /* Makes the stream's device current, starting the driver if need be. All below, but for
     * device_close, unload and release, is called between enter and leave. */
    jit_gemm_status (*enter)(void *stream, struct scope *scope);
    /* The same for a device by its number, touching no other. NULL for the host. */
    jit_gemm_status (*enter_device)(int ordinal, struct scope *scope);
    void (*leave)(const struct scope *scope);
    jit_gemm_status (*device_open)(int ordinal, struct backend_device **device,
                                   struct device_info *info);
    /* Also frees whatever `borrow` lent and did not get back. */
    void (*device_close)(struct backend_device *device);

    /* Between these two the thread may allocate, load and wait without ruining a graph capture,
     * its own or another thread's. The first returns what the second needs. */
    int (*side_work_begin)(void);
    void (*side_work_end)(int saved);

    jit_gemm_status (*load)(struct backend_device *device, const void *code, size_t size,
                            const char *entry, struct kernel **kernel);
    void (*unload)(struct kernel *kernel);
    launch_function launch;

    /* The user's memory. All memory is aligned to 256 bytes. */
    jit_gemm_status (*allocate)(size_t bytes, void **data);
    jit_gemm_status (*release)(void *data);
    jit_gemm_status (*copy)(void *to, const void *from, size_t bytes, void *stream); /* and wait */
    /* The library's own, lent and returned in stream order, so that neither waits for the device.
     */
    jit_gemm_status (*borrow)(struct backend_device *device, size_t bytes, void *stream,
                              void **data);
    void (*give_back)(struct backend_device *device, void *data, void *stream);
    int64_t (*free_bytes)(void);

    /* For how much of the last second or less the card ran any process's kernels; -1 if that is not
     * known. It needs no `enter`, and may be NULL. */
    int (*busy_percent)(const struct device_info *info);

    /* A stream that waits for no other. */
    jit_gemm_status (*stream_create)(void **stream);
    void (*stream_destroy)(void *stream);
    jit_gemm_status (*synchronize)(void *stream);
    jit_gemm_status (*identify)(void *stream, struct stream_identity *identity);

    /* These two are for a stream that is being captured, which the host's never is. The first looks
     * one edge back, for nodes that must finish before `node` does, or with NULL, before our next
     * kernel on the stream touches memory. */
    jit_gemm_status (*predecessors)(void *stream, void *node, struct nodes *found);
    /* Calls `done`, on any thread, once the graph and all its copies are gone, or this fails. */
    jit_gemm_status (*when_graph_dies)(void *stream, void (*done)(void *), void *user);

    /* Timing. `graph_build` makes a node of each launch: a capture would forbid other threads to
     * wait for the device. `user` must outlive the graph, which starts zeroed, and is destroyed
     * even if building fails. `graph_time` runs it, waits, and gives the device's time. */
    jit_gemm_status (*graph_build)(struct timed_graph *graph, enqueue_function enqueue, void *user);
    jit_gemm_status (*graph_time)(const struct timed_graph *graph, void *stream,
                                  double *microseconds);
    void (*graph_destroy)(const struct timed_graph *graph);
};

extern const struct backend cuda_backend, hip_backend, host_backend;
extern const struct backend *const backends[]; /* and then NULL */

/* Calls `start` unless an earlier call has succeeded. What made one fail may have passed. */
jit_gemm_status backend_start_once(_Atomic bool *has_started, jit_gemm_status (*start)(void));

/* NULL if there is none of that name. */
const struct backend *backend_named(const char *name);

/* The backend for the GPU that the machine has, judged by the files under `root`, which is "" but
 * in tests. It starts no driver, so the process may still fork. */
const struct backend *backend_for_machine(const char *root);

#endif
