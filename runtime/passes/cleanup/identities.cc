#include <algorithm>
#include <cmath>

#include "runtime/passes/cleanup/cleanup.h"
#include "runtime/passes/edit/build.h"
#include "runtime/passes/edit/families.h"

namespace tflserve {
namespace {

// Larger constants are not searched for being all one number.
constexpr int64_t kMostScannedElements = 1 << 16;

bool SameType(const Editor& edit, int a, int b) {
  return edit.tensor(a).type == edit.tensor(b).type &&
         edit.tensor(a).quantization == edit.tensor(b).quantization;
}

bool AllAre(const Facts& facts, int64_t value) {
  return facts.values && std::ranges::count(*facts.values, value) == std::ssize(*facts.values);
}

// Compares bits, so that 0 is not -0.
template <typename T>
bool Repeats(const Tensor& constant, T value) {
  const auto bits = std::as_bytes(std::span(&value, 1));
  const std::span<const std::byte> data = constant.data.span();
  return data.size() >= sizeof value && std::equal(bits.begin(), bits.end(), data.begin()) &&
         std::equal(data.begin() + sizeof value, data.end(), data.begin());
}

bool IsFilledWith(const Editor& edit, int t, float value) {
  const Node* fill = edit.ProducedBy(t, "FILL");
  const Tensor* constant = edit.Constant(fill != nullptr ? fill->inputs[1] : t);
  if (constant == nullptr || !constant->quantization.empty() ||
      constant->shape.Count() > kMostScannedElements) {
    return false;
  }
  switch (constant->type) {
    case DType::kFloat32:
      return Repeats(*constant, value);
    case DType::kInt32:
      return Repeats(*constant, static_cast<int32_t>(value));
    case DType::kInt64:
      return Repeats(*constant, static_cast<int64_t>(value));
    case DType::kBool:
      return Repeats(*constant, static_cast<uint8_t>(value));
    default:
      return false;
  }
}

// The operand of a binary operator that the other one leaves as it is.
int UnchangedOperand(const Editor& edit, const Node& node) {
  const int a = node.inputs[0];
  const int b = node.inputs[1];
  if (a == b && IsAny(node, {"LOGICAL_AND", "LOGICAL_OR", "MAXIMUM", "MINIMUM"})) return a;
  if (Is(node, "MAXIMUM") || Is(node, "MINIMUM")) return kAbsent;
  // Adding 0 turns -0 into 0; only adding -0 changes nothing.
  const float neutral = IsAny(node, {"MUL", "DIV", "LOGICAL_AND"}) ? 1.0F
                        : Is(node, "ADD")                          ? -0.0F
                                                                   : 0.0F;
  const auto leaves = [&](int other, int t) {
    return BroadcastsInto(edit.facts(other), edit.facts(t)) && IsFilledWith(edit, other, neutral);
  };
  if (leaves(b, a)) return a;
  return !IsAny(node, {"SUB", "DIV"}) && leaves(a, b) ? b : kAbsent;
}

// The tensor that has the same values as the node's only output, or kAbsent.
int SourceOf(const Editor& edit, const Node& node) {
  const int in = node.inputs[0];
  const auto when = [&](bool unchanged) { return unchanged ? in : kAbsent; };
  const bool same_shape = edit.SameShape(in, node.outputs[0]);
  if (IsReshape(node) || IsAny(node, {"BROADCAST_TO", "TILE", "SLICE"})) return when(same_shape);
  if (Is(node, "STRIDED_SLICE")) return when(same_shape && AllAre(edit.facts(node.inputs[3]), 1));
  if (IsAny(node, {"PAD", "PADV2", "MIRROR_PAD"})) {
    return when(same_shape && AllAre(edit.facts(node.inputs[1]), 0));
  }
  if (Is(node, "CAST")) return in;
  if (IsAny(node, {"CONCATENATION", "ADD_N"})) return when(same_shape && node.inputs.size() == 1);
  if (Is(node, "TRANSPOSE")) {
    const auto order = OrderOf(edit, node);
    return when(order && std::ranges::is_sorted(*order));
  }
  if (Is(node, "QUANTIZE")) {
    const Quantization& q = edit.tensor(node.outputs[0]).quantization;
    if (q.scales.size() != 1 || !std::isnormal(q.scale()) ||
        BitWidth(edit.tensor(node.outputs[0]).type) > 16) {
      return kAbsent;
    }
    const Node* expansion = edit.ProducedBy(in, "DEQUANTIZE");
    return expansion != nullptr && IsFloat(edit, in) ? expansion->inputs[0] : in;
  }
  if (IsAny(node,
            {"ADD", "SUB", "MUL", "DIV", "LOGICAL_AND", "LOGICAL_OR", "MAXIMUM", "MINIMUM"})) {
    return UnchangedOperand(edit, node);
  }
  return kAbsent;
}

// Whether the reshape certainly gets as many elements as it gives. One that may not is a check,
// which has to stay, and whose facts cannot stand in for the target that it was given.
bool KeepsCount(const Editor& edit, const Node& reshape) {
  const Facts& in = edit.facts(reshape.inputs[0]);
  const Facts& out = edit.facts(reshape.outputs[0]);
  return in.dims && out.dims &&
         edit.symbols().Product(*in.dims) == edit.symbols().Product(*out.dims);
}

void RewriteAsReshape(Editor& edit, int n, int source, const std::vector<int64_t>& target) {
  edit.Rewrite(n, {.op = "RESHAPE",
                   .inputs = {source, edit.AddInts({std::ssize(target)}, target)},
                   .outputs = edit.node(n).outputs});
}

void MergeReshapes(Editor& edit, int n) {
  const Node& node = edit.node(n);
  const int in = node.inputs[0];
  const int out = node.outputs[0];
  const auto target = TargetFor(edit.facts(out));
  if (!target || !KeepsCount(edit, node)) return;
  int source = BeforeReshape(edit, in);
  if (source != in &&
      !(SameType(edit, source, in) && KeepsCount(edit, edit.node(edit.Producer(in))))) {
    source = in;
  }
  const int given = InputOf(node, 1);
  if (source == in && (given == kAbsent || edit.tensor(given).constant())) return;
  RewriteAsReshape(edit, n, source, *target);
}

void MergeTransposes(Editor& edit, int n) {
  const Node& node = edit.node(n);
  auto order = OrderOf(edit, node);
  if (!order) return;
  const Node* inner = edit.ProducedBy(node.inputs[0], "TRANSPOSE");
  if (const auto first = inner != nullptr ? OrderOf(edit, *inner) : std::nullopt;
      first && first->size() == order->size()) {
    for (int64_t& axis : *order) axis = (*first)[axis];
    edit.SetInput(n, 0, inner->inputs[0]);
    edit.SetInput(n, 1, edit.AddInts({std::ssize(*order)}, *order));
  }
  // Moving only axes of size 1 moves no bytes.
  std::erase_if(*order, [&](int64_t axis) { return edit.facts(node.inputs[0]).Size(axis) == 1; });
  const auto target = TargetFor(edit.facts(node.outputs[0]));
  if (target && std::ranges::is_sorted(*order)) RewriteAsReshape(edit, n, node.inputs[0], *target);
}

}  // namespace

void RemoveIdentities(Editor& edit) {
  edit.Each({}, [&](int n) {
    const Node& node = edit.node(n);
    if (InputOf(node, 0) == kAbsent || node.outputs.size() != 1 || HasActivation(node)) return;
    const int source = SourceOf(edit, node);
    if (source != kAbsent && SameType(edit, source, node.outputs[0])) {
      edit.Replace(node.outputs[0], source);
    }
  });
}

void MergeLayoutChanges(Editor& edit) {
  edit.Each({"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE"}, [&](int n) {
    if (Is(edit.node(n), "TRANSPOSE")) {
      MergeTransposes(edit, n);
    } else {
      MergeReshapes(edit, n);
    }
  });
}

}  // namespace tflserve
