/* The shapes reader. */
#include "jit/base/table.h"
#include "jit/base/util.h"
#include "jit/problem/call.h"
#include "jit/store/recorder.h"
#include "tests/tools/random_call.h"
#include "tests/tools/testing.h"
#include "tools/shapes/shapes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static char warning[512];
static int warning_count;

static void keep_warning(const char *message, void *user)
{
    (void)user;
    warning_count++;
    snprintf(warning, sizeof warning, "%s", message);
}

static jit_gemm_status parse_bytes_of(const char *text, size_t size, const char *suites,
                                      struct shapes *shapes)
{
    *warning = '\0';
    warning_count = 0;
    return shapes_parse("f.csv", text, size,
                        (struct shapes_options){.suites = suites, .warn = keep_warning}, shapes);
}

static struct shape only_row(const char *text)
{
    struct shapes shapes;
    assert_done(parse_bytes_of(text, strlen(text), NULL, &shapes));
    assert_int_equal(shapes.count, 1);
    struct shape shape = shapes.rows[0];
    shapes_free(&shapes);
    return shape;
}

static struct problem problem_of(jit_gemm_args args)
{
    struct call call;
    assert_done(call_describe(&args, &call));
    return call.problem;
}

static void assert_refused(const char *text, size_t size, const char *message)
{
    struct shapes shapes;
    if (parse_bytes_of(text, size, NULL, &shapes) == JIT_GEMM_OK)
        fail_msg("accepted, rather than \"%s\"", message);
    assert_contains(jit_gemm_last_error(), message);
    assert_int_equal(shapes.count, 0);
}

static void sizes_alone_are_a_packed_product(void **state)
{
    (void)state;
    jit_gemm_args args = only_row("m,n,k\n3,16,5\n").args;
    struct problem problem = problem_of(args);
    assert_string_equal(problem_text(&problem).text,
                        "m=3 n=16 k=5 a_dtype=bf16 a_unaligned=1 b_dtype=bf16 d_dtype=bf16");
    assert_true(args.a.ld == 0 && !args.a.data && args.alpha == 1 && args.beta == 0);
}

static void assert_two_rows(const char *text, size_t size)
{
    struct shapes shapes;
    if (parse_bytes_of(text, size, NULL, &shapes) != JIT_GEMM_OK)
        fail_msg("%s, for:\n%s", jit_gemm_last_error(), text);
    assert_int_equal(shapes.count, 2);
    struct problem first = problem_of(shapes.rows[0].args), last = problem_of(shapes.rows[1].args);
    assert_string_equal(problem_text(&first).text,
                        "m=8 n=16 k=32 a_dtype=f16 b_dtype=f16 d_dtype=f16");
    assert_string_equal(problem_text(&last).text,
                        "m=4 n=64 k=8 a_dtype=f32 b_dtype=f32 d_dtype=f32");
    assert_true(shapes.rows[1].ranges.of[SIZE_M].first == 1 &&
                shapes.rows[1].ranges.of[SIZE_M].last == 4);
    shapes_free(&shapes);
}

static void files_as_people_save_them(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "m,n,k,dtype\n8,16,32,f16\n1..4,64,8,f32\n",
        "DType,K,N,M\nFP16,32,16,8\nFloat32,8,64,1..4",
        "m;n;k;dtype\r\n8;16;32;half\r\n;;;\r\n1..4;64;8;float\r\n\r\n",
        "m\tn\tk\tdtype\r8\t16\t32\tfloat16\r1..4\t64\t8\tfp32\r",
        "  m    n   k  dtype\n  8   16  32  f16\n1..4  64   8  f32  \n",
        " m , n , k , dtype \n 8 , 16 , 32 , f16\n  \n 1 .. 4 , 64 , 8 , f32\n",
        "\xef\xbb\xbf\"m\",\"n\",\"k\",\"dtype\"\n\"8\",16,32,\"f16\"\n\" 1..4\",64,8,f32\n",
        "Sizes m n k of \"our model\n\nsep=,\nm,n,k,dtype,\n8,16,32,f16,\n1..4,64,8,f32,\n",
        "# m,n,k\nm,n,k,dtype\n# 1,2,\"3\n8,16,32,f16 # a, b\n\"# c, d\",,,\n1..4,64,8,f32\n",
        "# m n k dtype\n8.0 1.6e+01 32 torch.float16\n1..4 64 8 single\n",
        "m,n,k,dtype\n8,16,32,f16\ndtype,m,n,k\nf32,1..4,64,8\n",
        ",m,n,k,dtype\n\"two\n# lines\",8,16,32,f16\n1,1..4,64,8,f32\n",
    };
    for (int i = 0; i < COUNT_OF(texts); i++) {
        assert_two_rows(texts[i], strlen(texts[i]));
        assert_string_equal(warning, "");
    }
    static const uint16_t utf16[] = u"\ufeffm\tn\tk\tdtype\r\n8\t16\t32\tf16\r\n1..4\t64\t8\tf32";
    assert_two_rows((const char *)utf16, sizeof utf16 - sizeof *utf16);
}

