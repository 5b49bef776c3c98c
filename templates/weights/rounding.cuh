// Rounding a weight to a code, and choosing the scale and zero point that a block of them shares.
#include "templates/common/arrays.cuh"

constexpr bool HAS_ZERO = ZERO_TYPE != NONE, IS_NARROW = BITS<B_TYPE> == 4;
constexpr float LEAST = IS<B_TYPE, SIGNED> ? -(1 << BITS<B_TYPE> - 1) : 0;
constexpr float MOST = B_TYPE == E2M1        ? 6
                       : B_TYPE == NF4       ? 1
                       : B_TYPE == E4M3      ? 448
                       : B_TYPE == E4M3_FNUZ ? 240
                       : IS_FP8<B_TYPE>      ? 57344
                                             : LEAST + (1 << BITS<B_TYPE>)-1;

// Ties go to the even code.
DEVICE unsigned nearest_code(float x)
{
    if constexpr (IS_FP8<B_TYPE>) {
        return encode_fp8<B_TYPE>(x);
    } else if constexpr (IS<B_TYPE, TABLED>) {
        const float sought = B_TYPE == E2M1 ? fabsf(x) : x;
        unsigned code = 0;
#pragma unroll
        for (int below = 0; below < (B_TYPE == E2M1 ? 7 : 15); below++) {
            const float middle = (decode<B_TYPE>(below) + decode<B_TYPE>(below + 1)) / 2;
            code += below % 2 ? sought >= middle : sought > middle;
        }
        return B_TYPE == E2M1 && x < 0 && code ? code | 8 : code;
    } else {
        return (int)rounded_to_whole(lesser(greater(x, LEAST), MOST)) & (1 << BITS<B_TYPE>)-1;
    }
}

// A scale so small that it has few bits is rounded up, since the nearest could clip, or be 0.
DEVICE unsigned scale_bits(float scale)
{
    if constexpr (SCALE_B_TYPE == E8M0) {
        return scale <= 0x1p-127f
                   ? 0
                   : lesser((float_to_bits(scale) >> 23 & 0xff) + (float_to_bits(scale) << 9 != 0),
                            255u);
    } else {
        constexpr unsigned SIGN = 1u << BITS<SCALE_B_TYPE> - 1;
        unsigned bits;
        if constexpr (SCALE_B_TYPE == E4M3)
            bits = encode_fp8<E4M3>(scale);
        else
            bits = encode<SCALE_B_TYPE>(scale);
        return bits + ((bits & ~SIGN) < 256 >> 5 * (SCALE_B_TYPE == E4M3) &&
                       fabsf(decode<SCALE_B_TYPE>(bits)) < fabsf(scale));
    }
}

// A weight is (code - zero) * scale.
struct grid {
    float scale, zero;

    MEMBER grid as_stored() const
    {
        return {decode<SCALE_B_TYPE>(scale_bits(scale)), rounded_to<ZERO_TYPE>(zero)};
    }

    MEMBER unsigned code_of(float weight) const
    {
        return nearest_code((fabsf(scale) > 0 ? weight / scale : 0) + zero);
    }

    // Products round a code less its zero point to 16 bits.
    MEMBER float weight_of(float code) const
    {
        return scale *
               (HAS_ZERO ? rounded_to < ZERO_TYPE == F16 ? F16 : BF16 > (code - zero) : code);
    }
};

// Which grids are tried first. Clipping a block's extremes often serves the rest of it better.
constexpr int STARTS = !IS_NARROW ? 1 + HAS_ZERO : IS<B_TYPE, TABLED> ? 2 : 6;

DEVICE grid starting_grid(float low, float high, int start)
{
    const float shrunk = 1 - 0.06f * greater(start - 1, 0), largest = -low > high ? low : high;
    if constexpr (HAS_ZERO) {
        if (start == 0) { // which suits even a block whose weights are all alike
            low = lesser(low, 0.0f);
            high = greater(high, 0.0f);
        }
        const float scale = (high / (MOST - LEAST) - low / (MOST - LEAST)) * shrunk;
        return {scale, scale > 0 ? (MOST + LEAST) / 2 - (low / 2 + high / 2) / scale : 0};
    } else if constexpr (B_TYPE == I4) { // the scale's sign brings the sixteenth code into use
        return {start == 0 ? largest / MOST : largest / LEAST * shrunk, 0};
    } else {
        const float other = SCALE_B_TYPE == E8M0 ? 0.5f : B_TYPE == E2M1 ? 1.5f : 0.9f;
        return {fabsf(largest) / MOST * (start ? other : 1), 0};
    }
}

// How a grid serves a block, and the grid that least squares would fit to the same codes. The sums
// are of errors in units of `size`, so that they neither overflow nor cancel.
struct trial {
    float squares = 0, count = 0, codes = 0, codes_squared = 0, errors = 0, products = 0;

    MEMBER void add(grid tried, float weight, float size)
    {
        const float code = decode<B_TYPE>(tried.code_of(weight));
        const float error = (weight - tried.weight_of(code)) / size;
        squares += error * error;
        count++;
        codes += code;
        codes_squared += code * code;
        errors += error;
        products += code * error;
    }

    MEMBER grid refit(grid tried, float size) const
    {
        const float mean = HAS_ZERO ? codes / count : 0, spread = codes_squared - mean * codes;
        if (spread <= 0)
            return tried;
        const float scale = tried.scale + (products - mean * errors) / spread * size;
        const float at_mean = (mean - tried.zero) * tried.scale + errors / count * size;
        return {scale, HAS_ZERO && scale != 0 ? mean - at_mean / scale : 0};
    }
};

// `each(act)` calls `act` on every weight of the block. One that is not finite makes the scale NaN.
template <class Each> DEVICE grid best_grid(Each each)
{
    constexpr int ROUNDS = IS_NARROW && SCALE_B_TYPE != E8M0 ? 4 : 1;
    const float infinity = float_from_bits(0x7f800000);
    float low = infinity, high = -infinity, nan_or_0 = 0;
    each([&](float weight) {
        low = lesser(low, weight);
        high = greater(high, weight);
        nan_or_0 += 0 * weight;
    });
    const float size = greater(-low, high);
    if (nan_or_0 != 0 || size == 0)
        return {fabsf(nan_or_0), 0};
    grid best = starting_grid(low, high, 0).as_stored();
    float least_squares = infinity;
#pragma unroll 1
    for (int start = 0; STARTS > 1 && start < STARTS; start++) {
        grid tried = starting_grid(low, high, start);
#pragma unroll 1
        for (int round = 0; round < ROUNDS; round++) {
            trial outcome;
            tried = tried.as_stored();
            each([&](float weight) { outcome.add(tried, weight, size); });
            if (outcome.squares < least_squares) {
                least_squares = outcome.squares;
                best = tried;
            }
            tried = outcome.refit(tried, size);
        }
    }
    return best;
}
