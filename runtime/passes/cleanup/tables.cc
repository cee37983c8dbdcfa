// Embedding tables that stay compressed.
#include <algorithm>

#include "runtime/passes/cleanup/cleanup.h"
#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/families.h"

namespace tflserve {
namespace {

bool IsRowLookup(const Editor& edit, const Editor::Use& use) {
  const Node& node = edit.node(use.node);
  if (!edit.pure(use.node)) return false;
  if (Is(node, "EMBEDDING_LOOKUP")) {
    return use.input == 1 && IsFloat(edit, node.outputs[0]);
  }
  return Is(node, "GATHER") && use.input == 0 &&
         edit.tensor(node.inputs[1]).type != DType::kInt16 && node.options.Int("axis") == 0 &&
         node.options.Int("batch_dims") == 0;
}

// With one scale for the whole table, or none, the rows are picked as they are.
void PickThenExpand(Editor& edit, int n, int table) {
  const Node& lookup = edit.node(n);
  const int indices = lookup.inputs[Is(lookup, "GATHER") ? 1 : 0];
  const int result = lookup.outputs[0];
  const int rows = edit.AddOp(n, "GATHER", {table, indices}, table);
  edit.Replace(result, edit.AddOp(n, "DEQUANTIZE", {rows}, result));
}

// With a scale for each row, EMBEDDING_LOOKUP does both. It takes a list of indices.
void LookUpScaledRows(Editor& edit, int n, int table) {
  const Node& lookup = edit.node(n);
  const int indices = AddReshape(edit, n, lookup.inputs[Is(lookup, "GATHER") ? 1 : 0], {-1});
  const int result = lookup.outputs[0];
  const int rows = edit.AddOp(n, "EMBEDDING_LOOKUP", {indices, table}, result);
  edit.Replace(result, AddReshape(edit, n, rows, *TargetFor(edit.facts(result))));
}

}  // namespace

void GatherBeforeDequantize(Editor& edit) {
  if (edit.options().standard_only) return;
  edit.Each({"DEQUANTIZE"}, [&](int n) {
    const int table = edit.node(n).inputs[0];
    const int expanded = edit.node(n).outputs[0];
    if (edit.Constant(table) == nullptr || !IsFloat(edit, expanded)) return;
    const Quantization& q = edit.tensor(table).quantization;
    const bool one_scale = q.scales.size() <= 1 && q.block_scales == nullptr;
    const bool row_scales =
        q.scales.size() > 1 && q.axis == 0 && edit.tensor(table).shape.rank() >= 2 &&
        edit.tensor(table).type != DType::kUint8 && BitWidth(edit.tensor(table).type) <= 8 &&
        std::ranges::count(q.zero_points, 0) == std::ssize(q.zero_points);
    const std::vector uses(edit.Uses(expanded).begin(), edit.Uses(expanded).end());
    const auto can_move = [&](const Editor::Use& use) {
      return IsRowLookup(edit, use) &&
             (one_scale || (row_scales && TargetFor(edit.facts(edit.node(use.node).outputs[0]))));
    };
    if (!std::ranges::all_of(uses, can_move)) return;
    for (const Editor::Use& use : uses) {
      if (one_scale) {
        PickThenExpand(edit, use.node, table);
      } else {
        LookUpScaledRows(edit, use.node, table);
      }
    }
  });
}

}  // namespace tflserve
