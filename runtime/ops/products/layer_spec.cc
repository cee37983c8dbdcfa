#include "runtime/ops/products/layer_spec.h"

#include <algorithm>
#include <utility>

namespace tflserve {
namespace {

int PositionOf(const Subgraph& parts, int tensor) {
  return static_cast<int>(std::ranges::find(parts.inputs, tensor) - parts.inputs.begin());
}

// The pass has checked that only height and width are padded, by a constant [4,2].
std::array<int64_t, 4> SpatialPadding(const Tensor& amounts) {
  std::array<int64_t, 4> padding{};
  for (int k = 0; k < 4; ++k) {
    padding[k] = amounts.type == DType::kInt32 ? amounts.data.as<int32_t>()[k + 2]
                                               : amounts.data.as<int64_t>()[k + 2];
  }
  return padding;
}

StatusOr<LayerSpecs> ReadParts(const Subgraph& parts) {
  LayerSpecs specs{.input = PositionOf(parts, parts.nodes[0].inputs[0])};
  std::array<int64_t, 4> padding{};
  int previous = kAbsent;
  for (const Node& node : parts.nodes) {
    const auto input = [&](size_t k) {
      return k < node.inputs.size() && node.inputs[k] != kAbsent ? &parts.tensors[node.inputs[k]]
                                                                 : nullptr;
    };
    if (node.op == "PAD") {
      padding = SpatialPadding(*input(1));
    } else if (node.op == "ADD") {
      specs.addend = PositionOf(parts, node.inputs[node.inputs[0] == previous ? 1 : 0]);
      ASSIGN_OR_RETURN(specs.layers.back().bounds, ActivationBounds(node.options));
    } else if (const std::optional<Unary> function = LayerFunctionOf(node)) {
      specs.layers.back().function = function;
    } else {
      specs.layers.push_back({node.op, &node.options, input(0), input(1), input(2),
                              &parts.tensors[node.outputs[0]], std::exchange(padding, {})});
      ASSIGN_OR_RETURN(specs.layers.back().bounds, ActivationBounds(node.options));
    }
    previous = node.outputs[0];
  }
  return specs;
}

}  // namespace

StatusOr<LayerSpecs> ReadLayers(NodeSetup& node) {
  if (node.fused()) return ReadParts(node.parts());
  LayerSpec layer{node.op(),
                  &node.options(),
                  &node.input(0),
                  &node.input(1),
                  node.has_input(2) ? &node.input(2) : nullptr,
                  &node.output(0)};
  ASSIGN_OR_RETURN(layer.bounds, ActivationBounds(node.options()));
  layer.packs_at_load =
      layer.constant() && (layer.op != "CONV_2D" || DeclaresChannels(*layer.input));
  if (layer.packs_at_load) {
    node.Absorb(1);
    if (layer.bias != nullptr) node.Absorb(2);
  }
  return LayerSpecs{.layers = {layer}};
}

std::optional<Unary> LayerFunctionOf(const Node& node) {
  if (node.origin == Origin::kCustom) return std::nullopt;
  if (node.op == "GELU") {
    return node.options.Flag("approximate") ? Unary::kGeluByTanh : Unary::kGelu;
  }
  if (node.op == "HARD_SWISH") return Unary::kHardSwish;
  if (node.op == "SWISH") return Unary::kSwish;
  if (node.op == "ELU") return Unary::kElu;
  return std::nullopt;
}

}  // namespace tflserve
