#include <algorithm>

#include "runtime/base/arithmetic.h"
#include "runtime/passes/cleanup/cleanup.h"
#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/evaluate.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/graph_editor.h"

namespace tflserve {
namespace {

// How much larger than its inputs a result may be. In a file, a node takes about as much itself.
constexpr int64_t kGrowthInMemory = 64 << 10;
constexpr int64_t kGrowthInFile = 64;
// Arithmetic is charged to the allowance of bytes at this rate.
constexpr int64_t kWorkPerByte = 64;
constexpr int64_t kScratchBytes = 16 << 20;

// Operators rely on a constant having as many scales as its quantized axis has entries.
bool CanBeConstant(const Tensor& tensor, const Shape& shape) {
  const Quantization& q = tensor.quantization;
  return (HasFixedWidth(tensor.type) || tensor.type == DType::kString) &&
         (q.scales.size() <= 1 ||
          (q.axis >= 0 && q.axis < shape.rank() && shape[q.axis] == std::ssize(q.scales)));
}

void FoldKnownValues(Editor& edit, const Node& node) {
  for (const int t : node.outputs) {
    const auto values = edit.facts(t).Ints();
    if (!values || edit.Uses(t).empty()) continue;
    edit.Replace(t,
                 edit.AddTensor(IntegerConstant(edit.tensor(t), *edit.facts(t).shape(), *values)));
  }
}

// The result shares the bytes of the input, so its size does not matter.
void FoldReshape(Editor& edit, int n) {
  const Node& node = edit.node(n);
  const std::optional<Forecast> forecast = Prepare(edit, n);
  Tensor result = edit.tensor(node.outputs[0]);
  if (!forecast || !CanBeConstant(result, forecast->shapes[0])) return;
  result.shape = forecast->shapes[0];
  result.ranked = true;
  result.data = edit.tensor(node.inputs[0]).data;
  edit.Replace(node.outputs[0], edit.AddTensor(std::move(result)));
}

// For export, only the constants that go with the node make room for its result.
int64_t InputBytes(const Editor& edit, const Node& node, bool only_freed) {
  int64_t bytes = 0;
  for (const int t : node.inputs) {
    if (t == kAbsent || (only_freed && !edit.Replaceable(t))) continue;
    bytes += std::ssize(edit.tensor(t).data.span());
  }
  return bytes;
}

void FoldByRunning(Editor& edit, int n) {
  const Node& node = edit.node(n);
  const bool for_export = edit.options().standard_only;
  const bool expands = IsAny(node, {"DEQUANTIZE", "DENSIFY"});
  if (expands && for_export) return;
  const std::optional<Forecast> forecast =
      expands ? Forecast{.shapes = {edit.tensor(node.inputs[0]).shape}} : Prepare(edit, n);
  if (!forecast) return;

  const int64_t read = InputBytes(edit, node, false);
  const int64_t room =
      for_export ? InputBytes(edit, node, true) + kGrowthInFile : read + kGrowthInMemory;
  int64_t written = 0;
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    const Tensor& output = edit.tensor(node.outputs[k]);
    if (!CanBeConstant(output, forecast->shapes[k])) return;
    // The size of strings is known only afterwards.
    written = SaturatingAdd(written, HasFixedWidth(output.type)
                                         ? ByteSize(output.type, forecast->shapes[k].Count())
                                         : room);
  }
  Allowances& allowances = edit.graph().allowances();
  const int64_t cost = written + SaturatingAdd(forecast->work, read) / kWorkPerByte;
  if (expands ? !allowances.expanded_weights.Spend(written)
              : written > room || !allowances.derived_bytes.Spend(cost)) {
    return;
  }

  auto results = Evaluate(Isolate(edit, n), 2 * (read + written) + kScratchBytes);
  if (!results) return;
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    if (!expands && std::ssize((*results)[k].data.span()) > room) continue;
    edit.Replace(node.outputs[k], edit.AddTensor(std::move((*results)[k])));
  }
}

}  // namespace

void FoldConstants(Editor& edit) {
  edit.Each({}, [&](int n) {
    const Node& node = edit.node(n);
    FoldKnownValues(edit, node);
    const auto is_constant = [&](int t) { return t == kAbsent || edit.tensor(t).constant(); };
    const auto is_read = [&](int t) { return !edit.Uses(t).empty(); };
    if (!node.subgraphs.empty() || !std::ranges::all_of(node.inputs, is_constant) ||
        std::ranges::none_of(node.outputs, is_read)) {
      return;
    }
    if (IsReshape(node)) {
      FoldReshape(edit, n);
    } else {
      FoldByRunning(edit, n);
    }
  });
}

}  // namespace tflserve
