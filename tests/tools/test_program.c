/* The program, end to end, mostly on the host backend. Usage: test_program JITGEMM BENCH_SHAPES */
#include "cache/bundle.h"
#include "jit/base/util.h"
#include "jit/problem/problem.h"
#include "tests/tools/testing.h"
#include "tests/tools/user.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* As on a machine that has only a driver. */
#define SERVING "JIT_GEMM_CACHE_DIR=none JIT_GEMM_COMPILER=/absent JIT_GEMM_ON_MISS=fail "

static int row_count(void)
{
    return (int)json_array_size(output.rows);
}

static bool same_bytes(const char *path, const char *other_path)
{
    size_t size, other_size;
    char *bytes = read_file(path, &size), *other = read_file(other_path, &other_size);
    bool same = size == other_size && memcmp(bytes, other, size) == 0;
    free(bytes);
    free(other);
    return same;
}

static void flip_byte(const char *path, off_t at)
{
    char byte;
    int file = open(path, O_RDWR);
    assert_int_equal(pread(file, &byte, 1, at), 1);
    byte ^= 1;
    assert_int_equal(pwrite(file, &byte, 1, at), 1);
    close(file);
}

static void misuse_exits_with_2(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "Usage: jitgemm COMMAND"},
        {"frobnicate", "\"frobnicate\" is not a command"},
        {"cache", "cache prune"},
        {"run", "needs SHAPES"},
        {"run one.csv more", "unexpected argument \"more\""},
        {"run one.csv --source", "unrecognized option"},
        {"tune one.csv --shard 3/2", "--shard is \"3/2\""},
        {"tune one.csv --shard 0/0", "--shard is \"0/0\""},
        {"tune one.csv --shard 1", "--shard is \"1\""},
        {"explain one.csv --target sm_1", "sm_90a"},
        {"explain one.csv --time -1", "--time is \"-1\""},
        {"explain one.csv --time 1 --target sm_90a", "--time goes with neither"},
        {"bundle create x --target sm_90a", "--target needs --shapes"},
        {"shapes one.csv --tokens 8..4", "--tokens is \"8..4\""},
        {"shapes one.csv --tokens 0..4", "--tokens must start from 1"},
        {"run one.csv --quantise fp4", "--quantise is \"fp4\""},
        {"doctor --tokens 1", "unrecognized option"},
        {"bundle create x --no-starters", "--no-starters needs --shapes"},
        {"bundle drop x y", "say what to drop"},
        {"bundle verify x --driver 12.4", "such as 535"},
        {"warm --suite large", "--suite needs --shapes"},
        {"bundle merge x", "needs OUT IN..."},
        {"cache prune --size much", "--size is \"much\""},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_exits(2, cases[i][0]);
        assert_contains(output.errors, cases[i][1]);
    }
    assert_exits(0, "--help");
    assert_contains(output.out, "bundle verify FILE");
    assert_exits(0, "bundle create --help");
    assert_contains(output.out, "--shapes=SHAPES");
    assert_exits(0, "--version");
    assert_contains(output.out, jit_gemm_version());
}

static void failures_exit_with_1(void **state)
{
    (void)state;
    write_file("bad.csv", "m,n,k\n1,2,three\n");
    static const char *const cases[][2] = {
        {"run absent.csv", "absent.csv: No such file"},
        {"run bad.csv", "bad.csv: line 2: k is \"three\""},
        {"bench one.csv --suite large", "no row is of the suite \"large\""},
        {"JIT_GEMM_ON_MISS=often run one.csv", "JIT_GEMM_ON_MISS"},
        {"JIT_GEMM_CACHE_DIR=none tune one.csv", "there is no cache to fill"},
        {"JIT_GEMM_CACHE_DIR=unmade bundle create x", "holds no plan"},
        {"JIT_GEMM_CACHE_DIR=none cache list", "JIT_GEMM_CACHE_DIR is none"},
        {"bundle list one.csv", "one.csv"},
        {"bundle merge x absent", "absent"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_exits(1, cases[i][0]);
        assert_contains(output.errors, cases[i][1]);
    }
    assert_int_not_equal(access("x", F_OK), 0);
}

static void run_tunes_once_and_then_hits(void **state)
{
    (void)state;
    write_file("range.csv", "m,n,k,dtype\n0,8,8,f16\n5..9,8,8,f16\n");
    assert_exits(0, "run range.csv --json");
    assert_int_equal(count_rows("ok", "true"), 4);
    static const int sizes[] = {0, 5, 8, 9};
    static const char *const origins[] = {"null", "tuned", "memory", "tuned"};
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(row_number(i, "m"), sizes[i]);
        assert_string_equal(row_text(i, "origin"), origins[i]);
    }
    assert_true(row_number(1, "compiles") > 0);

    assert_exits(0, "JIT_GEMM_COMPILER=/absent run range.csv --json");
    assert_int_equal(count_rows("origin", "\"cache\""), 2);
    assert_int_equal(count_rows("compiles", "0"), 4);

    write_file("near.csv", "m,n,k,dtype\n20,8,8,f16\n");
    assert_exits(0, "JIT_GEMM_ON_MISS=nearest run near.csv --json");
    assert_string_equal(row_text(0, "origin"), "nearest");
    assert_exits(1, "JIT_GEMM_ON_MISS=fail run near.csv --json");
    assert_false(row_flag(0, "ok"));
    assert_string_equal(row_text(0, "status"), "JIT_GEMM_MISS");
    assert_exits(0, "JIT_GEMM_ON_MISS=quick run near.csv");
    assert_contains(output.out, "yes  quick");
}

