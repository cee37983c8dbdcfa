// FULLY_CONNECTED, alone or with an addend and a function fused in.
#include <array>

#include "runtime/ops/products/dense.h"
#include "runtime/ops/products/layer_spec.h"

namespace tflserve {
namespace {

// The old shuffled format has blocks of 4 columns by 16 inputs, with each top bit flipped.
StatusOr<Bytes> Unshuffled(const Tensor& weights) {
  if (!weights.constant() || weights.type != DType::kUint8 || weights.shape.rank() != 2 ||
      weights.shape[0] % 4 != 0 || weights.shape[1] % 16 != 0) {
    return Invalid("shuffled weights are {} {}; expected constant uint8 [4n,16m]", weights.type,
                   weights.shape);
  }
  const int64_t depth = weights.shape[1];
  return Bytes::Make<uint8_t>(weights.shape.Count(), [&](uint8_t* plain) {
    for (int64_t k = 0; k < weights.shape.Count(); ++k) {
      const int64_t within = k % (4 * depth);
      plain[k - within + within / 16 % 4 * depth + within / 64 * 16 + within % 16] =
          weights.data.as<uint8_t>()[k] ^ 0x80;
    }
  });
}

StatusOr<Matrices> MatricesOf(const Arithmetic& arithmetic, const Shape& weights,
                              const Shape* bias) {
  if (weights.rank() != 2) {
    return Invalid("the weights have shape {}; expected 2 dimensions", weights);
  }
  RETURN_IF_ERROR(arithmetic.CheckChannels(weights[0], bias));
  return Matrices{.columns = weights[0], .run_length = weights[1], .channels = weights[0]};
}

struct FullyConnected {
  // With more rows than this, a call keeps the multipliers busy by itself.
  static constexpr int64_t kMostSharedRows = 18;

  struct Fixed {
    Product product;
    Matrices matrices{};  // If packed.
    std::optional<Unary> function{};
    bool asymmetric = false;
    bool keep_dims = false;
    int input = 0;
    int addend = kAbsent;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      ASSIGN_OR_RETURN(const LayerSpecs specs, ReadLayers(node));
      const LayerSpec& spec = specs.layers[0];
      ASSIGN_OR_RETURN(Arithmetic arithmetic, Arithmetic::Of(*spec.input, *spec.weights, 0,
                                                             spec.bias, *spec.output, spec.bounds));
      if (spec.options->Flag("float_arithmetic")) arithmetic.kind = Matmul::Kind::kFloat;
      const bool asymmetric = spec.options->Flag("asymmetric") || arithmetic.block_size > 0;
      Fixed fixed{Product(std::move(arithmetic)),  {},          spec.function, asymmetric,
                  spec.options->Flag("keep_dims"), specs.input, specs.addend};
      const bool shuffled = spec.options->Flag("shuffled");
      if (!spec.packs_at_load) {
        if (shuffled) return Unsupported("shuffled weights and their bias must be constants");
        return fixed;
      }
      ASSIGN_OR_RETURN(fixed.matrices, MatricesOf(fixed.product.arithmetic(), spec.weights->shape,
                                                  spec.bias ? &spec.bias->shape : nullptr));
      ASSIGN_OR_RETURN(const Bytes weights,
                       shuffled ? Unshuffled(*spec.weights) : spec.weights->data);
      RETURN_IF_ERROR(fixed.product.PackConstants(
          fixed.matrices, weights, spec.bias ? spec.bias->data : Bytes(), node.weights()));
      return fixed;
    }
  };

  const Fixed* fixed;
  Dense dense;
  Matrices matrices;
  int64_t rows;
  int64_t packing_bytes;
  bool has_bias;
  bool by_dots;  // A lone row of floats, and weights that would be packed for this one use.

