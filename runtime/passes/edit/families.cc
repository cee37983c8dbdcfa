#include "runtime/passes/edit/families.h"

#include <algorithm>

namespace tflserve {

// clang-format off
bool IsUnaryElementwise(const Node& node) {
  return IsAny(node, {
      "ABS", "CAST", "CEIL", "COS", "DEQUANTIZE", "ELU", "EXP", "FAKE_QUANT", "FLOOR", "GELU",
      "HARD_SWISH", "LEAKY_RELU", "LOG", "LOGICAL_NOT", "LOGISTIC", "NEG", "QUANTIZE", "RELU",
      "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "ROUND", "RSQRT", "SIGN", "SIN", "SQRT", "SQUARE",
      "TANH"});
}

bool IsBroadcasting(const Node& node) {
  return IsAny(node, {
      "ADD", "BITWISE_XOR", "DIV", "EQUAL", "FLOOR_DIV", "FLOOR_MOD", "GREATER", "GREATER_EQUAL",
      "LESS", "LESS_EQUAL", "LOGICAL_AND", "LOGICAL_OR", "MAXIMUM", "MINIMUM", "MUL", "NOT_EQUAL",
      "POW", "PRELU", "RIGHT_SHIFT", "SELECT_V2", "SQUARED_DIFFERENCE", "SUB"});
}
// clang-format on

bool IsReshape(const Node& node) { return IsAny(node, {"RESHAPE", "SQUEEZE", "EXPAND_DIMS"}); }

int BeforeReshape(const Editor& edit, int t) {
  const int n = edit.Producer(t);
  return n != kAbsent && edit.pure(n) && IsReshape(edit.node(n)) ? edit.node(n).inputs[0] : t;
}

bool ReadsOnlyFloats(const Editor& edit, const Node& node) {
  return std::ranges::all_of(node.inputs, [&](int t) { return t == kAbsent || IsFloat(edit, t); });
}

std::optional<std::vector<int64_t>> OrderOf(const Editor& edit, const Node& transpose) {
  auto order = edit.facts(transpose.inputs[1]).Ints();
  if (!order || std::ssize(*order) != edit.facts(transpose.inputs[0]).rank()) return std::nullopt;
  for (int64_t axis = 0; axis < std::ssize(*order); ++axis) {
    if (std::ranges::count(*order, axis) != 1) return std::nullopt;
  }
  return order;
}

bool MultipliesLastAxis(const Editor& edit, const Node& product, const Facts& input) {
  const Tensor* weights = edit.Constant(product.inputs[1]);
  if (weights == nullptr || weights->shape.rank() != 2 || weights->shape.Count() == 0 ||
      input.Size(-1) != weights->shape[1] || product.outputs.size() != 1 ||
      product.options.Flag("shuffled")) {
    return false;
  }
  const Tensor* bias = edit.Constant(InputOf(product, 2));
  return InputOf(product, 2) == kAbsent ||
         (bias != nullptr && bias->shape == Shape{weights->shape[0]});
}

bool IsHybrid(const Editor& edit, const Node& product) {
  return IsFloat(edit, product.inputs[0]) && !IsFloat(edit, product.inputs[1]);
}

}  // namespace tflserve
