#pragma once

#include "runtime/base/status.h"
#include "runtime/graph/graph.h"

namespace tflserve {

// Removes TensorFlow 1's Switch and Merge, which old files hold as custom operators and no kernel
// can run. A Switch with a constant predicate loses its dead branch, a Merge left with one input
// disappears, and the nodes between a Switch on a run-time predicate and its Merge become an IF.
//
// `graph` must have passed Validate, and passes it afterwards. It need not pass CheckOperators.
Status LowerSwitchAndMerge(Graph& graph);

}  // namespace tflserve
