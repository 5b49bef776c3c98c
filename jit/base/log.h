/* What a context tells its user: messages, for a callback or for stderr, and counters. */
#ifndef JIT_BASE_LOG_H
#define JIT_BASE_LOG_H

#include <jitgemm.h>
#include <stdatomic.h>
#include <stdbool.h>

enum warning_cause {
    WARNING_BACKGROUND,
    WARNING_CACHE,
    WARNING_MAKESHIFT,
    WARNING_PRELOAD,
    WARNING_RECORD,
    WARNING_ROUNDED,
    WARNING_UNTIMED,
    WARNING_WORKSPACE,
    WARNING_WRONG_RESULT,
};

/* A level that only the variable can ask for. */
#define LOG_OFF ((jit_gemm_log_level)(JIT_GEMM_LOG_DEBUG + 1))

struct logger {
    jit_gemm_log_level level;
    jit_gemm_log_callback callback;
    void *user;
    atomic_uint warned; /* a bit for each warning_cause */
    jit_gemm_counters counters;
};

#define COUNT(log, counter) __atomic_fetch_add(&(log)->counters.counter, 1, __ATOMIC_RELAXED)

/* These counters stand in the order of the origins. */
static inline int64_t *log_calls_by(const struct logger *log, jit_gemm_origin origin)
{
    const char *first = (const char *)&log->counters + offsetof(jit_gemm_counters, tuned_calls);
    return (int64_t *)first + (origin - JIT_GEMM_ORIGIN_TUNED);
}

/* All that were launched, or found no plan. */
static inline int64_t log_calls(const struct logger *log)
{
    int64_t calls = __atomic_load_n(&log->counters.failed, __ATOMIC_RELAXED);
    for (jit_gemm_origin origin = JIT_GEMM_ORIGIN_TUNED; origin <= JIT_GEMM_ORIGIN_STARTER;
         origin++)
        calls += __atomic_load_n(log_calls_by(log, origin), __ATOMIC_RELAXED);
    return calls;
}

bool log_is_wanted(const struct logger *log, jit_gemm_log_level level);
void log_message(struct logger *log, jit_gemm_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A warning the first time for each cause; information after that. */
jit_gemm_log_level log_level_for(struct logger *log, enum warning_cause cause);
#define log_warning(log, cause, ...) log_message(log, log_level_for(log, cause), __VA_ARGS__)

#endif