static void both_checks_pass_every_kind_of_row(void **state)
{
    (void)state;
    write_file("kinds.csv", "m,n,k,batch,dtype,layout,d_layout,d_dtype,c_layout,alpha,beta,bias,"
                            "bias_axis,bias_stride,activation,lda,ldd,b_batch_stride,a_offset\n"
                            "70,65,33,3,f16,tn,col,,,0.5,-2,1,row,2,gelu,75,80,0,1\n"
                            "5,1,700,2,bf16,nn,,f32,col,,1,1,,,silu\n"
                            "3,9,1,,f32,nt,,,,,,,,,gelu_tanh\n"
                            "4,4,9,,f16,,,,,0,3,1,,,relu\n"
                            "8,8,64,,f16,,,,,20000\n");
    assert_exits(0, "JIT_GEMM_ON_MISS=quick run kinds.csv --json");
    assert_int_equal(count_rows("ok", "true"), 5);
    assert_exits(0, "JIT_GEMM_ON_MISS=fail run kinds.csv --json");
    assert_int_equal(count_rows("ok", "true"), 5);
}

/* Files each plan under the key of the same problem with a ReLU, which it then leaves out. */
static void add_mislabelled(const struct record *record, void *draft)
{
    char key[1024];
    struct record copy = *record;
    snprintf(key, sizeof key, "%s activation=relu", record->key);
    if (strncmp(key, PLAN_KEY_PREFIX, strlen(PLAN_KEY_PREFIX)) == 0)
        copy.key = key;
    bundle_draft_add(&copy, draft);
}

static void both_checks_and_bench_see_a_wrong_result(void **state)
{
    (void)state;
    assert_exits(0, "bundle create right --shapes one.csv");
    struct bundle *bundle;
    struct cache_error error;
    struct bundle_draft *draft = bundle_draft_create();
    assert_int_equal(bundle_open("right", &bundle, &error), CACHE_OK);
    assert_int_equal(bundle_each(bundle, add_mislabelled, draft, &error), CACHE_OK);
    assert_int_equal(bundle_draft_write(draft, "wrong", &error), CACHE_OK);
    bundle_close(bundle);
    bundle_draft_destroy(draft);

    write_file("relu.csv", "m,n,k,activation\n16,16,16,relu\n");
    static const char *const lines[] = {
        "JIT_GEMM_PRELOAD=wrong run relu.csv --json",
        "JIT_GEMM_PRELOAD=wrong " SERVING "run relu.csv --json",
        "JIT_GEMM_PRELOAD=wrong bench relu.csv --json",
    };
    for (int i = 0; i < COUNT_OF(lines); i++) {
        assert_exits(1, lines[i]);
        assert_false(row_flag(0, "ok"));
        assert_contains(row_text(0, "error"), ", not 0");
    }
}

