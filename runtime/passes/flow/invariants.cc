#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/evaluate.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/flow/flow.h"
#include "runtime/passes/flow/loop.h"

namespace tflserve {
namespace {

// Work that the call might never have done is only risked up to this size.
constexpr int64_t kMostSpeculatedElements = 1 << 22;

bool RunsAtLeastOnce(const Loop& loop) {
  return std::ranges::any_of(loop.Counters(), [](const Counter& counter) {
    return counter.only_test && counter.limit->known() && counter.start < counter.limit->offset;
  });
}

// Whether it fails, if at all, because of shapes or options, and never because of a value.
bool FailsOnlyToPrepare(const Editor& edit, const Node& node) {
  if (IsUnaryElementwise(node) || IsBroadcasting(node)) {
    return IsFloat(edit, node.inputs[0]) ||
           IsAny(node, {"ADD", "SUB", "MUL", "CAST", "LESS", "LESS_EQUAL", "GREATER",
                        "GREATER_EQUAL", "EQUAL", "NOT_EQUAL", "MAXIMUM", "MINIMUM"});
  }
  return IsReshape(node) ||
         IsAny(node, {"BATCH_MATMUL", "CONCATENATION", "CONV_2D", "FILL", "FULLY_CONNECTED", "MEAN",
                      "PACK", "SLICE", "SOFTMAX", "SPLIT", "STRIDED_SLICE", "SUM", "TRANSPOSE"});
}

// The same question where some size is open, for the operators that attention over a sequence uses.
bool PreparesAtAnySize(const Editor& edit, const Node& node) {
  if (InputOf(node, 0) == kAbsent) return false;
  const Facts& in = edit.facts(node.inputs[0]);
  if (Is(node, "SHAPE")) return true;
  if (Is(node, "TRANSPOSE")) return OrderOf(edit, node).has_value();
  if (Is(node, "FULLY_CONNECTED")) return MultipliesLastAxis(edit, node, in);
  if (!ReadsOnlyFloats(edit, node) || HasActivation(node)) return false;
  if (IsAny(node, {"ABS", "EXP", "LOGISTIC", "NEG", "RELU", "SQUARE", "TANH"})) return true;
  return IsAny(node, {"ADD", "SUB", "MUL", "DIV"}) &&
         (BroadcastsInto(edit.facts(node.inputs[1]), in) ||
          BroadcastsInto(in, edit.facts(node.inputs[1])));
}

bool CannotFail(const Editor& edit, int n) {
  const Node& node = edit.node(n);
  if (PreparesAtAnySize(edit, node)) return true;
  const auto forecast = FailsOnlyToPrepare(edit, node) ? Prepare(edit, n) : std::nullopt;
  return forecast && std::ranges::all_of(forecast->shapes, [](const Shape& shape) {
           return shape.Count() <= kMostSpeculatedElements;
         });
}

// `inner` is the loop's condition or its body.
void Hoist(Loop& loop, Editor& inner, bool certainly_runs) {
  NodeCopier copier(inner, loop.outer(), loop.node());
  absl::flat_hash_set<int> invariant;
  const auto is_marked = [&](int t) { return invariant.contains(t); };
  for (int slot = 0; slot < loop.size(); ++slot) {
    if (!loop.invariant(slot)) continue;
    copier.Bind(inner.inputs()[slot], loop.initial(slot));
    invariant.insert(inner.inputs()[slot]);
  }
  const auto is_fixed = [&](int t) {
    return t == kAbsent || is_marked(t) || inner.tensor(t).constant();
  };

  std::vector<int> originals;
  for (const int n : inner.Nodes()) {
    const Node& node = inner.node(n);
    // A node that reads only constants was left unfolded on purpose.
    if (!inner.pure(n) || !node.subgraphs.empty() || !std::ranges::all_of(node.inputs, is_fixed) ||
        std::ranges::none_of(node.inputs, is_marked) || !(certainly_runs || CannotFail(inner, n))) {
      continue;
    }
    copier.Copy(n);
    invariant.insert(node.outputs.begin(), node.outputs.end());
    originals.insert(originals.end(), node.outputs.begin(), node.outputs.end());
  }

  // Those that only other hoisted nodes read are dropped again with the loop's unneeded variables.
  std::vector<int> copies(originals.size());
  std::ranges::transform(originals, copies.begin(), [&](int t) { return copier.Tensor(t); });
  int slot = loop.AddInvariants(copies);
  for (const int t : originals) inner.Replace(t, inner.inputs()[slot++]);
}

}  // namespace

void HoistInvariants(Editor& edit) {
  Loop::Each(edit, [](Loop& loop) {
    Hoist(loop, loop.body(), RunsAtLeastOnce(loop));
    Hoist(loop, loop.condition(), true);
  });
}

}  // namespace tflserve
