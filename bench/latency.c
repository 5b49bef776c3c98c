/* What calls cost the host, on a CUDA device: the first of a process, cold and with a warm cache,
 * and later ones beside a bare launch and cuBLASLt. Usage: latency [--json] */
#include "jit/api/context.h"
#include "jit/backends/cuda/driver.h"
#include "jit/base/util.h"
#include "jit/run/program.h"
#include "tools/bench/contest.h"
#include "tools/report.h"

#include <dlfcn.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROCESSES = 3,
    /* Well under the launch queue's depth, so that no call ever waits for the device. */
    BURST = 200,
    BURSTS = 101,
};

/* A linear layer, on a new stream of the first device's primary context. */
static jit_gemm_status set_up(int64_t m, int64_t n, int64_t k, jit_gemm_args *args)
{
    void *context;
    TRY(cuda_start());
    TRY(CUDA(cuDevicePrimaryCtxRetain, &context, 0));
    TRY(CUDA(cuCtxPushCurrent, context));
    *args = jit_gemm_init(m, n, k, JIT_GEMM_BF16);
    args->b.layout = JIT_GEMM_COL_MAJOR;
    TRY(CUDA(cuStreamCreate, &args->stream, CUDA_STREAM_NON_BLOCKING));
    TRY(CUDA(cuMemAlloc, (void **)&args->a.data, (size_t)(m * k * 2)));
    TRY(CUDA(cuMemAlloc, (void **)&args->b.data, (size_t)(k * n * 2)));
    return CUDA(cuMemAlloc, (void **)&args->d.data, (size_t)(m * n * 2));
}

/* ---- First calls ---- */

struct first_call {
    double milliseconds;
    bool used_compiler;
    int64_t compiles;
};

static jit_gemm_status call_first(const char *cache, const char *policy, struct first_call *result)
{
    jit_gemm_args args;
    TRY(set_up(2048, 4096, 14336, &args));
    setenv("JIT_GEMM_CACHE_DIR", cache, 1);
    setenv("JIT_GEMM_ON_MISS", policy, 1);
    double start = seconds_now();
    TRY(jit_gemm(NULL, &args));
    result->milliseconds = 1e3 * (seconds_now() - start);
    jit_gemm_context *context = NULL;
    TRY(context_resolve(&context));
    result->used_compiler = context->compilers.known != NULL;
    result->compiles = counters_of(NULL).compiles;
    return CUDA(cuStreamSynchronize, args.stream);
}

/* This process has not touched CUDA or the library yet, so its children start as new ones do. */
static jit_gemm_status call_in_child(const char *cache, const char *policy,
                                     struct first_call *result)
{
    struct first_call *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return FAIL_NO_MEMORY();
    pid_t child = fork();
    if (child == 0) {
        jit_gemm_status status = call_first(cache, policy, shared);
        if (status != JIT_GEMM_OK)
            notice("%s", jit_gemm_last_error());
        _exit(status != JIT_GEMM_OK);
    }
    int ending = -1;
    if (child > 0)
        waitpid(child, &ending, 0);
    *result = *shared;
    munmap(shared, sizeof *shared);
    return ending == 0 ? JIT_GEMM_OK : FAIL(JIT_GEMM_DEVICE_ERROR, "a first call failed");
}

