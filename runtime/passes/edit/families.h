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

// Whether its "activation" option is other than kNone.
inline bool HasActivation(const Node& node) { return node.options.Int("activation") != 0; }

// A TRANSPOSE's order of axes, if it is known and valid.
std::optional<std::vector<int64_t>> OrderOf(const Editor& edit, const Node& transpose);

// Whether a FULLY_CONNECTED has well-formed constant weights and bias, whose rows are as long as
// the last axis of `input`.
bool MultipliesLastAxis(const Editor& edit, const Node& product, const Facts& input);

// Whether a convolution or product quantizes its float input as it runs. The result then depends on
// all the elements that share a scale.
bool IsHybrid(const Editor& edit, const Node& product);

}  // namespace tflserve
