// Operators that read or overwrite a box within a tensor.
#include <algorithm>
#include <bit>

#include "runtime/ops/indices.h"
#include "runtime/ops/moving/writer.h"

namespace tflserve {
namespace {

// A slice whose shape is known while planning, though where it starts may not be. Reading the start
// in Run keeps the plan of a loop's body the same from one trip to the next.
struct MovableSlice : Rearrangement {
  // An axis whose start is element `position` of input 1.
  struct Start {
    int32_t position;
    int32_t last;  // The highest start that keeps the slice inside.
    int64_t stride;
  };
  std::array<Start, kMaxRank> starts{};
  int start_count = 0;
  DType start_type = DType::kInt32;

  void StartAtRunTime(int position, int64_t last, int64_t stride) {
    starts[start_count++] = {position, static_cast<int32_t>(last), stride};
  }

  // `resolve(start, last)` applies the operator's rule for negative starts.
  template <typename Resolve>
  Status RunFromStarts(const Operands& io, const Resolve& resolve) const {
    const Indices begin(io.In(1), start_type);
    int64_t offset = 0;
    for (const Start& axis : std::span(starts).first(start_count)) {
      const int64_t limit = int64_t{axis.last} + 1;
      const int64_t start = resolve(begin[axis.position], limit);
      if (!IsBelow(start, limit)) return OutOfRange("begin", axis.position, start, limit);
      offset += start * axis.stride;
    }
    const Writer out(io, target);
    out.Copy(io.In(0), copy, offset);
    return out.Finish();
  }
};

struct Slice : MovableSlice {
  static StatusOr<Slice> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    // Entries past the input's rank are ignored, as they are in LiteRT.
    if (node.shape(1).Count() < in.rank() || node.shape(2).Count() < in.rank()) {
      return Invalid("begin and size have shapes {} and {}; expected [{}]", node.shape(1),
                     node.shape(2), in.rank());
    }
    ASSIGN_OR_RETURN(Shape size, node.Ints(2));
    if (size.rank() > in.rank()) size = size.Before(in.rank());
    const bool late = !node.known(1) && size.IsFullyKnown();
    ASSIGN_OR_RETURN(const Shape begin, late ? Shape() : node.Ints(1));
    const Shape strides = in.Strides();
    Slice op;
    op.start_type = node.input(1).type;
    for (int axis = 0; axis < in.rank(); ++axis) {
      const int64_t start = late ? 0 : begin[axis];
      if (!IsBelow(start, in[axis] + 1)) return OutOfRange("begin", axis, start, in[axis] + 1);
      const int64_t room = in[axis] - start;
      if (size[axis] == -1) size[axis] = room;
      if (!IsBelow(size[axis], room + 1)) return OutOfRange("size", axis, size[axis], room + 1);
      op.copy.Read(size[axis], strides[axis]).Skip(start * strides[axis]);
      if (late) op.StartAtRunTime(axis, room - size[axis], strides[axis]);
    }
    RETURN_IF_ERROR(op.SetShape(node, size));
    if (!late) op.OfferSlice(node);
    return op;
  }

  Status Run(const Operands& io) const {
    return RunFromStarts(io, [](int64_t start, int64_t /*limit*/) { return start; });
  }
};

// Python's slices: each entry of begin, end and strides is a range, an index, a new axis or "...".
struct StridedSlice : MovableSlice {
  static constexpr int kMaxEntries = 31;

  struct Fixed {
    uint32_t open_begin, open_end, ellipsis, new_axis, shrink;  // A bit for each entry.
    bool end_is_length;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      const auto mask = [&](const char* name) {
        return static_cast<uint32_t>(node.options().Int(name));
      };
      const uint32_t ellipsis = mask("ellipsis_mask");
      const uint32_t new_axis = mask("new_axis_mask") & ~ellipsis;
      return Fixed{mask("begin_mask"),
                   mask("end_mask"),
                   ellipsis,
                   new_axis,
                   mask("shrink_axis_mask") & ~ellipsis & ~new_axis,
                   node.options().Flag("offset")};
    }
  };

  // The values of the three lists. Where begin and end are `late`, they are not read.
  struct Entries {
    int count;
    bool late;
    Indices begin, end, strides;

    static StatusOr<Entries> Of(NodeShapes& node, const Fixed& masks) {
      const int64_t count = node.shape(1).Count();
      if (count > kMaxEntries || node.shape(2).Count() != count || node.shape(3).Count() < count) {
        return Invalid(
            "begin, end and strides have shapes {}, {} and {}; expected one length, up to {}",
            node.shape(1), node.shape(2), node.shape(3), kMaxEntries);
      }
      const uint32_t shaped_by_masks =
          masks.ellipsis | masks.new_axis | masks.shrink | (masks.open_begin & masks.open_end);
      const bool late =
          !(node.known(1) && node.known(2)) && std::countr_one(shaped_by_masks) >= count;
      ASSIGN_OR_RETURN(const TensorView strides, node.Values(3));
      ASSIGN_OR_RETURN(const TensorView begin, node.Values(late ? 3 : 1));
      ASSIGN_OR_RETURN(const TensorView end, node.Values(late ? 3 : 2));
      return Entries{static_cast<int>(count), late, Indices(begin), Indices(end), Indices(strides)};
    }
  };

  struct Range {
    int64_t start, count, step;
  };

  static bool Has(uint32_t mask, int entry) { return (mask >> entry & 1) != 0; }

