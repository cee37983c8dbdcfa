// The LSTM cell with int8 input and output and an int16 cell state. Gates are Q3.12 before their
// activation and Q0.15 after it. The node's intermediate tensors hold the scales in between:
//
//    5 of them: each gate's sum's, used only with layer normalization, and the hidden value's.
//   12 of them: for each gate its sum's, and those of its two products, narrowed to 8 bits.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "runtime/kernels/fixed_point.h"
#include "runtime/ops/quantization.h"
#include "runtime/ops/recurrent/cells.h"

namespace tflserve::recurrent {
namespace {

constexpr int kWideIntermediates = 5;
constexpr int kNarrowIntermediates = 12;

// Brings one product to the scale of its gate's sum.
struct Term {
  std::optional<Rescaling> narrowing;  // Comes first.
  Rescaling to_sum;

  void Apply(const int32_t* bias, const int32_t* addend, int32_t* product, int64_t count) const {
    if (narrowing) Rescale(*narrowing, std::exchange(bias, nullptr), nullptr, product, count);
    Rescale(to_sum, bias, addend, product, count);
  }
};

struct IntegerGate {
  Term from_input, from_hidden;
  Vector<int16_t> peephole, gain;
  Vector<int32_t> bias;
  Multiplier peephole_scale, gain_scale;
  int64_t least_variance = 1;
};

// The mean has 10 fractional bits, and so have the normalized values, the gains' products with
// them, and the bias.
void Normalize(const IntegerGate& gate, const std::byte* weights, std::span<int32_t> values) {
  constexpr int64_t kOne = 1024;
  const int64_t count = std::ssize(values);
  int64_t sum = 0;
  int64_t squares = 0;
  for (const int64_t value : values) {
    sum += value;
    squares += value * value;
  }
  const int64_t mean = sum * kOne / count;
  const int64_t variance = (squares * (kOne * kOne / count) - mean * mean) / (kOne * kOne);
  const Multiplier inverse_deviation(1 / std::sqrt(variance < 1 ? gate.least_variance : variance));
  const int16_t* gain = gate.gain.In(weights);
  const int32_t* bias = gate.bias.In(weights);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t normal = inverse_deviation(static_cast<int32_t>(kOne * values[i] - mean));
    const int64_t shifted = RoundingShift(normal * gain[i] + (bias != nullptr ? bias[i] : 0), 10);
    values[i] = Saturated<int16_t>(gate.gain_scale(Saturated<int32_t>(shifted)));
  }
}

struct IntegerLstmCell : Cell {
  int64_t units = 0;
  int64_t width = 0;
  int first_gate = kInputGate;
  bool narrow = false;
  std::array<IntegerGate, kGateCount> gates;
  Int16Curve sigmoid = Int16Curve::Sigmoid();
  Int16Curve tanh = Int16Curve::Tanh();
  Int16Curve tanh_of_cell;
  int cell_integer_bits = 0;
  Bounds<int32_t> cell_bounds{};
  Multiplier hidden_scale;
  int32_t hidden_zero = 0;
  Vector<int32_t> projection_bias;
  Multiplier projection_scale;
  int32_t output_zero = 0;
  Bounds<int32_t> output_bounds{};

  void Step(const std::byte* weights, void* from_input, void* from_hidden, const Track& track,
            std::byte* out) const override {
    auto* cell = reinterpret_cast<int16_t*>(track.cell);
    const auto sum = [&](int g) {
      const int64_t column = (g - first_gate) * units;
      return Sum(gates[g], weights, static_cast<int32_t*>(from_input) + column,
                 static_cast<int32_t*>(from_hidden) + column, cell);
    };
    const int32_t* input = first_gate == kInputGate ? sum(kInputGate) : nullptr;
    const int32_t* forget = sum(kForgetGate);
    UpdateCell(input, forget, sum(kCellGate), cell);
    Show(sum(kOutputGate), cell, out);
  }

  // A gate's values before their activation. `sums` starts as the hidden state's product.
  const int32_t* Sum(const IntegerGate& gate, const std::byte* weights, int32_t* from_input,
                     int32_t* sums, const int16_t* cell) const {
    const int16_t* gain = gate.gain.In(weights);
    const int32_t* bias = gain == nullptr ? gate.bias.In(weights) : nullptr;
    gate.from_input.Apply(bias, nullptr, from_input, units);
    gate.from_hidden.Apply(nullptr, from_input, sums, units);
    if (const int16_t* peephole = gate.peephole.In(weights)) {
      for (int64_t i = 0; i < units; ++i) {
        sums[i] = Saturated<int16_t>(int64_t{sums[i]} + gate.peephole_scale(peephole[i] * cell[i]));
      }
    }
    if (gain != nullptr) Normalize(gate, weights, std::span(sums, units));
    return sums;
  }

