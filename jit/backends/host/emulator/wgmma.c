/* Hopper's tensor cores. Each warp of a warpgroup multiplies its own 16 rows, in its own time. The
 * accumulators are NaN, or -1, from the issue of an instruction to the wait for it. */
#include "jit/backends/host/emulator/cluster.h"
#include "jit/base/util.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 16 };

enum { ACCUMULATORS, A_DESCRIPTOR, B_DESCRIPTOR, SCALE_D, FORM, A_REGISTERS };

static int element_named(const char *name)
{
    static const char *const names[] = {[F16] = "f16",   [BF16] = "bf16", [TF32] = "tf32",
                                        [E4M3] = "e4m3", [E5M2] = "e5m2", [S8] = "s8"};
    int element = COUNT_OF(names) - 1;
    while (element >= 0 && strcmp(names[element], name) != 0)
        element--;
    return element;
}

static struct matrix described(const struct thread *leader, int which)
{
    static const unsigned swizzles[] = {PIECE, 128, 64, 32};
    const uint64_t descriptor = operand(leader, which);
    return matrix_described(leader, descriptor & ~(3ULL << 62), swizzles[descriptor >> 62]);
}

/* The form is the instruction's own text, and then imm-trans-a and imm-trans-b if it has them:
 * "m64n8k16.f32.bf16.bf16, 0, 1". */
static void read_operands(const struct thread *leader, struct matrix *a, struct matrix *b)
{
    const char *form = pointer_operand(leader, FORM);
    char n[4] = "", k[3] = "", sum = 0, types[2][5] = {"", ""}, transposes[2] = {'0', '0'};
    sscanf(form, "m64n%3[0-9]k%2[0-9].%c32.%4[0-9a-z].%4[0-9a-z], %c, %c", n, k, &sum, types[0],
           types[1], &transposes[0], &transposes[1]);
    const unsigned columns = (unsigned)strtoul(n, NULL, 10), depth = (unsigned)strtoul(k, NULL, 10);
    struct matrix *matrices[] = {a, b};
    for (int i = 0; i < 2; i++) {
        const int element = element_named(types[i]);
        const bool in_registers = i == 0 && operand(leader, A_REGISTERS);
        *matrices[i] = in_registers ? (struct matrix){0} : described(leader, A_DESCRIPTOR + i);
        matrices[i]->element = (enum element)element;
        matrices[i]->transposed = transposes[i] == '1';
        if (element < 0 || element_depth(matrices[i]->element) != depth || columns % 8 != 0 ||
            columns == 0 || columns > MAX_ROWS || (depth != 16 && transposes[i] == '1') ||
            sum != (element == S8 ? 's' : 'f') ||
            (element == S8 && columns > 32 && columns % 16 != 0))
            fault(leader, "asks for wgmma.mma_async.%s, which does not exist", form);
    }
    a->first = leader->fiber.number / LANES % 4 * ROWS;
    a->rows = operand(leader, A_REGISTERS) ? 0 : ROWS;
    b->rows = columns;
}

/* Lane 4 g + t has bytes 4 t onward of row g in its first register, and of row g + 8 in its second.
 * The other two are the same for the second 16 bytes. */
static void read_a_registers(const struct warp *warp, enum element element, float *values)
{
    for (size_t g = 0; g < 8; g++) {
        for (size_t r = 0; r < 4; r++) {
            uint32_t piece[4];
            for (size_t t = 0; t < 4; t++)
                piece[t] = ((uint32_t *)pointer_operand(&warp->threads[4 * g + t], A_REGISTERS))[r];
            const size_t k = r / 2 * element_depth(element) / 2, row = r % 2 * 8 + g;
            piece_decode(element, piece, values + k * ROWS + row, ROWS);
        }
    }
}

/* Lane 4 g + t has, in each four registers, columns 2 t and 2 t + 1 of the next eight: in row g,
 * and then in row g + 8. */
static float *value_of(const struct accumulator *accumulator, unsigned lane, unsigned r)
{
    const unsigned row = lane / 4 + (r & 2) * 4, column = r / 4 * 8 + lane % 4 * 2 + r % 2;
    return &accumulator->values[row * accumulator->columns + column];
}

