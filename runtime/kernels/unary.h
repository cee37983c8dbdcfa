// Functions of one float, applied to runs. math-inl.h says how accurate they are.
#pragma once

#include <cstdint>

#include "runtime/kernels/elementwise.h"

namespace tflserve {

enum class Unary : uint8_t {
  kAbs,
  kNeg,
  kSign,
  kSquare,
  kSqrt,
  kRsqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kFloor,
  kCeil,
  kRound,      // Ties go to the even neighbour.
  kClamp,      // To the coefficients' `low` and `high`: every ReLU.
  kLeakyRelu,  // With the coefficients' `slope`.
  kElu,
  kGelu,
  kGeluByTanh,
  kHardSwish,
  kSigmoid,
  kSwish,
  kTanh,
};

// The float32 kernel for this CPU.
ElementwiseKernel UnaryKernel(Unary function);

// From complex64 to its magnitude, as float32.
ElementwiseKernel MagnitudeKernel();

// `out` may be `in`.
inline void ApplyUnary(Unary function, const float* in, float* out, int64_t count,
                       const Coefficients& coefficients = {}) {
  UnaryKernel(function)(in, nullptr, out, count, coefficients);
}

}  // namespace tflserve