static void an_unknown_column_is_a_warning(void **state)
{
    (void)state;
    assert_int_equal(only_row("title\nm,n,Layer,k\n1,2,qkv,3\n").args.k, 3);
    assert_string_equal(warning, "f.csv: line 2: ignoring the unknown column \"Layer\"");
}

/* Each is a column's name and its cell. */
static void a_column_that_may_describe_the_product_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"data_type", "f16"},
        {"trans_b", "1"},
        {"B", "16"},
        {"out_dtype", "torch.float32"},
        {"A", "f16:row"},
        {"batch_count", "4"},
        {"transA", "T"},
        {"atype", "f16_r"},
        {"precision", "s"},
        {"Batch Size", "8"},
        {"opB", "N"},
        {"TransposeB", "true"},
        {"num_experts", "8"},
        {"E", "8"},
        {"group_size", "128"},
        {"has_bias", "yes"},
        {"act", "relu"},
        {"stride_a", "64"},
        {"weight_bits", "4"},
        {"use_fp8", "True"},
        {"type", "h"},
        {"m_max", "4096"},
        {"m.1", "8"},
        {"dtpye", "x"},
        {"layuot", "x"},
        {"bacth", "2"},
        {"Datentyp", "bfloat16"},
        {"mode", "NT"},
        {"fused", "gelu_tanh"},
        {"storage", "col-major"},
        {"kind", "CUDA_R_16F"},
        {"epilogue_kind", "2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[128], message[128];
        snprintf(text, sizeof text, "%s,m,n,k\n,1,2,3\n%s,1,8,8\n", cases[i][0], cases[i][1]);
        snprintf(message, sizeof message, "line 3: the unknown column \"%s\"", cases[i][0]);
        assert_refused(text, strlen(text), message);
    }
}

static void notes_and_measurements_are_harmless(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"notes", "fp16"},     {"time_us", "12"},      {"batch time (ms)", "3"},
        {"TFLOP/s", "700"},    {"layer_name", "relu"}, {"transformer", "llama"},
        {"count", "32"},       {"group", "attention"}, {"type", "q"},
        {"op_name", "o"},      {"fp16", "12.5"},       {"parallel", "column"},
        {"owner", "T"},        {"match", "True"},      {"tile_m", "128"},
        {"Unnamed: 0", "0"},   {"result", "ok"},       {"quantity", "2"},
        {"trans_b_note", "1"}, {"gpu", "H100"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        snprintf(text, sizeof text, "m,n,k,%s\n1,8,8,%s\n", cases[i][0], cases[i][1]);
        assert_int_equal(only_row(text).args.n, 8);
        assert_contains(warning, cases[i][0]);
    }
}

static void each_column_is_warned_of_once_and_only_so_many(void **state)
{
    (void)state;
    char text[16384], *end = text;
    for (int i = 0; i < 200; i++)
        end = stpcpy(end, "m,n,k,notes,\n1,2,3,a,b\nnotes,m,n,k\n");
    struct shapes shapes;
    assert_done(parse_bytes_of(text, strlen(text), NULL, &shapes));
    assert_int_equal(warning_count, 2);
    shapes_free(&shapes);

    for (int i = 0; i < 200; i++)
        end += sprintf(end, "m,n,k,note%d\n", i);
    assert_done(parse_bytes_of(text, strlen(text), NULL, &shapes));
    assert_int_equal(warning_count, 8);
    shapes_free(&shapes);
}

