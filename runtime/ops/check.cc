#include "runtime/ops/check.h"

#include <algorithm>
#include <set>

#include "runtime/ops/table.h"

namespace tflserve {
namespace {

Status CheckCount(const std::vector<Slot>& slots, int count, std::string_view kind) {
  const auto last_needed =
      std::find_if(slots.rbegin(), slots.rend(), [](const Slot& slot) { return !slot.optional; });
  const int64_t least = slots.rend() - last_needed;
  const bool unbounded = !slots.empty() && slots.back().repeated;
  if (count >= least && (unbounded || count <= std::ssize(slots))) return OkStatus();
  if (unbounded) return Invalid("it has {} {}; expected at least {}", count, kind, least);
  if (least == std::ssize(slots)) return Invalid("it has {} {}; expected {}", count, kind, least);
  return Invalid("it has {} {}; expected {} to {}", count, kind, least, slots.size());
}

Status CheckType(Slot slot, DType type, const NodeInfo& node, std::string_view kind, int k) {
  if (slot.same_as != kAbsent && node.has_input(slot.same_as)) {
    const DType expected = node.input(slot.same_as).type;
    if (type != expected) {
      return Invalid("{} {} is {}; expected {}, like input {}", kind, k, type, expected,
                     slot.same_as);
    }
  }
  if (slot.Has(type)) return OkStatus();
  return Unsupported("{} {} is {}; expected {}", kind, k, type, DescribeTypes(slot));
}

std::string JoinNames(const std::set<std::string>& names) {
  constexpr int kMostListed = 40;
  std::string text;
  int listed = 0;
  for (const std::string& name : names) {
    if (listed++ == kMostListed) {
      return text + fmt::format(" and {} more", names.size() - kMostListed);
    }
    text += (text.empty() ? "" : ", ") + name;
  }
  return text;
}

Status CheckAllKnown(const Graph& graph) {
  std::set<std::string> builtin;
  std::set<std::string> flex;
  std::set<std::string> custom;
  for (const Subgraph& subgraph : graph.subgraphs) {
    for (const Node& node : subgraph.nodes) {
      if (FindOp(node) != nullptr) continue;
      if (node.origin != Origin::kCustom) {
        builtin.insert(node.op);
      } else {
        (node.op.starts_with("Flex") ? flex : custom).insert(Quoted(node.op));
      }
    }
  }
  std::string text;
  const auto report = [&](const std::set<std::string>& names, std::string_view advice) {
    if (!names.empty()) {
      text += fmt::format("{}{} ({})", text.empty() ? "" : "; ", JoinNames(names), advice);
    }
  };
  report(builtin, "convert the model to the operators that LiteRT's CPU interpreter runs");
  report(flex, "TensorFlow kernels: convert with TFLITE_BUILTINS only, or move them to the client");
  report(custom, "custom kernels: replace them with builtin operators, or move them to the client");
  return text.empty() ? OkStatus() : Unsupported("unsupported operators: {}", text);
}

std::vector<const Tensor*> TensorsAt(const Subgraph& subgraph, const std::vector<int>& indices) {
  std::vector<const Tensor*> tensors;
  tensors.reserve(indices.size());
  for (const int k : indices) tensors.push_back(k == kAbsent ? nullptr : &subgraph.tensors[k]);
  return tensors;
}

}  // namespace

Status CheckNode(const OpDef& def, const NodeInfo& node) {
  RETURN_IF_ERROR(CheckCount(def.inputs, node.input_count(), "inputs"));
  RETURN_IF_ERROR(CheckCount(def.outputs, node.output_count(), "outputs"));
  for (int k = 0; k < node.input_count(); ++k) {
    const Slot& slot = def.input_slot(k);
    if (node.has_input(k)) {
      RETURN_IF_ERROR(CheckType(slot, node.input(k).type, node, "input", k));
    } else if (!slot.optional || slot.repeated) {
      return Invalid("input {} is left out, but is not optional", k);
    }
  }
  for (int k = 0; k < node.output_count(); ++k) {
    const Slot& slot = def.outputs[std::min<size_t>(k, def.outputs.size() - 1)];
    RETURN_IF_ERROR(CheckType(slot, node.output(k).type, node, "output", k));
  }
  return OkStatus();
}

Status CheckOperators(const Graph& graph) {
  RETURN_IF_ERROR(CheckAllKnown(graph));
  for (int s = 0; s < std::ssize(graph.subgraphs); ++s) {
    const Subgraph& subgraph = graph.subgraphs[s];
    for (int k = 0; k < std::ssize(subgraph.nodes); ++k) {
      const Node& node = subgraph.nodes[k];
      const auto inputs = TensorsAt(subgraph, node.inputs);
      const auto outputs = TensorsAt(subgraph, node.outputs);
      const Status status = CheckNode(*FindOp(node), NodeInfo(node, inputs, outputs));
      if (!status.ok()) return Within(Describe(graph, s, k), status);
    }
  }
  return OkStatus();
}

std::string DescribeTypes(const Slot& slot) {
  std::vector<std::string_view> names;
  for (int k = 0; k < kDTypeCount; ++k) {
    if (slot.Has(static_cast<DType>(k))) names.push_back(ToString(static_cast<DType>(k)));
  }
  std::string text;
  for (size_t k = 0; k < names.size(); ++k) {
    if (k > 0) text += k + 1 == names.size() ? " or " : ", ";
    text += names[k];
  }
  return text;
}

}  // namespace tflserve
