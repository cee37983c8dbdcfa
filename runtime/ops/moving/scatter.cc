// Operators that start from a background and set or accumulate elements at given places.
#include <algorithm>
#include <cstring>
#include <limits>

#include "runtime/ops/expect.h"
#include "runtime/ops/indices.h"
#include "runtime/ops/moving/combiner.h"
#include "runtime/ops/moving/writer.h"

namespace tflserve {
namespace {

// Copies vectors onto the diagonals of the matrices that end `shape`.
StridedCopy OntoDiagonals(const Shape& shape) {
  const int batch_rank = shape.rank() - 2;
  const int64_t rows = shape[batch_rank];
  const int64_t length = std::min(rows, shape.Last());
  return StridedCopy()
      .Loop(shape.Count(0, batch_rank), length, rows * shape.Last())
      .Loop(length, 1, shape.Last() + 1);
}

struct MatrixDiag {
  Target target;
  StridedCopy diagonals;

  static StatusOr<MatrixDiag> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    RETURN_IF_ERROR(ExpectLeastRank(node, 0, 1, "input"));
    const Shape out = Join(in, in.Last());
    ASSIGN_OR_RETURN(const Target target, Target::Prepare(node, out));
    return MatrixDiag{target, OntoDiagonals(out)};
  }

  // The background is stored zeros even where there is a zero point, as it is in LiteRT.
  void Run(const Operands& io) const {
    std::memset(io.Out(0), 0, target.count * target.width);
    diagonals.Run(io.In(0), io.Out(0), target.width);
  }
};

struct MatrixSetDiag {
  Target target;
  StridedCopy diagonals;

  static StatusOr<MatrixSetDiag> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    RETURN_IF_ERROR(ExpectLeastRank(node, 0, 2, "input"));
    const int64_t length = std::min(in[in.rank() - 2], in.Last());
    const Shape expected = Join(in.Before(in.rank() - 2), length);
    if (node.shape(1).Count() < expected.Count()) {
      return Invalid("the diagonal has shape {}; expected {}", node.shape(1), expected);
    }
    ASSIGN_OR_RETURN(const Target target, Target::Prepare(node, in));
    node.AllowInPlace(0);
    return MatrixSetDiag{target, OntoDiagonals(in)};
  }

  void Run(const Operands& io) const {
    CopyBytes(io.Out(0), io.In(0), target.count * target.width);
    diagonals.Run(io.In(1), io.Out(0), target.width);
  }
};

// An index outside the depth sets nothing.
struct OneHot {
  Target target;
  int64_t outer, depth, inner;
  DType index_type;

  static StatusOr<OneHot> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    RETURN_IF_ERROR(ExpectOneElement(node, 2, "on value"));
    RETURN_IF_ERROR(ExpectOneElement(node, 3, "off value"));
    ASSIGN_OR_RETURN(const int64_t depth, node.Int(1));
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(node.options().Int("axis"), in.rank() + 1));
    ASSIGN_OR_RETURN(const Target target,
                     Target::Prepare(node, Join(in.Before(axis), depth, in.From(axis))));
    return OneHot{target, in.Count(0, axis), depth, in.Count(axis, in.rank()), node.input(0).type};
  }

  void Run(const Operands& io) const {
    const Indices indices(io.In(0), index_type);
    const Writer out(io, target);
    FillRuns(io.In(3), io.Out(0), target.count, target.width);
    for (int64_t block = 0; block < outer; ++block) {
      for (int64_t i = 0; i < inner; ++i) {
        const int64_t hot = indices[block * inner + i];
        if (IsBelow(hot, depth)) {
          out.CopyRows(io.In(2), 0, (block * depth + hot) * inner + i, {}, 1);
        }
      }
    }
  }
};

// The base of operators that fold slices of one input into the rows of a filled output.
struct Scattering {
  Target target;
  Shape indexed;  // The first axes of the output, which one tuple of indices addresses.
  int64_t slices = 0;
  int64_t length = 0;
  Accumulator accumulate = nullptr;
  DType index_type = DType::kInt32;

