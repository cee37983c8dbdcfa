// Rules of quantization and of fused activations that several families share.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/base/status.h"
#include "runtime/graph/options.h"
#include "runtime/graph/tensor.h"

namespace tflserve {

template <typename T>
struct Bounds {
  T low;
  T high;
};

// One scale and zero point for a whole tensor.
struct Affine {
  float scale = 1;
  int32_t zero_point = 0;
};

// Fails unless the tensor has exactly one positive scale, and a zero point that its type can hold.
// `role` is what the message calls the tensor.
StatusOr<Affine> AffineOf(const Tensor& tensor, std::string_view role);

// The range of an integer type of at most 32 bits, narrow ones included.
Bounds<int32_t> RangeOf(DType type);

// What the "activation" option clamps to. As in LiteRT, TANH and SIGN_BIT clamp nothing.
StatusOr<Bounds<float>> ActivationBounds(const Options& options);

// Real bounds as stored values of `type`.
Bounds<int32_t> QuantizeBounds(Bounds<float> bounds, DType type, Affine affine);

}  // namespace tflserve