static void types_default_as_the_manual_says(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"d_dtype\n32,128,256,f32", "a_dtype=bf16 b_dtype=bf16 d_dtype=f32"},
        {"c_dtype,d_dtype\n32,128,256,f32,f32",
         "a_dtype=bf16 b_dtype=bf16 c_dtype=f32 d_dtype=f32"},
        {"d_dtype\n32,128,256,f16", "a_dtype=f16 b_dtype=f16 d_dtype=f16"},
        {"b_dtype\n32,128,256,f32", "a_dtype=f32 b_dtype=f32 d_dtype=f32"},
        {"a_dtype\n32,128,256,e5m2", "a_dtype=e5m2 b_dtype=e5m2 d_dtype=bf16"},
        {"b_dtype\n32,128,256,e4m3", "a_dtype=e4m3 b_dtype=e4m3 d_dtype=bf16"},
        {"dtype,a_dtype\n32,128,256,f16,e4m3", "a_dtype=e4m3 b_dtype=e4m3 d_dtype=f16"},
        {"dtype,a_dtype\n32,128,256,e4m3,e5m2", "a_dtype=e5m2 b_dtype=e4m3 d_dtype=bf16"},
        {"dtype,a_dtype,b_dtype\n32,128,256,f32,f16,f16", "a_dtype=f16 b_dtype=f16 d_dtype=f32"},
        {"op,d_dtype,zero_b_block\n32,128,256,w8a16,f32,1",
         "a_dtype=bf16 b_dtype=i8 d_dtype=f32 scale_b_dtype=bf16 scale_b_block=1 "
         "zero_b_dtype=bf16 zero_b_block=1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        snprintf(text, sizeof text, "m,n,k,%s", cases[i][0]);
        const struct problem problem = problem_of(only_row(text).args);
        assert_string_equal(problem_text(&problem).text + strlen("m=32 n=128 k=256 "), cases[i][1]);
    }
}

static void bad_files_name_line_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "f.csv: the file is empty"},
        {"1,2,3\n", "no header names the columns m, n and k"},
        {"x\nm,k\n1,2\n", "line 2: the header has no column \"n\""},
        {"m,n,k\n", "no rows follow the header"},
        {"1,2,3\nm,n,k\n4,5,6\n", "line 1: this row stands above the header"},
        {"m,n,k,M\n", "line 1: two columns are named \"M\""},
        {"m,n,k\r\n\r\n1,2\r\n", "line 3: k is empty"},
        {"m,n,k\n1,024,2,3\n", "line 2: the row has 4 cells, but the header has 3"},
        {"m,n,k\n\"1,024\",2,3\n", "m is \"1,024\", but must be a whole number"},
        {"m;n;k\n16.000;2;3\n", "m is \"16.000\", but must be a whole number"},
        {"m,n,k\n1.5,2,3\n", "m is \"1.5\""},
        {"m,n,k\n1,-2,3\n", "n is \"-2\""},
        {"m,n,k\n1,2,99999999999999999999\n", "k is \"99999999999999999999\""},
        {"m,n,k\n#VALUE!,2,3\n", "m is \"#VALUE!\""},
        {"m,n,k\n8..4,2,3\n", "must be a rising range"},
        {"m,n,k\n..4,2,3\n", "must be a rising range"},
        {"m,n,k,varying\n1..4,1..4,3,m\n", "several sizes are ranges, so varying must be all"},
        {"m,n,k,batch,varying\n1,2,3,1..4,none\n", "batch is a range, so varying cannot be none"},
        {"m,n,k,varying\n1..4,2,3,k\n", "m is a range, so varying must be m"},
        {"m,n,k\n1,2,\"3\n4,5,6\n", "line 2: a quote is never closed"},
        {"m,n,k,dtype\n1,2,3,u64\n", "dtype is \"u64\", but must be one of: f32, f16, bf16"},
        {"m,n,k,layout\n1,2,3,row\n", "must be one of: nn, nt, tn, tt"},
        {"m,n,k,tf32\n1,2,3,2\n", "tf32 is \"2\""},
        {"m;n;k;alpha\n1;2;3;0,5\n", "alpha is \"0,5\", but must be a finite number"},
        {"m,n,k,beta\n1,2,3,nan\n", "beta is \"nan\""},
        {"m,n,k,beta\n1,2,3,1e99\n",
         "beta is \"1e99\", but must be a finite number that a float holds"},
        {"m,n,k,dtype,beta\n1,2,3,f64,1d-3\n", "written like 0.25 or 2.5e-3"},
        {"m,n,k,lda\n2,2,8,4\n", "line 2: a.ld is 4"},
        {"m,n,k,a_dtype,b_dtype\n1,2,3,f16,f32\n", "they must be the same"},
        {"m,n,k,d_unaligned\n8,65,8,0\n", "d_unaligned is 0, but"},
        {"m,n,k\n1000000000000,1000000000000,1\n", "overflows"},
        {"op,m,n,k\nw2a16,1,2,3\n", "line 2: op \"w2a16\" is not supported"},
        {"m,n,k,b_dtype\n1,2,3,i8\n", "weights of i8 need a scale"},
        {"op,m,n,k,b_offset\nw4a16,1,2,3,1\n", "b_offset is odd"},
        {"m,n,k,dtype,b_dtype\n1,2,3,bf16,e4m3\n", "e4m3"},
        {"m,n,k,dtype,a_dtype\n1,2,3,i4,f16\n", "weights of i4 need a scale"},
        {"m,n,k,c_dtype,d_dtype\n1,2,3,f16,bf16\n", "d.dtype"},
        {"m,n,k,groups,ragged\n1,2,3,8,none\n", "ragged must be m, n or k"},
        {"m,n,k,groups\n1,2,3,0\n", "groups is \"0\""},
        {"m,n,k,groups,batch\n1,2,3,8,2\n", "groups or a batch, but not both"},
        {"m,n,k,groups,ragged\n1..4,2,3,8,k\n", "the groups divide k, so no other size"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    assert_refused("m,n,k\n1,2,3\0\n", 13, "line 2: a NUL byte");
    assert_refused("\xff\xfe\x6d", 3, "UTF-16 is malformed");
}

