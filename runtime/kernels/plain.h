// Elementwise kernels that are not worth a version for each CPU: plain loops, which the compiler
// vectorizes where it can. Each function returns null for what it lacks.
#pragma once

#include "runtime/graph/dtype.h"
#include "runtime/kernels/binary.h"
#include "runtime/kernels/unary.h"

namespace tflserve {

// What BinaryKernel has no vector code for.
ElementwiseKernel PlainBinaryKernel(Binary function, DType type);

// On integers and float64: kClamp, whose finite bounds are from -128 to 127 and include 0, and for
// signed types kAbs, kNeg and kSign.
ElementwiseKernel PlainUnaryKernel(Unary function, DType type);

ElementwiseKernel NotKernel();

enum class ComplexPart : uint8_t { kReal, kImaginary, kMagnitude };

// From complex64 to float32, or from complex128 to float64.
ElementwiseKernel ComplexPartKernel(ComplexPart part, DType type);

template <ElementwiseKernel kKernel>
void Swapped(const void* a, const void* b, void* out, int64_t count, const Coefficients& c) {
  kKernel(b, a, out, count, c);
}

}  // namespace tflserve
