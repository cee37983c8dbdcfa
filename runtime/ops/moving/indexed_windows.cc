// StableHLO's gather and scatter, which act on windows that start where a tensor of indices says.
#include <algorithm>

#include "runtime/ops/indices.h"
#include "runtime/ops/moving/combiner.h"

namespace tflserve {
namespace {

// An option that lists distinct axes out of `rank`.
StatusOr<Shape> AxesOption(const NodeInfo& node, std::string_view name, int rank) {
  Shape axes;
  for (const int64_t axis : node.options().Ints(name)) {
    if (!IsBelow(axis, rank)) return OutOfRange(name, axes.rank(), axis, rank);
    if (std::ranges::contains(axes, axis)) return Invalid("{} names axis {} twice", name, axis);
    axes.Append(axis);
  }
  return axes;
}

Shape OtherAxes(const Shape& axes, int rank) {
  Shape others;
  for (int axis = 0; axis < rank; ++axis) {
    if (!std::ranges::contains(axes, axis)) others.Append(axis);
  }
  return others;
}

// `into`, with entry `axes[i]` set to `values[i]`.
Shape Placed(Shape into, const Shape& axes, const Shape& values) {
  for (int i = 0; i < axes.rank(); ++i) into[static_cast<int>(axes[i])] = values[i];
  return into;
}

Shape Picked(const Shape& values, const Shape& axes) {
  Shape picked;
  for (const int64_t axis : axes) picked.Append(values[static_cast<int>(axis)]);
  return picked;
}

// Windows of the operand (input 0), each starting where a vector of input 1 says. They are stacked
// in a third tensor, the result of a gather or the updates of a scatter, whose axes are those of
// the batch of vectors mixed with those of a window.
struct IndexedWindows {
  struct OptionNames {
    std::string_view window_axes, dropped_axes, start_axes;
  };

  Shape operand;
  Shape kept_axes;    // The operand's axes that a stacked window has,
  Shape window_axes;  // and where the stack has them.
  Shape start_axes;   // The operand's axis for each entry of a vector.
  Shape batch, batch_strides;
  int64_t entry_stride = 0;
  DType index_type = DType::kInt32;

  int stack_rank() const { return batch.rank() + kept_axes.rank(); }
  Shape batch_axes() const { return OtherAxes(window_axes, stack_rank()); }

  Status Read(const NodeShapes& node, const OptionNames& names) {
    operand = node.shape(0);
    index_type = node.input(1).type;
    const Shape& indices = node.shape(1);
    const int64_t requested = node.options().Int("index_vector_dim");
    if (!IsBelow(requested, indices.rank() + 1)) {
      return Invalid("index_vector_dim is {}; expected 0 to {}", requested, indices.rank());
    }
    const auto vector_axis = static_cast<int>(requested);
    const Shape strides = indices.Strides();
    batch = Join(indices.Before(vector_axis), indices.After(vector_axis));
    batch_strides = Join(strides.Before(vector_axis), strides.After(vector_axis));
    const bool implicit = vector_axis == indices.rank();  // Each index is a vector of one.
    entry_stride = implicit ? 0 : strides[vector_axis];
    ASSIGN_OR_RETURN(start_axes, AxesOption(node, names.start_axes, operand.rank()));
    if (start_axes.rank() != (implicit ? 1 : indices[vector_axis])) {
      return Invalid("{} is {}; expected an axis for each entry along axis {} of the indices {}",
                     names.start_axes, start_axes, vector_axis, indices);
    }
    ASSIGN_OR_RETURN(const Shape dropped, AxesOption(node, names.dropped_axes, operand.rank()));
    kept_axes = OtherAxes(dropped, operand.rank());
    RETURN_IF_ERROR(Shape::Filled(stack_rank(), 1).Check());
    ASSIGN_OR_RETURN(window_axes, AxesOption(node, names.window_axes, stack_rank()));
    if (window_axes.rank() != kept_axes.rank()) {
      return Invalid("{} is {}; expected {} axes", names.window_axes, window_axes,
                     kept_axes.rank());
    }
    return OkStatus();
  }

  // A list for the stack's axes as one for the operand's, with `dropped` for those that it lacks.
  Shape ForOperand(const Shape& per_stack_axis, int64_t dropped) const {
    return Placed(Shape::Filled(operand.rank(), dropped), kept_axes,
                  Picked(per_stack_axis, window_axes));
  }

  // Calls `visit(start, offset)` with each window's unchecked start and its position in the stack,
  // which must not be empty.
  void ForEach(const Operands& io, const Shape& stack,
               absl::FunctionRef<void(const Shape&, int64_t)> visit) const {
    const Indices indices(io.In(1), index_type);
    const Shape stack_strides = Picked(stack.Strides(), batch_axes());
    Shape start = Shape::Filled(operand.rank(), 0);
    Shape position = Shape::Filled(batch.rank(), 0);
    do {
      const int64_t vector = Offset(position, batch_strides);
      for (int i = 0; i < start_axes.rank(); ++i) {
        start[static_cast<int>(start_axes[i])] = Saturate(indices[vector + i * entry_stride]);
      }
      visit(start, Offset(position, stack_strides));
    } while (Advance(position, batch));
  }
};

// A window that would reach outside the operand is moved until it fits.
struct HloGather {
  IndexedWindows windows;
  Shape stack;
  int width = 0;

