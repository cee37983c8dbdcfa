// The operator table.
#pragma once

#include <span>
#include <string_view>

#include "runtime/ops/op.h"

namespace tflserve {

// Sorted by origin, then by name.
std::span<const OpDef> AllOps();

// Null if there is no such operator.
const OpDef* FindOp(Origin origin, std::string_view name);
const OpDef* FindOp(const Node& node);

}  // namespace tflserve
