#include "tensor.h"

#include <inttypes.h>
#include <stdio.h>

static PyObject *exchange_attribute;

bool tensors_start(void)
{
    return (exchange_attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__"));
}

/* PyTorch's __dlpack__ alone takes longer than a launch. Its table of C functions does not. */
static const struct dl_exchange *exchange_of(PyObject *array)
{
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(array), exchange_attribute);
    const struct dl_exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    if (!exchange)
        PyErr_Clear();
    return exchange && exchange->major == DL_MAJOR_VERSION && exchange->describe ? exchange : NULL;
}

bool tensor_stream(PyObject *array, void **stream)
{
    const struct dl_exchange *exchange = exchange_of(array);
    if (exchange) {
        struct dl_tensor dl;
        return exchange->describe(array, &dl) == 0 &&
               (dl.device.type == DL_CPU ||
                exchange->current_stream(dl.device.type, dl.device.id, stream) == 0);
    }
    PyObject *number = PyObject_CallFunctionObjArgs(hooks.current_stream, array, NULL);
    *stream = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

static bool read_dtype(const struct dl_tensor *dl, struct tensor *tensor)
{
    static const struct {
        int code, bits;
        jit_gemm_dtype dtype;
    } types[] = {
        {DL_BFLOAT, 16, JIT_GEMM_BF16},
        {DL_FLOAT, 16, JIT_GEMM_F16},
        {DL_FLOAT, 32, JIT_GEMM_F32},
        {DL_E4M3FN, 8, JIT_GEMM_F8_E4M3},
        {DL_E5M2, 8, JIT_GEMM_F8_E5M2},
        {DL_INT, 8, JIT_GEMM_I8},
        {DL_UINT, 8, JIT_GEMM_U8},
        {DL_INT, 32, JIT_GEMM_NONE},
        {DL_UINT, 32, JIT_GEMM_NONE},
        {DL_E4M3FNUZ, 8, JIT_GEMM_F8_E4M3_FNUZ},
        {DL_E5M2FNUZ, 8, JIT_GEMM_F8_E5M2_FNUZ},
    };
    for (int i = 0; i < COUNT_OF(types); i++)
        if (dl->code == types[i].code && dl->bits == types[i].bits && dl->lanes == 1) {
            tensor->dtype = types[i].dtype;
            return true;
        }
    const char *wanted = strcmp(tensor->name, "offsets") == 0
                             ? "int32"
                             : "float32, float16, bfloat16, float8_e4m3fn, float8_e5m2, their fnuz "
                               "kinds, int8, uint8 or int32";
    return INVALID("%s has %d-bit elements of DLPack's type %d: it must be %s", tensor->name,
                   dl->bits, dl->code, wanted);
}

static bool read_description(const struct dl_tensor *dl, struct tensor *tensor)
{
    if (dl->rank > MAX_RANK)
        return INVALID("%s has %d axes: it may have at most %d", tensor->name, dl->rank, MAX_RANK);
    tensor->data = (void *)((uintptr_t)dl->data + dl->byte_offset);
    tensor->device = dl->device;
    if (dl->device.type == DL_CUDA_MANAGED)
        tensor->device.type = DL_CUDA;
    tensor->shape.rank = dl->rank;
    int64_t packed = 1;
    for (int i = dl->rank - 1; i >= 0; i--) {
        tensor->shape.sizes[i] = dl->shape[i];
        tensor->strides[i] = dl->strides ? dl->strides[i] : packed;
        packed *= dl->shape[i];
    }
    return read_dtype(dl, tensor);
}

/* The capsule is only borrowed from, so it frees what it holds when it is released. */
static bool read_capsule(struct tensor *tensor)
{
    if (PyCapsule_IsValid(tensor->capsule, "dltensor"))
        return read_description(PyCapsule_GetPointer(tensor->capsule, "dltensor"), tensor);
    const struct dl_versioned_tensor *held =
        PyCapsule_GetPointer(tensor->capsule, "dltensor_versioned");
    if (!held)
        return false;
    if (held->major != DL_MAJOR_VERSION)
        return INVALID("%s comes in DLPack %u, and not in 1", tensor->name, held->major);
    tensor->read_only = held->flags & DL_READ_ONLY;
    return read_description(&held->tensor, tensor);
}

bool tensor_read(const char *name, PyObject *array, void *stream, struct tensor *tensor)
{
    tensor->name = name;
    tensor->read_only = false;
    tensor->capsule = NULL;
    const struct dl_exchange *exchange = exchange_of(array);
    if (exchange) {
        struct dl_tensor dl;
        return exchange->describe(array, &dl) == 0 && read_description(&dl, tensor);
    }
    tensor->capsule =
        PyObject_CallFunction(hooks.export, "sON", name, array, PyLong_FromVoidPtr(stream));
    return tensor->capsule && read_capsule(tensor);
}

const char *device_backend(struct dl_device device)
{
    switch (device.type) {
    case DL_CPU: return "host";
    case DL_CUDA: return "cuda";
    case DL_ROCM: return "hip";
    default: return "other";
    }
}

struct shape_text shape_text(const struct shape *shape)
{
    struct shape_text printed = {"["};
    char *end = printed.text + 1;
    for (int i = 0; i < shape->rank; i++)
        end += sprintf(end, "%s%" PRId64, i ? ", " : "", shape->sizes[i]);
    *end = ']';
    return printed;
}

PyObject *shape_tuple(const struct shape *shape)
{
    PyObject *tuple = PyTuple_New(shape->rank);
    for (int i = 0; tuple && i < shape->rank; i++) {
        PyObject *size = PyLong_FromLongLong(shape->sizes[i]);
        if (!size || PyTuple_SetItem(tuple, i, size) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}
