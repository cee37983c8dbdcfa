// Pieces of graph that several passes make.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// A constant target for RESHAPE that gives a tensor this shape, if there is one: at most one
// dimension may be open, and then no other may be 0.
std::optional<std::vector<int64_t>> TargetFor(const Facts& facts);

// A constant vector of the type of tensor `like`, which is int32 or int64.
int AddIntsLike(Editor& edit, int like, const std::vector<int64_t>& values);

int AddReshape(Editor& edit, int before, int t, const std::vector<int64_t>& target);

// Pads the height and the width of an image: `amounts` is top, bottom, left, right. With nothing to
// add, it returns `t`.
int AddImagePad(Editor& edit, int before, int t, const std::vector<int64_t>& amounts);

// Copies nodes from one subgraph into another, with the constants that they read.
class NodeCopier {
 public:
  NodeCopier(const Editor& from, Editor& to, int before) : from_(from), to_(to), before_(before) {}

  // Says that the tensor `original` is `copy` on the other side.
  void Bind(int original, int copy) { copies_[original] = copy; }
  bool bound(int original) const { return copies_.contains(original); }
  // `original` is kAbsent, bound, or a constant.
  int Tensor(int original);
  // Binds the node's outputs.
  void Copy(int n);

 private:
  const Editor& from_;
  Editor& to_;
  int before_;
  absl::flat_hash_map<int, int> copies_;
};

}  // namespace tflserve
