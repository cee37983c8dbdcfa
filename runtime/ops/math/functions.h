// Which function each elementwise operator computes.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "runtime/graph/graph.h"
#include "runtime/kernels/binary.h"
#include "runtime/kernels/unary.h"
#include "runtime/ops/op.h"

namespace tflserve {

struct UnaryOperator {
  std::string_view name;
  Unary function;
  Slot types;
  Coefficients coefficients{};
};

struct BinaryOperator {
  std::string_view name;
  Binary function;
  Slot types;
  // Whether it works on the real numbers that quantized integers stand for, or on those integers.
  bool dequantizes = false;
};

std::span<const UnaryOperator> UnaryOperators();
std::span<const BinaryOperator> BinaryOperators();

// The operator's entry, adjusted to its options.
std::optional<UnaryOperator> FindUnaryOperator(std::string_view name, const Options& options);
const BinaryOperator* FindBinaryOperator(std::string_view name);

struct KernelCall {
  ElementwiseKernel kernel = nullptr;
  Coefficients coefficients;

  void operator()(const void* a, const void* b, void* out, int64_t count) const {
    kernel(a, b, out, count, coefficients);
  }
};

// What the node does if its inputs and its output are float32. Nothing if it is not one of the
// operators above, or gives bools, or has a bad option.
std::optional<KernelCall> FloatKernelOf(const Node& node);

}  // namespace tflserve
