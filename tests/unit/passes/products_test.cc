#include "tests/unit/passes/pass_test.h"

namespace tflserve::testing {
namespace {

using enum DType;
using Products = PassTest;

int Convolve(SubgraphBuilder& b, int x, const Shape& filter, int stride = 1,
             Padding padding = Padding::kSame, std::string_view op = "CONV_2D") {
  const uint32_t seed = b.subgraph().nodes.size();
  const int bias = Weights(b, {filter[op == "CONV_2D" ? 0 : 3]}, seed + 100);
  return b.Op(op, {x, Weights(b, filter, seed), bias},
              {{"padding", padding},
               {"stride_h", stride},
               {"stride_w", stride},
               {"dilation_h", 1},
               {"dilation_w", 1}});
}

TEST_F(Products, FoldBatchNormAndActivation) {
  int x = g_.Input(kFloat32, {-1, 5, 5, 3});
  for (const bool depthwise : {false, true}) {
    x = depthwise ? Convolve(g_, x, {1, 3, 3, 4}, 1, Padding::kSame, "DEPTHWISE_CONV_2D")
                  : Convolve(g_, x, {4, 3, 3, 3});
    x = g_.Op("MUL", {Weights(g_, {1, 1, 1, 4}, 1), g_.Op("SUB", {x, Weights(g_, {4}, 2)})});
    x = g_.Op("RELU6", {g_.Op("ADD", {x, Real(g_, 0.5)})});
  }
  g_.Output(x);
  EXPECT_THAT(Simplify(), ElementsAre("CONV_2D", "DEPTHWISE_CONV_2D"));
  ExpectSameAnswers({Random(kFloat32, {2, 5, 5, 3}, 1)});
}

TEST_F(Products, FoldABiasPastAResidualButNothingThatOthersRead) {
  const int x = g_.Input(kFloat32, {2, 4});
  const auto dense = [&](uint32_t seed) {
    return g_.Op("FULLY_CONNECTED", {x, Weights(g_, {4, 4}, seed), kAbsent});
  };
  g_.Output(g_.Op("ADD", {g_.Op("ADD", {x, dense(1)}), Weights(g_, {4}, 2)},
                  {{"activation", Activation::kRelu}}));
  const int shared = dense(3);
  g_.Output(shared);
  g_.Output(g_.Op("RELU", {shared}));
  g_.Output(g_.Op("MUL", {dense(4), Weights(g_, {2, 1}, 5)}));  // By row, not by channel.
  EXPECT_THAT(Simplify(), ElementsAre("FULLY_CONNECTED", "ADD", "FULLY_CONNECTED", "RELU",
                                      "FULLY_CONNECTED", "MUL"));
  ExpectSameAnswers({Random(kFloat32, {2, 4}, 1)});
}

TEST_F(Products, BatchMatmulsAbsorbTransposesAndPackConstants) {
  const int x = g_.Input(kFloat32, {2, -1, 4});
  const int y = g_.Op("BATCH_MATMUL", {x, Weights(g_, {4, 3}, 1)});
  const int z = g_.Op("BATCH_MATMUL", {x, Weights(g_, {1, 3, 4}, 2)}, {{"adj_y", 1}});
  g_.Output(g_.Op("BATCH_MATMUL", {y, g_.Op("TRANSPOSE", {z, Ints(g_, {0, 2, 1})})}));
  EXPECT_THAT(Simplify(), ElementsAre("FULLY_CONNECTED", "FULLY_CONNECTED", "BATCH_MATMUL"));
  ExpectSameAnswers({Random(kFloat32, {2, 5, 4}, 1)});
}

TEST_F(Products, AConstantMatrixTimesAColumnBecomesWeights) {
  const int matrix = g_.Constant(F32({3, 2}, {1, 2, 3, 4, 5, 6}));
  g_.Output(g_.Op("BATCH_MATMUL", {matrix, g_.Input(kFloat32, {2, 1})}));
  g_.Output(g_.Op("FULLY_CONNECTED", {matrix, g_.Input(kFloat32, {1, 2}), kAbsent}));
  EXPECT_THAT(Simplify(),
              ElementsAre("RESHAPE", "FULLY_CONNECTED", "RESHAPE", "FULLY_CONNECTED", "RESHAPE"));
  EXPECT_THAT(g_.RunRewritten({F32({2, 1}, {1, 10}), F32({1, 2}, {10, 1})}),
              YieldsAll({F32({3, 1}, {21, 43, 65}), F32({3, 1}, {12, 34, 56})}));
}

TEST_F(Products, SiblingsOfOneRowBecomeOne) {
  const int x = g_.Input(kFloat32, {1, 4});
  g_.Output(g_.Op("FULLY_CONNECTED", {x, Weights(g_, {3, 4}, 1), kAbsent}));
  g_.Output(g_.Op("FULLY_CONNECTED", {x, Weights(g_, {5, 4}, 2), Weights(g_, {5}, 3)}));
  EXPECT_THAT(Rewrite(), ElementsAre(::testing::_, "SPLIT_V"));
  ExpectSameAnswers({Random(kFloat32, {1, 4}, 1)});
}

TEST_F(Products, SpaceToBatchBecomesDilation) {
  const int x = g_.Input(kFloat32, {1, 7, 8, 2});
  const int block = Ints(g_, {2, 3});
  const auto dilated = [&](const std::vector<double>& pads, const std::vector<double>& crops) {
    const int spread = g_.Op("SPACE_TO_BATCH_ND", {x, block, g_.Constant(I32({2, 2}, pads))});
    return g_.Op("BATCH_TO_SPACE_ND", {Convolve(g_, spread, {3, 3, 3, 2}, 1, Padding::kValid),
                                       block, g_.Constant(I32({2, 2}, crops))});
  };
  g_.Output(dilated({2, 3, 3, 4}, {0, 1, 0, 1}));
  g_.Output(dilated({1, 0, 0, 1}, {0, 0, 0, 1}));
  EXPECT_THAT(Simplify(), ElementsAre("CONV_2D", "PAD", "CONV_2D"));
  ExpectSameAnswers({Random(kFloat32, {1, 7, 8, 2}, 1)});
}

TEST_F(Products, AStrideMovesUpThroughAResidualBlock) {
  const int x = g_.Input(kFloat32, {1, -1, -1, 4});
  const int branch = Convolve(g_, g_.Op("TANH", {Convolve(g_, x, {2, 3, 2, 4})}), {4, 1, 1, 2});
  const int sum = g_.Op("ADD", {x, branch});
  g_.Output(Convolve(g_, sum, {3, 1, 1, 4}, 2));
  g_.Output(Convolve(g_, sum, {5, 1, 1, 4}, 2, Padding::kValid));

  EXPECT_THAT(Simplify(), UnorderedElementsAre("PAD", "CONV_2D", "TANH", "CONV_2D", "STRIDED_SLICE",
                                               "ADD", "CONV_2D", "CONV_2D"));
  EXPECT_EQ(First("CONV_2D").options.Int("stride_h"), 2);
  for (const int64_t size : {1, 6, 7}) {
    ExpectSameAnswers({Random(kFloat32, {1, size, size + 1, 4}, 1)});
  }
}

TEST_F(Products, APooledPixelIsProjectedBeforeItIsSpread) {
  const int x = g_.Input(kFloat32, {2, 5, 6, 3});
  const int pixel = g_.Input(kFloat32, {2, 1, 1, 4});
  const int plane = g_.Op("RESIZE_BILINEAR", {pixel, Ints(g_, {5, 6})});
  const int joined = g_.Op("CONCATENATION", {x, plane, g_.Op("TANH", {x})}, {{"axis", 3}});
  g_.Output(g_.Op("RELU", {Convolve(g_, joined, {7, 1, 1, 10})}));

  EXPECT_THAT(Simplify(),
              ElementsAre("TANH", "CONV_2D", "RESIZE_BILINEAR", "CONCATENATION", "CONV_2D", "ADD"));
  ExpectSameAnswers({Random(kFloat32, {2, 5, 6, 3}, 1), Random(kFloat32, {2, 1, 1, 4}, 2)});
}

TEST_F(Products, APooledPixelStaysWhereTheFilterSeesPadding) {
  const int plane = g_.Op("RESIZE_BILINEAR", {g_.Input(kFloat32, {1, 1, 1, 4}), Ints(g_, {5, 6})});
  const int joined =
      g_.Op("CONCATENATION", {plane, g_.Input(kFloat32, {1, 5, 6, 3})}, {{"axis", 3}});
  g_.Output(Convolve(g_, joined, {2, 3, 3, 7}));
  EXPECT_THAT(Simplify(), ElementsAre("RESIZE_BILINEAR", "CONCATENATION", "CONV_2D"));
}

}  // namespace
}  // namespace tflserve::testing
