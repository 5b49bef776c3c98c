/* NVIDIA GPUs, through the driver API.
 *
 * Kernels are loaded as libraries and scratch comes from a memory pool. Both belong to the device
 * rather than to a CUDA context, so the application may make and destroy contexts as it likes. */
#include "jit/backends/backend.h"
#include "jit/backends/cuda_driver.h"
#include "jit/backends/nvrtc.h"
#include "jit/util.h"
#include "templates.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct loan {
    struct loan *next;
    void *data;
};

struct backend_device {
    int ordinal, max_shared_bytes;
    pthread_mutex_t lock;
    void *pool; /* made when first needed */
    struct loan *loans;
};

struct kernel {
    void *library, *handle;
};

struct recording {
    void *graph, *start, *stop;
};

/* ---- Contexts and devices ---- */

static jit_gemm_status push_primary(int ordinal)
{
    void *primary;
    TRY(CUDA(cuDevicePrimaryCtxRetain, &primary, ordinal));
    const jit_gemm_status status = CUDA(cuCtxPushCurrent, primary);
    if (status != JIT_GEMM_OK)
        cuda.cuDevicePrimaryCtxRelease(ordinal);
    return status;
}

static void leave(const struct scope *scope)
{
    void *popped;
    if (scope->pushed)
        cuda.cuCtxPopCurrent(&popped);
}

/* A thread with no context gets the first device's primary one, as with the CUDA runtime. */
static jit_gemm_status enter_default(struct scope *scope)
{
    static atomic_flag held = ATOMIC_FLAG_INIT;
    TRY(push_primary(0));
    /* One reference is kept for good, or the context would go with the work still in it. */
    if (atomic_flag_test_and_set(&held))
        cuda.cuDevicePrimaryCtxRelease(0);
    *scope = (struct scope){.ordinal = 0, .pushed = true};
    return JIT_GEMM_OK;
}

static jit_gemm_status enter(void *stream, struct scope *scope)
{
    TRY(cuda_start());
    void *current, *wanted;
    TRY(CUDA(cuCtxGetCurrent, &current));
    /* NULL, 1 and 2 name the current context's default streams. */
    if ((uintptr_t)stream > 2)
        TRY(CUDA(cuStreamGetCtx, stream, &wanted));
    else if (!(wanted = current))
        return enter_default(scope);

    scope->pushed = wanted != current;
    if (scope->pushed)
        TRY(CUDA(cuCtxPushCurrent, wanted));
    const jit_gemm_status status = CUDA(cuCtxGetDevice, &scope->ordinal);
    if (status != JIT_GEMM_OK)
        leave(scope);
    return status;
}

static jit_gemm_status device_open(int ordinal, struct backend_device **device,
                                   struct device_info *info)
{
    int major, minor, l2_bytes, max_shared_bytes;
    unsigned char uuid[16];
    TRY(CUDA(cuDeviceGetAttribute, &major, CUDA_DEVICE_MAJOR, ordinal));
    TRY(CUDA(cuDeviceGetAttribute, &minor, CUDA_DEVICE_MINOR, ordinal));
    TRY(CUDA(cuDeviceGetAttribute, &l2_bytes, CUDA_DEVICE_L2_BYTES, ordinal));
    TRY(CUDA(cuDeviceGetAttribute, &max_shared_bytes, CUDA_DEVICE_MAX_SHARED_BYTES, ordinal));
    TRY(CUDA(cuDeviceGetAttribute, &info->multiprocessors, CUDA_DEVICE_MULTIPROCESSORS, ordinal));
    TRY(CUDA(cuDeviceGetName, info->model, sizeof info->model, ordinal));
    TRY(CUDA(cuDeviceGetUuid, uuid, ordinal));
    for (size_t i = 0; i < sizeof uuid; i++)
        snprintf(info->identity + 2 * i, 3, "%02x", uuid[i]);
    info->target = target_for_cuda(major, minor);
    info->target.shared_bytes = (int)min64(info->target.shared_bytes, max_shared_bytes);
    info->l2_bytes = l2_bytes;
    info->driver_version = cuda.version;

    *device = calloc(1, sizeof **device);
    if (!*device)
        return FAIL_NO_MEMORY();
    (*device)->ordinal = ordinal;
    (*device)->max_shared_bytes = max_shared_bytes;
    pthread_mutex_init(&(*device)->lock, NULL);
    return JIT_GEMM_OK;
}

