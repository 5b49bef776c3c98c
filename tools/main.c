/* The jitgemm program: parses the command line, reads the shapes, and runs one command. */
#include "jit/base/util.h"
#include "tools/commands/command.h"
#include "tools/shapes/cells.h"
#include "tools/shapes/models/formats.h"

#include <argp.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

static const struct command *const commands[] = {
    &run_command,          &warm_command,          &tune_command,          &bench_command,
    &explain_command,      &bundle_create_command, &bundle_merge_command,  &bundle_drop_command,
    &bundle_list_command,  &bundle_diff_command,   &bundle_verify_command, &cache_list_command,
    &cache_verify_command, &cache_prune_command,   &cache_clear_command,   &shapes_command,
    &doctor_command,       &exec_command,
};

/* An option's key numbers its bit, from past the characters so that argp gives it no short form. */
enum { FIRST_KEY = 256, KEY_COUNT = 31 };
#define KEY_OF(bit) (FIRST_KEY + __builtin_ctz(bit))
#define BIT_OF(key) (1 << ((key)-FIRST_KEY))
#define OPTION(name, bit, argument, text)       \
    {                                           \
        name, KEY_OF(bit), argument, 0, text, 0 \
    }

static const struct argp_option all_options[] = {
    OPTION("json", OPTION_JSON, NULL, "Print one JSON object a line"),
    OPTION("suite", OPTION_SUITE, "S", "Only the rows of these suites; repeat it, or use commas"),
    OPTION("shapes", OPTION_SHAPES, "SHAPES", "The problems of this shapes file; may be repeated"),
    OPTION("target", OPTION_TARGET, "T",
           "For a target such as sm_90a, with no GPU; may be repeated"),
    OPTION("shard", OPTION_SHARD, "I/N", "Only part I of N; count from 0 or from 1"),
    OPTION("source", OPTION_SOURCE, NULL, "Print the source of the winner's kernels"),
    OPTION("all", OPTION_ALL, NULL, "List every candidate, not just the short list"),
    OPTION("match", OPTION_MATCH, "TEXT", "Only the candidates whose name contains TEXT"),
    OPTION("time", OPTION_TIME, "N",
           "Check and time afresh the N best estimates, the best of each kind, and the short list"),
    OPTION("constant-b", OPTION_CONSTANT_B, NULL, "Also time with JIT_GEMM_CONSTANT_B"),
    OPTION("quick", OPTION_QUICK, NULL, "Also time the pick of the quick policy"),
    OPTION("starters", OPTION_STARTERS, NULL, "Also time the starter that would serve"),
    OPTION("no-starters", OPTION_NO_STARTERS, NULL,
           "Leave out the starters, which `fail` never takes"),
    OPTION("allow-starters", OPTION_ALLOW_STARTERS, NULL,
           "Pass a problem that is left to a starter, as `nearest` would serve it"),
    OPTION("driver", OPTION_DRIVER, "VERSION",
           "Fail if NVIDIA's driver of this version, such as 535, is too old"),
    OPTION("release", OPTION_RELEASE, "VERSION",
           "The plans of this release, such as 0.1.0; may be repeated"),
    OPTION("size", OPTION_SIZE, "BYTES", "Keep at most this much, such as 200M, not the cap"),
    OPTION("selftest", OPTION_SELFTEST, NULL, "Also check each family of kernels on this device"),
    OPTION("force", OPTION_FORCE, NULL, "Replace OUT even if some of its plans are lost"),
    OPTION("tokens", OPTION_TOKENS, "RANGE",
           "For a model's config: tokens in a step, as in 1..8192"),
    OPTION("tensor-parallel", OPTION_TENSOR_PARALLEL, "N", "For a model's config: one rank of N"),
    OPTION("dtype", OPTION_DTYPE, "TYPE", "For a model's config: bf16, f16 or f32, not its own"),
    OPTION(
        "quantise", OPTION_QUANTISE, "KIND",
        "For a model's config: a format of swap_linear's, such as nvfp4, or with a group, int4-64"),
    OPTION("report", OPTION_REPORT, NULL,
           "For exec, print at exit what was served; for doctor, write a file about this card"),
    OPTION("deterministic", OPTION_DETERMINISTIC, NULL,
           "Serve only preloaded plans, so that no problem changes kernels"),
};

