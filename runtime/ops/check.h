// Checking nodes against the operator table.
#pragma once

#include "runtime/ops/op.h"

namespace tflserve {

// Whether the node has the number and the types of inputs and outputs that its row asks for.
Status CheckNode(const OpDef& def, const NodeInfo& node);

// Fails if the graph uses operators that the table lacks, naming them all, and then on the first
// node that does not fit its row.
Status CheckOperators(const Graph& graph);

// "float32, int8 or uint8"
std::string DescribeTypes(const Slot& slot);

}  // namespace tflserve
