// The fixed-point arithmetic of integer recurrent cells. A cell feeds its rounding errors back to
// itself, so this follows LiteRT's bit for bit, where other operators requantize in float.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace tflserve {

template <typename T>
constexpr T Saturated(int64_t value) {
  return static_cast<T>(
      std::clamp<int64_t>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

// value / 2^bits, with ties away from zero.
constexpr int64_t RoundingShift(int64_t value, int bits) {
  const int64_t half = (int64_t{1} << bits) >> 1;
  return (value + half - (value < 0 && bits > 0 ? 1 : 0)) >> bits;
}

// A real factor as a fraction of 31 bits and a power of two. Applying it rounds twice.
class Multiplier {
 public:
  Multiplier() = default;
  // `factor` must not be negative.
  explicit Multiplier(double factor);

  int32_t operator()(int32_t value) const {
    const int64_t raised = Saturated<int32_t>(int64_t{value} << left_);
    return static_cast<int32_t>(RoundingShift((raised * fraction_ + (1 << 30)) >> 31, right_));
  }

 private:
  int32_t fraction_ = 0;
  int left_ = 0;
  int right_ = 0;
};

// A function from int16 to a fraction of 15 bits. Its table is made on first use, and then serves
// all models.
class Int16Curve {
 public:
  static constexpr int kGateIntegerBits = 3;
  static constexpr int kMaxIntegerBits = 6;

  Int16Curve() = default;
  static Int16Curve Sigmoid();  // Of a number with kGateIntegerBits.
  static Int16Curve Tanh(int integer_bits = kGateIntegerBits);

  // `x` must be within the range of int16.
  int32_t operator()(int32_t x) const { return table_[static_cast<uint16_t>(x)]; }

 private:
  explicit Int16Curve(const int16_t* table) : table_(table) {}

  const int16_t* table_ = nullptr;
};

// How many integer bits an int16 with this scale has, or -1 unless the scale is a power of two.
int IntegerBitsOf(float scale);

}  // namespace tflserve
