#include "layer.h"

#include "pytorch.h"

static bool describe_product(struct request *request, struct description *description)
{
    struct product product;
    if (!product_read(request, &product) || !product_describe(&product, description))
        return false;
    description->args.m = product.views[A].rows; /* unfolded, if the experts share a matrix */
    description->args.batch = product.args.batch;
    return true;
}

bool layer_describe_up(struct request *request, struct layer_request *layer)
{
    return describe_product(request, &layer->products[0]);
}

bool layer_read_array(const struct request *request, struct layer_request *layer, int which)
{
    static const struct role roles[LAYER_ARRAYS] = {
        {"chosen", DTYPE_WIDE_INTEGER, false},
        {"weights", DTYPE_FLOAT, false},
        {"the result", DTYPE_FLOAT, true},
        {"the workspace", DTYPE_INTEGER, true},
    };
    struct tensor *tensor = &layer->tensors[which];
    if (!tensor_read(&roles[which], layer->arrays[which], request->library.exchange,
                     request->args.stream, tensor) ||
        !pytorch_check_storage(layer->arrays[which], tensor))
        return false;
    if (tensor->device.type != request->device.type || tensor->device.id != request->device.id)
        return INVALID("%s is not on the device of x", tensor->name);
    return tensor_is_packed(tensor) || INVALID("%s must be contiguous", tensor->name);
}

static bool is_matrix_of(const struct tensor *tensor, int64_t rows, int64_t columns)
{
    const struct shape *shape = &tensor->shape;
    return shape->rank == 2 && shape->sizes[0] == rows && shape->sizes[1] == columns;
}

static bool shapes_agree(const struct layer_request *layer)
{
    const struct tensor *tensors = layer->tensors;
    const jit_gemm_args *down = &layer->products[1].args;
    const int64_t tokens = layer->products[0].args.m, top = tensors[LAYER_CHOSEN].shape.sizes[1];
    return is_matrix_of(&tensors[LAYER_CHOSEN], tokens, top) &&
           is_matrix_of(&tensors[LAYER_WEIGHTS], tokens, top) &&
           is_matrix_of(&tensors[LAYER_RESULT], tokens, down->n) &&
           tensors[LAYER_RESULT].dtype == down->d.dtype;
}

bool layer_describe_down(struct request *request, struct layer_request *layer)
{
    const struct tensor *chosen = &layer->tensors[LAYER_CHOSEN];
    const struct tensor *weights = &layer->tensors[LAYER_WEIGHTS];
    if (!describe_product(request, &layer->products[1]))
        return false;
    for (int i = 0; i < LAYER_WORKSPACE; i++)
        if (!layer_read_array(request, layer, i))
            return false;
    if (!shapes_agree(layer))
        return INVALID("x must be [T, K], down must give K columns, and chosen and weights must "
                       "be [T, top]");
    layer->products[1].args.d.data = layer->tensors[LAYER_RESULT].data;
    layer->args = jit_gemm_layer_init(chosen->shape.sizes[0], chosen->shape.sizes[1],
                                      &layer->products[0].args, &layer->products[1].args);
    layer->args.chosen = chosen->data;
    layer->args.chosen_dtype = chosen->dtype;
    layer->args.weights = weights->data;
    layer->args.weights_dtype = weights->dtype;
    layer->args.expected = request->args.groups.expected;
    layer->args.stream = request->args.stream;
    return true;
}

void layer_close(struct layer_request *layer)
{
    for (int i = 0; i < LAYER_ARRAYS; i++)
        Py_XDECREF(layer->tensors[i].owner);
}
