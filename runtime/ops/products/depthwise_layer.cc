// Depthwise convolution: in integers if input and output are bytes, and in floats otherwise.
#include <algorithm>
#include <bit>
#include <numeric>

#include "runtime/kernels/depthwise.h"
#include "runtime/ops/products/layer.h"

namespace tflserve {
namespace {

// A line of interleaved words is made in pieces of about this size, to stay in the nearest cache.
constexpr int64_t kWordBytes = int64_t{16} << 10;

// How the weights are laid out for the kernel.
struct Form {
  // With few channels and a stride of 1, the kernel takes several pixels as one, to fill its
  // vectors.
  int64_t pixels = 1;
  // Integers only. Words hold `groups` times four rows. If that is more than the window has, they
  // serve `shifts` output rows, each with weights of its own. Weights that their zero point takes
  // beyond int8 are split into `terms`.
  int64_t groups = 1;
  int64_t shifts = 1;
  int64_t terms = 1;

  int64_t taps = 0;
  int64_t shift_bytes = 0;  // Of the weights for one output row.
};

class DepthwiseLayer : public Layer {
 public:
  explicit DepthwiseLayer(Arithmetic arithmetic)
      : arithmetic_(std::move(arithmetic)), lanes_(VectorLanes()) {}

  const Arithmetic& arithmetic() const override { return arithmetic_; }
  bool reads_floats() const override { return arithmetic_.kind != Matmul::Kind::kRequantized; }

  Status PackConstants(const Geometry& g, const Bytes& weights, const Bytes& bias,
                       WeightStore& store) override {
    const int64_t bytes = PackedBytes(FormOf(g));
    RETURN_IF_ERROR(store.Reserve(bytes));
    packed_ = Bytes::Make<std::byte>(
        bytes, [&](std::byte* to) { Pack(g, weights.data(), bias.data(), to); });
    return OkStatus();
  }

  void Pack(const Geometry& g, const std::byte* weights, const std::byte* bias,
            std::byte* packing) const override {
    const Form form = FormOf(g);
    std::fill_n(packing, PackedBytes(form), std::byte{0});
    for (int64_t shift = 0; shift < form.shifts; ++shift) {
      for (int64_t lane = 0; lane < form.pixels * g.out_channels; ++lane) {
        uint32_t* to = reinterpret_cast<uint32_t*>(packing + shift * form.shift_bytes) +
                       lane / lanes_ * (kDepthwiseHeader + form.taps) * lanes_ + lane % lanes_;
        const int64_t channel = lane % g.out_channels;
        if (reads_floats()) {
          PackFloats(g, weights, bias, channel, to);
        } else {
          PackIntegers(g, form, shift, weights, bias, channel, to);
        }
      }
    }
  }

  LayerNeeds Needs(const Geometry& g) const override {
    const Form form = FormOf(g);
    const int64_t pixels =
        std::max<int64_t>(48, LeastStripPixels(g.out_channels * (reads_floats() ? 4 : 1)));
    LayerNeeds needs{.strip = RoundUp(CeilDiv(pixels, g.x.output), form.shifts),
                     .packing_bytes = packed_ ? 0 : PackedBytes(form),
                     .reads_ring = reads_floats() || g.in_channels != g.out_channels,
                     .padded = reads_floats(),
                     .pixel_step = g.out_channels};
    if (reads_floats()) {
      needs.pixel_step =
          4 * (form.pixels > 1 || g.out_channels < lanes_ ? g.out_channels
                                                          : RoundUp(g.out_channels, lanes_));
    } else {
      const int64_t pieces =
          CeilDiv(g.y.output, form.shifts) * CeilDiv(g.x.output, PiecePixels(g, form));
      needs.copied_bytes = SaturatingMul(pieces, PieceBytes(g, form));
    }
    return needs;
  }

  int64_t TemporaryBytes(const Geometry& g, int64_t /*rows*/) const override {
    const Form form = FormOf(g);
    return TapBytes(form) + (reads_floats() ? 0 : PieceBytes(g, form));
  }

  void Run(const Geometry& g, const Strip& strip) const override {
    const Form form = FormOf(g);
    const DepthwiseLine line{.integer = !reads_floats(),
                             .taps = reinterpret_cast<const std::byte**>(strip.temporary),
                             .tap_count = form.taps,
                             .taps_across = form.pixels == 1 && g.x.dilation == 1 ? g.x.taps : 0,
                             .stride = g.x.stride,
                             .weights = packed_ ? packed_.data() : strip.packing,
                             .out_step = strip.out.pixel_step,
                             .low = arithmetic_.bounds.low,
                             .high = arithmetic_.bounds.high,
                             .requantization = arithmetic_.requantization};
    if (reads_floats()) return RunFloats(g, form, strip, line);
    RunIntegers(g, form, strip, line);
  }

