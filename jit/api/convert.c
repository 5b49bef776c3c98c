/* The public ways to quantise weights and to get their values back. They run as a model loads, so
 * they launch their kernels directly, with no plan. */
#include "jit/api/context.h"
#include "jit/base/util.h"
#include "jit/kernels/conversions.h"

static jit_gemm_status launch_passes(jit_gemm_context *context, struct device *device,
                                     enum conversion conversion, struct call *call)
{
    struct source source;
    const struct binary *binary;
    struct kernel *kernel;
    conversion_source(conversion, &call->problem, &device->info.target, &source);
    const jit_gemm_status status =
        source_compile(&context->compilers, &device->info, &source, &binary);
    source_free(&source);
    TRY(status);
    TRY(device_kernel(device, binary, &kernel));
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        const int64_t tasks = conversion_tasks(conversion, call, pass);
        call->arguments.splits = pass;
        call->arguments.split_k = tasks;
        const struct launch launch = {
            .blocks = min64(divide_up(tasks, CONVERSION_THREADS),
                            32 * (int64_t)device->info.multiprocessors),
            .threads = CONVERSION_THREADS,
            .cluster = 1,
            .arguments = &call->arguments,
        };
        if (tasks > 0)
            TRY(device->backend->launch(kernel, &launch, call->stream));
    }
    return JIT_GEMM_OK;
}

static jit_gemm_status convert(jit_gemm_context *context, enum conversion conversion,
                               const jit_gemm_args *args, const jit_gemm_matrix *plain)
{
    struct call call;
    TRY(conversion_read(conversion, args, plain, &call));
    if (call_is_empty(&call))
        return JIT_GEMM_OK;
    struct device *device;
    struct scope scope;
    TRY(device_enter(&context->devices, call.stream, &device, &scope));
    const jit_gemm_status status = launch_passes(context, device, conversion, &call);
    device_leave(device, &scope);
    return status;
}

jit_gemm_status jit_gemm_quantise(jit_gemm_context *context, const jit_gemm_args *args,
                                  const jit_gemm_matrix *plain)
{
    TRY(context_resolve(&context));
    return context_report(context, convert(context, QUANTISING, args, plain));
}

jit_gemm_status jit_gemm_dequantise(jit_gemm_context *context, const jit_gemm_args *args,
                                    const jit_gemm_matrix *plain)
{
    TRY(context_resolve(&context));
    return context_report(context, convert(context, DEQUANTISING, args, plain));
}
