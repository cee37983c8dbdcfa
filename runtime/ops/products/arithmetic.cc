#include "runtime/ops/products/arithmetic.h"

#include <algorithm>
#include <cmath>

#include "runtime/kernels/rescale.h"
#include "runtime/ops/math/numbers.h"

namespace tflserve {
namespace {

using Kind = Matmul::Kind;

bool IsReal(DType type) {
  return type == DType::kFloat32 || type == DType::kFloat16 || type == DType::kBfloat16;
}

float RealAt(DType type, const std::byte* data, int64_t index) {
  if (type == DType::kFloat32) return reinterpret_cast<const float*>(data)[index];
  float value = 0;
  ToFloats({type}, data + index * ByteWidth(type), &value, 1);
  return value;
}

Status ReadBlockScales(const Tensor& weights, Arithmetic& arithmetic) {
  const Quantization& q = weights.quantization;
  if (!IsReal(q.block_scales->type) || !IsReal(arithmetic.input.type)) {
    return Unsupported("blockwise weights have {} scales and a {} input; both must be floats",
                       q.block_scales->type, arithmetic.input.type);
  }
  if (weights.type == DType::kUint8 || weights.shape.Last() == 0) {
    return Unsupported(
        "blockwise weights are {} {}; expected a signed type and rows that are not empty",
        weights.type, weights.shape);
  }
  if (q.block_zero_points != nullptr &&
      std::ranges::any_of(q.block_zero_points->data.span(),
                          [](std::byte b) { return b != std::byte{0}; })) {
    return Unsupported("blockwise weights have zero points; quantize them symmetrically");
  }
  arithmetic.block_size = q.block_size;
  arithmetic.blocks = weights.shape.Last() / q.block_size;
  arithmetic.weight_scales.resize(q.block_scales->shape.Count());
  ToFloats({q.block_scales->type}, q.block_scales->data.data(), arithmetic.weight_scales.data(),
           std::ssize(arithmetic.weight_scales));
  return OkStatus();
}

Status ReadWeightQuantization(const Tensor& weights, int axis, Arithmetic& arithmetic) {
  const Quantization& q = weights.quantization;
  if (q.block_scales != nullptr) return ReadBlockScales(weights, arithmetic);
  if (q.scales.empty()) return Invalid("the weights are {}, but have no scale", weights.type);
  if (q.scales.size() > 1 && q.axis != axis) {
    return Invalid("the weights have scales along axis {}; expected {}, their output channels",
                   q.axis, axis);
  }
  arithmetic.weight_scales = q.scales;
  // With a float input LiteRT ignores zero points, and reads old files' uint8 weights as signed.
  if (IsReal(arithmetic.input.type)) {
    if (weights.type == DType::kUint8) arithmetic.weight_type = DType::kInt8;
    return OkStatus();
  }
  const auto [low, high] = RangeOf(weights.type);
  const int32_t zero = q.zero_point();
  if (zero < low || zero > high ||
      std::ranges::count(q.zero_points, zero) != std::ssize(q.zero_points)) {
    return Invalid("the weights' zero points must all be one number from {} to {}", low, high);
  }
  arithmetic.weight_zero_point = zero;
  return OkStatus();
}

// Any sum but 0 saturates by 2^20, so a larger scale need not become an infinite float.
float CappedScale(double scale) { return static_cast<float>(std::min(scale, 0x1p20)); }

// Floats hold the sums of 16-bit models exactly, or very nearly, if nothing is scaled until the
// end.
void ScaleLast(Arithmetic& a) {
  for (const float scale : a.weight_scales) {
    int exponent = 0;
    double fraction =
        std::frexp(static_cast<double>(a.input.scale) * scale / a.output.scale, &exponent);
    // With 64-bit sums LiteRT keeps 15 bits of it, which a softmax further on makes visible.
    if (a.bias_type != DType::kInt32) {
      fraction = std::min(std::round(fraction * 0x1p15), 0x1p15 - 1) / 0x1p15;
    }
    a.multipliers.push_back(CappedScale(std::ldexp(fraction, exponent)));
  }
  a.input.scale = 1;
  std::ranges::fill(a.weight_scales, 1);
  a.bounds = {-INFINITY, INFINITY};
}

}  // namespace

StatusOr<Arithmetic> Arithmetic::Of(const Tensor& input, const Tensor& weights, int weight_axis,
                                    const Tensor* bias, const Tensor& output,
                                    Bounds<float> bounds) {
  const bool narrow_weights = BitWidth(weights.type) <= 8;
  const bool integer = BitWidth(input.type) == 8 && narrow_weights;
  if (IsReal(input.type) != IsReal(output.type) || (output.type == DType::kInt32 && !integer) ||
      (IsReal(weights.type) && !IsReal(input.type))) {
    return Invalid("a {} input and {} weights cannot give a {} output", input.type, weights.type,
                   output.type);
  }
  Arithmetic result{.weight_type = weights.type,
                    .weight_scales = {1},
                    .bias_type = bias != nullptr ? bias->type : DType::kFloat32,
                    .bounds = bounds};
  const bool raw = output.type == DType::kInt32;  // Plain integers need no quantization.
  result.input = {input.type};
  if (!raw || input.quantization.scale() > 0) {
    ASSIGN_OR_RETURN(result.input, EncodingOf(input, "input"));
  }
  ASSIGN_OR_RETURN(result.output, raw ? Encoding{output.type} : EncodingOf(output, "output"));
  if (!IsReal(weights.type) && !(raw && weights.quantization.empty())) {
    RETURN_IF_ERROR(ReadWeightQuantization(weights, weight_axis, result));
  }

  const auto [low, high] =
      QuantizeBounds(bounds, output.type, {result.output.scale, result.output.zero_point});
  result.requantization = {result.output.zero_point, low, high};
  if (raw) {
    result.kind = Kind::kSums;
  } else if (integer && BitWidth(output.type) == 8) {
    result.kind = Kind::kRequantized;
  } else if (input.type == DType::kFloat32 && output.type == DType::kFloat32 && narrow_weights) {
    result.kind = Kind::kScaled;
  } else if (output.type == DType::kInt16 && (bias == nullptr || !IsReal(bias->type))) {
    ScaleLast(result);
  }
  return result;
}

Status Arithmetic::CheckChannels(int64_t channels, const Shape* bias_shape) const {
  if (weight_scales.size() != 1 && std::ssize(weight_scales) != channels * blocks) {
    return Invalid("the weights have {} scales; expected 1 or {}", weight_scales.size(),
                   channels * blocks);
  }
  if (bias_shape != nullptr && bias_shape->Count() != channels) {
    return Invalid("the bias has shape {}; expected [{}]", *bias_shape, channels);
  }
  return OkStatus();
}

float Arithmetic::Weight(const std::byte* weights, int64_t index) const {
  if (IsReal(weight_type)) return RealAt(weight_type, weights, index);
  int stored = 0;
  if (weight_type == DType::kInt16) {
    stored = reinterpret_cast<const int16_t*>(weights)[index];
  } else if (weight_type == DType::kUint8) {
    stored = static_cast<int>(weights[index]);
  } else {
    stored = PackedElement(weight_type, reinterpret_cast<const uint8_t*>(weights), index);
  }
  return static_cast<float>(stored - weight_zero_point);
}

float Arithmetic::RealBias(const std::byte* bias, int64_t channel) const {
  if (bias == nullptr) return 0;
  if (IsReal(bias_type)) return RealAt(bias_type, bias, channel);
  return static_cast<float>(IntegerBias(bias, channel)) * input.scale * WeightScale(channel);
}

int64_t Arithmetic::IntegerBias(const std::byte* bias, int64_t channel) const {
  if (bias == nullptr) return 0;
  if (bias_type == DType::kInt32) return reinterpret_cast<const int32_t*>(bias)[channel];
  if (bias_type == DType::kInt64) return reinterpret_cast<const int64_t*>(bias)[channel];
  const float units = RealAt(bias_type, bias, channel) / (input.scale * WeightScale(channel));
  return std::abs(units) < 0x1p31F ? std::llround(units) : 0;
}

void Arithmetic::Encode(const float* results, std::byte* out, int64_t count) const {
  if (multipliers.empty()) return FromFloats(output, results, out, count);
  RescaleToInt16(results, count, multipliers, requantization, reinterpret_cast<int16_t*>(out));
}

float Arithmetic::OutputScale(int64_t channel) const {
  return CappedScale(static_cast<double>(input.scale) * WeightScale(channel) / output.scale);
}

}  // namespace tflserve
