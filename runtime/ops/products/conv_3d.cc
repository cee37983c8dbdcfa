// CONV_3D and CONV_3D_TRANSPOSE, on tensors of shape [batch, depth, height, width, channels].
#include <algorithm>
#include <array>
#include <optional>

#include "runtime/kernels/unary.h"
#include "runtime/kernels/window.h"
#include "runtime/ops/op.h"
#include "runtime/ops/products/product.h"
#include "runtime/ops/work.h"

namespace tflserve {
namespace {

constexpr int kFilter = 1;
constexpr int64_t kBlockRows = 48;

// Along depth, height and width.
using Windows = std::array<Window, 3>;

StatusOr<Windows> SlideOver(const NodeShapes& node, const Shape& volume) {
  constexpr std::array kStrides = {"stride_d", "stride_h", "stride_w"};
  constexpr std::array kDilations = {"dilation_d", "dilation_h", "dilation_w"};
  const Options& options = node.options();
  Windows windows;
  for (int axis = 0; axis < 3; ++axis) {
    ASSIGN_OR_RETURN(
        windows[axis],
        Window::Make(volume[axis + 1], node.shape(kFilter)[axis], options.Int(kStrides[axis]),
                     options.Int(kDilations[axis], 1), options.Int("padding")));
  }
  return windows;
}

// The input that a tap of an output reads, or nothing where it reads padding.
std::optional<int64_t> Source(const Window& window, int64_t output, int64_t tap) {
  const int64_t input = output * window.stride + tap * window.dilation - window.pad;
  return input >= 0 && input < window.input ? std::optional(input) : std::nullopt;
}

// Packs the filter if it is a constant. The product has no bias, so that either may be one alone.
template <typename Convolution>
struct Filter {
  Product product;

  static StatusOr<Filter> Create(NodeSetup& node) {
    const Tensor& filter = node.input(kFilter);
    ASSIGN_OR_RETURN(Arithmetic arithmetic, Arithmetic::Of(node.output(0), filter, 0, nullptr,
                                                           node.output(0), {-INFINITY, INFINITY}));
    Filter fixed{Product(std::move(arithmetic))};
    if (filter.constant() && filter.shape.rank() == 5 && filter.shape.Count() > 0) {
      RETURN_IF_ERROR(fixed.product.PackConstants(Convolution::MatricesOf(filter.shape),
                                                  filter.data, {}, node.weights()));
      node.Absorb(kFilter);
    }
    return fixed;
  }
};

// What the two operators share: they slide a window between a large volume and a small one.
struct Common {
  const Product* product;
  Matrices matrices;
  Windows windows;
  Bounds<float> bounds;
  int64_t batch;
  int bias;  // An input, or kAbsent.

  static StatusOr<Common> Prepare(NodeShapes& node, const Product& product,
                                  const Matrices& matrices, const Shape& large, int bias) {
    const Shape& filter = node.shape(kFilter);
    if (large[4] != filter[3] || filter.Count() == 0) {
      return Invalid("the filter has shape {}; expected {} channels on axis 3, and some elements",
                     filter, large[4]);
    }
    if (node.has_input(bias) && node.shape(bias).Count() != matrices.columns) {
      return Invalid("the bias has shape {}; expected [{}]", node.shape(bias), matrices.columns);
    }
    ASSIGN_OR_RETURN(const Windows windows, SlideOver(node, large));
    ASSIGN_OR_RETURN(const Bounds<float> bounds, ActivationBounds(node.options()));
    const Common common{&product, matrices, windows,
                        bounds,   large[0], node.has_input(bias) ? bias : kAbsent};
    RETURN_IF_ERROR(common.Small(filter[4]).Check());
    node.SetWork(SaturatingMul(2 * common.Small(1).Count(), filter.Count()));
    return common;
  }

