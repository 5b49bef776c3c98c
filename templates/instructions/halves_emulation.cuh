// What the instructions of halves.cuh do, after the PTX manual, for the host to run.
#include "templates/common/types.cuh"

DEVICE unsigned masked_xor(unsigned bits, unsigned mask, unsigned flipped)
{
    return (bits & mask) ^ flipped;
}

// Rounding first to f32, with more than twice the bits, changes neither result.

template <int TYPE> static unsigned subtract_pairs(unsigned x, unsigned y)
{
    return encode<TYPE>(decode<TYPE>(x) - decode<TYPE>(y),
                        decode<TYPE>(x >> 16) - decode<TYPE>(y >> 16));
}

template <int TYPE> static unsigned multiply_pairs(unsigned x, unsigned y)
{
    return encode<TYPE>(decode<TYPE>(x) * decode<TYPE>(y),
                        decode<TYPE>(x >> 16) * decode<TYPE>(y >> 16));
}
