// Facts of the common operators where their own Prepare cannot be asked, since a size is open.
#pragma once

#include <optional>
#include <span>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// A node as a rule sees it. Its options, and the shapes and values of its inputs, may be nonsense.
class Site {
 public:
  Site(const Editor& edit, int n) : edit_(edit), n_(n) {}

  const Editor& edit() const { return edit_; }
  int number() const { return n_; }
  const Node& node() const { return edit_.node(n_); }
  const Options& options() const { return node().options; }
  Symbols& symbols() const { return edit_.symbols(); }
  // Empty for an input that is absent.
  const Facts& in(size_t k) const {
    static const Facts kNothing;
    return InputOf(node(), k) == kAbsent ? kNothing : edit_.facts(node().inputs[k]);
  }

 private:
  const Editor& edit_;
  int n_;
};

// Gives the shape that all the node's outputs have, or nothing if it cannot tell the rank.
using ShapeRule = std::optional<Dims> (*)(const Site&);

// Null if the operator has none.
ShapeRule FindShapeRule(const Node& node);

// The rules of the operators that only move elements.
ShapeRule FindLayoutRule(const Node& node);

// Follows values through shape arithmetic. `outputs` already hold the shapes.
void InferValues(const Site& site, std::span<Facts> outputs);

// An axis that may count from the end, as one from 0 to rank - 1.
inline std::optional<int> AxisOf(int64_t axis, int rank) {
  const StatusOr<int> resolved = ResolveAxis(axis, rank);
  return resolved.ok() ? std::optional(*resolved) : std::nullopt;
}

// The same for the single value of a tensor.
std::optional<int> AxisOf(const Facts& axis, int rank);

}  // namespace tflserve
