// Operators that change how numbers are stored.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "runtime/kernels/cast.h"
#include "runtime/kernels/number_types.h"
#include "runtime/ops/math/numbers.h"
#include "runtime/ops/math/scale_map.h"
#include "runtime/ops/quantization.h"

namespace tflserve {
namespace {

// Calls `convert(in, out, first, length)` on runs of input 0 and output 0 that start on a byte.
template <typename Convert>
void ConvertRanges(const Operands& io, DType from, DType to, int64_t count,
                   const Convert& convert) {
  ShareRanges(io, count, kBlockLength, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
    convert(io.In(0) + ByteSize(from, begin), io.Out(0) + ByteSize(to, begin), begin, end - begin);
  });
}

struct CastOp {
  DType from;
  DType to;
  int64_t count;

  static StatusOr<CastOp> Prepare(NodeShapes& node) {
    ASSIGN_OR_RETURN(const int64_t count, ShapeLikeInput(node));
    if (node.input(0).type == node.output(0).type) node.OutputIsSlice(0, 0, 0);
    return CastOp{node.input(0).type, node.output(0).type, count};
  }

  void Run(const Operands& io) const {
    ConvertRanges(io, from, to, count,
                  [&](const std::byte* in, std::byte* out, int64_t /*first*/, int64_t length) {
                    Cast(from, to, in, out, length);
                  });
  }
};

// QUANTIZE and DEQUANTIZE: the same real numbers, in the output's type and scales.
struct Requantize {
  enum class Route : uint8_t { kRecode, kTable, kGeneral };

  struct Fixed {
    Route route = Route::kGeneral;
    ThroughFloats ends;
    std::array<uint8_t, 256> table{};

    static StatusOr<Fixed> Create(NodeSetup& node) {
      RETURN_IF_ERROR(ScaleMap::Check(node.input(0), "input", /*divides=*/false));
      RETURN_IF_ERROR(ScaleMap::Check(node.output(0), "output", /*divides=*/true));
      const StatusOr<ThroughFloats> ends = ThroughFloats::Of(node);
      if (!ends.ok()) return Fixed{.ends = {{node.input(0).type}, {node.output(0).type}}};
      Fixed fixed{Route::kRecode, *ends};
      if (kBytes.Has(ends->from.type) && kBytes.Has(ends->to.type) &&
          ends->from.scale != ends->to.scale) {
        std::iota(fixed.table.begin(), fixed.table.end(), 0);
        Recode(ends->from, ends->to, fixed.table.data(), fixed.table.data(), fixed.table.size());
        fixed.route = Route::kTable;
      }
      return fixed;
    }
  };

  const Fixed* fixed;
  int64_t count;
  ScaleMap in_scales;
  ScaleMap out_scales;

  static StatusOr<Requantize> Prepare(NodeShapes& node, const Fixed& fixed) {
    ASSIGN_OR_RETURN(const int64_t count, ShapeLikeInput(node));
    Requantize op{&fixed, count};
    if (fixed.route == Route::kGeneral) {
      ASSIGN_OR_RETURN(op.in_scales, ScaleMap::Of(node.input(0), node.shape(0), "input"));
      ASSIGN_OR_RETURN(op.out_scales, ScaleMap::Of(node.output(0), node.shape(0), "output"));
    } else if (fixed.ends.from == fixed.ends.to) {
      node.OutputIsSlice(0, 0, 0);
    }
    return op;
  }

  void Run(const Operands& io) const {
    const ThroughFloats& ends = fixed->ends;
    const auto convert = [&](const std::byte* in, std::byte* out, int64_t first, int64_t length) {
      if (fixed->route == Route::kGeneral) return RunGeneral(in, out, first, length);
      if (fixed->route == Route::kRecode) return Recode(ends.from, ends.to, in, out, length);
      LookUpBytes(fixed->table.data(), reinterpret_cast<const uint8_t*>(in),
                  reinterpret_cast<uint8_t*>(out), length);
    };
    ConvertRanges(io, ends.from.type, ends.to.type, count, convert);
  }

