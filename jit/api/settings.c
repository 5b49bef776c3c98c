#include "jit/api/settings.h"

#include "jit/base/error.h"
#include "jit/base/log.h"
#include "jit/base/util.h"
#include "jit/kernels/families/family.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define BAD_OPTION(...) FAIL(JIT_GEMM_INVALID_OPTION, __VA_ARGS__)

/* ---- Amounts ---- */

/* A list of these ends with NULL names. */
struct unit {
    const char *names;
    double size;
};

static const struct unit byte_units[] = {
    {"B byte bytes", 1},     {"K KB Ki KiB", 0x1p10}, {"M MB Mi MiB", 0x1p20},
    {"G GB Gi GiB", 0x1p30}, {"T TB Ti TiB", 0x1p40}, {0},
};

static const struct unit time_units[] = {
    {"s sec secs second seconds", 1}, {"ms", 1e-3}, {"m min mins minute minutes", 60},
    {"h hour hours", 3600},           {0},
};

/* A number, and perhaps a unit after it. */
static bool parse_amount(const char *text, const struct unit *units, long double *amount)
{
    /* The application's locale may want a decimal comma. */
    const locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL);
    if (!plain)
        return false;
    char *rest;
    *amount = strtold_l(text, &rest, plain);
    freelocale(plain);
    if (rest == text || !(*amount >= 0))
        return false;
    rest += strspn(rest, " ");
    if (!*rest)
        return true;
    while (units->names && !is_among(rest, units->names))
        units++;
    *amount *= units->size;
    return units->names != NULL;
}

bool parse_bytes(const char *text, int64_t *bytes)
{
    /* "1.5" has lost its unit, and "1.000" may be a thousand. */
    const bool is_bare_fraction = strchr(text, '.') && !text[strspn(text, "0123456789.")];
    long double amount;
    if (is_bare_fraction || !parse_amount(text, byte_units, &amount) || amount >= 0x1p63L)
        return false;
    *bytes = (int64_t)amount;
    return true;
}

/* ---- Variables ---- */

enum variable {
    BACKEND,
    CACHE_DIR,
    CACHE_SIZE,
    COMPILER,
    FAMILIES,
    LOG,
    ON_MISS,
    PRELOAD,
    RECORD,
    TUNE_MEMORY,
    TUNE_SECONDS,
    VARIABLE_COUNT
};

static const struct {
    const char *name, *field;
    const char *unset; /* the words that leave it at its default */
} variables[VARIABLE_COUNT] = {
    [BACKEND] = {"JIT_GEMM_BACKEND", "backend", "default auto"},
    [CACHE_DIR] = {"JIT_GEMM_CACHE_DIR", "cache_dir", ""},
    [CACHE_SIZE] = {"JIT_GEMM_CACHE_SIZE", "cache_size", "default auto"},
    [COMPILER] = {"JIT_GEMM_COMPILER", "compiler", "default auto"},
    [FAMILIES] = {"JIT_GEMM_FAMILIES", "families", "default auto"},
    [LOG] = {"JIT_GEMM_LOG", "log_level", "default auto"},
    [ON_MISS] = {"JIT_GEMM_ON_MISS", "on_miss", "default auto"},
    [PRELOAD] = {"JIT_GEMM_PRELOAD", "preload", "none off"},
    [RECORD] = {"JIT_GEMM_RECORD", "record", "none off"},
    [TUNE_MEMORY] = {"JIT_GEMM_TUNE_MEMORY", "tune_memory", "default auto"},
    [TUNE_SECONDS] = {"JIT_GEMM_TUNE_SECONDS", "tune_seconds", "default auto"},
};

/* A setting's text, from malloc or else NULL, and the name to blame it on. */
struct given {
    char *text;
    const char *name, *field;
};

/* Files of variables, unlike a shell, pass on quotes, spaces and Windows' line endings. */
static jit_gemm_status read_text(const char *option, enum variable variable, struct given *given)
{
    static const char blanks[] = " \t\r\n";
    given->field = variables[variable].field;
    given->name = option ? given->field : variables[variable].name;
    if (option)
        return (given->text = strdup(option)) ? JIT_GEMM_OK : FAIL_NO_MEMORY();
    const char *text = secure_getenv(given->name);
    if (!text)
        return JIT_GEMM_OK;
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length > 0 && strchr(blanks, text[length - 1]))
        length--;
    if (length >= 2 && (*text == '"' || *text == '\'') && text[length - 1] == *text)
        text++, length -= 2;
    if (!(given->text = strndup(text, length)))
        return FAIL_NO_MEMORY();
    if (length == 0 || is_among(given->text, variables[variable].unset)) {
        free(given->text);
        given->text = NULL;
    }
    return JIT_GEMM_OK;
}

#define PREFIX "JIT_GEMM_"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* `rest` follows the prefix. The last three are the drop-in's. */
static bool is_variable(const char *rest)
{
    for (enum variable variable = 0; variable < VARIABLE_COUNT; variable++)
        if (strcmp(rest, variables[variable].name + strlen(PREFIX)) == 0)
            return true;
    return !strcmp(rest, "DETERMINISTIC") || !strcmp(rest, "REPORT") ||
           !strcmp(rest, "REPORT_PROCESS");
}

