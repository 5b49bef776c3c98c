// A multiply-add that the compiler's front end leaves in its place among the others.
#include "templates/platform/cuda.cuh"

DEVICE void add_product(float &sum, float x, float y)
{
    asm volatile("fma.rn.f32 %0, %1, %2, %0;" : "+f"(sum) : "f"(x), "f"(y));
}
