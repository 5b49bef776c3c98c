#include "tests/harness/numbers.h"

#include "jit/base/util.h"

#include <math.h>

int element_bits(jit_gemm_dtype dtype)
{
    if (dtype == JIT_GEMM_F64)
        return 64;
    return dtype == JIT_GEMM_F32 || dtype == JIT_GEMM_I32                     ? 32
           : dtype <= JIT_GEMM_BF16                                           ? 16
           : dtype == JIT_GEMM_I4 || dtype == JIT_GEMM_U4 || is_tabled(dtype) ? 4
                                                                              : 8;
}

int element_bytes(jit_gemm_dtype dtype)
{
    return (element_bits(dtype) + 7) / 8;
}

static bool is_fnuz(jit_gemm_dtype dtype)
{
    return dtype == JIT_GEMM_F8_E4M3_FNUZ || dtype == JIT_GEMM_F8_E5M2_FNUZ;
}

bool is_fp8(jit_gemm_dtype dtype)
{
    return dtype == JIT_GEMM_F8_E4M3 || dtype == JIT_GEMM_F8_E5M2 || is_fnuz(dtype);
}

bool is_tabled(jit_gemm_dtype dtype)
{
    return dtype == JIT_GEMM_F4_E2M1 || dtype == JIT_GEMM_NF4;
}

