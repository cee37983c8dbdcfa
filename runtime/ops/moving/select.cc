// Operators that act on a tensor of conditions.
#include "runtime/kernels/select.h"

#include <cstring>

#include "runtime/ops/moving/writer.h"

namespace tflserve {
namespace {

// The base of both SELECTs, which differ only in how they broadcast.
struct Selection {
  using Steps = std::array<int64_t, 3>;  // In the condition and in the two values.
  struct Axis {
    int64_t count = 1;
    Steps steps{};
  };

  std::array<Axis, kMaxRank> axes;  // Merged where all three allow it. There is at least one.
  int rank = 0;
  int64_t width = 0;

  Status Plan(NodeShapes& node, const Shape& condition, const Shape& out) {
    RETURN_IF_ERROR(node.SetOutputShape(0, out));
    width = ByteWidth(node.output(0).type);
    const std::array strides = {BroadcastStrides(condition, out.rank()),
                                BroadcastStrides(node.shape(1), out.rank()),
                                BroadcastStrides(node.shape(2), out.rank())};
    for (int axis = 0; axis < out.rank(); ++axis) {
      const int64_t count = out[axis];
      if (count == 1) continue;
      const Steps steps = {strides[0][axis], strides[1][axis], strides[2][axis]};
      const Steps whole = {steps[0] * count, steps[1] * count, steps[2] * count};
      if (rank > 0 && axes[rank - 1].steps == whole) {
        axes[rank - 1] = {axes[rank - 1].count * count, steps};
      } else {
        axes[rank++] = {count, steps};
      }
    }
    rank = std::max(rank, 1);
    for (const int k : {1, 2}) {
      if (node.shape(k).Count() == out.Count()) node.AllowInPlace(k);
    }
    return OkStatus();
  }

  void Run(const Operands& io) const { Walk(0, io.In<uint8_t>(0), io.In(1), io.In(2), io.Out(0)); }

  // Returns the end of what it wrote.
  std::byte* Walk(int axis, const uint8_t* condition, const std::byte* yes, const std::byte* no,
                  std::byte* out) const {
    const auto& [count, steps] = axes[axis];
    if (axis + 1 < rank) {
      for (int64_t i = 0; i < count; ++i) {
        out = Walk(axis + 1, condition + i * steps[0], yes + i * steps[1] * width,
                   no + i * steps[2] * width, out);
      }
      return out;
    }
    const Choice if_true = {yes, steps[1] == 0};
    const Choice if_false = {no, steps[2] == 0};
    if (steps[0] != 0) {
      SelectElements(condition, if_true, if_false, out, count, width);
    } else if (const Choice& chosen = *condition != 0 ? if_true : if_false;
               chosen.repeated && count > 1) {
      FillRuns(chosen.data, out, count, width);
    } else {
      CopyBytes(out, chosen.data, count * width);
    }
    return out + count * width;
  }
};

// The condition has the values' shape, or chooses whole rows or the whole tensor.
struct Select : Selection {
  static StatusOr<Select> Prepare(NodeShapes& node) {
    const Shape& out = node.shape(1);
    Shape condition = node.shape(0);
    if (out.Count() != 1 || node.shape(2).Count() != 1) {
      RETURN_IF_ERROR(node.ExpectShape(2, out, "second value"));
    }
    if (condition.Count() == 1) {
      condition = {};
    } else if (out.rank() > 1 && condition == out.Before(1)) {
      condition.Append(Shape::Filled(out.rank() - 1, 1));
    } else if (condition != out) {
      return Invalid("the condition has shape {}; expected {}, {} or a scalar", condition, out,
                     out.Before(1));
    }
    Select op;
    RETURN_IF_ERROR(
        op.Plan(node, condition, node.shape(2).rank() > out.rank() ? node.shape(2) : out));
    return op;
  }
};

struct SelectV2 : Selection {
  static StatusOr<SelectV2> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const Shape values, Broadcast(node.shape(1), node.shape(2)));
    ASSIGN_OR_RETURN(const Shape out, Broadcast(node.shape(0), values));
    SelectV2 op;
    RETURN_IF_ERROR(op.Plan(node, node.shape(0), out));
    return op;
  }
};

// The index of each element that is not zero.
struct Where {
  Shape shape;
  DType type;

  // Calls `scan(values, mask)` with the elements as unsigned words. The mask drops a float's sign.
  template <typename Scan>
  static void WithWords(const std::byte* data, DType type, const Scan& scan) {
    const auto as = [&]<typename T>(T /*tag*/) {
      const auto mask = static_cast<T>(static_cast<T>(-1) >> (kFloat.Has(type) ? 1 : 0));
      scan(reinterpret_cast<const T*>(data), mask);
    };
    switch (ByteWidth(type)) {
      case 1:
        return as(uint8_t{});
      case 2:
        return as(uint16_t{});
      case 4:
        return as(uint32_t{});
      default:
        return as(uint64_t{});
    }
  }

  static StatusOr<Where> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const TensorView in, node.Values(0));
    int64_t found = 0;
    WithWords(in.bytes.data(), in.type,
              [&, count = in.shape.Count()](const auto* values, auto mask) {
                found = std::count_if(values, values + count,
                                      [=](auto value) { return (value & mask) != 0; });
              });
    RETURN_IF_ERROR(node.SetOutputShape(0, {found, in.shape.rank()}));
    return Where{in.shape, in.type};
  }

  void Run(const Operands& io) const {
    const Shape rows = shape.Before(shape.rank() - 1);
    const int64_t length = shape.Last();
    WithWords(io.In(0), type, [&](const auto* values, auto mask) {
      auto* out = io.Out<int64_t>(0);
      Shape row = Shape::Filled(rows.rank(), 0);
      do {
        for (int64_t i = 0; i < length; ++i) {
          if ((*values++ & mask) == 0) continue;
          for (const int64_t index : row) *out++ = index;
          *out++ = i;
        }
      } while (Advance(row, rows));
    });
  }
};

}  // namespace

OpRows SelectOps() {
  return {
      Op<Select>("SELECT", {kBool, kWholeBytes, SameAs(1)}, {SameAs(1)}),
      Op<SelectV2>("SELECT_V2", {kBool, kWholeBytes, SameAs(1)}, {SameAs(1)}),
      Op<Where>("WHERE", {kBool | kInteger | kFloat}, {kI64}),
  };
}

}  // namespace tflserve
