// Convolution as a matrix product: each output pixel is a row, whose runs are the lines of its
// window.
#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "runtime/ops/products/layer.h"
#include "runtime/ops/products/product.h"
#include "runtime/ops/products/shared_multiply.h"

namespace tflserve {
namespace {

constexpr int64_t kReadyBytes = RoundUp(sizeof(ReadyMatrices), kAlignment);
// Weights up to this size stay in the cache between one strip and the next, so strips can be small,
// which keeps the pixels in the cache too.
constexpr int64_t kCachedWeightBytes = int64_t{160} << 10;
constexpr int64_t kSmallStripPixels = 4 * kTileRows;
// Widening can multiply a filter's size by 256, before any limit on weights is checked.
constexpr int64_t kMostWidenedBytes = int64_t{64} << 20;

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
    pixels_ = PixelsPerRow(g, arithmetic().weight_type);
    if (WidenedBytes(g) > kMostWidenedBytes) pixels_ = 1;
    return product_.PackConstants(MatricesOf(Widened(g)),
                                  pixels_ > 1 ? WidenedFilter(g, weights) : weights, bias, store);
  }

  void Pack(const Geometry& g, const std::byte* weights, const std::byte* bias,
            std::byte* packing) const override {
    new (packing)
        ReadyMatrices(product_.Ready(MatricesOf(g), weights, bias, packing + kReadyBytes));
  }

  LayerNeeds Needs(const Geometry& given) const override {
    const Geometry g = Widened(given);
    const Matrices matrices = MatricesOf(g);
    const int64_t packing = product_.PackingBytes(matrices);
    LayerNeeds needs{.packing_bytes = product_.packed() ? 0 : kReadyBytes + packing,
                     .weight_bytes = product_.packed() ? product_.packed_bytes() : packing,
                     .pixel_step = g.in_channels * width()};
    const bool cached = needs.weight_bytes <= kCachedWeightBytes;
    const int64_t pixels =
        std::max(cached ? kSmallStripPixels : kMaxMatmulRows,
                 LeastStripPixels(std::max(g.in_channels, g.out_channels) * width()));
    const int64_t rows = std::max<int64_t>(pixels / g.x.output, 1);
    needs.strip = CeilDiv(g.y.output, CeilDiv(g.y.output, rows));
    needs.splits_itself = g.y.output < 4 || (!cached && g.y.output * g.x.output <= kMaxMatmulRows);
    needs.copied_bytes = SaturatingMul(g.y.output / needs.strip, StagedBytes(g, needs.strip));
    return needs;
  }

  int64_t TemporaryBytes(const Geometry& given, int64_t rows) const override {
    const Geometry g = Widened(given);
    const Matrices matrices = MatricesOf(g);
    return OffsetBytes(matrices) + product_.KernelBytes(matrices) + StagedBytes(g, rows);
  }

  void Run(const Geometry& given, const Strip& strip) const override {
    const Geometry g = Widened(given);
    const ReadyMatrices& ready = product_.packed()
                                     ? product_.ready()
                                     : *reinterpret_cast<const ReadyMatrices*>(strip.packing);
    const Matrices matrices = MatricesOf(g);
    auto* offsets = reinterpret_cast<int64_t*>(strip.temporary);
    std::byte* scratch = strip.temporary + OffsetBytes(matrices);

    const bool staged = Stages(g);
    const Image in = staged ? Stage(g, strip, scratch + ready.first.ScratchBytes()) : strip.in;
    const int64_t origin = staged ? strip.first : 0;
    const int64_t runs_per_line = matrices.runs / g.y.taps;
    for (int64_t y = 0; y < g.y.taps; ++y) {
      for (int64_t x = 0; x < runs_per_line; ++x) {
        offsets[y * runs_per_line + x] =
            y * g.y.dilation * in.row_step + x * g.x.dilation * in.pixel_step;
      }
    }

    Matmul matmul = ready.first;
    matmul.run_offsets = offsets;
    const Walk walk{g, strip, in, origin};
    const int64_t whole = given.x.output / pixels_;
    ForEachBlock(walk, 0, whole, [&](std::span<MatmulRow> rows) {
      for (int64_t group = 0; group < g.groups; ++group) {
        if (group > 0) NextGroup(matrices.columns, g.group_channels(), rows);
        if (g.groups > 1) {
          matmul = ready[group];
          matmul.run_offsets = offsets;
        }
        MultiplyShared(matmul, rows, scratch, strip.crew);
      }
    });
    matmul.layout.columns = given.x.output % pixels_ * given.out_channels;
    ForEachBlock(walk, whole, g.x.output - whole,
                 [&](std::span<MatmulRow> rows) { Multiply(matmul, rows, scratch); });
  }

 private:
  // Where the rows of one strip are.
  struct Walk {
    const Geometry& g;
    const Strip& strip;
    Image in;
    int64_t origin;  // The output row whose window starts at row 0 of `in`.
  };