  // Through float64, which holds every int32.
  [[gnu::noinline]] void RunGeneral(const std::byte* in, std::byte* out, int64_t first,
                                    int64_t length) const {
    const DType from = fixed->ends.from.type;
    const DType to = fixed->ends.to.type;
    alignas(kAlignment) double values[kBlockLength];
    for (int64_t i = 0; i < length; i += kBlockLength) {
      const int64_t piece = std::min(kBlockLength, length - i);
      Cast(from, DType::kFloat64, in + ByteSize(from, i), values, piece);
      in_scales.Dequantize(first + i, values, piece);
      out_scales.Quantize(first + i, values, piece);
      Cast(DType::kFloat64, to, values, out + ByteSize(to, i), piece);
    }
  }
};

// Rounds floats to the values that a quantized tensor could hold.
struct FakeQuant {
  float low;
  float high;
  float step;
  int64_t count;

  static StatusOr<FakeQuant> Prepare(NodeShapes& node) {
    const float min = node.options().Float("min");
    const float max = node.options().Float("max");
    const int64_t bits = node.options().Int("bits");
    if (bits < 2 || bits > 16) return Invalid("it asks for {} bits; expected 2 to 16", bits);
    const auto steps = static_cast<float>((1 << bits) - 1 - node.options().Flag("narrow_range"));
    const float step = (max - min) / steps;
    if (!(min < max) || !std::isnormal(step)) {
      return Invalid("the range is {} to {}; expected finite bounds, the lower first", min, max);
    }
    // The range moves a little, so that 0 is one of its values.
    const float zero = std::round(std::clamp(-min / step, 0.0F, steps));
    ASSIGN_OR_RETURN(const int64_t count, ShapeLikeInput(node));
    return FakeQuant{-zero * step, (steps - zero) * step, step, count};
  }

  void Run(const Operands& io) const {
    const float inverse = 1 / step;
    const Encoding levels{DType::kUint16};
    alignas(kAlignment) uint16_t rounded[kBlockLength];
    for (int64_t first = 0; first < count; first += kBlockLength) {
      const int64_t length = std::min(kBlockLength, count - first);
      const float* in = io.In<float>(0) + first;
      float* out = io.Out<float>(0) + first;
      for (int64_t i = 0; i < length; ++i) out[i] = (std::min(in[i], high) - low) * inverse;
      FromFloats(levels, out, rounded, length);
      for (int64_t i = 0; i < length; ++i) out[i] = static_cast<float>(rounded[i]) * step + low;
    }
  }
};

struct Bucketize {
  struct Fixed {
    std::vector<float> boundaries;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      const std::span<const float> boundaries = node.options().Floats("boundaries");
      for (size_t i = 1; i < boundaries.size(); ++i) {
        if (!(boundaries[i - 1] <= boundaries[i])) {
          return Invalid("boundary {} is {}, after {}; expected them in rising order", i,
                         boundaries[i], boundaries[i - 1]);
        }
      }
      return Fixed{{boundaries.begin(), boundaries.end()}};
    }
  };

  std::span<const float> boundaries;
  DType type;
  int64_t count;

  static StatusOr<Bucketize> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(node.SetOutputShape(0, node.shape(0)));
    return Bucketize{fixed.boundaries, node.input(0).type, node.shape(0).Count()};
  }

  void Run(const Operands& io) const {
    WithNumberType(type, [&]<typename T>(T /*zero*/) {
      for (int64_t i = 0; i < count; ++i) {
        const auto above = std::upper_bound(boundaries.begin(), boundaries.end(), io.In<T>(0)[i]);
        io.Out<int32_t>(0)[i] = static_cast<int32_t>(above - boundaries.begin());
      }
    });
  }
};

}  // namespace

OpRows ConvertOps() {
  constexpr Slot kSteps = kQuantized | kSubByte | kU16 | kI32;
  return {
      Op<CastOp>("CAST", {kWholeBytes | kSubByte}, {kWholeBytes | kSubByte}),
      Op<Requantize>("QUANTIZE", {kF32 | kHalves | kSteps}, {kSteps}),
      Op<Requantize>("DEQUANTIZE", {kF32 | kHalves | kF8 | kSteps}, {kF32 | kHalves}),
      Op<FakeQuant>("FAKE_QUANT", {kF32}, {kF32}),
      Op<Bucketize>("BUCKETIZE", {kF32 | kF64 | kIndex}, {kI32}),
  };
}

}  // namespace tflserve
