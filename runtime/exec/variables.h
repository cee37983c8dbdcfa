// Finds a model's state: resource variables, hash tables and variable tensors.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/graph/graph.h"

namespace tflserve {

class WeightStore;

struct Variables {
  struct Variable {
    Tensor initial;        // A constant. A hash table is a variant.
    bool written = false;  // By a signature, and not only by an initializer.
  };

  // The variable that a variable tensor is, or that the output of a VAR_HANDLE or HASHTABLE names.
  int At(int subgraph, int tensor) const { return by_tensor.at({subgraph, tensor}); }

  std::vector<Variable> all;
  std::map<std::pair<int, int>, int> by_tensor;
  // For each subgraph: whether it, or one that it calls, writes any variable.
  std::vector<bool> writes;
  // The subgraphs that CALL_ONCE names, in the order that they are reached.
  std::vector<int> initializers;
};

// The type that a node which takes a handle expects the resource to have.
DType AccessedType(const Subgraph& subgraph, const Node& node);

// `graph` must have passed CheckOperators. Initial values are those before any initializer has run.
StatusOr<Variables> FindVariables(const Graph& graph, WeightStore& weights);

}  // namespace tflserve
