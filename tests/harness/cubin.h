/* Reading the machine code of a binary for an NVIDIA card. */
#ifndef TESTS_HARNESS_CUBIN_H
#define TESTS_HARNESS_CUBIN_H

#include "jit/run/program.h"

int count_in_cubin(const struct binary *binary, unsigned opcode);

/* Only those that have these bits in their last byte, where the flags for reuse are. */
int count_with_top_bits(const struct binary *binary, unsigned opcode, uint8_t bits);

/* Does some `later` follow an `earlier`, in the order of the code, and is there always a proxy
 * fence between them? */
bool is_fenced_in_cubin(const struct binary *binary, unsigned earlier, unsigned later);

#endif