  Shape Small(int64_t channels) const {
    return {batch, windows[0].output, windows[1].output, windows[2].output, channels};
  }
  ReadyMatrices Ready(const Operands& io) const {
    return product->Ready(matrices, io.In(kFilter), nullptr, io.Scratch());
  }
  const float* Bias(const Operands& io) const {
    return bias == kAbsent ? nullptr : io.In<float>(bias);
  }
};

// The window of each output is copied to one row, and a block of rows is multiplied at a time.
struct Conv3d {
  using Fixed = Filter<Conv3d>;

  Common common;
  int64_t channels, packing_bytes;

  static Matrices MatricesOf(const Shape& filter) {
    return {.columns = filter[4],
            .run_length = filter.Count(0, 4),
            .depth_major = true,
            .channels = filter[4]};
  }

  static StatusOr<Conv3d> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(node.ExpectRank(0, 5, "input"));
    RETURN_IF_ERROR(node.ExpectRank(kFilter, 5, "filter"));
    const Matrices matrices = MatricesOf(node.shape(kFilter));
    ASSIGN_OR_RETURN(const Common common,
                     Common::Prepare(node, fixed.product, matrices, node.shape(0), 2));
    RETURN_IF_ERROR(node.SetOutputShape(0, common.Small(matrices.columns)));
    const Conv3d op{common, node.shape(0)[4], fixed.product.PackingBytes(matrices)};
    const int64_t rows = std::min(kBlockRows, common.Small(1).Count());
    node.SetScratch(op.packing_bytes + rows * matrices.run_length * sizeof(float));
    return op;
  }

  void Run(const Operands& io) const {
    Matmul matmul = common.Ready(io)[0];
    matmul.low = common.bounds.low;
    matmul.high = common.bounds.high;
    const int64_t outputs = common.Small(1).Count();
    io.workspace().ParallelFor(
        CeilDiv(outputs, kBlockRows), [&](int64_t block, std::byte* scratch) {
          std::array<MatmulRow, kBlockRows> rows{};
          const int64_t count = std::min(kBlockRows, outputs - block * kBlockRows);
          for (int64_t r = 0, output = block * kBlockRows; r < count; ++r, ++output) {
            float* row =
                reinterpret_cast<float*>(scratch + packing_bytes) + r * common.matrices.run_length;
            CopyWindow(io.In<float>(0), output, row);
            rows[r] = {row, io.Out<float>(0) + output * common.matrices.columns, common.Bias(io)};
          }
          Multiply(matmul, std::span(rows).first(count), nullptr);
        });
  }

  void CopyWindow(const float* in, int64_t output, float* row) const {
    const auto& [d, h, w] = common.windows;
    const int64_t line = output / w.output;
    const int64_t plane = line / h.output;
    for (int64_t tap_d = 0; tap_d < d.taps; ++tap_d) {
      const auto z = Source(d, plane % d.output, tap_d);
      for (int64_t tap_h = 0; tap_h < h.taps; ++tap_h, row += w.taps * channels) {
        if (const auto y = Source(h, line % h.output, tap_h); z && y) {
          const int64_t from = (plane / d.output * d.input + *z) * h.input + *y;
          CopyLine(in + from * w.input * channels, output % w.output, row);
        } else {
          std::fill_n(row, w.taps * channels, 0.0F);
        }
      }
    }
  }

  void CopyLine(const float* line, int64_t output, float* row) const {
    const Window& w = common.windows[2];
    if (const auto x = Source(w, output, 0);
        x && w.dilation == 1 && Source(w, output, w.taps - 1)) {
      std::copy_n(line + *x * channels, w.taps * channels, row);
      return;
    }
    for (int64_t tap = 0; tap < w.taps; ++tap) {
      const auto x = Source(w, output, tap);
      row = x ? std::copy_n(line + *x * channels, channels, row) : std::fill_n(row, channels, 0.0F);
    }
  }
};

// Each tap has its own matrix, whose products with the inputs are added to the outputs they reach.
struct Conv3dTranspose {
  using Fixed = Filter<Conv3dTranspose>;
  enum Input : uint8_t { kOutputShape = 0, kInput = 2, kBias = 3 };

  Common common;

  static Matrices MatricesOf(const Shape& filter) {
    return {.count = filter.Count(0, 3),
            .columns = filter[3],
            .run_length = filter[4],
            .channels = filter[3]};
  }

