// Operators that normalize each row: the values along the last axis.
#include <algorithm>
#include <cmath>

#include "runtime/kernels/normalize.h"
#include "runtime/kernels/reduce.h"
#include "runtime/kernels/softmax.h"
#include "runtime/kernels/unary.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/math/fused.h"
#include "runtime/ops/math/interpolated_table.h"
#include "runtime/ops/math/numbers.h"

namespace tflserve {
namespace {

// A function of rows reads its node in `Of`, and is then called with floats.
template <typename Function>
struct MapRows {
  struct Fixed {
    Function function;
    ThroughFloats floats;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      ASSIGN_OR_RETURN(const Function function, Function::Of(node));
      ASSIGN_OR_RETURN(const ThroughFloats floats, ThroughFloats::Of(node));
      return Fixed{function, floats};
    }
  };

  const Fixed* fixed;
  int64_t count;
  int64_t columns;
  int64_t piece;  // Whole rows.

  static StatusOr<MapRows> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(ExpectLeastRank(node, 0, 1, "input"));
    ASSIGN_OR_RETURN(const int64_t count, ShapeLikeInput(node));
    const int64_t columns = std::max<int64_t>(node.shape(0).Last(), 1);
    const int64_t piece = std::min(RoundUp(kBlockLength, columns), count);
    if (fixed.floats.needs_buffer()) node.SetScratch(piece * int64_t{sizeof(float)});
    node.SetWork(Function::kWorkPerElement * count);
    return MapRows{&fixed, count, columns, piece};
  }

  void Run(const Operands& io) const {
    ShareRanges(io, count, piece, [&](int64_t begin, int64_t end, std::byte* scratch) {
      fixed->floats.Apply(io.In(0), io.Out(0), begin, end, reinterpret_cast<float*>(scratch), piece,
                          [&](const float* in, float* out, int64_t length) {
                            fixed->function(in, out, length / columns, columns);
                          });
    });
  }
};

// LiteRT's terms for int16 are whole numbers of 1/32768, and none is less than that of -10. In a
// long row the small ones add up to a visible share.
void SoftmaxOfInt16Row(const float* in, float* out, int64_t columns, float beta) {
  constexpr float kStep = 10.0F / 65535;
  static const InterpolatedTable exp(
      {DType::kInt16, kStep, INT16_MAX}, {DType::kInt16, 2.0F / 65535, 0},
      [](float* x, int64_t count) { ApplyUnary(Unary::kExp, x, x, count); });
  const float max = *std::max_element(in, in + columns);
  int64_t sum = 0;
  for (int64_t c = 0; c < columns; ++c) {
    const float steps_below =
        std::min(65535.0F, std::max(0.0F, (max - in[c]) * (beta / kStep) + 0.5F));
    const int16_t term = exp(static_cast<int16_t>(INT16_MAX - static_cast<int>(steps_below)));
    out[c] = term;
    sum += term;
  }
  ShiftAndDivide(out, columns, 0, static_cast<float>(sum));
}

struct SoftmaxRows {
  static constexpr int64_t kWorkPerElement = 32;
  float beta;
  bool of_int16;

  static StatusOr<SoftmaxRows> Of(const NodeInfo& node) {
    return SoftmaxRows{node.options().Float("beta"), node.input(0).type == DType::kInt16};
  }
  void operator()(const float* in, float* out, int64_t rows, int64_t columns) const {
    if (!of_int16) return Softmax(in, out, rows, columns, beta);
    for (int64_t r = 0; r < rows; ++r) {
      SoftmaxOfInt16Row(in + r * columns, out + r * columns, columns, beta);
    }
  }
};

struct LogSoftmaxRows {
  static constexpr int64_t kWorkPerElement = 32;

  static StatusOr<LogSoftmaxRows> Of(const NodeInfo& /*node*/) { return LogSoftmaxRows(); }
  void operator()(const float* in, float* out, int64_t rows, int64_t columns) const {
    LogSoftmax(in, out, rows, columns);
  }
};

struct UnitRows {
  static constexpr int64_t kWorkPerElement = 3;

