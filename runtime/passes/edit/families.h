// Groups of builtin operators that passes treat alike.
#pragma once

#include "runtime/graph/graph.h"

namespace tflserve {

// One input, and each element of the output depends only on the element in its place.
bool IsUnaryElementwise(const Node& node);

// The same for several inputs, which broadcast.
bool IsBroadcasting(const Node& node);

// The output is the bytes of input 0 under another shape.
bool IsReshape(const Node& node);

// Whether its "activation" option is other than kNone.
inline bool HasActivation(const Node& node) { return node.options.Int("activation") != 0; }

}  // namespace tflserve
