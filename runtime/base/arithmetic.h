// Integer arithmetic for sizes.
#pragma once

#include <cstdint>

namespace tflserve {

// For a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// Sums and products of sizes that a model or a request chose. They stop at a value far above every
// limit, so the check that follows refuses the result, and a few of them can still be added.
inline constexpr int64_t kSaturated = int64_t{1} << 58;

constexpr int64_t Saturate(int64_t a) {
  return a > kSaturated ? kSaturated : a < -kSaturated ? -kSaturated : a;
}

constexpr int64_t SaturatingAdd(int64_t a, int64_t b) {
  return Saturate(Saturate(a) + Saturate(b));
}

constexpr int64_t SaturatingMul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return Saturate(product);
  return (a < 0) == (b < 0) ? kSaturated : -kSaturated;
}

}  // namespace tflserve