static jit_gemm_status report_first_calls(const char *scratch, bool json)
{
    static const struct column columns[] = {{"first_call", -18, 0},   {"median_ms", 9, 2},
                                            {"slowest_ms", 10, 2},    {"compiles", 8, 0},
                                            {"used_compiler", -1, 0}, {0}};
    /* The last uses the caches that the first has filled. */
    static const struct {
        const char *name, *policy;
    } cases[] = {
        {"empty cache, tune", "tune"}, {"empty cache, quick", "quick"}, {"warm cache", "tune"}};

    struct report report = {.json = json, .columns = columns};
    for (int c = 0; c < COUNT_OF(cases); c++) {
        double times[PROCESSES];
        struct first_call most = {0};
        for (int i = 0; i < PROCESSES; i++) {
            char cache[PATH_MAX];
            struct first_call call;
            snprintf(cache, sizeof cache, "%s/%s-%d", scratch, cases[c].policy, i);
            TRY(call_in_child(cache, cases[c].policy, &call));
            times[i] = call.milliseconds;
            most.used_compiler |= call.used_compiler;
            most.compiles = max64(most.compiles, call.compiles);
        }
        json_t *row = json_object();
        set_text(row, "first_call", cases[c].name);
        set_measure(row, "median_ms", median_of(times, PROCESSES));
        set_measure(row, "slowest_ms", times[PROCESSES - 1]);
        set_integer(row, "compiles", most.compiles);
        set_flag(row, "used_compiler", most.used_compiler);
        report_row(&report, row);
    }
    return JIT_GEMM_OK;
}

/* ---- Warm calls ---- */

enum caller { CALLER_BARE, CALLER_JITGEMM, CALLER_BASELINE, CALLER_COUNT };

struct callers {
    jit_gemm_args args;
    struct baseline baseline;
    struct baseline_product product;
    void *empty_kernel;
    cuda_result (*cuLaunchKernel)(void *function, unsigned, unsigned, unsigned, unsigned, unsigned,
                                  unsigned, unsigned shared_bytes, void *stream, void **, void **);
};

static jit_gemm_status load_empty_kernel(struct callers *callers)
{
    jit_gemm_device device = jit_gemm_device_init();
    struct device_info info;
    TRY(jit_gemm_get_device(NULL, callers->args.stream, &device));
    TRY(target_device(device.target, &info));

    jit_gemm_context *context = NULL;
    char text[] = "extern \"C\" __global__ void empty() {}";
    const struct binary *binary;
    info.driver_version = cuda.version;
    TRY(context_resolve(&context));
    TRY(source_compile(&context->compilers, &info, &(struct source){.text = text, .entry = "empty"},
                       &binary));

    void *library, *kernel;
    TRY(CUDA(cuLibraryLoadData, &library, binary->code, NULL, NULL, 0, NULL, NULL, 0));
    TRY(CUDA(cuLibraryGetKernel, &kernel, library, "empty"));
    *(void **)&callers->cuLaunchKernel = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
    return CUDA(cuKernelGetFunction, &callers->empty_kernel, kernel);
}

static jit_gemm_status call_once(const struct callers *callers, enum caller caller)
{
    if (caller == CALLER_JITGEMM)
        return jit_gemm(NULL, &callers->args);
    if (caller == CALLER_BASELINE)
        return baseline_launch(&callers->product, 0, &callers->args);
    return cuda_status(callers->cuLaunchKernel(callers->empty_kernel, 1, 1, 1, 128, 1, 1, 0,
                                               callers->args.stream, NULL, NULL),
                       "cuLaunchKernel");
}

static jit_gemm_status time_burst(const struct callers *callers, enum caller caller, double *us)
{
    double start = seconds_now();
    for (int i = 0; i < BURST; i++)
        TRY(call_once(callers, caller));
    *us = 1e6 * (seconds_now() - start) / BURST;
    return CUDA(cuStreamSynchronize, callers->args.stream);
}

