// Detection, spectra, random numbers and text features.
#include <cmath>
#include <numeric>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

Array Scalar(double value) { return F32({}, {value}); }

// Four anchors: the first two overlap by 0.82, and the others overlap nothing.
Outcome Detect(const Array& scores, OptionList options, double first_offset = 0) {
  options.insert(options.begin(), {{"num_classes", 2},
                                   {"max_detections", 3},
                                   {"max_classes_per_detection", 1},
                                   {"nms_score_threshold", 0.25},
                                   {"nms_iou_threshold", 0.5},
                                   {"y_scale", 10.0},
                                   {"x_scale", 10.0},
                                   {"h_scale", 5.0},
                                   {"w_scale", 5.0}});
  std::vector<double> offsets(16);
  offsets[0] = first_offset;
  const Array anchors = F32({4, 4}, {1, 1, 2, 2, 1, 1.2, 2, 2, 5, 5, 2, 2, 9, 9, 2, 2});
  return RunOp("TFLite_Detection_PostProcess", {F32({1, 4, 4}, offsets), scores, Const(anchors)},
               options, {kFloat32, kFloat32, kFloat32, kFloat32});
}

TEST(Detection, KeepsTheBestOfOverlappingBoxesAndZeroesTheRowsLeft) {
  const Array scores = F32({1, 4, 3}, {1, .9, .1, 1, .2, .8, 1, .1, .25, 1, .2, .1});
  EXPECT_THAT(Detect(scores, {}, /*first_offset=*/0.5),
              YieldsAll({F32({1, 3, 4}, {.1, 0, 2.1, 2, 4, 4, 6, 6, 0, 0, 0, 0}),
                         F32({1, 3}, {0, 1, 0}), F32({1, 3}, {.9, .25, 0}), F32({1}, {2})},
                        1e-6));
}

TEST(Detection, ByClassLetsClassesOverlap) {
  const Array scores = U8({1, 4, 2}, {9, 1, 7, 8, 1, 3, 4, 1}).Quantized(0.125, 1);
  EXPECT_THAT(Detect(scores, {{"use_regular_nms", 1}}),
              YieldsAll({F32({1, 3, 4}, {0, 0, 2, 2, 0, .2, 2, 2.2, 8, 8, 10, 10}),
                         F32({1, 3}, {0, 1, 0}), F32({1, 3}, {1, .875, .375}), F32({1}, {3})},
                        1e-6));
}

// Sorting all the boxes so far after each class would take hours.
TEST(Detection, ByClassTakesAnyNumberOfClasses) {
  constexpr int kClasses = 300000;
  std::vector<double> scores(kClasses);
  std::iota(scores.begin(), scores.end(), 0);
  const Outcome found = RunOp(
      "TFLite_Detection_PostProcess",
      {F32({1, 1, 4}, {0, 0, 0, 0}), F32({1, 1, kClasses}, scores), F32({1, 4}, {1, 1, 2, 2})},
      {{"num_classes", kClasses},
       {"max_detections", kClasses - 1},
       {"max_classes_per_detection", 1},
       {"use_regular_nms", 1},
       {"nms_iou_threshold", 0.5}},
      {kFloat32, kFloat32, kFloat32, kFloat32});
  const std::vector<double> falling(scores.rbegin(), scores.rend() - 1);
  EXPECT_TRUE(found.value()[1].Numbers() == falling);
}

TEST(Detection, GivesSeveralClassesOfABoxAndIgnoresNan) {
  const Array scores = F32({1, 4, 2}, {.3, .9, NAN, NAN, 0, 0, NAN, .1});
  EXPECT_THAT(Detect(scores, {{"max_detections", 1}, {"max_classes_per_detection", 2}}),
              YieldsAll({F32({1, 2, 4}, {0, 0, 2, 2, 0, 0, 2, 2}), F32({1, 2}, {1, 0}),
                         F32({1, 2}, {.9, .3}), F32({1}, {1})}));
}

TEST(Detection, RefusesWhatDoesNotFit) {
  EXPECT_THAT(Detect(F32({1, 4, 1}, {1, 1, 1, 1}), {}), FailsWith("expected [1,4,2]"));
  EXPECT_THAT(Detect(Random(kFloat32, {1, 4, 2}, 1), {{"nms_iou_threshold", 0.0}}),
              FailsWith("nms_iou_threshold is 0"));
}

