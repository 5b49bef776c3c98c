#include "tests/harness/traps.h"

static double large_then_small_at(const struct position *at, uint64_t *seed)
{
    if (at->role > ROLE_B)
        return (double)random_between(seed, 1, 2);
    return (at->role == ROLE_A ? at->column : at->row) < 128 ? 4 : 0.0625;
}

const struct values large_then_small = {large_then_small_at, .exact = true};

static double awkward_scale_at(const struct position *at, uint64_t *seed)
{
    static const double scales[] = {0.3, 1.7, 0.9, 1.1};
    return at->role > ROLE_B ? scales[random_between(seed, 0, 3)] : small_integers.at(at, seed);
}

const struct values awkward_scales = {awkward_scale_at, .nan_after = true, .short_products = true};
