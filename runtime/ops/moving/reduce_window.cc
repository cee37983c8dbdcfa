// Operators that reduce each window of a tensor, along any number of axes.
#include <algorithm>

#include "runtime/ops/expect.h"
#include "runtime/ops/indices.h"
#include "runtime/ops/moving/combiner.h"
#include "runtime/ops/moving/padding.h"
#include "runtime/ops/moving/writer.h"
#include "runtime/ops/work.h"

namespace tflserve {
namespace {

// The base of both window reductions. Each output starts as input 1.
struct WindowReduction {
  StridedCopy loops;
  Target target;
  Accumulator accumulate = nullptr;

  Status Plan(NodeShapes& node, const Shape& in, const Shape& window, const Shape& steps,
              const Shape& dilations) {
    RETURN_IF_ERROR(ExpectOneElement(node, 1, "initial value"));
    Shape out;
    for (int axis = 0; axis < in.rank(); ++axis) {
      if (std::min({window[axis], steps[axis], dilations[axis]}) < 1) {
        return Invalid(
            "the window is {} with strides {} and dilations {}; expected all to be 1 or more",
            window, steps, dilations);
      }
      const int64_t reach = SaturatingMul(window[axis] - 1, dilations[axis]) + 1;
      out.Append(in[axis] < reach ? 0 : (in[axis] - reach) / steps[axis] + 1);
    }
    ASSIGN_OR_RETURN(target, Target::Prepare(node, out));
    if (target.count == 0) return OkStatus();
    node.SetWork(ScalarWork(SaturatingMul(target.count, window.Count())));

    // A long row of outputs is the innermost loop, since its elements do not wait for each other.
    const int outer = out.Last() >= std::max<int64_t>(window.Last(), 4) ? in.rank() - 1 : in.rank();
    const Shape from = in.Strides();
    const Shape to = out.Strides();
    const auto over_outputs = [&](int axis) {
      if (out[axis] > 1) loops.Loop(out[axis], steps[axis] * from[axis], to[axis]);
    };
    for (int axis = 0; axis < outer; ++axis) over_outputs(axis);
    for (int axis = 0; axis < in.rank(); ++axis) {
      if (window[axis] > 1) loops.Loop(window[axis], dilations[axis] * from[axis], 0);
    }
    if (outer < in.rank()) over_outputs(outer);
    return OkStatus();
  }

  void Reduce(const Operands& io, const std::byte* in) const {
    FillRuns(io.In(1), io.Out(0), target.count, target.width);
    AccumulateRows(loops, accumulate, in, io.Out(0), target.width);
  }
};

struct ReduceWindow : WindowReduction {
  static StatusOr<ReduceWindow> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    const int64_t function = node.options().Int("function");  // Numbered as Fold is.
    if (function < static_cast<int>(Fold::kAdd) || function > static_cast<int>(Fold::kAny)) {
      return Invalid("the reduction is {}; expected 1 to 6", function);
    }
    ASSIGN_OR_RETURN(const Shape window, IntsPerAxis(node, 2, in.rank(), "window"));
    ASSIGN_OR_RETURN(const Shape steps, IntsPerAxis(node, 3, in.rank(), "list of strides"));
    ASSIGN_OR_RETURN(const Shape dilations, IntsPerAxis(node, 4, in.rank(), "list of dilations"));
    ReduceWindow op;
    RETURN_IF_ERROR(op.Plan(node, in, window, steps, dilations));
    op.accumulate = AccumulatorFor(static_cast<Fold>(function), op.target.type);
    return op;
  }

  void Run(const Operands& io) const { Reduce(io, io.In(0)); }
};

// Dilates and pads its input with the initial value first, in the scratch.
struct HloReduceWindow : WindowReduction {
  using Fixed = Combiner;

  Padded padded;
  bool pads = false;

  static StatusOr<HloReduceWindow> Prepare(NodeShapes& node, const Combiner& combiner) {
    const Shape& in = node.shape(0);
    const std::span<const int64_t> padding = node.options().Ints("padding");
    if (!padding.empty() && padding.size() != 2 * in.rank()) {
      return Invalid("option padding has {} entries; expected {}", padding.size(), 2 * in.rank());
    }
    Shape before = Shape::Filled(in.rank(), 0);
    Shape after = before;
    for (int axis = 0; axis < std::ssize(padding) / 2; ++axis) {
      before[axis] = padding[2 * axis];
      after[axis] = padding[2 * axis + 1];
    }
    ASSIGN_OR_RETURN(const Shape spacing, OptionPerAxis(node, "base_dilations", in.rank(), 1));
    ASSIGN_OR_RETURN(const Shape window, OptionPerAxis(node, "window", in.rank(), 1));
    ASSIGN_OR_RETURN(const Shape steps, OptionPerAxis(node, "strides", in.rank(), 1));
    ASSIGN_OR_RETURN(const Shape dilations, OptionPerAxis(node, "window_dilations", in.rank(), 1));
    HloReduceWindow op;
    ASSIGN_OR_RETURN(op.padded, Padded::Plan(in, before, after, spacing));
    RETURN_IF_ERROR(op.Plan(node, op.padded.shape(), window, steps, dilations));
    op.accumulate = combiner.accumulate;
    op.pads = std::ranges::any_of(padding, [](int64_t margin) { return margin != 0; }) ||
              spacing != Shape::Filled(in.rank(), 1);
    if (op.pads) node.SetScratch(op.padded.shape().Count() * op.target.width);
    return op;
  }

  void Run(const Operands& io) const {
    if (pads) padded.Run(io.In(0), io.In(1), io.Scratch(), target.width, io.workspace());
    Reduce(io, pads ? io.Scratch() : io.In(0));
  }
};

}  // namespace

OpRows WindowReductionOps() {
  return {
      Op<HloReduceWindow>("STABLEHLO_REDUCE_WINDOW", {kFoldable, SameAs(0)}, {SameAs(0)}),
      Op<ReduceWindow>("REDUCE_WINDOW", {kFoldable, SameAs(0), kIndex, kIndex, kIndex},
                       {SameAs(0)}),
  };
}

}  // namespace tflserve