  int64_t width() const { return reads_floats() ? 4 : 1; }

  // With few output channels, one row makes several neighbouring pixels, to fill a vector. Its
  // window covers all of theirs, with zeros where a pixel has no tap.
  static int64_t PixelsPerRow(const Geometry& g, DType weight_type) {
    if (g.groups != 1 || g.x.dilation != 1 || g.out_channels == 0 || ByteWidth(weight_type) == 0 ||
        weight_type == DType::kInt16 || g.x.stride > g.x.taps) {
      return 1;
    }
    return std::clamp<int64_t>(VectorLanes() / g.out_channels, 1, std::max<int64_t>(g.x.output, 1));
  }

  Geometry Widened(Geometry g) const {
    if (pixels_ == 1) return g;
    g.x.taps += (pixels_ - 1) * g.x.stride;
    g.x.stride *= pixels_;
    g.x.output = CeilDiv(g.x.output, pixels_);
    g.out_channels *= pixels_;
    return g;
  }

  int64_t WidenedBytes(const Geometry& g) const {
    const Geometry wide = Widened(g);
    return wide.out_channels * wide.y.taps * wide.x.taps * wide.group_channels() *
           ByteWidth(arithmetic().weight_type);
  }

  Bytes WidenedFilter(const Geometry& g, const Bytes& weights) const {
    const int64_t tap = g.in_channels * ByteWidth(arithmetic().weight_type);
    const int64_t line = Widened(g).x.taps * tap;
    const int64_t lines = g.out_channels * g.y.taps;
    return Bytes::Make<std::byte>(WidenedBytes(g), [&](std::byte* to) {
      std::memset(to, arithmetic().weight_zero_point, WidenedBytes(g));
      for (int64_t k = 0; k < pixels_ * lines; ++k) {
        std::memcpy(to + k * line + k / lines * g.x.stride * tap,
                    weights.data() + k % lines * g.x.taps * tap, g.x.taps * tap);
      }
    });
  }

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
    return Overhangs(g.y) || Overhangs(g.x) ||
           (!reads_floats() && MatricesOf(g).run_length % 4 != 0);
  }

  int64_t StagedBytes(const Geometry& g, int64_t rows) const {
    if (!Stages(g)) return 0;
    const int64_t pixels = SaturatingMul(Reach(g.y, rows), Reach(g.x, g.x.output));
    return SaturatingMul(pixels, g.in_channels * width()) + kAlignment;
  }

  Image Stage(const Geometry& g, const Strip& strip, std::byte* room) const {
    const int64_t pixel = strip.in.pixel_step;
    const int64_t columns = Reach(g.x, g.x.output);
    const Image staged{room, pixel, columns * pixel};
    const int64_t before = std::min(g.x.pad, columns);
    const int64_t inside = std::min(g.x.input, columns - before);
    const int zero = reads_floats() ? 0 : arithmetic().input.zero_point + strip.input_zero_point;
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

  // Calls `use` on blocks of rows that cover the strip's `columns` columns from `first_column` on.
  template <typename Use>
  void ForEachBlock(const Walk& walk, int64_t first_column, int64_t columns, const Use& use) const {
    if (columns == 0) return;
    const auto& [g, strip, in, origin] = walk;
    const int64_t total = (strip.last - strip.first) * columns;
    const int64_t block = RoundUp(CeilDiv(total, CeilDiv(total, kMaxMatmulRows)), kTileRows);
    const int64_t in_step = g.x.stride * in.pixel_step;
    const int64_t out_step = pixels_ * strip.out.pixel_step;
    const int64_t addend_step = strip.addend == nullptr ? 0 : out_step;
    std::array<MatmulRow, kMaxMatmulRows> rows;
    int64_t count = 0;
    for (int64_t y = strip.first; y < strip.last; ++y) {
      const std::byte* from = in.Row((y - origin) * g.y.stride);
      std::byte* to = strip.out.Row(y);
      const float* addend =
          strip.addend == nullptr ? nullptr : strip.addend + y * strip.out.row_step / 4;
      for (int64_t x = first_column; x < first_column + columns;) {
        const int64_t some = std::min(block - count, first_column + columns - x);
        SpaceRows({from + x * in_step, to + x * out_step, addend + x * addend_step / 4,
                   strip.input_scale, strip.input_zero_point},
                  in_step, out_step, addend_step, std::span(rows).subspan(count, some));
        x += some;
        count += some;
        if (count == block) use(std::span(rows).first(std::exchange(count, 0)));
      }
    }
    if (count > 0) use(std::span(rows).first(count));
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
  int64_t pixels_ = 1;  // See PixelsPerRow.
};

}  // namespace

std::unique_ptr<Layer> MakeMatmulLayer(Arithmetic arithmetic) {
  return std::make_unique<MatmulLayer>(std::move(arithmetic));
}

}  // namespace tflserve
