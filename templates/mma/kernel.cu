// The mma family: mma.sync, in the pipeline that it shares with others.
#include "templates/mma/multiply.cuh"
#include "templates/mma/warp_writer.cuh"

#include "templates/mma/pipeline.cuh"
