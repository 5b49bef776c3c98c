#include "tests/harness/indices.h"

#include "jit/base/util.h"
#include "tests/harness/numbers.h"
#include "tests/harness/rig.h"

int32_t *index_entries(const jit_gemm_index *index, int64_t m, bool repeat, uint64_t seed)
{
    if (!index->dtype)
        return NULL;
    const int32_t outside[] = {-1, index->rows, INT32_MIN, INT32_MAX, -2};
    const int64_t count = max64(m, index->rows);
    int32_t *entries = zeroed((size_t)count + 1, sizeof *entries);
    for (int64_t i = 0; i < count; i++) {
        const int64_t other = random_between(&seed, 0, i);
        entries[i] = entries[other];
        entries[other] = (int32_t)(repeat ? random_between(&seed, 0, index->rows) : i);
    }
    for (int64_t i = 0; i < m; i++)
        if (random_between(&seed, 0, 11) == 0)
            entries[i] = outside[random_between(&seed, 0, COUNT_OF(outside) - 1)];
    return entries;
}

int64_t index_row(const jit_gemm_index *index, const int32_t *entries, int64_t row)
{
    if (!entries)
        return row;
    return entries[row] >= 0 && entries[row] < index->rows ? entries[row] : -1;
}
