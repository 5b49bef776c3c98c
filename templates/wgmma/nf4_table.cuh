// NF4's values for every two codes, in shared memory. Looking a pair up there takes half the
// instructions that registers need. Each lane has a copy in a bank of its own, so none conflict.
//
//     NF4_TABLE   | codes 0x00: lane 0's pair, lane 1's, ... | codes 0x01: ... |
#include "templates/wgmma/byte_scales.cuh"

constexpr int TABLE_PITCH = 32 * 4;
constexpr int TABLE_BARRIER = TURN_BARRIER; // consumers that convert take no turns

// All the consumers call this, before their first tile.
DEVICE void fill_nf4_table()
{
    constexpr int FILLERS = CONSUMERS * WARPGROUP, PIECES = TABLE_PITCH / 16;
#pragma unroll 2
    for (unsigned piece = threadIdx.x; piece < 256 * PIECES; piece += FILLERS) {
        const unsigned pair = nf4_values(piece / PIECES * 0x1001, 0);
        ((words<4> *)(shared + NF4_TABLE))[piece] = {{pair, pair, pair, pair}};
    }
    named_barrier_wait(TABLE_BARRIER, FILLERS);
}

// As nf4_values. Codes i and i + 4 are brought into one byte, which a dot product then picks out
// and turns into an address.
DEVICE unsigned nf4_from_table(unsigned word, int i)
{
    const unsigned bytes = i % 2 ? select_bits(0xf0f0f0f0, word, word << 12)
                                 : select_bits(0x0f0f0f0f, word, word >> 12);
    const unsigned offset =
        dot_bytes(bytes, (unsigned)TABLE_PITCH << 8 * (i % 2 * 2 + i / 2), threadIdx.x % 32 * 4);
    return ((const words<1> *)(shared + NF4_TABLE + offset))->at[0];
}
