#include "jit/kernels/kernel_set.h"

#include "jit/base/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

/* A file bears on every target, unless its path has one of these words. The first of them then
 * gives the features, of which a target needs one. */
static const struct {
    const char *word;
    unsigned features;
} uses[] = {
    {"emulat", FEATURE_EMULATION},
    {"/tcgen05", FEATURE_TCGEN05},
    {"/blackwell", FEATURE_TCGEN05},
    {"/hopper", FEATURE_WGMMA},
    {"/bf16x6", FEATURE_WGMMA},
    {"/wgmma", FEATURE_WGMMA | FEATURE_TCGEN05},
    {"/tma", FEATURE_WGMMA | FEATURE_TCGEN05 | FEATURE_MMA_TMA},
    {"/halves", FEATURE_WGMMA | FEATURE_TCGEN05},
    {"/mfma", FEATURE_MFMA},
    {"/cdna4", FEATURE_MFMA_K32},
    {"/cdna", FEATURE_MFMA},
    {"/amd_", FEATURE_MFMA | FEATURE_WMMA_RDNA3 | FEATURE_WMMA_RDNA4},
    {"/rdna", FEATURE_WMMA_RDNA3 | FEATURE_WMMA_RDNA4},
    {"/e2m1", FEATURE_MMA_K8},
    {"/scaled_mma", FEATURE_MMA_K8},
    {"/turing", FEATURE_MMA_K8},
    {"/mma", FEATURE_MMA_K8 | FEATURE_MFMA | FEATURE_WMMA_RDNA3 | FEATURE_WMMA_RDNA4},
    {"/dmma", FEATURE_DMMA | FEATURE_MFMA},
    {"/dmfma", FEATURE_MFMA},
    {"/ffma", FEATURE_MMA},
    {"/skinny", FEATURE_MMA},
};

static bool bears_on(const char *path, const struct target *target)
{
    for (int i = 0; i < COUNT_OF(uses); i++)
        if (strstr(path, uses[i].word))
            return target_runs(target, uses[i].features);
    return !strstr(path, "/platform/") || strstr(path, target->backend);
}

struct kernel_set kernel_set_of(const struct kernel_file *files, const struct target *target)
{
    uint64_t hash = target->features;
    for (const struct kernel_file *file = files; file->path; file++)
        if (bears_on(file->path, target))
            hash = XXH3_64bits_withSeed(&file->digest, sizeof file->digest, hash);
    struct kernel_set set;
    snprintf(set.text, sizeof set.text, "%016" PRIx64, hash);
    return set;
}
