/* From the arrays of a layer of experts to the library's arguments. Each product is a request,
 * whose b has a matrix for each expert. */
#ifndef NATIVE_LAYER_H
#define NATIVE_LAYER_H

#include "describe.h"

enum { LAYER_CHOSEN, LAYER_WEIGHTS, LAYER_RESULT, LAYER_WORKSPACE, LAYER_ARRAYS };

struct layer_request {
    PyObject *hidden, *down, *down_keywords; /* the second request's */
    PyObject *arrays[LAYER_ARRAYS];          /* borrowed; all are PyTorch's, and contiguous */
    struct tensor tensors[LAYER_ARRAYS];
    struct description products[2];
    jit_gemm_layer args;
};

bool layer_describe_up(struct request *request, struct layer_request *layer);

/* Also describes the rest of the layer, but for its workspace. */
bool layer_describe_down(struct request *request, struct layer_request *layer);

/* Takes one of `arrays`, which must be on the request's device. */
bool layer_read_array(const struct request *request, struct layer_request *layer, int which);

void layer_close(struct layer_request *layer);

#endif