static void free_loans(struct backend_device *device)
{
    int current;
    const bool needs_context =
        device->loans && (cuda.cuCtxGetDevice(&current) != CUDA_OK || current != device->ordinal);
    const struct scope scope = {
        .pushed = needs_context && push_primary(device->ordinal) == JIT_GEMM_OK,
    };
    while (device->loans) {
        struct loan *loan = device->loans;
        device->loans = loan->next;
        cuda.cuMemFree(loan->data);
        free(loan);
    }
    leave(&scope);
    if (scope.pushed)
        cuda.cuDevicePrimaryCtxRelease(device->ordinal);
}

static void device_close(struct backend_device *device)
{
    free_loans(device);
    if (device->pool)
        cuda.cuMemPoolDestroy(device->pool);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

static int side_work_begin(void)
{
    int mode = CUDA_CAPTURE_RELAXED;
    cuda.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static void side_work_end(int saved)
{
    cuda.cuThreadExchangeStreamCaptureMode(&saved);
}

/* ---- Kernels ---- */

static void unload(struct kernel *kernel)
{
    if (kernel->library)
        cuda.cuLibraryUnload(kernel->library);
    free(kernel);
}

static jit_gemm_status load_into(const struct backend_device *device, const void *code,
                                 const char *entry, struct kernel *kernel)
{
    void *function;
    int static_bytes;
    TRY(CUDA(cuLibraryLoadData, &kernel->library, code, NULL, NULL, 0, NULL, NULL, 0));
    TRY(CUDA(cuLibraryGetKernel, &kernel->handle, kernel->library, entry));
    /* Loading is lazy. This does it now, for the current context, so that no launch has to. */
    TRY(CUDA(cuKernelGetFunction, &function, kernel->handle));
    TRY(CUDA(cuKernelGetAttribute, &static_bytes, CUDA_KERNEL_STATIC_SHARED_BYTES, kernel->handle,
             device->ordinal));
    return CUDA(cuKernelSetAttribute, CUDA_KERNEL_MAX_DYNAMIC_SHARED_BYTES,
                device->max_shared_bytes - static_bytes, kernel->handle, device->ordinal);
}

static jit_gemm_status load(struct backend_device *device, const void *code, size_t size,
                            const char *entry, struct kernel **kernel)
{
    (void)size;
    *kernel = calloc(1, sizeof **kernel);
    if (!*kernel)
        return FAIL_NO_MEMORY();
    const jit_gemm_status status = load_into(device, code, entry, *kernel);
    if (status != JIT_GEMM_OK)
        unload(*kernel);
    return status;
}

static jit_gemm_status encode_map(const struct tensor_map *map, struct cuda_tensor_map *encoded)
{
    static const int types[] = {
        [MAP_8_BIT] = CUDA_MAP_UINT8,
        [MAP_16_BIT] = CUDA_MAP_UINT16,
        [MAP_32_BIT] = CUDA_MAP_UINT32,
        [MAP_TF32] = CUDA_MAP_TFLOAT32,
    };
    const int64_t width = map->box[0] * map_element_bytes(map->element);
    const int swizzle = width == 128  ? CUDA_MAP_SWIZZLE_128
                        : width == 64 ? CUDA_MAP_SWIZZLE_64
                        : width == 32 ? CUDA_MAP_SWIZZLE_32
                                      : CUDA_MAP_SWIZZLE_NONE;
    const uint32_t box[3] = {(uint32_t)map->box[0], (uint32_t)map->box[1], 1}, steps[3] = {1, 1, 1};
    return CUDA(cuTensorMapEncodeTiled, encoded, types[map->element], 3, (void *)map->address,
                (const uint64_t *)map->extents, (const uint64_t *)map->stride_bytes, box, steps, 0,
                swizzle, map->fetches_pairs ? CUDA_MAP_PROMOTE_256 : CUDA_MAP_PROMOTE_128, 0);
}

/* Applications come back to the same buffers, and encoding is most of what we add to a launch. */
static jit_gemm_status recall_map(const struct tensor_map *map, struct cuda_tensor_map *encoded)
{
    enum { BITS = 6 };
    static _Thread_local struct {
        struct tensor_map map;
        struct cuda_tensor_map encoded;
    } recent[1 << BITS];
    const uint64_t slot =
        ((uint64_t)map->address + (uint64_t)map->box[0] * 256 + (uint64_t)map->box[1]) *
            0x9e3779b97f4a7c15 >>
        (64 - BITS);
    if (memcmp(&recent[slot].map, map, sizeof *map) != 0) {
        TRY(encode_map(map, encoded));
        recent[slot].map = *map;
        recent[slot].encoded = *encoded;
    }
    *encoded = recent[slot].encoded;
    return JIT_GEMM_OK;
}

static jit_gemm_status launch(struct kernel *kernel, const struct launch *launch, void *stream)
{
    struct cuda_tensor_map maps[LAUNCH_MAX_MAPS];
    for (int i = 0; i < launch->map_count; i++)
        TRY(recall_map(&launch->maps[i], &maps[i]));

    struct cuda_launch_attribute attributes[2];
    struct cuda_launch_config config = {
        .grid = {(unsigned)launch->blocks, 1, 1},
        .block = {(unsigned)launch->threads, 1, 1},
        .shared_bytes = (unsigned)launch->shared_bytes,
        .stream = stream,
        .attributes = attributes,
    };
    if (launch->cluster > 1)
        attributes[config.attribute_count++] =
            (struct cuda_launch_attribute){CUDA_LAUNCH_CLUSTER, {(unsigned)launch->cluster, 1, 1}};
    if (launch->dependent)
        attributes[config.attribute_count++] =
            (struct cuda_launch_attribute){CUDA_LAUNCH_DEPENDENT, {1}};
    void *parameters[] = {(void *)launch->arguments, maps};
    return CUDA(cuLaunchKernelEx, &config, kernel->handle, parameters, NULL);
}

/* ---- Memory ---- */

static jit_gemm_status allocate(size_t bytes, void **data)
{
    return CUDA(cuMemAlloc, data, bytes);
}

static jit_gemm_status release(void *data)
{
    return CUDA(cuMemFree, data);
}

static jit_gemm_status synchronize(void *stream)
{
    return CUDA(cuStreamSynchronize, stream);
}

static jit_gemm_status copy(void *to, const void *from, size_t bytes, void *stream)
{
    TRY(CUDA(cuMemcpyAsync, to, from, bytes, stream));
    return synchronize(stream);
}

static jit_gemm_status create_pool(struct backend_device *device)
{
    const struct cuda_pool_properties properties = {
        .allocation_type = CUDA_MEMORY_PINNED,
        .location_type = CUDA_LOCATION_DEVICE,
        .location_id = device->ordinal,
    };
    /* Without pools there is no scratch, which the callers treat as having run out of it. */
    if (CUDA(cuMemPoolCreate, &device->pool, &properties) != JIT_GEMM_OK) {
        device->pool = NULL;
        return JIT_GEMM_OUT_OF_MEMORY;
    }
    /* Reusing memory must never make one stream wait for another. */
    int allowed = 0;
    return CUDA(cuMemPoolSetAttribute, device->pool, CUDA_POOL_ALLOW_INTERNAL_DEPENDENCIES,
                &allowed);
}

static jit_gemm_status borrow(struct backend_device *device, size_t bytes, void *stream,
                              void **data)
{
    struct loan *loan = malloc(sizeof *loan);
    if (!loan)
        return FAIL_NO_MEMORY();
    pthread_mutex_lock(&device->lock);
    jit_gemm_status status = device->pool ? JIT_GEMM_OK : create_pool(device);
    if (status == JIT_GEMM_OK)
        status = CUDA(cuMemAllocFromPoolAsync, &loan->data, bytes, device->pool, stream);
    if (status == JIT_GEMM_OK) {
        *data = loan->data;
        loan->next = device->loans;
        device->loans = loan;
    } else {
        free(loan);
    }
    pthread_mutex_unlock(&device->lock);
    return status;
}

static void give_back(struct backend_device *device, void *data, void *stream)
{
    pthread_mutex_lock(&device->lock);
    struct loan **link = &device->loans;
    while ((*link)->data != data)
        link = &(*link)->next;
    struct loan *loan = *link;
    *link = loan->next;
    pthread_mutex_unlock(&device->lock);
    cuda.cuMemFreeAsync(data, stream);
    free(loan);
}

static int64_t free_bytes(void)
{
    size_t available, total;
    return cuda.cuMemGetInfo(&available, &total) == CUDA_OK ? (int64_t)available : 0;
}

/* ---- Streams and graphs ---- */

static jit_gemm_status stream_create(void **stream)
{
    return CUDA(cuStreamCreate, stream, CUDA_STREAM_NON_BLOCKING);
}

static void stream_destroy(void *stream)
{
    cuda.cuStreamDestroy(stream);
}

static jit_gemm_status identify(void *stream, struct stream_identity *identity)
{
    int capturing;
    uint64_t capture;
    TRY(CUDA(cuStreamGetCaptureInfo, stream, &capturing, &capture, NULL, NULL, NULL));
    if (capturing == CUDA_CAPTURE_NONE) {
        identity->capture = 0;
        return CUDA(cuStreamGetId, stream, &identity->stream);
    }
    if (capturing != CUDA_CAPTURE_ACTIVE) /* and so has neither a number nor a graph */
        return FAIL(JIT_GEMM_DEVICE_ERROR, "an earlier error has invalidated the stream's capture");
    /* Within one capture the handle is enough, but for the one that each thread has its own of. */
    identity->stream = (uintptr_t)stream == 2 ? (uint64_t)pthread_self() : (uintptr_t)stream;
    identity->capture = capture + 1;
    return JIT_GEMM_OK;
}

static jit_gemm_status when_graph_dies(void *stream, void (*done)(void *), void *user)
{
    int capturing;
    void *graph, *object;
    TRY(CUDA(cuStreamGetCaptureInfo, stream, &capturing, NULL, &graph, NULL, NULL));
    TRY(CUDA(cuUserObjectCreate, &object, user, done, 1, CUDA_USER_OBJECT_NO_SYNC));
    return CUDA(cuGraphRetainUserObject, graph, object, 1, CUDA_USER_OBJECT_MOVE);
}

static void discard(struct recording *recording)
{
    if (recording->graph)
        cuda.cuGraphExecDestroy(recording->graph);
    if (recording->start)
        cuda.cuEventDestroy(recording->start);
    if (recording->stop)
        cuda.cuEventDestroy(recording->stop);
    free(recording);
}

static jit_gemm_status capture(void *stream, enqueue_function enqueue, void *user,
                               struct recording *recording)
{
    TRY(CUDA(cuEventCreate, &recording->start, 0));
    TRY(CUDA(cuEventCreate, &recording->stop, 0));
    TRY(CUDA(cuStreamBeginCapture, stream, CUDA_CAPTURE_RELAXED));
    /* As nodes of the graph, the events leave out the time that the host takes to launch it. */
    jit_gemm_status status =
        CUDA(cuEventRecordWithFlags, recording->start, stream, CUDA_EVENT_AS_NODE);
    if (status == JIT_GEMM_OK)
        status = enqueue(user, stream);
    if (status == JIT_GEMM_OK)
        status = CUDA(cuEventRecordWithFlags, recording->stop, stream, CUDA_EVENT_AS_NODE);
    void *graph = NULL;
    const cuda_result ended = cuda.cuStreamEndCapture(stream, &graph);
    if (status == JIT_GEMM_OK)
        status = cuda_status(ended, "cuStreamEndCapture");
    if (status == JIT_GEMM_OK)
        status = CUDA(cuGraphInstantiateWithFlags, &recording->graph, graph, 0);
    if (graph)
        cuda.cuGraphDestroy(graph);
    return status;
}

static jit_gemm_status record(void *stream, enqueue_function enqueue, void *user,
                              struct recording **recording)
{
    struct recording *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    const jit_gemm_status status = capture(stream, enqueue, user, made);
    if (status == JIT_GEMM_OK)
        *recording = made;
    else
        discard(made);
    return status;
}

static jit_gemm_status replay(struct recording *recording, void *stream, double *microseconds)
{
    float milliseconds;
    TRY(CUDA(cuGraphLaunch, recording->graph, stream));
    TRY(synchronize(stream));
    TRY(CUDA(cuEventElapsedTime, &milliseconds, recording->start, recording->stop));
    *microseconds = 1000.0 * milliseconds;
    return JIT_GEMM_OK;
}

const struct backend cuda_backend = {
    .name = "cuda",
    .platform_source = template_cuda,
    .compiler_open = nvrtc_open,
    .compiler_close = nvrtc_close,
    .compile = nvrtc_compile,
    .enter = enter,
    .leave = leave,
    .device_open = device_open,
    .device_close = device_close,
    .side_work_begin = side_work_begin,
    .side_work_end = side_work_end,
    .load = load,
    .unload = unload,
    .launch = launch,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .borrow = borrow,
    .give_back = give_back,
    .free_bytes = free_bytes,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .synchronize = synchronize,
    .identify = identify,
    .when_graph_dies = when_graph_dies,
    .record = record,
    .replay = replay,
    .discard = discard,
};
