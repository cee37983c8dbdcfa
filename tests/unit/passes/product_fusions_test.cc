#include "runtime/passes/passes.h"
#include "tests/unit/support/shared_run.h"

namespace tflserve::testing {
namespace {

using enum DType;
using ::testing::ElementsAre;

class ProductFusions : public ::testing::Test {
 protected:
  int Input(const Shape& shape, const Typed& type = kFloat32) {
    inputs_.push_back(Random(type.type, shape[0] < 0 ? shape.With(0, 1) : shape, inputs_.size()));
    return g_.Input(type, shape);
  }

  int Weights(DType type, const Shape& shape) {
    const Array values = Random(type, shape, ++seed_);
    return g_.Constant(type == kFloat32 ? values
                                        : values.Quantized(0.002F, type == kUint8 ? 130 : 0));
  }

  int Convolve(std::string_view op, int x, const Shape& filter, int stride = 1,
               Padding padding = Padding::kSame) {
    return g_.Op(op, {x, Weights(g_.tensor(x).type, filter)},
                 {{"stride_h", stride}, {"stride_w", stride}, {"padding", padding}});
  }

  // The operators that the passes leave, once it is checked that the answers stay, and that they
  // are the same to the bit when several threads share the work.
  std::vector<std::string> Fused(int output, double tolerance) {
    g_.Output(output);
    const Outcome plain = g_.Run(inputs_);
    if (!plain.ok()) return {plain.status().ToString()};
    const Outcome alone = g_.RunRewritten(inputs_);
    EXPECT_THAT(alone, YieldsAll(*plain, tolerance));
    EXPECT_THAT(RunShared(g_.Load().value(), inputs_, 3), YieldsAll(alone.value()));
    Graph graph = g_.Parse().value();
    EXPECT_EQ(RunPasses(graph, {.validate = true}), OkStatus());
    std::vector<std::string> ops;
    for (const Node& node : graph.subgraphs[0].nodes) ops.push_back(node.op);
    return ops;
  }

