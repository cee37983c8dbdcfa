#include "runtime/kernels/window.h"

#include <algorithm>

#include "runtime/base/arithmetic.h"
#include "runtime/graph/options.h"
#include "runtime/graph/shape.h"

namespace tflserve {

StatusOr<Window> Window::Make(int64_t input, int64_t taps, int64_t stride, int64_t dilation,
                              int64_t padding) {
  if (std::min({taps, stride, dilation}) < 1 ||
      std::max(SaturatingMul(taps, dilation), stride) > kMaxDimension) {
    return Invalid("the window has size {}, stride {} and dilation {}; each must be from 1 to {}",
                   taps, stride, dilation, kMaxDimension);
  }
  Window window{.input = input, .taps = taps, .stride = stride, .dilation = dilation};
  if (padding == static_cast<int>(Padding::kSame)) {
    window.output = CeilDiv(input, stride);
    window.pad = std::max<int64_t>((window.output - 1) * stride + window.Extent() - input, 0) / 2;
  } else if (padding == static_cast<int>(Padding::kValid)) {
    window.output = (input + stride - window.Extent()) / stride;
    if (input == 0) window.output = 0;
    if (window.output < 0) {
      return Invalid("a window of {} does not fit in an input of {}", window.Extent(), input);
    }
  } else {
    return Invalid("padding is {}; expected 0 (SAME) or 1 (VALID)", padding);
  }
  return window;
}

}  // namespace tflserve