struct parsing {
    const struct command *command;
    struct request request;
};

/* Exits. */
__attribute__((format(printf, 2, 3))) static void usage_error(struct argp_state *state,
                                                              const char *format, ...)
{
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    argp_error(state, "%s", printable(message).text);
}

/* Reads a count that is followed by `end`, and returns what comes after that, or NULL. */
static const char *take_count(const char *text, char end, int *count)
{
    char *after;
    long value = strtol(text, &after, 10);
    *count = (int)clamp64(value, 0, INT_MAX);
    return after != text && *after == end && *count == value ? after + 1 : NULL;
}

static bool parse_shard(const char *text, struct request *request)
{
    text = take_count(text, '/', &request->shard);
    if (!text || !take_count(text, '\0', &request->shard_count) || request->shard_count < 1 ||
        request->shard > request->shard_count)
        return false;
    request->shard %= request->shard_count;
    return true;
}

static void add_suites(struct argp_state *state, struct request *request, const char *suites)
{
    char *earlier = request->suites;
    if (asprintf(&request->suites, "%s%s%s", earlier ? earlier : "", earlier ? "," : "", suites) <
        0)
        argp_failure(state, EXIT_FAILURE, ENOMEM, "--suite");
    free(earlier);
}

static void add_value(struct argp_state *state, struct values *values, const char *value)
{
    if (value && values_have(values, value))
        return;
    if (!values->items && !(values->items = calloc((size_t)state->argc, sizeof *values->items)))
        argp_failure(state, EXIT_FAILURE, ENOMEM, "cannot read the options");
    else
        values->items[values->count++] = value;
}

static const struct argp_option *option_with_bit(int option)
{
    int i = 0;
    while (all_options[i].key != KEY_OF(option))
        i++;
    return &all_options[i];
}

static jit_gemm_status parse_model_option(int option, struct cell cell, struct model_options *model)
{
    if (option == OPTION_TENSOR_PARALLEL)
        return cell_integer(cell, 1, INT32_MAX, &model->ranks);
    if (option == OPTION_DTYPE)
        return cell_float_dtype(cell, &model->dtype);
    if (option == OPTION_TOKENS) {
        TRY(cell_range(cell, INT32_MAX, &model->tokens.first, &model->tokens.last));
        return model->tokens.first ? JIT_GEMM_OK : COMMAND_FAILED("--tokens must start from 1 up");
    }
    int64_t kind;
    TRY(cell_word(cell, swap_names, &kind));
    model->quantise = swap_names[kind];
    return JIT_GEMM_OK;
}

