#include "runtime/passes/flow/call.h"

#include <algorithm>

#include "runtime/graph/bulk.h"
#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/flow/flow.h"

namespace tflserve {
namespace {

using Types = std::vector<DType>;

Types TypesOf(const Subgraph& subgraph, std::span<const int> list) {
  Types types;
  types.reserve(list.size());
  for (const int t : list) types.push_back(subgraph.tensors[t].type);
  return types;
}

bool CallFits(const Graph& graph, const Subgraph& caller, const Node& node) {
  const bool loops = Is(node, "WHILE");
  const bool selects = IsAny(node, {"IF", "STABLEHLO_CASE"});
  if (node.subgraphs.empty() || std::ranges::contains(node.inputs, kAbsent) ||
      (IsAny(node, {"WHILE", "IF"}) && node.subgraphs.size() != 2)) {
    return false;
  }
  const Types arguments = TypesOf(caller, std::span(node.inputs).subspan(selects ? 1 : 0));
  const Types results = TypesOf(caller, node.outputs);
  for (size_t k = 0; k < node.subgraphs.size(); ++k) {
    const Subgraph& callee = graph.subgraphs[node.subgraphs[k]];
    if (TypesOf(callee, callee.inputs) != arguments ||
        TypesOf(callee, callee.outputs) != (loops && k == 0 ? Types{DType::kBool} : results)) {
      return false;
    }
  }
  return !loops || arguments == results;
}

}  // namespace

Status CheckCalls(const Graph& graph) {
  for (const int s : CalleesFirst(graph)) {
    const Subgraph& subgraph = graph.subgraphs[s];
    for (size_t n = 0; n < subgraph.nodes.size(); ++n) {
      const Node& node = subgraph.nodes[n];
      if (!IsControlFlow(node) || CallFits(graph, subgraph, node)) continue;
      return Invalid(
          "subgraph {}: node {} ({}) has {} inputs and {} outputs; expected the number and the "
          "types of those of the subgraphs that it calls",
          s, n, node.op, node.inputs.size(), node.outputs.size());
    }
  }
  return OkStatus();
}

void UnshareSubgraphs(Graph& graph, Allowances& allowances) {
  std::vector<bool> taken(graph.subgraphs.size());
  std::vector<bool> holds_state;  // A copy would have variables of its own.
  holds_state.reserve(graph.subgraphs.size());
  for (const Subgraph& subgraph : graph.subgraphs) {
    holds_state.push_back(std::ranges::any_of(subgraph.tensors, &Tensor::variable));
  }
  std::vector<int> pending;
  const auto take = [&](int s) {
    if (!taken[s]) pending.push_back(s);
    taken[s] = true;
  };
  for (const GraphSignature& signature : graph.signatures) take(signature.subgraph);
  // Copies are made from the originals, whose calls still name other originals.
  const std::vector<Subgraph> originals = graph.subgraphs;
  std::vector<int64_t> bulks;
  bulks.reserve(originals.size());
  for (const Subgraph& original : originals) bulks.push_back(Bulk(original));
  while (!pending.empty()) {
    const int s = pending.back();
    pending.pop_back();
    std::vector<Node> nodes = std::move(graph.subgraphs[s].nodes);
    for (Node& node : nodes) {
      if (!IsControlFlow(node)) continue;
      for (int& callee : node.subgraphs) {
        const Subgraph& original = originals[callee];
        if (!taken[callee] || holds_state[callee] ||
            !allowances.copied_nodes.Spend(bulks[callee])) {
          take(callee);
          continue;
        }
        callee = static_cast<int>(graph.subgraphs.size());
        graph.subgraphs.push_back(original);
        pending.push_back(callee);
      }
    }
    graph.subgraphs[s].nodes = std::move(nodes);
  }
}

bool MayRefit(const Editor& edit, int n) {
  const Node& node = edit.node(n);
  const GraphEditor& graph = edit.graph();
  const auto overwritten = [&](int t) { return edit.overwritten(t); };
  return std::ranges::none_of(node.inputs, overwritten) &&
         std::ranges::none_of(node.outputs, overwritten) &&
         std::ranges::all_of(node.subgraphs,
                             [&](int s) { return graph.exclusive(s) && !graph.has_state(s); });
}

void TakeIn(const Editor& caller, int argument, Editor& callee, int parameter,
            bool returns_handles) {
  if (callee.Uses(parameter).empty()) return;
  const int producer = caller.Producer(argument);
  const bool is_handle =
      !returns_handles && producer != kAbsent && Is(caller.node(producer), "VAR_HANDLE");
  if (!is_handle && !caller.tensor(argument).constant()) return;
  const int64_t bulk = is_handle ? Bulk(caller.node(producer)) : Bulk(caller.tensor(argument));
  if (!caller.graph().allowances().copied_nodes.Spend(bulk - 1)) return;
  NodeCopier copier(caller, callee, callee.first());
  if (is_handle) copier.Copy(producer);
  callee.Replace(parameter, copier.Tensor(argument));
}

std::vector<int> Kept(const std::vector<int>& list, const std::vector<bool>& keep, size_t first) {
  std::vector<int> kept;
  for (size_t k = 0; k < list.size(); ++k) {
    if (k < first || keep[k - first]) kept.push_back(list[k]);
  }
  return kept;
}

}  // namespace tflserve
