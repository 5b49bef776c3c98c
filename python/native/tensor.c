#include "tensor.h"

#include <inttypes.h>
#include <stdio.h>

/* ---- Libraries ---- */

/* From each type of array to the bytes of its struct library. */
static PyObject *libraries;

bool tensors_start(void)
{
    return (libraries = PyDict_New());
}

/* PyTorch's __dlpack__ alone takes longer than a launch. Its table of C functions does not. */
static const struct dl_exchange *exchange_of(PyObject *type)
{
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const struct dl_exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    if (!exchange)
        PyErr_Clear();
    return exchange && exchange->major == DL_MAJOR_VERSION && exchange->describe ? exchange : NULL;
}

bool library_of(PyObject *array, struct library *library)
{
    PyObject *type = (PyObject *)Py_TYPE(array), *known = PyDict_GetItem(libraries, type);
    if (known) {
        memcpy(library, PyBytes_AsString(known), sizeof *library);
        return true;
    }
    PyObject *number = PyObject_CallFunctionObjArgs(hooks.library_number, type, NULL);
    if (!number)
        return false;
    *library = (struct library){PyLong_AsLong(number), exchange_of(type)};
    Py_DECREF(number);
    known = PyBytes_FromStringAndSize((const char *)library, sizeof *library);
    const bool stored = known && PyDict_SetItem(libraries, type, known) == 0;
    Py_XDECREF(known);
    return stored;
}

/* Managed memory is reached as any other of its device's. */
static struct dl_device place_of(struct dl_device device)
{
    return (struct dl_device){device.type == DL_CUDA_MANAGED ? DL_CUDA : device.type, device.id};
}

bool array_device(const char *name, PyObject *array, struct library library,
                  struct dl_device *device)
{
    struct dl_tensor dl = {.device = {DL_CPU, 0}};
    if (library.exchange) {
        if (library.exchange->describe(array, &dl) != 0)
            PyErr_Clear(); /* tensor_read will say why */
    } else {
        PyObject *pair = PyObject_CallFunction(hooks.device, "sO", name, array);
        const bool read = pair && PyArg_Parse(pair, "(ii)", &dl.device.type, &dl.device.id);
        Py_XDECREF(pair);
        if (!read)
            return false;
    }
    *device = place_of(dl.device);
    return true;
}

bool array_stream(PyObject *array, struct library library, struct dl_device device, void **stream)
{
    *stream = NULL;
    if (device.type == DL_CPU)
        return true;
    if (library.exchange)
        return library.exchange->current_stream(device.type, device.id, stream) == 0;
    PyObject *number = PyObject_CallFunctionObjArgs(hooks.current_stream, array, NULL);
    *stream = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

/* ---- Types of element ---- */

/* Narrower elements come packed in bytes or words. */
static bool role_takes(const struct role *role, jit_gemm_dtype dtype)
{
    const unsigned alone = dtype == JIT_GEMM_I8 ? ONLY_I8 : dtype == JIT_GEMM_I32 ? ONLY_I32 : 0;
    return (dtypes[dtype].kind | alone) & role->takes && dtype_bits(dtype) >= 8;
}

struct type_names {
    char text[512];
};

static struct type_names types_taken(const struct role *role)
{
    struct type_names names;
    int used = 0;
    for (const jit_gemm_dtype *dtype = dtypes_listed; *dtype; dtype++)
        if (role_takes(role, *dtype))
            used += sprintf(names.text + used, "%s%s", used ? ", " : "", dtypes[*dtype].array_name);
    if (role->takes & WORDS)
        sprintf(names.text + used, "%sint32, uint32", used ? ", " : "");
    return names;
}

static bool find_type(const struct role *role, int code, int bits, jit_gemm_dtype *found)
{
    if (code == DL_BOOL && role->takes & BOOLEANS)
        code = DL_UINT;
    for (const jit_gemm_dtype *dtype = dtypes_listed; (*found = *dtype); dtype++)
        if (code == dtypes[*dtype].dlpack_code && role_takes(role, *dtype) &&
            bits == dtype_bits(*dtype))
            return true;
    return role->takes & WORDS && bits == 32 && (code == DL_INT || code == DL_UINT);
}

static bool fail_for_type(const struct role *role, PyObject *array, const struct dl_tensor *dl)
{
    PyObject *name = PyObject_CallFunction(hooks.type_name, "Oii", array, dl->code, dl->bits);
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    if (text)
        raise_invalid(NULL, "%s holds %s: it must hold one of %s", role->name, text,
                      types_taken(role).text);
    Py_XDECREF(name);
    return false;
}

/* Replaces the exception with which a library has refused to hand the array over. */
static bool fail_as_withheld(const struct role *role, PyObject *array)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(PyObject_CallFunction(hooks.raise_withheld, "sOsO", role->name, array,
                                     types_taken(role).text, error));
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return false;
}