static void take_option(struct argp_state *state, struct request *request, int option, char *value)
{
    const unsigned adding_up = OPTION_SUITE | OPTION_SHAPES | OPTION_TARGET | OPTION_RELEASE;
    const struct argp_option *known = option_with_bit(option);
    if (known->arg && request->given & (unsigned)option & ~adding_up)
        usage_error(state, "--%s may be given only once", known->name);
    struct device_info info;
    request->given |= (unsigned)option;
    char name[32];
    snprintf(name, sizeof name, "--%s", known->name);
    if (option & OPTIONS_OF_MODELS &&
        parse_model_option(option, (struct cell){name, value}, &request->model) != JIT_GEMM_OK)
        usage_error(state, "%s", jit_gemm_last_error());
    switch (option) {
    case OPTION_SUITE: add_suites(state, request, value); break;
    case OPTION_SHAPES: add_value(state, &request->shapes_paths, value); break;
    case OPTION_RELEASE: add_value(state, &request->releases, value); break;
    case OPTION_DRIVER:
        if (!take_count(value, strchr(value, '.') ? '.' : '\0', &request->driver) ||
            request->driver < 100 || request->driver > 999)
            usage_error(state,
                        "--driver is \"%s\", but must be the version of NVIDIA's driver, such as "
                        "535 or 535.104.05",
                        value);
        break;
    case OPTION_MATCH: request->match = value; break;
    case OPTION_TARGET:
        if (strchr(value, ','))
            usage_error(state, "--target takes one target: repeat it for each of \"%s\"", value);
        if (target_device(value, &info) != JIT_GEMM_OK)
            usage_error(state, "%s", jit_gemm_last_error());
        add_value(state, &request->targets, value);
        break;
    case OPTION_SHARD:
        if (!parse_shard(value, request))
            usage_error(state, "--shard is \"%s\", but must be I/N, with I from 0 to N", value);
        break;
    case OPTION_TIME:
        if (!take_count(value, '\0', &request->time_count))
            usage_error(state, "--time is \"%s\", but must be a count", value);
        break;
    case OPTION_SIZE:
        if (!parse_bytes(value, &request->size))
            usage_error(state, "--size is \"%s\", but must be bytes, such as 200M", value);
        break;
    default: break;
    }
}

