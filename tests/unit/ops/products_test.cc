// The products' special forms and errors. kernels/products_test.cc sweeps their sizes and types.
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

OptionList Unit(Padding padding = Padding::kValid) {
  return {{"stride_h", 1}, {"stride_w", 1}, {"padding", padding}};
}

TEST(FullyConnected, FlattensItsInputIntoRows) {
  const Argument weights = Const(F32({2, 3}, {1, 0, 0, 1, 1, 1}));
  EXPECT_THAT(RunOp("FULLY_CONNECTED", {F32({3, 2}, {1, 2, 3, 4, 5, 6}), weights}),
              Yields(F32({2, 2}, {1, 6, 4, 15})));
  EXPECT_THAT(RunOp("FULLY_CONNECTED", {F32({1, 1, 3}, {1, 2, 3}), weights}, {{"keep_dims", 1}}),
              Yields(F32({1, 1, 2}, {1, 6})));
  EXPECT_THAT(RunOp("FULLY_CONNECTED", {F32({0, 3}, {}), weights}), Yields(F32({0, 2}, {})));
  EXPECT_THAT(RunOp("FULLY_CONNECTED", {F32({4}, {1, 2, 3, 4}), weights}),
              FailsWith("the input has shape [4]; expected rows of 3"));
  EXPECT_THAT(RunOp("FULLY_CONNECTED", {F32({3}, {1, 2, 3}), weights, F32({1}, {0})}),
              FailsWith("the bias has shape [1]; expected [2]"));
}

TEST(FullyConnected, WithNoInputsGivesItsBias) {
  EXPECT_THAT(RunOp("FULLY_CONNECTED", {F32({1, 0}, {}), F32({2, 0}, {}), F32({2}, {5, 7})}),
              Yields(F32({1, 2}, {5, 7})));
}

Argument InBlocksOfFour(Array weights, const std::vector<double>& scales) {
  const Shape shape = {1, std::ssize(scales)};
  weights.quantization.block_size = 4;
  weights.quantization.block_scales = std::make_shared<Tensor>(
      Tensor{.type = kFloat16, .shape = shape, .data = Numbers(kFloat16, shape, scales).data});
  return Const(std::move(weights));
}

TEST(FullyConnected, ScalesEachBlockOfItsWeights) {
  const Argument weights =
      InBlocksOfFour(Numbers(kInt4, {1, 8}, {1, 1, 1, 1, -8, 0, 0, 7}), {0.5, 2});
  EXPECT_THAT(RunOp("FULLY_CONNECTED", {F32({1, 8}, {0, 10, 20, 30, 1, 0, 0, 255}), weights}),
              Yields(F32({1, 1}, {0.5 * 60 + 2 * (7 * 255 - 8)})));
}

TEST(FullyConnected, RefusesUnsignedBlocks) {
  const Argument weights = InBlocksOfFour(U8({1, 8}, {1, 2, 3, 4, 5, 6, 7, 8}), {1, 1});
  EXPECT_THAT(RunOp("FULLY_CONNECTED", {Random(kFloat32, {1, 8}, 1), weights}),
              FailsWith("blockwise weights are uint8 [1,8]; expected a signed type"));
}

TEST(FullyConnected, ReadsShuffledWeights) {
  std::vector<double> stored(size_t{4} * 32, 0);  // Zeros, with their top bit flipped.
  stored[16 + 3] = 2;                             // Column 1, input 3.
  stored[64 + 32 + 1] = 5;                        // Column 2, input 17.
  std::vector<double> input(32, 128);
  input[3] = 138;
  input[17] = 125;
  EXPECT_THAT(
      RunOp("FULLY_CONNECTED",
            {U8({1, 32}, input).Quantized(1, 128), Const(U8({4, 32}, stored).Quantized(1, 128))},
            {{"shuffled", 1}}, {{kInt16, 1}}),
      Yields(I16({1, 4}, {0, 20, -15, 0})));
}

TEST(BatchMatmul, GivesPlainIntegerSums) {
  EXPECT_THAT(
      RunOp("BATCH_MATMUL", {I8({1, 2}, {-128, 127}), I8({2, 2}, {-128, 1, 127, 2})}, {}, {kInt32}),
      Yields(I32({1, 2}, {32513, 126})));
  EXPECT_THAT(RunOp("BATCH_MATMUL", {F32({1, 2}, {1, 2}), F32({1, 2}, {1, 2})}),
              FailsWith("expected matrices with equal inner sizes"));
}

