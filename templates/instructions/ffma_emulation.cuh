// What the instruction of ffma.cuh does, for the host to run.
#include "templates/platform/cuda.cuh"

DEVICE void add_product(float &sum, float x, float y)
{
    sum = fmaf(x, y, sum);
}
