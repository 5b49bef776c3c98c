/* Each row's output is made of its expert and its token, as sorting has given them. So a wrong
 * offset, source or row shows in the result. All values are small integers, and so exact. */
#include "tools/commands/routing_check.h"

#include "jit/api/resolve.h"
#include "jit/base/util.h"
#include "jit/problem/routing.h"
#include "jit/tune/elements.h"

#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 300, TOP = 3, CHOICES = TOKENS * TOP, EXPERTS = 7, WIDTH = 13, LD = 16 };

/* With room for elements of any type. */
struct arrays {
    float outputs[CHOICES * LD], result[TOKENS * WIDTH], weights[CHOICES];
    int64_t chosen[CHOICES];
    int32_t offsets[EXPERTS], sources[CHOICES], rows[CHOICES];
};

/* From -1 to EXPERTS, so some are out of range. */
static int expert_of(int choice)
{
    return choice * choice / 5 % (EXPERTS + 2) - 1;
}

static int weight_of(int choice)
{
    return choice % 4 + 1;
}

static int output_of(int expert, int token, int column)
{
    return (expert + 3 * token + column) % 11;
}

static char *element_in(void *array, int64_t index, int64_t dtype)
{
    return (char *)array + index * dtype_bytes(dtype);
}

static void write_outputs(struct arrays *host, int dtype)
{
    for (int expert = 0, row = 0; expert < EXPERTS; expert++)
        for (; row < min64(host->offsets[expert], CHOICES); row++)
            for (int column = 0; column < WIDTH; column++)
                element_write(element_in(host->outputs, row * LD + column, dtype), dtype,
                              output_of(expert, host->sources[row] % TOKENS, column));
}

static struct verdict judge(struct arrays *host, int dtype)
{
    struct verdict verdict = {.right = true};
    for (int i = 0; i < TOKENS * WIDTH && verdict.right; i++) {
        const int token = i / WIDTH, column = i % WIDTH;
        int right = 0;
        for (int choice = token * TOP; choice < (token + 1) * TOP; choice++)
            if (expert_of(choice) >= 0 && expert_of(choice) < EXPERTS)
                right += weight_of(choice) * output_of(expert_of(choice), token, column);
        const double found = element_read(element_in(host->result, i, dtype), dtype);
        if (!(verdict.right = found == right))
            snprintf(verdict.text, sizeof verdict.text, "result[%d][%d] is %g, not %d", token,
                     column, found, right);
    }
    return verdict;
}

static jit_gemm_status launch(const struct rig *rig, struct call call, struct arrays *host,
                              struct arrays *device)
{
    const struct resolved *resolved;
    TRY(resolve(rig->context, rig->device, &call.problem, false, &resolved));
    TRY(jit_gemm_copy(rig->context, device, host, sizeof *host, rig->stream));
    TRY(program_launch(rig->device, resolved->program, &call));
    return jit_gemm_copy(rig->context, host, device, sizeof *host, rig->stream);
}

static jit_gemm_status check_in(const struct rig *rig, const struct problem *p, struct arrays *host,
                                struct arrays *device, struct verdict *verdict)
{
    const struct routing routing = {*p,
                                    TOKENS,
                                    TOP,
                                    EXPERTS,
                                    WIDTH,
                                    device->chosen,
                                    device->weights,
                                    device->offsets,
                                    device->sources,
                                    device->rows,
                                    {(intptr_t)device->outputs, LD, 0},
                                    {(intptr_t)device->result, WIDTH, 0},
                                    rig->stream};
    for (int i = 0; i < CHOICES; i++) {
        element_write(element_in(host->chosen, i, p->b.dtype), (int)p->b.dtype, expert_of(i));
        element_write(element_in(host->weights, i, p->c.dtype), (int)p->c.dtype, weight_of(i));
    }
    TRY(launch(rig, routing_sort(&routing), host, device));
    write_outputs(host, (int)p->d.dtype);
    TRY(launch(rig, routing_combine(&routing), host, device));
    *verdict = judge(host, (int)p->d.dtype);
    return JIT_GEMM_OK;
}

jit_gemm_status routing_check(const struct rig *rig, const struct problem *problem,
                              struct verdict *verdict)
{
    void *device;
    TRY(jit_gemm_malloc(rig->context, sizeof(struct arrays), &device));
    struct arrays *host = calloc(1, sizeof *host);
    const jit_gemm_status status =
        host ? check_in(rig, problem, host, device, verdict) : FAIL_NO_MEMORY();
    free(host);
    jit_gemm_free(rig->context, device);
    return status;
}