/* With another prefix, as in JITGEMM_ROOT, a name may well be the user's own. */
static bool is_misspelt(const char *entry)
{
    char name[64];
    if (strncasecmp(entry, PREFIX, strlen("JIT")) != 0)
        return false;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
    if (starts_with(name, PREFIX))
        return !is_variable(name + strlen(PREFIX)) && !starts_with(name, PREFIX "DEV_") &&
               !starts_with(name, PREFIX "SWEEP_") && !starts_with(name, PREFIX "TEST_");
    for (char *at = name; *at; at++)
        *at = (char)(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
    return (starts_with(name, PREFIX) && is_variable(name + strlen(PREFIX))) ||
           (starts_with(name, "JITGEMM_") && is_variable(name + strlen("JITGEMM_")));
}

/* Once in a process, however many contexts it makes. */
static void warn_of_misspelt_variables(struct logger log)
{
    static atomic_bool has_warned;
    if (!log_is_wanted(&log, JIT_GEMM_LOG_WARN) || atomic_exchange(&has_warned, true))
        return;
    for (char **entry = environ; entry && *entry; entry++)
        if (is_misspelt(*entry))
            log_message(&log, JIT_GEMM_LOG_WARN,
                        "%.*s is ignored: the variables are " PREFIX
                        " and then BACKEND, CACHE_DIR, "
                        "CACHE_SIZE, COMPILER, DETERMINISTIC, FAMILIES, LOG, ON_MISS, PRELOAD, "
                        "RECORD, REPORT, TUNE_MEMORY or TUNE_SECONDS",
                        (int)strcspn(*entry, "="), *entry);
}

/* ---- Paths ---- */

static const char *home_directory(void)
{
    const char *home = secure_getenv("HOME");
    return home && *home ? home : NULL;
}

/* Only a shell expands "~/", and not between quotes. A list has `separators` between its paths. */
static jit_gemm_status copy_paths(const char *text, const char *separators, char **copy)
{
    if (!text || !*text)
        return JIT_GEMM_OK;
    size_t size;
    FILE *paths = open_memstream(copy, &size);
    if (!paths)
        return FAIL_NO_MEMORY();
    const char *home = home_directory();
    for (const char *at = text; *at; at++) {
        if (home && strncmp(at, "~/", 2) == 0 && (at == text || strchr(separators, at[-1])))
            fputs(home, paths);
        else
            fputc(*at, paths);
    }
    const bool failed = ferror(paths);
    return fclose(paths) || failed || !*copy ? FAIL_NO_MEMORY() : JIT_GEMM_OK;
}

static jit_gemm_status read_cache_dir(const char *named, struct settings *settings)
{
    const char *xdg = secure_getenv("XDG_CACHE_HOME");
    const char *root = xdg && xdg[0] == '/' ? xdg : home_directory();
    settings->cache_dir_named = named != NULL;
    if (named ? is_among(named, "none off") : !root)
        return JIT_GEMM_OK;
    char *path = NULL;
    if (!named && asprintf(&path, "%s/%sjitgemm", root, root == xdg ? "" : ".cache/") < 0)
        return FAIL_NO_MEMORY();
    if (copy_paths(named, "", &path) == JIT_GEMM_OK && path)
        settings->cache_dir = absolute_path(path);
    free(path);
    return settings->cache_dir ? JIT_GEMM_OK : FAIL_NO_MEMORY();
}

/* ---- Words and numbers ---- */

/* The words for 1, 2, 3 and on, each with its synonyms. */
struct choices {
    int last_option; /* any after it are for the variable alone */
    const char *as_documented, *words[6];
};

static const struct choices policies = {
    JIT_GEMM_ON_MISS_BACKGROUND,
    "tune, quick, background, nearest or fail",
    {"tune", "quick", "nearest", "fail error", "background"},
};

static const struct choices levels = {
    JIT_GEMM_LOG_DEBUG,
    "off, error, warn, info or debug",
    {"error errors err fatal critical 1", "warn warning warnings 2",
     "info information on true yes 3", "debug trace verbose all 4 5",
     [LOG_OFF - 1] = "off none quiet silent false no 0"},
};

static jit_gemm_status read_choice(int option, struct given given, const struct choices *choices,
                                   int *choice)
{
    *choice = option;
    if (option < 0 || option > choices->last_option)
        return BAD_OPTION("%s is %d: it must be from 0 to %d", given.field, option,
                          choices->last_option);
    if (option != 0 || !given.text)
        return JIT_GEMM_OK;
    for (*choice = 1; choices->words[*choice - 1]; ++*choice)
        if (is_among(given.text, choices->words[*choice - 1]))
            return JIT_GEMM_OK;
    return BAD_OPTION("%s is '%s': it must be %s", given.name, given.text, choices->as_documented);
}

static jit_gemm_status read_size(int64_t option, struct given given, int64_t fallback,
                                 int64_t *bytes)
{
    *bytes = option != 0 ? option : fallback;
    if (option < 0)
        return BAD_OPTION("%s is %" PRId64 ": it must not be negative", given.field, option);
    if (option == 0 && given.text && (!parse_bytes(given.text, bytes) || *bytes == 0))
        return BAD_OPTION("%s is '%s': it must be a number of bytes above 0, such as 512M or 1.5G",
                          given.name, given.text);
    return JIT_GEMM_OK;
}

static jit_gemm_status read_seconds(double option, struct given given, double *seconds)
{
    long double amount = option != 0 ? option : 10;
    if (!(option >= 0))
        return BAD_OPTION("%s is %g: it must not be negative", given.field, option);
    if (option == 0 && given.text &&
        (!parse_amount(given.text, time_units, &amount) || amount == 0))
        return BAD_OPTION("%s is '%s': it must be a time above 0, such as 2.5 or 500ms", given.name,
                          given.text);
    *seconds = (double)amount;
    return JIT_GEMM_OK;
}

static jit_gemm_status read_backend(struct given given, struct settings *settings)
{
    static const char *const names[][2] = {
        {"cuda", "cuda nvidia"}, {"hip", "hip rocm amd"}, {"host", "host cpu"}};
    settings->backend_named = given.text && *given.text;
    if (!settings->backend_named)
        settings->backend = backend_for_machine("");
    for (int i = 0; settings->backend_named && i < COUNT_OF(names); i++)
        if (is_among(given.text, names[i][1]))
            settings->backend = backend_named(names[i][0]);
    if (!settings->backend)
        return BAD_OPTION("%s is '%s': this release has cuda, hip and host", given.name,
                          given.text);
    return JIT_GEMM_OK;
}

static jit_gemm_status read_families(struct given given, unsigned *set)
{
    *set = 0;
    for (const char *word; (word = strsep(&given.text, ",;: "));) {
        int i = 0;
        while (i < family_count && strcasecmp(families[i]->name, word) != 0)
            i++;
        if (i < family_count) {
            *set |= 1U << i;
        } else if (*word) {
            error_set("%s names '%s'; the families are", given.name, word);
            for (i = 0; i < family_count; i++)
                error_set("%s%s %s", jit_gemm_last_error(), i ? "," : "", families[i]->name);
            return JIT_GEMM_INVALID_OPTION;
        }
    }
    if (*set == 0)
        *set = ALL_FAMILIES;
    return JIT_GEMM_OK;
}

static jit_gemm_status read_all(const jit_gemm_options *o, struct given *given, struct settings *s)
{
    const char *const texts[VARIABLE_COUNT] = {
        [BACKEND] = o->backend,   [CACHE_DIR] = o->cache_dir && *o->cache_dir ? o->cache_dir : NULL,
        [COMPILER] = o->compiler, [FAMILIES] = o->families,
        [PRELOAD] = o->preload,   [RECORD] = o->record,
    };
    for (enum variable variable = 0; variable < VARIABLE_COUNT; variable++)
        TRY(read_text(texts[variable], variable, &given[variable]));
    int policy, level;
    TRY(read_choice((int)o->on_miss, given[ON_MISS], &policies, &policy));
    TRY(read_choice((int)o->log_level, given[LOG], &levels, &level));
    s->on_miss = policy ? (jit_gemm_miss_policy)policy : JIT_GEMM_ON_MISS_TUNE;
    s->log_level = (jit_gemm_log_level)level;
    warn_of_misspelt_variables(
        (struct logger){.level = s->log_level, .callback = o->log_callback, .user = o->log_user});
    TRY(read_backend(given[BACKEND], s));
    TRY(read_families(given[FAMILIES], &s->families));
    TRY(read_cache_dir(given[CACHE_DIR].text, s));
    TRY(copy_paths(given[PRELOAD].text, ":", &s->preload));
    TRY(copy_paths(given[RECORD].text, "", &s->record));
    TRY(copy_paths(given[COMPILER].text, "", &s->compiler));
    TRY(read_size(o->cache_size, given[CACHE_SIZE], GIB, &s->cache_size));
    TRY(read_size(o->tune_memory, given[TUNE_MEMORY], 4 * GIB, &s->tune_memory));
    return read_seconds(o->tune_seconds, given[TUNE_SECONDS], &s->tune_seconds);
}

jit_gemm_status settings_read(const jit_gemm_options *options, struct settings *settings)
{
    *settings = (struct settings){0};
    struct given given[VARIABLE_COUNT] = {0};
    const jit_gemm_status status = read_all(options, given, settings);
    for (enum variable variable = 0; variable < VARIABLE_COUNT; variable++)
        free(given[variable].text);
    if (status != JIT_GEMM_OK)
        settings_free(settings);
    return status;
}

void settings_free(struct settings *settings)
{
    free(settings->cache_dir);
    free(settings->preload);
    free(settings->record);
    free(settings->compiler);
    *settings = (struct settings){0};
}