// The second overlaps the first by 0.5, and the third has its corners the other way round.
Array Boxes() { return F32({3, 4}, {0, 0, 1, 2, 0, 0, 1, 1, 6, 6, 5, 5}); }

TEST(NonMaxSuppression, LeavesOutOverlapsAndPadsWithZeros) {
  const auto run = [](double most) {
    return RunOp("NON_MAX_SUPPRESSION_V4",
                 {Boxes(), F32({3}, {.8, .9, .3}), I32({}, {most}), Scalar(.5), Scalar(0)}, {},
                 {kInt32, kInt32});
  };
  EXPECT_THAT(run(3), YieldsAll({I32({3}, {1, 2, 0}), I32({}, {2})}));
  EXPECT_THAT(run(0), YieldsAll({I32({0}, {}), I32({}, {0})}));
  EXPECT_THAT(run(-1), FailsWith("-1"));
}

TEST(NonMaxSuppression, SoftLowersScoresAndSoReorders) {
  const auto run = [](double sigma) {
    return RunOp(
        "NON_MAX_SUPPRESSION_V5",
        {Boxes(), F32({3}, {.9, .8, .3}), I32({}, {3}), Scalar(1), Scalar(0), Scalar(sigma)}, {},
        {kInt32, kFloat32, kInt32});
  };
  EXPECT_THAT(
      run(.125),
      YieldsAll({I32({3}, {0, 2, 1}), F32({3}, {.9, .3, .8 * std::exp(-1)}), I32({}, {3})}, 1e-6));
  EXPECT_THAT(run(-1), FailsWith("sigma is -1"));
}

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

const OptionList kSeeds = {{"seed", 7}, {"seed2", 11}};

// The mean of the values raised to a power.
double Moment(const Outcome& outcome, int power) {
  const std::vector<double> values = outcome.value()[0].Numbers();
  double sum = 0;
  for (const double value : values) sum += std::pow(value, power);
  return sum / static_cast<double>(values.size());
}

TEST(Random, HasTheMomentsOfItsDistribution) {
  const Outcome uniform = RunOp("RANDOM_UNIFORM", {I32({2}, {101, 201})}, kSeeds, {kFloat32});
  EXPECT_NEAR(Moment(uniform, 1), 1.0 / 2, 0.01);
  EXPECT_NEAR(Moment(uniform, 2), 1.0 / 3, 0.01);
  const Outcome normal = RunOp("RANDOM_STANDARD_NORMAL", {I32({1}, {20001})}, kSeeds, {kFloat32});
  EXPECT_NEAR(Moment(normal, 1), 0, 0.03);
  EXPECT_NEAR(Moment(normal, 2), 1, 0.03);
  EXPECT_NEAR(Moment(normal, 4), 3, 0.2);
}

TEST(Multinomial, DrawsByProbabilityAndNeverAnImpossibleClass) {
  const Array logits = F32({1, 3}, {100, 100 + std::log(3), -INFINITY});
  const Outcome drawn = RunOp("MULTINOMIAL", {logits, I32({}, {10001})}, kSeeds, {kInt64});
  EXPECT_NEAR(Moment(drawn, 1), 0.75, 0.02);
  EXPECT_EQ(Moment(drawn, 2), Moment(drawn, 1));
  EXPECT_THAT(RunOp("MULTINOMIAL", {F32({1, 0}, {}), I32({}, {1})}, kSeeds, {kInt32}),
              FailsWith("expected some classes"));
}

TEST(Random, SeededStreamGoesOnThroughALoopAndStartsOverWithEachCall) {
  GraphBuilder g;
  SubgraphBuilder condition = g.AddSubgraph();
  const int so_far = condition.Op("SHAPE", {condition.Input(kFloat32)}, {}, {kInt32})[0];
  condition.Output(
      condition.Op("LESS", {so_far, condition.Constant(I32({1}, {12}))}, {}, {kBool})[0]);
  SubgraphBuilder body = g.AddSubgraph();
  const int four = body.Op("RANDOM_UNIFORM", {body.Constant(I32({1}, {4}))}, kSeeds, {kFloat32})[0];
  body.Output(body.Op("CONCATENATION", {body.Input(kFloat32), four}));
  g.Output(g.While({g.Constant(F32({0}, {}))}, condition, body)[0]);

  const Outcome twelve = RunOp("RANDOM_UNIFORM", {I32({1}, {12})}, kSeeds, {kFloat32});
  EXPECT_THAT(g.Run(), Yields(twelve.value()[0]));
  EXPECT_THAT(g.RunRewritten(), Yields(twelve.value()[0]));
}