  void UpdateCell(const int32_t* input, const int32_t* forget, const int32_t* candidate,
                  int16_t* cell) const {
    for (int64_t i = 0; i < units; ++i) {
      const int64_t keep = sigmoid(forget[i]);
      const int64_t admit = input != nullptr ? sigmoid(input[i]) : INT16_MAX - keep;
      const int64_t next = RoundingShift(keep * cell[i], 15) +
                           RoundingShift(admit * tanh(candidate[i]), 15 + cell_integer_bits);
      cell[i] = static_cast<int16_t>(std::clamp<int64_t>(next, cell_bounds.low, cell_bounds.high));
    }
  }

  // A narrow cell's projection takes 16 bits, which it is given as floats.
  void Show(const int32_t* gate, const int16_t* cell, std::byte* out) const {
    for (int64_t i = 0; i < units; ++i) {
      const int64_t shown = hidden_scale(sigmoid(gate[i]) * tanh_of_cell(cell[i]));
      if (narrow) {
        reinterpret_cast<float*>(out)[i] = static_cast<float>(shown);
      } else {
        reinterpret_cast<int8_t*>(out)[i] = Saturated<int8_t>(shown + hidden_zero);
      }
    }
  }

  void Project(const std::byte* weights, const void* product, std::byte* hidden) const override {
    const int32_t* bias = projection_bias.In(weights);
    for (int64_t i = 0; i < width; ++i) {
      int64_t sum = narrow ? static_cast<int64_t>(static_cast<const float*>(product)[i])
                           : static_cast<const int32_t*>(product)[i];
      if (bias != nullptr) sum += bias[i];
      const int64_t value = int64_t{projection_scale(Saturated<int32_t>(sum))} + output_zero;
      hidden[i] =
          static_cast<std::byte>(std::clamp<int64_t>(value, output_bounds.low, output_bounds.high));
    }
  }
};

// A clip limits stored values, whatever their zero point. One that is under a step limits nothing.
Bounds<int32_t> ClipBounds(float clip, float scale, DType type) {
  const Bounds<int32_t> range = RangeOf(type);
  if (!(clip / scale >= 1)) return range;
  const auto limit = static_cast<int32_t>(std::min<double>(clip / scale, range.high));
  return {-limit, limit};
}

class CellReader {
 public:
  CellReader(const NodeSetup& node, const LstmInputs& inputs, Weights& weights, Layer& layer)
      : node_(node), in_(inputs), weights_(weights), layer_(layer) {}

  Status Read() && {
    const int count = node_.intermediate_count();
    cell_->narrow = count == kNarrowIntermediates && node_.has_input(in_.Projection());
    if (count != kWideIntermediates && !cell_->narrow) {
      return Invalid("it has {} intermediate tensors; expected {}, or {} and a projection", count,
                     kWideIntermediates, kNarrowIntermediates);
    }
    cell_->units = layer_.units;
    cell_->width = layer_.width;
    cell_->first_gate = in_.FirstGate(node_);
    RETURN_IF_ERROR(ReadCellState());
    for (int g = cell_->first_gate; g < kGateCount; ++g) RETURN_IF_ERROR(ReadGate(g));
    RETURN_IF_ERROR(ReadOutput());
    layer_.cell = std::move(cell_);
    return OkStatus();
  }

 private:
  // The products have checked the scales of their rows and matrices.
  float Scale(int input) const { return node_.input(input).quantization.scale(); }

  StatusOr<Affine> Intermediate(int k) const {
    Tensor as_int8 = node_.intermediate(k);
    as_int8.type = DType::kInt8;
    return AffineOf(as_int8, "intermediate tensor");
  }

