/* Awkward indices for a product to gather and scatter by. Some entries lie outside their matrix. */
#ifndef TESTS_HARNESS_INDICES_H
#define TESTS_HARNESS_INDICES_H

#include <jitgemm.h>
#include <stdbool.h>

/* M entries on the host, or NULL if the index is absent. Unless they `repeat`, no row is named
 * twice. */
int32_t *index_entries(const jit_gemm_index *index, int64_t m, bool repeat, uint64_t seed);

/* The matrix's row for a row of the product, or -1 for none. */
int64_t index_row(const jit_gemm_index *index, const int32_t *entries, int64_t row);

#endif
