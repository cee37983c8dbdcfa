#include "runtime/passes/edit/build.h"

#include <algorithm>

#include "runtime/passes/edit/evaluate.h"
#include "runtime/passes/edit/graph_editor.h"

namespace tflserve {

std::optional<std::vector<int64_t>> TargetFor(const Facts& facts) {
  if (!facts.dims) return std::nullopt;
  std::vector<int64_t> target(facts.rank());
  for (int axis = 0; axis < facts.rank(); ++axis) target[axis] = facts.Size(axis);
  const int64_t open = std::ranges::count(target, -1);
  if (open > 1 || (open == 1 && std::ranges::contains(target, 0))) return std::nullopt;
  return target;
}

int AddIntsLike(Editor& edit, int like, const std::vector<int64_t>& values) {
  return edit.AddTensor(IntegerConstant(edit.tensor(like), {std::ssize(values)}, values));
}

int AddReshape(Editor& edit, int before, int t, const std::vector<int64_t>& target) {
  return edit.AddOp(before, "RESHAPE", {t, edit.AddInts({std::ssize(target)}, target)}, t);
}

int AddImagePad(Editor& edit, int before, int t, const std::vector<int64_t>& amounts) {
  if (std::ranges::count(amounts, 0) == 4) return t;
  const int paddings =
      edit.AddInts({4, 2}, {0, 0, amounts[0], amounts[1], amounts[2], amounts[3], 0, 0});
  return edit.AddOp(before, "PAD", {t, paddings}, t);
}

int NodeCopier::Tensor(int original) {
  if (original == kAbsent) return kAbsent;
  if (!bound(original)) Bind(original, to_.AddTensor(from_.tensor(original)));
  return copies_[original];
}

void NodeCopier::Copy(int n) {
  Node node = from_.node(n);
  for (std::vector<int>* list : {&node.inputs, &node.outputs, &node.intermediates}) {
    for (int& t : *list) t = Tensor(t);
  }
  for (const int callee : node.subgraphs) to_.graph().AddCaller(callee);
  to_.Add(before_, std::move(node));
}

}  // namespace tflserve
