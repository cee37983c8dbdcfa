#include <random>
#include <string>
#include <vector>

#include "tests/unit/passes/pass_test.h"

namespace tflserve::testing {
namespace {

using enum DType;

class MathFusions : public PassTest {
 protected:
  int Input(const Shape& shape, const Typed& type = kFloat32) {
    Shape actual = shape;
    if (actual.rank() > 0 && actual[0] < 0) actual[0] = 5;
    inputs_.push_back(Random(type.type, actual, inputs_.size() + 1));
    return g_.Input(type, shape);
  }
  int Number(double value) { return g_.Constant(F32({}, {value})); }
  int Weights(const Shape& shape, uint32_t seed) {
    return g_.Constant(Random(kFloat32, shape, seed));
  }
  int Op(std::string_view op, int a) { return g_.Op(op, {a}); }
  int Add(int a, int b) { return g_.Op("ADD", {a, b}); }
  int Sub(int a, int b) { return g_.Op("SUB", {a, b}); }
  int Mul(int a, int b) { return g_.Op("MUL", {a, b}); }
  int Reduce(std::string_view op, int x, const std::vector<double>& axes, bool keep_dims = true) {
    return g_.Op(op, {x, g_.Constant(I32({std::ssize(axes)}, axes))}, {{"keep_dims", keep_dims}});
  }
  int Mean(int x) { return Reduce("MEAN", x, {-1}); }

  // The operators that the passes leave, once it is checked that the answers stay.
  std::vector<std::string> Fused(const std::vector<int>& outputs, double tolerance = 1e-5) {
    for (const int t : outputs) g_.Output(t);
    ExpectSameAnswers(inputs_, tolerance);
    return Rewrite();
  }

