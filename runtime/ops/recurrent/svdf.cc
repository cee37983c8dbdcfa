// SVDF: each filter takes a product with the input and remembers the last few. A unit's output is a
// weighted sum of all that its `rank` filters remember.
#include <algorithm>
#include <cstring>

#include "runtime/kernels/fixed_point.h"
#include "runtime/ops/op.h"
#include "runtime/ops/quantization.h"
#include "runtime/ops/recurrent/cells.h"

namespace tflserve {
namespace {

using namespace recurrent;

enum Input : uint8_t { kInput, kFeatureWeights, kTimeWeights, kBias, kState };

// Moves each filter's memories back by one, and makes `newest(filter)` its last.
template <typename T, typename Newest>
void Remember(T* state, int64_t filters, int64_t memory, const Newest& newest) {
  std::memmove(state, state + 1, (filters * memory - 1) * sizeof(T));
  for (int64_t filter = 0; filter < filters; ++filter) {
    state[(filter + 1) * memory - 1] = newest(filter);
  }
}

struct Svdf {
  struct Fixed {
    Weights weights;
    GateProduct features;
    int64_t units = 0;
    int64_t memory = 0;
    bool quantized = false;

    Activation activation{};
    Vector<float> time, bias;

    // As in LiteRT, the integer form has no activation.
    Vector<int16_t> integer_time;
    Vector<int32_t> integer_bias;
    Multiplier to_state, to_output;
    int32_t output_zero = 0;

    static StatusOr<Fixed> Create(NodeSetup& node);
    Status ReadReals(const NodeSetup& node);
    Status ReadIntegers(const NodeSetup& node);
  };

  const Fixed* fixed;
  int64_t batch, filters;

  static StatusOr<Svdf> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(fixed.weights.Check(node));
    RETURN_IF_ERROR(node.ExpectRank(kInput, 2, "input"));
    const Svdf op{&fixed, node.shape(kInput)[0], fixed.features.columns()};
    RETURN_IF_ERROR(node.ExpectShape(kInput, {op.batch, fixed.features.depth()}, "input"));
    RETURN_IF_ERROR(node.ExpectShape(kState, {op.batch, op.filters * fixed.memory}, "state"));
    RETURN_IF_ERROR(node.SetOutputShape(0, {op.batch, fixed.units}));
    node.SetScratch(op.SumsOffset() + op.filters * sizeof(float));
    node.SetWork(
        SaturatingMul(op.batch, fixed.features.WorkPerRow() + 2 * op.filters * fixed.memory));
    return op;
  }

  int64_t SumsOffset() const {
    return fixed->weights.scratch_bytes() + RoundUp(fixed->features.ScratchBytes(1), kAlignment);
  }

  void Run(const Operands& io) const {
    const std::byte* weights = fixed->weights.Ready(io);
    void* sums = io.Scratch() + SumsOffset();
    const int64_t row_bytes = fixed->features.depth() * (fixed->quantized ? 1 : sizeof(float));
    for (int64_t row = 0; row < batch; ++row) {
      const void* input = io.In(kInput) + row * row_bytes;
      fixed->features.Apply(weights, {&input, 1}, sums,
                            io.Scratch() + fixed->weights.scratch_bytes());
      const int64_t state = row * filters * fixed->memory;
      const int64_t out = row * fixed->units;
      if (fixed->quantized) {
        Step(weights, static_cast<int32_t*>(sums), io.Updated<int16_t>(kState) + state,
             io.Out<int8_t>(0) + out);
      } else {
        Step(weights, static_cast<float*>(sums), io.Updated<float>(kState) + state,
             io.Out<float>(0) + out);
      }
    }
  }

  int64_t MemoriesPerUnit() const { return filters / fixed->units * fixed->memory; }

