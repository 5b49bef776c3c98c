/* From candidates to binaries: each distinct source once, and only if it is not stored already. */
#include "jit/context.h"
#include "jit/lookup.h"
#include "jit/program.h"
#include "jit/util.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* A compiler takes a few hundred megabytes of memory a thread. */
enum { MAX_THREADS = 16 };

struct job {
    struct source source;
    struct binary_key key;
    struct digest digest;
    const struct binary *binary;
    bool is_new;
    jit_gemm_status status;
    char message[ERROR_MESSAGE_SIZE];
};

struct queue {
    jit_gemm_context *context;
    const struct target *target;
    const struct open_compiler *compiler;
    struct job *jobs;
    int count;
    atomic_int next;
};

static jit_gemm_status open_compiler(jit_gemm_context *context, const struct device_info *device,
                                     const struct open_compiler **opened)
{
    const struct backend *backend = backend_named(device->target.backend);
    jit_gemm_status status = JIT_GEMM_OK;
    pthread_mutex_lock(&context->compiler_lock);
    struct open_compiler *compiler = context->compilers;
    while (compiler->backend && compiler->backend != backend)
        compiler++;
    if (!compiler->backend) {
        status = backend->compiler_open(context->settings.compiler, device->driver_version,
                                        &compiler->handle, &compiler->info);
        if (status == JIT_GEMM_OK) {
            compiler->backend = backend;
            log_message(&context->log, JIT_GEMM_LOG_INFO, "compiling with %s", compiler->info.path);
        }
    }
    pthread_mutex_unlock(&context->compiler_lock);
    *opened = compiler;
    return status;
}

jit_gemm_status compiler_find(jit_gemm_context *context, const struct device_info *device,
                              const struct compiler_info **info)
{
    const struct open_compiler *compiler;
    TRY(open_compiler(context, device, &compiler));
    *info = &compiler->info;
    return JIT_GEMM_OK;
}

/* Takes the source, and returns the job that makes its binary. */
static struct job *enqueue(struct queue *queue, struct source source)
{
    struct job *job = &queue->jobs[queue->count];
    job->key = binary_key(source.text, queue->target->name, queue->compiler->info.identity);
    job->digest = digest_of_key(job->key.text);
    for (int i = 0; i < queue->count; i++)
        if (digest_equal(queue->jobs[i].digest, job->digest)) {
            source_free(&source);
            return &queue->jobs[i];
        }
    job->source = source;
    job->binary = lookup_binary(queue->context, job->digest);
    queue->count++;
    return job;
}

static jit_gemm_status compile(const struct queue *queue, struct job *job)
{
    const struct open_compiler *compiler = queue->compiler;
    const double start = seconds_now();
    struct compiled compiled = {0};
    TRY(compiler->backend->compile(compiler->handle, queue->target, job->source.text, &compiled));
    COUNT(queue->context, compiles);
    log_message(&queue->context->log, JIT_GEMM_LOG_DEBUG, "compiled %s in %.2f s: %d registers%s",
                job->source.entry, seconds_now() - start, compiled.registers,
                compiled.spills ? ", with spills" : "");
    job->binary =
        context_keep_binary(queue->context, binary_create(job->key.text, job->source.entry,
                                                          compiler->info.min_driver, &compiled));
    free(compiled.code);
    job->is_new = job->binary != NULL;
    return job->binary ? JIT_GEMM_OK : FAIL_NO_MEMORY();
}

static void *work(void *opaque)
{
    struct queue *queue = opaque;
    for (int i; (i = queue->next++) < queue->count;) {
        struct job *job = &queue->jobs[i];
        if (!job->binary && (job->status = compile(queue, job)) != JIT_GEMM_OK)
            snprintf(job->message, sizeof job->message, "%s", jit_gemm_last_error());
    }
    return NULL;
}

static int usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MAX_THREADS;
}

