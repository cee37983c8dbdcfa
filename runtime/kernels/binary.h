// Functions of two numbers, applied to runs.
#pragma once

#include <cstdint>

#include "runtime/graph/dtype.h"
#include "runtime/kernels/elementwise.h"

namespace tflserve {

// Integers wrap around. Dividing one by 0 gives 0, and a negative power of one is 1.
enum class Binary : uint8_t {
  // On float32, these four clamp to the coefficients' `low` and `high`.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kPow,
  kAtan2,
  kMax,  // The second operand, if either is NaN.
  kMin,
  kSquaredDifference,
  kFloorDiv,
  kFloorMod,
  kPrelu,
  kAnd,
  kOr,
  kXor,
  kShiftRight,  // By a distance that is first brought within the type's width.
  kShiftLeft,   // 0 for a distance outside the type's width.
  // The rest give bools.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
};

constexpr bool IsComparison(Binary function) { return function >= Binary::kEqual; }

// The kernel for this CPU and for operands of `type`, or null if there is none.
ElementwiseKernel BinaryKernel(Binary function, DType type);

// For int8 or uint8 operands and results. With x = (a - a_zero) * a_scale and y likewise, these
// store round(x + y) or round(x * y), clamped to `low` and `high`, plus `out_zero`.
ElementwiseKernel QuantizedSumKernel(DType type);
ElementwiseKernel QuantizedProductKernel(DType type);

}  // namespace tflserve
