#include <algorithm>
#include <numeric>

#include "runtime/ops/math/fused.h"
#include "runtime/ops/math/numbers.h"
#include "runtime/passes/math/curve.h"
#include "runtime/passes/math/math_fusions.h"

namespace tflserve {
namespace {

// Whether all its nodes would go with the last.
bool IsSelfContained(const Editor& edit, const Curve& curve) {
  return std::all_of(curve.nodes.begin() + 1, curve.nodes.end(), [&](int n) {
    return std::ranges::all_of(edit.Uses(edit.node(n).outputs[0]), [&](const Editor::Use& use) {
      return std::ranges::contains(curve.nodes, use.node);
    });
  });
}

void FuseEndingWith(Editor& edit, int n) {
  const Node& last = edit.node(n);
  if (last.outputs.size() != 1 || !kBytes.Has(edit.tensor(last.outputs[0]).type)) return;
  std::optional<Curve> longest;
  ForEachCurve(edit, n, [&](const Curve& curve) {
    if (!IsSelfContained(edit, curve)) return false;
    if (kBytes.Has(edit.tensor(curve.input).type)) longest = curve;
    return true;
  });
  // A lone operator with one input has a table of its own.
  if (!longest || (longest->nodes.size() == 1 && last.inputs.size() == 1)) return;

  const Bytes every_byte =
      Bytes::Make<uint8_t>(256, [](uint8_t* bytes) { std::iota(bytes, bytes + 256, 0); });
  std::optional<Tensor> table = Tabulate(edit, *longest, every_byte);
  if (!table) return;
  edit.Rewrite(n, {.op = std::string(kByteTableOp),
                   .origin = Origin::kFused,
                   .inputs = {longest->input, edit.AddTensor(*std::move(table))},
                   .outputs = {longest->output}});
  edit.Sweep();
}

}  // namespace

void FuseByteTables(Editor& edit) {
  // Backwards, so that each curve is found from its end.
  const std::vector<int> nodes = edit.Nodes();
  for (auto n = nodes.rbegin(); n != nodes.rend(); ++n) {
    if (edit.alive(*n)) FuseEndingWith(edit, *n);
  }
}

}  // namespace tflserve