static void an_op_stands_for_types_and_scales(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"fp8-row", "a_dtype=e4m3 b_dtype=e4m3 d_dtype=f16 scale_a_dtype=f32 scale_a_block=1 "
                    "scale_b_dtype=f32 scale_b_block=1"},
        {"fp8-block",
         "a_dtype=e4m3 b_dtype=e4m3 d_dtype=f16 scale_a_dtype=f32 scale_a_block=1 "
         "scale_a_block_k=128 scale_b_dtype=f32 scale_b_block=128 scale_b_block_k=128"},
        {"w8a16", "a_dtype=f16 b_dtype=i8 d_dtype=f16 scale_b_dtype=f16 scale_b_block=1"},
        {"w4a16", "a_dtype=f16 b_dtype=i4 d_dtype=f16 scale_b_dtype=f16 scale_b_block=1 "
                  "scale_b_block_k=128"},
        {"w4a16,uint4,32,f32",
         "a_dtype=f16 b_dtype=u4 d_dtype=f16 scale_b_dtype=f16 scale_b_block=1 "
         "scale_b_block_k=32 zero_b_dtype=f32 zero_b_block=1 zero_b_block_k=32"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        snprintf(text, sizeof text,
                 "m,n,k,dtype,op,b_dtype,scale_b_block_k,zero_b_dtype\n8,32,64,f16,%s",
                 cases[i][0]);
        const struct problem problem = problem_of(only_row(text).args);
        assert_string_equal(problem_text(&problem).text + strlen("m=8 n=32 k=64 "), cases[i][1]);
    }
    const struct problem fnuz =
        problem_of(only_row("m,n,k,dtype,op\n8,32,64,e4m3fnuz,fp8-row").args);
    assert_true(fnuz.a.dtype == JIT_GEMM_F8_E4M3_FNUZ && fnuz.b.dtype == JIT_GEMM_F8_E4M3_FNUZ);
}

static void groups_divide_m_unless_the_row_says_otherwise(void **state)
{
    (void)state;
    static const struct {
        const char *cells;
        jit_gemm_ragged ragged;
        int count;
    } cases[] = {
        {"dense,1", JIT_GEMM_RAGGED_NONE, 0}, {"grouped,1", JIT_GEMM_RAGGED_M, 1},
        {"w4a16,8", JIT_GEMM_RAGGED_M, 8},    {"grouped,8,k", JIT_GEMM_RAGGED_K, 8},
        {",,n,5", JIT_GEMM_RAGGED_N, 5},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        snprintf(text, sizeof text, "m,n,k,op,groups,ragged,batch\n8,32,64,%s", cases[i].cells);
        const jit_gemm_args args = only_row(text).args;
        assert_int_equal(args.groups.ragged, cases[i].ragged);
        assert_int_equal(args.groups.count, cases[i].count);
        assert_int_equal(args.batch, 1);
    }
}

