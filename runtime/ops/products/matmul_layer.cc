// Convolution as a matrix product: each output pixel is a row, whose runs are the lines of its
// window.
#include <algorithm>
#include <array>
#include <new>

#include "runtime/ops/products/layer.h"
#include "runtime/ops/products/product.h"

namespace tflserve {
namespace {

constexpr int64_t kReadyBytes = RoundUp(sizeof(ReadyMatrices), kAlignment);
// Weights up to this size stay in the cache between one block of pixels and the next, so blocks can
// be small, which keeps the pixels in the nearest cache.
constexpr int64_t kCachedWeightBytes = int64_t{160} << 10;
constexpr int64_t kSmallBlock = 48;

// The input rows or columns that `outputs` neighbouring outputs read.
int64_t Reach(const Window& window, int64_t outputs) {
  return (outputs - 1) * window.stride + window.Extent();
}

bool Overhangs(const Window& window) {
  return window.pad > 0 || Reach(window, window.output) > window.input;
}

class MatmulLayer : public Layer {
 public:
  explicit MatmulLayer(Arithmetic arithmetic) : product_(std::move(arithmetic)) {}

  const Arithmetic& arithmetic() const override { return product_.arithmetic(); }
  bool reads_floats() const override { return arithmetic().kind == Matmul::Kind::kFloat; }

  Status PackConstants(const Geometry& g, const Bytes& weights, const Bytes& bias,
                       WeightStore& store) override {
    return product_.PackConstants(MatricesOf(g), weights, bias, store);
  }

  void Pack(const Geometry& g, const std::byte* weights, const std::byte* bias,
            std::byte* packing) const override {
    new (packing)
        ReadyMatrices(product_.Ready(MatricesOf(g), weights, bias, packing + kReadyBytes));
  }

  LayerNeeds Needs(const Geometry& g) const override {
    const Matrices matrices = MatricesOf(g);
    const int64_t packing = product_.PackingBytes(matrices);
    LayerNeeds needs{.packing_bytes = product_.packed() ? 0 : kReadyBytes + packing,
                     .weight_bytes = product_.packed() ? product_.packed_bytes() : packing,
                     .pixel_step = g.in_channels * width()};
    const bool cached = needs.weight_bytes <= kCachedWeightBytes;
    const int64_t rows =
        std::max<int64_t>((cached ? 2 * kSmallBlock : kMaxMatmulRows) / g.x.output, 1);
    needs.strip = CeilDiv(g.y.output, CeilDiv(g.y.output, rows));
    needs.splits_itself = g.y.output < 4 || (!cached && g.y.output * g.x.output <= kMaxMatmulRows);
    needs.temporary_bytes = OffsetBytes(matrices) + product_.KernelBytes(matrices);
    if (Stages(g)) {
      const int64_t pixels = SaturatingMul(Reach(g.y, needs.strip), Reach(g.x, g.x.output));
      needs.temporary_bytes += SaturatingMul(pixels, needs.pixel_step) + kAlignment;
    }
    return needs;
  }

  void Run(const Geometry& g, const LayerNeeds& needs, const Strip& strip) const override {
    const ReadyMatrices& ready = product_.packed()
                                     ? product_.ready()
                                     : *reinterpret_cast<const ReadyMatrices*>(strip.packing);
    const Matrices matrices = MatricesOf(g);
    auto* offsets = reinterpret_cast<int64_t*>(strip.temporary);
    const Workspace workspace{strip.temporary + OffsetBytes(matrices),
                              static_cast<size_t>(ready.first.ScratchBytes()), strip.crew};
    // Row 0 of `in` is the one that output row `origin` starts at.
    const bool staged = Stages(g);
    const Image in =
        staged ? Stage(g, strip, workspace.scratch + workspace.scratch_bytes) : strip.in;
    const int64_t origin = staged ? strip.first : 0;
    const int64_t runs_per_line = matrices.runs / g.y.taps;
    for (int64_t y = 0; y < g.y.taps; ++y) {
      for (int64_t x = 0; x < runs_per_line; ++x) {
        offsets[y * runs_per_line + x] =
            y * g.y.dilation * in.row_step + x * g.x.dilation * in.pixel_step;
      }
    }

    const int64_t pixels = (strip.last - strip.first) * g.x.output;
    const bool cached = needs.weight_bytes <= kCachedWeightBytes && strip.crew == nullptr;
    const int64_t block =
        RoundUp(CeilDiv(pixels, CeilDiv(pixels, cached ? 3 * kSmallBlock : kMaxMatmulRows)), 24);
    std::array<MatmulRow, kMaxMatmulRows> rows;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t first = 0; first < pixels; first += block) {
      const std::span<MatmulRow> part(rows.data(), std::min(block, pixels - first));
      PointRows(g, strip, in, origin, first, part);
      for (int64_t group = 0; group < g.groups; ++group) {
        if (group > 0) NextGroup(matrices.columns, g.group_channels(), part);
        Matmul matmul = ready[group];
        matmul.run_offsets = offsets;
        if (strip.crew == nullptr) {
          Multiply(matmul, part, workspace.scratch);
          continue;
        }
        workspace.ParallelRanges(matmul.layout.panels, 1,
                                 [&](int64_t from, int64_t to, std::byte* scratch) {
                                   Multiply(matmul, part, from, to, scratch);
                                 });
      }
    }
  }

