/* Telling what kind of file each is, and handing it to the reader of that kind. */
#include "tools/shapes/shapes.h"

#include "jit/base/error.h"
#include "tools/shapes/cells.h"
#include "tools/shapes/models/model.h"
#include "tools/shapes/table.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* ---- Logs ---- */

/* A log may start with any other output of its program, but not with a table. */
static const struct dialect *find_log(struct lines *lines)
{
    struct lines rest = *lines;
    for (const char *line; (line = take_line(&rest));) {
        const struct dialect *log = is_comment(line) ? NULL : dialect_of_line(line);
        if (!log)
            continue;
        if (table_has_header((struct lines){lines->next, line, 0}))
            return NULL;
        *lines = (struct lines){line, rest.end, rest.number - 1};
        return log;
    }
    return NULL;
}

static jit_gemm_status read_log(struct source *source, struct lines lines)
{
    if (source->lines_before > INT_MAX - SHAPES_MAX_BYTES)
        return FAIL(JIT_GEMM_BAD_FILE, "the log is over the limit of %d lines",
                    source->lines_before);
    for (const char *line; (line = take_line(&lines));) {
        source->line = source->lines_before + lines.number;
        TRY(translate_line(&source->translation, source->log, line, source->line));
    }
    source->lines_before += lines.number;
    source->line = 0;
    return JIT_GEMM_OK;
}

/* ---- One file ---- */

static jit_gemm_status fail_as_too_long(void)
{
    return FAIL(JIT_GEMM_BAD_FILE, "the file is over the limit of %d MiB", SHAPES_MAX_BYTES >> 20);
}

static jit_gemm_status read_lines(struct source *source, struct lines lines, bool has_more)
{
    if (!source->log && !has_more && is_model_config(lines)) {
        source->shapes->model_count++;
        return model_read(lines, &source->options.model, &source->translation.rows, &source->line);
    }
    if (source->log || (source->log = find_log(&lines)))
        return read_log(source, lines);
    return has_more ? fail_as_too_long() : table_read(source, lines);
}

/* Only a log may come in several pieces. */
static jit_gemm_status read_text(struct source *source, const void *text, size_t size,
                                 bool has_more)
{
    if (size > SHAPES_MAX_BYTES)
        return fail_as_too_long();
    char *memory;
    struct lines lines;
    jit_gemm_status status = split_text(text, size, &memory, &lines);
    if (status == JIT_GEMM_OK)
        status = read_lines(source, lines, has_more);
    else if (lines.number)
        source->line = source->lines_before + lines.number;
    free(memory);
    return status;
}

/* `text` has room for one byte over the limit, which shows whether there is more. */
static jit_gemm_status read_pieces(struct source *source, FILE *file, char *text)
{
    for (size_t size = 0;;) {
        size += fread(text + size, 1, SHAPES_MAX_BYTES + 1 - size, file);
        if (ferror(file))
            return FAIL(JIT_GEMM_BAD_FILE, "%m");
        if (size <= SHAPES_MAX_BYTES)
            return read_text(source, text, size, false);
        const char *last = memrchr(text, '\n', SHAPES_MAX_BYTES);
        if (!last)
            return fail_as_too_long();
        const size_t piece = (size_t)(last + 1 - text);
        TRY(read_text(source, text, piece, true));
        memmove(text, text + piece, size -= piece);
    }
}

/* Only our own tables have suites, so --suite leaves out the rows of any other kind. */
static struct source source_begin(const char *name, struct shapes_options options,
                                  struct shapes *shapes)
{
    return (struct source){.name = name,
                           .options = options,
                           .shapes = shapes,
                           .translation.rows.shapes = options.suites ? NULL : shapes};
}

