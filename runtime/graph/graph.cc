#include "runtime/graph/graph.h"

#include <algorithm>

namespace tflserve {

bool IsAny(const Node& node, std::initializer_list<std::string_view> ops) {
  return node.origin == Origin::kBuiltin && std::ranges::contains(ops, node.op);
}

std::string Describe(const Subgraph& subgraph, int node_index) {
  const Node& node = subgraph.nodes[node_index];
  std::string text = node.origin == Origin::kCustom ? Quoted(node.op) : node.op;
  if (!node.outputs.empty() && !subgraph.tensors[node.outputs[0]].name.empty()) {
    text += " " + Quoted(subgraph.tensors[node.outputs[0]].name);
  }
  return fmt::format("node {} ({})", node_index, text);
}

std::string Describe(const Graph& graph, int subgraph, int node_index) {
  const std::string node = Describe(graph.subgraphs[subgraph], node_index);
  return subgraph == 0 ? node : fmt::format("subgraph {}, {}", subgraph, node);
}

}  // namespace tflserve