TEST(Convolution, ChecksItsShapesAndOptions) {
  const Array image = F32({1, 1, 3, 2}, {1, 2, 3, 4, 5, 6});
  const Argument filter = Const(F32({1, 1, 2, 2}, {1, 0, 0, 10}));
  EXPECT_THAT(RunOp("CONV_2D", {image, filter}, Unit()), Yields(F32({1, 1, 2, 1}, {41, 63})));
  EXPECT_THAT(RunOp("CONV_2D", {F32({0, 1, 3, 2}, {}), filter}, Unit()),
              Yields(F32({0, 1, 2, 1}, {})));
  EXPECT_THAT(RunOp("CONV_2D", {image, filter}), FailsWith("stride 0"));
  EXPECT_THAT(RunOp("CONV_2D", {F32({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6}), filter}, Unit()),
              FailsWith("the input has 3 channels, which do not fit a filter of shape [1,1,2,2]"));
  EXPECT_THAT(RunOp("DEPTHWISE_CONV_2D", {image, filter}, Unit()),
              Yields(F32({1, 1, 2, 2}, {1, 40, 3, 60})));
  EXPECT_THAT(RunOp("CONV_2D", {I8({1, 1, 1, 1}, {1}), Const(I8({1, 1, 1, 1}, {1}))}, Unit()),
              FailsWith("the input is int8 with 0 quantization scales"));
}

TEST(Convolution, FindsItsGroupsWhenItSeesTheInput) {
  GraphBuilder g;
  const int image = g.Input(kFloat32);
  g.Output(g.Op("CONV_2D", {image, g.Constant(F32({2, 1, 1, 1}, {10, 100}))}, Unit()));
  EXPECT_THAT(g.RunRewritten({F32({1, 1, 1, 1}, {1})}), Yields(F32({1, 1, 1, 2}, {10, 100})));
  EXPECT_THAT(g.RunRewritten({F32({1, 1, 1, 2}, {1, 2})}), Yields(F32({1, 1, 1, 2}, {10, 200})));
}

TEST(Convolution, DoesNotInflateALargeFilterWithOneOutput) {
  constexpr int64_t kChannels = 1 << 17;
  GraphBuilder g;
  g.Output(g.Op("CONV_2D",
                {g.Input(kFloat32, {1, 1, 64, kChannels}),
                 g.Constant(Random(kFloat32, {1, 1, 1, kChannels}, 1))},
                Unit()));
  EXPECT_LT(g.Load().value()->weight_bytes(), 65 << 20);
}

TEST(Convolution, CountsThePaddingOfAWideDilationAsWork) {
  const OptionList wide = {{"stride_h", 1}, {"stride_w", 1}, {"dilation_w", 1 << 25}};
  EXPECT_THAT(
      RunOp("DEPTHWISE_CONV_2D",
            {Random(kFloat32, {1 << 17, 1, 1, 1}, 1), Const(F32({1, 1, 2, 1}, {1, 1}))}, wide),
      FailsWith("operations"));
  EXPECT_THAT(RunOp("DEPTHWISE_CONV_2D",
                    {Random(kInt8, {1, 1 << 18, 1, 1}, 1).Quantized(1),
                     Const(I8({1, 1, 2, 1}, {1, 1}).Quantized(1))},
                    wide),
              FailsWith("operations"));
}

TEST(TransposedConvolution, ChecksTheOutputShape) {
  const auto run = [](double width) {
    return RunOp(
        "TRANSPOSE_CONV",
        {I32({4}, {1, 1, width, 1}), Const(F32({1, 1, 2, 1}, {1, 10})), F32({1, 1, 2, 1}, {1, 2})},
        Unit(), {kFloat32});
  };
  EXPECT_THAT(run(3), Yields(F32({1, 1, 3, 1}, {1, 12, 20})));
  EXPECT_THAT(run(9), FailsWith("an output of size 9 goes with an input of size 8, not 2"));
  EXPECT_THAT(run(-1), FailsWith("has a dimension of -1"));
}

TEST(TransposedConvolution, OfMediaPipeWorksOutItsOwnShape) {
  GraphBuilder g;
  g.Output(g.Op("Convolution2DTransposeBias",
                {g.Input(kFloat32, {1, 1, 2, 1}), g.Constant(F32({1, 1, 2, 1}, {1, 10})),
                 g.Constant(F32({1}, {0.5}))}));
  const std::array<int32_t, 3> valid_with_strides = {2, 2, 1};
  g.last_node().custom_options.assign(reinterpret_cast<const char*>(valid_with_strides.data()), 12);
  EXPECT_THAT(g.Run({F32({1, 1, 2, 1}, {1, 2})}),
              Yields(F32({1, 1, 4, 1}, {1.5, 10.5, 2.5, 20.5})));
}

}  // namespace
}  // namespace tflserve::testing
