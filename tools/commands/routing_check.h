/* Runs the plan of a problem that routes on a small layer, and judges it on the host. */
#ifndef TOOLS_COMMANDS_ROUTING_CHECK_H
#define TOOLS_COMMANDS_ROUTING_CHECK_H

#include "jit/problem/problem.h"
#include "jit/tune/verdict.h"
#include "tools/rig.h"

jit_gemm_status routing_check(const struct rig *rig, const struct problem *problem,
                              struct verdict *verdict);

#endif