 private:
  Form FormOf(const Geometry& g) const {
    Form form;
    if (g.x.stride == 1 && g.out_channels < 64) {
      form.pixels = lanes_ / std::gcd(lanes_, g.out_channels);
    }
    if (form.pixels * g.out_channels > 256) form.pixels = 1;
    form.taps = g.y.taps * g.x.taps;
    if (!reads_floats()) {
      form.groups = CeilDiv(g.y.taps, 4);
      if (g.y.dilation == 1 && g.y.taps + g.y.stride <= 4 * form.groups) form.shifts = 2;
      const auto [low, high] = RangeOf(arithmetic_.weight_type);
      const int32_t zero = arithmetic_.weight_zero_point;
      form.terms = std::max(CeilDiv(high - zero, 127), CeilDiv(zero - low, 128));
      form.taps = form.terms * form.groups * g.x.taps;
    }
    const int64_t words = RoundUp(form.pixels * g.out_channels, lanes_);
    form.shift_bytes = SaturatingMul(4 * words, kDepthwiseHeader + form.taps);
    return form;
  }

  static int64_t PackedBytes(const Form& form) {
    return RoundUp(form.shifts * form.shift_bytes, kAlignment);
  }
  static int64_t TapBytes(const Form& form) {
    return RoundUp(SaturatingMul(form.taps, sizeof(void*)), kAlignment);
  }

  // Output pixels in one piece of a line, and the words that each group takes for them.
  static int64_t PiecePixels(const Geometry& g, const Form& form) {
    const int64_t fitting =
        kWordBytes / SaturatingMul(4 * form.groups * g.out_channels, g.x.stride);
    const int64_t pieces = CeilDiv(g.x.output, std::max<int64_t>(fitting, 8));
    const int64_t tile = g.x.output % 7 == 0 ? 7 : 8;
    return std::min(g.x.output,
                    RoundUp(CeilDiv(g.x.output, pieces), form.pixels > 1 ? form.pixels : tile));
  }
  static int64_t PieceWords(const Geometry& g, const Form& form) {
    const int64_t columns = (PiecePixels(g, form) - 1) * g.x.stride + g.x.Extent();
    return RoundUp(SaturatingMul(columns, g.out_channels), 16) + 16;
  }
  // The words of all groups, and a row of padding.
  static int64_t PieceBytes(const Geometry& g, const Form& form) {
    return SaturatingMul(PieceWords(g, form), 4 * form.groups + 1);
  }

  void PackFloats(const Geometry& g, const std::byte* weights, const std::byte* bias,
                  int64_t channel, uint32_t* to) const {
    to[0] = std::bit_cast<uint32_t>(arithmetic_.RealBias(bias, channel));
    for (int64_t tap = 0; tap < g.y.taps * g.x.taps; ++tap) {
      const float weight = arithmetic_.Weight(weights, tap * g.out_channels + channel);
      to[(kDepthwiseHeader + tap) * lanes_] =
          std::bit_cast<uint32_t>(weight * arithmetic_.WeightScale(channel));
    }
  }

  void PackIntegers(const Geometry& g, const Form& form, int64_t shift, const std::byte* weights,
                    const std::byte* bias, int64_t channel, uint32_t* to) const {
    to[0] = static_cast<uint32_t>(arithmetic_.IntegerBias(bias, channel));
    to[lanes_] = std::bit_cast<uint32_t>(arithmetic_.OutputScale(channel));
    for (int64_t tap = 0; tap < g.y.taps * g.x.taps; ++tap) {
      auto left = static_cast<int32_t>(arithmetic_.Weight(weights, tap * g.out_channels + channel));
      to[0] -= left * arithmetic_.unsigned_zero_point();
      const int64_t row = tap / g.x.taps + shift * g.y.stride;
      for (int64_t term = 0; term < form.terms; ++term) {
        const int32_t part = std::clamp(left, -128, 127);
        left -= part;
        const int64_t slot = (term * form.groups + row / 4) * g.x.taps + tap % g.x.taps;
        to[(kDepthwiseHeader + slot) * lanes_] |= uint32_t{static_cast<uint8_t>(part)}
                                                  << (8 * (row % 4));
      }
    }
  }

  // `pixels` outputs, from taps whose pixels are `pixel_step` bytes apart.
  static void RunLine(const Geometry& g, const Form& form, DepthwiseLine line,
                      const std::byte** taps, int64_t pixel_step, int64_t pixels) {
    line.channels = form.pixels * g.out_channels;
    line.positions = pixels / form.pixels;
    line.in_step = form.pixels * g.x.stride * pixel_step;
    line.out_step *= form.pixels;
    Depthwise(line);
    if (pixels % form.pixels == 0) return;
    const int64_t done = line.positions * line.in_step;
    line.out += line.positions * line.out_step;
    line.channels = pixels % form.pixels * g.out_channels;
    line.positions = 1;
    for (int64_t tap = 0; tap < form.taps; ++tap) taps[tap] += done;
    Depthwise(line);
    for (int64_t tap = 0; tap < form.taps; ++tap) taps[tap] -= done;
  }

