// 3x3 convolution by Winograd's method: tiles are transformed, multiplied by a matrix for each
// point of the transform, and transformed back.
#include <algorithm>
#include <array>

#include "runtime/kernels/winograd.h"
#include "runtime/ops/products/layer.h"
#include "runtime/ops/products/product.h"

namespace tflserve {
namespace {

constexpr int kLargestSide = 6;

class WinogradLayer : public Layer {
 public:
  WinogradLayer(const Arithmetic& arithmetic, int size)
      : arithmetic_(arithmetic), product_(Unbounded(arithmetic)), size_(size), side_(size + 2) {}

  const Arithmetic& arithmetic() const override { return arithmetic_; }
  bool reads_floats() const override { return true; }

  Status PackConstants(const Geometry& g, const Bytes& weights, const Bytes& bias,
                       WeightStore& store) override {
    bias_ = bias;
    const int64_t plane = g.out_channels * g.in_channels;
    const std::string form = fmt::format("winograd {} {} {}", size_, g.out_channels, g.in_channels);
    ASSIGN_OR_RETURN(const auto planes,
                     store.Derive<Bytes>(weights, form, [&]() -> StatusOr<Bytes> {
                       return Bytes::Make<float>(points() * plane, [&](float* to) {
                         for (int64_t out = 0; out < g.out_channels; ++out) {
                           WinogradFilter(size_, weights.as<float>() + out * 9 * g.in_channels,
                                          g.in_channels, to + out * g.in_channels, plane);
                         }
                       });
                     }));
    return product_.PackConstants({.count = points(),
                                   .columns = g.out_channels,
                                   .run_length = g.in_channels,
                                   .channels = g.out_channels},
                                  *planes, {}, store);
  }

  void Pack(const Geometry& /*geometry*/, const std::byte* /*weights*/, const std::byte* /*bias*/,
            std::byte* /*packing*/) const override {
    TFL_CHECK(!"only made for constant weights");
  }

  LayerNeeds Needs(const Geometry& g) const override {
    const Room room = RoomFor(g);
    return {.strip = RoundUp(g.y.output, size_),
            .grain = size_,
            .weight_bytes = product_.packed_bytes(),
            .splits_itself = room.tiles == CeilDiv(g.y.output, size_) * CeilDiv(g.x.output, size_),
            .pixel_step = 4 * g.in_channels};
  }

  int64_t TemporaryBytes(const Geometry& g, int64_t /*rows*/) const override {
    const Room room = RoomFor(g);
    return 4 * (points() * (room.in_plane + room.out_plane) + room.in_pixel);
  }

  void Run(const Geometry& g, const Strip& strip) const override {
    const Room room = RoomFor(g);
    auto* inputs = reinterpret_cast<float*>(strip.temporary);
    float* outputs = inputs + points() * room.in_plane;
    float* zeros = outputs + points() * room.out_plane;
    std::fill_n(zeros, room.in_pixel, 0.0F);
    const Workspace workspace{.crew = strip.crew};
    const int64_t across = CeilDiv(g.x.output, size_);
    const int64_t total = CeilDiv(strip.last - strip.first, size_) * across;
    for (int64_t first = 0; first < total; first += room.tiles) {
      const int64_t count = std::min(room.tiles, total - first);
      const auto for_each_tile = [&](const auto& transform) {
        workspace.ParallelRanges(count, 1, [&](int64_t from, int64_t to, std::byte*) {
          for (int64_t k = from; k < to; ++k) {
            transform(k, strip.first + (first + k) / across * size_, (first + k) % across * size_);
          }
        });
      };
      for_each_tile([&](int64_t k, int64_t y, int64_t x) {
        TransformInput(g, strip.in, y, x, zeros, inputs + k * room.in_pixel, room.in_plane);
      });
      workspace.ParallelRanges(points(), 1, [&](int64_t from, int64_t to, std::byte*) {
        for (int64_t point = from; point < to; ++point) {
          MultiplyPoint(point, count, room, inputs, outputs);
        }
      });
      for_each_tile([&](int64_t k, int64_t y, int64_t x) {
        TransformOutput(g, strip, y, x, outputs + k * room.out_pixel, room.out_plane);
      });
    }
  }

 private:
  static constexpr int64_t kMostTiles = 54;

  // The temporary planes, in floats.
  struct Room {
    int64_t tiles;
    int64_t in_pixel;
    int64_t out_pixel;
    int64_t in_plane;
    int64_t out_plane;
  };

  static Arithmetic Unbounded(Arithmetic arithmetic) {
    arithmetic.bounds = {-__builtin_inff(), __builtin_inff()};
    return arithmetic;
  }

  int64_t points() const { return int64_t{side_} * side_; }

