#include "runtime/ops/quantization.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tflserve {

StatusOr<Affine> AffineOf(const Tensor& tensor, std::string_view role) {
  const Quantization& q = tensor.quantization;
  if (q.scales.size() != 1) {
    return Invalid("the {} is {} with {} quantization scales; expected 1", role, tensor.type,
                   q.scales.size());
  }
  if (q.scale() <= 0) return Invalid("the {} has scale {}; expected above 0", role, q.scale());
  const auto [low, high] = RangeOf(tensor.type);
  if (q.zero_point() < low || q.zero_point() > high) {
    return Invalid("the {} has zero point {}; expected {} to {}", role, q.zero_point(), low, high);
  }
  return Affine{q.scale(), q.zero_point()};
}

Bounds<int32_t> RangeOf(DType type) {
  const int bits = BitWidth(type);
  if (bits == 0 || bits >= 32) return {INT32_MIN, INT32_MAX};
  if (type == DType::kUint4 || type == DType::kUint8 || type == DType::kUint16) {
    return {0, (1 << bits) - 1};
  }
  return {-(1 << (bits - 1)), (1 << (bits - 1)) - 1};
}

StatusOr<Bounds<float>> ActivationBounds(const Options& options) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const int64_t code = options.Int("activation");
  switch (static_cast<Activation>(code)) {
    case Activation::kRelu:
      return Bounds<float>{0, kInfinity};
    case Activation::kReluN1To1:
      return Bounds<float>{-1, 1};
    case Activation::kRelu6:
      return Bounds<float>{0, 6};
    case Activation::kNone:
    case Activation::kTanh:
    case Activation::kSignBit:
      return Bounds<float>{-kInfinity, kInfinity};
  }
  return Invalid("the fused activation is {}; expected 0 to 5", code);
}

Bounds<int32_t> QuantizeBounds(Bounds<float> bounds, DType type, Affine affine) {
  const Bounds<int32_t> range = RangeOf(type);
  const auto quantize = [&](float real) {
    const double stored = static_cast<double>(std::round(real / affine.scale)) + affine.zero_point;
    return static_cast<int32_t>(std::clamp<double>(stored, range.low, range.high));
  };
  return {quantize(bounds.low), quantize(bounds.high)};
}

}  // namespace tflserve