  std::vector<Array> inputs_;
};

TEST_F(MathFusions, ChainsARecurrentCell) {
  const int before = Input({1, 40});
  const std::vector<int> gates = g_.Op("SPLIT", {g_.Constant(I32({}, {1})), Input({1, 120})},
                                       {{"count", 3}}, {kFloat32, kFloat32, kFloat32});
  const int keep = Op("LOGISTIC", gates[0]);
  const int state = Add(Mul(keep, before), Mul(Sub(Number(1), keep), Op("TANH", gates[1])));
  EXPECT_THAT(Fused({state, Mul(Op("LOGISTIC", gates[2]), Op("TANH", state))}),
              ElementsAre("SPLIT", "ELEMENTWISE_CHAIN"));
}

TEST_F(MathFusions, ChainsOverManyBlocksWithBroadcasting) {
  const int x = Op("EXP", Input({-1, 700, 3}));
  const int scaled = Mul(Sub(x, Weights({3}, 1)), Input({700, 1}));
  EXPECT_THAT(Fused({g_.Op("MAXIMUM", {scaled, x})}), ElementsAre("ELEMENTWISE_CHAIN"));
}

TEST_F(MathFusions, LeavesSmallerResultsOutOfAChain) {
  const int per_row = Op("EXP", Input({8, 1}));
  EXPECT_THAT(Fused({Op("TANH", Mul(per_row, Input({8, 9})))}),
              ElementsAre("EXP", "ELEMENTWISE_CHAIN"));
}

TEST_F(MathFusions, EndsAChainWhereAnotherOperatorNeedsIt) {
  const int x = Op("EXP", Op("SIN", Input({4, 4})));
  const int y = g_.Op("SOFTMAX", {x}, {{"beta", 1.0}});
  EXPECT_THAT(Fused({Op("TANH", Add(x, y))}),
              ElementsAre("ELEMENTWISE_CHAIN", "SOFTMAX", "ELEMENTWISE_CHAIN"));
}

TEST_F(MathFusions, KeepsTheAnswersOfRandomElementwiseGraphs) {
  const Shape shapes[] = {{3, 50, 9}, {3, 50, 9}, {9}, {50, 1}, {3, 1, 9}, {}};
  const char* const ops[] = {"TANH", "NEG", "COS", "ADD", "SUB", "MAXIMUM", "MINIMUM", "MUL"};
  std::mt19937 random(1);
  std::vector<int> outputs;
  for (int graph = 0; graph < 12; ++graph) {
    std::vector<int> tensors;
    for (const Shape& shape : shapes) tensors.push_back(Input(shape));
    const auto recent = [&] { return tensors[tensors.size() - 1 - random() % 6]; };
    for (int node = 0; node < 5 * graph; ++node) {
      const size_t op = random() % std::size(ops);
      const int a = recent();
      tensors.push_back(op < 3 ? Op(ops[op], a) : g_.Op(ops[op], {Op("TANH", a), recent()}));
      if (random() % 8 == 0) outputs.push_back(tensors.back());
    }
    outputs.push_back(tensors.back());
  }
  EXPECT_THAT(Fused(outputs), Contains("ELEMENTWISE_CHAIN"));
}

TEST_F(MathFusions, FindsLayerNormAsWrittenByHand) {
  const int x = Input({-1, 24});
  const int deviations = Sub(x, Mean(x));
  const int root = Op("SQRT", Add(Mean(Op("SQUARE", deviations)), Number(1e-5)));
  const int scaled = g_.Op("DIV", {Mul(Weights({24}, 1), deviations), root});
  EXPECT_THAT(Fused({Add(scaled, Weights({24}, 2))}), ElementsAre("LAYER_NORM"));
}

TEST_F(MathFusions, FindsLayerNormAsKerasSpellsIt) {
  const int x = Input({2, 3, 24});
  const int mean = Mean(x);
  const int variance = Mean(g_.Op("SQUARED_DIFFERENCE", {x, mean}));
  const int factor = Mul(Op("RSQRT", Add(variance, Number(1e-3))), Weights({24}, 1));
  const int with_bias = Add(Mul(x, factor), Sub(Weights({24}, 2), Mul(mean, factor)));
  EXPECT_THAT(Fused({with_bias}), ElementsAre("LAYER_NORM"));
}

TEST_F(MathFusions, FindsLayerNormFromMomentsOverTwoAxes) {
  const int x = Input({3, 4, 5});
  const int mean = Reduce("MEAN", x, {1, 2});
  const int variance =
      g_.Op("MAXIMUM", {Sub(Reduce("MEAN", Mul(x, x), {1, 2}), Mul(mean, mean)), Number(0)});
  const int factor = Op("RSQRT", Add(variance, Number(1e-6)));
  EXPECT_THAT(Fused({Add(Mul(x, factor), Mul(Op("NEG", mean), factor))}),
              ElementsAre("LAYER_NORM"));
}

TEST_F(MathFusions, FindsRmsNormAsPyTorchSpellsIt) {
  const int x = Input({1, 6, 20});
  const int mean = g_.Op("DIV", {Reduce("SUM", Mul(x, x), {2}, /*keep_dims=*/false), Number(20)});
  const int column = g_.Op("RESHAPE", {Add(mean, Number(1e-6)), g_.Constant(I32({3}, {1, 6, 1}))});
  EXPECT_THAT(Fused({Mul(Mul(x, Op("RSQRT", column)), Weights({1, 1, 20}, 1))}),
              ElementsAre("LAYER_NORM"));
}

TEST_F(MathFusions, FindsANormThatKeepsTheMean) {
  const int x = Input({6, 20});
  const int variance = Mean(g_.Op("SQUARED_DIFFERENCE", {x, Mean(x)}));
  EXPECT_THAT(Fused({Mul(Mul(x, Op("RSQRT", variance)), Weights({20}, 1))}),
              ElementsAre("LAYER_NORM"));
}

TEST_F(MathFusions, FindsLayerNormSpelledAsBatchNorm) {
  const int x = g_.Op("TRANSPOSE", {Input({1, 7, 20, 1}), g_.Constant(I32({4}, {0, 2, 3, 1}))});
  const int mean = Reduce("MEAN", x, {0, 1, 2}, /*keep_dims=*/false);
  const int variance =
      Reduce("MEAN", g_.Op("SQUARED_DIFFERENCE", {x, mean}), {0, 1, 2}, /*keep_dims=*/false);
  const int factor = Op("RSQRT", Add(variance, Number(1e-3)));
  const int normalized = Add(Mul(x, factor), Sub(Number(0), Mul(mean, factor)));
  EXPECT_THAT(Fused({g_.Op("TRANSPOSE", {normalized, g_.Constant(I32({4}, {0, 3, 1, 2}))})}),
              ElementsAre("LAYER_NORM"));
}

TEST_F(MathFusions, LeavesNormsThatAreNotOfRows) {
  const int x = Input({6, 6});
  const int down_columns = Mul(x, Op("RSQRT", Reduce("MEAN", Mul(x, x), {0})));
  const int crossed = Mul(x, Op("RSQRT", Reduce("MEAN", Mul(x, x), {1}, /*keep_dims=*/false)));
  EXPECT_THAT(Fused({down_columns, crossed}), Not(Contains("LAYER_NORM")));
}

TEST_F(MathFusions, FindsSoftmax) {
  const int x = Input({-1, 3, 20});
  const int terms = Op("EXP", Sub(x, Reduce("REDUCE_MAX", x, {-1})));
  EXPECT_THAT(Fused({g_.Op("DIV", {terms, Reduce("SUM", terms, {2})})}), ElementsAre("SOFTMAX"));
}

TEST_F(MathFusions, FindsSwishAndHardSwish) {
  const int x = Input({50});
  const int gate = g_.Op("ADD", {x, Number(3)}, {{"activation", Activation::kRelu6}});
  EXPECT_THAT(Fused({Mul(Op("LOGISTIC", x), x), Mul(Mul(x, gate), Number(1 / 6.0))}),
              ElementsAre("SWISH", "HARD_SWISH"));
}

TEST_F(MathFusions, FindsGeluByTanh) {
  const int x = Input({50});
  const int cubic = Add(x, Mul(g_.Op("POW", {x, Number(3)}), Number(0.044715)));
  const int gate = Add(Op("TANH", Mul(cubic, Number(0.7978845608))), Number(1));
  EXPECT_THAT(Fused({Mul(Mul(x, Number(0.5)), gate)}, 1e-6), ElementsAre("GELU"));
}

TEST_F(MathFusions, FindsGeluByAnApproximationOfErf) {
  // Abramowitz and Stegun's formula 7.1.26.
  const int x = Input({50});
  const int z = Mul(x, Number(0.70710678));
  const int t = g_.Op("DIV", {Number(1), Add(Mul(Op("ABS", z), Number(0.3275911)), Number(1))});
  int series = Mul(t, Number(1.061405429));
  for (const double c : {-1.453152027, 1.421413741, -0.284496736, 0.254829592}) {
    series = Mul(Add(series, Number(c)), t);
  }
  const int erf = Mul(Op("SIGN", z), Sub(Number(1), Mul(series, Op("EXP", Op("NEG", Mul(z, z))))));
  EXPECT_THAT(Fused({Mul(Mul(x, Add(erf, Number(1))), Number(0.5))}, 1e-6), ElementsAre("GELU"));
}

TEST_F(MathFusions, LeavesFunctionsThatOnlyLookAlike) {
  const int x = Input({50});
  const int steeper = Mul(x, Op("LOGISTIC", Mul(x, Number(1.0001))));
  const int capped = Mul(g_.Op("MINIMUM", {x, Number(900)}), Op("LOGISTIC", x));
  EXPECT_THAT(Fused({steeper, capped}), ElementsAre("ELEMENTWISE_CHAIN", "ELEMENTWISE_CHAIN"));
}

TEST_F(MathFusions, FindsSwishByAnExponentialAndHardSwishByTwoBounds) {
  const int x = Input({50});
  const int swish = g_.Op("DIV", {x, Add(Op("EXP", Op("NEG", x)), Number(1))});
  const int gate = g_.Op("MINIMUM", {Op("RELU", Add(x, Number(3))), Number(6)});
  EXPECT_THAT(Fused({swish, Mul(x, g_.Op("DIV", {gate, Number(6)}))}),
              ElementsAre("SWISH", "HARD_SWISH"));
}

TEST_F(MathFusions, FindsGeluByAFractionForErf) {
  const int x = Input({50});
  const int z =
      g_.Op("MINIMUM", {g_.Op("MAXIMUM", {Mul(x, Number(0.70710678)), Number(-4)}), Number(4)});
  const int square = Mul(z, z);
  const auto series = [&](const std::vector<double>& coefficients) {
    int sum = Number(0);
    for (const double c : coefficients) sum = Add(Mul(sum, square), Number(c));
    return sum;
  };
  const int above = series({-2.72614226e-10, 2.77068142e-8, -2.10102402e-6, -5.69250639e-5,
                            -7.34990630e-4, -2.95459981e-3, -1.60960333e-2});
  const int below =
      series({-1.45660718e-5, -2.13374055e-4, -1.68282697e-3, -7.37332917e-3, -1.42647391e-2});
  const int erf = g_.Op("DIV", {Mul(z, above), below});
  EXPECT_THAT(Fused({Mul(Mul(x, Number(0.5)), Add(erf, Number(1)))}, 1e-6), ElementsAre("GELU"));
}

TEST_F(MathFusions, KeepsWhatDiffersFromSwishOnlyInANarrowPeakOrFarOut) {
  const int x = g_.Input(kFloat32, {1});
  const int gate = Op("LOGISTIC", x);
  const auto swish_plus = [&](int term) { return Mul(x, Add(gate, term)); };
  const int distance = Mul(Sub(x, Number(1.005)), Number(1000));
  g_.Output(swish_plus(Op("RELU", Sub(Number(1), Op("ABS", distance)))));
  g_.Output(swish_plus(Op("EXP", Op("NEG", Op("SQUARE", distance)))));
  g_.Output(swish_plus(Mul(x, Number(1e-20))));
  ExpectSameAnswers({F32({1}, {1.005})}, 1e-6);
  ExpectSameAnswers({F32({1}, {1e20})}, 1e14);
}

TEST_F(MathFusions, TabulatesFunctionsOfAByte) {
  const int x = Input({1000}, {kInt8, 0.05, 3});
  const int gate = g_.Op("LOGISTIC", {x}, {}, {{kInt8, 1 / 256.0, -128}})[0];
  const int swish = g_.Op("MUL", {x, gate}, {}, {{kInt8, 0.03, -100}})[0];
  const int real = Op("SIN", g_.Op("DEQUANTIZE", {swish}, {}, {kFloat32})[0]);
  EXPECT_THAT(Fused(g_.Op("QUANTIZE", {real}, {}, {{kUint8, 0.01, 128}}), 0),
              ElementsAre("BYTE_TABLE"));
}

TEST_F(MathFusions, MakesNoTableThatWouldHideAnError) {
  const int x = g_.Input({kInt8, 1}, {1});
  g_.Output(g_.Op("DIV", {g_.Constant(I8({}, {6}).Quantized(1)), x}));
  EXPECT_THAT(g_.RunRewritten({I8({1}, {2})}), Yields(I8({1}, {3})));
  EXPECT_THAT(g_.RunRewritten({I8({1}, {0})}), FailsWith("division by zero"));
}

}  // namespace
}  // namespace tflserve::testing
