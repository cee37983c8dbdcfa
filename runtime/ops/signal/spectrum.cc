// Transforms to the frequency domain: RFFT2D and AudioSpectrogram. They work in double, as LiteRT
// does, since features take the logarithm of bins far below the peak.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <kissfft/kissfft.hh>
#include <memory>
#include <mutex>
#include <numbers>

#include "runtime/format/flex_options.h"
#include "runtime/kernels/real_fft.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/op.h"
#include "runtime/ops/weight_store.h"

namespace tflserve {
namespace {

using Complex = std::complex<double>;

constexpr int kMaxLengthBits = 21;
constexpr int64_t kMaxLength = int64_t{1} << kMaxLengthBits;

struct ComplexFft : kissfft<double> {
  explicit ComplexFft(int64_t length) : kissfft(length, /*inverse=*/false) {}
};

// The plan for a power of two from 2 up. Each is made on first use, and serves all models.
template <typename Plan>
const Plan& PlanFor(int64_t length) {
  static std::array<std::once_flag, kMaxLengthBits + 1> made;
  static std::array<std::unique_ptr<const Plan>, kMaxLengthBits + 1> plans;
  const int bits = std::countr_zero(static_cast<uint64_t>(length));
  std::call_once(made[bits], [&] { plans[bits] = std::make_unique<Plan>(length); });
  return *plans[bits];
}

constexpr int64_t Bins(int64_t length) { return length / 2 + 1; }

int64_t TransformWork(int64_t values, int64_t length) {
  return SaturatingMul(values, int64_t{8} * std::bit_width(static_cast<uint64_t>(length)));
}

// Writes the first Bins(length) terms of the transform of real `samples`.
void TransformReal(const double* samples, int64_t length, Complex* bins) {
  if (length <= 2) {
    bins[0] = samples[0] + (length == 2 ? samples[1] : 0);
    if (length == 2) bins[1] = samples[0] - samples[1];
    return;
  }
  PlanFor<ComplexFft>(length / 2).transform_real(samples, bins);
  // The first and the last term are real, and come packed into one.
  bins[length / 2] = bins[0].imag();
  bins[0].imag(0);
}

// The input is cut, or padded with zeros, to the lengths of the transform.
struct Rfft2d {
  int64_t planes, in_height, in_width, height, width;

  static StatusOr<Rfft2d> Prepare(NodeShapes& node) {
    const Shape& in = node.shape(0);
    RETURN_IF_ERROR(ExpectLeastRank(node, 0, 2, "input"));
    RETURN_IF_ERROR(node.ExpectShape(1, {2}, "FFT length"));
    ASSIGN_OR_RETURN(const Shape lengths, node.Ints(1));
    for (const int64_t length : lengths) {
      if (length < 1 || length > kMaxLength ||
          !std::has_single_bit(static_cast<uint64_t>(length))) {
        return Invalid("the FFT length is {}; expected powers of two up to {}", lengths,
                       kMaxLength);
      }
    }
    const Shape outer = in.Before(in.rank() - 2);
    const Rfft2d op{outer.Count(), in[in.rank() - 2], in.Last(), lengths[0], lengths[1]};
    RETURN_IF_ERROR(node.SetOutputShape(0, Join(outer, op.height, Bins(op.width))));
    node.SetScratch(op.ScratchBytes());
    node.SetWork(TransformWork(op.planes * op.height * op.width, op.height * op.width));
    return op;
  }

  // Whether each plane is one short row, as when audio is cut into frames.
  bool HasFrames() const {
    return height == 1 && in_height * in_width > 0 && width >= 2 && width <= RealFft::kMaxLength;
  }

  int64_t ScratchBytes() const {
    if (HasFrames()) return RealFft::ScratchBytes(width);
    return height * (Bins(width) + 1) * sizeof(Complex) + width * sizeof(double);
  }

  void TransformFrames(const Operands& io) const {
    const int64_t step = in_height * in_width;
    const auto transform = [&](int64_t begin, int64_t end, std::byte* scratch) {
      PlanFor<RealFft>(width).Transform(
          {io.In<float>(0) + begin * step, end - begin, step, std::min(in_width, width)},
          io.Out<std::complex<float>>(0) + begin * Bins(width), scratch);
    };
    io.workspace().ParallelRanges(planes, RealFft::kGroup, transform);
  }

  void Run(const Operands& io) const {
    if (HasFrames()) return TransformFrames(io);
    io.workspace().ParallelRanges(planes, 1, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t plane = begin; plane < end; ++plane) {
        TransformPlane(io.In<float>(0) + plane * in_height * in_width,
                       reinterpret_cast<Complex*>(scratch),
                       io.Out<std::complex<float>>(0) + plane * height * Bins(width));
      }
    });
  }

