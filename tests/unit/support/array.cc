// Arrays, and the matchers that compare them.

#include <bit>
#include <cmath>
#include <ostream>
#include <random>

#include "runtime/graph/strings.h"
#include "runtime/kernels/targets.h"
#include "runtime/ops/quantization.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

// Calls `visit` with a value of the C++ type of each number in a tensor of `type`.
template <typename Visit>
void WithNumberType(DType type, const Visit& visit) {
  using enum DType;
  // clang-format off
  switch (type) {
    case kFloat32: case kComplex64: return visit(float{});
    case kFloat64: case kComplex128: return visit(double{});
    case kInt8: return visit(int8_t{});
    case kInt16: return visit(int16_t{});
    case kInt32: return visit(int32_t{});
    case kInt64: return visit(int64_t{});
    case kUint16: case kFloat16: case kBfloat16: return visit(uint16_t{});
    case kUint32: return visit(uint32_t{});
    case kUint64: return visit(uint64_t{});
    default: return visit(uint8_t{});
  }
  // clang-format on
}

bool IsComplex(DType type) { return type == DType::kComplex64 || type == DType::kComplex128; }
bool IsHalf(DType type) { return type == DType::kFloat16 || type == DType::kBfloat16; }

double HalfToDouble(DType type, uint16_t bits) {
  if (type == DType::kBfloat16) return std::bit_cast<float>(uint32_t{bits} << 16);
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

// The nearest, by bisection over the ordered bit patterns.
uint16_t DoubleToHalf(DType type, double value) {
  const uint16_t infinity = type == DType::kBfloat16 ? 0x7F80 : 0x7C00;
  if (std::isnan(value)) return infinity | 0x7FFF;
  const double size = std::abs(value);
  uint16_t below = 0;
  for (int bit = 1 << 14; bit > 0; bit /= 2) {
    if ((below | bit) <= infinity && HalfToDouble(type, below | bit) <= size) below |= bit;
  }
  if (below < infinity && HalfToDouble(type, below + 1) - size < size - HalfToDouble(type, below)) {
    ++below;
  }
  return std::signbit(value) ? below | 0x8000 : below;
}

bool Close(double got, double want, double tolerance) {
  return got == want || (std::isnan(got) && std::isnan(want)) || std::abs(got - want) <= tolerance;
}

// Empty if they match.
std::string Difference(const Array& got, const Array& want, double tolerance) {
  if (got.type != want.type || got.shape != want.shape) return "the type or the shape differs";
  if (got.type == DType::kString) return got.data == want.data ? "" : "the strings differ";
  const std::vector<double> found = got.Numbers();
  const std::vector<double> expected = want.Numbers();
  for (size_t k = 0; k < found.size(); ++k) {
    if (!Close(found[k], expected[k], tolerance)) {
      return fmt::format("element {} is {}; expected {}", k, found[k], expected[k]);
    }
  }
  return "";
}

class OutcomeMatcher : public ::testing::MatcherInterface<const Outcome&> {
 public:
  OutcomeMatcher(std::vector<Array> outputs, double tolerance, std::string error)
      : outputs_(std::move(outputs)), tolerance_(tolerance), error_(std::move(error)) {}

  bool MatchAndExplain(const Outcome& outcome, ::testing::MatchResultListener* why) const override {
    if (!outcome.ok()) {
      *why << outcome.status();
      return !error_.empty() && Message(outcome.status()).contains(error_);
    }
    for (const Array& output : *outcome) *why << output << " ";
    if (!error_.empty() || outcome->size() != outputs_.size()) return false;
    for (size_t k = 0; k < outputs_.size(); ++k) {
      const std::string difference = Difference((*outcome)[k], outputs_[k], tolerance_);
      if (difference.empty()) continue;
      *why << "where in output " << k << " " << difference;
      return false;
    }
    return true;
  }

  void DescribeTo(std::ostream* out) const override {
    *out << (error_.empty() ? "yields" : "fails with: " + error_);
    for (const Array& output : outputs_) *out << " " << output;
  }

 private:
  std::vector<Array> outputs_;
  double tolerance_;
  std::string error_;
};

}  // namespace

Array Array::Quantized(float scale, int64_t zero_point) const {
  return {type, shape, data, {.scales = {scale}, .zero_points = {zero_point}}};
}

Array Array::PerChannel(std::vector<float> scales, int axis) const {
  std::vector<int64_t> zero_points(scales.size());
  return {type, shape, data, {std::move(scales), std::move(zero_points), axis}};
}

