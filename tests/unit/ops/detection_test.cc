// Detection and non-maximum suppression.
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

}  // namespace
}  // namespace tflserve::testing
