// The platform part for the CPU: enough of CUDA to run the templates, with one block at a time
// and its threads as fibers. It includes no header, which keeps compiling quick.

#define DEVICE static inline
#define MEMBER inline
#define GRID_CONSTANT
#define KERNEL(threads, residents) KERNEL_TAKING
#define KERNEL_TAKING(declaration)                \
    static void kernel(declaration);              \
    static void run_thread(const void *parameter) \
    {                                             \
        call_with(kernel, parameter);             \
    }                                             \
    static void kernel(declaration)

template <class Parameter> static void call_with(void (*kernel)(Parameter), const void *parameter)
{
    kernel(*static_cast<const Parameter *>(parameter));
}

// The backend never runs two launches of one kernel at once.
#define __shared__ static

static struct {
    unsigned x;
} threadIdx, blockIdx, gridDim;

extern "C" {
float cosf(float);
float erff(float);
float expf(float);
float fabsf(float);
float fmaf(float, float, float);
float logf(float);
float sqrtf(float);
float tanhf(float);
double erf(double);
double exp(double);
double fabs(double);
double fma(double, double, double);
double sqrt(double);
double tanh(double);
}

DEVICE float float_from_bits(unsigned bits)
{
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

DEVICE unsigned float_to_bits(float value)
{
    unsigned bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

DEVICE float half_to_float(unsigned short bits)
{
    const unsigned sign = (bits & 0x8000u) << 16, magnitude = bits & 0x7fffu;
    if (magnitude >= 0x7c00)
        return float_from_bits(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x400)
        return float_from_bits(sign | float_to_bits(float(magnitude) * 0x1p-24f));
    return float_from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

// Drops the low bits, rounding to nearest even. A carry out of a mantissa raises its exponent.
DEVICE unsigned round_off(unsigned bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

DEVICE unsigned round_to_half(float value)
{
    const unsigned sign = float_to_bits(value) >> 16 & 0x8000;
    const float magnitude = fabsf(value);
    if (value != value)
        return 0x7fff;
    if (magnitude >= 0x1p16f)
        return sign | 0x7c00;
    // Floats next to 0.5 are as far apart as subnormal halves, so the addition does the rounding.
    if (magnitude < 0x1p-14f)
        return sign | (float_to_bits(magnitude + 0.5f) - float_to_bits(0.5f));
    return sign | round_off(float_to_bits(magnitude) - ((127 - 15) << 23), 13);
}

DEVICE unsigned round_to_bfloat(float value)
{
    return value != value ? 0x7fff : round_off(float_to_bits(value), 16);
}

DEVICE unsigned pack_halves(float low, float high)
{
    return round_to_half(low) | round_to_half(high) << 16;
}

DEVICE unsigned pack_bfloats(float low, float high)
{
    return round_to_bfloat(low) | round_to_bfloat(high) << 16;
}

DEVICE float fast_exp(float x)
{
    return expf(x);
}

DEVICE float fast_divide(float x, float y)
{
    return x / y;
}

// Kernels run strictly in turn here, so these three have nothing to do.

DEVICE void wait_for_earlier_kernels()
{
}

DEVICE void let_later_kernels_start()
{
}

DEVICE void prefetch_to_l2(const void *)
{
}

// NaNs show up a line that was still needed.
DEVICE void discard_line(void *line)
{
    __builtin_memset(line, 0xff, 128);
}

static void run_thread(const void *parameter);

namespace fibers
{

// Pushes the registers that a call must preserve, stores the stack pointer in `from`, and pops
// them from the stack `to`. (swapcontext would add a system call to every switch.)
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void **from, void *to);

// A new stack holds a frame of FRAME_WORDS for it to pop, which returns to word RETURN_WORD.
// clang-format off
#if defined(__x86_64__)
constexpr int FRAME_WORDS = 8, RETURN_WORD = 6;
asm(R"(
    .pushsection .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");
#elif defined(__aarch64__)
constexpr int FRAME_WORDS = 20, RETURN_WORD = 1;
asm(R"(
    .pushsection .text
    .balign 4
switch_stack:
    stp x29, x30, [sp, -160]!
    stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]
    stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]
    stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
    ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]
    ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]
    ldp x29, x30, [sp], 160
    ret
    .popsection
)");
#else
#error "the host backend runs on x86-64 and AArch64 only"
#endif
// clang-format on

// As struct host_launch in jit/backends/host.c. Stored binaries rely on it: append only.
struct launch {
    const void *parameter;
    long long blocks, threads;
    char *stacks; // one for each thread
    long long stack_bytes;
};

struct fiber {
    void *stack;
    unsigned thread;
    bool finished;
    unsigned meeting; // how many lanes, if it waits only for its warp
};

static launch current;
static fiber waiting[1024], running;
static void *scheduler;
static unsigned threads_started;

// A fiber runs one thread after another until one stops at a barrier, so a block without barriers
// takes a single fiber.
static void run_threads()
{
    while (threads_started < current.threads) {
        threadIdx.x = running.thread = threads_started++;
        run_thread(current.parameter);
    }
    running.finished = true;
    switch_stack(&running.stack, scheduler);
}

static fiber create(int index)
{
    void **frame = (void **)(current.stacks + (index + 1) * current.stack_bytes) - FRAME_WORDS;
    for (int i = 0; i < FRAME_WORDS; i++)
        frame[i] = i == RETURN_WORD ? (void *)run_threads : nullptr;
    return {frame, 0, false, 0};
}

// Runs a fiber to its next barrier, and then queues it behind the `queued` that are there.
static void advance(fiber next, int &queued)
{
    running = next;
    threadIdx.x = next.thread;
    switch_stack(&scheduler, next.stack);
    if (!running.finished)
        waiting[queued++] = running;
}

// Once a warp's last lane has come to a meeting, all of them go on, and no other warp does. So a
// warp gets as far ahead as it could on a GPU, and a missing barrier shows.
static void resume(fiber next, int &queued)
{
    advance(next, queued);
    while (running.meeting && (running.thread + 1) % running.meeting == 0) {
        const int end = queued;
        queued -= running.meeting;
        for (int i = queued; i < end; i++)
            advance(waiting[i], queued);
    }
}

static void run_block()
{
    int queued = 0;
    for (threads_started = 0; threads_started < current.threads;)
        resume(create(queued), queued);
    while (queued) {
        const int arrived = queued;
        queued = 0;
        for (int i = 0; i < arrived; i++)
            resume(waiting[i], queued);
    }
}

} // namespace fibers

DEVICE void __syncthreads()
{
    fibers::switch_stack(&fibers::running.stack, fibers::scheduler);
}

// For models of the instructions that a whole warp takes part in: gives each lane all lanes'
// values. Two sets take turns, since one lane may come to the next meeting before another has left
// this one.
template <int LANES, class T> DEVICE const T *share_with_warp(const T &own)
{
    static T sets[2][1024];
    static bool turns[1024];
    T *values = sets[turns[threadIdx.x] ^= true];
    values[threadIdx.x] = own;
    fibers::running.meeting = LANES;
    __syncthreads();
    fibers::running.meeting = 0;
    return values + threadIdx.x / LANES * LANES;
}

extern "C" __attribute__((visibility("default"))) void KERNEL_NAME(const fibers::launch *launch)
{
    fibers::current = *launch;
    gridDim.x = unsigned(launch->blocks);
    // A GPU keeps to no order. Even blocks go first here, so that relying on one shows.
    for (unsigned parity = 0; parity < 2; parity++)
        for (blockIdx.x = parity; blockIdx.x < gridDim.x; blockIdx.x += 2)
            fibers::run_block();
}
