// ATTENTION: softmax(beta * (queries x keys * scale + mask)) x values, a few queries at a time. The
// scores never leave the cache, and take room in proportion to the length and not to its square.
#include <algorithm>

#include "runtime/kernels/binary.h"
#include "runtime/kernels/softmax.h"
#include "runtime/ops/op.h"
#include "runtime/ops/products/batch_shapes.h"
#include "runtime/ops/products/float_product.h"

namespace tflserve {
namespace {

struct Attention {
  static constexpr int64_t kBlock = kTileRows;

  struct Fixed {
    int queries;  // Positions among the inputs.
    int keys;
    int values;
    int mask;
    bool adj_keys;
    bool adj_values;
    float scale;
    float beta;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      const Options& options = node.options();
      const auto position = [&](std::string_view role) {
        return static_cast<int>(options.Int(role, kAbsent));
      };
      return Fixed{position("queries"),    position("keys"),         position("values"),
                   position("mask"),       options.Flag("adj_keys"), options.Flag("adj_values"),
                   options.Float("scale"), options.Float("beta")};
    }
  };

  const Fixed* fixed = nullptr;
  MatrixBatch queries;
  MatrixBatch keys;
  MatrixBatch values;
  MatrixBatch mask;
  int64_t rows = 0;
  int64_t products = 0;  // Of a query with the keys. One, if the mask spreads it along the row.
  int64_t length = 0;
  int64_t width = 0;
  FloatProduct scoring{};
  FloatProduct mixing{};
  Shape batch{};

  // A single row stands for all.
  static int64_t RowStep(const MatrixBatch& operand) {
    return operand.rows == 1 ? 0 : operand.columns;
  }

  static StatusOr<Attention> Prepare(NodeShapes& node, const Fixed& fixed) {
    const Shape& q = node.shape(fixed.queries);
    const Shape& k = node.shape(fixed.keys);
    const Shape& v = node.shape(fixed.values);
    const Shape& m = fixed.mask == kAbsent ? kScalar : node.shape(fixed.mask);
    Attention op{&fixed, MatrixBatch::Of(q), MatrixBatch::Of(k), MatrixBatch::Of(v),
                 MatrixBatch::Of(m)};
    const int64_t depth = op.queries.columns;
    RETURN_IF_ERROR(CheckInnerSizes(q, depth, k, fixed.adj_keys ? op.keys.columns : op.keys.rows));
    op.rows = op.queries.rows;
    op.length = op.products = fixed.adj_keys ? op.keys.rows : op.keys.columns;
    if (fixed.mask != kAbsent) {
      ASSIGN_OR_RETURN(const Shape scores,
                       Broadcast({op.rows, op.length}, {op.mask.rows, op.mask.columns}));
      op.rows = scores[0];
      op.length = scores[1];
    }
    if (v.rank() < 2 || op.length != (fixed.adj_values ? op.values.columns : op.values.rows)) {
      return Invalid("the values have shape {}; expected one for each of {} keys", v, op.length);
    }
    op.width = fixed.adj_values ? op.values.rows : op.values.columns;
    for (const Shape* operand : {&q, &k, &v, &m}) {
      RETURN_IF_ERROR(BroadcastBatch(*operand, op.batch));
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, Join(op.batch, op.rows, op.width)));

    op.scoring = {op.queries.rows, depth, op.products, !fixed.adj_keys};
    op.mixing = {op.rows, op.length, op.width, !fixed.adj_values};
    const int64_t score_bytes =
        4 * (std::min(op.rows, kBlock) + 1) * std::max<int64_t>(op.length, 1);
    node.SetScratch(op.scoring.ScratchBytes() + op.mixing.ScratchBytes() + score_bytes);
    node.SetWork(
        SaturatingMul(2 * op.batch.Count() * op.rows, SaturatingMul(op.length, depth + op.width)));
    return op;
  }

  // Scales the scores and adds the mask. `factors` has room for a row.
  void Mask(const float* row_mask, int64_t count, float* scores, float* factors) const {
    const ElementwiseKernel multiply = BinaryKernel(Binary::kMul, DType::kFloat32);
    const ElementwiseKernel add = BinaryKernel(Binary::kAdd, DType::kFloat32);
    std::fill_n(factors, length, fixed->scale);
    for (int64_t r = 0; r < count; ++r, scores += length, row_mask += RowStep(mask)) {
      if (fixed->scale != 1) multiply(scores, factors, scores, length, {});
      if (mask.columns == length) {
        add(scores, row_mask, scores, length, {});
      } else {
        std::for_each_n(scores, length, [&](float& score) { score += *row_mask; });
      }
    }
  }

  void Score(const float* query, const float* taken_keys, int64_t count, float* scores) const {
    if (queries.rows == rows && products == length) {
      return scoring.Multiply(query, count, taken_keys, scores);
    }
    // The mask has more rows or columns than the product.
    for (int64_t r = 0; r < count; ++r, scores += length) {
      scoring.Multiply(query + r * RowStep(queries), 1, taken_keys, scores);
      if (products < length) std::fill_n(scores + 1, length - 1, scores[0]);
    }
  }

  void RunItem(const Operands& io, int64_t item, int64_t first, int64_t last,
               std::byte* scratch) const {
    const float* taken_keys =
        scoring.Take(io.In<float>(fixed->keys) + keys.Offset(batch, item), scratch);
    scratch += scoring.ScratchBytes();
    const float* taken_values =
        mixing.Take(io.In<float>(fixed->values) + values.Offset(batch, item), scratch);
    auto* scores = reinterpret_cast<float*>(scratch + mixing.ScratchBytes());
    for (; first < last; first += kBlock) {
      const int64_t count = std::min(kBlock, last - first);
      Score(io.In<float>(fixed->queries) + queries.Offset(batch, item) + first * RowStep(queries),
            taken_keys, count, scores);
      if (fixed->mask != kAbsent) {
        Mask(io.In<float>(fixed->mask) + mask.Offset(batch, item) + first * RowStep(mask), count,
             scores, scores + count * length);
      }
      Softmax(scores, scores, count, length,
              fixed->beta * (fixed->mask == kAbsent ? fixed->scale : 1));
      mixing.Multiply(scores, count, taken_values,
                      io.Out<float>(0) + (item * rows + first) * width);
    }
  }

  void Run(const Operands& io) const {
    const int64_t items = batch.Count();
    if (io.workspace().crew == nullptr) {
      for (int64_t item = 0; item < items; ++item) RunItem(io, item, 0, rows, io.Scratch());
      return;
    }
    const int64_t parts = std::min(CeilDiv(io.workspace().Threads(), items), CeilDiv(rows, kBlock));
    const int64_t part = RoundUp(CeilDiv(rows, parts), kBlock);
    io.workspace().ParallelFor(items * parts, [&](int64_t task, std::byte* scratch) {
      const int64_t first = task % parts * part;
      RunItem(io, task / parts, first, std::min(rows, first + part), scratch);
    });
  }
};

}  // namespace

OpRows AttentionOps() { return {Op<Attention>("ATTENTION", {Repeated(kF32)}, {kF32}).Fused()}; }

}  // namespace tflserve
