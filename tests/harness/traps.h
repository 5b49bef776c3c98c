/* Values for FP8 products, each of which shows one mistake that others would hide. */
#ifndef TESTS_HARNESS_TRAPS_H
#define TESTS_HARNESS_TRAPS_H

#include "tests/harness/product.h"

/* The first 128 products add up to 2^11, and each of the others is 2^-8, which tensor cores lose
 * unless their sum is moved out in time. */
extern const struct values large_then_small;

/* No 16-bit type holds these scales. */
extern const struct values awkward_scales;

#endif
