#pragma once

#include <cstdint>

#include "runtime/base/status.h"

namespace tflserve {

// A window that slides along one axis, for convolutions and pooling. Tap `t` of output `o` reads
// input `o * stride + t * dilation - pad`, or padding where that is outside the input.
struct Window {
  int64_t input = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // Before the first input.
  int64_t output = 1;

  // `padding` is the value of the option: SAME or VALID. All the numbers are checked.
  static StatusOr<Window> Make(int64_t input, int64_t taps, int64_t stride, int64_t dilation,
                               int64_t padding);

  // From the first tap to the last, inclusive.
  int64_t Extent() const { return (taps - 1) * dilation + 1; }
};

}  // namespace tflserve
