#include <algorithm>

#include "runtime/graph/bulk.h"
#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/flow/call.h"
#include "runtime/passes/flow/flow.h"

namespace tflserve {
namespace {

// The subgraph that the node runs in every call, or kAbsent.
int CertainCallee(const Editor& edit, const Node& node) {
  if (Is(node, "STABLEHLO_COMPOSITE")) return node.subgraphs[0];
  if (!IsAny(node, {"IF", "STABLEHLO_CASE"})) return kAbsent;
  const Tensor* selector = edit.Constant(node.inputs[0]);
  if (selector == nullptr || selector->shape.Count() != 1) return kAbsent;
  if (Is(node, "IF")) return node.subgraphs[*selector->data.as<uint8_t>() != 0 ? 0 : 1];
  const int32_t index = *selector->data.as<int32_t>();
  return index >= 0 && index < std::ssize(node.subgraphs) ? node.subgraphs[index]
                                                          : node.subgraphs.back();
}

// Charges for long names, scales and options, beyond the one unit of each node.
bool SpendOnBulk(const Editor& callee, Allowance& allowance) {
  return std::ranges::all_of(callee.Nodes(), [&](int n) {
    const Node& node = callee.node(n);
    int64_t bulk = Bulk(node);
    for (const auto* list : {&node.inputs, &node.outputs, &node.intermediates}) {
      for (const int t : *list) bulk += t == kAbsent ? 0 : Bulk(callee.tensor(t)) - 1;
    }
    return allowance.Spend(bulk - 1);
  });
}

void Inline(Editor& edit, int n, int s) {
  GraphEditor& graph = edit.graph();
  const Node& node = edit.node(n);
  const Editor& callee = graph.subgraph(s);
  const auto overwritten = [&](int t) { return edit.overwritten(t); };
  if (graph.has_state(s) || (edit.options().standard_only && !graph.exclusive(s)) ||
      std::ranges::any_of(node.inputs, overwritten) ||
      std::ranges::any_of(node.outputs, overwritten) ||
      !graph.allowances().copied_nodes.Spend(callee.size()) ||
      !SpendOnBulk(callee, graph.allowances().copied_nodes)) {
    return;
  }
  NodeCopier copier(callee, edit, n);
  const std::span<const int> arguments = std::span(node.inputs).last(callee.inputs().size());
  for (size_t k = 0; k < arguments.size(); ++k) copier.Bind(callee.inputs()[k], arguments[k]);
  for (const int inner : callee.Nodes()) copier.Copy(inner);
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    edit.Replace(node.outputs[k], copier.Tensor(callee.outputs()[k]));
  }
  edit.Remove(n);
}

// An IF or a CASE whose branches are its own.
class Choice {
 public:
  Choice(Editor& edit, int n) : edit_(edit), n_(n), node_(edit.node(n)) {
    for (const int s : node_.subgraphs) branches_.push_back(&edit.graph().subgraph(s));
  }

  // A result that is the same argument in every branch does not have to go through them.
  void ForwardArguments() {
    absl::flat_hash_map<int, size_t> positions;
    for (size_t k = 0; k + 1 < node_.inputs.size(); ++k) positions[branches_[0]->inputs()[k]] = k;
    for (size_t k = 0; k < node_.outputs.size(); ++k) {
      const auto found = positions.find(branches_[0]->outputs()[k]);
      if (found != positions.end() && std::ranges::all_of(branches_, [&](const Editor* branch) {
            return branch->outputs()[k] == branch->inputs()[found->second];
          })) {
        edit_.Replace(node_.outputs[k], node_.inputs[found->second + 1]);
      }
    }
  }

  void DropUnreadResults() {
    std::vector<bool> keep;
    keep.reserve(node_.outputs.size());
    for (const int t : node_.outputs) keep.push_back(!edit_.Uses(t).empty());
    if (!std::ranges::contains(keep, false)) return;
    for (Editor* branch : branches_) {
      branch->SetOutputs(Kept(branch->outputs(), keep));
      branch->Sweep();
    }
    Node node = node_;
    node.outputs = Kept(node.outputs, keep);
    edit_.Rewrite(n_, std::move(node));
  }

  void DropUnneededArguments() {
    const bool returns_handles = std::ranges::any_of(
        node_.outputs, [&](int t) { return edit_.tensor(t).type == DType::kResource; });
    absl::flat_hash_map<int, size_t> firsts;
    std::vector<bool> keep(node_.inputs.size() - 1);
    for (size_t k = 0; k < keep.size(); ++k) {
      const size_t first = firsts.try_emplace(node_.inputs[k + 1], k).first->second;
      for (Editor* branch : branches_) {
        branch->Replace(branch->inputs()[k], branch->inputs()[first]);
        TakeIn(edit_, node_.inputs[k + 1], *branch, branch->inputs()[first], returns_handles);
        if (!branch->Uses(branch->inputs()[first]).empty()) keep[first] = true;
      }
    }
    if (!std::ranges::contains(keep, false)) return;
    for (Editor* branch : branches_) branch->SetInputs(Kept(branch->inputs(), keep));
    Node node = node_;
    node.inputs = Kept(node.inputs, keep, 1);
    edit_.Rewrite(n_, std::move(node));
  }

 private:
  Editor& edit_;
  int n_;
  const Node& node_;
  std::vector<Editor*> branches_;
};

}  // namespace

void InlineCalls(Editor& edit) {
  for (const int n : edit.Nodes()) {
    if (const int s = CertainCallee(edit, edit.node(n)); s != kAbsent) Inline(edit, n, s);
  }
}

void SimplifyBranches(Editor& edit) {
  for (const int n : edit.Nodes()) {
    if (!IsAny(edit.node(n), {"IF", "STABLEHLO_CASE"}) || !MayRefit(edit, n)) continue;
    Choice choice(edit, n);
    choice.ForwardArguments();
    choice.DropUnreadResults();
    choice.DropUnneededArguments();
  }
}

}  // namespace tflserve
