/* One call's arguments, as Python gave them. */
#ifndef NATIVE_REQUEST_H
#define NATIVE_REQUEST_H

#include "epilogue.h"
#include "tensor.h"

#include "jit/problem/operands.h"

/* The library's operands, with short names for those that have rules of their own here. */
enum argument {
    A = OPERAND_A,
    B = OPERAND_B,
    C = OPERAND_C,
    OUT = OPERAND_D,
    BIAS = OPERAND_BIAS,
    SCALE_A = OPERAND_SCALE_A,
    SCALE_B = OPERAND_SCALE_B,
    ZERO_B = OPERAND_ZERO,
    OFFSETS = OPERAND_COUNT,
    GATHER_K,
    NAMED, /* the first of an epilogue's, which are numbered as in its tree */
    MAX_ARGUMENTS = NAMED + EPILOGUE_MAX_OPERANDS,
};

/* As a group, and as checkpoints write it. */
enum { ALL_OF_K = -1 };

struct request {
    /* Holds the keywords that need no array. b.dtype, b.layout and d.dtype are 0 unless given. */
    jit_gemm_args args;
    bool has_beta, has_stream;
    int64_t group;                      /* 0 unless given */
    int64_t k_range[2];                 /* the least and most K that a Weights may be used with */
    jit_gemm_zeros_format zeros_format; /* 0 unless b_layout is a checkpoint's */

    struct epilogue epilogue;
    enum argument count; /* of arguments, with the epilogue's operands */

    struct library library; /* of a, or failing that of b; and so too the device */
    struct dl_device device;
    bool must_wait; /* some array's library would not wait for the stream before using it again */

    PyObject *arrays[MAX_ARGUMENTS];     /* borrowed; NULL where absent */
    PyObject *made[MAX_ARGUMENTS];       /* those of them that the request owns */
    unsigned read, copiable, of_pytorch; /* a bit for each operand */
    struct tensor tensors[MAX_ARGUMENTS];
};

/* Reads the keywords, and finds the device and the stream. `a` may be NULL and `out` None. The
 * request must be closed even if this fails. */
bool request_open(struct request *request, PyObject *a, PyObject *b, PyObject *out,
                  PyObject *keywords);

/* The device should be current, since libraries may queue work as they hand an array over. */
bool request_read_arrays(struct request *request);

/* Could its library copy the operand, in order with the request's stream? */
bool request_can_copy(const struct request *request, enum argument operand);

/* Takes over a new array, or NULL if making it failed, as the operand. */
bool request_replace(struct request *request, enum argument operand, PyObject *array);

/* Tells PyTorch of those of its tensors that the epilogue has written. */
bool request_note_outputs(const struct request *request);

void request_close(struct request *request);

#endif
