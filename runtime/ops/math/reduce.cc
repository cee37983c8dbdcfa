// Operators that reduce a tensor over some of its axes.
#include "runtime/kernels/reduce.h"

#include <algorithm>
#include <array>
#include <limits>

#include "runtime/kernels/cast.h"
#include "runtime/kernels/number_types.h"
#include "runtime/ops/indices.h"
#include "runtime/ops/math/numbers.h"

namespace tflserve {
namespace {

// A bit for each axis that input 1 names. As in LiteRT, a scalar takes any.
StatusOr<uint32_t> ReducedAxes(NodeShapes& node) {
  ASSIGN_OR_RETURN(const TensorView axes, node.Values(1));
  const int rank = node.shape(0).rank();
  uint32_t reduced = 0;
  for (int64_t i = 0; i < axes.shape.Count() && rank > 0; ++i) {
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(Indices(axes)[i], rank));
    reduced |= 1U << axis;
  }
  return reduced;
}

Reduction ReductionOf(std::string_view op) {
  if (op == "REDUCE_MAX" || op == "REDUCE_ANY") return Reduction::kMax;
  if (op == "REDUCE_MIN" || op == "REDUCE_ALL") return Reduction::kMin;
  return op == "REDUCE_PROD" ? Reduction::kProduct : Reduction::kSum;
}

// How one node's values become totals, and its totals results.
struct ReduceMethod {
  Reduction reduction = Reduction::kSum;
  bool mean = false;
  bool keep_dims = false;
  bool real = false;      // Whether the ends are Encodings, or only types.
  bool converts = false;  // Whether the input is first copied into the type of the totals.
  Encoding from;
  Encoding to;
  DType total = DType::kFloat32;
  ReduceKernel first = nullptr;
  ReduceKernel later = nullptr;

  static StatusOr<ReduceMethod> Create(NodeSetup& node) {
    const DType type = node.input(0).type;
    ReduceMethod method{.reduction = ReductionOf(node.op()),
                        .mean = node.op() == "MEAN",
                        .keep_dims = node.options().Flag("keep_dims"),
                        .from = {type},
                        .to = {type},
                        .total = type};
    const bool picks = method.reduction == Reduction::kMax || method.reduction == Reduction::kMin;
    method.real = kFloat.Has(type) || (IsQuantized(node.input(0)) && !picks);
    if (method.real) {
      ASSIGN_OR_RETURN(const ThroughFloats ends, ThroughFloats::Of(node));
      method.from = ends.from;
      method.to = ends.to;
      method.total = DType::kFloat32;
    } else if (method.mean || FindReduceKernel(method.reduction, type) == nullptr) {
      method.total = DType::kInt64;
    }
    method.later = FindReduceKernel(method.reduction, method.total);
    const bool widens = method.real && kQuantized.Has(type) && method.reduction == Reduction::kSum;
    method.first = widens ? WideningSumKernel(type) : method.later;
    method.converts = method.total != type && !widens;
    return method;
  }

  void Convert(const void* in, void* totals, int64_t count) const {
    if (real) return ToFloats(from, in, static_cast<float*>(totals), count);
    Cast(from.type, total, in, totals, count);
  }

  // The totals of no values at all. The extremes are LiteRT's: finite.
  void FillWithIdentity(void* totals, int64_t count) const {
    WithNumberType(total, [&]<typename T>(T identity) {
      using Limits = std::numeric_limits<T>;
      if (reduction == Reduction::kProduct) identity = 1;
      if (reduction == Reduction::kMax) identity = Limits::lowest();
      if (reduction == Reduction::kMin) identity = total == DType::kBool ? 1 : Limits::max();
      std::fill_n(static_cast<T*>(totals), count, identity);
    });
  }

  // `terms` values went into each of the `totals`, which may be `out`.
  void Finish(void* totals, int64_t terms, void* out, int64_t count) const {
    if (!real) {
      for (int64_t i = 0; i < count && mean && terms > 0; ++i) {
        static_cast<int64_t*>(totals)[i] /= terms;
      }
      return Cast(total, to.type, totals, out, count);
    }
    auto* reals = static_cast<float*>(totals);
    const auto divisor = static_cast<float>(mean ? terms : 1);
    if (kQuantized.Has(from.type) && !converts) {
      // The totals are of stored values. An empty mean is 0, since NaN cannot be stored.
      ShiftAndDivide(reals, count, static_cast<float>(terms * from.zero_point),
                     std::max(divisor, 1.0F) / from.scale);
    } else if (mean) {
      ShiftAndDivide(reals, count, 0, divisor);
    }
    FromFloats(to, reals, out, count);
  }
};

struct Reduce {
  using Fixed = ReduceMethod;

