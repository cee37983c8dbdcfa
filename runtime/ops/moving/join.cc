// Operators that join tensors along an axis, and those that split one.
#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/kernels/convert.h"
#include "runtime/ops/indices.h"
#include "runtime/ops/moving/writer.h"
#include "runtime/ops/quantization.h"

namespace tflserve {
namespace {

// A tensor seen as rows, each made of one run from every part.
struct Partition {
  Target target;
  int64_t rows = 0;
  int64_t row_length = 0;
  int parts = 0;
  std::span<int64_t> per_operand;  // The length of each part's run.
};

// The base of operators whose inputs are the parts.
struct Joining : Partition {
  Status Plan(NodeShapes& node, const Shape& out, int axis) {
    ASSIGN_OR_RETURN(target, Target::Prepare(node, out));
    rows = out.Count(0, axis);
    row_length = out.Count(axis, out.rank());
    parts = node.input_count();
    for (int k = 0; k < parts; ++k) {
      per_operand[k] = node.shape(k).Count(axis, node.shape(k).rank());
    }
    return OkStatus();
  }

  void OfferParts(NodeShapes& node) const {
    if (rows != 1 || target.width == 0) return;
    node.AllowInPlace(0);
    int64_t start = 0;
    for (int k = 0; k < parts; start += per_operand[k++]) node.InputIsPart(k, start * target.width);
  }

  Status Run(const Operands& io) const {
    const Writer out(io, target);
    int64_t start = 0;
    for (int k = 0; k < parts; start += per_operand[k++]) {
      out.CopyRows(io.In(k), 0, start, {rows, per_operand[k], row_length}, per_operand[k]);
    }
    return out.Finish();
  }
};

struct Concatenation : Joining {
  // What each stored byte of an input becomes at the output's scale.
  struct Rescaling {
    int input;
    std::array<uint8_t, 256> bytes;

    static Rescaling Of(int input, DType type, const Quantization& from, const Quantization& to) {
      const auto [low, high] = RangeOf(type);
      const float scale = from.scale() * (1 / to.scale());
      const float bias = -static_cast<float>(from.zero_point()) * scale;
      Rescaling rescaling{input, {}};
      for (int value = low; value <= high; ++value) {
        const float stored = std::round(static_cast<float>(value) * scale + bias) +
                             static_cast<float>(to.zero_point());
        const auto clamped = static_cast<int>(std::fmin(std::fmax(stored, low), high));
        rescaling.bytes[static_cast<uint8_t>(value)] = static_cast<uint8_t>(clamped);
      }
      return rescaling;
    }
  };

  struct Fixed {
    int64_t axis;
    std::vector<Rescaling> rescalings;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      if (const int64_t activation = node.options().Int("activation"); activation != 0) {
        return Unsupported("the fused activation is {}; expected none", activation);
      }
      Fixed fixed{node.options().Int("axis"), {}};
      const DType type = node.output(0).type;
      const Quantization& to = node.output(0).quantization;
      if (!(kI8 | kU8).Has(type) || to.scale() == 0) return fixed;
      for (int k = 0; k < node.input_count(); ++k) {
        const Quantization& from = node.input(k).quantization;
        if (!from.empty() && (from.scale() != to.scale() || from.zero_point() != to.zero_point())) {
          fixed.rescalings.push_back(Rescaling::Of(k, type, from, to));
        }
      }
      return fixed;
    }
  };

  std::span<const Rescaling> rescalings;

  static bool MatchesExceptAt(const Shape& a, const Shape& b, int skipped) {
    if (a.rank() != b.rank()) return false;
    for (int axis = 0; axis < a.rank(); ++axis) {
      if (axis != skipped && a[axis] != b[axis]) return false;
    }
    return true;
  }

  static StatusOr<Concatenation> Prepare(NodeShapes& node, const Fixed& fixed,
                                         std::span<int64_t> lengths) {
    const Shape& first = node.shape(0);
    Shape out = first.rank() == 0 ? Shape{1} : first;  // Scalars join into a vector.
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(fixed.axis, out.rank()));
    for (int k = 1; k < node.input_count(); ++k) {
      const Shape& part = node.shape(k);
      if (!MatchesExceptAt(first, part, axis)) {
        return Invalid("input {} has shape {}; expected {} on all axes but {}", k, part, first,
                       axis);
      }
      out[axis] += part.rank() == 0 ? 1 : part[axis];
    }
    Concatenation op;
    op.per_operand = lengths;
    RETURN_IF_ERROR(op.Plan(node, out, axis));
    op.rescalings = fixed.rescalings;
    if (op.rescalings.empty()) op.OfferParts(node);
    return op;
  }

  Status Run(const Operands& io) const {
    RETURN_IF_ERROR(Joining::Run(io));
    int k = 0;
    int64_t start = 0;
    for (const Rescaling& rescaling : rescalings) {
      while (k < rescaling.input) start += per_operand[k++];
      for (int64_t row = 0; row < rows && per_operand[k] != 0; ++row) {
        uint8_t* run = io.Out<uint8_t>(0) + row * row_length + start;
        LookUpBytes(rescaling.bytes.data(), run, run, per_operand[k]);
      }
    }
    return OkStatus();
  }
};

struct AxisOption {
  int64_t axis;

  static StatusOr<AxisOption> Create(NodeSetup& node) {
    return AxisOption{node.options().Int("axis")};
  }
};

