#pragma once

#include <string_view>

#include "runtime/base/status.h"
#include "runtime/graph/tensor.h"

namespace tflserve {

// The array in the untrusted bytes of a NumPy .npy file, as a constant. It may hold little-endian
// numbers, bools or byte strings, in C order.
StatusOr<Tensor> ParseNpy(std::string_view file);

}  // namespace tflserve