double tabled_value(jit_gemm_dtype dtype, int code)
{
    static const float e2m1[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    static const double nf4[] = {-1.0,
                                 -0.6961928009986877,
                                 -0.5250730514526367,
                                 -0.39491748809814453,
                                 -0.28444138169288635,
                                 -0.18477343022823334,
                                 -0.09105003625154495,
                                 0.0,
                                 0.07958029955625534,
                                 0.16093020141124725,
                                 0.24611230194568634,
                                 0.33791524171829224,
                                 0.44070982933044434,
                                 0.5626170039176941,
                                 0.7229568362236023,
                                 1.0};
    return dtype == JIT_GEMM_NF4 ? nf4[code] : code < 8 ? e2m1[code] : -e2m1[code - 8];
}

bool is_integer(jit_gemm_dtype dtype)
{
    return (dtype >= JIT_GEMM_I8 && dtype <= JIT_GEMM_U4) || is_tabled(dtype);
}

int least_code(jit_gemm_dtype dtype)
{
    return dtype == JIT_GEMM_I8 ? -128 : dtype == JIT_GEMM_I4 ? -8 : 0;
}

int greatest_code(jit_gemm_dtype dtype)
{
    return least_code(dtype) + (element_bits(dtype) == 4 ? 16 : 256) - 1;
}

double round_to(jit_gemm_dtype dtype, double value)
{
    if (dtype == JIT_GEMM_I32)
        return (int32_t)(uint32_t)(int64_t)value;
    if (dtype == JIT_GEMM_F64)
        return value;
    if (dtype == JIT_GEMM_F32 || value == 0 || !isfinite(value))
        return (float)value;
    const int mantissa_bits = dtype == JIT_GEMM_F16 ? 10 : 7;
    const int top_exponent = dtype == JIT_GEMM_F16 ? 15 : 127;
    const int exponent = ilogb(value) < 1 - top_exponent ? 1 - top_exponent : ilogb(value);
    const double spacing = ldexp(1, exponent - mantissa_bits);
    const double rounded = rint(value / spacing) * spacing;
    return fabs(rounded) < ldexp(2, top_exponent) ? rounded : copysign(INFINITY, value);
}

union single {
    float value;
    uint32_t bits;
};

/* A half's bits, moved to their places in a float, read as its value over 2^112. */
static const float HALF_SCALE = 0x1p112F;

struct fp8_format {
    int mantissa_bits, least_exponent;
};

static struct fp8_format fp8_format(jit_gemm_dtype dtype)
{
    return dtype == JIT_GEMM_F8_E4M3 || dtype == JIT_GEMM_F8_E4M3_FNUZ
               ? (struct fp8_format){3, -6 - is_fnuz(dtype)}
               : (struct fp8_format){2, -14 - is_fnuz(dtype)};
}

static unsigned fp8_bits(jit_gemm_dtype dtype, double value)
{
    const struct fp8_format f = fp8_format(dtype);
    const int binade = (int)fmax(logb(value), f.least_exponent);
    const unsigned steps = (unsigned)rint(ldexp(fabs(value), f.mantissa_bits - binade));
    const bool has_sign = signbit(value) && (steps > 0 || !is_fnuz(dtype));
    return (has_sign ? 0x80 : 0) + ((binade - f.least_exponent) << f.mantissa_bits) + steps;
}

static float fp8_value(jit_gemm_dtype dtype, int bits)
{
    const struct fp8_format f = fp8_format(dtype);
    const int magnitude = bits & 0x7f;
    const int binades = magnitude >> f.mantissa_bits ? (magnitude >> f.mantissa_bits) - 1 : 0;
    float value = ldexpf((float)(magnitude - (binades << f.mantissa_bits)),
                         f.least_exponent + binades - f.mantissa_bits);
    if (is_fnuz(dtype) ? bits == 0x80 : magnitude >= (dtype == JIT_GEMM_F8_E4M3 ? 0x7f : 0x7c))
        value = magnitude == 0x7c ? INFINITY : NAN;
    return bits & 0x80 ? -value : value;
}

/* Elements of a byte or less. */

static void store_narrow(jit_gemm_dtype dtype, uint8_t *bytes, int64_t index, double value)
{
    const int bits = element_bits(dtype), shift = (int)(index * bits % 8);
    const unsigned code = is_fp8(dtype)               ? fp8_bits(dtype, value)
                          : dtype == JIT_GEMM_F8_E8M0 ? (unsigned)(ilogb(value) + 127)
                                                      : (unsigned)(int)value;
    const unsigned mask = ((1U << bits) - 1) << shift;
    bytes += index * bits / 8;
    *bytes = (uint8_t)((*bytes & ~mask) | (code << shift & mask));
}

static float load_narrow(jit_gemm_dtype dtype, const uint8_t *bytes, int64_t index)
{
    const int bits = element_bits(dtype);
    const int code = bytes[index * bits / 8] >> index * bits % 8 & ((1 << bits) - 1);
    if (is_fp8(dtype))
        return fp8_value(dtype, code);
    if (dtype == JIT_GEMM_F8_E8M0)
        return code == 255 ? NAN : ldexpf(1, code - 127);
    return (float)(code > greatest_code(dtype) ? code - (1 << bits) : code);
}

void store_element(jit_gemm_dtype dtype, void *elements, int64_t index, double value)
{
    if (element_bits(dtype) <= 8) {
        store_narrow(dtype, elements, index, value);
        return;
    }
    if (dtype == JIT_GEMM_I32) {
        ((int32_t *)elements)[index] = (int32_t)round_to(dtype, value);
        return;
    }
    if (dtype == JIT_GEMM_F64) {
        ((double *)elements)[index] = value;
        return;
    }
    union single single = {.value = (float)round_to(dtype, value)};
    if (dtype == JIT_GEMM_F32) {
        ((float *)elements)[index] = single.value;
    } else if (dtype == JIT_GEMM_BF16) {
        ((uint16_t *)elements)[index] = (uint16_t)(single.bits >> 16);
    } else {
        single.value /= HALF_SCALE;
        ((uint16_t *)elements)[index] =
            (uint16_t)((single.bits >> 16 & 0x8000) | (single.bits >> 13 & 0x7fff));
    }
}

double load_element(jit_gemm_dtype dtype, const void *elements, int64_t index)
{
    if (dtype == JIT_GEMM_F64)
        return ((const double *)elements)[index];
    if (dtype == JIT_GEMM_F32)
        return ((const float *)elements)[index];
    if (dtype == JIT_GEMM_I32)
        return ((const int32_t *)elements)[index];
    if (element_bits(dtype) <= 8)
        return load_narrow(dtype, elements, index);
    const uint32_t bits = ((const uint16_t *)elements)[index];
    if (dtype == JIT_GEMM_BF16)
        return (union single){.bits = bits << 16}.value;
    union single single = {.bits = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13};
    if ((bits & 0x7c00) == 0x7c00)
        single.bits |= 0x7f800000;
    return single.value * HALF_SCALE;
}

double offset_weight(jit_gemm_dtype a, jit_gemm_dtype b, double code, double zero)
{
    zero = rint(8 * zero) / 8;
    if (!(zero > least_code(b) - 1 && zero <= greatest_code(b) + 1))
        return NAN;
    return is_fp8(a) ? fp8_value(a, (int)fp8_bits(a, code - zero)) : code - zero;
}

static float largest_of(const double *values, int64_t count, float factor)
{
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = isfinite(values[i]) && !isnan(largest)
                      ? fmaxf(largest, fabsf((float)values[i]) * factor)
                      : NAN;
    return largest;
}

void quantise_values(jit_gemm_dtype dtype, double *values, int64_t count)
{
    const float largest_code = dtype == JIT_GEMM_I8 ? 127.0F : is_fnuz(dtype) ? 240.0F : 448.0F;
    const float largest = largest_of(values, count, 1);
    const float scale = fmaxf(largest / largest_code, 0x1p-126F), inverse = 1 / scale;
    for (int64_t i = 0; i < count; i++) {
        const float x = (float)values[i] * inverse;
        values[i] = isnan(largest)  ? NAN
                    : is_fp8(dtype) ? scale * fp8_value(dtype, (int)fp8_bits(dtype, x))
                                    : scale * rintf(x);
    }
}

static double nearest_e2m1(float x)
{
    int best = 0;
    for (int code = 1; code < 8; code++) {
        const double gain = fabs(fabsf(x) - tabled_value(JIT_GEMM_F4_E2M1, best)) -
                            fabs(fabsf(x) - tabled_value(JIT_GEMM_F4_E2M1, code));
        best = gain > 0 || (gain == 0 && code % 2 == 0) ? code : best;
    }
    return copysign(tabled_value(JIT_GEMM_F4_E2M1, best), x);
}

void quantise_to_fp4(const jit_gemm_scale *blocks, double *values, int64_t count)
{
    const bool is_mx = blocks->dtype == JIT_GEMM_F8_E8M0;
    const float largest = largest_of(values, count, 1);
    const float of_row = is_mx ? 1 : fmaxf(largest / 2688, 0x1p-126F), inverse = 1 / of_row;
    for (int64_t first = 0; first < count; first += blocks->block_k) {
        const int64_t length = min64(blocks->block_k, count - first);
        const float in_block = largest_of(values + first, length, inverse);
        float scale = is_mx ? 0x1p-126F
                            : (float)fp8_value(JIT_GEMM_F8_E4M3,
                                               (int)fp8_bits(JIT_GEMM_F8_E4M3, in_block / 6));
        while (is_mx && 6.0 * scale < in_block)
            scale *= 2;
        for (double *x = values + first; x < values + first + length; x++)
            *x = isnan(largest) ? NAN
                 : scale == 0   ? 0
                                : nearest_e2m1((float)*x * inverse * (1 / scale)) * scale * of_row;
    }
}

double activate(jit_gemm_activation activation, double x)
{
    switch (activation) {
    case JIT_GEMM_RELU: return x < 0 ? 0 : x;
    case JIT_GEMM_GELU: return x / 2 * (1 + erf(x / sqrt(2)));
    case JIT_GEMM_GELU_TANH: return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case JIT_GEMM_SILU: return x / (1 + exp(-x));
    default: return x;
    }
}
