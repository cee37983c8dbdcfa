// Quantizing floats by their own range, as dynamic-range models do before each product.
#pragma once

#include <cstdint>

namespace tflserve {

// real = scale * (stored - zero_point)
struct DynamicScale {
  float scale = 1;
  int32_t zero_point = 0;
};

// Symmetric: the largest magnitude becomes 127. Asymmetric: the range, widened to hold 0, spans
// -128 to 127. If a value is infinite or NaN, the scale is NaN.
DynamicScale QuantizeDynamically(const float* in, int64_t count, bool asymmetric, int8_t* out);

}  // namespace tflserve
