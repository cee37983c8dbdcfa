#include "runtime/kernels/real_fft.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using Terms = std::vector<std::complex<float>>;

Terms Transformed(int64_t length, const RealFft::Frames& frames) {
  Terms terms(frames.count * (length / 2 + 1));
  Bytes::Make<std::byte>(RealFft::ScratchBytes(length), [&](std::byte* scratch) {
    std::fill_n(scratch, RealFft::ScratchBytes(length), std::byte{0xFF});
    RealFft(length).Transform(frames, terms.data(), scratch);
  });
  return terms;
}

std::complex<double> ExactTerm(const float* frame, int64_t samples, int64_t length, int64_t k) {
  const double step = -2 * std::numbers::pi / static_cast<double>(length);
  std::complex<double> sum;
  for (int64_t i = 0; i < samples; ++i) {
    sum += std::polar(1.0, step * static_cast<double>(i * k % length)) * double{frame[i]};
  }
  return sum;
}

void CheckAgainstSums(int64_t length, int64_t count, int64_t samples) {
  const int64_t step = samples + 3;
  const int64_t bins = length / 2 + 1;
  const Array audio = Random(DType::kFloat32, {(count - 1) * step + samples}, 1);
  const auto* first = audio.data.as<float>();
  const Terms terms = Transformed(length, {first, count, step, samples});
  for (int64_t i = 0; i < count * bins; i += length > 64 ? 37 : 1) {
    const std::complex<double> exact =
        ExactTerm(first + i / bins * step, samples, length, i % bins);
    ASSERT_LE(std::abs(std::complex<double>(terms[i]) - exact), 1e-7 * std::abs(exact) + 1e-11)
        << "term " << i << " of " << count << " frames of " << samples << " in " << length;
  }
}

TEST(RealFft, MatchesTheDefiningSums) {
  ForEachTarget([] {
    for (int64_t length = 2; length <= RealFft::kMaxLength; length *= 2) {
      CheckAgainstSums(length, 1, length);
      CheckAgainstSums(length, length > 512 ? 3 : 19, length - length / 3);
    }
  });
}

TEST(RealFft, GivesAFrameTheSameTermsInAnyCompany) {
  constexpr int64_t kLength = 64;
  constexpr int64_t kCount = 11;
  const Array audio = Random(DType::kFloat32, {kCount, kLength}, 1);
  std::vector<float> frames(audio.data.as<float>(), audio.data.as<float>() + kCount * kLength);
  frames[0] = NAN;
  ForEachTarget([&] {
    const Terms together = Transformed(kLength, {frames.data(), kCount, kLength, kLength});
    for (int64_t k = 1; k < kCount; ++k) {
      const Terms alone = Transformed(kLength, {&frames[k * kLength], 1, kLength, kLength});
      EXPECT_TRUE(std::equal(alone.begin(), alone.end(), &together[k * alone.size()])) << k;
    }
  });
}

}  // namespace
}  // namespace tflserve::testing