TEST(RandomBits, GivesThePublishedAnswersAndMovesTheStateOn) {
  const auto run = [](int algorithm, const Shape& state, int64_t count) {
    GraphBuilder g;
    const std::vector<int> outputs = g.Op("STABLEHLO_RNG_BIT_GENERATOR", {g.Input(kUint64)},
                                          {{"algorithm", algorithm}}, {kUint64, kUint32});
    g.tensor(outputs[1]).shape = {count};
    g.tensor(outputs[1]).ranked = true;
    for (const int output : outputs) g.Output(output);
    return g.Run({Numbers(kUint64, state, std::vector<double>(state.Count()))});
  };
  EXPECT_THAT(run(1, {3}, 3),
              YieldsAll({Numbers(kUint64, {3}, {0, 1, 0}),
                         Numbers(kUint32, {3}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c})}));
  EXPECT_THAT(run(2, {2}, 2), YieldsAll({Numbers(kUint64, {2}, {0, 1}),
                                         Numbers(kUint32, {2}, {0x6b200159, 0x99ba4efe})}));
  EXPECT_THAT(run(2, {3}, 2), FailsWith("expected [2]"));
}

Outcome Grams(std::string_view text, int size, int max_skip, int include_shorter) {
  return RunOp(
      "SKIP_GRAM", {Strings({1}, {text})},
      {{"ngram_size", size}, {"max_skip", max_skip}, {"include_shorter", include_shorter}});
}

TEST(SkipGram, ListsGramsWithSkips) {
  EXPECT_THAT(Grams("a b  c\td", 2, 1, 0),
              Yields(Strings({5}, {"a b", "a c", "b c", "b d", "c d"})));
  EXPECT_THAT(Grams("a b c ", 2, 0, 1), Yields(Strings({5}, {"a b", "a", "b c", "b", "c"})));
  EXPECT_THAT(Grams("a", 2, 0, 1), Yields(Strings({0}, {})));
  EXPECT_THAT(Grams("a", 0, 0, 1), FailsWith("the n-gram size is 0"));
}

TEST(SkipGram, DoesNotTryWhatCannotBeCompleted) {
  std::string sentence = "w";
  for (int words = 1; words < 60; ++words) sentence += " w";
  EXPECT_THAT(Grams(sentence, 60, 60, 0), Yields(Strings({1}, {sentence})));
}

TEST(SkipGram, RefusesASentenceOfTooManyWords) {
  std::string sentence = "w";
  for (int words = 0; words < 1 << 20; ++words) sentence += " w";
  EXPECT_THAT(Grams(sentence, 1, 0, 0), FailsWith("more than 1048576 words"));
}

TEST(LshProjection, GivesWhatLiteRtGives) {
  const Array seeds = F32({3, 2}, {0.123, 0.456, -0.321, 1.234, 5.678, -4.321});
  const Array rows = I32({5}, {12345, 54321, 67890, 9876, -12345678});
  EXPECT_THAT(
      RunOp("LSH_PROJECTION", {seeds, rows, F32({5}, {1, 1, 1, 1, 1})}, {{"kind", 2}}, {kInt32}),
      Yields(I32({6}, {0, 0, 0, 1, 0, 0})));
  EXPECT_THAT(RunOp("LSH_PROJECTION", {seeds, rows}, {{"kind", 1}}, {kInt32}),
              Yields(I32({3}, {0, 5, 8})));
  EXPECT_THAT(RunOp("LSH_PROJECTION", {seeds, rows}, {}, {kInt32}), FailsWith("1 (sparse) or 2"));
  EXPECT_THAT(
      RunOp("LSH_PROJECTION", {seeds, I32({kMaxDimension, 0}, {})}, {{"kind", 1}}, {kInt32}),
      FailsWith("expected rows that are not empty"));
}

}  // namespace
}  // namespace tflserve::testing
