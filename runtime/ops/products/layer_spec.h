// One description for a product, whether it is a node of its own or part of a fused one.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/kernels/unary.h"
#include "runtime/ops/op.h"
#include "runtime/ops/quantization.h"

namespace tflserve {

inline constexpr Slot kProductInput = kF32 | kF16 | kQuantized;
inline constexpr Slot kProductWeights = kProductInput | kI4 | kI2;
inline constexpr Slot kProductBias = Optional(kF32 | kF16 | kIndex);

// A convolution or a FULLY_CONNECTED, with what has been fused around it:
//
//   [PAD] product [ADD of another tensor] [function]
//
// The pointers last only as long as the NodeSetup.
struct LayerSpec {
  std::string_view op;
  const Options* options = nullptr;
  const Tensor* input = nullptr;
  const Tensor* weights = nullptr;
  const Tensor* bias = nullptr;  // May be null.
  const Tensor* output = nullptr;

  std::array<int64_t, 4> padding{};  // Top, bottom, left and right.
  Bounds<float> bounds{};            // Applied after the addend.
  std::optional<Unary> function{};

  bool packs_at_load = true;  // Otherwise the weights are packed on each run.

  bool constant() const { return weights->constant() && (bias == nullptr || bias->constant()); }
};

// The layers of a node, each of which feeds the next.
struct LayerSpecs {
  std::vector<LayerSpec> layers;
  // Positions among the node's inputs. Only the last layer can have an addend.
  int input = 0;
  int addend = kAbsent;
};

// For a builtin node, whose inputs are the activations, the weights and the bias: absorbs the last
// two if they can be packed at load. For a fused one: reads its parts.
StatusOr<LayerSpecs> ReadLayers(NodeSetup& node);

// No option says how many groups a CONV_2D has: only its input's channels do.
inline bool DeclaresChannels(const Tensor& image) {
  return image.shape.rank() == 4 && image.shape[3] >= 0;
}

// The function that a float32 node of one input computes, if a layer can end with it.
std::optional<Unary> LayerFunctionOf(const Node& node);

}  // namespace tflserve
