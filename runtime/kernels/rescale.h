#pragma once

#include <cstdint>
#include <span>

#include "runtime/kernels/matmul.h"

namespace tflserve {

// out[i] = sums[i] * multipliers[i % multipliers.size()], requantized with ties going up.
// `count` is a multiple of the number of multipliers.
void RescaleToInt16(const float* sums, int64_t count, std::span<const float> multipliers,
                    const Requantization& requantization, int16_t* out);

}  // namespace tflserve