  static void RunFloats(const Geometry& g, const Form& form, const Strip& strip,
                        DepthwiseLine line) {
    const auto** taps = reinterpret_cast<const std::byte**>(strip.temporary);
    const Image& in = strip.in;
    for (int64_t y = strip.first; y < strip.last; ++y) {
      for (int64_t down = 0; down < g.y.taps; ++down) {
        const int64_t row = y * g.y.stride + down * g.y.dilation - g.y.pad;
        const std::byte* start =
            row >= 0 && row < g.y.input ? in.Row(row) : in.data + in.ring * in.row_step;
        for (int64_t across = 0; across < g.x.taps; ++across) {
          taps[down * g.x.taps + across] =
              start + (across * g.x.dilation - g.x.pad) * in.pixel_step;
        }
      }
      line.out = strip.out.Row(y);
      RunLine(g, form, line, taps, in.pixel_step, g.x.output);
    }
  }

  // The words for `pixels` outputs from column `x` on, of `shifts` output rows from `y` on.
  void MakeWords(const Geometry& g, const Form& form, const Image& in, int64_t y, int64_t shifts,
                 int64_t x, int64_t pixels, uint32_t* words, int64_t group_words) const {
    const auto* padding = reinterpret_cast<const uint8_t*>(words + form.groups * group_words);
    const int64_t channels = g.out_channels;
    const int64_t start = x * g.x.stride - g.x.pad;
    const int64_t columns = (pixels - 1) * g.x.stride + g.x.Extent();
    const int64_t before = std::clamp<int64_t>(-start, 0, columns);
    const int64_t inside = std::clamp<int64_t>(g.x.input - start, before, columns) - before;
    const int zero = arithmetic_.unsigned_zero_point();
    for (int64_t group = 0; group < form.groups; ++group, words += group_words) {
      std::array<const uint8_t*, 4> rows{padding, padding, padding, padding};
      for (int64_t k = 0; k < 4 && 4 * group + k < g.y.taps + (shifts - 1) * g.y.stride; ++k) {
        const int64_t row = y * g.y.stride + (4 * group + k) * g.y.dilation - g.y.pad;
        if (row < 0 || row >= g.y.input || inside == 0) continue;
        rows[k] = reinterpret_cast<const uint8_t*>(in.Row(row)) + (start + before) * channels;
      }
      if (before > 0) std::memset(words, zero, 4 * before * channels);
      InterleaveRows(rows, inside * channels, arithmetic_.signed_input(),
                     words + before * channels);
      const int64_t after = columns - before - inside;
      if (after > 0) std::memset(words + (before + inside) * channels, zero, 4 * after * channels);
    }
  }

  void RunIntegers(const Geometry& g, const Form& form, const Strip& strip,
                   DepthwiseLine line) const {
    const auto** taps = reinterpret_cast<const std::byte**>(strip.temporary);
    auto* words = reinterpret_cast<uint32_t*>(strip.temporary + TapBytes(form));
    const int64_t group_words = PieceWords(g, form);
    const int64_t piece = PiecePixels(g, form);
    const int64_t top = strip.first * g.y.stride - g.y.pad;
    const bool overhangs =
        top < 0 || (strip.last - 1) * g.y.stride - g.y.pad + g.y.Extent() > g.y.input;
    // Elsewhere the row of padding only meets weights of zero.
    if (overhangs) {
      std::memset(words + form.groups * group_words, arithmetic_.input.zero_point, group_words);
    }
    for (int64_t tap = 0; tap < form.taps; ++tap) {
      const int64_t group = tap / g.x.taps % form.groups;
      taps[tap] = reinterpret_cast<std::byte*>(words + group * group_words +
                                               tap % g.x.taps * g.x.dilation * g.out_channels);
    }
    const std::byte* weights = line.weights;
    for (int64_t y = strip.first; y < strip.last; y += form.shifts) {
      const int64_t shifts = std::min(form.shifts, strip.last - y);
      for (int64_t x = 0; x < g.x.output; x += piece) {
        const int64_t pixels = std::min(piece, g.x.output - x);
        MakeWords(g, form, strip.in, y, shifts, x, pixels, words, group_words);
        for (int64_t shift = 0; shift < shifts; ++shift) {
          line.weights = weights + shift * form.shift_bytes;
          line.out = strip.out.Row(y + shift) + x * g.out_channels;
          RunLine(g, form, line, taps, 4 * g.out_channels, pixels);
        }
      }
    }
  }

  Arithmetic arithmetic_;
  int64_t lanes_;
  Bytes packed_;
};

}  // namespace

std::unique_ptr<Layer> MakeDepthwiseLayer(Arithmetic arithmetic) {
  return std::make_unique<DepthwiseLayer>(std::move(arithmetic));
}

}  // namespace tflserve
