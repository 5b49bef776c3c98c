#include "jit/backends/compilers/rtc.h"

#include "jit/backends/compilers/places.h"
#include "jit/base/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The slowest kernels take about four seconds. */
enum { PATIENCE_SECONDS = 60 };

struct search {
    const struct rtc_product *product;
    const struct compiler_wish *wish;
    struct compiler_info *info;
    char *folders;                        /* the loader's */
    jit_gemm_status status;               /* once it is over */
    bool is_over;                         /* one was found, or none can be asked */
    bool lacks_target;                    /* one would have done for another target */
    char found[ERROR_MESSAGE_SIZE / 2];   /* those that will not do, and why */
    char missing[ERROR_MESSAGE_SIZE / 2]; /* and those that did not load */
};

/* The same library is often reached by several routes. */
static void note(char list[ERROR_MESSAGE_SIZE / 2], const char *reason)
{
    const size_t used = strlen(list);
    if (!strstr(list, reason))
        snprintf(list + used, ERROR_MESSAGE_SIZE / 2 - used, "%s%s", used ? "; " : "", reason);
}

/* Compilers list sm_90, and take sm_90a too. */
static bool lists(const char *targets_known, const char *target)
{
    size_t length = strlen(target);
    if (strncmp(target, "sm_", strlen("sm_")) == 0 && target[length - 1] > '9')
        length--;
    for (const char *next = targets_known; *next; next += strcspn(next, " "), next += *next != 0)
        if (strncmp(next, target, length) == 0 && next[length] == ' ')
            return true;
    return false;
}

static jit_gemm_status judge(struct search *search, char *description)
{
    struct compiler_info *info = search->info;
    const char *path = strsep(&description, "\n"), *version = strsep(&description, "\n");
    if (!description || strlen(path) >= sizeof info->path)
        return FAIL(JIT_GEMM_NO_COMPILER, "the path is too long: %s", path);
    snprintf(info->path, sizeof info->path, "%s", path);
    snprintf(info->name, sizeof info->name, "%s %s", search->product->name, version);
    TRY(search->product->admit(version, search->wish->driver_version, info));
    const char *target = search->wish->target;
    if (!target || lists(description, target))
        return JIT_GEMM_OK;
    search->lacks_target = true;
    return FAIL(JIT_GEMM_NO_COMPILER, "%s is %s, which does not know %s", path, info->name, target);
}

/* Asks a child to load it. Returns whether the search is over. */
static bool try_library(struct search *search, const char *path, const char *library_path)
{
    const struct rtc_product *product = search->product;
    struct compiler_info *info = search->info;
    *info = (struct compiler_info){.patience_seconds = PATIENCE_SECONDS};
    const bool fits = snprintf(info->path, sizeof info->path, "%s", path) < (int)sizeof info->path;
    if (!fits || (strchr(path, '/') && access(path, F_OK) != 0)) {
        error_set("%s: %s", path, strerror(fits ? errno : ENAMETOOLONG));
        note(search->missing, jit_gemm_last_error());
        return false;
    }
    const struct batch batch = {product->describe_task, info, product->describe_options,
                                product->describe_option_count, library_path};
    struct compilation answer = {.source = ""};
    search->status = batch_run(&batch, &answer, 1);
    search->is_over =
        search->status != JIT_GEMM_OK ||
        (answer.outcome == OUTCOME_COMPILED && judge(search, answer.compiled.code) == JIT_GEMM_OK);
    if (!search->is_over && answer.outcome == OUTCOME_CUT_SHORT)
        error_set("%s could not be loaded: %s", path, answer.log);
    if (!search->is_over && answer.outcome == OUTCOME_REFUSED)
        note(search->missing, answer.log);
    else if (!search->is_over)
        note(search->found, jit_gemm_last_error());
    compilation_free(&answer);
    return search->is_over;
}

static bool try_loaded(struct search *search, const char *name)
{
    char *loaded = loaded_path(name);
    const bool is_over = loaded && try_library(search, loaded, search->folders);
    free(loaded);
    return is_over;
}

/* In the loader's order, but going on past a library that will not do. */
static bool try_name(struct search *search, const char *name)
{
    if (try_loaded(search, name))
        return true;
    bool hides_the_systems = false;
    for (const char *next = search->folders; *next; next += *next == ':') {
        char path[PATH_MAX];
        const int length = (int)strcspn(next, ":");
        snprintf(path, sizeof path, "%.*s/%s", length, next, name);
        next += length;
        if (access(path, F_OK) != 0)
            continue;
        if (try_library(search, path, search->folders))
            return true;
        hides_the_systems = true;
    }
    return try_library(search, name, hides_the_systems ? NULL : search->folders);
}

static bool try_place(struct search *search, const char *place)
{
    return strchr(place, '/') ? try_library(search, place, search->folders)
                              : try_name(search, place);
}

static void try_usual_places(struct search *search)
{
    char place[PATH_MAX];
    for (int next = 0; library_next_place(&search->product->places, &next, place);)
        if (try_place(search, place))
            return;
    /* Some frameworks bring theirs under a name with no version. */
    snprintf(place, sizeof place, "%s.so", search->product->places.name);
    try_loaded(search, place);
}

/* Returns whether the usual places were among them. */
static bool try_list(struct search *search, const char *list)
{
    const char *separator = access(list, F_OK) == 0 ? "" : ":"; /* a path may have a colon */
    bool tried_usual_places = false;
    do {
        char place[PATH_MAX];
        const int length = (int)strcspn(list, separator);
        snprintf(place, sizeof place, "%.*s", length, list);
        list += length;
        if (length > 0)
            try_place(search, place);
        else
            try_usual_places(search);
        tried_usual_places |= length == 0;
    } while (!search->is_over && *list++);
    return tried_usual_places;
}

static jit_gemm_status choose(struct search *search)
{
    const struct compiler_wish *wish = search->wish;
    const char *product = search->product->name;
    const bool searched = try_list(search, wish->named ? wish->named : "");
    if (search->is_over)
        return search->status;
    if (search->lacks_target)
        return FAIL(JIT_GEMM_COMPILE_FAILED,
                    "no %s that was found can compile for %s: %s. Install a newer one", product,
                    wish->target, search->found);
    note(search->found, search->missing);
    if (!searched)
        return FAIL(JIT_GEMM_NO_COMPILER,
                    "no usable %s at '%s' (JIT_GEMM_COMPILER, which a last colon extends to the "
                    "usual places): %s",
                    product, wish->named, search->found);
    return FAIL(JIT_GEMM_NO_COMPILER,
                "no %s in %s. Install it, name it in JIT_GEMM_COMPILER, or preload a bundle. "
                "Tried %s",
                product, search->product->places_text, search->found);
}

jit_gemm_status rtc_find(const struct rtc_product *product, const struct compiler_wish *wish,
                         struct compiler_info *info)
{
    struct search search = {.product = product, .wish = wish, .info = info};
    search.folders = loader_folders();
    const jit_gemm_status status = search.folders ? choose(&search) : FAIL_NO_MEMORY();
    free(search.folders);
    return status;
}

jit_gemm_status rtc_run(struct batch batch, struct compilation *compilations, int count)
{
    char *folders = loader_folders();
    batch.library_path = folders;
    const jit_gemm_status status =
        folders ? batch_run(&batch, compilations, count) : FAIL_NO_MEMORY();
    free(folders);
    return status;
}
