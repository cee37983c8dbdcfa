// Groups of builtin operators that passes treat alike, and questions about them.
#pragma once

#include <optional>
#include <vector>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// One input, and each element of the output depends only on the element in its place.
bool IsUnaryElementwise(const Node& node);

// The same for several inputs, which broadcast.
bool IsBroadcasting(const Node& node);

// The output is the bytes of input 0 under another shape.
bool IsReshape(const Node& node);

// The input of the reshape that gives `t`; if there is none, `t` itself.
int BeforeReshape(const Editor& edit, int t);

// Of a node with two inputs, the one beside `t`.
inline int OtherOperand(const Node& node, int t) {
  return node.inputs[node.inputs[0] == t ? 1 : 0];
}

inline bool IsFloat(const Editor& edit, int t) { return edit.tensor(t).type == DType::kFloat32; }
// Whether all the inputs that are not absent are float32.
bool ReadsOnlyFloats(const Editor& edit, const Node& node);

// Whether its "activation" option is other than kNone.
inline bool HasActivation(const Node& node) { return node.options.Int("activation") != 0; }

// A TRANSPOSE's order of axes, if it is known and valid.
std::optional<std::vector<int64_t>> OrderOf(const Editor& edit, const Node& transpose);

// The first version of FULLY_CONNECTED that other runtimes read the "keep_dims" option of.
inline constexpr int kFirstVersionWithKeepDims = 5;

// Whether a FULLY_CONNECTED has well-formed constant weights and bias, whose rows are as long as
// the last axis of `input`.
bool MultipliesLastAxis(const Editor& edit, const Node& product, const Facts& input);

// Whether a convolution or product quantizes its float input as it runs. The result then depends on
// all the elements that share a scale.
bool IsHybrid(const Editor& edit, const Node& product);

}  // namespace tflserve
