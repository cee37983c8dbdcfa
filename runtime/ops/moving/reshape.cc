// Operators that give the same bytes another shape or type.
#include <algorithm>

#include "runtime/ops/op.h"

namespace tflserve {
namespace {

int64_t NonZeroProduct(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t dim : shape) product *= std::max<int64_t>(dim, 1);
  return product;
}

struct Reshape {
  static StatusOr<Shape> Requested(NodeShapes& node) {
    if (node.has_input(1) && node.shape(1).rank() == 1 && kIndex.Has(node.input(1).type)) {
      return node.Ints(1);
    }
    const Shape shape = Shape::Of(node.options().Ints("shape"));
    return shape == Shape{0} ? Shape() : shape;  // The old spelling of a scalar.
  }

  static StatusOr<Reshape> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const Shape requested, Requested(node));
    Shape out = requested;
    const auto open = static_cast<int>(std::find(out.begin(), out.end(), -1) - out.begin());
    if (open < out.rank()) {
      out[open] = 1;
      RETURN_IF_ERROR(out.Check());
      // Where both shapes have a zero, the other dimensions settle the open one.
      out[open] =
          out.Count() != 0 ? in.Count() / out.Count() : NonZeroProduct(in) / NonZeroProduct(out);
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, out));
    if (out.Count() != in.Count()) {
      return Invalid("cannot reshape {} to {}; it has {} elements", in, requested, in.Count());
    }
    return Reshape{};
  }
};

struct Squeeze {
  static StatusOr<Squeeze> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    const std::span<const int64_t> axes = node.options().Ints("axes");
    Shape droppable = Shape::Filled(in.rank(), axes.empty() ? 1 : 0);
    for (const int64_t requested : axes) {
      ASSIGN_OR_RETURN(const int axis, ResolveAxis(requested, in.rank()));
      if (in[axis] != 1) return Invalid("axis {} of {} is {}; expected 1", axis, in, in[axis]);
      droppable[axis] = 1;
    }
    Shape out;
    for (int axis = 0; axis < in.rank(); ++axis) {
      if (in[axis] != 1 || droppable[axis] == 0) out.Append(in[axis]);
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, out));
    return Squeeze{};
  }
};

struct ExpandDims {
  static StatusOr<ExpandDims> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const int64_t requested, node.Int(1));
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(requested, in.rank() + 1));
    RETURN_IF_ERROR(node.SetOutputShape(0, Join(in.Before(axis), 1, in.From(axis))));
    return ExpandDims{};
  }
};

// A cast to another width copies: sharing memory with a narrow type could misalign the wide one.
struct Bitcast {
  int64_t bytes;

  static StatusOr<Bitcast> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    const int from = ByteWidth(node.input(0).type);
    const int to = ByteWidth(node.output(0).type);
    Shape out = in;
    if (from > to) out.Append(from / to);
    if (from < to) {
      if (in.Last() != to / from) {
        return Invalid("the input has shape {}; expected a last dimension of {} to make {} from {}",
                       in, to / from, node.output(0).type, node.input(0).type);
      }
      out = in.Before(in.rank() - 1);
    }
    if (from == to) node.OutputIsSlice(0, 0, 0);
    RETURN_IF_ERROR(node.SetOutputShape(0, out));
    return Bitcast{in.Count() * from};
  }

  void Run(const Operands& io) const { CopyBytes(io.Out(0), io.In(0), bytes); }
};

}  // namespace

OpRows ReshapeOps() {
  constexpr Slot kAnyBits = kInteger | kFloat | kF8 | kC64 | kC128;  // A bool is only 0 or 1.
  return {
      Op<Reshape>("RESHAPE", {kAnyType, Optional(kAnyType)}, {SameAs(0)}).View(),
      Op<Squeeze>("SQUEEZE", {kAnyType}, {SameAs(0)}).View(),
      Op<ExpandDims>("EXPAND_DIMS", {kAnyType, kIndex}, {SameAs(0)}).View(),
      Op<Bitcast>("BITCAST", {kWholeBytes}, {kAnyBits}),
  };
}

}  // namespace tflserve
