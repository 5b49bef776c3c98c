/* Reads any library's array through DLPack, without waiting for it. */
#ifndef NATIVE_TENSOR_H
#define NATIVE_TENSOR_H

#include "hooks.h"

#include "dlpack.h"
#include "jit/problem/dtypes.h"

enum { MAX_RANK = 8 };

struct shape {
    int rank;
    int64_t sizes[MAX_RANK];
};

/* What is known of a type of array. */
struct library {
    enum { UNKNOWN_LIBRARY, PYTORCH, CUPY, NUMPY } name; /* as in _hooks.LIBRARIES */
    const struct dl_exchange *exchange;                  /* may be NULL */
};

/* More kinds of element: 32-bit integers as offsets or as packed codes, booleans, which are read as
 * bytes, and one type out of a wider kind. */
enum { WORDS = 1 << 16, BOOLEANS = 1 << 17, ONLY_I8 = 1 << 18, ONLY_I32 = 1 << 19 };

/* What an array stands for in a call. */
struct role {
    const char *name;
    unsigned takes; /* kinds of element */
    bool is_written;
};

struct tensor {
    const char *name;
    void *data;
    jit_gemm_dtype dtype; /* JIT_GEMM_NONE for WORDS */
    int element_bytes;
    struct shape shape;
    int64_t strides[MAX_RANK];
    struct dl_device device;
    bool is_copy;    /* its library made it for this call, and frees it with the owner */
    PyObject *owner; /* to be released after the call, even if reading failed; may be NULL */
};

bool tensors_start(void);

bool library_of(PyObject *array, struct library *library);

/* Can it say on which stream it works? */
static inline bool library_has_streams(struct library library)
{
    return library.name != UNKNOWN_LIBRARY || library.exchange;
}

bool array_device(const char *name, PyObject *array, struct library library,
                  struct dl_device *device);

/* The stream on which the array's library now queues its own work, or else the default one. */
bool array_stream(PyObject *array, struct library library, struct dl_device device, void **stream);

/* With no `exchange`, it goes through __dlpack__, which also makes `stream` wait for the array. */
bool tensor_read(const struct role *role, PyObject *array, const struct dl_exchange *exchange,
                 void *stream, struct tensor *tensor);

bool tensor_is_packed(const struct tensor *tensor);

/* Adds an axis of one element, with `behind` axes after it, unless the tensor has too few. */
void tensor_insert_axis(struct tensor *tensor, int behind);

/* The name of the backend that can reach this memory. */
const char *device_backend(struct dl_device device);

/* Such as "[2, 3]". */
struct shape_text {
    char text[22 * MAX_RANK + 4];
} shape_text(const struct shape *shape);

PyObject *shape_tuple(const struct shape *shape);

#endif