  // A negative index counts from the end, and stops at the start.
  static int64_t FromEnd(int64_t index, int64_t dim) {
    return index < 0 ? std::max<int64_t>(index + dim, 0) : index;
  }

  static Range RangeOf(const Entries& entries, const Fixed& masks, int entry, int64_t dim) {
    const int64_t step = Saturate(entries.strides[entry]);
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = dim + low;
    const auto resolve = [&](int64_t index) {
      return std::clamp(index < 0 ? index + dim : index, low, high);
    };
    int64_t start = step > 0 ? low : high;
    int64_t stop = step > 0 ? high : low;
    if (!Has(masks.open_begin, entry)) start = resolve(entries.begin[entry]);
    if (!Has(masks.open_end, entry)) {
      const int64_t end = entries.end[entry];
      stop = masks.end_is_length ? std::clamp(SaturatingAdd(start, end), low, high) : resolve(end);
    }
    const int64_t span = std::max<int64_t>(step > 0 ? stop - start : start - stop, 0);
    const int64_t count = std::abs(step) == 1 ? span : CeilDiv(span, std::abs(step));
    return {start, count, count > 1 ? step : 1};
  }

  // Takes the one element of an axis that `entry` names.
  Status Shrink(const Entries& entries, const Fixed& masks, int entry, int64_t dim,
                int64_t stride) {
    int64_t index = 0;
    if (!Has(masks.open_begin, entry)) {
      if (entries.late) {
        StartAtRunTime(entry, dim - 1, stride);
      } else {
        index = FromEnd(entries.begin[entry], dim);
      }
    }
    if (index >= dim) return OutOfRange("begin", entry, index, dim);
    copy.Skip(index * stride);
    return OkStatus();
  }

  static StatusOr<StridedSlice> Prepare(NodeShapes& node, const Fixed& masks) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const Entries entries, Entries::Of(node, masks));
    const uint32_t used = (1U << entries.count) - 1;
    const int named = std::popcount(used & ~masks.ellipsis & ~masks.new_axis);
    const Shape strides = in.Strides();
    StridedSlice op;
    op.start_type = node.input(1).type;
    Shape out;
    int axis = 0;
    const auto take = [&](Range range) {
      out.Append(range.count);
      op.copy.Read(range.count, range.step * strides[axis]).Skip(range.start * strides[axis]);
      ++axis;
    };
    int unnamed = in.rank() - named;
    for (int entry = 0; entry < entries.count; ++entry) {
      if (Has(masks.ellipsis, entry)) {
        for (; unnamed > 0; --unnamed) take({0, in[axis], 1});
      } else if (Has(masks.new_axis, entry)) {
        out.Append(1);
      } else if (axis == in.rank()) {
        continue;  // LiteRT ignores entries for which there is no axis.
      } else if (entries.strides[entry] == 0) {
        return Invalid("strides[{}] is 0; expected any other number", entry);
      } else if (Has(masks.shrink, entry)) {
        RETURN_IF_ERROR(op.Shrink(entries, masks, entry, in[axis], strides[axis]));
        ++axis;
      } else {
        take(RangeOf(entries, masks, entry, in[axis]));
      }
    }
    while (axis < in.rank()) take({0, in[axis], 1});
    RETURN_IF_ERROR(op.SetShape(node, out));
    if (op.start_count == 0) op.OfferSlice(node);
    return op;
  }

  Status Run(const Operands& io) const { return RunFromStarts(io, FromEnd); }
};

// A start that would put the update outside is moved until it fits.
struct DynamicUpdateSlice {
  Target target;
  StridedCopy update;
  Shape last_start;
  Shape strides;
  DType start_type;

  static StatusOr<DynamicUpdateSlice> Prepare(NodeShapes& node) {
    const Shape& whole = node.shape(0);
    const Shape& part = node.shape(1);
    RETURN_IF_ERROR(node.ExpectRank(1, whole.rank(), "update"));
    RETURN_IF_ERROR(node.ExpectShape(2, {whole.rank()}, "start"));
    Shape last_start;
    for (int axis = 0; axis < whole.rank(); ++axis) last_start.Append(whole[axis] - part[axis]);
    if (!last_start.IsFullyKnown()) {
      return Invalid("the update has shape {}; expected it to fit in {}", part, whole);
    }
    ASSIGN_OR_RETURN(const Target target, Target::Prepare(node, whole));
    if (HasFixedWidth(target.type)) node.AllowInPlace(0);
    const Shape strides = whole.Strides();
    return DynamicUpdateSlice{target, StridedCopy::Box(part, part.Strides(), strides), last_start,
                              strides, node.input(2).type};
  }

  Status Run(const Operands& io) const {
    const Indices start(io.In(2), start_type);
    int64_t offset = 0;
    for (int axis = 0; axis < strides.rank(); ++axis) {
      offset += std::clamp<int64_t>(start[axis], 0, last_start[axis]) * strides[axis];
    }
    const Writer out(io, target);
    out.CopyRows(io.In(0), 0, 0, {}, target.count);
    out.Copy(io.In(1), update, 0, offset);
    return out.Finish();
  }
};

}  // namespace

OpRows SliceOps() {
  return {
      Op<Slice>("SLICE", {kMovable, kIndex, kIndex}, {SameAs(0)}),
      Op<StridedSlice>("STRIDED_SLICE", {kMovable, kIndex, kIndex, kIndex}, {SameAs(0)}),
      Op<DynamicUpdateSlice>("DYNAMIC_UPDATE_SLICE", {kMovable, SameAs(0), kIndex}, {SameAs(0)}),
  };
}

}  // namespace tflserve
