// Depthwise convolution along one line of an image.
//
// Floats and bytes share one kernel. Bytes are first interleaved four rows to a 32-bit word, so
// that one dot product covers four taps of a column, and a word then stands where a float would.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/kernels/matmul.h"

namespace tflserve {

struct DepthwiseLine {
  bool integer = false;
  // Where each tap reads the first position's words. Reading goes on to a whole number of vectors.
  const std::byte* const* taps = nullptr;
  int64_t tap_count = 0;
  // If not 0, taps come in rows of so many neighbouring pixels, and positions are `stride` apart.
  int64_t taps_across = 0;
  int64_t stride = 1;
  // For each vector of channels: the bias or the initial sums, the scales, then each tap's weights.
  const std::byte* weights = nullptr;
  int64_t channels = 0;
  int64_t positions = 0;
  int64_t in_step = 0;  // Bytes from one position to the next.
  std::byte* out = nullptr;
  int64_t out_step = 0;

  float low = 0;  // Of float results.
  float high = 0;
  Requantization requantization;
};

// How many vectors come before the taps' in `weights`.
inline constexpr int64_t kDepthwiseHeader = 2;

void Depthwise(const DepthwiseLine& line);

// Byte k of words[i] is rows[k][i], plus 128 if the bytes are signed.
void InterleaveRows(const std::array<const uint8_t*, 4>& rows, int64_t count, bool are_signed,
                    uint32_t* words);

}  // namespace tflserve
