#include "tools/commands/card_report.h"

#include <errno.h>
#include <stdlib.h>

/* An empty one is what a run leaves if it is stopped early. */
jit_gemm_status card_report_create(FILE **file)
{
    if (!(*file = fopen(CARD_REPORT_NAME, "ae")))
        return FAIL(JIT_GEMM_BAD_FILE, "cannot create " CARD_REPORT_NAME ": %s", strerror(errno));
    if (ftell(*file) == 0)
        return JIT_GEMM_OK;
    fclose(*file);
    return FAIL(JIT_GEMM_BAD_FILE, CARD_REPORT_NAME " is already here: move it away first");
}

/* A path may hold a person's name, and may have spaces in it, so nothing after its start is kept.
 */
static size_t length_before_path(const char *text)
{
    const char *word = text;
    for (size_t length; *word; word += length + strspn(word + length, " ")) {
        length = strcspn(word, " ");
        if (memchr(word, '/', length) && strncmp(word, "templates/", strlen("templates/")) != 0)
            break;
    }
    return (size_t)(word - text);
}

static bool tells_of_files(const json_t *row)
{
    const char *check = json_string_value(json_object_get(row, "check"));
    return check && (strcmp(check, "cache") == 0 || strcmp(check, "preload") == 0 ||
                     strcmp(check, "settings") == 0);
}

void card_report_write(FILE *file, json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i), *value;
        const char *key;
        if (tells_of_files(row))
            json_object_del(row, "detail");
        json_object_del(row, "advice");
        json_object_foreach (row, key, value) {
            const char *text = json_string_value(value);
            const int kept = text ? (int)length_before_path(text) : 0;
            if (text && text[kept])
                json_object_set_new(row, key,
                                    json_sprintf("%.*s[a path, and what followed]", kept, text));
        }
        json_dumpf(row, file, JSON_REAL_PRECISION(7) | JSON_ENSURE_ASCII);
        fputc('\n', file);
    }
    json_array_clear(rows);
    fflush(file);
}

jit_gemm_status card_report_bench(const struct request *request, bool is_emulated, json_t *rows)
{
    static const char on_a_card[] = "suite,op,dtype,layout,m,n,k,groups\n"
                                    "large,dense,f16,nt,4096,4096,4096\n"
                                    "large,dense,f16,nn,1000,3072,768\n"
                                    "decode,dense,f16,nt,1,8192,4096\n"
                                    "decode,dense,f16,nt,64,4096,4096\n"
                                    "f32,dense,f32,nn,2048,2048,2048\n"
                                    "weights,w4a16,f16,nt,16,8192,4096\n"
                                    "groups,grouped,f16,nt,2048,1024,2048,16\n";
    static const char on_the_host[] = "suite,dtype,m,n,k\nsmall,f16,32,32,32\n";
    const char *products = is_emulated ? on_the_host : on_a_card;
    struct request own = {.given = request->given & OPTION_JSON, .kept_rows = rows};
    TRY(shapes_parse("the report", products, strlen(products), (struct shapes_options){0},
                     &own.shapes));
    const jit_gemm_status status = bench_command.run(&own);
    shapes_free(&own.shapes);
    return status;
}
