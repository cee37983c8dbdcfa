// What the passes did to a graph.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/graph/graph.h"
#include "runtime/passes/passes.h"

namespace tflserve {

struct Census {
  struct Count {
    std::string op;
    int64_t before = 0;
    int64_t after = 0;
  };

  // Adds the nodes of all subgraphs to `before` or to `after`.
  void Add(const Graph& graph, int64_t Count::* column);

  std::vector<Count> operators;  // In the order of their names.
  std::vector<PassReport> passes;
};

// Tables of the operators, all or only those whose number has changed, and of the passes.
std::string FormatCensus(const Census& census, bool only_changes);

}  // namespace tflserve
