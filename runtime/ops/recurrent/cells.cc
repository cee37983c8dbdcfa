#include "runtime/ops/recurrent/cells.h"

#include <algorithm>
#include <cmath>

#include "runtime/ops/quantization.h"

namespace tflserve::recurrent {
namespace {

struct RnnCell : Cell {
  int64_t units = 0;
  Activation activation{};
  Vector<float> bias;

  void Step(const std::byte* weights, void* from_input, void* from_hidden, const Track& /*track*/,
            std::byte* out) const override {
    const Gate gate{.a = static_cast<const float*>(from_input),
                    .b = static_cast<float*>(from_hidden),
                    .bias = bias.In(weights)};
    ActivateGate(gate, activation, units, reinterpret_cast<float*>(out));
  }
};

struct FloatLstmCell : Cell {
  struct GateWeights {
    Vector<float> diagonal, peephole, gain, bias;
  };

  int64_t units = 0;
  int64_t width = 0;
  int first_gate = kInputGate;
  Activation activation{};
  float cell_clip = 0;
  float projection_clip = 0;
  std::array<GateWeights, kGateCount> own;
  Vector<float> projection_bias;

  void Step(const std::byte* weights, void* from_input, void* from_hidden, const Track& track,
            std::byte* out) const override {
    const auto* a = static_cast<const float*>(from_input);
    auto* b = static_cast<float*>(from_hidden);
    std::array<Gate, kGateCount> gates;
    for (int g = first_gate; g < kGateCount; ++g, a += units, b += units) {
      if (const float* diagonal = own[g].diagonal.In(weights)) {
        const auto* hidden = reinterpret_cast<const float*>(track.hidden);
        for (int64_t i = 0; i < units; ++i) b[i] = diagonal[i] * hidden[i];
      }
      gates[g] = {a, b, own[g].peephole.In(weights), own[g].gain.In(weights),
                  own[g].bias.In(weights)};
    }
    StepLstm(gates, activation, cell_clip, units, reinterpret_cast<float*>(track.cell),
             reinterpret_cast<float*>(out));
  }

