/* From a request's shapes and strides to the library's arguments. */
#ifndef NATIVE_DESCRIBE_H
#define NATIVE_DESCRIBE_H

#include "operands.h"

/* Every operand but the offsets is seen as a batch of matrices. */
#define VIEW_COUNT OFFSETS

/* How many of B's elements each of the array's holds, along K and along N. */
struct density {
    int k, n;
};

/* A request's operands, broadcast to one batch. */
struct product {
    jit_gemm_args args; /* all but the sizes and the operands */
    struct view views[VIEW_COUNT];
    struct density density;
    int64_t group;       /* as in the request */
    struct shape result; /* as Python sees it, before any epilogue */
    struct shape out;    /* and after */
    bool has_out;
    struct named_operands named;
};

struct description {
    jit_gemm_args args; /* without an `out`, D is packed and has no data */
    jit_gemm_operand operands[EPILOGUE_MAX_OPERANDS];
    /* C is described as a packed copy of itself in the result's shape, which a launch must make. */
    bool repeats_c;
};

/* Gives the request's vectors their second axis. */
bool product_read(struct request *request, struct product *product);

bool product_describe(const struct product *product, struct description *description);

/* For jit_gemm_pack. It also checks the scales and zero points. `batch` is B's. */
bool describe_weights(const struct request *request, jit_gemm_args *args, struct shape *batch,
                      struct density *density);

/* For jit_gemm_quantise and jit_gemm_dequantise. The plain weights are the request's A or OUT. */
bool describe_conversion(const struct request *request, enum argument operand, jit_gemm_args *args,
                         jit_gemm_matrix *plain);

#endif