  GraphBuilder g_;
  std::vector<Array> inputs_;
  uint32_t seed_ = 100;
};

TEST_F(ProductFusions, AnInvertedResidualBlockIsOneStep) {
  const int x = Input({-1, 45, 37, 6});
  const int wide = g_.Op("HARD_SWISH", {Convolve("CONV_2D", x, {70, 1, 1, 6})});
  const int narrow =
      Convolve("CONV_2D", Convolve("DEPTHWISE_CONV_2D", wide, {1, 5, 5, 70}), {6, 1, 1, 70});
  EXPECT_THAT(Fused(g_.Op("ADD", {x, narrow}), 1e-4), ElementsAre("CONV_LAYERS"));
}

TEST_F(ProductFusions, ThreadsShareEachLayerOfASmallImage) {
  const int wide = Convolve("CONV_2D", Input({1, 9, 9, 80}), {600, 1, 1, 80});
  const int mixed = g_.Op("HARD_SWISH", {Convolve("DEPTHWISE_CONV_2D", wide, {1, 3, 3, 600})});
  EXPECT_THAT(Fused(Convolve("CONV_2D", mixed, {90, 1, 1, 600}), 1e-3), ElementsAre("CONV_LAYERS"));
}

TEST_F(ProductFusions, BytesChainThroughPaddingAndStrides) {
  int x = Convolve("CONV_2D", Input({1, 151, 130, 3}, {kUint8, 0.02F, 99}), {22, 3, 3, 3}, 2);
  x = g_.Op("PAD", {x, g_.Constant(I32({4, 2}, {0, 0, 2, 1, 0, 3, 0, 0}))});
  x = Convolve("DEPTHWISE_CONV_2D", x, {1, 3, 3, 22}, 2, Padding::kValid);
  x = Convolve("DEPTHWISE_CONV_2D", Convolve("CONV_2D", x, {40, 1, 1, 22}), {1, 3, 3, 40});
  EXPECT_THAT(Fused(x, 0), ElementsAre("CONV_LAYERS"));
}

// The pointwise layer copies its input, whose pixels are not whole words, and takes taller strips
// than it would alone.
TEST_F(ProductFusions, ALayerHasRoomForTheStripsOfItsChain) {
  const int x = Input({1, 30, 30, 22}, {kInt8, 0.02F, 3});
  const int y =
      Convolve("CONV_2D", Convolve("DEPTHWISE_CONV_2D", x, {1, 3, 3, 22}), {200, 1, 1, 22});
  EXPECT_THAT(Fused(g_.Op("CONCATENATION", {x, y}, {{"axis", 3}}), 0),
              ElementsAre("CONV_LAYERS", "CONCATENATION"));
}

TEST_F(ProductFusions, WinogradTakesItsResidualInPlace) {
  const int x = Input({1, 41, 38, 24});
  EXPECT_THAT(
      Fused(g_.Op("ADD", {Convolve("CONV_2D", x, {20, 3, 3, 24}), Input({1, 41, 38, 20})}), 1e-4),
      ElementsAre("CONV_LAYERS"));
}

TEST_F(ProductFusions, AColumnRunsAsARow) {
  const int padded =
      g_.Op("PAD", {Input({-1, 41, 1, 20}), g_.Constant(I32({4, 2}, {0, 0, 4, 0, 0, 0, 0, 0}))});
  const int x = Convolve("DEPTHWISE_CONV_2D", padded, {1, 5, 1, 20}, 2, Padding::kValid);
  EXPECT_THAT(Fused(Convolve("CONV_2D", x, {3, 4, 1, 20}), 1e-5),
              ElementsAre("CONV_LAYERS", "CONV_LAYERS"));
}

TEST_F(ProductFusions, AnAddThatBroadcastsStaysApart) {
  EXPECT_THAT(Fused(g_.Op("ADD", {Convolve("CONV_2D", Input({1, 4, 4, 3}), {5, 1, 1, 3}),
                                  Input({1, 4, 1, 5})}),
                    0),
              ElementsAre("CONV_2D", "ADD"));
}

TEST_F(ProductFusions, AProductTakesItsAddendAndItsFunction) {
  const int product = g_.Op("FULLY_CONNECTED", {Input({250, 90}), Weights(kFloat32, {300, 90})});
  EXPECT_THAT(Fused(g_.Op("GELU", {g_.Op("ADD", {Input({250, 300}), product})}), 1e-5),
              ElementsAre("DENSE_LAYER"));
}

TEST_F(ProductFusions, AProductDoesNotOverwriteAnAddendThatIsAlsoItsInput) {
  const int x = g_.Op("TANH", {Input({3, 200})});
  const int product = g_.Op("FULLY_CONNECTED", {x, Weights(kFloat32, {200, 200})});
  EXPECT_THAT(Fused(g_.Op("ADD", {x, product}), 1e-4), ElementsAre("TANH", "DENSE_LAYER"));
}

TEST_F(ProductFusions, LargeWeightsBehindADequantizeStayCompact) {
  const int weights = g_.Op("DEQUANTIZE", {Weights(kInt4, {500, 601})}, {}, {kFloat32})[0];
  EXPECT_THAT(Fused(g_.Op("FULLY_CONNECTED", {Input({3, 601}), weights}), 1e-6),
              ElementsAre("FULLY_CONNECTED"));
  EXPECT_LT(g_.Load().value()->weight_bytes(), 500 * 601 * 6 / 10);
}

TEST_F(ProductFusions, MaskedAttentionWithSharedKeysIsOneStep) {
  const int memory = Input({1, 190, 40});
  const int scores = g_.Op("BATCH_MATMUL", {Input({2, 101, 40}), memory}, {{"adj_y", 1}});
  const int masked =
      g_.Op("ADD", {g_.Op("DIV", {scores, g_.Constant(F32({}, {6}))}), Input({2, 1, 190})});
  EXPECT_THAT(
      Fused(g_.Op("BATCH_MATMUL", {g_.Op("SOFTMAX", {masked}, {{"beta", 1.5}}), memory}), 1e-5),
      ElementsAre("ATTENTION"));
}

TEST_F(ProductFusions, ABlockAsPyTorchSpellsItIsAttentionAndANorm) {
  const auto reshape = [&](int t, const std::vector<double>& shape) {
    return g_.Op("RESHAPE", {t, g_.Constant(I32({std::ssize(shape)}, shape))});
  };
  const auto mean = [&](int t) { return g_.Op("MEAN", {t, g_.Constant(I32({2}, {0, 2}))}); };
  const int scores = g_.Op("BATCH_MATMUL", {Input({1, 6, 8}), Input({1, 8, 6})});
  const int weights =
      g_.Op("SOFTMAX", {g_.Op("ADD", {scores, Input({1, 1, 6, 6})})}, {{"beta", 1.0}});
  const int x = g_.Op("BATCH_MATMUL", {reshape(weights, {1, 6, 6}), Input({1, 6, 8})});
  const int centre = mean(x);
  const int variance = mean(g_.Op("SQUARED_DIFFERENCE", {x, reshape(centre, {1, 6, 1})}));
  const int scale = g_.Op("RSQRT", {g_.Op("ADD", {variance, g_.Constant(F32({}, {1e-5}))})});
  const int shift = g_.Op("SUB", {g_.Constant(F32({}, {0})), g_.Op("MUL", {scale, centre})});
  const int normed =
      g_.Op("ADD", {g_.Op("MUL", {x, reshape(scale, {1, 6, 1})}), reshape(shift, {1, 6, 1})});
  EXPECT_THAT(Fused(normed, 1e-5), ElementsAre("ATTENTION", "RESHAPE", "LAYER_NORM"));
}

TEST_F(ProductFusions, AttentionMayStartWithFullyConnected) {
  const int cache = Input({9, 16});
  const int weights =
      g_.Op("SOFTMAX", {g_.Op("FULLY_CONNECTED", {Input({1, 16}), cache})}, {{"beta", 1.0}});
  EXPECT_THAT(Fused(g_.Op("BATCH_MATMUL", {weights, cache}), 1e-6), ElementsAre("ATTENTION"));
}

}  // namespace
}  // namespace tflserve::testing
