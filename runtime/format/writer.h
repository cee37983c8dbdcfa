// From a Graph to the bytes of a .tflite file.
#pragma once

#include <string>

#include "runtime/base/status.h"
#include "runtime/graph/graph.h"

namespace tflserve {

// Fails on a fused operator, and on an option that the operator's table does not have.
StatusOr<std::string> SerializeModel(const Graph& graph);

}  // namespace tflserve