/* ---- Tensors ---- */

static bool read_description(const struct role *role, PyObject *array, const struct dl_tensor *dl,
                             struct tensor *tensor)
{
    if (dl->rank > MAX_RANK)
        return INVALID("%s has %d axes: it may have at most %d", tensor->name, dl->rank, MAX_RANK);
    tensor->data = (void *)((uintptr_t)dl->data + dl->byte_offset);
    tensor->element_bytes = dl->bits / 8;
    tensor->device = place_of(dl->device);
    tensor->shape.rank = dl->rank;
    int64_t packed = 1;
    for (int i = dl->rank - 1; i >= 0; i--) {
        tensor->shape.sizes[i] = dl->shape[i];
        tensor->strides[i] = dl->strides ? dl->strides[i] : packed;
        packed *= dl->shape[i];
    }
    return (dl->lanes == 1 && find_type(role, dl->code, dl->bits, &tensor->dtype)) ||
           fail_for_type(role, array, dl);
}

/* The capsule is only borrowed from, so it frees what it holds when it is released. */
static bool read_export(const struct role *role, PyObject *array, void *stream,
                        struct tensor *tensor)
{
    PyObject *capsule = tensor->owner = PyObject_CallFunction(
        hooks.export, "sONi", role->name, array, PyLong_FromVoidPtr(stream), role->is_written);
    if (!capsule)
        return PyErr_ExceptionMatches(PyExc_BufferError) && fail_as_withheld(role, array);
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return read_description(role, array, PyCapsule_GetPointer(capsule, "dltensor"), tensor);
    const struct dl_versioned_tensor *held = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!held)
        return false;
    if (held->major != DL_MAJOR_VERSION)
        return INVALID("%s comes in DLPack %u, and not in 1", role->name, held->major);
    if (role->is_written && held->flags & DL_READ_ONLY)
        return INVALID("%s is read-only", role->name);
    tensor->is_copy = held->flags & DL_IS_COPIED;
    return read_description(role, array, &held->tensor, tensor);
}

/* Not every library flags a copy. But two copies that exist at once differ in address. */
static bool check_is_not_copy(const struct role *role, PyObject *array, void *stream,
                              const struct tensor *tensor)
{
    struct library library;
    struct tensor again = *tensor;
    again.owner = NULL;
    const bool read = library_of(array, &library) &&
                      (library.name != UNKNOWN_LIBRARY || read_export(role, array, stream, &again));
    Py_XDECREF(again.owner);
    return read && ((!tensor->is_copy && again.data == tensor->data) ||
                    INVALID("%s is handed over by its library as a copy, in which the result "
                            "would be lost",
                            role->name));
}

bool tensor_read(const struct role *role, PyObject *array, const struct dl_exchange *exchange,
                 void *stream, struct tensor *tensor)
{
    tensor->name = role->name;
    tensor->is_copy = false;
    tensor->owner = NULL;
    if (!exchange)
        return read_export(role, array, stream, tensor) &&
               (!role->is_written || check_is_not_copy(role, array, stream, tensor));
    struct dl_tensor dl;
    if (exchange->describe(array, &dl) != 0)
        return fail_as_withheld(role, array);
    return read_description(role, array, &dl, tensor);
}

bool tensor_is_packed(const struct tensor *tensor)
{
    int64_t packed = 1;
    for (int i = tensor->shape.rank - 1; i >= 0 && packed > 0; packed *= tensor->shape.sizes[i--])
        if (tensor->shape.sizes[i] > 1 && tensor->strides[i] != packed)
            return false;
    return true;
}

void tensor_insert_axis(struct tensor *tensor, int behind)
{
    const int axis = tensor->shape.rank - behind;
    if (axis < 0 || tensor->shape.rank == MAX_RANK)
        return;
    for (int i = tensor->shape.rank++; i > axis; i--) {
        tensor->shape.sizes[i] = tensor->shape.sizes[i - 1];
        tensor->strides[i] = tensor->strides[i - 1];
    }
    /* The stride that PyTorch's unsqueeze gives, so that both ways share their plans. */
    tensor->strides[axis] = behind ? tensor->shape.sizes[axis + 1] * tensor->strides[axis + 1] : 1;
    tensor->shape.sizes[axis] = 1;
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
