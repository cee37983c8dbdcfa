// The LSTM whose "basic" option is set, as TOCO wrote it: one step, with one matrix for the input
// and the last output side by side, and its gates in the order input, cell, forget, output. It is
// all float, or uint8 with a Q4.11 cell state. Its last two outputs are its working values.
#include <cmath>

#include "runtime/kernels/fixed_point.h"
#include "runtime/kernels/recurrent.h"
#include "runtime/ops/op.h"
#include "runtime/ops/recurrent/weights.h"

namespace tflserve {
namespace {

using namespace recurrent;

enum Input : uint8_t { kInput, kLastOutput, kMatrix, kBias, kLastCell };
enum Output : uint8_t { kOutput, kCell, kJoined, kGates };

constexpr int kCellIntegerBits = 4;
constexpr int kByteZero = 128;  // Bytes stand for -1 to 127/128, whatever the file says.

// gemmlowp's product of two fixed-point numbers, of which one is a fraction.
int64_t TimesFraction(int64_t value, int64_t fraction) {
  return Saturated<int16_t>((value * fraction + (1 << 14)) >> 15);
}

struct BasicLstm {
  struct Fixed {
    Weights weights;
    GateProduct product;
    bool quantized = false;
    Vector<float> bias;
    Vector<int32_t> integer_bias;
    Multiplier to_gate;

    static StatusOr<Fixed> Create(NodeSetup& node);
  };

  const Fixed* fixed;
  int64_t batch, depth, units;

  static StatusOr<BasicLstm> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(fixed.weights.Check(node));
    RETURN_IF_ERROR(node.ExpectRank(kInput, 2, "input"));
    const GateProduct& product = fixed.product;
    const int64_t batch = node.shape(kInput)[0];
    const int64_t units = product.columns() / kGateCount;
    RETURN_IF_ERROR(node.ExpectShape(kInput, {batch, product.depth() - units}, "input"));
    RETURN_IF_ERROR(node.ExpectShape(kLastOutput, {batch, units}, "output state"));
    RETURN_IF_ERROR(node.ExpectShape(kLastCell, {batch, units}, "cell state"));
    RETURN_IF_ERROR(node.SetOutputShape(kOutput, {batch, units}));
    RETURN_IF_ERROR(node.SetOutputShape(kCell, {batch, units}));
    RETURN_IF_ERROR(node.SetOutputShape(kJoined, {batch, product.depth()}));
    RETURN_IF_ERROR(node.SetOutputShape(kGates, {batch, product.columns()}));
    node.SetScratch(fixed.weights.scratch_bytes() + product.ScratchBytes(1) +
                    product.columns() * sizeof(int32_t));
    node.SetWork(SaturatingMul(batch, product.WorkPerRow()));
    return BasicLstm{&fixed, batch, product.depth() - units, units};
  }

  void Run(const Operands& io) const {
    const std::byte* weights = fixed->weights.Ready(io);
    const int64_t width = fixed->quantized ? 1 : sizeof(float);
    for (int64_t row = 0; row < batch; ++row) {
      std::byte* joined = io.Out(kJoined) + row * (depth + units) * width;
      CopyBytes(joined, io.In(kInput) + row * depth * width, depth * width);
      CopyBytes(joined + depth * width, io.In(kLastOutput) + row * units * width, units * width);
      if (fixed->quantized) {
        StepBytes(io, weights, joined, row);
      } else {
        StepFloats(io, weights, joined, row);
      }
    }
    const int64_t cell_width = fixed->quantized ? sizeof(int16_t) : sizeof(float);
    CopyBytes(io.Updated(kLastOutput), io.Out(kOutput), batch * units * width);
    CopyBytes(io.Out(kCell), io.Updated(kLastCell), batch * units * cell_width);
  }

  void StepFloats(const Operands& io, const std::byte* weights, const void* joined,
                  int64_t row) const {
    float* sums = io.Out<float>(kGates) + row * kGateCount * units;
    fixed->product.Apply(weights, {&joined, 1}, sums, nullptr);
    ActivateGate({.a = sums, .bias = fixed->bias.In(weights)}, Activation::kNone,
                 kGateCount * units, sums);
    StepLstm({Gate{sums}, Gate{sums + 2 * units}, Gate{sums + units}, Gate{sums + 3 * units}},
             Activation::kTanh, INFINITY, units, io.Updated<float>(kLastCell) + row * units,
             io.Out<float>(kOutput) + row * units);
  }

