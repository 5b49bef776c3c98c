// Which lane holds what for the matrix instructions of AMD's CDNA.
#include "templates/mma/lines.cuh"

// A lane holds LANE_ROWS by LANE_COLUMNS of a fragment, from its own row and column on.
constexpr int LANE_ROWS = 4, LANE_COLUMNS = 1, LANE_ROWS_APART = 1;

DEVICE int lane_row()
{
    return lane() / 16 * 4;
}

DEVICE int lane_column()
{
    return lane() % 16;
}
