// Operators that make a tensor from a shape or from a few numbers.
#include <cmath>

#include "runtime/ops/expect.h"
#include "runtime/ops/indices.h"
#include "runtime/ops/moving/writer.h"

namespace tflserve {
namespace {

struct ShapeOf : IntegerList {
  static StatusOr<ShapeOf> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.SetOutputShape(0, {node.shape(0).rank()}));
    return ShapeOf{{node.shape(0), node.output(0).type}};
  }
};

struct Rank : IntegerList {
  static StatusOr<Rank> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.SetOutputShape(0, {}));
    return Rank{{{node.shape(0).rank()}, node.output(0).type}};
  }
};

struct BroadcastArgs : IntegerList {
  static StatusOr<BroadcastArgs> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const Shape first, node.Ints(0));
    ASSIGN_OR_RETURN(const Shape second, node.Ints(1));
    ASSIGN_OR_RETURN(const Shape both, Broadcast(first, second));
    RETURN_IF_ERROR(node.SetOutputShape(0, {both.rank()}));
    return BroadcastArgs{{both, node.output(0).type}};
  }
};

struct Fill : Rearrangement {
  static StatusOr<Fill> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(ExpectOneElement(node, 1, "value"));
    ASSIGN_OR_RETURN(const Shape shape, node.Ints(0));
    Fill op;
    RETURN_IF_ERROR(op.SetShape(node, shape));
    op.source = 1;
    op.copy.Read(shape.Count(), 0);
    return op;
  }
};

struct ZerosLike {
  Element zero;
  Target target;

  static StatusOr<ZerosLike> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const Target target, Target::Prepare(node, node.shape(0)));
    return ZerosLike{ZeroOf(node.output(0)), target};
  }

  void Run(const Operands& io) const {
    FillRuns(zero.data(), io.Out(0), target.count, target.width);
  }
};

struct Range {
  int64_t count;
  DType type;

  // T is float or int64_t.
  template <typename T>
  static StatusOr<int64_t> Length(T start, T limit, T delta) {
    if (!(delta > 0 && start <= limit) && !(delta < 0 && start >= limit)) {
      return Invalid("a range from {} in steps of {} never reaches {}", start, delta, limit);
    }
    if constexpr (std::is_integral_v<T>) {
      const uint64_t high = std::max(start, limit);
      const uint64_t span = high - std::min(start, limit);
      const uint64_t step = delta > 0 ? delta : -static_cast<uint64_t>(delta);
      const uint64_t length = span / step + (span % step != 0 ? 1 : 0);
      if (length <= kMaxDimension) return static_cast<int64_t>(length);
    } else {
      const double length = std::ceil(std::abs((limit - start) / delta));
      if (length <= kMaxDimension) return static_cast<int64_t>(length);
    }
    return Invalid("a range from {} to {} in steps of {} is too long; the limit is {} elements",
                   start, limit, delta, kMaxDimension);
  }

  static StatusOr<Range> Prepare(NodeShapes& node) {
    constexpr std::array kRoles = {"start", "limit", "step"};
    const DType type = node.input(0).type;
    std::array<float, 3> reals{};
    std::array<int64_t, 3> integers{};
    for (int k = 0; k < 3; ++k) {
      RETURN_IF_ERROR(ExpectOneElement(node, k, kRoles[k]));
      ASSIGN_OR_RETURN(const TensorView value, node.Values(k));
      if (type == DType::kFloat32) {
        reals[k] = value.values<float>()[0];
      } else {
        integers[k] = Indices(value)[0];
      }
    }
    ASSIGN_OR_RETURN(const int64_t count, type == DType::kFloat32
                                              ? Length(reals[0], reals[1], reals[2])
                                              : Length(integers[0], integers[1], integers[2]));
    RETURN_IF_ERROR(node.SetOutputShape(0, {count}));
    return Range{count, type};
  }

  // Floats add up step by step, with the rounding that this has in LiteRT.
  template <typename T>
  void Count(const Operands& io) const {
    const T delta = *io.In<T>(2);
    T value = *io.In<T>(0);
    T* out = io.Out<T>(0);
    for (int64_t i = 0; i < count; ++i, value += delta) out[i] = value;
  }

  void Run(const Operands& io) const {
    if (type == DType::kFloat32) return Count<float>(io);
    // Unsigned, since the step past the last element may overflow.
    if (type == DType::kInt32) return Count<uint32_t>(io);
    Count<uint64_t>(io);
  }
};

}  // namespace

OpRows GenerateOps() {
  return {
      Op<ShapeOf>("SHAPE", {kAnyType}, {kIndex}).ShapesOnly(),
      Op<Rank>("RANK", {kAnyType}, {kIndex}).ShapesOnly(),
      Op<BroadcastArgs>("BROADCAST_ARGS", {kIndex, SameAs(0)}, {SameAs(0)}),
      Op<Fill>("FILL", {kIndex, kMovable}, {SameAs(1)}),
      Op<ZerosLike>("ZEROS_LIKE", {kWholeBytes}, {SameAs(0)}).ShapesOnly(),
      Op<Range>("RANGE", {kF32 | kIndex, SameAs(0), SameAs(0)}, {SameAs(0)}),
  };
}

}  // namespace tflserve
