#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/kernels/matmul.h"

namespace tflserve {

// Turns each row's `in` from `count` floats into int8 with a scale of its own, as Matmul's kScaled
// reads it. The bytes go to `out`, `out_step` apart. Without `asymmetric` the zero point is 0. A
// row with a value that is not finite gets a scale of NaN.
void QuantizeRows(std::span<MatmulRow> rows, int64_t count, bool asymmetric, std::byte* out,
                  int64_t out_step);

}  // namespace tflserve
