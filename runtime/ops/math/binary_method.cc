#include "runtime/ops/math/binary_method.h"

#include <algorithm>
#include <cmath>

#include "runtime/kernels/number_types.h"
#include "runtime/kernels/plain.h"
#include "runtime/ops/quantization.h"

namespace tflserve {
namespace {

// LiteRT compares quantized values as whole numbers of 1/256, so close ones count as equal. It
// rounds twice: after multiplying by the scale's mantissa, and after applying its exponent.
void ToComparable(const Encoding& encoding, const std::byte* in, float* out, int64_t count) {
  ToFloats({encoding.type, 256, encoding.zero_point}, in, out, count);
  int exponent = 0;
  const auto mantissa = static_cast<int64_t>(std::ldexp(std::frexp(encoding.scale, &exponent), 31));
  const float power = std::ldexp(1.0F, std::min(exponent, 100));
  for (int64_t i = 0; i < count; ++i) {
    const int64_t product = (static_cast<int64_t>(out[i]) * mantissa + (1 << 30)) >> 31;
    const double value = static_cast<double>(product) * power;
    const auto rounded = [&] { return static_cast<int64_t>(value + std::copysign(0.5, value)); };
    out[i] = exponent >= 0 ? static_cast<float>(value) : static_cast<float>(rounded());
  }
}

bool Divides(Binary function) {
  return function == Binary::kDiv || function == Binary::kFloorDiv || function == Binary::kFloorMod;
}

}  // namespace

StatusOr<BinaryMethod> BinaryMethod::Choose(const NodeInfo& node, const BinaryOperator& entry) {
  const DType type = node.input(0).type;
  ASSIGN_OR_RETURN(const Bounds<float> bounds, ActivationBounds(node.options()));
  BinaryMethod method;
  method.call_.coefficients = {.low = bounds.low, .high = bounds.high};
  method.b_.type = type;
  if (kInteger.Has(type) && Divides(entry.function)) method.forbidden_ = Forbidden::kZero;
  if (kInteger.Has(type) && entry.function == Binary::kPow) {
    method.forbidden_ = Forbidden::kNegative;
  }

  const bool real = kHalves.Has(type) || (entry.dequantizes && IsQuantized(node.input(0)));
  RETURN_IF_ERROR(real ? method.UseFloats(node, entry.function)
                       : method.UseStoredValues(node, entry.function));
  return method;
}

Status BinaryMethod::UseStoredValues(const NodeInfo& node, Binary function) {
  const DType type = node.input(0).type;
  if (!IsComparison(function) && node.output(0).type != type) {
    return Invalid("the output is {}; expected {}, like the inputs", node.output(0).type, type);
  }
  call_.kernel = BinaryKernel(function, type);
  if (call_.kernel == nullptr) return Invalid("the inputs are {} with no quantization scale", type);
  if (type != DType::kFloat32 && std::isfinite(call_.coefficients.low)) {
    clamp_ = PlainUnaryKernel(Unary::kClamp, type);
  }
  return OkStatus();
}

Status BinaryMethod::UseFloats(const NodeInfo& node, Binary function) {
  ASSIGN_OR_RETURN(a_, EncodingOf(node.input(0), "first input"));
  ASSIGN_OR_RETURN(b_, EncodingOf(node.input(1), "second input"));
  out_ = {DType::kBool};
  if (!IsComparison(function)) {
    ASSIGN_OR_RETURN(out_, EncodingOf(node.output(0), "output"));
  }
  call_.kernel = BinaryKernel(function, DType::kFloat32);
  through_floats_ = true;
  if (kBytes.Has(a_.type) && out_.type == a_.type && function <= Binary::kMul) {
    UseByteKernel(function);
  }
  return OkStatus();
}

void BinaryMethod::UseByteKernel(Binary function) {
  const Coefficients activation = call_.coefficients;
  const Bounds<int32_t> stored =
      QuantizeBounds({activation.low, activation.high}, out_.type, {out_.scale, out_.zero_point});
  const bool product = function == Binary::kMul;
  const float b_scale = product ? b_.scale : b_.scale / out_.scale;
  call_ = {product ? QuantizedProductKernel(a_.type) : QuantizedSumKernel(a_.type),
           {.low = static_cast<float>(stored.low - out_.zero_point),
            .high = static_cast<float>(stored.high - out_.zero_point),
            .a_scale = a_.scale / out_.scale,
            .b_scale = function == Binary::kSub ? -b_scale : b_scale,
            .a_zero = static_cast<float>(a_.zero_point),
            .b_zero = static_cast<float>(b_.zero_point),
            .out_zero = out_.zero_point}};
  through_floats_ = false;
}

Status BinaryMethod::CheckSecondOperand(const std::byte* b, int64_t count) const {
  const bool divides = forbidden_ == Forbidden::kZero;
  const int64_t bad = WithNumberType(b_.type, [&]<typename T>(T /*zero*/) -> int64_t {
    const T* values = reinterpret_cast<const T*>(b);
    const T zero = static_cast<T>(b_.zero_point);
    int64_t i = 0;
    while (i < count && (divides ? values[i] != zero : values[i] >= zero)) ++i;
    return i;
  });
  if (bad == count) return OkStatus();
  if (divides) return Invalid("division by zero: element {} of the divisor is 0", bad);
  return Invalid("element {} of the exponent is negative; integers have no negative powers", bad);
}

void BinaryMethod::Apply(const std::byte* a, const std::byte* b, std::byte* out,
                         int64_t count) const {
  if (through_floats_) return ApplyThroughFloats(a, b, out, count);
  call_(a, b, out, count);
  if (clamp_ != nullptr) clamp_(out, nullptr, out, count, call_.coefficients);
}

void BinaryMethod::ApplyThroughFloats(const std::byte* a, const std::byte* b, std::byte* out,
                                      int64_t count) const {
  alignas(kAlignment) float x[kBlockLength];
  alignas(kAlignment) float y[kBlockLength];
  const bool compares = out_.type == DType::kBool;
  if (compares && kQuantized.Has(a_.type)) {
    ToComparable(a_, a, x, count);
    ToComparable(b_, b, y, count);
  } else {
    ToFloats(a_, a, x, count);
    ToFloats(b_, b, y, count);
  }
  if (compares) return call_(x, y, out, count);
  call_(x, y, x, count);
  FromFloats(out_, x, out, count);
}

}  // namespace tflserve
