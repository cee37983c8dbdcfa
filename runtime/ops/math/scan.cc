// Operators that walk along one axis: ARG_MAX, ARG_MIN and CUMSUM.
#include <algorithm>

#include "runtime/kernels/binary.h"
#include "runtime/kernels/cast.h"
#include "runtime/kernels/reduce.h"
#include "runtime/ops/math/numbers.h"

namespace tflserve {
namespace {

// The axis that input 1 names.
StatusOr<int> AxisOf(NodeShapes& node) {
  ASSIGN_OR_RETURN(const int64_t named, node.Int(1));
  return ResolveAxis(named, node.shape(0).rank());
}

AroundAxis Around(const Shape& shape, int axis) {
  return {shape.Count(0, axis), shape[axis], shape.Count(axis + 1, shape.rank())};
}

struct ArgExtreme {
  Reduction reduction;
  DType type;
  DType index_type;
  AroundAxis shape;

  static StatusOr<ArgExtreme> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const int axis, AxisOf(node));
    if (in[axis] == 0) return Invalid("axis {} of {} is empty, so it has no extreme", axis, in);
    RETURN_IF_ERROR(node.SetOutputShape(0, Join(in.Before(axis), in.After(axis))));
    const ArgExtreme op{.reduction = node.op() == "ARG_MAX" ? Reduction::kMax : Reduction::kMin,
                        .type = node.input(0).type,
                        .index_type = node.output(0).type,
                        .shape = Around(in, axis)};
    if (op.index_type != DType::kInt32) {
      node.SetScratch(
          ByteSize(DType::kInt32, std::min(op.shape.outer, op.Group()) * op.shape.inner));
    }
    return op;
  }

  // How many outer positions are taken together.
  int64_t Group() const { return CeilDiv(kBlockLength, std::max<int64_t>(shape.inner, 1)); }

  void Run(const Operands& io) const {
    ShareRanges(io, shape.outer, 1, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t first = begin; first < end; first += Group()) {
        const AroundAxis part{std::min(Group(), end - first), shape.length, shape.inner};
        std::byte* out = io.Out(0) + ByteSize(index_type, first * shape.inner);
        auto* found = reinterpret_cast<int32_t*>(index_type == DType::kInt32 ? out : scratch);
        FindExtremes(reduction, type, io.In(0) + ByteSize(type, first * shape.length * shape.inner),
                     found, part);
        Cast(DType::kInt32, index_type, found, out, part.outer * part.inner);
      }
    });
  }
};

struct Cumsum {
  DType type;
  bool exclusive;
  bool reverse;
  AroundAxis shape;

  static StatusOr<Cumsum> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const int axis, AxisOf(node));
    RETURN_IF_ERROR(node.SetOutputShape(0, node.shape(0)));
    return Cumsum{.type = node.input(0).type,
                  .exclusive = node.options().Flag("exclusive"),
                  .reverse = node.options().Flag("reverse"),
                  .shape = Around(node.shape(0), axis)};
  }

  void Run(const Operands& io) const {
    if (type == DType::kFloat32) return RunAs<float>(io);
    if (type == DType::kInt32) return RunAs<uint32_t>(io);  // Unsigned sums wrap around.
    RunAs<uint64_t>(io);
  }

  template <typename T>
  void RunAs(const Operands& io) const {
    constexpr int64_t kShortestVectorRow = 8;
    const int64_t start = reverse ? (shape.length - 1) * shape.inner : 0;
    const int64_t step = reverse ? -shape.inner : shape.inner;
    ShareRanges(io, shape.outer, 1, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      for (int64_t o = begin; o < end; ++o) {
        const int64_t first = o * shape.length * shape.inner + start;
        if (shape.inner >= kShortestVectorRow) {
          SumRows(io.In<T>(0) + first, io.Out<T>(0) + first, step);
          continue;
        }
        for (int64_t i = first; i < first + shape.inner; ++i) {
          SumColumn(io.In<T>(0) + i, io.Out<T>(0) + i, step);
        }
      }
    });
  }

  template <typename T>
  void SumColumn(const T* in, T* out, int64_t step) const {
    T before = 0;
    for (int64_t k = 0; k < shape.length; ++k) {
      const T after = before + in[k * step];
      out[k * step] = exclusive ? before : after;
      before = after;
    }
  }

  template <typename T>
  void SumRows(const T* in, T* out, int64_t step) const {
    const ElementwiseKernel add = BinaryKernel(Binary::kAdd, type);
    for (int64_t i = 0; i < shape.inner; ++i) out[i] = exclusive ? 0 : in[i];
    for (int64_t k = 1; k < shape.length; ++k) {
      add(out + (k - 1) * step, in + (exclusive ? k - 1 : k) * step, out + k * step, shape.inner,
          {});
    }
  }
};

}  // namespace

OpRows ScanOps() {
  constexpr Slot kOrdered = kF32 | kQuantized | kIndex | kBool;
  return {
      Op<ArgExtreme>("ARG_MAX", {kOrdered, kIndex}, {kIndex}),
      Op<ArgExtreme>("ARG_MIN", {kOrdered, kIndex}, {kIndex}),
      Op<Cumsum>("CUMSUM", {kF32 | kIndex, kIndex}, {SameAs(0)}),
  };
}

}  // namespace tflserve
