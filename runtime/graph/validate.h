#pragma once

#include "runtime/base/status.h"
#include "runtime/graph/graph.h"

namespace tflserve {

// How deeply subgraphs may call one another.
inline constexpr int kMaxNesting = 64;

// Checks all that graph.h and tensor.h promise of a Graph. It knows nothing of single operators.
Status Validate(const Graph& graph);

}  // namespace tflserve
