/* Loading and launching kernels. */
#include "jit/backends/cuda/cuda.h"

#include <stdlib.h>

void cuda_unload(struct kernel *kernel)
{
    if (kernel->library)
        cuda.cuLibraryUnload(kernel->library);
    free(kernel);
}

static jit_gemm_status load_into(int ordinal, const void *code, const char *entry,
                                 struct kernel *kernel)
{
    void *function;
    int most_bytes, static_bytes;
    TRY(CUDA(cuLibraryLoadData, &kernel->library, code, NULL, NULL, 0, NULL, NULL, 0));
    TRY(CUDA(cuLibraryGetKernel, &kernel->handle, kernel->library, entry));
    /* Loading is lazy. This does it now, for the current context, so that no launch has to. */
    TRY(CUDA(cuKernelGetFunction, &function, kernel->handle));
    TRY(CUDA(cuDeviceGetAttribute, &most_bytes, CUDA_DEVICE_MAX_SHARED_BYTES, ordinal));
    TRY(CUDA(cuKernelGetAttribute, &static_bytes, CUDA_KERNEL_STATIC_SHARED_BYTES, kernel->handle,
             ordinal));
    kernel->max_shared_bytes = most_bytes - static_bytes;
    return CUDA(cuKernelSetAttribute, CUDA_KERNEL_MAX_DYNAMIC_SHARED_BYTES,
                kernel->max_shared_bytes, kernel->handle, ordinal);
}

jit_gemm_status cuda_load(int ordinal, const void *code, const char *entry, struct kernel **kernel)
{
    struct kernel *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return FAIL_NO_MEMORY();
    const jit_gemm_status status = load_into(ordinal, code, entry, loaded);
    if (status == JIT_GEMM_OK)
        *kernel = loaded;
    else
        cuda_unload(loaded);
    return status;
}

/* NVIDIA's notes on driver 595 say that on Blackwell a map of a small tensor with gaps can make
 * stray accesses, unless its bit 85 is cleared. Drivers up to CUDA 13.3 are reported to do so.
 * CUTLASS and Triton clear it on every card. */
static void mend_small_map(const struct tensor_map *map, struct cuda_tensor_map *encoded)
{
    enum { LAST_WITH_FAULT = 13030, SMALL_BYTES = 128 * 1024 };
    const int64_t bytes = map->extents[0] * map_element_bytes(map->element) +
                          (map->extents[1] - 1) * map->stride_bytes[0] +
                          (map->extents[2] - 1) * map->stride_bytes[1];
    if (cuda.version <= LAST_WITH_FAULT && bytes < SMALL_BYTES)
        encoded->opaque[1] &= ~(UINT64_C(1) << (85 - 64));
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
        mend_small_map(map, encoded);
        recent[slot].map = *map;
        recent[slot].encoded = *encoded;
    }
    *encoded = recent[slot].encoded;
    return JIT_GEMM_OK;
}

jit_gemm_status cuda_encode_maps(const struct launch *launch, struct cuda_tensor_map *maps)
{
    for (int i = 0; i < launch->map_count; i++)
        TRY(recall_map(&launch->maps[i], &maps[i]));
    return JIT_GEMM_OK;
}

jit_gemm_status cuda_launch(struct kernel *kernel, const struct launch *launch, void *stream)
{
    struct cuda_tensor_map maps[LAUNCH_MAX_MAPS];
    TRY(cuda_encode_maps(launch, maps));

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
