// Asking an operator itself, at load, what one node gives.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// A model of this one node. Its constants stay constants, and its other inputs are the model's.
Graph Isolate(const Editor& edit, int n);

struct Forecast {
  std::vector<Shape> shapes;  // Of the outputs.
  int64_t work = 0;           // As NodeShapes::SetWork counts it.
};

// What the operator's Prepare says, given the facts of the inputs. Absent if it fails, or if the
// facts are not enough. For an operator that packs weights this takes as long as packing them,
// and is absent once Allowances::trial_bytes are spent.
std::optional<Forecast> Prepare(const Editor& edit, int n);

// The outputs, as constants, of a model that has no inputs. Absent if it fails or would take more
// than `max_bytes` of working memory.
std::optional<std::vector<Tensor>> Evaluate(Graph graph, int64_t max_bytes);

// A constant of the same type as `like`, which is int32 or int64.
Tensor IntegerConstant(const Tensor& like, const Shape& shape, const std::vector<int64_t>& values);

}  // namespace tflserve
