// Spectra, and the operators that quantization tools add.
#include <numeric>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

Outcome Rfft(const Array& input, double height, double width) {
  return RunOp("RFFT2D", {input, I32({2}, {height, width})}, {}, {kComplex64});
}

TEST(Rfft2d, PadsAndCutsToTheLengths) {
  const Array input = F32({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(Rfft(input, 2, 4),
              Yields(Numbers(kComplex64, {2, 3}, {21, 0, -4, -7, 7, 0, -9, 0, 0, 3, -3, 0}), 1e-6));
  EXPECT_THAT(Rfft(input, 1, 2), Yields(Numbers(kComplex64, {1, 2}, {3, 0, -1, 0})));
  EXPECT_THAT(Rfft(input, 2, 1), Yields(Numbers(kComplex64, {2, 1}, {5, 0, -3, 0})));
  EXPECT_THAT(Rfft(F32({0, 0}, {}), 1, 1), Yields(Numbers(kComplex64, {1, 1}, {0, 0})));
  EXPECT_THAT(Rfft(input, 2, 3), FailsWith("expected powers of two"));
}

TEST(Rfft2d, TakesTheFirstRowOfEachPlaneAsAFrame) {
  const Array input = F32({2, 2, 3}, {1, 2, 3, 9, 9, 9, 4, 5, 6, 9, 9, 9});
  EXPECT_THAT(
      Rfft(input, 1, 4),
      Yields(Numbers(kComplex64, {2, 1, 3}, {6, 0, -2, -2, 2, 0, 15, 0, -2, -5, 5, 0}), 1e-6));
  EXPECT_THAT(Rfft(F32({1, 0}, {}), 1, 2), Yields(Numbers(kComplex64, {1, 2}, {0, 0, 0, 0})));
}

TEST(AudioSpectrogram, WindowsEachChannel) {
  const auto run = [](const Array& audio, int squared) {
    return RunOp("AudioSpectrogram", {audio},
                 {{"window_size", 4}, {"stride", 1}, {"magnitude_squared", squared}});
  };
  // The window is 0, 0.5, 1, 0.5.
  const Array audio = F32({5, 2}, {1, 0, 1, 0, 1, 3, 1, 0, 1, 0});
  EXPECT_THAT(run(audio, 0),
              Yields(F32({2, 2, 3}, {2, 1, 0, 2, 1, 0, 3, 3, 3, 1.5, 1.5, 1.5}), 1e-6));
  EXPECT_THAT(run(F32({4, 1}, {1, 1, 1, 1}), 1), Yields(F32({1, 1, 3}, {4, 1, 0}), 1e-6));
  EXPECT_THAT(run(F32({3, 1}, {1, 1, 1}), 1), Yields(F32({1, 0, 3}, {})));
}

TEST(Mfcc, GivesWhatLiteRtGives) {
  std::vector<double> power(513);
  std::iota(power.begin(), power.end(), 1);
  const auto run = [&](double rate) {
    return RunOp("Mfcc", {F32({1, 1, 513}, power), I32({}, {rate})},
                 {{"lower_frequency_limit", 20},
                  {"upper_frequency_limit", 4000},
                  {"filterbank_channel_count", 40},
                  {"dct_coefficient_count", 3}});
  };
  EXPECT_THAT(run(22050), Yields(F32({1, 1, 3}, {29.1397, -6.41569, -0.619030}), 1e-4));
  EXPECT_THAT(run(4000), Yields(F32({1, 1, 3}, {0, 0, 0})));
  EXPECT_THAT(run(0), FailsWith("the sample rate is 0"));
}

TEST(NumericVerify, GivesTheErrorOrFailsOnIt) {
  const auto run = [](int strict) {
    return RunOp("NumericVerify", {I8({2}, {3, 5}).Quantized(0.5, 1), F32({2}, {1.25, 1})},
                 {{"tolerance", 1.0}, {"log_if_failed", strict}}, {kFloat32});
  };
  EXPECT_THAT(run(0), Yields(F32({2}, {-.25, 1})));
  EXPECT_THAT(run(1), FailsWith("element 1 is further from its reference than the 0.5 allowed"));
}

TEST(HadamardRotation, TransformsEachRun) {
  const Array input = F32({1, 8}, {1, 1, 1, 1, 1, 2, 3, 4});
  EXPECT_THAT(RunOp("aeq.hadamard_rotation", {input}, {{"hadamard_size", 4}}),
              Yields(F32({1, 8}, {2, 0, 0, 0, 5, -1, -2, 0})));
  EXPECT_THAT(RunOp("aeq.hadamard_rotation", {input}, {{"hadamard_size", 16}}),
              FailsWith("a last dimension that 16 divides"));
}

}  // namespace
}  // namespace tflserve::testing
