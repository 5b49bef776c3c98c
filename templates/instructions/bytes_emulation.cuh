// What the instruction of bytes.cuh does, after the PTX manual, for the host to run.
#include "templates/common/types.cuh"

DEVICE unsigned kept_in_register(unsigned constant)
{
    return constant;
}

// prmt: each of the four low nibbles chooses one of eight bytes. If its top bit is set, all eight
// bits are that byte's sign.
DEVICE unsigned permute_bytes(unsigned low, unsigned high, unsigned choices)
{
    unsigned result = 0;
    for (int i = 0; i < 4; i++, choices >>= 4) {
        const unsigned byte = (choices & 4 ? high : low) >> (choices & 3) * 8 & 0xff;
        result |= (choices & 8 ? byte / 0x80 * 0xff : byte) << 8 * i;
    }
    return result;
}
