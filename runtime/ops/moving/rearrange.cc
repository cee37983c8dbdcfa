// Operators that reorder or repeat the elements of one tensor.
#include "runtime/ops/indices.h"
#include "runtime/ops/moving/writer.h"

namespace tflserve {
namespace {

struct Transpose : Rearrangement {
  static StatusOr<Transpose> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const Shape order, IntsPerAxis(node, 1, in.rank(), "permutation"));
    const Shape strides = in.Strides();
    Transpose op;
    Shape out;
    uint32_t seen = 0;
    for (const int64_t requested : order) {
      ASSIGN_OR_RETURN(const int axis, ResolveAxis(requested, in.rank()));
      if ((seen >> axis & 1) != 0) {
        return Invalid("the permutation {} names axis {} twice; expected each once", order, axis);
      }
      seen |= 1U << axis;
      out.Append(in[axis]);
      op.copy.Read(in[axis], strides[axis]);
    }
    RETURN_IF_ERROR(op.SetShape(node, out));
    op.OfferSlice(node);
    return op;
  }
};

struct BroadcastTo : Rearrangement {
  static StatusOr<BroadcastTo> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const Shape out, node.Ints(1));
    BroadcastTo op;
    RETURN_IF_ERROR(op.SetShape(node, out));
    if (const StatusOr<Shape> both = Broadcast(in, out); !both.ok() || *both != out) {
      return Invalid("cannot broadcast {} to {}; each dimension must be equal or 1", in, out);
    }
    op.copy = StridedCopy::Box(out, BroadcastStrides(in, out.rank()), out.Strides());
    op.OfferSlice(node);
    return op;
  }
};

struct Tile : Rearrangement {
  static StatusOr<Tile> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const Shape times, IntsPerAxis(node, 1, in.rank(), "list of multiples"));
    const Shape strides = in.Strides();
    Tile op;
    Shape out;
    for (int axis = 0; axis < in.rank(); ++axis) {
      if (times[axis] < 0) {
        return Invalid("multiples[{}] is {}; expected 0 or more", axis, times[axis]);
      }
      out.Append(SaturatingMul(in[axis], times[axis]));
      op.copy.Read(times[axis], 0).Read(in[axis], strides[axis]);
    }
    RETURN_IF_ERROR(op.SetShape(node, out));
    op.OfferSlice(node);
    return op;
  }
};

struct Reverse : Rearrangement {
  static StatusOr<Reverse> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const Shape axes, node.Ints(1));
    Shape steps = in.Strides();
    int64_t first = 0;
    for (const int64_t requested : axes) {
      ASSIGN_OR_RETURN(const int axis, ResolveAxis(requested, in.rank()));
      if (steps[axis] < 0) return Invalid("the axes {} name axis {} twice", axes, axis);
      first += (in[axis] - 1) * steps[axis];
      steps[axis] = -steps[axis];
    }
    Reverse op;
    RETURN_IF_ERROR(op.SetShape(node, in));
    op.copy = StridedCopy::Box(in, steps, in.Strides()).Skip(first);
    op.OfferSlice(node);
    return op;
  }
};

// Reverses the start of each sequence in a batch, and keeps the rest.
struct ReverseSequence {
  Target target;
  Shape shape;
  int sequence_axis;
  int batch_axis;
  DType length_type;

  static StatusOr<ReverseSequence> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    const Options& options = node.options();
    ASSIGN_OR_RETURN(const int sequence, ResolveAxis(options.Int("sequence_axis"), in.rank()));
    ASSIGN_OR_RETURN(const int batch, ResolveAxis(options.Int("batch_axis"), in.rank()));
    if (sequence == batch) {
      return Invalid("the sequence axis and the batch axis are both {}; they must differ", batch);
    }
    RETURN_IF_ERROR(node.ExpectShape(1, {in[batch]}, "list of lengths"));
    ASSIGN_OR_RETURN(const Target target, Target::Prepare(node, in));
    return ReverseSequence{target, in, sequence, batch, node.input(1).type};
  }

  Status Run(const Operands& io) const {
    const Writer out(io, target);
    const Indices lengths(io.In(1), length_type);
    const Shape strides = shape.Strides();
    const Shape one = shape.With(batch_axis, 1);
    const int64_t step = strides[sequence_axis];
    const int64_t longest = shape[sequence_axis];
    for (int64_t batch = 0; batch < shape[batch_axis]; ++batch) {
      const int64_t length = lengths[batch];
      if (!IsBelow(length, longest + 1)) return OutOfRange("lengths", batch, length, longest + 1);
      const int64_t start = batch * strides[batch_axis];
      const int64_t rest = start + length * step;
      out.Copy(io.In(0), StridedCopy::Box(one.With(sequence_axis, length),
                                          strides.With(sequence_axis, -step), strides)
                             .Skip(rest - step, start));
      out.Copy(io.In(0),
               StridedCopy::Box(one.With(sequence_axis, longest - length), strides, strides)
                   .Skip(rest, rest));
    }
    return out.Finish();
  }
};

}  // namespace

OpRows RearrangeOps() {
  return {
      Op<Transpose>("TRANSPOSE", {kMovable, kIndex}, {SameAs(0)}),
      Op<BroadcastTo>("BROADCAST_TO", {kMovable, kIndex}, {SameAs(0)}),
      Op<Tile>("TILE", {kMovable, kIndex}, {SameAs(0)}),
      Op<Reverse>("REVERSE_V2", {kMovable, kIndex}, {SameAs(0)}),
      Op<ReverseSequence>("REVERSE_SEQUENCE", {kMovable, kIndex}, {SameAs(0)}),
  };
}

}  // namespace tflserve
