#include "runtime/passes/edit/evaluate.h"

#include <algorithm>

#include "runtime/exec/instance.h"
#include "runtime/ops/table.h"
#include "runtime/ops/weight_store.h"
#include "runtime/passes/edit/graph_editor.h"

namespace tflserve {
namespace {

std::vector<const Tensor*> TensorsOf(const Editor& edit, const std::vector<int>& list) {
  std::vector<const Tensor*> tensors;
  tensors.reserve(list.size());
  for (const int t : list) tensors.push_back(t == kAbsent ? nullptr : &edit.tensor(t));
  return tensors;
}

// An input as Prepare wants it: with its shape, and with its value if that is known.
std::optional<Tensor> KnownInput(const Editor& edit, int t) {
  const std::optional<Shape> shape = edit.facts(t).shape();
  if (!shape || edit.tensor(t).sparsity != nullptr) return std::nullopt;
  if (const Tensor* constant = edit.Constant(t)) {
    return Tensor{.shape = *shape, .data = constant->data};
  }
  const auto ints = edit.facts(t).Ints();
  return ints ? IntegerConstant(edit.tensor(t), *shape, *ints) : Tensor{.shape = *shape};
}

}  // namespace

Graph Isolate(const Editor& edit, int n) {
  Graph graph{.subgraphs = {{.nodes = {edit.node(n)}}}, .signatures = {{.key = "serving_default"}}};
  Subgraph& subgraph = graph.subgraphs[0];
  Node& node = subgraph.nodes[0];
  for (std::vector<int>* list : {&node.inputs, &node.outputs, &node.intermediates}) {
    for (int& t : *list) {
      if (t == kAbsent) continue;
      subgraph.tensors.push_back(edit.tensor(t));
      t = static_cast<int>(subgraph.tensors.size()) - 1;
    }
  }
  for (const int t : node.inputs) {
    if (t == kAbsent || subgraph.tensors[t].constant()) continue;
    graph.signatures[0].inputs.push_back({.position = static_cast<int>(subgraph.inputs.size())});
    subgraph.inputs.push_back(t);
  }
  for (const int t : node.outputs) {
    graph.signatures[0].outputs.push_back({.position = static_cast<int>(subgraph.outputs.size())});
    subgraph.outputs.push_back(t);
  }
  return graph;
}

std::optional<Forecast> Prepare(const Editor& edit, int n) {
  const Node& node = edit.node(n);
  const OpDef* def = FindOp(node);
  if (def == nullptr || def->prepare == nullptr || !node.subgraphs.empty()) return std::nullopt;

  std::vector<Tensor> known(node.inputs.size());
  std::vector<NodeShapes::Input> inputs(node.inputs.size());
  for (size_t k = 0; k < inputs.size(); ++k) {
    inputs[k].shape = &known[k].shape;
    if (node.inputs[k] == kAbsent) continue;
    std::optional<Tensor> input = KnownInput(edit, node.inputs[k]);
    if (!input) return std::nullopt;
    known[k] = *std::move(input);
    inputs[k] = {&known[k].shape, known[k].data.data(), known[k].data.size(), known[k].constant()};
  }

  const std::vector<const Tensor*> input_tensors = TensorsOf(edit, node.inputs);
  const std::vector<const Tensor*> output_tensors = TensorsOf(edit, node.outputs);
  const NodeInfo info(node, input_tensors, output_tensors);
  StatusOr<std::shared_ptr<const void>> fixed = nullptr;
  if (def->create != nullptr) {
    const Graph alone = Isolate(edit, n);
    const Subgraph& subgraph = alone.subgraphs[0];
    Allowance& allowance = edit.graph().allowances().trial_bytes;
    WeightStore weights(std::min(edit.options().max_weight_bytes, allowance.left()));
    NodeSetup setup({subgraph.nodes[0], input_tensors, output_tensors}, alone, subgraph, weights);
    fixed = def->create(setup);
    allowance.Spend(weights.bytes());
    if (!fixed.ok()) return std::nullopt;
  }

  std::vector<NodeShapes::Output> outputs(node.outputs.size());
  NodeShapes shapes(info, inputs, outputs);
  std::vector<std::max_align_t> prepared(def->PreparedSize(shapes) / sizeof(std::max_align_t) + 1);
  if (!def->prepare(shapes, fixed->get(), prepared.data()).ok()) return std::nullopt;
  Forecast forecast{.work = shapes.needs().work};
  for (const NodeShapes::Output& output : outputs) forecast.shapes.push_back(output.shape);
  return forecast;
}

std::optional<std::vector<Tensor>> Evaluate(Graph graph, int64_t max_bytes) {
  std::vector<Tensor> constants;
  for (const int t : graph.subgraphs[0].outputs) constants.push_back(graph.subgraphs[0].tensors[t]);
  const auto program = Program::Compile(std::move(graph), max_bytes);
  if (!program.ok()) return std::nullopt;
  Instance instance(*program, {.max_bytes = max_bytes});
  const auto outputs = Run(instance, 0, {});
  if (!outputs.ok()) return std::nullopt;
  for (size_t k = 0; k < constants.size(); ++k) {
    constants[k].shape = (*outputs)[k].shape;
    constants[k].ranked = true;
    constants[k].data = Bytes::Of((*outputs)[k].bytes);
  }
  return constants;
}

Tensor IntegerConstant(const Tensor& like, const Shape& shape, const std::vector<int64_t>& values) {
  return {.name = like.name,
          .type = like.type,
          .shape = shape,
          .data = like.type == DType::kInt64
                      ? Bytes::Of(values)
                      : Bytes::Of(std::vector<int32_t>(values.begin(), values.end()))};
}

}  // namespace tflserve