static void suites_select_rows(void **state)
{
    (void)state;
    static const char text[] = "suite,op,m,n,k\na,dense,1,1,1\nb,sparse,2,2,2\nC,dense,3,3,3\n";
    struct shapes shapes;
    assert_done(parse_bytes_of(text, strlen(text), "c,a", &shapes));
    assert_int_equal(shapes.count, 2);
    assert_int_equal(shapes.rows[1].line, 4);
    assert_string_equal(shapes.rows[1].suite, "C");
    shapes_free(&shapes);
    assert_int_equal(parse_bytes_of(text, strlen(text), "b", &shapes), JIT_GEMM_UNSUPPORTED);
    assert_int_equal(parse_bytes_of(text, strlen(text), "a,d", &shapes), JIT_GEMM_BAD_FILE);
    assert_contains(jit_gemm_last_error(), "no row is of the suite \"d\"");
}

static void run_time_columns_reach_the_call(void **state)
{
    (void)state;
    jit_gemm_args g =
        only_row("m,n,k,batch,dtype,d_dtype,layout,alpha,beta,lda,ldb,ldc,ldd,a_batch_stride,"
                 "b_batch_stride,d_batch_stride,a_offset,d_offset,bias,Bias Stride,bias-axis\n"
                 "4,5,6,2,f16,f32,tn,0.5,-2,7,8,9,10,100,0,packed,1,3,yes,2,row\n")
            .args;
    assert_true(g.alpha == 0.5F && g.beta == -2);
    assert_true(g.a.layout == JIT_GEMM_COL_MAJOR && g.b.layout == JIT_GEMM_ROW_MAJOR);
    assert_true(g.a.ld == 7 && g.b.ld == 8 && g.c.ld == 9 && g.d.ld == 10);
    assert_true(g.a.batch_stride == 100 && g.b.batch_stride == 0);
    assert_true(g.d.batch_stride == JIT_GEMM_PACKED);
    assert_true((uintptr_t)g.a.data == 2 && (uintptr_t)g.d.data == 12);
    assert_true(g.c.dtype == JIT_GEMM_F32 && g.bias.dtype == JIT_GEMM_F32);
    assert_true(g.bias.stride == 2 && g.bias.axis == JIT_GEMM_PER_ROW);

    struct problem in_place = problem_of(only_row("m,n,k,beta,ldd\n8,8,8,1,9\n").args);
    assert_true(in_place.c.unaligned && in_place.d.unaligned);
}

static void a_range_keeps_its_stated_alignment(void **state)
{
    (void)state;
    struct shape shape = only_row("m,n,k,a_unaligned,b_unaligned,layout\n8,8,1..33,0,1,nt\n");
    assert_int_equal(shape.args.varying, JIT_GEMM_VARY_K);
    for (shape.args.k = 1; shape.args.k <= 33; shape.args.k++) {
        struct problem problem = problem_of(shape.args);
        assert_true(!problem.a.unaligned && problem.b.unaligned);
    }
}

static jit_gemm_status note_bucket(const struct call *call, void *buckets)
{
    const struct problem bucket = problem_bucket(&call->problem);
    assert_null(table_find(buckets, &bucket, sizeof bucket));
    assert_non_null(table_insert(buckets, &bucket, sizeof bucket, buckets));
    return JIT_GEMM_OK;
}

static void ranges_in_every_size_cover_every_call(void **state)
{
    (void)state;
    static const char *const kinds[] = {"bf16,,row,row",      "f32,,col,col",
                                        "bf16,w4a16,row,col", "bf16,w4a16,col,row",
                                        "f16,w4a16,row,awq",  "f16,w8a16,row,gptq"};
    static struct table buckets;
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        char text[128];
        snprintf(text, sizeof text,
                 "m,n,k,batch,dtype,op,a_layout,b_layout\n1..9,1..70,1..70,1..3,%s\n", kinds[i]);
        const struct shape shape = only_row(text);
        assert_int_equal(shape.args.varying, JIT_GEMM_VARY_ALL);
        assert_done(call_each_in_ranges(&shape.args, &shape.ranges, note_bucket, &buckets));
        jit_gemm_args g = shape.args;
        for (int place = 0; place < 9 * 70 * 70; place++) {
            g.m = 1 + place % 9;
            g.n = 1 + place / 9 % 70;
            g.k = 1 + place / 630;
            g.batch = 1 + place / 7 % 3;
            const struct problem problem = problem_of(g), bucket = problem_bucket(&problem);
            assert_non_null(table_find(&buckets, &bucket, sizeof bucket));
        }
        table_clear(&buckets, NULL, NULL);
    }
}

