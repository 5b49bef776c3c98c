/* Finding a stream's card and partition, and timing there, on each generation of driver. */
#include "jit/backends/cuda/cuda.h"
#include "tests/backends/cuda/common.h"
#include "tools/bench/capture.h"

static jit_gemm_context *context;

static int begin(void **state)
{
    const jit_gemm_options options = rig_options();
    context = context_with(&options);
    return double_begin(state);
}

static int end(void **state)
{
    jit_gemm_context_destroy(context);
    return double_end(state);
}

static jit_gemm_device device_of(void *stream)
{
    jit_gemm_device device = jit_gemm_device_init();
    forget_calls();
    assert_ok(jit_gemm_get_device(context, stream, &device));
    return device;
}

TEST(the_device_is_described_and_then_recalled)
{
    void *stream = gpu_stream();
    const jit_gemm_device device = device_of(NULL);
    assert_string_equal(device.backend, "cuda");
    assert_string_equal(device.model, "Double 0");
    assert_string_equal(device.target, "sm_90a");
    assert_int_equal(device.multiprocessors, DOUBLE_MULTIPROCESSORS);
    device_of(stream);
    assert_string_equal(driver->calls, "cuCtxGetCurrent cuStreamGetCtx cuCtxGetId ");
    cuStreamDestroy(stream);
}

TEST(a_system_that_refuses_to_describe_contexts_has_whole_cards)
{
    void *own;
    driver->failing = "cuCtxGetDevResource";
    driver->failure = CUDA_NOT_SUPPORTED;
    assert_cuda(cuCtxCreate_v2(&own, 0, 0));
    assert_int_equal(device_of(NULL).multiprocessors, DOUBLE_MULTIPROCESSORS);
    assert_cuda(cuCtxDestroy_v2(own));
}

TEST(a_handle_that_comes_back_is_another_context)
{
    void *handles[DOUBLE_DEVICES];
    for (int ordinal = 0; ordinal < DOUBLE_DEVICES; ordinal++) {
        assert_cuda(cuCtxCreate_v2(&handles[ordinal], 0, ordinal));
        assert_int_equal(device_of(NULL).ordinal, ordinal);
        assert_cuda(cuCtxDestroy_v2(handles[ordinal]));
    }
    assert_ptr_equal(handles[0], handles[1]);
}

/* ---- Timed graphs ---- */

static jit_gemm_status enqueue_four(void *kernel, launch_function launch, void *queue)
{
    const struct arguments arguments = {0};
    const struct launch launches[] = {
        {.blocks = 4, .threads = 32, .cluster = 1, .dependent = true, .arguments = &arguments},
        {.blocks = 4, .threads = 32, .cluster = 2, .dependent = true, .arguments = &arguments},
        {.blocks = 4, .threads = 32, .cluster = 1, .dependent = false, .arguments = &arguments},
        {.blocks = 4, .threads = 32, .cluster = 1, .dependent = true, .arguments = &arguments},
    };
    for (int i = 0; i < COUNT_OF(launches); i++)
        TRY(launch(kernel, &launches[i], queue));
    return JIT_GEMM_OK;
}

/* Returns how the double describes it. */
static const char *time_four(void *stream, bool by_capture)
{
    struct device *device;
    struct scope scope;
    struct timed_graph graph = {0};
    double microseconds;
    assert_ok(device_enter(&context->devices, stream, &device, &scope));
    struct kernel *kernel = empty_kernel(device);
    assert_ok(by_capture ? capture_timed(&cuda_backend, stream, &graph, enqueue_four, kernel)
                         : cuda_backend.graph_build(&graph, enqueue_four, kernel));
    assert_ok(cuda_backend.graph_time(&graph, stream, &microseconds));
    assert_float_equal(microseconds, 0.005, 1e-6);
    cuda_backend.graph_destroy(&graph);
    cuda_backend.unload(kernel);
    device_leave(device, &scope);
    return driver->last_graph;
}

TEST(a_graph_built_from_nodes_is_what_a_capture_would_give)
{
    const char *expected = cuda.version >= 12030
                               ? "event, kernel ~ kernel/2, kernel ~ kernel, event"
                               : "event, kernel, kernel/2, kernel, kernel, event";
    void *stream = gpu_stream();
    assert_string_equal(time_four(stream, false), expected);
    assert_int_equal(driver->captures_begun, 0);
    assert_string_equal(time_four(stream, true), expected);
    cuStreamDestroy(stream);
}

