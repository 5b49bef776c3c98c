#include "jit/base/log.h"

#include "cache/files.h"
#include "jit/base/error.h"
#include "jit/base/escape.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

bool log_is_wanted(const struct logger *log, jit_gemm_log_level level)
{
    if (log->level == JIT_GEMM_LOG_DEFAULT)
        return level == JIT_GEMM_LOG_WARN;
    return log->level != LOG_OFF && level <= log->level;
}

/* Not through stdio, where a failure would leave the application's stderr marked as failed. */
static void print(const char *line)
{
    struct write_signals signals;
    write_signals_hold(&signals);
    TEMP_FAILURE_RETRY(write(STDERR_FILENO, line, strlen(line)));
    write_signals_drop(&signals);
}

void log_message(struct logger *log, jit_gemm_log_level level, const char *format, ...)
{
    static const char *const level_names[] = {"", "error", "warning", "info", "debug"};
    if (!log_is_wanted(log, level))
        return;
    char raw[ERROR_MESSAGE_SIZE], message[ERROR_MESSAGE_SIZE - sizeof "jitgemm: warning: \n"];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    for (char *newline = raw; (newline = strchr(newline, '\n'));)
        *newline = ' ';
    escape_text(raw, message, sizeof message);
    if (log->callback) {
        log->callback(log->user, level, message);
        return;
    }
    snprintf(raw, sizeof raw, "jitgemm: %.7s: %s\n", level_names[level], message);
    print(raw);
}

jit_gemm_log_level log_level_for(struct logger *log, enum warning_cause cause)
{
    const unsigned bit = 1U << cause;
    return atomic_fetch_or(&log->warned, bit) & bit ? JIT_GEMM_LOG_INFO : JIT_GEMM_LOG_WARN;
}
