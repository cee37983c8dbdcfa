// Reductions along the middle axis of [outer, length, inner] values, which are float32, signed
// integers, uint8 or bools.
#pragma once

#include <cstdint>

#include "runtime/graph/dtype.h"

namespace tflserve {

struct AroundAxis {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

// Integers wrap around. Maxima and minima pass over NaN.
enum class Reduction : uint8_t { kSum, kProduct, kMax, kMin };

// Writes [outer, inner] results. `length` and `inner` are at least 1, and `out` is not `in`.
using ReduceKernel = void (*)(const void* in, void* out, AroundAxis shape);

// The results have the same type. There are no sums or products in types narrower than 32 bits.
ReduceKernel FindReduceKernel(Reduction reduction, DType type);

// From int8, uint8 or int16 to float32 sums.
ReduceKernel WideningSumKernel(DType type);

// values[i] = (values[i] - offset) / divisor
void ShiftAndDivide(float* values, int64_t count, float offset, float divisor);

// Writes where the first maximum or minimum is, or 0 if all are NaN. `length` is at least 1.
void FindExtremes(Reduction reduction, DType type, const void* in, int32_t* out, AroundAxis shape);

}  // namespace tflserve