static void explain_names_the_winner(void **state)
{
    (void)state;
    assert_exits(0, "run one.csv --json");
    char name[256];
    snprintf(name, sizeof name, "\"%s\"", row_text(0, "choice"));
    assert_exits(0, "explain one.csv --json");
    assert_int_equal(count_rows("winner", "true"), 1);
    assert_int_equal(count_rows("quick", "true"), 1);
    assert_int_equal(count_rows("candidate", name), 1);
    assert_true(count_rows("verdict", "\"right\"") > 1);

    write_file("wider.csv", "m,n,k\n64,64,64\n");
    assert_exits(0, "explain wider.csv --json --time 3");
    assert_true(row_count() >= 3);
    assert_int_equal(count_rows("verdict", "\"right\""), row_count());
    assert_true(row_number(2, "measured_us") > 0 && row_number(2, "tile_m") > 0);
    assert_true(row_number(2, "estimate_us") >= row_number(0, "estimate_us"));

    assert_exits(0, "explain one.csv --source");
    assert_contains(output.out, "jit_gemm_portable");
    assert_exits(1, "explain one.csv --match nothing");
}

static void bench_times_rows_and_sums_up_suites(void **state)
{
    (void)state;
    write_file("suites.csv", "suite,op,m,n,k\na,dense,16,16,16\nb,sparse,1,1,1\n"
                             "c\xff,dense,12,16,16\na,dense,9,16,16\n");
    assert_exits(0, "bench suites.csv --suite a --suite c\xff --json --quick --constant-b");
    assert_int_equal(row_count(), 5);
    assert_int_equal(count_rows("ok", "true"), 3);
    assert_true(row_number(0, "jitgemm_us") > 0 && row_number(0, "constant_b_us") > 0);
    assert_string_equal(row_text(0, "baseline_us"), "null");
    assert_string_equal(row_text(4, "suite"), "c?");
    assert_int_equal(row_number(3, "rows"), 2);
    double mean = row_number(3, "quick_over_tuned");
    double product = row_number(0, "quick_us") / row_number(0, "jitgemm_us") *
                     row_number(2, "quick_us") / row_number(2, "jitgemm_us");
    assert_true(mean * mean > 0.999 * product && mean * mean < 1.001 * product);
    assert_exits(1, "bench suites.csv");
    assert_contains(output.errors, "line 3: op \"sparse\" is not supported");
}

static void bench_times_weights_packed_too(void **state)
{
    (void)state;
    write_file("weights.csv", "op,m,n,k,layout\nw4a16,2,16,128,nt\nfp8-row,2,16,128,nt\n");
    assert_exits(0, "JIT_GEMM_ON_MISS=quick bench weights.csv --json");
    assert_int_equal(count_rows("ok", "true"), 2);
    assert_true(row_number(0, "jitgemm_us") > 0 && row_number(0, "packed_us") > 0);
    assert_string_equal(row_text(1, "packed_us"), "null");
}

static void quantised_rows_are_recorded_bundled_and_served(void **state)
{
    (void)state;
    write_file("quantised.csv", "op,dtype,m,n,k,batch,layout,a_dtype,b_dtype,b_layout,d_layout,"
                                "zero_b_dtype,scale_b_block_k,bias\n"
                                "fp8-row,f16,5,40,70,2,nt,e5m2,,,,,,1\n"
                                "fp8-block,f32,9,200,300,,tn\n"
                                "w8a16,bf16,3,33,150,2,nn,,u8,gptq,,f32\n"
                                "w8a16,f16,3,33,150,,nn,,,interleaved_1,,,64\n"
                                "w4a16,f16,17,21,200,,nn,,u4,awq,,f16,32\n"
                                "w4a16,bf16,2,24,201,,nn,,,interleaved_1\n"
                                ",,1,37,200,2,,,i4,col,interleaved_1\n");
    assert_exits(0, "JIT_GEMM_ON_MISS=quick JIT_GEMM_RECORD=calls.csv run quantised.csv --json");
    assert_int_equal(count_rows("ok", "true"), 7);
    assert_string_equal(row_text(6, "choice"), "pack weights");
    assert_exits(0, "bundle create quantised.bundle --shapes calls.csv --target host");
    assert_exits(0, SERVING "JIT_GEMM_PRELOAD=quantised.bundle run quantised.csv --json");
    assert_int_equal(count_rows("origin", "\"preload\""), 7);
}

