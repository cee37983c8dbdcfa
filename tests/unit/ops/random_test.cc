// Random numbers.
#include <cmath>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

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

}  // namespace
}  // namespace tflserve::testing
