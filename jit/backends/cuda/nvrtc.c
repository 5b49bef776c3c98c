/* The compiling half of the CUDA backend. */
#include "jit/backends/compilers/protocol.h"
#include "jit/backends/compilers/rtc.h"
#include "jit/backends/cuda/cuda.h"
#include "jit/base/util.h"

#include <stdio.h>
#include <stdlib.h>

/* Versions count as drivers' do. Earlier ones lack instructions that the kernels use. */
enum { OLDEST_VERSION = 12040, NEWEST_MAJOR = 13 };
enum { FIRST_WITH_CACHE = 12090, FIRST_TO_INTERLEAVE = 12090 };

/* Contraction is off so that the epilogue rounds alike in every kernel; main loops say fmaf.
 * --minimal shortens the front end by a quarter. */
#define OPTIONS                                                                                    \
    "--std=c++17", "--fmad=false", "-default-device", "--diag-suppress=177", "--ptxas-options=-v", \
        "--minimal"

static jit_gemm_status admit(const char *version, int driver_version, struct compiler_info *info)
{
    char *rest;
    const int major = (int)strtol(version, &rest, 10), minor = (int)strtol(rest + 1, NULL, 10);
    info->version = major * 1000 + minor * 10;
    info->min_driver = major * 1000;
    if (info->version < OLDEST_VERSION)
        return FAIL(JIT_GEMM_NO_COMPILER, "%s is %s, and %d.%d or later is needed", info->path,
                    info->name, OLDEST_VERSION / 1000, OLDEST_VERSION % 1000 / 10);
    if (driver_version != 0 && info->min_driver > driver_version)
        return FAIL(JIT_GEMM_NO_COMPILER,
                    "%s is %s, whose kernels this driver, for CUDA %d, cannot run", info->path,
                    info->name, driver_version / 1000);
    static const char *const options[] = {OPTIONS};
    snprintf(info->identity, sizeof info->identity, "nvrtc %s %s %s", version, options[0],
             options[1]);
    return JIT_GEMM_OK;
}

jit_gemm_status nvrtc_find(const struct compiler_wish *wish, struct compiler_info *info)
{
    const struct rtc_product nvrtc = {
        .name = "NVRTC",
        .places_text = "LD_LIBRARY_PATH, the system's library folders, CUDA_HOME, CUDA_PATH or "
                       "/usr/local/cuda",
        .places.name = "libnvrtc",
        .places.newest = NEWEST_MAJOR,
        .places.oldest = OLDEST_VERSION / 1000,
        .places.roots = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"), "/usr/local/cuda"},
        .places.folder = "lib64",
        .describe_task = TASK_DESCRIBE_NVRTC,
        .admit = admit,
    };
    return rtc_find(&nvrtc, wish, info);
}

static void read_report(const char *log, struct compiled *compiled)
{
    const char *used = strstr(log, "Used ");
    compiled->registers = used ? (int)strtol(used + strlen("Used "), NULL, 10) : 0;
    compiled->spills = (strstr(log, "spill stores") && !strstr(log, " 0 bytes spill stores")) ||
                       strstr(log, "Potential Performance Loss");
}

jit_gemm_status nvrtc_compile(const struct compiler_info *compiler, const struct target *target,
                              struct compilation *compilations, int count)
{
    /* An a allows the instructions that only this card has, and some names end in it already. */
    const bool needs_suffix =
        target->features & (FEATURE_WGMMA | FEATURE_TCGEN05 | FEATURE_MMA_TMA) &&
        !strchr(target->name, 'a');
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s%s", target->name,
             needs_suffix ? "a" : "");
    /* Without the last, those that have a cache would start the driver. */
    const char *const options[] = {architecture, OPTIONS, "--no-cache"};
    const int option_count = COUNT_OF(options) - (compiler->version < FIRST_WITH_CACHE);
    TRY(rtc_run((struct batch){TASK_NVRTC, compiler, options, option_count, NULL}, compilations,
                count));
    for (int i = 0; i < count; i++) {
        struct compiled *compiled = &compilations[i].compiled;
        read_report(compilations[i].log, compiled);
        if (target->features & FEATURE_WGMMA && compiler->version < FIRST_TO_INTERLEAVE)
            cubin_interleave_promotion(compiled->code, compiled->size);
    }
    return JIT_GEMM_OK;
}