  Status Plan(NodeShapes& node, const Shape& out, int depth, Fold fold, int indices) {
    ASSIGN_OR_RETURN(target, Target::Prepare(node, out));
    indexed = out.Before(depth);
    length = out.Count(depth, out.rank());
    accumulate = AccumulatorFor(fold, target.type);
    index_type = node.input(indices).type;
    return OkStatus();
  }

  // For operators whose tuples are input 0.
  StatusOr<int64_t> RowOf(const Operands& io, int64_t slice) const {
    return Locate({io.In(0), index_type}, slice * indexed.rank(), indexed);
  }

  void FoldSlice(const Operands& io, const std::byte* values, int64_t slice, int64_t row) const {
    const int64_t bytes = length * target.width;
    accumulate(values + slice * bytes, io.Out(0) + row * bytes, {length, 1, 1});
  }
};

// Updates with the same index add up.
struct ScatterNd : Scattering {
  static StatusOr<ScatterNd> Prepare(NodeShapes& node) {
    const Shape& indices = node.shape(0);
    ASSIGN_OR_RETURN(const Shape out, node.Ints(2));
    ASSIGN_OR_RETURN(const int depth, TupleLength(indices, out));
    const Shape tuples = indices.Before(indices.rank() - 1);
    ScatterNd op;
    RETURN_IF_ERROR(op.Plan(node, out, depth, Fold::kAdd, 0));
    const Shape updates = Join(tuples, out.From(depth));
    RETURN_IF_ERROR(updates.Check());
    RETURN_IF_ERROR(node.ExpectShape(1, updates, "tensor of updates"));
    op.slices = tuples.Count();
    return op;
  }

  Status Run(const Operands& io) const {
    std::memset(io.Out(0), 0, target.count * target.width);
    for (int64_t slice = 0; slice < slices; ++slice) {
      ASSIGN_OR_RETURN(const int64_t row, RowOf(io, slice));
      FoldSlice(io, io.In(1), slice, row);
    }
    return OkStatus();
  }
};

struct SparseToDense : Scattering {
  bool one_value = false;

  static StatusOr<SparseToDense> Prepare(NodeShapes& node) {
    const Shape& indices = node.shape(0);
    ASSIGN_OR_RETURN(const Shape out, node.Ints(1));
    if (out.rank() == 0) return Invalid("the dense shape is []; expected at least one dimension");
    if (indices.rank() > 2 || (indices.rank() == 2 ? indices.Last() : 1) != out.rank()) {
      return Invalid("the indices have shape {}; expected [n,{}], to index {}", indices, out.rank(),
                     out);
    }
    RETURN_IF_ERROR(ExpectOneElement(node, 3, "default value"));
    SparseToDense op;
    RETURN_IF_ERROR(op.Plan(node, out, out.rank(), Fold::kReplace, 0));
    op.slices = indices.rank() == 0 ? 1 : indices[0];
    op.one_value = node.shape(2).rank() == 0;
    if (!op.one_value) RETURN_IF_ERROR(node.ExpectShape(2, {op.slices}, "list of values"));
    return op;
  }

  Status Run(const Operands& io) const {
    FillRuns(io.In(3), io.Out(0), target.count, target.width);
    for (int64_t slice = 0; slice < slices; ++slice) {
      ASSIGN_OR_RETURN(const int64_t row, RowOf(io, slice));
      FoldSlice(io, io.In(2), one_value ? 0 : slice, row);
    }
    return OkStatus();
  }
};

// What a segment with no members holds.
template <typename T>
Element IdentityOf(Fold fold) {
  T value = fold == Fold::kMultiply ? 1 : 0;
  if (fold == Fold::kMinimum) value = std::numeric_limits<T>::max();
  if (fold == Fold::kMaximum) value = std::numeric_limits<T>::lowest();
  Element element{};
  std::memcpy(element.data(), &value, sizeof value);
  return element;
}

