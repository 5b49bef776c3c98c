/* How a checkpoint's weights are quantised, from its quantization_config. */
#ifndef TOOLS_SHAPES_MODELS_FORMATS_H
#define TOOLS_SHAPES_MODELS_FORMATS_H

#include "tools/shapes/models/names.h"

struct blocks {
    int64_t lines, k; /* as in jit_gemm_scale */
};

struct scheme {
    jit_gemm_dtype weights; /* integers, or FP8, to which the plan then quantises activations */
    jit_gemm_layout stored; /* of integers, before they are packed */
    struct blocks of_weights;
    jit_gemm_dtype scales; /* by default the model's type */
    bool has_zeros, has_tensor_scale;
    bool is_permuted; /* its groups are scattered along K until they are sorted */
    bool is_stacked;  /* one tensor has all the experts, and both gate and up */
    bool is_swapped;  /* by swap_linear, not read from a checkpoint */
    struct names targets;
};

enum { FORMAT_MAX_SCHEMES = 8 };

/* Start it zeroed, which leaves every layer plain, and free it even after a failure. */
struct format {
    struct scheme schemes[FORMAT_MAX_SCHEMES];
    int scheme_count;
    struct names ignored;
};

/* Refuses by name what the library cannot multiply by. */
jit_gemm_status format_read(const json_t *quantization_config, struct format *format);

/* Each of swap_linear's formats, alone and with each group that it takes. NULL ends them. */
extern const char *const swap_names[];

/* What swap_linear makes of a plain model, given one of those. */
jit_gemm_status format_of_swap(const char *name, struct format *format);

/* The scheme for a layer of k inputs, on which swap_linear's default int4 depends. */
struct scheme scheme_for_width(const struct scheme *scheme, int64_t k);

/* NULL if the layer is plain. */
const struct scheme *format_scheme_of(const struct format *format, const char *module);

void format_free(struct format *format);

#endif
