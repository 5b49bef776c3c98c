// Which row of A a row of the product gathers, and to which row of D it is scattered. Rows are the
// caller's, even if the kernel is SWAPPED, and must be less than M. An index may be read only after
// wait_for_earlier_kernels.
#include "templates/common/types.cuh"

// What an entry outside its matrix comes to. Such a row of A is zeros, and of D is not stored.
constexpr int NO_ROW = -1;

template <bool IS_A> constexpr bool IS_GATHERED = GATHERS &&IS_A != SWAPPED;

DEVICE int row_among(int entry, long long rows)
{
    return (unsigned)entry < (unsigned)rows ? entry : NO_ROW;
}

// Only some kernels' arguments have indices, so their type is a parameter.

template <class Arguments> DEVICE long long source_row(const Arguments &args, long long row)
{
    if constexpr (GATHERS)
        return row_among(args.gather[row], args.gather_rows);
    else
        return row;
}

template <class Arguments> DEVICE long long target_row(const Arguments &args, long long row)
{
    if constexpr (SCATTERS)
        return row_among(args.scatter[row], args.scatter_rows);
    else
        return row;
}

template <class Arguments> DEVICE bool has_target(const Arguments &args, long long row)
{
    return !SCATTERS || target_row(args, row) != NO_ROW;
}