static void work_on_all_cores(struct queue *queue)
{
    int missing = 0;
    for (int i = 0; i < queue->count; i++)
        missing += !queue->jobs[i].binary;
    const int64_t helpers = min64(min64(missing, usable_cores()), MAX_THREADS) - 1;

    /* The application's signals are not for our threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t threads[MAX_THREADS];
    int started = 0;
    while (started < helpers && pthread_create(&threads[started], NULL, work, queue) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    work(queue);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

/* The losers too: few kernels depend on the sizes, so the next shape will want them again. */
static void store_new_binaries(const struct queue *queue)
{
    struct record *records = calloc((size_t)queue->count + 1, sizeof *records);
    size_t count = 0;
    for (int i = 0; records && i < queue->count; i++)
        if (queue->jobs[i].is_new)
            records[count++] = queue->jobs[i].binary->record;
    struct store *store = count > 0 ? context_store(queue->context) : NULL;
    struct cache_error error;
    if (store && store_put(store, records, count, &error) != CACHE_OK)
        context_cache_fault(queue->context, &error);
    free(records);
}

static jit_gemm_status queue_open(struct queue *queue, jit_gemm_context *context,
                                  const struct device_info *device, int capacity)
{
    *queue = (struct queue){.context = context, .target = &device->target};
    TRY(open_compiler(context, device, &queue->compiler));
    queue->jobs = calloc((size_t)capacity, sizeof *queue->jobs);
    return queue->jobs ? JIT_GEMM_OK : FAIL_NO_MEMORY();
}

static void queue_run(struct queue *queue)
{
    work_on_all_cores(queue);
    store_new_binaries(queue);
}

static void queue_close(struct queue *queue)
{
    for (int i = 0; i < queue->count; i++)
        source_free(&queue->jobs[i].source);
    free(queue->jobs);
}

static struct job *enqueue_copy(struct queue *queue, const struct source *source)
{
    struct source copy = *source;
    copy.text = source->text ? strdup(source->text) : NULL;
    return copy.text ? enqueue(queue, copy) : NULL;
}

static void fail_build(struct build *build, jit_gemm_status status, const char *message)
{
    build->status = status;
    snprintf(build->message, sizeof build->message, "%s", message);
}

jit_gemm_status builds_compile(jit_gemm_context *context, const struct device_info *device,
                               const struct problem *problem, struct build *builds, int count,
                               const struct source *also)
{
    struct queue queue;
    TRY(queue_open(&queue, context, device, count * PLAN_MAX_STEPS + 1));
    struct job *(*jobs)[PLAN_MAX_STEPS] = calloc((size_t)count + 1, sizeof *jobs);
    if (!jobs) {
        queue_close(&queue);
        return FAIL_NO_MEMORY();
    }
    for (int i = 0; i < count; i++) {
        struct plan *plan = &builds[i].program.plan;
        struct source sources[PLAN_MAX_STEPS];
        const jit_gemm_status status =
            candidate_compose(&builds[i].candidate, problem, device, plan, sources);
        fail_build(&builds[i], status, status == JIT_GEMM_OK ? "" : jit_gemm_last_error());
        for (int step = 0; status == JIT_GEMM_OK && step < plan->step_count; step++)
            jobs[i][step] = enqueue(&queue, sources[step]);
    }
    if (also) /* last, since it is quicker than most */
        enqueue_copy(&queue, also);

    queue_run(&queue);
    for (int i = 0; i < count; i++)
        for (int step = 0; step < PLAN_MAX_STEPS && jobs[i][step]; step++) {
            const struct job *job = jobs[i][step];
            builds[i].program.binaries[step] = job->binary;
            if (!job->binary)
                fail_build(&builds[i], job->status, job->message);
        }
    free(jobs);
    queue_close(&queue);
    return JIT_GEMM_OK;
}

jit_gemm_status source_compile(jit_gemm_context *context, const struct device_info *device,
                               const struct source *source, const struct binary **binary)
{
    struct queue queue;
    TRY(queue_open(&queue, context, device, 1));
    const struct job *job = enqueue_copy(&queue, source);
    queue_run(&queue);
    const jit_gemm_status status = !job          ? FAIL_NO_MEMORY()
                                   : job->binary ? JIT_GEMM_OK
                                                 : FAIL(job->status, "%s", job->message);
    *binary = job ? job->binary : NULL;
    queue_close(&queue);
    return status;
}