static jit_gemm_status report_skipped(const struct source *source, bool has_rows)
{
    const struct translation *translation = &source->translation;
    if (source->log && !translation->read)
        return FAIL(JIT_GEMM_BAD_FILE, "%s tells of no product: %s", source->log->name,
                    source->log->if_empty);
    if (!translation->skipped)
        return JIT_GEMM_OK;
    if (!has_rows)
        return FAIL(JIT_GEMM_UNSUPPORTED, "jitgemm can compute none of its products; on %s",
                    translation->first_skipped);
    char message[ERROR_MESSAGE_SIZE];
    snprintf(message, sizeof message,
             "%s: skipping %" PRId64 " of %" PRId64
             " products, which jitgemm cannot compute; the first is on %s",
             source->name, translation->skipped, translation->read, translation->first_skipped);
    if (source->options.warn)
        source->options.warn(message, source->options.user);
    return JIT_GEMM_OK;
}

static jit_gemm_status source_end(struct source *source, jit_gemm_status status)
{
    if (status == JIT_GEMM_OK)
        status = report_skipped(source, source->translation.rows.count || source->own_rows);
    distinct_rows_end(&source->translation.rows);
    if (status == JIT_GEMM_OK)
        return status;
    if (source->line)
        return FAIL(status, "%s: line %d: %s", source->name, source->line, jit_gemm_last_error());
    return FAIL(status, "%s: %s", source->name, jit_gemm_last_error());
}

static jit_gemm_status append_file(const char *path, struct shapes_options options,
                                   struct shapes *shapes)
{
    bool is_input = strcmp(path, "-") == 0;
    FILE *file = is_input ? stdin : fopen(path, "rbe");
    if (!file)
        return FAIL(JIT_GEMM_BAD_FILE, "%s: %m", path);
    struct source source = source_begin(is_input ? "standard input" : path, options, shapes);
    /* Only the pages that are read into cost anything. */
    char *text = malloc(SHAPES_MAX_BYTES + 1);
    const jit_gemm_status status = text ? read_pieces(&source, file, text) : FAIL_NO_MEMORY();
    free(text);
    if (!is_input)
        fclose(file);
    return source_end(&source, status);
}

/* A model's folder stands for its config. */
static jit_gemm_status append_path(const char *path, struct shapes_options options,
                                   struct shapes *shapes)
{
    struct stat facts;
    if (strcmp(path, "-") == 0 || stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return append_file(path, options, shapes);
    char config[PATH_MAX + sizeof "/config.json"];
    snprintf(config, sizeof config, "%s/config.json", path);
    return append_file(config, options, shapes);
}

/* ---- All the files ---- */

static jit_gemm_status check_selection(const char *suites, const struct shapes *shapes)
{
    while (suites) {
        struct name name = take_name(&suites);
        bool found = false;
        for (int i = 0; i < shapes->count && !found; i++)
            found = is_name(name, shapes->rows[i].suite);
        if (!found)
            return FAIL(JIT_GEMM_BAD_FILE, "no row is of the suite \"%.*s\"", (int)name.length,
                        name.text);
    }
    return JIT_GEMM_OK;
}

static jit_gemm_status finish(jit_gemm_status status, const char *suites, struct shapes *shapes)
{
    if (status == JIT_GEMM_OK)
        status = check_selection(suites, shapes);
    if (status != JIT_GEMM_OK)
        shapes_free(shapes);
    return status;
}

jit_gemm_status shapes_parse(const char *name, const void *text, size_t size,
                             struct shapes_options options, struct shapes *shapes)
{
    *shapes = (struct shapes){0};
    struct source source = source_begin(name, options, shapes);
    const jit_gemm_status status = read_text(&source, text, size, false);
    return finish(source_end(&source, status), options.suites, shapes);
}

jit_gemm_status shapes_read_all(const char *const *paths, int count, struct shapes_options options,
                                struct shapes *shapes)
{
    *shapes = (struct shapes){0};
    jit_gemm_status status = JIT_GEMM_OK;
    for (int i = 0; i < count && status == JIT_GEMM_OK; i++)
        status = append_path(paths[i], options, shapes);
    return finish(status, options.suites, shapes);
}

jit_gemm_status shapes_read(const char *path, struct shapes_options options, struct shapes *shapes)
{
    return shapes_read_all(&path, 1, options, shapes);
}

void shapes_free(struct shapes *shapes)
{
    free(shapes->rows);
    *shapes = (struct shapes){0};
}
