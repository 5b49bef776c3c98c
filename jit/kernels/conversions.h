/* The kernels of templates/weights/, which quantise weights and dequantise them. */
#ifndef JIT_KERNELS_CONVERSIONS_H
#define JIT_KERNELS_CONVERSIONS_H

#include "jit/kernels/source.h"
#include "jit/problem/conversion.h"
#include "templates/weights/passes.cuh"

enum { CONVERSION_THREADS = 128 };

void conversion_source(enum conversion conversion, const struct problem *problem,
                       const struct target *target, struct source *source);

/* How many threads a pass has work for. Dequantising has only the last. */
int64_t conversion_tasks(enum conversion conversion, const struct call *call, enum pass pass);

#endif
