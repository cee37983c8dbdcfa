// Mfcc turns frames of a power spectrum into mel-frequency cepstral coefficients: triangular
// filters on the magnitudes, a logarithm, and a cosine transform.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "runtime/format/flex_options.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/op.h"
#include "runtime/ops/weight_store.h"
#include "runtime/ops/work.h"

namespace tflserve {
namespace {

double Mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

// The filters' peaks are evenly spaced in mel. With the two ends of the range counted as peaks too,
// each bin lies between two of them, and its magnitude is shared between those.
struct Share {
  int64_t lower_peak;
  double to_lower;
};

struct Mfcc {
  struct Fixed {
    double low_hertz, high_hertz;
    int64_t filters, coefficients;
    Bytes cosines;  // Doubles: [filters, coefficients].

    static StatusOr<Fixed> Create(NodeSetup& node);
  };

  const Fixed* fixed;
  int64_t frames, bins;

  static StatusOr<Mfcc> Prepare(NodeShapes& node, const Fixed& fixed) {
    RETURN_IF_ERROR(node.ExpectRank(0, 3, "spectrogram"));
    const Shape& in = node.shape(0);
    if (in[2] < 2) return Invalid("the spectrogram has {} bins; expected 2 or more", in[2]);
    RETURN_IF_ERROR(ExpectOneElement(node, 1, "sample rate"));
    RETURN_IF_ERROR(node.SetOutputShape(0, in.With(2, fixed.coefficients)));
    const Mfcc op{&fixed, in.Count(0, 2), in[2]};
    node.SetScratch(op.bins * sizeof(Share) +
                    (fixed.filters + 2 + fixed.coefficients) * sizeof(double));
    node.SetWork(
        ScalarWork(SaturatingMul(op.frames, op.bins + fixed.filters * fixed.coefficients)));
    return op;
  }

  Status Run(const Operands& io) const {
    const int32_t rate = *io.In<int32_t>(1);
    if (rate <= 0) return Invalid("the sample rate is {}; expected 1 or more", rate);
    const double hertz_per_bin = 0.5 * rate / static_cast<double>(bins - 1);
    // As in LiteRT, filters that reach beyond the spectrum give zeros.
    if (fixed->high_hertz / hertz_per_bin >= static_cast<double>(bins)) {
      std::fill_n(io.Out<float>(0), frames * fixed->coefficients, 0.0F);
      return OkStatus();
    }
    const auto end = static_cast<int64_t>(fixed->high_hertz / hertz_per_bin) + 1;
    const auto first = std::min(static_cast<int64_t>(1.5 + fixed->low_hertz / hertz_per_bin), end);
    auto* shares = io.Scratch<Share>();
    for (int64_t bin = first; bin < end; ++bin) {
      shares[bin - first] = ShareOf(static_cast<double>(bin) * hertz_per_bin);
    }
    for (int64_t frame = 0; frame < frames; ++frame) {
      Frame(io.In<float>(0) + frame * bins + first, {shares, shares + (end - first)},
            reinterpret_cast<double*>(shares + bins),
            io.Out<float>(0) + frame * fixed->coefficients);
    }
    return OkStatus();
  }

  Share ShareOf(double hertz) const {
    const auto filters = static_cast<double>(fixed->filters);
    const double low = Mel(fixed->low_hertz);
    const double place = (Mel(hertz) - low) / (Mel(fixed->high_hertz) - low) * (filters + 1);
    const double lower = std::clamp(std::floor(place), 0.0, filters);
    return {static_cast<int64_t>(lower), lower + 1 - place};
  }

  void Frame(const float* power, std::span<const Share> shares, double* peaks, float* out) const {
    constexpr double kLeastEnergy = 1e-12;
    const int64_t count = fixed->coefficients;
    double* sums = peaks + fixed->filters + 2;
    std::fill(peaks, sums + count, 0.0);
    for (const Share& share : shares) {
      const double magnitude = std::sqrt(*power++);
      peaks[share.lower_peak] += magnitude * share.to_lower;
      peaks[share.lower_peak + 1] += magnitude - magnitude * share.to_lower;
    }
    const auto* cosine = fixed->cosines.as<double>();
    for (int64_t peak = 1; peak <= fixed->filters; ++peak) {
      const double level = std::log(std::max(peaks[peak], kLeastEnergy));
      for (int64_t k = 0; k < count; ++k) sums[k] += level * *cosine++;
    }
    for (int64_t k = 0; k < count; ++k) out[k] = static_cast<float>(sums[k]);
  }
};

StatusOr<Mfcc::Fixed> Mfcc::Fixed::Create(NodeSetup& node) {
  ASSIGN_OR_RETURN(const Options options, ParseFlexOptions(node.custom_options()));
  const int64_t low = options.Int("lower_frequency_limit");
  const int64_t high = options.Int("upper_frequency_limit");
  if (low < 0 || high <= low || high > INT32_MAX) {
    return Invalid("the frequency limits are {} and {}; expected a rising pair from 0 up", low,
                   high);
  }
  const int64_t filters = options.Int("filterbank_channel_count");
  const int64_t coefficients = options.Int("dct_coefficient_count");
  if (coefficients < 1 || coefficients > filters) {
    return Invalid("dct_coefficient_count is {}; expected 1 to filterbank_channel_count, {}",
                   coefficients, filters);
  }
  RETURN_IF_ERROR(node.weights().Reserve(SaturatingMul(filters, coefficients) * sizeof(double)));
  const auto fill = [&](double* cosine) {
    const auto n = static_cast<double>(filters);
    for (int64_t filter = 0; filter < filters; ++filter) {
      const double angle = std::numbers::pi / n * (static_cast<double>(filter) + 0.5);
      for (int k = 0; k < coefficients; ++k) *cosine++ = std::sqrt(2 / n) * std::cos(k * angle);
    }
  };
  return Fixed{static_cast<double>(low), static_cast<double>(high), filters, coefficients,
               Bytes::Make<double>(filters * coefficients, fill)};
}

}  // namespace

OpRows MfccOps() { return {Op<Mfcc>("Mfcc", {kF32, kI32}, {kF32}).Custom()}; }

}  // namespace tflserve
