#include "hooks.h"

#include <stdio.h>

struct hooks hooks;

bool hooks_load(void)
{
    PyObject *module = PyImport_ImportModule("jitgemm._hooks");
    const bool loaded = module &&
                        (hooks.current_stream = PyObject_GetAttrString(module, "current_stream")) &&
                        (hooks.dtype_word = PyObject_GetAttrString(module, "dtype_word")) &&
                        (hooks.empty = PyObject_GetAttrString(module, "empty")) &&
                        (hooks.error = PyObject_GetAttrString(module, "error")) &&
                        (hooks.export = PyObject_GetAttrString(module, "export")) &&
                        (hooks.find_compiler = PyObject_GetAttrString(module, "find_compiler")) &&
                        (hooks.make_current = PyObject_GetAttrString(module, "make_current"));
    Py_XDECREF(module);
    return loaded;
}

static void raise_error(jit_gemm_status status, const char *message, const char *to_copy)
{
    PyObject *error = PyObject_CallFunction(hooks.error, "sNz", jit_gemm_status_name(status),
                                            PyUnicode_DecodeFSDefault(message), to_copy);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
}

bool succeeded(jit_gemm_status status)
{
    if (status != JIT_GEMM_OK)
        raise_error(status, jit_gemm_last_error(), NULL);
    return status == JIT_GEMM_OK;
}

void raise_invalid(const char *to_copy, const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    raise_error(JIT_GEMM_INVALID_ARGUMENT, message, to_copy);
}
