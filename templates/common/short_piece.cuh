// An operand may end inside a piece of 16 bytes. cp.async can be told to read less than a piece,
// but compute-sanitizer counts all of it, and stops the program. So a thread copies that one.
#include "templates/common/types.cuh"

// Zeros follow the first `bytes`.
DEVICE void copy_short_piece(char *to, const char *from, int bytes)
{
    *(words<4> *)to = {};
#pragma unroll 1
    for (int i = 0; i < bytes; i++)
        to[i] = from[i];
}