  void TransformPlane(const float* in, Complex* rows, std::complex<float>* out) const {
    const int64_t bins = Bins(width);
    Complex* column = rows + height * bins;
    auto* samples = reinterpret_cast<double*>(column + height);
    for (int64_t y = 0; y < height; ++y) {
      const int64_t given = y < in_height ? std::min(in_width, width) : 0;
      if (given > 0) std::copy_n(in + y * in_width, given, samples);
      std::fill(samples + given, samples + width, 0.0);
      TransformReal(samples, width, rows + y * bins);
    }
    if (height == 1) {
      std::copy_n(rows, bins, out);
      return;
    }
    for (int64_t x = 0; x < bins; ++x) {
      PlanFor<ComplexFft>(height).transform(rows + x, column, 0, 1, bins);
      for (int64_t y = 0; y < height; ++y) out[y * bins + x] = column[y];
    }
  }
};

// From [samples, channels] to the magnitudes of overlapping frames: [channels, frames, bins].
struct Spectrogram {
  struct Fixed {
    Bytes hann;  // Doubles.
    int64_t window, stride, length;
    bool squared;

    static StatusOr<Fixed> Create(NodeSetup& node) {
      ASSIGN_OR_RETURN(const Options options, ParseFlexOptions(node.custom_options()));
      const int64_t window = options.Int("window_size");
      const int64_t stride = options.Int("stride");
      if (window < 2 || window > kMaxLength || stride < 1) {
        return Invalid("window_size is {} and stride is {}; expected 2 to {}, and 1 or more",
                       window, stride, kMaxLength);
      }
      RETURN_IF_ERROR(node.weights().Reserve(window * sizeof(double)));
      const auto fill = [&](double* hann) {
        const double step = 2 * std::numbers::pi / static_cast<double>(window);
        for (int i = 0; i < window; ++i) hann[i] = 0.5 - 0.5 * std::cos(step * i);
      };
      return Fixed{.hann = Bytes::Make<double>(window, fill),
                   .window = window,
                   .stride = stride,
                   .length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window))),
                   .squared = options.Flag("magnitude_squared")};
    }
  };

  const Fixed* fixed;
  int64_t channels, frames;

  static StatusOr<Spectrogram> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(node.ExpectRank(0, 2, "audio"));
    const int64_t samples = node.shape(0)[0];
    const int64_t channels = node.shape(0)[1];
    const int64_t frames = samples < fixed.window ? 0 : 1 + (samples - fixed.window) / fixed.stride;
    RETURN_IF_ERROR(node.SetOutputShape(0, {channels, frames, Bins(fixed.length)}));
    node.SetScratch(Bins(fixed.length) * sizeof(Complex) + fixed.length * sizeof(double));
    node.SetWork(TransformWork(channels * frames * fixed.length, fixed.length));
    return Spectrogram{&fixed, channels, frames};
  }

  void Run(const Operands& io) const {
    io.workspace().ParallelRanges(
        channels * frames, 1, [&](int64_t begin, int64_t end, std::byte* scratch) {
          for (int64_t row = begin; row < end; ++row) {
            const int64_t first = row % frames * fixed->stride * channels + row / frames;
            Frame(io.In<float>(0) + first, reinterpret_cast<Complex*>(scratch),
                  io.Out<float>(0) + row * Bins(fixed->length));
          }
        });
  }

  void Frame(const float* audio, Complex* bins, float* out) const {
    const int64_t count = Bins(fixed->length);
    auto* samples = reinterpret_cast<double*>(bins + count);
    const auto* hann = fixed->hann.as<double>();
    for (int64_t i = 0; i < fixed->window; ++i) samples[i] = audio[i * channels] * hann[i];
    std::fill(samples + fixed->window, samples + fixed->length, 0.0);
    TransformReal(samples, fixed->length, bins);
    for (int64_t i = 0; i < count; ++i) {
      const Complex bin = bins[i];
      const auto power = static_cast<float>(bin.real() * bin.real() + bin.imag() * bin.imag());
      out[i] = fixed->squared ? power : std::sqrt(power);
    }
  }
};

}  // namespace

OpRows SpectrumOps() {
  return {
      Op<Rfft2d>("RFFT2D", {kF32, kI32}, {kC64}),
      Op<Spectrogram>("AudioSpectrogram", {kF32}, {kF32}).Custom(),
  };
}

}  // namespace tflserve