struct Pack : Joining {
  using Fixed = AxisOption;

  static StatusOr<Pack> Prepare(NodeShapes& node, const Fixed& fixed, std::span<int64_t> lengths) {
    const Shape& part = node.shape(0);
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(fixed.axis, part.rank() + 1));
    for (int k = 1; k < node.input_count(); ++k) {
      if (node.shape(k) != part) {
        return Invalid("input {} has shape {}; expected {}, as input 0 has", k, node.shape(k),
                       part);
      }
    }
    Pack op;
    op.per_operand = lengths;
    RETURN_IF_ERROR(
        op.Plan(node, Join(part.Before(axis), node.input_count(), part.From(axis)), axis));
    op.OfferParts(node);
    return op;
  }
};

// The base of operators whose outputs are the parts of input `source`.
struct Splitting : Partition {
  int source = 0;

  // `part(k)` is the shape of output `k`.
  Status Plan(NodeShapes& node, int input, int axis, absl::FunctionRef<Shape(int)> part) {
    const Shape& in = node.shape(input);
    source = input;
    target = Target::Reserve(node, in.Count());
    rows = in.Count(0, axis);
    row_length = in.Count(axis, in.rank());
    parts = node.output_count();
    int64_t start = 0;
    for (int k = 0; k < parts; start += per_operand[k++]) {
      const Shape shape = part(k);
      RETURN_IF_ERROR(node.SetOutputShape(k, shape));
      per_operand[k] = shape.Count(axis, shape.rank());
      if (rows == 1 && target.width != 0) node.OutputIsSlice(k, source, start * target.width);
    }
    return OkStatus();
  }

  Status Run(const Operands& io) const {
    int64_t start = 0;
    for (int k = 0; k < parts; start += per_operand[k++]) {
      const Writer out(io, {rows * per_operand[k], target.type, target.width}, k);
      out.CopyRows(io.In(source), start, 0, {rows, row_length, per_operand[k]}, per_operand[k]);
      RETURN_IF_ERROR(out.Finish());
    }
    return OkStatus();
  }
};

struct Unpack : Splitting {
  using Fixed = AxisOption;

  static StatusOr<Unpack> Prepare(NodeShapes& node, const Fixed& fixed,
                                  std::span<int64_t> lengths) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(fixed.axis, in.rank()));
    if (in[axis] != node.output_count()) {
      return Invalid("axis {} of {} is {}; expected {}, the number of outputs", axis, in, in[axis],
                     node.output_count());
    }
    const Shape part = Join(in.Before(axis), in.After(axis));
    Unpack op;
    op.per_operand = lengths;
    RETURN_IF_ERROR(op.Plan(node, 0, axis, [&](int) { return part; }));
    return op;
  }
};

struct Split : Splitting {
  static StatusOr<Split> Prepare(NodeShapes& node, std::span<int64_t> lengths) {
    const Shape& in = node.shape(1);
    ASSIGN_OR_RETURN(const int64_t requested, node.Int(0));
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(requested, in.rank()));
    if (in[axis] % node.output_count() != 0) {
      return Invalid("axis {} of {} is {}; expected a multiple of {}, the number of outputs", axis,
                     in, in[axis], node.output_count());
    }
    const Shape part = in.With(axis, in[axis] / node.output_count());
    Split op;
    op.per_operand = lengths;
    RETURN_IF_ERROR(op.Plan(node, 1, axis, [&](int) { return part; }));
    return op;
  }
};

// One size may be -1, for whatever the others leave.
struct SplitV : Splitting {
  static StatusOr<SplitV> Prepare(NodeShapes& node, std::span<int64_t> lengths) {
    const Shape& in = node.shape(0);
    RETURN_IF_ERROR(node.ExpectShape(1, {node.output_count()}, "list of sizes"));
    ASSIGN_OR_RETURN(const TensorView values, node.Values(1));
    ASSIGN_OR_RETURN(const int64_t requested, node.Int(2));
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(requested, in.rank()));
    const Indices sizes(values);
    int64_t left = in[axis];
    bool open = false;
    for (int k = 0; k < node.output_count(); ++k) {
      if (sizes[k] == -1 && !std::exchange(open, true)) continue;
      if (!IsBelow(sizes[k], left + 1)) return OutOfRange("sizes", k, sizes[k], left + 1);
      left -= sizes[k];
    }
    if (left != 0 && !open) {
      return Invalid("the sizes add up to {}; expected {}", in[axis] - left, in[axis]);
    }
    SplitV op;
    op.per_operand = lengths;
    RETURN_IF_ERROR(op.Plan(
        node, 0, axis, [&](int k) { return in.With(axis, sizes[k] == -1 ? left : sizes[k]); }));
    return op;
  }
};

}  // namespace

OpRows JoinOps() {
  return {
      Op<Concatenation>("CONCATENATION", {kMovable, Optional(Repeated(SameAs(0)))}, {SameAs(0)}),
      Op<Pack>("PACK", {kMovable, Optional(Repeated(SameAs(0)))}, {SameAs(0)}),
      Op<Unpack>("UNPACK", {kMovable}, {Repeated(SameAs(0))}),
      Op<Split>("SPLIT", {kIndex, kMovable}, {Repeated(SameAs(1))}),
      Op<SplitV>("SPLIT_V", {kMovable, kIndex, kIndex}, {Repeated(SameAs(0))}),
  };
}

}  // namespace tflserve
