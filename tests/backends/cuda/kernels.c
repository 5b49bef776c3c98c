/* Libraries, each with the one kernel that is asked for, and launches. */
#include "tests/backends/cuda/parts.h"

#include <elf.h>
#include <stdio.h>

struct library {
    const void *code;
    size_t names_within; /* so many bytes of it */
    char kernel[64];
    int max_shared_bytes[DOUBLE_DEVICES];
};

cuda_result cuLibraryLoadData(void **handle, const void *code, void *jit_options, void *jit_values,
                              unsigned jit_count, void *options, void *values, unsigned count)
{
    CALLED();
    REQUIRE_NO_CAPTURE();
    REQUIRE(!jit_options && !jit_values && !jit_count && !options && !values && !count);
    const Elf64_Ehdr *header = code;
    const bool is_ptx = strncmp(code, ".version ", strlen(".version ")) == 0;
    REQUIRE(is_ptx || (memcmp(code, ELFMAG, SELFMAG) == 0 && header->e_machine == EM_CUDA));
    struct library *library = *handle = object_create(sizeof *library);
    *library = (struct library){code, is_ptx ? strlen(code) : header->e_shoff,
                                .max_shared_bytes = {48 << 10, 48 << 10}};
    return CUDA_OK;
}

cuda_result cuLibraryGetKernel(void **kernel, void *handle, const char *name)
{
    CALLED();
    struct library *library = handle;
    REQUIRE(memmem(library->code, library->names_within, name, strlen(name)));
    snprintf(library->kernel, sizeof library->kernel, "%s", name);
    *kernel = library;
    return CUDA_OK;
}

cuda_result cuLibraryUnload(void *library)
{
    CALLED_TO_RELEASE();
    REQUIRE_NO_CAPTURE();
    object_destroy(library);
    return injected;
}

cuda_result cuKernelGetFunction(void **function, void *kernel)
{
    CALLED();
    REQUIRE_CONTEXT();
    *function = kernel;
    return CUDA_OK;
}

cuda_result cuKernelGetAttribute(int *value, int attribute, void *kernel, int device)
{
    CALLED();
    REQUIRE(attribute == CUDA_KERNEL_STATIC_SHARED_BYTES && kernel && device < DOUBLE_DEVICES);
    *value = 0;
    return CUDA_OK;
}

cuda_result cuKernelSetAttribute(int attribute, int value, void *kernel, int device)
{
    CALLED();
    REQUIRE(attribute == CUDA_KERNEL_MAX_DYNAMIC_SHARED_BYTES && value <= 227 << 10);
    ((struct library *)kernel)->max_shared_bytes[device] = value;
    return CUDA_OK;
}

cuda_result cuOccupancyMaxPotentialClusterSize(int *blocks, void *kernel,
                                               const struct cuda_launch_config *config)
{
    CALLED();
    const struct context *context = context_of(config->stream);
    REQUIRE(context && (int)config->shared_bytes <=
                           ((struct library *)kernel)->max_shared_bytes[context->device]);
    *blocks = context->largest_cluster;
    return CUDA_OK;
}

cuda_result cuTensorMapEncodeTiled(struct cuda_tensor_map *map, int type, uint32_t rank,
                                   void *address, const uint64_t *extents, const uint64_t *strides,
                                   const uint32_t *box, const uint32_t *steps, int interleave,
                                   int swizzle, int promotion, int fill)
{
    CALLED();
    REQUIRE_CONTEXT();
    REQUIRE((uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0 && rank >= 1 && rank <= 5);
    REQUIRE(type <= CUDA_MAP_TFLOAT32 && swizzle <= CUDA_MAP_SWIZZLE_128);
    REQUIRE(interleave == 0 && promotion <= CUDA_MAP_PROMOTE_256 && fill == 0);
    for (uint32_t i = 0; i < rank; i++) {
        REQUIRE(extents[i] >= 1 && extents[i] <= UINT64_C(1) << 32);
        REQUIRE(box[i] >= 1 && box[i] <= 256 && steps[i] == 1);
        REQUIRE(i == 0 || (strides[i - 1] % 16 == 0 && strides[i - 1] < UINT64_C(1) << 40));
    }
    *map = (struct cuda_tensor_map){{(uintptr_t)address, UINT64_MAX}};
    return CUDA_OK;
}

cuda_result check_launch(const struct cuda_kernel_node *node, struct launch_seen *launch)
{
    const struct library *library = node->kernel;
    const struct context *context = node->context;
    REQUIRE_OR(context && context->alive, CUDA_INVALID_CONTEXT);
    REQUIRE(node->grid[0] >= 1 && node->grid[0] <= INT32_MAX && node->grid[1] * node->grid[2] == 1);
    REQUIRE(node->block[0] >= 1 && node->block[0] <= 1024 && node->block[1] * node->block[2] == 1);
    REQUIRE((int)node->shared_bytes <= library->max_shared_bytes[context->device]);
    REQUIRE(node->parameters && !node->extra);
    *launch = (struct launch_seen){.blocks = (int)node->grid[0],
                                   .cluster = 1,
                                   .device = context->device,
                                   .multiprocessors = context->multiprocessors};
    memcpy(launch->kernel, library->kernel, sizeof launch->kernel);
    memcpy(&launch->arguments, node->parameters[0], FIRST_WORDS * sizeof(int64_t));
    return CUDA_OK;
}

cuda_result check_cluster(const unsigned *dimensions, const struct context *context,
                          struct launch_seen *launch)
{
    launch->cluster = (int)dimensions[0];
    REQUIRE(launch->cluster >= 1 && dimensions[1] == 1 && dimensions[2] == 1);
    REQUIRE_OR(launch->blocks % launch->cluster == 0, CUDA_INVALID_CLUSTER_SIZE);
    REQUIRE_OR(launch->cluster <= context->largest_cluster, CUDA_INVALID_CLUSTER_SIZE);
    return CUDA_OK;
}

cuda_result cuLaunchKernelEx(const struct cuda_launch_config *config, void *kernel,
                             void **parameters, void **extra)
{
    CALLED();
    struct cuda_kernel_node node = {.shared_bytes = config->shared_bytes,
                                    .parameters = parameters,
                                    .extra = extra,
                                    .kernel = kernel,
                                    .context = context_of(config->stream)};
    memcpy(node.grid, config->grid, sizeof node.grid);
    memcpy(node.block, config->block, sizeof node.block);
    struct launch_seen launch = {0};
    bool dependent = false;
    cuda_result result = check_launch(&node, &launch);
    for (unsigned i = 0; i < config->attribute_count && result == CUDA_OK; i++) {
        const struct cuda_launch_attribute *attribute = &config->attributes[i];
        REQUIRE(attribute->id == CUDA_LAUNCH_CLUSTER || attribute->id == CUDA_LAUNCH_DEPENDENT);
        if (attribute->id == CUDA_LAUNCH_CLUSTER)
            result = check_cluster(attribute->value, node.context, &launch);
        else
            dependent = attribute->value[0];
    }
    if (result == CUDA_OK &&
        (result = stream_launch(config->stream, &launch, dependent)) == CUDA_OK)
        seen.last_launch = launch;
    return result;
}
