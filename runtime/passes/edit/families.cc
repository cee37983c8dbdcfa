#include "runtime/passes/edit/families.h"

#include "runtime/passes/edit/editor.h"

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

}  // namespace tflserve
