/* A mixture-of-experts layer with SwiGLU, in bf16: one call from the router's choices to the
 * result. On CUDA it is captured in a graph once, and replayed for each new routing. A real model
 * routes on the device; here the host stands in for that. */
#include "graph.h"

#include <math.h>
#include <stdbool.h>

enum { EXPERTS = 8, TOP = 2, WIDTH = 128, HIDDEN = 256, MOST_TOKENS = 96 };

/* As checkpoints store them. Each expert's gate comes before the rest of its `up`. */
static bf16 up[EXPERTS][2 * HIDDEN][WIDTH], down[EXPERTS][WIDTH][HIDDEN];

static struct step {
    bf16 x[MOST_TOKENS][WIDTH], y[MOST_TOKENS][WIDTH];
    int32_t chosen[MOST_TOKENS][TOP];
    float weights[MOST_TOKENS][TOP];
} step;

static void randomise(void *tensor, size_t bytes, double scale)
{
    for (size_t i = 0; i < bytes / sizeof(bf16); i++)
        ((bf16 *)tensor)[i] = narrow((float)(scale * (2 * drand48() - 1)));
}

/* A batch with an item for each expert, whose weights are [EXPERTS][outputs][inputs]. */
static jit_gemm_args experts_linear(jit_gemm_context *context, const void *weights, int64_t outputs,
                                    int64_t inputs)
{
    jit_gemm_args g = jit_gemm_init(MOST_TOKENS, outputs, inputs, JIT_GEMM_BF16);
    g.batch = EXPERTS;
    g.b.data =
        copy_to_device(context, weights, (size_t)(EXPERTS * outputs * inputs) * sizeof(bf16));
    g.b.layout = JIT_GEMM_COL_MAJOR;
    return g;
}

/* ---- Routing and checking, on the host ---- */

/* Routers have favourites, so some experts get many tokens, and some may get none. A graph always
 * runs MOST_TOKENS, so the others choose -1, which costs no multiplying. */
static void route(int tokens, int favourite)
{
    randomise(step.x, sizeof step.x, 1);
    for (int token = 0; token < MOST_TOKENS; token++) {
        const int first = favourite + (int)(pow(drand48(), 3) * EXPERTS);
        for (int i = 0; i < TOP; i++) {
            step.chosen[token][i] = token < tokens ? (first + 3 * i) % EXPERTS : -1;
            step.weights[token][i] = (float)drand48();
        }
    }
}

static float dot(const bf16 *x, const bf16 *y, int count)
{
    float sum = 0;
    for (int i = 0; i < count; i++)
        sum += widen(x[i]) * widen(y[i]);
    return sum;
}

static bool token_is_right(int token)
{
    float sums[WIDTH] = {0};
    for (int i = 0; i < TOP && step.chosen[token][i] >= 0; i++) {
        const int expert = step.chosen[token][i];
        bf16 hidden[HIDDEN];
        for (int j = 0; j < HIDDEN; j++) {
            const float gate = dot(step.x[token], up[expert][j], WIDTH);
            const float value = dot(step.x[token], up[expert][HIDDEN + j], WIDTH);
            hidden[j] = narrow(gate / (1 + expf(-gate)) * value);
        }
        for (int j = 0; j < WIDTH; j++)
            sums[j] += step.weights[token][i] * dot(hidden, down[expert][j], HIDDEN);
    }
    for (int j = 0; j < WIDTH; j++)
        if (!(fabsf(widen(step.y[token][j]) - sums[j]) < 0.002F))
            return false;
    return true;
}

static bool report(jit_gemm_context *context, int tokens)
{
    bool right = true;
    int rows[EXPERTS] = {0};
    for (int token = 0; token < MOST_TOKENS; token++)
        right &= token_is_right(token);
    for (int i = 0; i < tokens * TOP; i++)
        rows[step.chosen[i / TOP][i % TOP]]++;
    jit_gemm_counters counters = jit_gemm_counters_init();
    check(jit_gemm_get_counters(context, &counters));
    printf("%6d %15d  %-6s", tokens, (int)counters.compiles, right ? "right" : "WRONG");
    for (int expert = 0; expert < EXPERTS; expert++)
        printf("%4d", rows[expert]);
    putchar('\n');
    return right;
}

int main(void)
{
    jit_gemm_context *context = open_context();
    randomise(up, sizeof up, 1 / sqrt(WIDTH));
    randomise(down, sizeof down, 1 / sqrt(HIDDEN));
    struct step *on_device = copy_to_device(context, &step, sizeof step);

    jit_gemm_epilogue *swiglu;
    check(jit_gemm_epilogue_create("d = silu(acc0) * acc1", NULL, 0, HIDDEN, &swiglu));
    jit_gemm_args first = experts_linear(context, up, 2L * HIDDEN, WIDTH);
    jit_gemm_args second = experts_linear(context, down, WIDTH, HIDDEN);
    first.a.data = on_device->x;
    first.epilogue = swiglu;
    second.d.data = on_device->y;
    jit_gemm_layer layer = jit_gemm_layer_init(MOST_TOKENS, TOP, &first, &second);
    layer.chosen = on_device->chosen;
    layer.weights = on_device->weights;

    jit_gemm_device device = jit_gemm_device_init();
    check(jit_gemm_get_device(context, NULL, &device));
    const bool has_graph = strcmp(device.backend, "cuda") == 0;
    struct graph graph = {0};
    if (has_graph) { /* before any choices exist: a first call tunes on groups of its own */
        graph = graph_begin();
        layer.stream = graph.stream;
        check(jit_gemm_experts(context, &layer));
        graph_end(&graph);
    }

    static const int token_counts[] = {48, 1, MOST_TOKENS, 7, 0, 60};
    bool right = true;
    puts("tokens compiled so far  result  rows for each expert");
    for (int i = 0; i < (int)(sizeof token_counts / sizeof *token_counts); i++) {
        route(token_counts[i], i);
        check(jit_gemm_copy(context, on_device, &step, sizeof step, graph.stream));
        if (has_graph)
            graph_launch(&graph);
        else
            check(jit_gemm_experts(context, &layer));
        check(jit_gemm_copy(context, step.y, on_device->y, sizeof step.y, graph.stream));
        right &= report(context, token_counts[i]);
    }

    if (has_graph)
        graph_destroy(&graph);
    check(jit_gemm_free(context, on_device));
    check(jit_gemm_free(context, (void *)first.b.data));
    check(jit_gemm_free(context, (void *)second.b.data));
    jit_gemm_epilogue_destroy(swiglu);
    jit_gemm_context_destroy(context);
    return !right;
}
