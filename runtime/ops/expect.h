// Checks of an input's shape that many operators make, besides those of NodeShapes. `role` is what
// the message calls the input.
#pragma once

#include <string_view>

#include "runtime/ops/node.h"

namespace tflserve {

// Of any rank.
inline Status ExpectOneElement(const NodeShapes& node, int k, std::string_view role) {
  if (node.shape(k).Count() == 1) return OkStatus();
  return Invalid("the {} has shape {}; expected one element", role, node.shape(k));
}

inline Status ExpectLeastRank(const NodeShapes& node, int k, int least, std::string_view role) {
  if (node.shape(k).rank() >= least) return OkStatus();
  return Invalid("the {} has shape {}; expected rank {} or more", role, node.shape(k), least);
}

}  // namespace tflserve