static void pointers_and_device_scalars_are_tuned_recorded_and_served(void **state)
{
    (void)state;
    write_file("indirect.csv", "m,n,k,batch,dtype,alpha,beta,device_alpha,device_beta,a_pointers,"
                               "c_pointers,d_pointers\n"
                               "9,16,24,3,f16,0.3,-1.7,f16,bf16,any,,any\n"
                               "9,16,24,3,f16,0,0,f16,bf16,any,,any\n"
                               "8,8,8,2,f32,2,1,,,aligned,none,aligned\n");
    assert_exits(0, "JIT_GEMM_RECORD=pointed.csv run indirect.csv --json");
    assert_int_equal(count_rows("ok", "true"), 3);
    assert_int_equal(count_rows("origin", "\"tuned\""), 2);
    assert_exits(0, "bench indirect.csv --json");
    assert_int_equal(count_rows("ok", "true"), 3);
    assert_exits(0, "shapes pointed.csv");
    assert_contains(output.out, "aligned,none,aligned");
    assert_exits(0, "bundle create indirect.bundle --no-starters --shapes pointed.csv");
    assert_exits(0, SERVING "JIT_GEMM_PRELOAD=indirect.bundle run indirect.csv --json");
    assert_int_equal(count_rows("ok", "true"), 3);
}

static void grouped_rows_are_timed_recorded_and_served(void **state)
{
    (void)state;
    write_file("grouped.csv", "op,m,n,k,groups,ragged,layout,bias\n"
                              "grouped,70,40,24,6,,nt,1\n"
                              "fp8-block,9,16,300,5,k,nt\n"
                              "grouped,16,50,8,3,n\n");
    assert_exits(0, "JIT_GEMM_ON_MISS=quick JIT_GEMM_RECORD=routed.csv run grouped.csv --json");
    assert_int_equal(count_rows("ok", "true"), 3);
    assert_int_equal(row_number(0, "groups"), 6);
    assert_exits(0, "JIT_GEMM_ON_MISS=quick bench grouped.csv --json");
    assert_int_equal(count_rows("ok", "true"), 3);
    assert_true(row_number(0, "jitgemm_us") > 0);
    assert_exits(0, "bundle create grouped.bundle --shapes routed.csv --target host");
    assert_exits(0, SERVING "JIT_GEMM_PRELOAD=grouped.bundle run grouped.csv --json");
    assert_int_equal(count_rows("origin", "\"preload\""), 3);
}

static void on_a_gpu_the_baseline_is_right_too(void **state)
{
    (void)state;
    if (run_program("JIT_GEMM_BACKEND=cuda doctor") != 0 || !strstr(output.out, "cublaslt   ok")) {
        print_message("needs a GPU and cuBLASLt\n");
        skip();
    }
    write_file("gpu.csv", "m,n,k,dtype,layout,d_layout,batch,beta,bias,bias_axis,tf32,a_offset\n"
                          "64,96,128,f32,nt,row,,,1\n"
                          "65,33,17,f32,tn,col,3,2,1,row,,1\n"
                          "64,96,128,f32,tt,row,,,,,1\n"
                          "64,96,128,f16,nn,row,2\n");
    assert_exits(0, "JIT_GEMM_BACKEND=cuda JIT_GEMM_ON_MISS=quick bench gpu.csv --json");
    assert_int_equal(count_rows("baseline_ok", "true"), 4);
    assert_true(row_number(4, "speedup") >= row_number(4, "worst"));
    assert_exits(0, "JIT_GEMM_BACKEND=cuda JIT_GEMM_ON_MISS=fail run gpu.csv");
}

