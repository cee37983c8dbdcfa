#include "runtime/passes/edit/graph_editor.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "runtime/graph/bulk.h"
#include "runtime/passes/facts/infer.h"

namespace tflserve {
namespace {

// Recursion is as deep as the nesting, which Validate bounds.
void Visit(const Graph& graph, int s, std::vector<bool>& seen, std::vector<int>& order) {
  if (seen[s]) return;
  seen[s] = true;
  for (const Node& node : graph.subgraphs[s].nodes) {
    for (const int callee : node.subgraphs) Visit(graph, callee, seen, order);
  }
  order.push_back(s);
}

std::vector<const std::byte*> SharedBytes(const Graph& graph) {
  absl::flat_hash_set<const std::byte*> seen;
  std::vector<const std::byte*> shared;
  for (const Subgraph& subgraph : graph.subgraphs) {
    for (const Tensor& tensor : subgraph.tensors) {
      if (tensor.constant() && !seen.insert(tensor.data.data()).second) {
        shared.push_back(tensor.data.data());
      }
    }
  }
  std::ranges::sort(shared);
  return shared;
}

void DropUncalledSubgraphs(Graph& graph) {
  std::vector<int> kept = CalleesFirst(graph);
  std::ranges::sort(kept);
  std::vector<int> numbers(graph.subgraphs.size());
  std::vector<Subgraph> subgraphs;
  for (const int s : kept) {
    numbers[s] = static_cast<int>(subgraphs.size());
    subgraphs.push_back(std::move(graph.subgraphs[s]));
  }
  for (Subgraph& subgraph : subgraphs) {
    for (Node& node : subgraph.nodes) {
      for (int& callee : node.subgraphs) callee = numbers[callee];
    }
  }
  for (GraphSignature& signature : graph.signatures) {
    signature.subgraph = numbers[signature.subgraph];
  }
  graph.subgraphs = std::move(subgraphs);
}

}  // namespace

bool IsControlFlow(const Node& node) {
  return IsAny(node, {"WHILE", "IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE"});
}

std::vector<int> CalleesFirst(const Graph& graph) {
  std::vector<bool> seen(graph.subgraphs.size());
  std::vector<int> order;
  for (const GraphSignature& signature : graph.signatures) {
    Visit(graph, signature.subgraph, seen, order);
  }
  return order;
}

int64_t StoredBytes(const Graph& graph) {
  int64_t bytes = 0;
  absl::flat_hash_set<const std::byte*> counted;
  for (const Subgraph& subgraph : graph.subgraphs) {
    for (const Tensor& tensor : subgraph.tensors) {
      if (counted.insert(tensor.data.data()).second) bytes += std::ssize(tensor.data.span());
    }
  }
  return bytes;
}

Allowances::Allowances(const Graph& graph, const PassOptions& options) {
  int64_t nodes = 0;
  for (const Subgraph& subgraph : graph.subgraphs) nodes += Bulk(subgraph);
  copied_nodes = Allowance(2 * nodes + 20'000);
  most_read_bulk = 8 * nodes + 1'000'000;
  const int64_t stored = StoredBytes(graph);
  derived_bytes = Allowance(std::min(8 * stored + (64 << 20), options.max_weight_bytes));
  // Operators are asked in every round, and in a loop several times.
  trial_bytes = Allowance(128 * stored + (256 << 20));
  expanded_weights = Allowance(options.max_weight_bytes);
}

GraphEditor::GraphEditor(Graph graph, const PassOptions& options, Allowances& allowances)
    : shell_(std::move(graph)),
      options_(options),
      allowances_(allowances),
      order_(CalleesFirst(shell_)),
      entries_(shell_.subgraphs.size()),
      shared_(SharedBytes(shell_)) {
  for (const GraphSignature& signature : shell_.signatures) {
    entries_[signature.subgraph].signature = true;
  }
  for (const int s : order_) Open(s, std::move(shell_.subgraphs[s]));
  shell_.subgraphs.clear();
  if (!too_bulky()) InferGraph(*this);
}

void GraphEditor::Open(int s, Subgraph subgraph) {
  Entry& entry = entries_[s];
  const int tensor_count = static_cast<int>(subgraph.tensors.size());
  entry.editor = std::make_unique<Editor>(*this, std::move(subgraph));
  for (int t = 0; t < tensor_count; ++t) entry.has_state |= entry.editor->overwritten(t);
  entry.pure = !entry.has_state;
  for (const int n : entry.editor->Nodes()) {
    entry.pure &= entry.editor->pure(n);
    for (const int callee : entry.editor->node(n).subgraphs) {
      AddCaller(callee);
      entry.has_state |= has_state(callee);
    }
  }
}

Graph GraphEditor::Build() const {
  Graph graph = shell_;
  graph.subgraphs.resize(entries_.size());
  for (const int s : order_) graph.subgraphs[s] = subgraph(s).Build();
  DropUncalledSubgraphs(graph);
  return graph;
}

}  // namespace tflserve
