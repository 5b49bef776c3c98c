/* The ways to compute a problem, ranked by the cost model. */
#ifndef JIT_KERNELS_LISTING_H
#define JIT_KERNELS_LISTING_H

#include "jit/kernels/candidate.h"

struct candidates {
    struct candidate *items; /* from malloc; cheapest estimate first */
    int count;
};

/* The problem at the sizes for which its candidates are proposed and estimated. */
struct problem problem_as_weighed(const struct problem *problem);

/* Every legal candidate of the given families; for ALL_FAMILIES, of those that the tuner may
 * choose. JIT_GEMM_UNSUPPORTED if there is none. */
jit_gemm_status candidates_list(const struct problem *problem, const struct device_info *device,
                                unsigned family_set, struct candidates *candidates);

/* Which families may offer candidates. */
struct admission {
    unsigned named;       /* or ALL_FAMILIES, to go by their standing */
    bool will_be_checked; /* on the device, before the choice is made */
    unsigned barred;      /* those that have failed at this problem */
};

jit_gemm_status candidates_admit(const struct problem *problem, const struct device_info *device,
                                 const struct admission *admission, struct candidates *candidates);

/* Moves those worth timing to the front, in order, and returns their number. */
int candidates_shortlist(struct candidates *candidates, int most);

/* Where no costs have been measured, a guess alone must not take 16 bits off the matrix cores. */
bool shuns_scalar_kernels(const struct problem *problem, const struct device_info *device);

#endif