  static StatusOr<HloGather> Prepare(NodeShapes& node) {
    HloGather op;
    IndexedWindows& windows = op.windows;
    RETURN_IF_ERROR(windows.Read(node, {"offset_dims", "collapsed_slice_dims", "start_index_map"}));
    ASSIGN_OR_RETURN(const Shape sizes,
                     OptionPerAxis(node, "slice_sizes", windows.operand.rank(), 1));
    op.stack = Placed(Shape::Filled(windows.stack_rank(), 0), windows.batch_axes(), windows.batch);
    op.stack = Placed(op.stack, windows.window_axes, Picked(sizes, windows.kept_axes));
    RETURN_IF_ERROR(node.SetOutputShape(0, op.stack));
    const Shape extent = windows.ForOperand(op.stack, 1);
    if (op.stack.Count() != 0 && !std::ranges::equal(extent, windows.operand, std::less_equal())) {
      return Invalid("the slices have shape {}; expected them to fit in {}", extent,
                     windows.operand);
    }
    op.width = ByteWidth(node.output(0).type);
    return op;
  }

  void Run(const Operands& io) const {
    const Shape& operand = windows.operand;
    const Shape strides = operand.Strides();
    const Shape extent = windows.ForOperand(stack, 1);
    const StridedCopy copy =
        StridedCopy::Box(extent, strides, windows.ForOperand(stack.Strides(), 0));
    windows.ForEach(io, stack, [&](const Shape& start, int64_t to) {
      int64_t from = 0;
      for (int axis = 0; axis < operand.rank(); ++axis) {
        from += std::clamp<int64_t>(start[axis], 0, operand[axis] - extent[axis]) * strides[axis];
      }
      copy.Run(io.In(0) + from * width, io.Out(0) + to * width, width);
    });
  }
};

// The elements of a window that fall outside the operand are dropped.
struct HloScatter {
  using Fixed = Combiner;

  IndexedWindows windows;
  Shape stack;
  Accumulator accumulate = nullptr;
  int width = 0;

  static StatusOr<HloScatter> Prepare(NodeShapes& node, const Combiner& combiner) {
    HloScatter op;
    RETURN_IF_ERROR(op.windows.Read(
        node, {"update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"}));
    RETURN_IF_ERROR(node.ExpectRank(2, op.windows.stack_rank(), "tensor of updates"));
    op.stack = node.shape(2);
    RETURN_IF_ERROR(node.ExpectShape(2, Placed(op.stack, op.windows.batch_axes(), op.windows.batch),
                                     "tensor of updates"));
    RETURN_IF_ERROR(node.SetOutputShape(0, node.shape(0)));
    node.AllowInPlace(0);
    op.accumulate = combiner.accumulate;
    op.width = ByteWidth(node.output(0).type);
    return op;
  }

  void Run(const Operands& io) const {
    const Shape& operand = windows.operand;
    CopyBytes(io.Out(0), io.In(0), operand.Count() * width);
    if (stack.Count() == 0) return;
    const Shape strides = operand.Strides();
    const Shape extent = windows.ForOperand(stack, 1);
    const Shape stack_strides = windows.ForOperand(stack.Strides(), 0);
    const StridedCopy whole = StridedCopy::Box(extent, stack_strides, strides);
    windows.ForEach(io, stack, [&](const Shape& start, int64_t from) {
      Shape inside = extent;
      int64_t to = 0;
      for (int axis = 0; axis < operand.rank(); ++axis) {
        const int64_t first = std::max<int64_t>(start[axis], 0);
        inside[axis] = std::min(start[axis] + extent[axis], operand[axis]) - first;
        if (inside[axis] <= 0) return;
        from += (first - start[axis]) * stack_strides[axis];
        to += first * strides[axis];
      }
      const auto fold = [&](const StridedCopy& loops) {
        AccumulateRows(loops, accumulate, io.In(2) + from * width, io.Out(0) + to * width, width);
      };
      if (inside == extent) {
        fold(whole);
      } else {
        fold(StridedCopy::Box(inside, stack_strides, strides));
      }
    });
  }
};

}  // namespace

OpRows IndexedWindowOps() {
  return {
      Op<HloGather>("STABLEHLO_GATHER", {kWholeBytes, kIndex}, {SameAs(0)}),
      Op<HloScatter>("STABLEHLO_SCATTER", {kFoldable, kIndex, SameAs(0)}, {SameAs(0)}),
  };
}

}  // namespace tflserve
