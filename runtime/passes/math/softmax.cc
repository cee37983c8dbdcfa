// Keras 2 spells softmax out for tensors of more than two axes.
#include "runtime/passes/math/math_fusions.h"
#include "runtime/passes/math/row_statistics.h"

namespace tflserve {
namespace {

// Whether the node's second input is the reduction `op` of its first, along the last axis.
bool MeetsItsOwn(const Editor& edit, const Node* node, std::string_view op) {
  if (node == nullptr) return false;
  const std::optional<Rows> rows = RowsOf(edit, FloatProducer(edit, node->inputs[1], op));
  return rows && rows->tensor == node->inputs[0] &&
         rows->axes == 1U << (edit.facts(rows->tensor).rank() - 1) &&
         HasOneValuePerRow(edit, node->inputs[1], *rows);
}

}  // namespace

void FuseSoftmaxes(Editor& edit) {
  edit.Each({"DIV"}, [&](int n) {
    const int result = edit.node(n).outputs[0];
    if (!MeetsItsOwn(edit, FloatProducer(edit, result, "DIV"), "SUM")) return;
    const Node* exp = FloatProducer(edit, edit.node(n).inputs[0], "EXP");
    const Node* shift = exp == nullptr ? nullptr : FloatProducer(edit, exp->inputs[0], "SUB");
    if (!MeetsItsOwn(edit, shift, "REDUCE_MAX")) return;
    Node softmax{.op = "SOFTMAX", .inputs = {shift->inputs[0]}, .outputs = {result}};
    softmax.options.SetFloat("beta", 1);
    edit.Rewrite(n, std::move(softmax));
  });
}

}  // namespace tflserve
