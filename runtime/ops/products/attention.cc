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
  static constexpr int64_t kBlock = 24;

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

  // An operand's matrices.
  struct Operand {
    BatchIndex index;
    int64_t rows;
    int64_t columns;

    static Operand Of(const Shape& given, const Shape& batch) {
      const Shape shape = given.PaddedTo(std::max(given.rank(), 2));
      return {{BatchOf(shape), batch}, shape[shape.rank() - 2], shape.Last()};
    }
    const float* Matrix(const float* data, int64_t item) const {
      return data + index(item) * rows * columns;
    }
    // A single row stands for all.
    int64_t row_step() const { return rows == 1 ? 0 : columns; }
  };

  const Fixed* fixed;
  int64_t items;
  int64_t rows;
  int64_t products;  // Of a query with the keys. One, if the mask spreads it along the row.
  int64_t length;
  int64_t width;
  Operand queries;
  Operand keys;
  Operand values;
  Operand mask;
  FloatProduct scoring;
  FloatProduct mixing;

  static StatusOr<Attention> Prepare(NodeShapes& node, const Fixed& fixed) {
    const Shape& q = node.shape(fixed.queries);
    const Shape& k = node.shape(fixed.keys);
    const Shape& v = node.shape(fixed.values);
    const Shape m = fixed.mask == kAbsent ? Shape{} : node.shape(fixed.mask);
    ASSIGN_OR_RETURN(const BatchShapes first, BatchShapes::Of(q, k, false, fixed.adj_keys));
    ASSIGN_OR_RETURN(const Shape scores, Broadcast(first.output(), m));
    RETURN_IF_ERROR(scores.Check());
    ASSIGN_OR_RETURN(const BatchShapes second, BatchShapes::Of(scores, v, false, fixed.adj_values));
    RETURN_IF_ERROR(node.SetOutputShape(0, second.output()));

    const Shape& batch = second.batch;
    const Attention op{&fixed,
                       batch.Count(),
                       second.rows,
                       first.columns,
                       second.depth,
                       second.columns,
                       Operand::Of(q, batch),
                       Operand::Of(k, batch),
                       Operand::Of(v, batch),
                       Operand::Of(m, batch),
                       {first.rows, first.depth, first.columns, !fixed.adj_keys},
                       {second.rows, second.depth, second.columns, !fixed.adj_values}};
    node.SetScratch(op.scoring.ScratchBytes() + op.mixing.ScratchBytes() +
                    4 * (std::min(op.rows, kBlock) + 1) * std::max<int64_t>(op.length, 1));
    node.SetWork(
        SaturatingMul(2 * op.items * op.rows, SaturatingMul(op.length, first.depth + op.width)));
    return op;
  }

  // Scales the scores and adds the mask. `factors` has room for a row.
  void Mask(const float* row_mask, int64_t count, float* scores, float* factors) const {
    const ElementwiseKernel multiply = BinaryKernel(Binary::kMul, DType::kFloat32);
    const ElementwiseKernel add = BinaryKernel(Binary::kAdd, DType::kFloat32);
    std::fill_n(factors, length, fixed->scale);
    for (int64_t r = 0; r < count; ++r, scores += length, row_mask += mask.row_step()) {
      if (fixed->scale != 1) multiply(scores, factors, scores, length, {});
      if (mask.columns == length) {
        add(scores, row_mask, scores, length, {});
      } else {
        std::for_each_n(scores, length, [&](float& score) { score += *row_mask; });
      }
    }
  }

  void Score(const float* query, const float* taken_keys, int64_t count, float* scores) const {
    if (queries.rows == rows && products == length)
      return scoring.Multiply(query, count, taken_keys, scores);
    // The mask has more rows or columns than the product.
    for (int64_t r = 0; r < count; ++r, scores += length) {
      scoring.Multiply(query + r * queries.row_step(), 1, taken_keys, scores);
      if (products < length) std::fill_n(scores + 1, length - 1, scores[0]);
    }
  }

  void RunItem(const Operands& io, int64_t item, int64_t first, int64_t last,
               std::byte* scratch) const {
    const float* taken_keys = scoring.Take(keys.Matrix(io.In<float>(fixed->keys), item), scratch);
    scratch += scoring.ScratchBytes();
    const float* taken_values =
        mixing.Take(values.Matrix(io.In<float>(fixed->values), item), scratch);
    auto* scores = reinterpret_cast<float*>(scratch + mixing.ScratchBytes());
    for (; first < last; first += kBlock) {
      const int64_t count = std::min(kBlock, last - first);
      Score(queries.Matrix(io.In<float>(fixed->queries), item) + first * queries.row_step(),
            taken_keys, count, scores);
      if (fixed->mask != kAbsent) {
        Mask(mask.Matrix(io.In<float>(fixed->mask), item) + first * mask.row_step(), count, scores,
             scores + count * length);
      }
      if (length > 0)
        Softmax(scores, scores, count, length,
                fixed->beta * (fixed->mask == kAbsent ? fixed->scale : 1));
      mixing.Multiply(scores, count, taken_values,
                      io.Out<float>(0) + (item * rows + first) * width);
    }
  }

  void Run(const Operands& io) const {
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