// The base of the segment reductions. Slices with a negative id belong to no segment.
struct Segments : Scattering {
  Element identity{};

  Status PlanSegments(NodeShapes& node, int64_t count, Fold fold) {
    const Shape& data = node.shape(0);
    const Shape& ids = node.shape(1);
    if (ids != data.Before(ids.rank())) {
      return Invalid("the ids have shape {}; expected the first dimensions of {}", ids, data);
    }
    RETURN_IF_ERROR(Plan(node, Join(count, data.From(ids.rank())), 1, fold, 1));
    slices = ids.Count();
    identity = target.type == DType::kFloat32 ? IdentityOf<float>(fold)
               : target.type == DType::kInt32 ? IdentityOf<int32_t>(fold)
                                              : IdentityOf<int64_t>(fold);
    return OkStatus();
  }

  Status Run(const Operands& io) const {
    const Indices ids(io.In(1), index_type);
    FillRuns(identity.data(), io.Out(0), target.count, target.width);
    for (int64_t slice = 0; slice < slices; ++slice) {
      const int64_t id = ids[slice];
      if (id >= indexed[0]) return OutOfRange("ids", slice, id, indexed[0]);
      if (id >= 0) FoldSlice(io, io.In(0), slice, id);
    }
    return OkStatus();
  }
};

struct SegmentSum : Segments {
  static StatusOr<SegmentSum> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.ExpectRank(1, 1, "list of ids"));
    ASSIGN_OR_RETURN(const TensorView values, node.Values(1));
    const Indices ids(values);
    int64_t last = 0;
    for (int64_t i = 0; i < values.shape[0]; last = ids[i++]) {
      if (ids[i] < last) {
        return Invalid("ids[{}] is {}; expected {} or more, in order", i, ids[i], last);
      }
    }
    SegmentSum op;
    RETURN_IF_ERROR(
        op.PlanSegments(node, values.shape[0] == 0 ? 0 : SaturatingAdd(last, 1), Fold::kAdd));
    return op;
  }
};

template <Fold kFold>
struct UnsortedSegments : Segments {
  static StatusOr<UnsortedSegments> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const int64_t count, node.Int(2));
    UnsortedSegments op;
    RETURN_IF_ERROR(op.PlanSegments(node, count, kFold));
    return op;
  }
};

template <Fold kFold>
OpDef UnsortedSegmentOp(std::string_view name) {
  return Op<UnsortedSegments<kFold>>(name, {kF32 | kIndex, kIndex, kIndex}, {SameAs(0)});
}

}  // namespace

OpRows ScatterOps() {
  return {
      Op<MatrixDiag>("MATRIX_DIAG", {kWholeBytes}, {SameAs(0)}),
      Op<MatrixSetDiag>("MATRIX_SET_DIAG", {kWholeBytes, SameAs(0)}, {SameAs(0)}),
      Op<OneHot>("ONE_HOT", {kIndex, kIndex, kWholeBytes, SameAs(2)}, {SameAs(2)}),
      Op<ScatterNd>("SCATTER_ND", {kIndex, kFoldable, kIndex}, {SameAs(1)}),
      Op<SparseToDense>("SPARSE_TO_DENSE", {kIndex, kIndex, kFoldable, SameAs(2)}, {SameAs(2)}),
      Op<SegmentSum>("SEGMENT_SUM", {kF32 | kIndex, kIndex}, {SameAs(0)}),
      UnsortedSegmentOp<Fold::kAdd>("UNSORTED_SEGMENT_SUM"),
      UnsortedSegmentOp<Fold::kMultiply>("UNSORTED_SEGMENT_PROD"),
      UnsortedSegmentOp<Fold::kMaximum>("UNSORTED_SEGMENT_MAX"),
      UnsortedSegmentOp<Fold::kMinimum>("UNSORTED_SEGMENT_MIN"),
  };
}

}  // namespace tflserve
