// Widening packed integers.
#pragma once

#include <cstdint>

#include "runtime/graph/dtype.h"

namespace tflserve {

// Elements `first` to `first + count` of packed int4, uint4 or int2 data, each as a byte.
void UnpackIntegers(DType type, const uint8_t* packed, int64_t first, int64_t count, int8_t* out);

}  // namespace tflserve
