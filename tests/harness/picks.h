/* Choosing which of the many thousands of legal candidates to force. */
#ifndef TESTS_HARNESS_PICKS_H
#define TESTS_HARNESS_PICKS_H

#include "jit/run/compile.h"
#include "jit/run/program.h"
#include "tests/harness/classes.h"

/* For options.compiler: the NVRTC 13 that `./dev test` names, or else whichever is installed. */
const char *nvrtc_for_every_target(void);

/* The device that a target names. Skips the test if no compiler here serves it. */
struct device_info device_with_compiler(jit_gemm_context *context, const char *target);

/* Candidates are listed at these sizes, each of which brings out other tilings. */
extern const struct sizes nominal_sizes[];
extern const int nominal_size_count;

struct pick {
    int class, nominal;
    struct candidate candidate;
};

struct picks {
    struct pick *items; /* from malloc; in order of class, then nominal size */
    int count;
};

/* A seeded sample of at most `count`, as varied as that allows. JIT_GEMM_SWEEP_* change it, as
 * docs/testing.md says. */
struct picks picks_choose(const struct device_info *device, int count);

/* Keeps those whose text matches the regular expression in a variable, if it is set. */
void picks_narrow(struct picks *picks, const char *variable);

struct problem class_problem(const struct problem_class *class, struct sizes sizes);

/* Compiles on every core. A failure is left in that build's status. */
void picks_compile(jit_gemm_context *context, const struct device_info *device,
                   const struct pick *picks, int count, struct build *builds);

struct pick_text {
    char text[CANDIDATE_NAME_SIZE + 112];
};

struct pick_text pick_text(const struct pick *pick);

/* Of the class's weights, sorted along K. */
struct problem class_conversion(const char *class, enum conversion conversion);

#endif