static void check_request(struct argp_state *state, const struct command *command,
                          struct request *request)
{
    if (request->operand_count < command->least_operands)
        usage_error(state, "needs %s", command->operands);
    if (request->operand_count > command->most_operands)
        usage_error(state, "unexpected argument \"%s\"%s",
                    request->operands[command->most_operands],
                    command->options & OPTION_SHAPES ? ": shapes follow --shapes" : "");
    for (int i = 0; command->operand_is_shapes && i < request->operand_count; i++)
        add_value(state, &request->shapes_paths, request->operands[i]);
    if (!request->targets.count)
        add_value(state, &request->targets, NULL);
    const unsigned needing_shapes = request->given & (OPTION_SUITE | command->options_for_shapes);
    if (!request->shapes_paths.count && needing_shapes)
        usage_error(state, "--%s needs --shapes", option_with_bit((int)needing_shapes)->name);
    const char *misuse = command->misuse ? command->misuse(request) : NULL;
    if (misuse)
        usage_error(state, "%s", misuse);
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct parsing *parsing = state->input;
    struct request *request = &parsing->request;
    if (key == ARGP_KEY_ARGS) {
        request->operands = state->argv + state->next;
        request->operand_count = state->argc - state->next;
    } else if (key == ARGP_KEY_END) {
        check_request(state, parsing->command, request);
    } else if (key >= FIRST_KEY && key < FIRST_KEY + KEY_COUNT) {
        take_option(state, request, BIT_OF(key), value);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static bool is_option_with_value(const char *word, const struct argp_option *options)
{
    const size_t length = strcspn(word, "=");
    for (; options->name; options++)
        if (options->arg && length == strlen(options->name) + 2 && strncmp(word, "--", 2) == 0 &&
            strncmp(word + 2, options->name, length - 2) == 0)
            return true;
    return false;
}

/* getopt would print such a word as it is. */
static void refuse_unprintable_options(char **words, const struct argp_option *options)
{
    for (; *words && strcmp(*words, "--") != 0; words++) {
        if (**words == '-' && strcmp(printable(*words).text, *words) != 0 &&
            !is_option_with_value(*words, options)) {
            notice("unrecognized option '%s'", *words);
            exit(EXIT_USAGE);
        }
    }
}

/* argv[0] is the last word of the command's name. Exits on a usage error. */
static struct request parse_request(const struct command *command, int argc, char **argv)
{
    const bool takes_shapes = command->operand_is_shapes || command->options & OPTION_SHAPES;
    const unsigned offered =
        command->options | OPTION_JSON | (takes_shapes ? OPTIONS_OF_MODELS : 0);
    struct argp_option options[COUNT_OF(all_options) + 1] = {{0}};
    for (int i = 0, count = 0; i < COUNT_OF(all_options); i++)
        if (BIT_OF(all_options[i].key) & offered)
            options[count++] = all_options[i];

    static char name[64];
    snprintf(name, sizeof name, "jitgemm %s", command->name);
    argv[0] = name;
    struct parsing parsing = {.command = command, .request = {.shard_count = 1}};
    struct argp argp = {options, parse_option, command->operands, command->summary, 0, 0, 0};
    argp_err_exit_status = EXIT_USAGE;
    refuse_unprintable_options(argv, options);
    const unsigned flags = command->operands_end_options ? ARGP_IN_ORDER : 0;
    if (argp_parse(&argp, argc, argv, flags, NULL, &parsing) != 0)
        exit(EXIT_FAILURE);
    return parsing.request;
}

/* How many of the words make up the command's name: 0 if they name another. */
static int words_in_name(const struct command *command, int count, char **words)
{
    const char *name = command->name;
    for (int i = 0; i < count; i++) {
        size_t length = strcspn(name, " ");
        if (strlen(words[i]) != length || strncmp(words[i], name, length) != 0)
            break;
        if (!name[length])
            return i + 1;
        name += length + 1;
    }
    return 0;
}

static int print_commands(FILE *out, int exit_code)
{
    fprintf(out, "Usage: jitgemm COMMAND [OPTION...]\n\n");
    for (int i = 0; i < COUNT_OF(commands); i++) {
        const struct command *command = commands[i];
        fprintf(out, "  %s %-*s %s\n", command->name, 22 - (int)strlen(command->name),
                command->operands ? command->operands : "", command->summary);
    }
    fprintf(out, "\n`jitgemm COMMAND --help` lists a command's options.\n");
    return exit_code;
}

static void warn_of_shapes(const char *message, void *user)
{
    (void)user;
    notice("warning: %s", message);
}

static int run(const struct command *command, struct request request)
{
    jit_gemm_status status = JIT_GEMM_OK;
    struct shapes_options options = {
        .suites = request.suites, .warn = warn_of_shapes, .model = request.model};
    if (request.shapes_paths.count)
        status = shapes_read_all(request.shapes_paths.items, request.shapes_paths.count, options,
                                 &request.shapes);
    const int unused = request.shapes.model_count ? 0 : (int)request.given & OPTIONS_OF_MODELS;
    if (status == JIT_GEMM_OK && unused)
        status = COMMAND_FAILED("--%s is for a model's config.json, but none was given",
                                option_with_bit(unused)->name);
    if (status == JIT_GEMM_OK)
        status = command->run(&request);
    shapes_free(&request.shapes);
    free(request.suites);
    free(request.shapes_paths.items);
    free(request.targets.items);
    free(request.releases.items);

    if ((fflush(stdout) != 0 || ferror(stdout)) && status == JIT_GEMM_OK)
        status = COMMAND_FAILED("cannot write to standard output");
    if (status == JIT_GEMM_OK)
        return EXIT_SUCCESS;
    notice("%s", jit_gemm_last_error());
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ,
           SIG_IGN); /* so that a bundle past `ulimit -f` is an error, and leaves nothing */
    for (int i = 0; i < COUNT_OF(commands); i++) {
        int words = words_in_name(commands[i], argc - 1, argv + 1);
        if (words)
            return run(commands[i], parse_request(commands[i], argc - words, argv + words));
    }
    if (argc < 2)
        return print_commands(stderr, EXIT_USAGE);
    const char *last = argv[argc - 1];
    if (strcmp(last, "--help") == 0 || strcmp(last, "-h") == 0 || strcmp(last, "help") == 0)
        return print_commands(stdout, EXIT_SUCCESS);
    if (strcmp(argv[1], "--version") == 0)
        return printf("jitgemm %s\n", jit_gemm_version()) < 0;
    notice("\"%s%s%s\" is not a command", argv[1], argc > 2 ? " " : "", argc > 2 ? argv[2] : "");
    return print_commands(stderr, EXIT_USAGE);
}
