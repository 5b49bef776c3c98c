#include "request.h"

#include <stdio.h>

static const char *const operand_names[OPERAND_COUNT] = {
    "a", "b", "c", "out", "bias", "scale_a", "scale_b", "zero_b", "offsets"};

/* The words of a shapes file, each at the value that it stands for. */
enum { MAX_WORDS = 10 };
typedef const char *const words[MAX_WORDS];

static words result_dtypes = {[JIT_GEMM_F32] = "f32", "f16", "bf16"};
static words weight_dtypes = {[JIT_GEMM_I8] = "i8", "u8", "i4", "u4"};
static words weight_layouts = {[JIT_GEMM_INTERLEAVED_1] = "interleaved_1", "gptq", "awq"};
static words activations = {"none", "relu", "gelu", "gelu_tanh", "silu"};
static words varyings = {"m", "n", "k", "none"};

enum kind { WORD, DTYPE, FLAG, REAL, INT32, INT64, POINTER };

#define FIELD(name) offsetof(jit_gemm_args, name)

static const struct keyword {
    const char *name;
    enum kind kind;
    size_t place; /* the field's offset, or the flag */
    const char *const *words;
} known_keywords[] = {
    {"activation", WORD, FIELD(activation), activations},
    {"out_dtype", DTYPE, FIELD(d.dtype), result_dtypes},
    {"b_dtype", WORD, FIELD(b.dtype), weight_dtypes},
    {"b_layout", WORD, FIELD(b.layout), weight_layouts},
    {"varying", WORD, FIELD(varying), varyings},
    {"tf32", FLAG, JIT_GEMM_ALLOW_TF32, NULL},
    {"fast_accumulation", FLAG, JIT_GEMM_FAST_ACCUMULATION, NULL},
    {"batch_invariant", FLAG, JIT_GEMM_BATCH_INVARIANT, NULL},
    {"b_constant", FLAG, JIT_GEMM_CONSTANT_B, NULL},
    {"alpha", REAL, FIELD(alpha), NULL},
    {"beta", REAL, FIELD(beta), NULL},
    {"stream", POINTER, FIELD(stream), NULL},
    {"max_multiprocessors", INT32, FIELD(max_multiprocessors), NULL},
    {"expected", INT64, FIELD(groups.expected), NULL},
    {"workspace_limit", INT64, FIELD(workspace_limit), NULL},
};

const char *dtype_word(jit_gemm_dtype dtype)
{
    return result_dtypes[dtype] ? result_dtypes[dtype] : weight_dtypes[dtype];
}

static bool read_word(const struct keyword *keyword, PyObject *value, unsigned *field)
{
    const char *word = PyUnicode_Check(value) ? PyUnicode_AsUTF8AndSize(value, NULL) : NULL;
    for (*field = 0; word && *field < MAX_WORDS; ++*field)
        if (keyword->words[*field] && strcmp(word, keyword->words[*field]) == 0)
            return true;
    if (PyErr_Occurred())
        return false;
    char choices[128];
    for (int i = 0, used = 0; i < MAX_WORDS; i++)
        if (keyword->words[i])
            used += sprintf(choices + used, "%s'%s'", used ? ", " : "", keyword->words[i]);
    return INVALID("%s is %s: it must be one of %s", keyword->name, word ? word : "not a string",
                   choices);
}

/* A word, or an array library's own object for the type. */
static bool read_dtype(const struct keyword *keyword, PyObject *value, unsigned *field)
{
    PyObject *word = PyUnicode_Check(value)
                         ? Py_NewRef(value)
                         : PyObject_CallFunctionObjArgs(hooks.dtype_word, value, NULL);
    const bool read = word && read_word(keyword, word, field);
    Py_XDECREF(word);
    return read;
}

static bool read_value(const struct keyword *keyword, PyObject *value, struct request *request)
{
    void *field = (char *)&request->args + keyword->place;
    switch (keyword->kind) {
    case WORD: return read_word(keyword, value, field);
    case DTYPE: return read_dtype(keyword, value, field);
    case FLAG: request->args.flags |= PyObject_IsTrue(value) > 0 ? keyword->place : 0; break;
    case REAL: *(float *)field = (float)PyFloat_AsDouble(value); break;
    case INT32: return PyArg_Parse(value, "i", field);
    case INT64: *(int64_t *)field = PyLong_AsLongLong(value); break;
    case POINTER: *(void **)field = PyLong_AsVoidPtr(value); break;
    }
    request->has_beta |= field == &request->args.beta;
    request->has_stream |= field == &request->args.stream;
    return !PyErr_Occurred();
}

/* None stands for each keyword's default. */
static bool read_keyword(PyObject *key, PyObject *value, struct request *request)
{
    const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
    if (!name)
        return false;
    for (enum operand operand = C; operand < OPERAND_COUNT; operand++)
        if (strcmp(name, operand_names[operand]) == 0) {
            request->arrays[operand] = value == Py_None ? NULL : value;
            return true;
        }
    for (int i = 0; i < COUNT_OF(known_keywords); i++)
        if (strcmp(name, known_keywords[i].name) == 0)
            return value == Py_None || read_value(&known_keywords[i], value, request);
    PyErr_Format(PyExc_TypeError, "unexpected keyword argument '%s'", name);
    return false;
}

bool request_add(struct request *request, enum operand operand, PyObject *array)
{
    const struct tensor *b = &request->tensors[B];
    struct tensor *tensor = &request->tensors[operand];
    request->arrays[operand] = array;
    request->read |= 1U << operand;
    if (!tensor_read(operand_names[operand], array, request->args.stream, tensor))
        return false;
    if (tensor->device.type != b->device.type || tensor->device.id != b->device.id)
        return INVALID("%s is on %s:%d, but b is on %s:%d", tensor->name,
                       device_backend(tensor->device), tensor->device.id, device_backend(b->device),
                       b->device.id);
    return true;
}

bool request_open(struct request *request, PyObject *a, PyObject *b, PyObject *out,
                  PyObject *keywords)
{
    request->args = jit_gemm_init(0, 0, 0, JIT_GEMM_NONE);
    request->has_beta = request->has_stream = false;
    request->read = 0;
    memset(request->arrays, 0, sizeof request->arrays);
    request->arrays[A] = a;
    request->arrays[OUT] = out == Py_None ? NULL : out;

    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &key, &value);)
        if (!read_keyword(key, value, request))
            return false;
    if (!request->has_stream && !tensor_stream(a ? a : b, &request->args.stream))
        return false;
    if (!request_add(request, B, b))
        return false;
    for (enum operand operand = A; operand < OPERAND_COUNT; operand++)
        if (operand != B && request->arrays[operand] &&
            !request_add(request, operand, request->arrays[operand]))
            return false;
    return true;
}

void request_close(struct request *request)
{
    for (enum operand operand = A; operand < OPERAND_COUNT; operand++)
        if (request->read >> operand & 1)
            Py_XDECREF(request->tensors[operand].capsule);
}
