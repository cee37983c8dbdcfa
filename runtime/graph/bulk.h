// What copying part of a graph costs, in units of about a node with short names and few options.
// A file can give one node or tensor megabytes, and have it inlined thousands of times.
#pragma once

#include <cstdint>

#include "runtime/graph/graph.h"

namespace tflserve {

// Each is at least 1. Constants' data is shared by their copies, and does not count.
int64_t Bulk(const Tensor& tensor);
int64_t Bulk(const Node& node);
int64_t Bulk(const Subgraph& subgraph);

}  // namespace tflserve
