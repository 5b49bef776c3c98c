#include "tests/harness/cubin.h"

#include <elf.h>
#include <string.h>

enum { INSTRUCTION_BYTES = 16, FENCE = 0x3c6 };

struct code {
    const uint8_t *start, *end;
};

/* A binary has one kernel. */
static struct code code_of(const struct binary *binary)
{
    const uint8_t *file = binary->code;
    Elf64_Ehdr header;
    memcpy(&header, file, sizeof header);
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section;
        memcpy(&section, file + header.e_shoff + i * sizeof section, sizeof section);
        if (section.sh_flags & SHF_EXECINSTR)
            return (struct code){file + section.sh_offset,
                                 file + section.sh_offset + section.sh_size};
    }
    return (struct code){file, file};
}

static unsigned opcode_of(const uint8_t *instruction)
{
    return (instruction[1] & 0xfU) << 8 | instruction[0];
}

int count_in_cubin(const struct binary *binary, unsigned opcode)
{
    return count_with_top_bits(binary, opcode, 0);
}

int count_with_top_bits(const struct binary *binary, unsigned opcode, uint8_t bits)
{
    const struct code code = code_of(binary);
    int count = 0;
    for (const uint8_t *at = code.start; at < code.end; at += INSTRUCTION_BYTES)
        count += opcode_of(at) == opcode && (at[INSTRUCTION_BYTES - 1] & bits) == bits;
    return count;
}

bool is_fenced_in_cubin(const struct binary *binary, unsigned earlier, unsigned later)
{
    const struct code code = code_of(binary);
    bool has_begun = false, needs_fence = false, has_pair = false;
    for (const uint8_t *at = code.start; at < code.end; at += INSTRUCTION_BYTES) {
        const unsigned opcode = opcode_of(at);
        if (opcode == later && needs_fence)
            return false;
        has_pair |= opcode == later && has_begun;
        has_begun |= opcode == earlier;
        needs_fence = opcode == earlier || (needs_fence && opcode != FENCE);
    }
    return has_pair;
}
