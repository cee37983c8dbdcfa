#pragma once

#include <vector>

#include "runtime/format/container.h"
#include "runtime/graph/tensor.h"

namespace tflserve {

// The tensors of one subgraph, with their constants copied out of the file.
StatusOr<std::vector<Tensor>> ReadTensors(Container& container, const file::Subgraph& subgraph);

}  // namespace tflserve
