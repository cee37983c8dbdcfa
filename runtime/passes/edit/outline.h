#pragma once

#include <span>
#include <string_view>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// Puts one node of the fused operator `op` in the place of `members`, which become its `parts`, in
// execution order. Returns the new node.
//
// Its inputs are `first_inputs`, which must be distinct and may be constants, and then the other
// tensors that members read from outside, in order of first use. Other constants go into the parts.
// Its outputs are the members' outputs that something else reads, in execution order.
//
// Changes nothing and returns kAbsent if a member is not pure or calls a subgraph, if nothing reads
// the result, or if no valid order is found: as when a path leaves the members and comes back.
int Outline(Editor& edit, std::span<const int> members, std::string_view op, Options options = {},
            std::span<const int> first_inputs = {});

}  // namespace tflserve
