// Operators that apply a function to each element of one tensor.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>

#include "runtime/kernels/plain.h"
#include "runtime/ops/math/functions.h"
#include "runtime/ops/math/fused.h"
#include "runtime/ops/math/interpolated_table.h"
#include "runtime/ops/math/numbers.h"

namespace tflserve {
namespace {

using ByteTable = std::array<uint8_t, 256>;

// The kernels of operators that are not functions of a real number.
StatusOr<ElementwiseKernel> OtherKernel(const NodeInfo& node) {
  if (node.op() == "LOGICAL_NOT") return NotKernel();
  const DType from = node.input(0).type;
  const DType to = node.output(0).type;
  if (2 * ByteWidth(to) != ByteWidth(from)) {
    return Invalid("the output is {}; expected {}, for a {} input", to,
                   from == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64, from);
  }
  if (node.op() == "REAL") return ComplexPartKernel(ComplexPart::kReal, from);
  if (node.op() == "IMAG") return ComplexPartKernel(ComplexPart::kImaginary, from);
  return ComplexPartKernel(ComplexPart::kMagnitude, from);
}

bool IsInterpolated(Unary function) {
  return function == Unary::kExp || function == Unary::kLog || function == Unary::kRsqrt ||
         function == Unary::kGelu || function == Unary::kGeluByTanh;
}

void LookUp(const Operands& io, const uint8_t* table, int64_t count) {
  ShareRanges(io, count, kBlockLength, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
    LookUpBytes(table, io.In<uint8_t>(0) + begin, io.Out<uint8_t>(0) + begin, end - begin);
  });
}

struct Map {
  enum class Route : uint8_t { kDirect, kThroughFloats, kTable, kInterpolated };

  struct Fixed {
    Route route = Route::kDirect;
    int in_width = 0;
    int out_width = 0;
    KernelCall call;
    ThroughFloats floats;
    ByteTable table{};
    std::unique_ptr<InterpolatedTable> lines;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      const Tensor& in = node.input(0);
      Fixed fixed{.in_width = ByteWidth(in.type), .out_width = ByteWidth(node.output(0).type)};
      const std::optional<UnaryOperator> entry = FindUnaryOperator(node.op(), node.options());
      if (!entry) {
        ASSIGN_OR_RETURN(fixed.call.kernel, OtherKernel(node));
        return fixed;
      }
      fixed.call = {PlainUnaryKernel(entry->function, in.type), entry->coefficients};
      // LiteRT negates stored integers, whatever they stand for.
      const bool as_stored = !IsQuantized(in) || entry->function == Unary::kNeg;
      if (fixed.call.kernel != nullptr && as_stored) return fixed;

      fixed.call.kernel = UnaryKernel(entry->function);
      ASSIGN_OR_RETURN(fixed.floats, ThroughFloats::Of(node));
      if (fixed.floats.needs_buffer()) fixed.route = Route::kThroughFloats;
      if (fixed.in_width == 1) {
        std::iota(fixed.table.begin(), fixed.table.end(), 0);
        fixed.MapThroughFloats(fixed.table.data(), fixed.table.data(), 0, fixed.table.size());
        fixed.route = Route::kTable;
      } else if (in.type == DType::kInt16 && IsInterpolated(entry->function)) {
        fixed.DrawLines(entry->function);
        fixed.route = Route::kInterpolated;
      }
      return fixed;
    }

    void DrawLines(Unary function) {
      // Where these have no value, LiteRT gives them the last one that can be stored.
      const bool needs_positive = function == Unary::kLog || function == Unary::kRsqrt;
      const float limit = floats.to.scale * (function == Unary::kLog ? INT16_MIN : INT16_MAX);
      const auto sample = [&](float* x, int64_t count) {
        call(x, nullptr, x, count);
        if (!needs_positive) return;
        for (int64_t i = 0; i < count; ++i) x[i] = std::isfinite(x[i]) ? x[i] : limit;
      };
      lines = std::make_unique<InterpolatedTable>(floats.from, floats.to, sample);
    }

    [[gnu::noinline]] void MapThroughFloats(const void* in, void* out, int64_t begin,
                                            int64_t end) const {
      alignas(kAlignment) float buffer[kBlockLength];
      floats.Apply(in, out, begin, end, buffer, kBlockLength,
                   [&](const float* x, float* y, int64_t count) { call(x, nullptr, y, count); });
    }
  };

  const Fixed* fixed;
  int64_t count;

  static StatusOr<Map> Prepare(NodeShapes& node, const Fixed& fixed) {
    ASSIGN_OR_RETURN(const int64_t count, ShapeLikeInput(node));
    return Map{&fixed, count};
  }

  void Run(const Operands& io) const {
    if (fixed->route == Route::kTable) return LookUp(io, fixed->table.data(), count);
    ShareRanges(io, count, kBlockLength, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      if (fixed->route == Route::kDirect) {
        fixed->call(io.In(0) + begin * fixed->in_width, nullptr,
                    io.Out(0) + begin * fixed->out_width, end - begin);
      } else if (fixed->route == Route::kThroughFloats) {
        fixed->MapThroughFloats(io.In(0), io.Out(0), begin, end);
      } else {
        std::transform(io.In<int16_t>(0) + begin, io.In<int16_t>(0) + end,
                       io.Out<int16_t>(0) + begin, std::cref(*fixed->lines));
      }
    });
  }
};

struct MapByTable {
  int64_t count;

  static StatusOr<MapByTable> Prepare(NodeShapes& node) {
    RETURN_IF_ERROR(node.ExpectShape(1, {ByteTable().size()}, "table"));
    ASSIGN_OR_RETURN(const int64_t count, ShapeLikeInput(node));
    return MapByTable{count};
  }

  void Run(const Operands& io) const { LookUp(io, io.In<uint8_t>(1), count); }
};

}  // namespace

OpRows UnaryOps() {
  OpRows rows = {
      Op<Map>("LOGICAL_NOT", {kBool}, {kBool}),
      Op<Map>("REAL", {kC64 | kC128}, {kF32 | kF64}),
      Op<Map>("IMAG", {kC64 | kC128}, {kF32 | kF64}),
      Op<Map>("COMPLEX_ABS", {kC64 | kC128}, {kF32 | kF64}),
      Op<MapByTable>(kByteTableOp, {kBytes, kBytes}, {SameAs(1)}).Fused(),
  };
  for (const UnaryOperator& entry : UnaryOperators()) {
    rows.push_back(Op<Map>(entry.name, {entry.types}, {SameAs(0)}));
    if (entry.name == kSwishOp) rows.back().origin = Origin::kFused;
  }
  return rows;
}

}  // namespace tflserve
