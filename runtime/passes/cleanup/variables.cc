#include <algorithm>
#include <map>
#include <set>

#include "runtime/passes/cleanup/cleanup.h"
#include "runtime/passes/edit/graph_editor.h"

namespace tflserve {
namespace {

struct Access {
  int subgraph;
  int node;
};

struct Variable {
  std::vector<Access> reads;
  std::vector<Access> writes;
  bool escapes = false;  // Its handle goes somewhere that is not followed here.
};

using Variables = std::map<std::pair<std::string_view, std::string_view>, Variable>;

void NoteAccesses(const Editor& edit, int s, const Node& handle, Variables& variables) {
  Variable& variable =
      variables[{handle.options.Text("container"), handle.options.Text("shared_name")}];
  for (const Editor::Use& use : edit.Uses(handle.outputs[0])) {
    if (Is(edit.node(use.node), "READ_VARIABLE")) {
      variable.reads.push_back({s, use.node});
    } else if (Is(edit.node(use.node), "ASSIGN_VARIABLE")) {
      variable.writes.push_back({s, use.node});
    } else {
      variable.escapes = true;
    }
  }
}

void Freeze(GraphEditor& graph, const Variable& variable) {
  Editor& initializer = graph.subgraph(variable.writes[0].subgraph);
  const Tensor* value = initializer.Constant(initializer.node(variable.writes[0].node).inputs[1]);
  const auto can_take_it = [&](const Access& read) {
    const Editor& edit = graph.subgraph(read.subgraph);
    const int t = edit.node(read.node).outputs[0];
    const Quantization& declared = edit.tensor(t).quantization;
    return !edit.overwritten(t) && edit.tensor(t).type == value->type &&
           (declared.scales.size() <= 1 || declared == value->quantization);
  };
  if (value == nullptr || !std::ranges::all_of(variable.reads, can_take_it)) return;
  for (const Access& read : variable.reads) {
    Editor& edit = graph.subgraph(read.subgraph);
    const int t = edit.node(read.node).outputs[0];
    Tensor constant = *value;
    constant.quantization = edit.tensor(t).quantization;
    edit.Replace(t, edit.AddTensor(std::move(constant)));
    edit.Remove(read.node);
  }
  initializer.Remove(variable.writes[0].node);
}

void RemoveLeftovers(Editor& edit) {
  for (const int n : edit.Nodes()) {
    const Node& node = edit.node(n);
    if ((Is(node, "VAR_HANDLE") && edit.Uses(node.outputs[0]).empty()) ||
        (Is(node, "CALL_ONCE") && node.subgraphs.size() == 1 &&
         edit.graph().subgraph(node.subgraphs[0]).empty())) {
      edit.Remove(n);
    }
  }
}

}  // namespace

void FreezeVariables(GraphEditor& graph) {
  Variables variables;
  std::set<int> run_by_calls;
  for (const int s : graph.subgraphs()) {
    const Editor& edit = graph.subgraph(s);
    if (graph.is_signature(s)) run_by_calls.insert(s);
    for (const int n : edit.Nodes()) {
      const Node& node = edit.node(n);
      if (Is(node, "VAR_HANDLE")) NoteAccesses(edit, s, node, variables);
      if (!Is(node, "CALL_ONCE")) run_by_calls.insert(node.subgraphs.begin(), node.subgraphs.end());
    }
  }
  for (const auto& [name, variable] : variables) {
    if (!variable.escapes && variable.writes.size() == 1 &&
        !run_by_calls.contains(variable.writes[0].subgraph)) {
      Freeze(graph, variable);
    }
  }
  for (const int s : graph.subgraphs()) RemoveLeftovers(graph.subgraph(s));
}

}  // namespace tflserve