  // Reduces one run of neighbouring axes.
  struct Pass {
    AroundAxis shape;
    int64_t target = -1;  // An offset in the scratch memory, or the output.
  };

  const ReduceMethod* method;
  int64_t in_count;
  int64_t out_count = 0;
  int pass_count = 0;
  std::array<Pass, (kMaxRank + 1) / 2> passes{};

  static StatusOr<Reduce> Prepare(NodeShapes& node, const ReduceMethod& method) {
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const uint32_t reduced, ReducedAxes(node));
    Shape out;
    for (int axis = 0; axis < in.rank(); ++axis) {
      const bool kept = (reduced >> axis & 1) == 0;
      if (kept || method.keep_dims) out.Append(kept ? in[axis] : 1);
    }
    RETURN_IF_ERROR(node.SetOutputShape(0, out));
    Reduce op{.method = &method, .in_count = in.Count(), .out_count = out.Count()};
    op.ListPasses(in, reduced);
    node.SetScratch(op.PlaceTotals());
    return op;
  }

  void ListPasses(const Shape& in, uint32_t reduced) {
    int64_t outer = 1;
    bool joins = false;
    for (int axis = 0; axis < in.rank() && in_count > 0; ++axis) {
      if (in[axis] == 1) continue;
      if ((reduced >> axis & 1) == 0) {
        outer *= in[axis];
        joins = false;
        continue;
      }
      if (!joins) passes[pass_count++].shape = {.outer = outer};
      passes[pass_count - 1].shape.length *= in[axis];
      passes[pass_count - 1].shape.inner = in.Count(axis + 1, in.rank());
      joins = true;
    }
    if (pass_count == 0) passes[pass_count++].shape = {.inner = out_count};
  }

  // Returns how much scratch memory the totals take.
  int64_t PlaceTotals() {
    int64_t used = method->converts ? RoundUp(ByteSize(method->total, in_count), kAlignment) : 0;
    for (int p = 0; p < pass_count; ++p) {
      if (p == pass_count - 1 && method->total == method->to.type) break;
      passes[p].target = used;
      used += RoundUp(ByteSize(method->total, passes[p].shape.outer * passes[p].shape.inner),
                      kAlignment);
    }
    return used;
  }

  void Run(const Operands& io) const {
    const std::byte* source = io.In(0);
    DType source_type = method->from.type;
    if (method->converts) {
      method->Convert(source, io.Scratch(), in_count);
      source = io.Scratch();
      source_type = method->total;
    }
    std::byte* totals = nullptr;
    for (int p = 0; p < pass_count; ++p, source = totals, source_type = method->total) {
      totals = passes[p].target < 0 ? io.Out(0) : io.Scratch() + passes[p].target;
      if (in_count == 0) {
        method->FillWithIdentity(totals, out_count);
      } else {
        RunPass(io, p == 0 ? method->first : method->later, passes[p].shape, source, source_type,
                totals);
      }
    }
    method->Finish(totals, in_count / out_count, io.Out(0), out_count);
  }

  void RunPass(const Operands& io, ReduceKernel kernel, AroundAxis shape, const std::byte* source,
               DType source_type, std::byte* totals) const {
    ShareRanges(io, shape.outer, 1, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      kernel(source + ByteSize(source_type, begin * shape.length * shape.inner),
             totals + ByteSize(method->total, begin * shape.inner),
             {end - begin, shape.length, shape.inner});
    });
  }
};

}  // namespace

OpRows ReduceOps() {
  constexpr Slot kNumber = kReal | kIndex;
  return {
      Op<Reduce>("SUM", {kNumber | kBool, kIndex}, {SameAs(0)}),
      Op<Reduce>("MEAN", {kNumber, kIndex}, {SameAs(0)}),
      Op<Reduce>("REDUCE_PROD", {kNumber | kBool, kIndex}, {SameAs(0)}),
      Op<Reduce>("REDUCE_MAX", {kNumber | kBool, kIndex}, {SameAs(0)}),
      Op<Reduce>("REDUCE_MIN", {kNumber | kBool, kIndex}, {SameAs(0)}),
      Op<Reduce>("REDUCE_ANY", {kBool, kIndex}, {kBool}),
      Op<Reduce>("REDUCE_ALL", {kBool, kIndex}, {kBool}),
  };
}

}  // namespace tflserve
