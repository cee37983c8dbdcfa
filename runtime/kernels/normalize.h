// Normalizing `rows` adjacent rows of `columns` floats. `out` may be `in`.
#pragma once

#include <cstdint>

namespace tflserve {

// With d = x - the row's mean, or just x if not `centered`:
// d / sqrt(mean(d^2) + epsilon) * gain + bias.
struct LayerNorm {
  bool centered = true;
  float epsilon = 0;
  const float* gain = nullptr;  // One for each column. Either may be null.
  const float* bias = nullptr;
  bool keeps_mean = false;  // The first d is x in any case.
};

void NormalizeLayers(const LayerNorm& norm, const float* in, float* out, int64_t rows,
                     int64_t columns);

// x / max(the row's Euclidean length, least_length)
void NormalizeLengths(const float* in, float* out, int64_t rows, int64_t columns,
                      float least_length);

}  // namespace tflserve
