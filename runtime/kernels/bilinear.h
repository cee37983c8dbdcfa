// The two halves of bilinear resizing: along a row, and between two rows.
#pragma once

#include <cstdint>
#include <span>

namespace tflserve {

// A position between two neighbouring inputs, which may be the same one.
struct Between {
  int32_t first = 0;
  int32_t second = 0;  // Not before the first.
  float weight = 0;    // Of the second.
};

// How many floats past its results InterpolatePixels may write.
inline constexpr int64_t kInterpolationSlack = 16;

// Writes a pixel of `channels` floats for each position in a `row` of `width` pixels.
void InterpolatePixels(const float* row, int64_t width, int64_t channels,
                       std::span<const Between> positions, float* out);

// out[i] = first[i] + (second[i] - first[i]) * weight
void InterpolateRuns(const float* first, const float* second, float weight, float* out,
                     int64_t count);

}  // namespace tflserve
