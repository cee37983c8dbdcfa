// The one signature of all elementwise kernels, so that callers can choose them once and list them.
#pragma once

#include <cstdint>
#include <limits>

namespace tflserve {

// The numbers that an elementwise kernel needs besides its operands. Each reads only its own.
struct Coefficients {
  float low = -std::numeric_limits<float>::infinity();  // What the result is clamped to.
  float high = std::numeric_limits<float>::infinity();
  float slope = 0;  // Of a leaky ReLU.
  // Of arithmetic on quantized bytes.
  float a_scale = 1;
  float b_scale = 1;
  float a_zero = 0;
  float b_zero = 0;
  int32_t out_zero = 0;
};

// out[i] = f(a[i], b[i]) for each i below `count`. A kernel of one operand ignores `b`. `out` may
// be an operand whose elements are no narrower than its own; otherwise it overlaps neither.
using ElementwiseKernel = void (*)(const void* a, const void* b, void* out, int64_t count,
                                   const Coefficients& coefficients);

}  // namespace tflserve
