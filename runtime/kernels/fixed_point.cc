#include "runtime/kernels/fixed_point.h"

#include <gemmlowp/fixedpoint/fixedpoint.h>

#include <array>
#include <cmath>
#include <vector>

namespace tflserve {
namespace {

std::vector<int16_t> Tabulate(int16_t (*function)(int16_t)) {
  std::vector<int16_t> table(size_t{1} << 16);
  for (size_t i = 0; i < table.size(); ++i) table[i] = function(static_cast<int16_t>(i));
  return table;
}

template <int kIntegerBits>
const int16_t* TanhTable() {
  static const std::vector<int16_t> table = Tabulate([](int16_t x) {
    return gemmlowp::tanh(gemmlowp::FixedPoint<int16_t, kIntegerBits>::FromRaw(x)).raw();
  });
  return table.data();
}

}  // namespace

Multiplier::Multiplier(double factor) {
  int exponent = 0;
  int64_t fraction = std::llround(std::ldexp(std::frexp(std::min(0x1p28, factor), &exponent), 31));
  if (fraction > INT32_MAX) {
    fraction /= 2;
    ++exponent;
  }
  fraction_ = exponent < -31 ? 0 : static_cast<int32_t>(fraction);
  left_ = std::max(exponent, 0);
  right_ = std::clamp(-exponent, 0, 31);
}

Int16Curve Int16Curve::Sigmoid() {
  static const std::vector<int16_t> table = Tabulate([](int16_t x) {
    return gemmlowp::logistic(gemmlowp::FixedPoint<int16_t, kGateIntegerBits>::FromRaw(x)).raw();
  });
  return Int16Curve(table.data());
}

Int16Curve Int16Curve::Tanh(int integer_bits) {
  constexpr std::array kTables = {TanhTable<0>, TanhTable<1>, TanhTable<2>, TanhTable<3>,
                                  TanhTable<4>, TanhTable<5>, TanhTable<6>};
  static_assert(kTables.size() == kMaxIntegerBits + 1);
  return Int16Curve(kTables.at(integer_bits)());
}

int IntegerBitsOf(float scale) {
  if (!(scale > 0)) return -1;
  const double exponent = std::log2(scale);
  const bool whole = std::abs(exponent - std::round(exponent)) < 1e-3;
  return whole ? 15 + static_cast<int>(std::round(exponent)) : -1;
}

}  // namespace tflserve
