/* A stand-in for hipBLASLt, with the numbers and sizes of its header and none of the program's
 * declarations. It multiplies only f32, on the CPU, and refuses an attribute that it lacks. */
#ifndef TESTS_BACKENDS_HIP_HIPBLASLT_DOUBLE_H
#define TESTS_BACKENDS_HIP_HIPBLASLT_DOUBLE_H

#include <stdint.h>

/* A layout, an operation or a preference. An operation's type is that of its arithmetic. */
struct hipblaslt_descriptor {
    int type;
    int64_t rows, columns, ld;
    int64_t attributes[33];
};

/* Its heuristic has three results, of which the second has failed. */
enum { HIPBLASLT_DOUBLE_VERSION = 100200, HIPBLASLT_DOUBLE_ALGORITHMS = 2 };

#endif