std::vector<double> Array::Numbers() const {
  std::vector<double> numbers(shape.Count() * (IsComplex(type) ? 2 : 1));
  WithNumberType(type, [&]<typename T>(T) {
    for (int64_t k = 0; k < std::ssize(numbers); ++k) {
      if (ByteWidth(type) == 0) {
        numbers[k] = PackedElement(type, data.as<uint8_t>(), k);
      } else {
        numbers[k] = IsHalf(type) ? HalfToDouble(type, data.as<uint16_t>()[k])
                                  : static_cast<double>(data.as<T>()[k]);
      }
    }
  });
  return numbers;
}

std::ostream& operator<<(std::ostream& out, const Array& array) {
  constexpr int64_t kMostShown = 32;
  out << ToString(array.type) << ToString(array.shape) << " {";
  const bool strings = array.type == DType::kString;
  const std::vector<double> numbers = strings ? std::vector<double>() : array.Numbers();
  const int64_t count = strings ? array.shape.Count() : std::ssize(numbers);
  for (int64_t k = 0; k < std::min(count, kMostShown); ++k) {
    out << (k > 0 ? ", " : "")
        << (strings ? Quoted(StringsView(array.data.data())[k])
                    : fmt::format("{:.7g}", numbers[k]));
  }
  return out << (count > kMostShown ? ", ...}" : "}");
}

Array Numbers(DType type, const Shape& shape, const std::vector<double>& values) {
  TFL_CHECK(std::ssize(values) == shape.Count() * (IsComplex(type) ? 2 : 1));
  const int bits = BitWidth(type);
  const auto fill = [&](uint8_t* data) {
    WithNumberType(type, [&]<typename T>(T) {
      for (size_t k = 0; k < values.size(); ++k) {
        if (bits < 8) {
          data[k * bits / 8] |= (static_cast<int>(values[k]) & ((1 << bits) - 1)) << (k * bits % 8);
        } else {
          reinterpret_cast<T*>(data)[k] =
              static_cast<T>(IsHalf(type) ? DoubleToHalf(type, values[k]) : values[k]);
        }
      }
    });
  };
  return {type, shape, Bytes::Make<uint8_t>(ByteSize(type, shape.Count()), fill), {}};
}

using Values = const std::vector<double>&;
Array F32(const Shape& shape, Values values) { return Numbers(DType::kFloat32, shape, values); }
Array I8(const Shape& shape, Values values) { return Numbers(DType::kInt8, shape, values); }
Array U8(const Shape& shape, Values values) { return Numbers(DType::kUint8, shape, values); }
Array I16(const Shape& shape, Values values) { return Numbers(DType::kInt16, shape, values); }
Array I32(const Shape& shape, Values values) { return Numbers(DType::kInt32, shape, values); }
Array I64(const Shape& shape, Values values) { return Numbers(DType::kInt64, shape, values); }
Array Bools(const Shape& shape, Values values) { return Numbers(DType::kBool, shape, values); }

Array Strings(const Shape& shape, const std::vector<std::string_view>& values) {
  TFL_CHECK(std::ssize(values) == shape.Count());
  return {DType::kString, shape, PackStrings(values), {}};
}

Array Random(DType type, const Shape& shape, uint32_t seed) {
  std::mt19937 random(seed);
  const bool real =
      type == DType::kFloat32 || type == DType::kFloat64 || IsHalf(type) || IsComplex(type);
  const bool is_unsigned = type == DType::kUint32 || type == DType::kUint64;
  auto [low, high] = RangeOf(BitWidth(type) <= 16 ? type
                             : is_unsigned        ? DType::kUint16
                                                  : DType::kInt16);
  if (type == DType::kBool) low = 0, high = 1;
  std::vector<double> values(shape.Count() * (IsComplex(type) ? 2 : 1));
  for (double& value : values) {
    const double unit = static_cast<double>(random()) / 0x1p32;
    value = real ? 2 * unit - 1 : low + std::floor(unit * (high - low + 1));
  }
  return Numbers(type, shape, values);
}

::testing::Matcher<const Outcome&> Yields(const Array& output, double tolerance) {
  return YieldsAll({output}, tolerance);
}

::testing::Matcher<const Outcome&> YieldsAll(const std::vector<Array>& outputs, double tolerance) {
  return ::testing::MakeMatcher(new OutcomeMatcher(outputs, tolerance, ""));
}

::testing::Matcher<const Outcome&> FailsWith(std::string text) {
  TFL_CHECK(!text.empty());
  return ::testing::MakeMatcher(new OutcomeMatcher({}, 0, std::move(text)));
}

void ForEachTarget(const std::function<void()>& test) {
  for (const std::string_view target : SimdTargets()) {
    SCOPED_TRACE(std::string(target));
    ASSERT_EQ(UseSimdTarget(target), OkStatus());
    test();
  }
  ASSERT_EQ(UseSimdTarget(SimdTargets().front()), OkStatus());
}

}  // namespace tflserve::testing
