// The transforms of Winograd's 3x3 convolution. A tile of `size` by `size` outputs, for a size of 2
// or 4, takes (size + 2)^2 products for each pair of channels, and not 9 * size^2.
#pragma once

#include <cstdint>

namespace tflserve {

// Transformed values are planes of channels, `plane_step` floats apart, one for each of the
// (size + 2)^2 points. Each plane has room for a whole number of vectors.

// `pixels` are the tile's (size + 2)^2 inputs, row by row.
void WinogradInput(int size, const float* const* pixels, int64_t channels, float* planes,
                   int64_t plane_step);

struct WinogradResult {
  float* const* pixels = nullptr;         // The tile's size^2 outputs, row by row.
  const float* const* addends = nullptr;  // Likewise, or null. They may be the outputs.
  const float* bias = nullptr;
  int64_t channels = 0;
  float low = 0;
  float high = 0;
};

void WinogradOutput(int size, const float* planes, int64_t plane_step,
                    const WinogradResult& result);

// `filter` is [3][3][channels].
void WinogradFilter(int size, const float* filter, int64_t channels, float* planes,
                    int64_t plane_step);

}  // namespace tflserve