static jit_gemm_status report_warm_calls(struct callers *callers, struct report *report)
{
    const jit_gemm_args *args = &callers->args;
    jit_gemm_choice choice = jit_gemm_choice_init();
    TRY(jit_gemm_explain(NULL, args, &choice));
    bool has_baseline =
        callers->baseline.handle && !args->epilogue &&
        baseline_describe(&callers->baseline, args, &callers->product) == JIT_GEMM_OK;
    double us[CALLER_COUNT][BURSTS] = {{0}};
    for (int burst = 0; burst < BURSTS; burst++)
        for (enum caller caller = CALLER_BARE; caller < CALLER_COUNT; caller++)
            if (caller != CALLER_BASELINE || has_baseline)
                TRY(time_burst(callers, caller, &us[caller][burst]));
    baseline_product_free(&callers->product);

    json_t *row = json_object();
    set_integer(row, "m", args->m);
    set_integer(row, "n", args->n);
    set_integer(row, "k", args->k);
    set_flag(row, "epilogue", args->epilogue);
    set_integer(row, "launches", choice.launches);
    set_measure(row, "bare_us", median_of(us[CALLER_BARE], BURSTS));
    set_measure(row, "jitgemm_us", median_of(us[CALLER_JITGEMM], BURSTS));
    set_measure(row, "cublaslt_us", median_of(us[CALLER_BASELINE], BURSTS));
    set_text(row, "choice", choice.name);
    report_row(report, row);
    return JIT_GEMM_OK;
}

/* The product is square, so A and B can stand for its inputs. */
static jit_gemm_status report_with_epilogue(struct callers callers, struct report *report)
{
    static const char *const names[] = {"res", "gamma", "eps"};
    const jit_gemm_operand operands[] = {
        jit_gemm_operand_init(callers.args.a.data, JIT_GEMM_BF16, JIT_GEMM_EACH_ELEMENT),
        jit_gemm_operand_init(callers.args.b.data, JIT_GEMM_BF16, JIT_GEMM_EACH_COLUMN),
        jit_gemm_number(1e-5),
    };
    jit_gemm_epilogue *epilogue;
    TRY(jit_gemm_epilogue_create("d = (acc + res) * gamma + eps", names, COUNT_OF(names), 0,
                                 &epilogue));
    callers.args.epilogue = epilogue;
    callers.args.operands = operands;
    const jit_gemm_status status = report_warm_calls(&callers, report);
    jit_gemm_epilogue_destroy(epilogue);
    return status;
}

static jit_gemm_status measure(const char *scratch, bool json)
{
    static const struct column columns[] = {
        {"m", 5, 0},           {"n", 5, 0},
        {"k", 5, 0},           {"epilogue", -8, 0},
        {"launches", 8, 0},    {"bare_us", 7, 2},
        {"jitgemm_us", 10, 2}, {"cublaslt_us", 11, 2},
        {"choice", -1, 0},     {0},
    };
    unsetenv("JIT_GEMM_PRELOAD");
    TRY(report_first_calls(scratch, json));
    if (!json)
        printf("\nHost time for each warm call:\n");

    setenv("JIT_GEMM_CACHE_DIR", "none", 1);
    struct callers callers = {0};
    struct report report = {.json = json, .columns = columns};
    TRY(set_up(1024, 1024, 1024, &callers.args));
    TRY(load_empty_kernel(&callers));
    if (baseline_open(&callers.baseline, vendor_of(&cuda_backend)) != JIT_GEMM_OK)
        notice("warning: no baseline: %s", jit_gemm_last_error());
    TRY(report_warm_calls(&callers, &report));
    TRY(report_with_epilogue(callers, &report));
    callers.args.m = 1;
    callers.args.n = callers.args.k = 64;
    return report_warm_calls(&callers, &report);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info;
    (void)kind;
    (void)walk;
    return remove(path);
}

int main(int argc, char **argv)
{
    bool json = argc == 2 && strcmp(argv[1], "--json") == 0;
    if (argc > 1 && !json) {
        fprintf(stderr, "Usage: %s [--json]\n", argv[0]);
        return 2;
    }
    char scratch[] = P_tmpdir "/jitgemm-latency-XXXXXX";
    if (!mkdtemp(scratch)) {
        perror(scratch);
        return 1;
    }
    jit_gemm_status status = measure(scratch, json);
    if (status != JIT_GEMM_OK)
        notice("%s", jit_gemm_last_error());
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return status != JIT_GEMM_OK;
}