  void Project(const std::byte* weights, const void* product, std::byte* hidden) const override {
    auto* out = reinterpret_cast<float*>(hidden);
    ActivateGate({.a = static_cast<const float*>(product), .bias = projection_bias.In(weights)},
                 Activation::kNone, width, out);
    if (std::isinf(projection_clip)) return;
    for (int64_t i = 0; i < width; ++i) {
      out[i] = std::clamp(out[i], -projection_clip, projection_clip);
    }
  }
};

// Zero stands for no limit.
float Clip(const NodeInfo& node, std::string_view option) {
  const float clip = node.options().Float(option);
  return clip > 0 ? clip : INFINITY;
}

Status AddFloatCell(const NodeSetup& node, const LstmInputs& in, Weights& weights, Layer& layer) {
  auto cell = std::make_unique<FloatLstmCell>();
  cell->units = layer.units;
  cell->width = layer.width;
  cell->first_gate = in.FirstGate(node);
  ASSIGN_OR_RETURN(cell->activation, CellActivation(node));
  cell->cell_clip = Clip(node, "cell_clip");
  cell->projection_clip = Clip(node, "projection_clip");
  for (int g = cell->first_gate; g < kGateCount; ++g) {
    FloatLstmCell::GateWeights& own = cell->own[g];
    const int diagonal = layer.from_hidden.empty() ? in.FromHidden(g) : kAbsent;
    RETURN_IF_ERROR(weights.AddReals(node, diagonal, {layer.units}, own.diagonal));
    RETURN_IF_ERROR(weights.AddReals(node, in.Peephole(g), {layer.units}, own.peephole));
    RETURN_IF_ERROR(weights.AddReals(node, in.Gain(g), {layer.units}, own.gain));
    RETURN_IF_ERROR(weights.AddReals(node, in.Bias(g), {layer.units}, own.bias));
  }
  if (node.has_input(in.Projection())) {
    ASSIGN_OR_RETURN(layer.projection,
                     weights.AddProduct(node, {in.Projection(), 1, layer.width, layer.units}, {}));
    RETURN_IF_ERROR(
        weights.AddReals(node, in.ProjectionBias(), {layer.width}, cell->projection_bias));
  }
  layer.cell = std::move(cell);
  return OkStatus();
}

// A layer with the products of its inputs, by `gates` matrices each.
StatusOr<Layer> StartLayer(const NodeSetup& node, const LayerInputs& in, int first_gate, int gates,
                           Weights& weights) {
  const int first = in.weights + first_gate;
  ASSIGN_OR_RETURN(const Shape shape, MatrixShape(node, first));
  Layer layer{.units = shape[0], .width = shape[0], .value_bytes = ByteWidth(node.input(0).type)};
  ASSIGN_OR_RETURN(const Rows rows, Rows::Of(node.input(in.input), "input"));
  ASSIGN_OR_RETURN(layer.from_input,
                   weights.AddProduct(node, {first, gates, shape[0], shape[1]}, rows));
  if (in.aux != kAbsent) {
    const int first_aux = in.aux_weights + first_gate;
    ASSIGN_OR_RETURN(const Shape aux, MatrixShape(node, first_aux));
    ASSIGN_OR_RETURN(layer.from_aux,
                     weights.AddProduct(node, {first_aux, gates, shape[0], aux[1]}, rows));
  }
  return layer;
}

}  // namespace

StatusOr<Activation> CellActivation(const NodeInfo& node) {
  RETURN_IF_ERROR(ActivationBounds(node.options()).status());
  return static_cast<Activation>(node.options().Int("activation"));
}

StatusOr<Layer> ReadRnn(const NodeSetup& node, const LayerInputs& inputs, Weights& weights) {
  ASSIGN_OR_RETURN(Layer layer, StartLayer(node, inputs, 0, 1, weights));
  ASSIGN_OR_RETURN(layer.from_hidden,
                   weights.AddProduct(node, {inputs.weights + 1, 1, layer.units, layer.units}, {}));
  auto cell = std::make_unique<RnnCell>();
  cell->units = layer.units;
  ASSIGN_OR_RETURN(cell->activation, CellActivation(node));
  RETURN_IF_ERROR(weights.AddReals(node, inputs.weights + 2, {layer.units}, cell->bias));
  layer.cell = std::move(cell);
  return layer;
}

StatusOr<Layer> ReadLstm(const NodeSetup& node, const LayerInputs& inputs, Weights& weights) {
  const LstmInputs in{inputs};
  const int first_gate = in.FirstGate(node);
  const int gates = kGateCount - first_gate;
  if (first_gate == kInputGate && !node.has_input(in.FromHidden(kInputGate))) {
    return Invalid("the input gate has input weights, but no recurrent ones");
  }
  ASSIGN_OR_RETURN(Layer layer, StartLayer(node, in, first_gate, gates, weights));
  if (node.has_input(in.Projection())) {
    ASSIGN_OR_RETURN(const Shape projection, MatrixShape(node, in.Projection()));
    layer.width = projection[0];
  }
  const bool integer = node.input(0).type == DType::kInt8;
  const DType cell_type = integer ? DType::kInt16 : DType::kFloat32;
  if (node.input(in.hidden + 1).type != cell_type) {
    return Invalid("the cell state is {}; expected {}", node.input(in.hidden + 1).type, cell_type);
  }
  const bool diagonal = !integer && layer.width == layer.units &&
                        node.input(in.FromHidden(kOutputGate)).shape.rank() == 1;
  if (!diagonal) {
    ASSIGN_OR_RETURN(const Rows hidden, Rows::Of(node.input(in.hidden), "output state"));
    layer.blank_state = static_cast<std::byte>(hidden.zero_point);
    ASSIGN_OR_RETURN(
        layer.from_hidden,
        weights.AddProduct(node, {in.FromHidden(first_gate), gates, layer.units, layer.width},
                           hidden));
  }
  RETURN_IF_ERROR((integer ? AddIntegerCell : AddFloatCell)(node, in, weights, layer));
  return layer;
}

}  // namespace tflserve::recurrent
