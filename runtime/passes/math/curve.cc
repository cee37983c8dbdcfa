#include "runtime/passes/math/curve.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "runtime/ops/math/fused.h"
#include "runtime/passes/edit/evaluate.h"
#include "runtime/passes/edit/families.h"

namespace tflserve {
namespace {

// Enough for a polynomial that stands in for erf.
constexpr size_t kLongestCurve = 48;
constexpr int64_t kMaxWorkingBytes = int64_t{16} << 20;

bool IsSingleNumber(const Editor& edit, int t) {
  const Tensor* constant = edit.Constant(t);
  return constant != nullptr && constant->shape.Count() == 1;
}

bool TreatsElementsAlike(const Editor& edit, int n) {
  const Node& node = edit.node(n);
  const bool swish = node.origin == Origin::kFused && node.op == kSwishOp;
  if (!edit.pure(n) || !(swish || IsUnaryElementwise(node) || IsBroadcasting(node))) return false;
  const auto has_one_scale = [&](int t) {
    const Quantization& q = edit.tensor(t).quantization;
    return q.scales.size() <= 1 && q.block_scales == nullptr;
  };
  // A constant of higher rank would give the result more axes.
  const auto keeps_shape = [&](int t) {
    return !IsSingleNumber(edit, t) || edit.tensor(t).shape.rank() == 0 ||
           std::ranges::any_of(node.inputs, [&](int other) {
             return !IsSingleNumber(edit, other) && edit.SameShape(other, node.outputs[0]);
           });
  };
  return std::ranges::all_of(node.inputs, has_one_scale) && has_one_scale(node.outputs[0]) &&
         std::ranges::all_of(node.inputs, keeps_shape);
}

// Of the nodes that compute these tensors, the last. kAbsent if there is none.
int LastProducer(const Editor& edit, const std::vector<int>& tensors) {
  int last = kAbsent;
  for (const int t : tensors) {
    const int n = edit.Producer(t);
    if (n != kAbsent && (last == kAbsent || edit.Before(last, n))) last = n;
  }
  return last;
}

}  // namespace

void ForEachCurve(const Editor& edit, int n, absl::FunctionRef<bool(const Curve&)> visit) {
  Curve curve;
  std::vector<int> reads;  // What the nodes so far read from outside, once for each time.
  for (; n != kAbsent && curve.nodes.size() < kLongestCurve && TreatsElementsAlike(edit, n);
       n = LastProducer(edit, reads)) {
    const Node& node = edit.node(n);
    if (curve.nodes.empty()) curve.output = node.outputs[0];
    curve.nodes.push_back(n);
    std::erase(reads, node.outputs[0]);
    for (const int t : node.inputs) {
      if (!IsSingleNumber(edit, t)) reads.push_back(t);
    }
    if (reads.empty() || std::ranges::count(reads, reads[0]) != std::ssize(reads)) continue;
    curve.input = reads[0];
    curve.input_reads = static_cast<int>(reads.size());
    if (!visit(curve)) return;
  }
}

std::optional<Tensor> Tabulate(const Editor& edit, const Curve& curve, const Bytes& inputs) {
  Graph graph{.subgraphs = {{}}, .signatures = {{.key = "serving_default", .outputs = {{}}}}};
  Subgraph& subgraph = graph.subgraphs[0];
  absl::flat_hash_map<int, int> numbers;
  const auto adopt = [&](int t) {
    const auto [entry, is_new] = numbers.emplace(t, subgraph.tensors.size());
    if (is_new) {
      subgraph.tensors.push_back(edit.tensor(t));
      subgraph.tensors.back().shape = {};
    }
    return entry->second;
  };
  for (auto n = curve.nodes.rbegin(); n != curve.nodes.rend(); ++n) {
    Node& node = subgraph.nodes.emplace_back(edit.node(*n));
    for (int& t : node.inputs) t = adopt(t);
    node.outputs[0] = adopt(node.outputs[0]);
    node.intermediates.clear();
  }
  Tensor& input = subgraph.tensors[numbers[curve.input]];
  input = {.type = input.type,
           .shape = {static_cast<int64_t>(inputs.size()) / ByteWidth(input.type)},
           .quantization = input.quantization,
           .data = inputs};
  subgraph.outputs = {numbers[curve.output]};

  std::optional<std::vector<Tensor>> outputs = Evaluate(std::move(graph), kMaxWorkingBytes);
  if (!outputs) return std::nullopt;
  return std::move(outputs->front());
}

}  // namespace tflserve