  static StatusOr<FullyConnected> Prepare(NodeShapes& node, const Fixed& fixed) {
    const Product& product = fixed.product;
    const Arithmetic& arithmetic = product.arithmetic();
    FullyConnected op{&fixed, {&arithmetic, fixed.asymmetric, fixed.function}, fixed.matrices};
    if (!product.packed()) {
      op.has_bias = node.has_input(2);
      ASSIGN_OR_RETURN(op.matrices, MatricesOf(arithmetic, node.shape(1),
                                               op.has_bias ? &node.shape(2) : nullptr));
    }
    const int64_t depth = op.matrices.run_length;
    const int64_t columns = op.matrices.columns;
    const Shape& in = node.shape(fixed.input);
    const bool whole_rows = in.rank() > 0 && in.Last() == depth;
    if (!whole_rows && (fixed.keep_dims || depth == 0 || in.Count() % depth != 0)) {
      return Invalid("the input has shape {}; expected rows of {}", in, depth);
    }
    op.rows = whole_rows ? in.Count(0, in.rank() - 1) : in.Count() / depth;
    const Shape out = fixed.keep_dims ? in.With(in.rank() - 1, columns) : Shape{op.rows, columns};
    RETURN_IF_ERROR(node.SetOutputShape(0, out));
    // The shuffled format has a second output, which was only ever a workspace.
    if (node.output_count() > 1) RETURN_IF_ERROR(node.SetOutputShape(1, {0}));
    if (fixed.addend != kAbsent) {
      RETURN_IF_ERROR(node.ExpectShape(fixed.addend, out, "addend"));
      if (fixed.addend != fixed.input) node.AllowInPlace(fixed.addend);
    }

    op.by_dots = !product.packed() && op.rows == 1 && !op.has_bias &&
                 arithmetic.weight_type == DType::kFloat32 &&
                 arithmetic.input.type == DType::kFloat32 &&
                 arithmetic.output.type == DType::kFloat32;
    if (!op.by_dots) {
      op.packing_bytes = product.PackingBytes(op.matrices);
      node.SetScratch(op.packing_bytes + op.dense.ScratchBytes(op.rows, depth, columns,
                                                               product.KernelBytes(op.matrices)));
    }
    node.SetWork(SaturatingMul(2 * out.Count(), depth));
    if (op.rows <= kMostSharedRows) node.SetSharedWeights(product.packed_bytes());
    return op;
  }

  DenseRows RowsOf(const Operands& io) const {
    return {io.In(fixed->input), io.Out(0), rows,
            fixed->addend == kAbsent ? nullptr : io.In<float>(fixed->addend),
            io.Scratch() + packing_bytes};
  }

  void Run(const Operands& io) const {
    const Product& product = fixed->product;
    if (product.packed()) return dense.Run(product.ready().first, RowsOf(io), io.workspace().crew);
    if (!by_dots) {
      const ReadyMatrices ready =
          product.Ready(matrices, io.In(1), has_bias ? io.In(2) : nullptr, io.Scratch());
      return dense.Run(ready.first, RowsOf(io), io.workspace().crew);
    }
    float* out = io.Out<float>(0);
    DotWithRows(io.In<float>(0), io.In<float>(1), matrices.columns, matrices.run_length, out);
    const auto [low, high] = product.arithmetic().bounds;
    if (low > -__builtin_inff()) {
      ApplyUnary(Unary::kClamp, out, out, matrices.columns, {.low = low, .high = high});
    }
  }

  static void RunTogether(std::span<const Lane> lanes) {
    std::array<DenseRows, kMaxMatmulRows / kMostSharedRows> sets;
    TFL_CHECK(lanes.size() <= sets.size());
    for (size_t k = 0; k < lanes.size(); ++k) {
      sets[k] = lanes[k].op<FullyConnected>().RowsOf(lanes[k].io);
    }
    const auto& op = lanes[0].op<FullyConnected>();
    op.dense.RunTogether(op.fixed->product.ready().first, std::span(sets).first(lanes.size()),
                         lanes[0].io.workspace().crew);
  }
};

}  // namespace

OpRows FullyConnectedOps() {
  return {
      Op<FullyConnected>("FULLY_CONNECTED", {kProductInput, kProductWeights, kProductBias},
                         {kProductInput | kI32, Optional(kU8)}),
      Op<FullyConnected>("DENSE_LAYER", {kF32, Optional(kF32)}, {kF32}).Fused(),
  };
}

}  // namespace tflserve
