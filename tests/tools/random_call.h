/* Valid calls of every kind, at small sizes. */
#ifndef TESTS_TOOLS_RANDOM_CALL_H
#define TESTS_TOOLS_RANDOM_CALL_H

#include <jitgemm.h>

/* It draws on lrand48. */
jit_gemm_args random_call(void);

#endif
