// Operators that put margins around a tensor, or gaps between its elements.
#include "runtime/ops/expect.h"
#include "runtime/ops/indices.h"
#include "runtime/ops/moving/padding.h"
#include "runtime/ops/moving/writer.h"

namespace tflserve {
namespace {

// The base of operators that pad with one value.
struct ConstantPadding {
  Padded padded;
  Element zero{};
  int value_input = kAbsent;  // If absent, the value is `zero`.
  int width = 0;

  Status Plan(NodeShapes& node, const Margins& margins, const Shape& spacing, int value) {
    if (node.has_input(value)) {
      RETURN_IF_ERROR(ExpectOneElement(node, value, "padding value"));
      value_input = value;
    }
    zero = ZeroOf(node.output(0));
    width = ByteWidth(node.output(0).type);
    ASSIGN_OR_RETURN(padded, Padded::Plan(node.shape(0), margins.before, margins.after, spacing));
    return node.SetOutputShape(0, padded.shape());
  }

  void Run(const Operands& io) const {
    const std::byte* value = value_input == kAbsent ? zero.data() : io.In(value_input);
    padded.Run(io.In(0), value, io.Out(0), width, io.workspace());
  }
};

struct Pad : ConstantPadding {
  static StatusOr<Pad> Prepare(NodeShapes& node) {
    const int rank = node.shape(0).rank();
    ASSIGN_OR_RETURN(const Margins margins, Margins::Of(node, 1, rank, "paddings"));
    Pad op;
    RETURN_IF_ERROR(op.Plan(node, margins, Shape::Filled(rank, 1), 2));
    if (op.padded.shape() == node.shape(0)) node.OutputIsSlice(0, 0, 0);
    return op;
  }
};

struct Dilate : ConstantPadding {
  static StatusOr<Dilate> Prepare(NodeShapes& node) {
    const int rank = node.shape(0).rank();
    ASSIGN_OR_RETURN(const Shape spacing, IntsPerAxis(node, 1, rank, "list of dilations"));
    const Shape none = Shape::Filled(rank, 0);
    Dilate op;
    RETURN_IF_ERROR(op.Plan(node, {none, none}, spacing, 2));
    return op;
  }
};

struct HloPad : ConstantPadding {
  static StatusOr<HloPad> Prepare(NodeShapes& node) {
    const int rank = node.shape(0).rank();
    ASSIGN_OR_RETURN(const Shape low, OptionPerAxis(node, "low", rank, 0));
    ASSIGN_OR_RETURN(const Shape high, OptionPerAxis(node, "high", rank, 0));
    ASSIGN_OR_RETURN(Shape spacing, OptionPerAxis(node, "interior", rank, 0));
    for (int axis = 0; axis < rank; ++axis) spacing[axis] = SaturatingAdd(spacing[axis], 1);
    HloPad op;
    RETURN_IF_ERROR(op.Plan(node, {low, high}, spacing, 1));
    // LiteRT gives a result that is empty along one axis no length along the others.
    if (op.padded.shape().Count() == 0) {
      RETURN_IF_ERROR(node.SetOutputShape(0, Shape::Filled(rank, 0)));
    }
    return op;
  }
};

struct MirrorPad {
  Shape in, out, before;
  int edge;  // 1 if the element at the edge is not repeated.
  int width;

  static StatusOr<MirrorPad> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const Margins margins, Margins::Of(node, 1, in.rank(), "paddings"));
    const int edge = node.options().Int("mode") == 0 ? 1 : 0;
    Shape out;
    for (int axis = 0; axis < in.rank(); ++axis) {
      const int64_t widest = std::max(margins.before[axis], margins.after[axis]);
      const int64_t most = std::max<int64_t>(in[axis] - edge, 0);
      if (widest > most) {
        return Invalid("axis {} of {} is padded by {}; expected at most {}", axis, in, widest,
                       most);
      }
      out.Append(margins.before[axis] + in[axis] + margins.after[axis]);
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, out));
    return MirrorPad{in, out, margins.before, edge, ByteWidth(node.output(0).type)};
  }

  // Sets the input in the middle, then reflects what is there along one axis after another.
  void Run(const Operands& io) const {
    const Shape strides = out.Strides();
    int64_t corner = Offset(before, strides);
    StridedCopy::Box(in, in.Strides(), strides)
        .Skip(0, corner)
        .Run(io.In(0), io.Out(0), width, io.workspace());
    Shape done = in;
    for (int axis = in.rank() - 1; axis >= 0; --axis) {
      const int64_t step = strides[axis];
      corner -= before[axis] * step;
      const auto reflect = [&](int64_t count, int64_t from, int64_t to) {
        StridedCopy::Box(done.With(axis, count), strides.With(axis, -step), strides)
            .Skip(corner + from * step, corner + to * step)
            .Run(io.Out(0), io.Out(0), width);
      };
      const int64_t end = before[axis] + in[axis];
      reflect(before[axis], 2 * before[axis] - 1 + edge, 0);
      reflect(out[axis] - end, end - 1 - edge, end);
      done[axis] = out[axis];
    }
  }
};

}  // namespace

OpRows PadOps() {
  constexpr Slot kAmounts = kIndex | kI8 | kI16 | kBool;
  return {
      Op<Pad>("PAD", {kWholeBytes, kAmounts, Optional(SameAs(0))}, {SameAs(0)}),
      Op<Pad>("PADV2", {kWholeBytes, kAmounts, Optional(SameAs(0))}, {SameAs(0)}),
      Op<MirrorPad>("MIRROR_PAD", {kWholeBytes, kIndex}, {SameAs(0)}),
      Op<Dilate>("DILATE", {kWholeBytes, kIndex, SameAs(0)}, {SameAs(0)}),
      Op<HloPad>("STABLEHLO_PAD", {kWholeBytes, SameAs(0)}, {SameAs(0)}),
  };
}

}  // namespace tflserve