 private:
  int64_t width() const { return reads_floats() ? 4 : 1; }

  static Matrices MatricesOf(const Geometry& g) {
    const int64_t taps_per_run = g.groups == 1 && g.x.dilation == 1 ? g.x.taps : 1;
    return {.count = g.groups,
            .columns = g.out_channels / g.groups,
            .runs = g.y.taps * g.x.taps / taps_per_run,
            .run_length = taps_per_run * g.group_channels(),
            .channels = g.channels};
  }

  static int64_t OffsetBytes(const Matrices& matrices) {
    return RoundUp(SaturatingMul(matrices.runs, sizeof(int64_t)), kAlignment);
  }

  // Whether the input is copied first: to pad it, or because bytes are read four at a time.
  bool Stages(const Geometry& g) const {
    return Overhangs(g.y) || Overhangs(g.x) || (!reads_floats() && g.group_channels() % 4 != 0);
  }

  Image Stage(const Geometry& g, const Strip& strip, std::byte* room) const {
    const int64_t pixel = strip.in.pixel_step;
    const int64_t columns = Reach(g.x, g.x.output);
    const Image staged{room, pixel, columns * pixel};
    const int64_t before = std::min(g.x.pad, columns);
    const int64_t inside = std::min(g.x.input, columns - before);
    const int zero =
        reads_floats() ? 0 : arithmetic().input.zero_point + strip.input_scale.zero_point;
    for (int64_t row = 0; row < Reach(g.y, strip.last - strip.first); ++row) {
      const int64_t y = strip.first * g.y.stride - g.y.pad + row;
      std::byte* to = staged.Row(row);
      if (y < 0 || y >= g.y.input) {
        std::memset(to, zero, staged.row_step);
        continue;
      }
      std::memset(to, zero, before * pixel);
      CopyBytes(to + before * pixel, strip.in.Row(y), inside * pixel);
      std::memset(to + (before + inside) * pixel, zero, (columns - before - inside) * pixel);
    }
    return staged;
  }

  // The rows for the strip's pixels from number `first` on.
  static void PointRows(const Geometry& g, const Strip& strip, const Image& in, int64_t origin,
                        int64_t first, std::span<MatmulRow> rows) {
    const int64_t in_step = g.x.stride * in.pixel_step;
    const int64_t out_step = strip.out.pixel_step;
    const int64_t addend_step = strip.addend == nullptr ? 0 : g.out_channels;
    const auto [scale, zero_point] = strip.input_scale;
    int64_t x = first % g.x.output;
    for (int64_t y = strip.first + first / g.x.output; !rows.empty(); ++y, x = 0) {
      const std::byte* from = in.Row((y - origin) * g.y.stride) + x * in_step;
      std::byte* to = strip.out.Row(y) + x * out_step;
      const float* addend = strip.addend + (y * g.x.output + x) * addend_step;
      const size_t count = std::min<size_t>(rows.size(), g.x.output - x);
      SpaceRows({from, to, addend, scale, zero_point}, in_step, out_step, 4 * addend_step,
                rows.first(count));
      rows = rows.subspan(count);
    }
  }

  void NextGroup(int64_t columns, int64_t channels, std::span<MatmulRow> rows) const {
    const int64_t out_width = arithmetic().kind == Matmul::Kind::kRequantized ? 1 : 4;
    for (MatmulRow& row : rows) {
      row.in = static_cast<const std::byte*>(row.in) + channels * width();
      row.out = static_cast<std::byte*>(row.out) + columns * out_width;
      if (row.addend != nullptr) row.addend += columns;
    }
  }

  Product product_;
};

}  // namespace

std::unique_ptr<Layer> MakeMatmulLayer(Arithmetic arithmetic) {
  return std::make_unique<MatmulLayer>(std::move(arithmetic));
}

}  // namespace tflserve