  static StatusOr<Conv3dTranspose> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(node.ExpectShape(kOutputShape, {5}, "output shape"));
    RETURN_IF_ERROR(node.ExpectRank(kFilter, 5, "filter"));
    ASSIGN_OR_RETURN(const Shape out, node.Ints(kOutputShape));
    RETURN_IF_ERROR(node.SetOutputShape(0, out));
    const Matrices matrices = MatricesOf(node.shape(kFilter));
    ASSIGN_OR_RETURN(const Common common,
                     Common::Prepare(node, fixed.product, matrices, out, kBias));
    RETURN_IF_ERROR(node.ExpectShape(kInput, common.Small(matrices.run_length), "input"));
    node.SetScratch(fixed.product.PackingBytes(matrices));
    // Each plane tries all the taps in depth, though with a long stride few reach it.
    const int64_t tries = SaturatingMul(out.Count(0, 2), common.windows[0].taps);
    node.SetWork(std::max(node.needs().work, ScalarWork(tries)));
    return Conv3dTranspose{common};
  }

  void Run(const Operands& io) const {
    const ReadyMatrices taps = common.Ready(io);
    io.workspace().ParallelFor(
        common.batch * common.windows[0].input,
        [&](int64_t plane, std::byte* /*scratch*/) { MakePlane(io, taps, plane); });
  }

  void MakePlane(const Operands& io, const ReadyMatrices& taps, int64_t plane) const {
    const auto& [d, h, w] = common.windows;
    const int64_t channels = common.matrices.columns;
    const int64_t size = h.input * w.input * channels;
    float* out = io.Out<float>(0) + plane * size;
    if (const float* bias = common.Bias(io)) {
      for (int64_t at = 0; at < size; at += channels) std::copy_n(bias, channels, out + at);
    } else {
      std::fill_n(out, size, 0.0F);
    }
    for (int64_t tap_d = 0; tap_d < d.taps; ++tap_d) {
      const int64_t reach = plane % d.input + d.pad - tap_d * d.dilation;
      if (reach < 0 || reach % d.stride != 0 || reach / d.stride >= d.output) continue;
      const int64_t from = plane / d.input * d.output + reach / d.stride;
      const float* in =
          io.In<float>(kInput) + from * h.output * w.output * common.matrices.run_length;
      for (int64_t tap = 0; tap < h.taps * w.taps; ++tap) {
        AddTap(taps[tap_d * h.taps * w.taps + tap], tap / w.taps, tap % w.taps, in, out);
      }
    }
    ApplyUnary(Unary::kClamp, out, out, size,
               {.low = common.bounds.low, .high = common.bounds.high});
  }

  void AddTap(const Matmul& matmul, int64_t tap_h, int64_t tap_w, const float* in,
              float* out) const {
    const Window& h = common.windows[1];
    const Window& w = common.windows[2];
    std::array<MatmulRow, kBlockRows> rows;
    size_t count = 0;
    for (int64_t line = 0; line < h.output; ++line) {
      const auto y = Source(h, line, tap_h);
      for (int64_t column = 0; y && column < w.output; ++column) {
        const auto x = Source(w, column, tap_w);
        if (!x) continue;
        float* to = out + (*y * w.input + *x) * common.matrices.columns;
        rows[count++] = {in + (line * w.output + column) * common.matrices.run_length, to, to};
        if (count == rows.size()) {
          Multiply(matmul, std::span(rows).first(std::exchange(count, 0)), nullptr);
        }
      }
    }
    if (count > 0) Multiply(matmul, std::span(rows).first(count), nullptr);
  }
};

}  // namespace

OpRows Conv3dOps() {
  return {
      Op<Conv3d>("CONV_3D", {kF32, kF32, Optional(kF32)}, {kF32}),
      Op<Conv3dTranspose>("CONV_3D_TRANSPOSE", {kI32, kF32, kF32, Optional(kF32)}, {kF32}),
  };
}

}  // namespace tflserve