  static StatusOr<UnitRows> Of(const NodeInfo& node) {
    if (const int64_t activation = node.options().Int("activation"); activation != 0) {
      return Invalid("the fused activation is {}; expected 0 (none)", activation);
    }
    return UnitRows();
  }
  void operator()(const float* in, float* out, int64_t rows, int64_t columns) const {
    NormalizeLengths(in, out, rows, columns, /*least_length=*/1e-6F);
  }
};

struct LayerNormOp {
  LayerNorm norm;
  bool has_gain;
  bool has_bias;
  int64_t rows;
  int64_t columns;

  static StatusOr<LayerNormOp> Prepare(NodeShapes& node) {
    const Options& options = node.options();
    const Shape& in = node.shape(0);
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.Int("axis"), in.rank()));
    const int64_t columns = in.Count(axis, in.rank());
    for (const int k : {1, 2}) {
      if (node.has_input(k)) RETURN_IF_ERROR(node.ExpectShape(k, {columns}, "gain or bias"));
    }
    ASSIGN_OR_RETURN(const int64_t count, ShapeLikeInput(node));
    node.SetWork(8 * count);
    return LayerNormOp{{.centered = options.Flag("centered"),
                        .epsilon = options.Float("epsilon"),
                        .keeps_mean = options.Flag("keeps_mean")},
                       node.has_input(1),
                       node.has_input(2),
                       in.Count(0, axis),
                       columns};
  }

  void Run(const Operands& io) const {
    LayerNorm call = norm;
    if (has_gain) call.gain = io.In<float>(1);
    if (has_bias) call.bias = io.In<float>(2);
    ShareRanges(io, rows, 1, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      NormalizeLayers(call, io.In<float>(0) + begin * columns, io.Out<float>(0) + begin * columns,
                      end - begin, columns);
    });
  }
};

// x / (bias + alpha * the sum of squares within `radius` of it)^beta
struct LocalResponseNorm {
  int64_t rows;
  int64_t columns;
  int64_t radius;
  float bias;
  float alpha;
  float beta;

  static StatusOr<LocalResponseNorm> Prepare(NodeShapes& node) {
    const Options& options = node.options();
    const int64_t radius = options.Int("radius");
    if (radius < 0) return Invalid("the radius is {}; expected 0 or more", radius);
    RETURN_IF_ERROR(node.ExpectRank(0, 4, "input"));
    ASSIGN_OR_RETURN(const int64_t count, ShapeLikeInput(node));
    const int64_t columns = node.shape(0).Last();
    node.SetScratch((columns + 1) * int64_t{sizeof(double)});
    node.SetWork(100 * count);
    return LocalResponseNorm{
        node.shape(0).Count(0, 3), columns, radius, options.Float("bias"), options.Float("alpha"),
        options.Float("beta")};
  }

  void Run(const Operands& io) const {
    ShareRanges(io, rows, 1, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t r = begin; r < end; ++r) {
        RunRow(io.In<float>(0) + r * columns, io.Out<float>(0) + r * columns,
               reinterpret_cast<double*>(scratch));
      }
    });
  }

  void RunRow(const float* in, float* out, double* squares_before) const {
    squares_before[0] = 0;
    for (int64_t c = 0; c < columns; ++c) {
      squares_before[c + 1] = squares_before[c] + double{in[c]} * in[c];
    }
    for (int64_t c = 0; c < columns; ++c) {
      const double squares = squares_before[std::min(c + radius + 1, columns)] -
                             squares_before[std::max<int64_t>(c - radius, 0)];
      const float base = bias + alpha * static_cast<float>(squares);
      out[c] = beta == 0.5F ? in[c] / std::sqrt(base) : in[c] * std::pow(base, -beta);
    }
  }
};

}  // namespace

OpRows RowOps() {
  return {
      Op<MapRows<SoftmaxRows>>("SOFTMAX", {kReal}, {kReal}),
      Op<MapRows<LogSoftmaxRows>>("LOG_SOFTMAX", {kReal}, {SameAs(0)}),
      Op<MapRows<UnitRows>>("L2_NORMALIZATION", {kReal}, {SameAs(0)}),
      Op<LayerNormOp>(kLayerNormOp, {kF32, Optional(kF32), Optional(kF32)}, {kF32}).Fused(),
      Op<LocalResponseNorm>("LOCAL_RESPONSE_NORMALIZATION", {kF32}, {kF32}),
  };
}

}  // namespace tflserve
