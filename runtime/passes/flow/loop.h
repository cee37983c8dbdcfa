#pragma once

#include <optional>
#include <vector>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// A loop variable of one integer that starts at a known size and goes up by 1 on each trip.
struct Counter {
  int slot = 0;
  int64_t start = 0;
  Dim value;                 // As the facts of the body have it.
  std::optional<Dim> limit;  // The body runs only while the counter is below this,
  bool only_test = false;    // and perhaps for all of that time.

  // Whether the body only ever sees it below `size`, a number from outside the loop.
  bool StaysBelow(Dim size) const {
    return limit && (*limit == size || (limit->known() && size.known() && *limit <= size));
  }
};

// A WHILE together with its condition and body, which are its own. Its variables are its slots.
class Loop {
 public:
  // Calls `rule` on each such loop in the subgraph.
  static void Each(Editor& edit, absl::FunctionRef<void(Loop&)> rule);

  Editor& outer() const { return outer_; }
  Editor& condition() const { return condition_; }
  Editor& body() const { return body_; }
  int node() const { return node_; }

  int size() const { return static_cast<int>(body_.inputs().size()); }
  // Tensors of the outer subgraph, of the condition, and of the body.
  int initial(int slot) const { return outer_.node(node_).inputs[slot]; }
  int result(int slot) const { return outer_.node(node_).outputs[slot]; }
  int tested(int slot) const { return condition_.inputs()[slot]; }
  int current(int slot) const { return body_.inputs()[slot]; }
  int next(int slot) const { return body_.outputs()[slot]; }
  bool invariant(int slot) const { return current(slot) == next(slot); }

  // The first few counters, which is all that real loops have.
  std::vector<Counter> Counters() const;

  // Makes tensors that the outer subgraph computes available inside. Returns the slot of the first.
  int AddInvariants(const std::vector<int>& tensors);
  // Drops the other slots. Nothing that is kept may depend on them.
  void Keep(const std::vector<bool>& slots);

 private:
  Loop(Editor& outer, int node);

  void FindLimit(Counter& counter) const;

  Editor& outer_;
  Editor& condition_;
  Editor& body_;
  int node_;
};

// The value of a tensor that has exactly one, as far as the facts say.
inline std::optional<Dim> SingleValue(const Facts& facts) {
  return facts.values && facts.values->size() == 1 ? std::optional(facts.values->front())
                                                   : std::nullopt;
}

}  // namespace tflserve