static void record_shard_merge_and_serve(void **state)
{
    (void)state;
    write_file("app.csv", "m,n,k,d_offset\n1..4,8,8,1\n");
    assert_exits(1, SERVING "JIT_GEMM_RECORD=seen.csv run app.csv");

    assert_exits(0, "JIT_GEMM_CACHE_DIR=c0 JIT_GEMM_ON_MISS=fail tune seen.csv --shard 0/2 --json");
    assert_int_equal(count_rows("origin", "\"tuned\""), 2);
    assert_string_equal(output.errors, "");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=c0 tune seen.csv --shard 2/2 --json");
    assert_int_equal(count_rows("origin", "\"cache\""), 2);
    assert_exits(0, "JIT_GEMM_CACHE_DIR=c1 tune seen.csv --shard 1/2 --json");
    assert_int_equal(row_count(), 1);
    assert_exits(0, "JIT_GEMM_CACHE_DIR=c1 tune seen.csv --shard 7/8 --json");
    assert_int_equal(row_count(), 0);

    assert_exits(0, "JIT_GEMM_CACHE_DIR=c0 bundle create b0");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=c1 bundle create b1 --json");
    assert_true(row_number(0, "plans") == 1 && row_number(0, "binaries") == 1);
    assert_exits(1, "bundle verify b0 --shapes app.csv --json");
    assert_int_equal(count_rows("covered", "false"), 1);

    assert_exits(0, "bundle merge all b0 b1");
    assert_exits(0, "bundle merge b0 b1 b0");
    assert_true(same_bytes("all", "b0"));
    assert_exits(0, "bundle verify all --shapes app.csv --json");
    assert_int_equal(count_rows("covered", "true"), 3);
    assert_exits(1, "bundle verify all --shapes app.csv --target sm_90a");
    assert_exits(0, "bundle list all --json");
    assert_int_equal(count_rows("kind", "\"plan\""), 3);
    assert_int_equal(count_rows("target", "\"host\""), row_count());
    assert_exits(0, SERVING "JIT_GEMM_PRELOAD=all run app.csv --json");
    assert_int_equal(count_rows("origin", "\"preload\""), 3);

    flip_byte("b1", 500);
    assert_exits(1, "bundle verify b1 --json");
    assert_false(row_flag(0, "ok"));
    assert_exits(1, "bundle merge all b1");
    assert_true(same_bytes("all", "b0"));
}

static void other_sources_stand_for_shapes_files(void **state)
{
    (void)state;
    write_file("tuned.csv", "GemmTunableOp_Half_TN,tn_32_2_64,Default,0.01\n");
    write_file("config.json", "{\"model_type\": \"llama\", \"num_hidden_layers\": 1, "
                              "\"hidden_size\": 64, \"intermediate_size\": 64, "
                              "\"num_attention_heads\": 2, \"vocab_size\": 64}");
    assert_exits(0,
                 "shapes tuned.csv config.json one.csv --tokens 2 --tensor-parallel 2 --dtype f16");
    assert_string_equal(output.out, "m,n,k,dtype,layout\n2,32,64,f16,nt\n2,64,32,f16,nt\n"
                                    "1..2,32,64,f16,nt\n16,16,16,bf16,nn\n");
    assert_exits(1, "shapes tuned.csv --tokens 2");
    assert_contains(output.errors, "--tokens is for a model's config.json");

    assert_exits(0, "bundle create model.bundle --shapes config.json --tokens 2 --dtype f16 "
                    "--tensor-parallel 2");
    assert_exits(0, SERVING "JIT_GEMM_PRELOAD=model.bundle run tuned.csv");
}

static void a_bundle_needs_no_cache(void **state)
{
    (void)state;
    assert_exits(0, "JIT_GEMM_CACHE_DIR=none bundle create direct --shapes one.csv --json");
    assert_int_equal(row_number(0, "tuned"), 1);
    assert_exits(0, SERVING "JIT_GEMM_PRELOAD=direct run one.csv");
}

static void a_target_needs_no_gpu(void **state)
{
    (void)state;
    assert_exits(0, "JIT_GEMM_COMPILER=/absent explain bench.csv --target sm_90a --json");
    assert_int_equal(count_rows("winner", "true"), 84);
    assert_int_equal(count_rows("short_list", "false"), 0);
    assert_exits(0, "JIT_GEMM_COMPILER=/absent explain bench.csv --target sm_90a --json --all "
                    "--suite deep-k");
    assert_true(count_rows("short_list", "false") > 0);

    assert_exits(0, "JIT_GEMM_COMPILER=/absent explain bench.csv --target sm_100a --suite large");
    assert_contains(output.out, "only the tuner may choose it");

    write_file("two.csv", "m,n,k\n8..9,16,16\n");
    const char *create =
        "JIT_GEMM_BACKEND= bundle create gpu --shapes two.csv --target sm_90a --no-starters";
    if (run_program(create) == 1 && strstr(output.errors, "looked for")) {
        print_message("%s", output.errors);
        skip();
    }
    assert_int_equal(rename("gpu", "first"), 0);
    assert_exits(0, create);
    assert_true(same_bytes("gpu", "first"));
    assert_exits(0, "bundle verify gpu --shapes two.csv --target sm_90a --json");
    assert_true(row_number(0, "plans") == 2 && row_number(0, "tuned") == 0);
    assert_true(strtod(row_text(0, "driver"), NULL) >= 12);
    assert_exits(1, "bundle verify gpu --shapes two.csv --target sm_80");

    assert_exits(0,
                 "bundle create gpu --shapes two.csv --target sm_90a --target host --no-starters");
    assert_exits(0, "bundle verify gpu --shapes two.csv --target host --target sm_90a --json");
    assert_int_equal(count_rows("covered", "true"), 4);
    assert_exits(1, "bundle create gpu --shapes two.csv --target host");
    assert_contains(output.errors, "2 of its 4 plans would be lost");
}

