#include "runtime/tools/optimize.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/format/writer.h"
#include "runtime/load.h"
#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/flow/flow.h"
#include "runtime/tools/offline_plan.h"

namespace tflserve {
namespace {

// An output of a signature's subgraph as the file had it.
struct Declared {
  int number;
  bool is_input;
  Tensor tensor;  // Without its data.
};

std::vector<Declared> DeclaredOutputs(const Subgraph& subgraph) {
  const std::set<int> inputs(subgraph.inputs.begin(), subgraph.inputs.end());
  std::vector<Declared> outputs;
  for (const int t : subgraph.outputs) {
    outputs.push_back({t, inputs.contains(t), subgraph.tensors[t]});
    outputs.back().tensor.data = {};
  }
  return outputs;
}

// Another tensor with the same value. No builtin does only that.
int AddAlias(Editor& edit, int t) {
  if (edit.tensor(t).constant()) return edit.AddTensor(edit.tensor(t));
  if (const auto target = TargetFor(edit.facts(t))) {
    return AddReshape(edit, Editor::kExit, t, *target);
  }
  const int shape = edit.AddTensor({.type = DType::kInt32, .ranked = false});
  edit.Add(Editor::kExit,
           {.op = "SHAPE",
            .inputs = {t},
            .outputs = {shape},
            .options = Options().SetInt("output_type", static_cast<int>(DType::kInt32))});
  return edit.AddOp(Editor::kExit, "RESHAPE", {t, shape}, t);
}

// A name belongs to a tensor, so outputs that the passes found to be equal are parted again.
void SeparateOutputs(Editor& edit, const std::vector<Declared>& declared) {
  std::set<int> taken(edit.inputs().begin(), edit.inputs().end());
  std::map<int, int> successors;
  for (int k = 0; k < std::ssize(declared); ++k) {
    if (declared[k].is_input) continue;
    const auto [successor, is_new] = successors.try_emplace(declared[k].number, edit.outputs()[k]);
    if (is_new && !taken.insert(successor->second).second) {
      successor->second = AddAlias(edit, successor->second);
    }
    edit.SetInput(Editor::kExit, k, successor->second);
  }
}

// LiteRT gives wrong answers where a subgraph returns one tensor twice, and where a loop's body
// returns one variable as another.
void SeparateResults(Editor& edit, bool is_loop_body) {
  std::set<int> taken;
  if (is_loop_body) taken.insert(edit.inputs().begin(), edit.inputs().end());
  for (int k = 0; k < std::ssize(edit.outputs()); ++k) {
    const int t = edit.outputs()[k];
    const DType type = edit.tensor(t).type;
    if ((is_loop_body && t == edit.inputs()[k]) || taken.insert(t).second ||
        type == DType::kResource || type == DType::kVariant) {
      continue;
    }
    edit.SetInput(Editor::kExit, k, AddAlias(edit, t));
  }
}

void RestoreInterfaces(Graph& graph, const std::vector<std::vector<Declared>>& declared) {
  const std::vector<GraphSignature> signatures = graph.signatures;
  const PassOptions options{.standard_only = true};
  Allowances allowances(graph, options);
  GraphEditor editor(std::move(graph), options, allowances);
  for (size_t k = 0; k < signatures.size(); ++k) {
    SeparateOutputs(editor.subgraph(signatures[k].subgraph), declared[k]);
  }
  for (const int s : editor.subgraphs()) {
    for (const int n : editor.subgraph(s).Nodes()) {
      const Node& node = editor.subgraph(s).node(n);
      for (const int callee : node.subgraphs) {
        if (!IsControlFlow(node) || editor.is_signature(callee)) continue;
        SeparateResults(editor.subgraph(callee), Is(node, "WHILE") && callee == node.subgraphs[1]);
      }
    }
  }
  graph = editor.Build();

  for (size_t k = 0; k < signatures.size(); ++k) {
    Subgraph& subgraph = graph.subgraphs[graph.signatures[k].subgraph];
    for (size_t position = 0; position < declared[k].size(); ++position) {
      const Tensor& original = declared[k][position].tensor;
      Tensor& output = subgraph.tensors[subgraph.outputs[position]];
      output.name = original.name;
      if (output.constant() || output.variable) continue;
      output.shape = original.shape;
      output.ranked = original.ranked;
    }
  }
}

}  // namespace

StatusOr<Optimized> Optimize(Graph graph, bool with_offline_plan) {
  std::vector<std::vector<Declared>> declared;
  declared.reserve(graph.signatures.size());
  for (const GraphSignature& signature : graph.signatures) {
    declared.push_back(DeclaredOutputs(graph.subgraphs[signature.subgraph]));
  }
  Optimized result;
  result.census.Add(graph, &Census::Count::before);
  RETURN_IF_ERROR(Admit(graph));
  RETURN_IF_ERROR(CheckCalls(graph));
  RETURN_IF_ERROR(RunPasses(graph, {.standard_only = true, .report = &result.census.passes}));
  RestoreInterfaces(graph, declared);
  result.census.Add(graph, &Census::Count::after);

  // Both describe the layout of the old file.
  std::erase_if(graph.metadata, [](const Metadata& entry) {
    return entry.name == kOfflinePlanName || entry.name == "buffer_location";
  });
  if (with_offline_plan) {
    ASSIGN_OR_RETURN(result.planned_bytes, AddOfflinePlan(graph));
  }
  ASSIGN_OR_RETURN(result.file, SerializeModel(graph));
  return result;
}

}  // namespace tflserve
