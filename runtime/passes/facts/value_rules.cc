// The values of small integer tensors, through the operators that shape arithmetic uses.
#include <algorithm>
#include <numeric>

#include "runtime/passes/edit/evaluate.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/facts/rules.h"

namespace tflserve {
namespace {

using Result = std::optional<Dims>;

constexpr int64_t kEvaluationBytes = 1 << 20;

Result Arithmetic(const Site& site, int64_t count) {
  const Result& a = site.in(0).values;
  const Result& b = site.in(1).values;
  const auto lines_up = [&](const Result& side) {
    return side && (side->size() == 1 || std::ssize(*side) == count);
  };
  if (!lines_up(a) || !lines_up(b) || HasActivation(site.node())) return std::nullopt;
  Symbols& symbols = site.symbols();
  Dims values;
  for (int64_t k = 0; k < count; ++k) {
    const Dim x = (*a)[k % a->size()];
    const Dim y = (*b)[k % b->size()];
    values.push_back(site.node().op == "ADD"   ? symbols.Sum(x, y)
                     : site.node().op == "SUB" ? symbols.Difference(x, y)
                                               : symbols.Product(x, y));
  }
  return values;
}

// Finds where each element goes by running the operator on the elements' positions. The first
// `moved` inputs hold the elements; the values of the others must be known.
void Trace(const Site& site, size_t moved, std::span<Facts> outputs) {
  Dims elements;
  Graph alone = Isolate(site.edit(), site.number());
  Subgraph& subgraph = alone.subgraphs[0];
  for (size_t k = 0; k < site.node().inputs.size(); ++k) {
    const Facts& in = site.in(k);
    if (!in.values) return;
    auto values = in.Ints();
    if (k < moved) {
      values.emplace(in.values->size());
      std::iota(values->begin(), values->end(), std::ssize(elements));
      elements.insert(elements.end(), in.values->begin(), in.values->end());
    }
    if (!values) return;
    Tensor& tensor = subgraph.tensors[subgraph.nodes[0].inputs[k]];
    tensor = IntegerConstant(tensor, *in.shape(), *values);
  }
  subgraph.inputs.clear();
  alone.signatures[0].inputs.clear();
  const auto traced = Evaluate(std::move(alone), kEvaluationBytes);
  for (size_t k = 0; traced && k < outputs.size(); ++k) {
    const auto positions = DeclaredFacts((*traced)[k], site.symbols()).Ints();
    const auto valid = [&](int64_t at) { return at >= 0 && at < std::ssize(elements); };
    if (!positions || !std::ranges::all_of(*positions, valid)) continue;
    outputs[k].values.emplace();
    for (const int64_t at : *positions) outputs[k].values->push_back(elements[at]);
  }
}

}  // namespace

void InferValues(const Site& site, std::span<Facts> outputs) {
  const Node& node = site.node();
  if (!IsTrackedType(site.edit().tensor(node.outputs[0]))) return;
  const std::optional<Shape> shape = outputs[0].shape();
  if (!shape || shape->Count() > kMaxTrackedValues) return;
  const Facts& in = site.in(0);
  Result& values = outputs[0].values;
  if (Is(node, "SHAPE")) {
    values = in.dims;
  } else if (Is(node, "RANK")) {
    if (in.dims) values = Dims{in.rank()};
  } else if (IsReshape(node)) {
    values = in.values;
  } else if (Is(node, "CAST")) {
    // Narrowing keeps a dimension, but not just any integer.
    const auto is_size = [&](Dim value) { return value.known() || site.symbols().IsSize(value); };
    if (in.values && (site.edit().tensor(node.inputs[0]).type == DType::kInt32 ||
                      std::ranges::all_of(*in.values, is_size))) {
      values = in.values;
    }
  } else if (IsAny(node, {"ADD", "SUB", "MUL"})) {
    values = Arithmetic(site, shape->Count());
  } else if (Is(node, "REDUCE_PROD")) {
    if (in.values && shape->Count() == 1) values = Dims{site.symbols().Product(*in.values)};
  } else if (IsAny(node, {"CONCATENATION", "PACK"})) {
    if (!HasActivation(node)) Trace(site, node.inputs.size(), outputs);
  } else if (IsAny(node, {"GATHER", "SLICE", "STRIDED_SLICE", "UNPACK", "SPLIT_V", "TRANSPOSE"})) {
    Trace(site, 1, outputs);
  }
}

}  // namespace tflserve