/* A is column-major, so M decides its alignment. B was padded, whatever M is. */
static void a_recorded_row_made_a_range_covers_both_alignments(void **state)
{
    (void)state;
    static const char text[] = RECORDING_HEADER_START "b_unaligned\n"
                                                      "1..64,50,8,1,f16,col,0,f16,row,0\n"
                                                      "1..64,48,8,1,f16,row,0,f16,row,0\n";
    struct shapes shapes;
    assert_done(parse_bytes_of(text, strlen(text), NULL, &shapes));
    assert_int_equal(shapes.count, 3);
    for (int row = 0; row < 2; row++) {
        shapes.rows[row].args.m = 33;
        const struct problem problem = problem_of(shapes.rows[row].args);
        assert_true(problem.a.unaligned == row && !problem.b.unaligned);
    }
    shapes_free(&shapes);
}

/* Which is what makes a bundle built from a recording hit. */
static void any_problem_reads_back_from_its_fields(void **state)
{
    (void)state;
    srand48(1);
    for (int round = 0; round < 3000; round++) {
        struct problem problem = problem_of(random_call());
        char text[2048], *end = text;
        for (int i = 0; i < problem_field_count; i++)
            end += sprintf(end, "%s,", problem_fields[i].name);
        *end++ = '\n';
        for (int i = 0; i < problem_field_count; i++) {
            const char *word = problem_word(&problem, &problem_fields[i]);
            end += word ? sprintf(end, "%s,", word)
                        : sprintf(end, "%" PRId64 ",", problem_get(&problem, &problem_fields[i]));
        }
        struct problem again = problem_of(only_row(text).args);
        assert_string_equal(problem_text(&again).text, problem_text(&problem).text);
    }
}

static size_t repeat(char *text, const char *start, const char *piece, size_t count)
{
    char *end = stpcpy(text, start);
    while (count--)
        end = stpcpy(end, piece);
    return (size_t)(end - text);
}

static void limits_are_as_stated(void **state)
{
    (void)state;
    char *text = test_calloc(1, 1 << 20);
    struct shapes shapes;
    assert_done(parse_bytes_of(text, repeat(text, "m,n,k\n", "1,2,3\n", 100000), NULL, &shapes));
    assert_int_equal(shapes.count, 100000);
    shapes_free(&shapes);
    assert_refused(text, repeat(text, "m,n,k\n", "1,2,3\n", 100001), "limit of 100000 rows");
    assert_refused(text, repeat(text, "m,n,k\n1,2,3", ",", 254), "limit of 256 columns");
    assert_refused(text, repeat(text, "m,n,k\n1,2,", "3", 65536), "limit of 65536 bytes");
    assert_refused(text, repeat(text, "m,n,k\n1,2,\"", "\n", 70000), "limit of 65536 bytes");
    assert_refused(text, repeat(text, "m,n,k,suite\n1,2,3,", "s", 128), "limit of 127 bytes");
    repeat(text + repeat(text, "", "title\n", 1001), "m,n,k\n1,2,3\n", "", 0);
    assert_refused(text, strlen(text), "1000 lines above it");
    test_free(text);

    assert_int_not_equal(shapes_read("/dev/zero", (struct shapes_options){0}, &shapes), 0);
    assert_contains(jit_gemm_last_error(), "limit of 32 MiB");
    assert_int_not_equal(shapes_read("/", (struct shapes_options){0}, &shapes), 0);
    assert_contains(jit_gemm_last_error(), "/config.json: No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_alone_are_a_packed_product),
        cmocka_unit_test(files_as_people_save_them),
        cmocka_unit_test(an_unknown_column_is_a_warning),
        cmocka_unit_test(a_column_that_may_describe_the_product_is_refused),
        cmocka_unit_test(notes_and_measurements_are_harmless),
        cmocka_unit_test(each_column_is_warned_of_once_and_only_so_many),
        cmocka_unit_test(types_default_as_the_manual_says),
        cmocka_unit_test(a_recorded_row_made_a_range_covers_both_alignments),
        cmocka_unit_test(bad_files_name_line_and_cause),
        cmocka_unit_test(an_op_stands_for_types_and_scales),
        cmocka_unit_test(groups_divide_m_unless_the_row_says_otherwise),
        cmocka_unit_test(suites_select_rows),
        cmocka_unit_test(run_time_columns_reach_the_call),
        cmocka_unit_test(a_range_keeps_its_stated_alignment),
        cmocka_unit_test(ranges_in_every_size_cover_every_call),
        cmocka_unit_test(any_problem_reads_back_from_its_fields),
        cmocka_unit_test(limits_are_as_stated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
