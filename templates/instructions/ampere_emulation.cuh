// What the instructions of ampere.cuh do, after the PTX manual, for the host to run.
#include "templates/common/types.cuh"
#include "templates/instructions/cp_async_emulation.cuh"

DEVICE void start_copy(int to, const char *from, int bytes)
{
    emulate(PTX_CP_ASYNC, shared_address(shared + to), (word)from, bytes);
}

DEVICE void start_whole_copy(int to, const char *from, bool is_inside)
{
    start_copy(to, from, is_inside ? 16 : 0);
}

// ldmatrix: COUNT matrices of 8 by 8 halves. Lane 8 i + r says where row r of matrix i is. Lane l
// gets, in word i, elements 2 (l % 4) and the next of row l / 4; or with TRANSPOSE, of that column.
template <int COUNT, bool TRANSPOSE> DEVICE words<4> load_matrices(int row)
{
    const int lane = threadIdx.x % 32, line = lane / 4, first = lane % 4 * 2;
    const words<4> *rows = share_with_warp<32>(
        "ldmatrix", lane < 8 * COUNT ? *(const words<4> *)(shared + row) : words<4>{});
    words<4> loaded = {};
    for (int i = 0; i < COUNT; i++)
        for (int half = 0; half < 2; half++)
            loaded.at[i] |= (TRANSPOSE ? load_bits<F16>(&rows[8 * i + first + half], line)
                                       : load_bits<F16>(&rows[8 * i + line], first + half))
                            << 16 * half;
    return loaded;
}

// movmatrix: lane l has elements 2 (l % 4) and the next of row l / 4 of a matrix of 8 by 8 halves.
// It gets the same elements of that column.
DEVICE unsigned transpose_matrix(unsigned pair)
{
    const unsigned *matrix = share_with_warp<32>("movmatrix", pair);
    const int column = threadIdx.x % 32 / 4, row = threadIdx.x % 4 * 2;
    return load_bits<F16>(matrix, 8 * row + column) | load_bits<F16>(matrix, 8 * (row + 1) + column)
                                                          << 16;
}

// mma.sync: 16 by 8 accumulators over 32 bytes of K. Lane 4 g + t holds, for h of 0 and 1:
//   in a[2 h], a[2 h + 1]    bytes 16 h + 4 t onward of A's rows g and g + 8;
//   in b[h]                  the same bytes of B's column g;
//   in d[2 h], d[2 h + 1]    columns 2 t and 2 t + 1 of row g + 8 h.
DEVICE void mma(floats4 &d, const words<4> &a, const words<2> &b)
{
    constexpr int OF_A = IS_INTEGER<A_TYPE> ? B_TYPE : A_TYPE, EACH = 4 / BYTES<B_TYPE>;
    constexpr unsigned READ = B_TYPE == F32 ? 0xffffe000 : ~0u; // tf32 ignores the low bits
    struct {
        float a[4][EACH], b[2][EACH];
    } own;
    for (int i = 0; i < 4 * EACH; i++)
        own.a[i / EACH][i % EACH] = decode<OF_A>(load_bits<OF_A>(&a, i) & READ);
    for (int i = 0; i < 2 * EACH; i++)
        own.b[i / EACH][i % EACH] = decode<B_TYPE>(load_bits<B_TYPE>(&b, i) & READ);

    const auto *lanes = share_with_warp<32>("mma.sync", own);
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    for (int i = 0; i < 4; i++) {
        const auto *row = lanes + 4 * g, *column = lanes + 4 * (2 * t + i % 2);
        float sum = d.at[i];
        for (int h = 0; h < 2; h++)
            for (int quarter = 0; quarter < 4; quarter++)
                for (int k = 0; k < EACH; k++)
                    sum += row[quarter].a[2 * h + i / 2][k] * column[quarter].b[h][k];
        d.at[i] = sum;
    }
}

// The same in s8, with sums that wrap. Its own products are few and small enough to sum as floats.
DEVICE void mma(words<4> &d, const words<4> &a, const words<2> &b)
{
    floats4 products = {};
    mma(products, a, b);
    for (int i = 0; i < 4; i++)
        d.at[i] += (int)products.at[i];
}

// To nearest, with ties away from zero.
DEVICE unsigned round_to_tf32(unsigned bits)
{
    return float_from_bits(bits) != float_from_bits(bits) ? 0x7fffe000 : bits + 0x1000 & 0xffffe000;
}

// x y + z, in each half of the words.
template <int TYPE> DEVICE unsigned fma_pairs(unsigned x, unsigned y, unsigned z)
{
    auto half = [&](int shift) {
        return fmaf(decode<TYPE>(x >> shift), decode<TYPE>(y >> shift), decode<TYPE>(z >> shift));
    };
    return encode<TYPE>(half(0), half(16));
}