static void cache_is_listed_verified_pruned_and_cleared(void **state)
{
    (void)state;
    assert_exits(0, "JIT_GEMM_CACHE_DIR=own cache list");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=own cache verify");
    assert_int_not_equal(access("own", F_OK), 0);
    assert_exits(0, "JIT_GEMM_CACHE_DIR=own tune one.csv");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=own cache list --json");
    assert_int_equal(count_rows("tuned", "true"), 1);
    int records = row_count();
    assert_exits(0, "JIT_GEMM_CACHE_DIR=own cache verify --json");
    assert_int_equal(row_number(0, "whole"), records);

    glob_t found;
    size_t size;
    assert_int_equal(glob("own/*/data.mdb", 0, NULL, &found), 0);
    char *data = read_file(found.gl_pathv[0], &size);
    const char *name = "jit_gemm_portable";
    for (char *at = data; (at = memmem(at, size - (size_t)(at - data), name, strlen(name))); at++)
        flip_byte(found.gl_pathv[0], at - data);
    free(data);
    globfree(&found);
    assert_exits(1, "JIT_GEMM_CACHE_DIR=own cache verify --json");
    assert_true(row_number(0, "damaged") >= 1);
    assert_exits(1, "JIT_GEMM_CACHE_DIR=own bundle create x");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=own cache prune");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=own cache verify");

    assert_exits(0, "JIT_GEMM_CACHE_DIR=own JIT_GEMM_ON_MISS=quick run one.csv");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=own cache prune --size 4K --json");
    assert_true(row_number(0, "bytes") <= 4096);
    assert_exits(0, "JIT_GEMM_CACHE_DIR=own cache clear --json");
    assert_int_equal(row_number(0, "records"), 0);
}

static void tune_shows_progress_on_a_terminal(void **state)
{
    (void)state;
    assert_int_equal(run_on_terminal("tune one.csv"), 0);
    assert_contains(output.errors, "] 0/1");
}

static void doctor_says_what_is_missing(void **state)
{
    (void)state;
    assert_exits(0, "doctor --json");
    assert_int_equal(count_rows("check", "\"product\""), 1);
    assert_exits(1, "JIT_GEMM_COMPILER=/absent doctor");
    assert_contains(output.out, "/absent");
    assert_contains(output.out, "Install g++");
    assert_exits(0, SERVING "doctor");
    assert_exits(0, "JIT_GEMM_CACHE_DIR=one.csv doctor");
    assert_contains(output.out, "Every process will tune anew");
    assert_exits(1, "JIT_GEMM_LOG=loud doctor");
    assert_contains(output.out, "JIT_GEMM_LOG");
}

static void doctor_says_how_far_each_family_has_been_tried(void **state)
{
    (void)state;
    assert_exits(0, "doctor");
    assert_contains(output.out, "mma        ok       16-bit, tf32, FP8, 8-bit, weights, groups: "
                                "run in the host's emulation");
    assert_contains(output.out, "skinny     ok       16-bit: run in");
}

/* A compiler that first edits the source with sed. */
static void write_faulty_compiler(const char *edit)
{
    char script[256];
    snprintf(script, sizeof script, "#!/bin/sh\nsed '%s' | c++ \"$@\"\n", edit);
    write_file("faulty", script);
    assert_int_equal(chmod("faulty", 0700), 0);
}

#define SELFTEST "JIT_GEMM_FAMILIES=portable doctor --selftest"

static void the_selftest_survives_what_it_finds(void **state)
{
    (void)state;
    write_faulty_compiler("s/multiply_add(shared_a/1 + &/");
    assert_exits(1, "JIT_GEMM_COMPILER=./faulty " SELFTEST);
    assert_contains(output.out, "portable   failed");
    assert_contains(output.out, "] of item 0 is ");

    write_faulty_compiler("s/multiply_add(shared_a/({ while (true) asm(\"\"); 0; }) + &/");
    assert_exits(1, "JIT_GEMM_COMPILER=./faulty JIT_GEMM_TUNE_SECONDS=0.5 " SELFTEST);
    assert_contains(output.out, "it had not finished after 3 s");
}

