// The parts of reduce.h that are not worth a version for each CPU.
#pragma once

#include "runtime/kernels/reduce.h"

namespace tflserve {

// For integers and bools.
ReduceKernel PlainReduceKernel(Reduction reduction, DType type);

void FindExtremesPlainly(Reduction reduction, DType type, const void* in, int32_t* out,
                         AroundAxis shape);

}  // namespace tflserve
