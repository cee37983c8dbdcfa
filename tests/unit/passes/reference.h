#pragma once

#include <vector>

#include "runtime/graph/graph.h"

namespace tflserve::testing {

struct Plain {
  Shape shape;
  std::vector<double> values;
};

// Runs a subgraph in the most obvious way, sharing no code with the runtime. It knows only the
// operators that RandomGraph uses, in the ways that it uses them.
std::vector<Plain> Interpret(const Graph& graph, int subgraph, const std::vector<Plain>& inputs);

}  // namespace tflserve::testing
