// What the instructions of cp_async.cuh do, for the host to run.
#include "templates/platform/warp_emulation.cuh"

DEVICE void commit_copies()
{
    emulate(PTX_CP_ASYNC_COMMIT);
}

template <int PENDING> DEVICE void wait_for_copies()
{
    emulate(PTX_CP_ASYNC_WAIT, PENDING);
}

DEVICE unsigned not_hoisted(unsigned value)
{
    return value;
}
