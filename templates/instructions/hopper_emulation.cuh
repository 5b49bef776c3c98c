// What the instructions of hopper.cuh do, after the PTX manual, for the host to run.
#include "templates/instructions/hopper_descriptor.cuh"
#include "templates/instructions/tma_emulation.cuh"

DEVICE void wgmma_begin()
{
    emulate(PTX_WGMMA_FENCE);
}

DEVICE void wgmma_commit()
{
    emulate(PTX_WGMMA_COMMIT);
}

template <int PENDING> DEVICE void wgmma_wait()
{
    emulate(PTX_WGMMA_WAIT, PENDING);
}

// The emulator reads the shape and types from the same text as a GPU's compiler would.
DEVICE const char *wgmma_form(int width)
{
#define FORM(COLUMNS, SHAPE, ...) width == COLUMNS ? SHAPE WGMMA_MAJORS:
    return EACH_WIDTH(FORM) "";
}

template <int WIDTH, class D>
DEVICE void wgmma(D &d, descriptor of_a, descriptor of_b, int accumulate)
{
    emulate(PTX_WGMMA, (word)d, of_a.bits(), of_b.bits(), accumulate, (word)wgmma_form(WIDTH));
}

template <int WIDTH, class D>
DEVICE void wgmma(D &d, unsigned (&a)[4], descriptor of_b, int accumulate = true)
{
    emulate(PTX_WGMMA, (word)d, 0, of_b.bits(), accumulate, (word)wgmma_form(WIDTH), (word)a);
}