/* ---- Green contexts ---- */

static void assert_is_partition(void *stream, int multiprocessors, const char *model)
{
    void *before = current_context();
    assert_int_equal(device_of(stream).multiprocessors, multiprocessors);
    assert_string_equal(device_of(stream).model, model);
    assert_null(strstr(driver->calls, "cuCtxGetDevResource"));
    time_four(stream, false);
    assert_int_equal(driver->graph_multiprocessors, multiprocessors);
    assert_ptr_equal(current_context(), before);
}

TEST(a_partition_is_found_from_its_stream_or_from_the_current_context)
{
    static const struct {
        enum green_part part;
        int asked, given;
        const char *model;
    } kinds[] = {
        {GREEN_GROUP, 20, 24, "Double 0"},
        {GREEN_LOOSE_GROUP, 24, 24, "Double 0 (clusters of 2)"},
        {GREEN_REST, 128, 4, "Double 0 (clusters of 2)"},
    };
    void *primary = current_context();
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        const struct green green = green_create(kinds[i].part, kinds[i].asked);
        void *from_outside = green_stream(&green);
        assert_is_partition(from_outside, kinds[i].given, kinds[i].model);

        assert_cuda(cuCtxSetCurrent(green.context));
        void *from_inside = gpu_stream();
        assert_is_partition(NULL, kinds[i].given, kinds[i].model);
        assert_cuda(cuCtxSetCurrent(primary));
        assert_is_partition(from_inside, kinds[i].given, kinds[i].model);
        assert_int_equal(device_of(NULL).multiprocessors, DOUBLE_MULTIPROCESSORS);

        cuStreamDestroy(from_inside);
        cuStreamDestroy(from_outside);
        assert_cuda(cuGreenCtxDestroy(green.handle));
    }
}

TEST(a_partition_is_first_met_inside_a_capture)
{
    const struct green green = green_create(GREEN_GROUP, 8);
    void *stream = green_stream(&green), *graph;
    assert_cuda(cuStreamBeginCapture(stream, CUDA_CAPTURE_GLOBAL));
    assert_int_equal(device_of(stream).multiprocessors, 8);
    assert_cuda(cuStreamEndCapture(stream, &graph));
    cuGraphDestroy(graph);
    cuStreamDestroy(stream);
    assert_cuda(cuGreenCtxDestroy(green.handle));
}

TEST(only_a_map_of_under_128_kib_loses_its_bit_85)
{
    void *own;
    assert_cuda(cuCtxCreate_v2(&own, 0, 0));
    const struct tensor_map just_under = {MAP_16_BIT, 4096, {56, 512, 2}, {128, 65536}, {64, 8}, 0};
    struct launch launch = {.map_count = 2, .maps = {just_under, just_under}};
    launch.maps[1].extents[0] = 64;
    struct cuda_tensor_map maps[2];
    for (int recalled = 0; recalled < 2; recalled++) {
        assert_ok(cuda_encode_maps(&launch, maps));
        assert_int_equal(~maps[0].opaque[1], 1 << 21);
        assert_int_equal(~maps[1].opaque[1], 0);
    }
    assert_cuda(cuCtxDestroy_v2(own));
}

#define DOUBLED(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        DOUBLED(the_device_is_described_and_then_recalled),
        DOUBLED(a_system_that_refuses_to_describe_contexts_has_whole_cards),
        DOUBLED(a_handle_that_comes_back_is_another_context),
        DOUBLED(a_graph_built_from_nodes_is_what_a_capture_would_give),
        DOUBLED(only_a_map_of_under_128_kib_loses_its_bit_85),
    };
    const struct CMUnitTest green_tests[] = {
        DOUBLED(a_partition_is_found_from_its_stream_or_from_the_current_context),
        DOUBLED(a_partition_is_first_met_inside_a_capture),
    };
    const int failed = RUN_DOUBLED_TESTS(tests);
    return cuda.cuStreamGetCtx_v2 ? failed + RUN_DOUBLED_TESTS(green_tests) : failed;
}