  void StepBytes(const Operands& io, const std::byte* weights, const void* joined,
                 int64_t row) const {
    std::byte* scratch = io.Scratch() + fixed->weights.scratch_bytes();
    auto* sums = reinterpret_cast<int32_t*>(scratch + fixed->product.ScratchBytes(1));
    fixed->product.Apply(weights, {&joined, 1}, sums, scratch);
    int16_t* gates = io.Out<int16_t>(kGates) + row * kGateCount * units;
    for (int64_t i = 0; i < kGateCount * units; ++i) {
      const int64_t sum = int64_t{sums[i]} + fixed->integer_bias.In(weights)[i];
      gates[i] = Saturated<int16_t>(fixed->to_gate(Saturated<int32_t>(sum)));
    }
    const Int16Curve sigmoid = Int16Curve::Sigmoid();
    const Int16Curve tanh = Int16Curve::Tanh();
    int16_t* cell = io.Updated<int16_t>(kLastCell) + row * units;
    uint8_t* out = io.Out<uint8_t>(kOutput) + row * units;
    for (int64_t i = 0; i < units; ++i) {
      const int64_t news = TimesFraction(sigmoid(gates[i]), tanh(gates[units + i]));
      const int64_t kept = TimesFraction(cell[i], sigmoid(gates[2 * units + i]));
      cell[i] = Saturated<int16_t>(kept + RoundingShift(news, kCellIntegerBits));
      const int64_t shown = TimesFraction(tanh(Saturated<int16_t>(int64_t{2} * cell[i])),
                                          sigmoid(gates[3 * units + i]));
      out[i] = Saturated<uint8_t>(kByteZero + RoundingShift(shown, 8));
    }
  }
};

StatusOr<BasicLstm::Fixed> BasicLstm::Fixed::Create(NodeSetup& node) {
  Fixed fixed{.quantized = node.input(kInput).type == DType::kUint8};
  const DType cell_type = fixed.quantized ? DType::kInt16 : DType::kFloat32;
  if (node.input(kLastCell).type != cell_type) {
    return Invalid("the cell state is {}; expected {}", node.input(kLastCell).type, cell_type);
  }
  ASSIGN_OR_RETURN(const Shape shape, MatrixShape(node, kMatrix));
  if (shape[0] % kGateCount != 0) {
    return Invalid("the weights have shape {}; expected rows for {} gates", shape, kGateCount);
  }
  const Rows rows = fixed.quantized ? Rows{Rows::kBytes, kByteZero} : Rows{};
  ASSIGN_OR_RETURN(fixed.product,
                   fixed.weights.AddProduct(node, {kMatrix, 1, shape[0], shape[1]}, rows));
  if (fixed.quantized) {
    const float cell_scale = node.output(kCell).quantization.scale();
    if (IntegerBitsOf(cell_scale) != kCellIntegerBits) {
      return Invalid("the cell state has scale {}; expected 2^-11", cell_scale);
    }
    fixed.to_gate = Multiplier(node.input(kBias).quantization.scale() * 0x1p12);
    RETURN_IF_ERROR(fixed.weights.AddIntegers(node, kBias, {shape[0]}, fixed.integer_bias));
  } else {
    RETURN_IF_ERROR(fixed.weights.AddReals(node, kBias, {shape[0]}, fixed.bias));
  }
  RETURN_IF_ERROR(fixed.weights.Finish(node));
  return fixed;
}

}  // namespace

OpRows BasicLstmOps() {
  return {
      Op<BasicLstm>("BASIC_LSTM",
                    {kF32 | kU8, Updated(SameAs(0)), SameAs(0), kF32 | kI32, Updated(kF32 | kI16)},
                    {SameAs(0), SameAs(kLastCell), SameAs(0), SameAs(kLastCell)})
          .Fused(),
  };
}

}  // namespace tflserve
