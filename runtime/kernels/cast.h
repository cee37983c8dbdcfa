#pragma once

#include <cstdint>

#include "runtime/graph/dtype.h"

namespace tflserve {

// Converts between any two types of fixed width, with no regard to quantization. Integers wrap
// around. Floats are truncated and saturate, and NaN becomes the greatest integer. A type narrower
// than a byte gets what int8 would, brought within its range. A complex number stands for its real
// part. `out` may be `in` if the types are equally wide.
void Cast(DType from, DType to, const void* in, void* out, int64_t count);

}  // namespace tflserve
