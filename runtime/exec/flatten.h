// From a Graph to Code.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/exec/code.h"
#include "runtime/exec/variables.h"
#include "runtime/ops/weight_store.h"

namespace tflserve {

// The most operands that a model may have once every subgraph is inlined wherever it is called.
int64_t OperandLimit(const Graph& graph);

// What the signatures of one model share while they are compiled.
struct Compilation {
  const Graph& graph;
  const Variables& variables;
  WeightStore& weights;
  WeightStore& expanded;  // Dense forms of sparse constants, most of which are dropped again.
  int64_t operands = 0;
  const int64_t max_operands = OperandLimit(graph);
};

// Compiles one subgraph, giving its outputs at `output_positions`. The variables in `state` become
// extra inputs and outputs; the others are constants with their initial values.
StatusOr<std::unique_ptr<const Code>> Flatten(Compilation& compilation, int subgraph,
                                              std::span<const int> output_positions,
                                              std::span<const int> state);

}  // namespace tflserve
