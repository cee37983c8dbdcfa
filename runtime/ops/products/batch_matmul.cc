// BATCH_MATMUL.
#include <utility>

#include "runtime/kernels/copy.h"
#include "runtime/ops/products/batch_shapes.h"
#include "runtime/ops/products/dense.h"
#include "runtime/ops/products/float_product.h"
#include "runtime/ops/products/layer_spec.h"

namespace tflserve {
namespace {

Matrices MatricesOf(const MatrixBatch& right, bool adj_y, int64_t count) {
  const int64_t columns = adj_y ? right.rows : right.columns;
  return {.count = count,
          .columns = columns,
          .run_length = adj_y ? right.columns : right.rows,
          .depth_major = !adj_y,
          .channels = columns};
}

struct BatchMatmul {
  struct Fixed {
    Product product;
    bool adj_x;
    bool adj_y;
    bool asymmetric;
    bool plain;  // Floats, with a right operand that is not constant.

    static StatusOr<Fixed> Create(NodeSetup& node) {
      const Tensor& right = node.input(1);
      const Options& options = node.options();
      const bool adj_y = options.Flag("adj_y");
      if (right.quantization.block_size > 0) {
        return Unsupported("the right operand is quantized blockwise");
      }
      ASSIGN_OR_RETURN(const Bounds<float> bounds, ActivationBounds({}));
      ASSIGN_OR_RETURN(Arithmetic arithmetic,
                       Arithmetic::Of(node.input(0), right, right.shape.rank() - (adj_y ? 2 : 1),
                                      nullptr, node.output(0), bounds));
      Fixed fixed{Product(std::move(arithmetic)), options.Flag("adj_x"), adj_y,
                  options.Flag("asymmetric"),
                  !right.constant() && right.type == DType::kFloat32 &&
                      node.input(0).type == right.type && node.output(0).type == right.type};
      if (right.constant() && right.shape.rank() >= 2 && right.shape.Count() > 0) {
        const Matrices matrices = MatricesOf(MatrixBatch::Of(right.shape), adj_y,
                                             right.shape.Count(0, right.shape.rank() - 2));
        RETURN_IF_ERROR(fixed.product.arithmetic().CheckChannels(matrices.channels, nullptr));
        RETURN_IF_ERROR(fixed.product.PackConstants(matrices, right.data, {}, node.weights()));
        node.Absorb(1);
      }
      return fixed;
    }
  };

  const Fixed* fixed;
  int64_t items;
  int64_t rows;
  MatrixBatch lefts;
  MatrixBatch rights;
  Shape batch;
  Matrices matrix;
  FloatProduct floats;
  // Scratch holds the left matrix if it is transposed, the packed right one, and the rows' own.
  int64_t left_bytes;
  int64_t packing_bytes;

  Dense dense() const { return {&fixed->product.arithmetic(), fixed->asymmetric}; }

  static StatusOr<BatchMatmul> Prepare(NodeShapes& node, const Fixed& fixed) {
    const Shape& left = node.shape(0);
    const Shape& right = node.shape(1);
    BatchMatmul op{
        .fixed = &fixed, .lefts = MatrixBatch::Of(left), .rights = MatrixBatch::Of(right)};
    op.rows = fixed.adj_x ? op.lefts.columns : op.lefts.rows;
    op.matrix = MatricesOf(op.rights, fixed.adj_y, 1);
    const int64_t depth = op.matrix.run_length;
    const int64_t columns = op.matrix.columns;
    RETURN_IF_ERROR(
        CheckInnerSizes(left, fixed.adj_x ? op.lefts.rows : op.lefts.columns, right, depth));
    RETURN_IF_ERROR(BroadcastBatch(left, op.batch));
    RETURN_IF_ERROR(BroadcastBatch(right, op.batch));
    RETURN_IF_ERROR(node.SetOutputShape(0, Join(op.batch, op.rows, columns)));
    RETURN_IF_ERROR(fixed.product.arithmetic().CheckChannels(columns, nullptr));
    op.items = op.batch.Count();
    node.SetWork(SaturatingMul(2 * op.items * op.rows * columns, depth));
    // With one matrix for all, the batch is just more rows.
    if (op.rights.own_axes == 0 && !fixed.adj_x) op.rows *= std::exchange(op.items, 1);
    if (fixed.adj_x) {
      op.left_bytes = RoundUp(ByteSize(node.input(0).type, op.rows * depth), kAlignment);
    }
    if (fixed.plain) {
      op.floats = FloatProduct(op.rows, depth, columns, !fixed.adj_y);
      node.SetScratch(op.left_bytes + op.floats.ScratchBytes());
    } else {
      op.packing_bytes = fixed.product.PackingBytes(op.matrix);
      node.SetScratch(
          op.left_bytes + op.packing_bytes +
          op.dense().ScratchBytes(op.rows, depth, columns, fixed.product.KernelBytes(op.matrix)));
    }
    return op;
  }

  // `crew` is set if this is the only item.
  void RunItem(const Operands& io, int64_t item, std::byte* scratch, Crew* crew) const {
    const Product& product = fixed->product;
    const Arithmetic& a = product.arithmetic();
    const int64_t depth = matrix.run_length;
    const int64_t width = ByteWidth(a.input.type);
    const std::byte* left = io.In(0) + lefts.Offset(batch, item) * width;
    std::byte* out = io.Out(0) + item * rows * matrix.columns * ByteWidth(a.output.type);
    if (fixed->adj_x) {
      CopyGrid(left, scratch, {rows, width, depth * width}, {depth, rows * width, width}, width);
      left = scratch;
      scratch += left_bytes;
    }
    if (product.packed()) {
      return dense().Run(product.ready()[rights.Offset(batch, item) / (depth * matrix.columns)],
                         {left, out, rows, nullptr, scratch}, crew);
    }
    const std::byte* right = io.In(1) + rights.Offset(batch, item) * ByteWidth(a.weight_type);
    if (!fixed->plain) {
      const ReadyMatrices ready = product.Ready(matrix, right, nullptr, scratch);
      return dense().Run(ready.first, {left, out, rows, nullptr, scratch + packing_bytes}, crew);
    }
    const float* taken = floats.Take(reinterpret_cast<const float*>(right), scratch);
    Workspace{.crew = crew}.ParallelRanges(
        rows, kTileRows, [&](int64_t first, int64_t last, std::byte*) {
          floats.Multiply(reinterpret_cast<const float*>(left) + first * depth, last - first, taken,
                          reinterpret_cast<float*>(out) + first * matrix.columns);
        });
  }

  void Run(const Operands& io) const {
    if (items == 1) return RunItem(io, 0, io.Scratch(), io.workspace().crew);
    io.workspace().ParallelRanges(items, 1, [&](int64_t first, int64_t last, std::byte* scratch) {
      for (int64_t item = first; item < last; ++item) RunItem(io, item, scratch, nullptr);
    });
  }
};

}  // namespace

OpRows BatchMatmulOps() {
  return {Op<BatchMatmul>("BATCH_MATMUL", {kProductInput, kProductInput}, {kProductInput | kI32})};
}

}  // namespace tflserve
