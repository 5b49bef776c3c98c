/* The vendor's product, for comparison: cuBLASLt or hipBLASLt, loaded at run time. */
#ifndef TOOLS_BENCH_BASELINE_H
#define TOOLS_BENCH_BASELINE_H

#include "jit/backends/backend.h"
#include "tools/bench/cublaslt_api.h"

enum { BASELINE_ALGORITHMS = 8 };

/* The library that a backend is compared with. */
struct vendor {
    const struct backend *backend;
    const char *name, *topic; /* as its makers spell it, and as the doctor does */
    bool takes_fnuz;
    jit_gemm_status (*load)(struct lt_functions *lt); /* it is never unloaded */
};

/* NULL if the backend has none. */
const struct vendor *vendor_of(const struct backend *backend);

struct baseline {
    const struct vendor *vendor;
    struct lt_functions lt;
    void *handle, *workspace;
};

/* With a device of the vendor's backend current. Close it even if opening fails. */
jit_gemm_status baseline_open(struct baseline *baseline, const struct vendor *vendor);
void baseline_close(struct baseline *baseline);

/* What the vendor is given in place of a product: integer weights unquantised, in A's type, and
 * block scales in the order that it wants. Pointers count only for their alignment. */
jit_gemm_args baseline_shape(const jit_gemm_args *shape);

/* One product's descriptors, and the first results of the heuristic. */
struct baseline_product {
    const struct baseline *baseline;
    void *operation, *preference, *layouts[4];
    int algorithm_count;
    struct lt_heuristic algorithms[BASELINE_ALGORITHMS];
};

/* JIT_GEMM_UNSUPPORTED where the vendor has no such product. Free it even if this fails. */
jit_gemm_status baseline_describe(const struct baseline *baseline, const jit_gemm_args *args,
                                  struct baseline_product *product);
void baseline_product_free(struct baseline_product *product);

/* `args` may differ from those described in their stream, and in pointers of the same alignment. */
jit_gemm_status baseline_launch(const struct baseline_product *product, int algorithm,
                                const jit_gemm_args *args);

#endif
