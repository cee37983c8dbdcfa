#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// Finds tensors that certainly have the same value, by naming each after the first such tensor.
class Numbering {
 public:
  explicit Numbering(const Editor& edit) : edit_(edit) {}

  // Takes it as given that `t` equals `first`.
  void Assume(int t, int first) { firsts_[t] = first; }
  // Names the outputs of a node. Nodes must come in execution order.
  void Visit(int n);
  // The first tensor seen with this value, which may be `t` itself. `t` may be kAbsent.
  int First(int t);

 private:
  const Editor& edit_;
  absl::flat_hash_map<int, int> firsts_;
  absl::flat_hash_map<std::string, int> constants_;
  absl::flat_hash_map<std::string, int> nodes_;
};

}  // namespace tflserve
