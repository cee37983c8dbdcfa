#include "runtime/tools/census.h"

#include <algorithm>

#include "runtime/tools/table.h"

namespace tflserve {

void Census::Add(const Graph& graph, int64_t Count::* column) {
  for (const Subgraph& subgraph : graph.subgraphs) {
    for (const Node& node : subgraph.nodes) {
      const std::string op = node.origin == Origin::kCustom ? Quoted(node.op) : node.op;
      auto entry = std::ranges::lower_bound(operators, op, {}, &Count::op);
      if (entry == operators.end() || entry->op != op) entry = operators.insert(entry, {.op = op});
      ++((*entry).*column);
    }
  }
}

std::string FormatCensus(const Census& census, bool only_changes) {
  std::vector<TableRow> rows = {{"operator", "before", "after"}};
  const auto add = [&](const Census::Count& count) {
    rows.push_back({count.op, std::to_string(count.before), std::to_string(count.after)});
  };
  Census::Count total{.op = "all"};
  for (const Census::Count& count : census.operators) {
    total.before += count.before;
    total.after += count.after;
    if (!only_changes || count.before != count.after) add(count);
  }
  add(total);
  std::string text = "Operators\n" + FormatTable(rows, "lrr");
  if (census.passes.empty()) return text;

  rows = {{"pass", "nodes"}};
  for (const PassReport& pass : census.passes) {
    rows.push_back({std::string(pass.name),
                    pass.nodes_removed == 0 ? "0" : fmt::format("{:+}", -pass.nodes_removed)});
  }
  return text + "\nPasses that applied\n" + FormatTable(rows, "lr");
}

}  // namespace tflserve
