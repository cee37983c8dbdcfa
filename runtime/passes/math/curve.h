#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// Elementwise nodes that compute one tensor from one other and from constants of one element. They
// are thus a function of a single number, which can be tabulated.
struct Curve {
  int input = kAbsent;
  int output = kAbsent;
  std::vector<int> nodes;  // From the last to the first.
  int input_reads = 0;
};

// Calls `visit` on ever longer curves that end with node `n`, for as long as it returns true.
void ForEachCurve(const Editor& edit, int n, absl::FunctionRef<bool(const Curve&)> visit);

// The curve's output for these values of its input, as a constant of rank 1. Absent if an operator
// fails on one of them.
std::optional<Tensor> Tabulate(const Editor& edit, const Curve& curve, const Bytes& inputs);

}  // namespace tflserve
