/* Shapes files: tables in which each row describes a call. docs/shapes.md gives the format, and
 * docs/sources.md the other kinds of file that may stand for one. */
#ifndef TOOLS_SHAPES_SHAPES_H
#define TOOLS_SHAPES_SHAPES_H

#include "jit/problem/range.h"

enum {
    SHAPES_MAX_BYTES = 32 << 20,
    SHAPES_MAX_ROWS = 100000,
    SHAPES_MAX_COLUMNS = 256,
    SHAPES_MAX_ROW_BYTES = 64 << 10,
    SHAPES_MAX_TITLE_LINES = 1000, /* comments included */
    SHAPES_SUITE_SIZE = 128,
};

/* Far past any memory, and far enough from overflow to be padded and counted in bytes. */
#define SHAPES_MAX_NUMBER (INT64_C(1) << 40)

struct shape {
    /* At the largest of its sizes. Its pointers are only offsets from aligned memory. */
    jit_gemm_args args;
    struct ranges ranges;
    int line;
    int64_t misses; /* calls that a recording saw find no plan of their own */
    char suite[SHAPES_SUITE_SIZE];
};

struct shapes {
    struct shape *rows;
    int count;
    int model_count; /* of the files that were a model's config */
};

/* What a model's config does not say. Each may be 0. */
struct model_options {
    struct interval tokens;
    int64_t ranks; /* of tensor parallelism */
    jit_gemm_dtype dtype;
    const char *quantise; /* one of swap_names */
};

struct shapes_options {
    const char *suites; /* keep only the rows of these, comma-separated; NULL keeps all */
    void (*warn)(const char *message, void *user); /* may be NULL */
    void *user;
    struct model_options model;
};

/* Both give at least one row, each a valid call, or else no rows and a last error with the line and
 * the cause. `name` stands for the text in messages, and the path "-" is standard input. */
jit_gemm_status shapes_parse(const char *name, const void *text, size_t size,
                             struct shapes_options options, struct shapes *shapes);
jit_gemm_status shapes_read(const char *path, struct shapes_options options, struct shapes *shapes);
/* The rows of several files. A suite need be in only one of them. */
jit_gemm_status shapes_read_all(const char *const *paths, int count, struct shapes_options options,
                                struct shapes *shapes);

void shapes_free(struct shapes *shapes);

#endif