  void Step(const std::byte* weights, const float* sums, float* state, float* out) const {
    Remember(state, filters, fixed->memory, [&](int64_t filter) { return sums[filter]; });
    DotPairedRows(state, fixed->time.In(weights), fixed->units, MemoriesPerUnit(), out);
    ActivateGate({.a = out, .bias = fixed->bias.In(weights)}, fixed->activation, fixed->units, out);
  }

  void Step(const std::byte* weights, const int32_t* sums, int16_t* state, int8_t* out) const {
    Remember(state, filters, fixed->memory,
             [&](int64_t filter) { return Saturated<int16_t>(fixed->to_state(sums[filter])); });
    const int16_t* time = fixed->integer_time.In(weights);
    const int32_t* bias = fixed->integer_bias.In(weights);
    const int64_t length = MemoriesPerUnit();
    for (int64_t unit = 0; unit < fixed->units; ++unit, state += length, time += length) {
      int64_t sum = bias != nullptr ? bias[unit] : 0;
      for (int64_t i = 0; i < length; ++i) sum += int64_t{state[i]} * time[i];
      out[unit] = Saturated<int8_t>(int64_t{fixed->to_output(Saturated<int32_t>(sum))} +
                                    fixed->output_zero);
    }
  }
};

StatusOr<Svdf::Fixed> Svdf::Fixed::Create(NodeSetup& node) {
  ASSIGN_OR_RETURN(const Shape features, MatrixShape(node, kFeatureWeights));
  ASSIGN_OR_RETURN(const Shape time, MatrixShape(node, kTimeWeights));
  const int64_t rank = node.options().Int("rank");
  if (rank < 1 || features[0] % rank != 0) {
    return Invalid("the rank is {}; expected a divisor of the {} filters", rank, features[0]);
  }
  Fixed fixed{.units = features[0] / rank,
              .memory = time[1],
              .quantized = node.input(kInput).type == DType::kInt8};
  const DType state_type = fixed.quantized ? DType::kInt16 : DType::kFloat32;
  if (node.input(kState).type != state_type) {
    return Invalid("the state is {}; expected {}", node.input(kState).type, state_type);
  }
  ASSIGN_OR_RETURN(const Rows rows, Rows::Of(node.input(kInput), "input"));
  ASSIGN_OR_RETURN(fixed.features, fixed.weights.AddProduct(
                                       node, {kFeatureWeights, 1, features[0], features[1]}, rows));
  RETURN_IF_ERROR(fixed.quantized ? fixed.ReadIntegers(node) : fixed.ReadReals(node));
  RETURN_IF_ERROR(fixed.weights.Finish(node));
  return fixed;
}

Status Svdf::Fixed::ReadReals(const NodeSetup& node) {
  ASSIGN_OR_RETURN(activation, CellActivation(node));
  RETURN_IF_ERROR(weights.AddReals(node, kTimeWeights, {features.columns(), memory}, time));
  return weights.AddReals(node, kBias, {units}, bias);
}

Status Svdf::Fixed::ReadIntegers(const NodeSetup& node) {
  const auto scale = [&](int k) { return node.input(k).quantization.scale(); };
  ASSIGN_OR_RETURN(const Affine state, AffineOf(node.input(kState), "state"));
  ASSIGN_OR_RETURN(const Affine output, AffineOf(node.output(0), "output"));
  to_state = Multiplier(scale(kInput) * scale(kFeatureWeights) / state.scale);
  to_output = Multiplier(state.scale * scale(kTimeWeights) / output.scale);
  output_zero = output.zero_point;
  RETURN_IF_ERROR(
      weights.AddIntegers(node, kTimeWeights, {features.columns(), memory}, integer_time));
  return weights.AddIntegers(node, kBias, {units}, integer_bias);
}

}  // namespace

OpRows SvdfOps() {
  constexpr Slot kMatrix = kF32 | kI8 | kU8;
  return {
      Op<Svdf>("SVDF",
               {kF32 | kI8, kMatrix, kMatrix | kI16, Optional(kF32 | kI32), Updated(kF32 | kI16)},
               {SameAs(0)}),
  };
}

}  // namespace tflserve