  Room RoomFor(const Geometry& g) const {
    const int64_t in = RoundUp(g.in_channels, 16);
    const int64_t out = RoundUp(g.out_channels, 16);
    // Small weights stay in the cache beside the planes of a few tiles. Large ones are read again
    // for each block of tiles, so blocks are larger.
    const int64_t most = product_.packed_bytes() <= (int64_t{640} << 10) ? 18 : kMostTiles;
    const int64_t total = CeilDiv(g.y.output, size_) * CeilDiv(g.x.output, size_);
    const int64_t tiles = std::min(total, most);
    // An odd number of cache lines apart, planes do not compete for the same sets.
    return {tiles, in, out, tiles * in | 16, tiles * out | 16};
  }

  void TransformInput(const Geometry& g, const Image& in, int64_t y, int64_t x, const float* zeros,
                      float* planes, int64_t plane_step) const {
    std::array<const float*, size_t{kLargestSide} * kLargestSide> pixels;
    for (int down = 0; down < side_; ++down) {
      const int64_t row = y + down - g.y.pad;
      for (int right = 0; right < side_; ++right) {
        const int64_t column = x + right - g.x.pad;
        const bool inside = row >= 0 && row < g.y.input && column >= 0 && column < g.x.input;
        pixels[down * side_ + right] =
            inside ? reinterpret_cast<const float*>(in.data + row * in.row_step +
                                                    column * in.pixel_step)
                   : zeros;
      }
    }
    WinogradInput(size_, pixels.data(), g.in_channels, planes, plane_step);
  }

  void MultiplyPoint(int64_t point, int64_t count, const Room& room, const float* inputs,
                     float* outputs) const {
    std::array<MatmulRow, kMostTiles> rows;
    for (int64_t k = 0; k < count; ++k) {
      rows[k] = {inputs + point * room.in_plane + k * room.in_pixel,
                 outputs + point * room.out_plane + k * room.out_pixel};
    }
    Matmul matmul = product_.ready()[point];
    matmul.followed = point + 1 < points();
    Multiply(matmul, std::span(rows).first(count), nullptr);
  }

  void TransformOutput(const Geometry& g, const Strip& strip, int64_t y, int64_t x, float* planes,
                       int64_t plane_step) const {
    std::array<float*, 16> pixels{};
    std::array<const float*, 16> addends{};
    for (int k = 0; k < size_ * size_; ++k) {
      const int64_t row = y + (size_ == 2 ? k / 2 : k / 4);
      const int64_t column = x + (k & (size_ - 1));
      // What hangs over the edge goes to the tile's first plane, which has been read by then.
      addends[k] = pixels[k] = planes;
      if (row >= strip.last || column >= g.x.output) continue;
      pixels[k] = reinterpret_cast<float*>(strip.out.data + row * strip.out.row_step +
                                           column * strip.out.pixel_step);
      if (strip.addend != nullptr) {
        addends[k] = strip.addend + (row * g.x.output + column) * g.out_channels;
      }
    }
    WinogradOutput(
        size_, planes, plane_step,
        {pixels.data(), strip.addend != nullptr ? addends.data() : nullptr, bias_.as<float>(),
         g.out_channels, arithmetic_.bounds.low, arithmetic_.bounds.high});
  }

  Arithmetic arithmetic_;
  Product product_;
  Bytes bias_;
  int size_;
  int side_;
};

// In units of one multiply-add for each pair of channels.
double CostOf(const Geometry& g, int64_t size) {
  // Each weight comes from memory once, which takes as long as this many uses of it.
  constexpr double kUsesPerFetch = 14;
  // The transforms of one channel at one point cost about as much as this many multiply-adds.
  constexpr double kTransformCost = 5;
  const auto uses = static_cast<double>(CeilDiv(g.y.output, size) * CeilDiv(g.x.output, size));
  const auto in = static_cast<double>(g.in_channels);
  const auto out = static_cast<double>(RoundUp(g.out_channels, VectorLanes()));
  const double transforms =
      size == 1 ? 0 : kTransformCost * (std::max(in, 16.0) + out) / (in * out);
  const bool cached = in * out <= 64 * 64;
  return static_cast<double>((size + 2) * (size + 2)) *
         (uses * (1 + transforms) + (cached ? 0 : kUsesPerFetch));
}

}  // namespace

std::unique_ptr<Layer> MakeWinogradLayer(const Arithmetic& arithmetic, const Geometry& g) {
  const auto suits = [](const Window& w) {
    return w.taps == 3 && w.stride == 1 && w.dilation == 1;
  };
  if (!suits(g.y) || !suits(g.x) || g.groups != 1 || g.in_channels < 8 || g.out_channels == 0 ||
      arithmetic.weight_type != DType::kFloat32 || arithmetic.bias_type != DType::kFloat32) {
    return nullptr;
  }
  // Larger tiles also take more memory, so each step up must gain a fair share.
  constexpr double kLeastGain = 0.85;
  const int size = CostOf(g, 4) < kLeastGain * CostOf(g, 2) ? 4 : 2;
  if (CostOf(g, size) > kLeastGain * CostOf(g, 1)) return nullptr;
  return std::make_unique<WinogradLayer>(arithmetic, size);
}

}  // namespace tflserve