static void a_report_tells_of_the_card_and_not_of_its_owner(void **state)
{
    (void)state;
    write_file("jitgemm-report.jsonl", "");
    assert_exits(0, "JIT_GEMM_FAMILIES=portable JIT_GEMM_CACHE_DIR=private doctor --report");
    assert_contains(output.out, "private");
    assert_exits(1, "doctor --report");
    assert_contains(output.errors, "jitgemm-report.jsonl is already here");
    char *text = read_file("jitgemm-report.jsonl", &(size_t){0});
    assert_contains(text, "kernels were right here");
    assert_contains(text, "only portable");
    assert_null(strstr(text, "; 0 kernels"));
    assert_contains(text, "\"jitgemm_us\": ");
    assert_true(!strstr(text, "private") && !strchr(text, '/'));
    free(text);

    static const char *const faults[] = {"JIT_GEMM_COMPILER=private/c++ doctor --report",
                                         "JIT_GEMM_PRELOAD=private.bundle doctor --report"};
    for (int i = 0; i < 2; i++) {
        assert_int_equal(remove("jitgemm-report.jsonl"), 0);
        assert_exits(1, faults[i]);
        text = read_file("jitgemm-report.jsonl", &(size_t){0});
        assert_true(strstr(text, "\"failed\"") && !strstr(text, "private"));
        free(text);
    }
}

static void without_a_gpu_the_host_stands_in_unless_one_is_named(void **state)
{
    (void)state;
    assert_exits(0, "CUDA_VISIBLE_DEVICES=-1 JIT_GEMM_BACKEND= run one.csv");
    assert_contains(output.errors, "using the host backend");
    assert_exits(1, "CUDA_VISIBLE_DEVICES=-1 JIT_GEMM_BACKEND=cuda run one.csv");
    assert_exits(1, "CUDA_VISIBLE_DEVICES=-1 JIT_GEMM_BACKEND=cuda doctor");
    assert_contains(output.out, "driver     failed");
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "Usage: %s JITGEMM BENCH_SHAPES\n", argv[0]);
        return 2;
    }
    size_t size;
    char *bench_shapes = read_file(argv[2], &size);
    user_begin(argv[1]);
    write_file("bench.csv", bench_shapes);
    write_file("one.csv", "m,n,k\n16,16,16\n");
    free(bench_shapes);

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(misuse_exits_with_2),
        cmocka_unit_test(failures_exit_with_1),
        cmocka_unit_test(run_tunes_once_and_then_hits),
        cmocka_unit_test(both_checks_pass_every_kind_of_row),
        cmocka_unit_test(both_checks_and_bench_see_a_wrong_result),
        cmocka_unit_test(explain_names_the_winner),
        cmocka_unit_test(bench_times_rows_and_sums_up_suites),
        cmocka_unit_test(bench_times_weights_packed_too),
        cmocka_unit_test(quantised_rows_are_recorded_bundled_and_served),
        cmocka_unit_test(pointers_and_device_scalars_are_tuned_recorded_and_served),
        cmocka_unit_test(grouped_rows_are_timed_recorded_and_served),
        cmocka_unit_test(on_a_gpu_the_baseline_is_right_too),
        cmocka_unit_test(record_shard_merge_and_serve),
        cmocka_unit_test(other_sources_stand_for_shapes_files),
        cmocka_unit_test(a_bundle_needs_no_cache),
        cmocka_unit_test(a_target_needs_no_gpu),
        cmocka_unit_test(cache_is_listed_verified_pruned_and_cleared),
        cmocka_unit_test(tune_shows_progress_on_a_terminal),
        cmocka_unit_test(doctor_says_what_is_missing),
        cmocka_unit_test(doctor_says_how_far_each_family_has_been_tried),
        cmocka_unit_test(the_selftest_survives_what_it_finds),
        cmocka_unit_test(a_report_tells_of_the_card_and_not_of_its_owner),
        cmocka_unit_test(without_a_gpu_the_host_stands_in_unless_one_is_named),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    user_end();
    return failures;
}