  Status ReadCellState() {
    const float scale = Scale(in_.hidden + 1);
    const int bits = IntegerBitsOf(scale);
    if (bits < 0 || bits > Int16Curve::kMaxIntegerBits) {
      return Invalid("the cell state has scale {}; expected a power of two from 2^-15 to 2^-9",
                     scale);
    }
    cell_->cell_integer_bits = bits;
    cell_->tanh_of_cell = Int16Curve::Tanh(bits);
    cell_->cell_bounds = ClipBounds(node_.options().Float("cell_clip"), scale, DType::kInt16);
    return OkStatus();
  }

  StatusOr<Term> ReadTerm(float product_scale, float sum_scale, int intermediate) const {
    if (!cell_->narrow) return Term{.to_sum = {Multiplier(product_scale / sum_scale)}};
    ASSIGN_OR_RETURN(const Affine narrowed, Intermediate(intermediate));
    return Term{Rescaling{Multiplier(product_scale / narrowed.scale),
                          INT8_MIN - narrowed.zero_point, INT8_MAX - narrowed.zero_point},
                {Multiplier(narrowed.scale / sum_scale)}};
  }

  Status ReadGate(int g) {
    IntegerGate& gate = cell_->gates[g];
    RETURN_IF_ERROR(weights_.AddIntegers(node_, in_.Bias(g), {layer_.units}, gate.bias));
    RETURN_IF_ERROR(weights_.AddIntegers(node_, in_.Gain(g), {layer_.units}, gate.gain));
    Affine sum{.scale = 0x1p-12F};
    if (gate.gain) {
      ASSIGN_OR_RETURN(sum, Intermediate(cell_->narrow ? 3 * g : g));
      const float scale = Scale(in_.Gain(g));
      gate.gain_scale = Multiplier(scale * 0x1p12);
      gate.least_variance = static_cast<int64_t>(std::clamp<double>(10000 * scale, 1, INT32_MAX));
    }
    ASSIGN_OR_RETURN(gate.from_input,
                     ReadTerm(Scale(in_.FromInput(g)) * Scale(in_.input), sum.scale, 3 * g + 1));
    ASSIGN_OR_RETURN(gate.from_hidden,
                     ReadTerm(Scale(in_.FromHidden(g)) * Scale(in_.hidden), sum.scale, 3 * g + 2));
    if (cell_->narrow) return OkStatus();  // It has no peepholes.
    RETURN_IF_ERROR(weights_.AddIntegers(node_, in_.Peephole(g), {layer_.units}, gate.peephole));
    if (gate.peephole) {
      const float product_scale = std::ldexp(Scale(in_.Peephole(g)), cell_->cell_integer_bits - 15);
      gate.peephole_scale = Multiplier(product_scale / sum.scale);
    }
    return OkStatus();
  }

  Status ReadOutput() {
    Affine hidden{.scale = 0x1p-15F};
    if (!cell_->narrow) {
      ASSIGN_OR_RETURN(hidden, Intermediate(kGateCount));
    }
    cell_->hidden_scale = Multiplier(0x1p-30F / hidden.scale);
    cell_->hidden_zero = hidden.zero_point;
    if (!node_.has_input(in_.Projection())) return OkStatus();

    cell_->hidden_zero = -hidden.zero_point;  // As in LiteRT. It only moves where values saturate.
    const Rows rows{cell_->narrow ? Rows::kWhole : Rows::kBytes, cell_->hidden_zero};
    ASSIGN_OR_RETURN(
        layer_.projection,
        weights_.AddProduct(node_, {in_.Projection(), 1, layer_.width, layer_.units}, rows));
    cell_->projection_scale =
        Multiplier(Scale(in_.Projection()) * hidden.scale / Scale(in_.hidden));
    cell_->output_zero = node_.input(in_.hidden).quantization.zero_point();
    ASSIGN_OR_RETURN(const Affine output, AffineOf(node_.output(0), "output"));
    cell_->output_bounds =
        ClipBounds(node_.options().Float("projection_clip"), output.scale, DType::kInt8);
    return weights_.AddIntegers(node_, in_.ProjectionBias(), {layer_.width},
                                cell_->projection_bias);
  }

  const NodeSetup& node_;
  const LstmInputs& in_;
  Weights& weights_;
  Layer& layer_;
  std::unique_ptr<IntegerLstmCell> cell_ = std::make_unique<IntegerLstmCell>();
};

}  // namespace

Status AddIntegerCell(const NodeSetup& node, const LstmInputs& inputs, Weights& weights,
                      Layer& layer) {
  return CellReader(node, inputs, weights, layer).Read();
}

}  // namespace tflserve::recurrent
