/* NVIDIA GPUs, through the driver API.
 *
 * Kernels are loaded as libraries and scratch comes from a memory pool. Both belong to the device
 * rather than to a CUDA context, so the application may make and destroy contexts as it likes. */
#include "jit/backends/cuda/cuda.h"
#include "jit/backends/loans.h"
#include "jit/base/util.h"

#include <stdio.h>
#include <stdlib.h>

struct backend_device {
    int ordinal;
    pthread_mutex_t pool_lock;
    void *pool; /* made when first needed */
    struct loans loans;
};

/* ---- Devices ---- */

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
    pthread_mutex_init(&(*device)->pool_lock, NULL);
    loans_open(&(*device)->loans);
    return JIT_GEMM_OK;
}

static void free_loan(void *data)
{
    cuda.cuMemFree(data);
}

static void free_loans(struct backend_device *device)
{
    int current;
    const bool needs_context = device->loans.first && (cuda.cuCtxGetDevice(&current) != CUDA_OK ||
                                                       current != device->ordinal);
    const struct scope scope = {
        .pushed = needs_context && cuda_push_primary(device->ordinal) == JIT_GEMM_OK,
    };
    loans_close(&device->loans, free_loan);
    cuda_leave(&scope);
    if (scope.pushed)
        cuda.cuDevicePrimaryCtxRelease(device->ordinal);
}

static void device_close(struct backend_device *device)
{
    free_loans(device);
    if (device->pool)
        cuda.cuMemPoolDestroy(device->pool);
    pthread_mutex_destroy(&device->pool_lock);
    free(device);
}

static jit_gemm_status load(struct backend_device *device, const void *code, size_t size,
                            const char *entry, struct kernel **kernel)
{
    (void)size;
    return cuda_load(device->ordinal, code, entry, kernel);
}

/* ---- Memory ---- */

static jit_gemm_status allocate(size_t bytes, void **data)
{
    return CUDA(cuMemAlloc, data, bytes);
}

static jit_gemm_status release(void *data)
{
    struct scope scope;
    TRY(cuda_enter_owner(data, &scope));
    const jit_gemm_status status = CUDA(cuMemFree, data);
    cuda_leave(&scope);
    return status;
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
    void *pool;
    /* Without pools there is no scratch, which the callers treat as having run out of it. */
    if (CUDA(cuMemPoolCreate, &pool, &properties) != JIT_GEMM_OK)
        return JIT_GEMM_OUT_OF_MEMORY;
    /* Reusing memory must never make one stream wait for another. */
    int allowed = 0;
    const jit_gemm_status status =
        CUDA(cuMemPoolSetAttribute, pool, CUDA_POOL_ALLOW_INTERNAL_DEPENDENCIES, &allowed);
    if (status == JIT_GEMM_OK)
        device->pool = pool;
    else
        cuda.cuMemPoolDestroy(pool);
    return status;
}

static jit_gemm_status borrow(struct backend_device *device, size_t bytes, void *stream,
                              void **data)
{
    pthread_mutex_lock(&device->pool_lock);
    jit_gemm_status status = device->pool ? JIT_GEMM_OK : create_pool(device);
    pthread_mutex_unlock(&device->pool_lock);
    TRY(status);

    void *lent;
    TRY(CUDA(cuMemAllocFromPoolAsync, &lent, bytes, device->pool, stream));
    status = loans_add(&device->loans, lent);
    if (status == JIT_GEMM_OK)
        *data = lent;
    else
        cuda.cuMemFreeAsync(lent, stream);
    return status;
}

/* What the driver will not take back stays on loan until the device closes. */
static void give_back(struct backend_device *device, void *data, void *stream)
{
    if (cuda.cuMemFreeAsync(data, stream) == CUDA_OK)
        loans_remove(&device->loans, data);
}

static int64_t free_bytes(void)
{
    size_t available, total;
    return cuda.cuMemGetInfo(&available, &total) == CUDA_OK ? (int64_t)available : 0;
}

/* ---- Streams ---- */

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
    *identity = (struct stream_identity){.capture = capture + 1};
    return JIT_GEMM_OK;
}

const struct backend cuda_backend = {
    .name = "cuda",
    .vendor_api = "CUDA",
    .compiler_name = "nvrtc",
    .driver_advice = "Install NVIDIA's driver, 525 or later, and give a container the GPU "
                     "(--gpus all). Applications without one need JIT_GEMM_BACKEND=host.",
    .compiler_advice = "Install NVRTC (in the CUDA toolkit, or Debian's libnvrtc12), or name the "
                       "library in JIT_GEMM_COMPILER.",
    .platform_template = "templates/platform/cuda.cuh",
    .compiler_find = nvrtc_find,
    .compile = nvrtc_compile,
    .enter = cuda_enter,
    .enter_device = cuda_enter_device,
    .leave = cuda_leave,
    .device_open = device_open,
    .device_close = device_close,
    .side_work_begin = cuda_side_work_begin,
    .side_work_end = cuda_side_work_end,
    .load = load,
    .unload = cuda_unload,
    .launch = cuda_launch,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .borrow = borrow,
    .give_back = give_back,
    .free_bytes = free_bytes,
    .busy_percent = cuda_busy_percent,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .synchronize = synchronize,
    .identify = identify,
    .predecessors = cuda_predecessors,
    .when_graph_dies = cuda_when_graph_dies,
    .graph_build = cuda_graph_build,
    .graph_time = cuda_graph_time,
    .graph_destroy = cuda_graph_destroy,
};