static void take_registers(struct accumulator *accumulator, struct warp *warp, unsigned columns)
{
    if (!accumulator->values)
        accumulator->values = cluster_allocate(warp->block->cluster, sizeof(float[ROWS][MAX_ROWS]));
    accumulator->columns = columns;
    for (unsigned lane = 0; lane < LANES; lane++) {
        float *registers = pointer_operand(&warp->threads[lane], ACCUMULATORS);
        for (unsigned r = 0; r < columns / 2; r++)
            *value_of(accumulator, lane, r) = registers[r];
        accumulator->registers[lane] = memset(registers, POISON, columns / 2 * sizeof *registers);
    }
}

static void give_registers_back(const struct accumulator *accumulator, const struct warp *warp)
{
    float poison[MAX_ROWS / 2];
    const size_t bytes = accumulator->columns / 2 * sizeof *poison;
    memset(poison, POISON, bytes);
    for (unsigned lane = 0; lane < LANES; lane++) {
        if (memcmp((const char *)accumulator->registers[lane], (const char *)poison, bytes) != 0)
            fault(&warp->threads[lane],
                  "writes to the accumulators of a wgmma.mma_async in flight");
        for (unsigned r = 0; r < accumulator->columns / 2; r++)
            accumulator->registers[lane][r] = *value_of(accumulator, lane, r);
    }
}

/* Only from one instruction to the next of its shape do accumulators pass without a fence. Others
 * may have been touched since the last wait. */
static struct accumulator *accumulator_for(const struct thread *leader, unsigned columns)
{
    struct warp *warp = leader->warp;
    struct accumulator *chained = NULL, *unused = NULL;
    for (int i = 0; i < MAX_ACCUMULATORS; i++) {
        struct accumulator *accumulator = &warp->accumulators[i];
        if (accumulator->instructions == 0)
            unused = accumulator;
        else if (accumulator->registers[0] == pointer_operand(leader, ACCUMULATORS))
            chained = accumulator;
    }
    if (!warp->has_wgmma_fence && (!chained || operand(leader, A_REGISTERS)))
        fault(leader, "gives wgmma.mma_async registers with no wgmma.fence ahead of it");
    if (chained ? chained->columns != columns : !unused)
        fault(leader, "has accumulators in flight in two shapes, or over %d sets",
              MAX_ACCUMULATORS);
    if (!chained)
        take_registers(unused, warp, columns);
    return chained ? chained : unused;
}

static void land_product(const struct work *work)
{
    check_digest(work, factors_read(work, NULL, NULL));
    if (--work->product.accumulator->instructions == 0)
        give_registers_back(work->product.accumulator, work->issuer->warp);
}

void wgmma(struct thread *leader)
{
    struct work work = work_for(leader, land_product);
    read_operands(leader, &work.product.a, &work.product.b);
    const unsigned columns = work.product.b.rows, depth = element_depth(work.product.b.element);
    struct accumulator *accumulator = work.product.accumulator = accumulator_for(leader, columns);

    float a[MAX_DEPTH * ROWS], b[MAX_DEPTH * MAX_ROWS];
    work.digest = factors_read(&work, a, b);
    if (operand(leader, A_REGISTERS))
        read_a_registers(leader->warp, work.product.a.element, a);
    if (!operand(leader, SCALE_D))
        memset(accumulator->values, 0, ROWS * columns * sizeof(float));
    const enum element element = work.product.b.element;
    (element == S8 ? matrices_multiply_integers : matrices_multiply)(accumulator->values, columns,
                                                                     a, ROWS, b, columns, depth);
    if (element == E4M3 || element == E5M2)
        truncate_fp8_sums(accumulator->values, ROWS * columns);
    accumulator->instructions++;
    queue_add(&leader->warp->wgmmas, work);
}

void wgmma_fence(struct thread *leader)
{
    leader->warp->has_wgmma_fence = true;
}

void wgmma_commit(struct thread *leader)
{
    leader->warp->wgmmas.groups++;
}

void wgmma_wait(struct thread *leader)
{
    leader->warp->has_wgmma_fence = false;
    queue_wait(&leader->warp->wgmmas, operand(leader, 0));
}
