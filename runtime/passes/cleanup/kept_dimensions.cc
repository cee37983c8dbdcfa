#include <algorithm>
#include <map>

#include "runtime/passes/cleanup/cleanup.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/graph_editor.h"

namespace tflserve {
namespace {

// Longer arithmetic than any normalization has on its statistics.
constexpr int kMaxDepth = 8;

// Restates arithmetic on reductions of the last axis in the shape that keeps that axis.
class Restater {
 public:
  Restater(Editor& edit, int reshape)
      : edit_(edit), reshape_(reshape), kept_(*edit.facts(edit.node(reshape).outputs[0]).dims) {}

  bool CanRestate(int t, int depth) {
    ++visits_;
    const int n = edit_.Producer(t);
    if (n == kAbsent || !edit_.pure(n) || depth > kMaxDepth || !IsFloat(edit_, t)) return false;
    const Node& node = edit_.node(n);
    if (IsAny(node, {"MEAN", "SUM"})) return ReducesLastAxis(node);
    return (IsUnaryElementwise(node) || IsBroadcasting(node)) && node.inputs.size() <= 2 &&
           !std::ranges::all_of(node.inputs, [&](int input) { return IsNumber(input); }) &&
           std::ranges::all_of(node.inputs, [&](int input) {
             return IsNumber(input) || (edit_.SameShape(input, t) && CanRestate(input, depth + 1));
           });
  }

  // After CanRestate: no fewer than the nodes that Restate will add.
  int visits() const { return visits_; }

  int Restate(int t) {
    if (IsNumber(t)) return t;
    if (restated_.contains(t)) return restated_[t];
    Node node = edit_.node(edit_.Producer(t));
    if (IsAny(node, {"MEAN", "SUM"})) {
      node.options.SetInt("keep_dims", 1);
      node.inputs[1] = edit_.AddInts({1}, {std::ssize(kept_) - 1});
    } else {
      for (int& input : node.inputs) input = Restate(input);
    }
    return restated_[t] = edit_.AddOp(reshape_, node.op, node.inputs, t, node.options);
  }

 private:
  bool IsNumber(int t) const {
    return edit_.Constant(t) != nullptr && edit_.tensor(t).shape.Count() == 1 &&
           edit_.tensor(t).shape.rank() <= std::ssize(kept_);
  }

  // Other axes may be reduced too, if their size is 1.
  bool ReducesLastAxis(const Node& node) const {
    const std::optional<Dims>& in = edit_.facts(node.inputs[0]).dims;
    const auto axes = edit_.facts(node.inputs[1]).Ints();
    const int64_t rank = std::ssize(kept_);
    if (!in || !axes || std::ssize(*in) != rank ||
        !std::equal(kept_.begin(), kept_.end() - 1, in->begin())) {
      return false;
    }
    const auto is_last = [&](int64_t axis) { return axis == -1 || axis == rank - 1; };
    return std::ranges::any_of(*axes, is_last) && std::ranges::all_of(*axes, [&](int64_t axis) {
             return is_last(axis) || edit_.facts(node.inputs[0]).Size(axis) == 1;
           });
  }

  Editor& edit_;
  int reshape_;
  Dims kept_;
  std::map<int, int> restated_;
  int visits_ = 0;
};

}  // namespace

void KeepReducedDimensions(Editor& edit) {
  edit.Each({"RESHAPE", "EXPAND_DIMS"}, [&](int n) {
    const int input = edit.node(n).inputs[0];
    const int output = edit.node(n).outputs[0];
    if (edit.facts(output).Size(-1) != 1) return;
    Restater restater(edit, n);
    if (restater.CanRestate(input, 0) &&
        edit.graph().allowances().copied_nodes.Spend(restater.visits())) {
      edit.Replace(output, restater.Restate(input));
    }
  });
}

}  // namespace tflserve
