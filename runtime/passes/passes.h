// Rewrites that make a graph cheaper to run. passes.cc lists them.
//
// A call that succeeded gives the same answer afterwards, up to the rounding of floats. One that
// failed may now succeed, where the fault was in something that no output needs. A node
// that could never succeed may now fail the load, if the operand at fault has become a constant.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/graph/graph.h"

namespace tflserve {

// What one pass did, over all the times that it ran.
struct PassReport {
  std::string_view name;
  int64_t edits = 0;
  int64_t nodes_removed = 0;  // Less those that it added.
};

struct PassOptions {
  // For a graph that will be written to a file: no fused operators, and no larger constants.
  bool standard_only = false;
  // Checks the graph after each pass, and fails with the name of one that broke it.
  bool validate = false;
  // The most that expanding compressed weights may take.
  int64_t max_weight_bytes = int64_t{16} << 30;
  // If set, it gets an entry for each pass that changed anything, in the order of the list.
  std::vector<PassReport>* report = nullptr;
};

// `graph` must have passed Validate and CheckOperators, and will pass them again. Signatures keep
// their inputs and outputs. Time is about linear in the size of the graph.
Status RunPasses(Graph& graph, const PassOptions& options = {});

}  // namespace tflserve
