#include <numeric>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

OptionList Sliding(Padding padding, int stride = 1, int dilation = 1,
                   Activation activation = Activation::kNone) {
  return {{"padding", padding},     {"stride_d", stride},      {"stride_h", 1},
          {"stride_w", stride},     {"dilation_d", 1},         {"dilation_h", dilation},
          {"dilation_w", dilation}, {"activation", activation}};
}

TEST(Conv3d, SlidesAlongEachAxis) {
  const Array x = F32({1, 2, 2, 2, 1}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Array filter = F32({2, 1, 2, 1, 1}, {1, 10, 100, 1000});
  EXPECT_THAT(RunOp("CONV_3D", {x, Const(filter), F32({1}, {.5})}, Sliding(Padding::kValid)),
              Yields(F32({1, 1, 2, 1, 1}, {6521.5, 8743.5})));
  EXPECT_THAT(RunOp("CONV_3D", {x, filter}, Sliding(Padding::kSame)),
              Yields(F32(x.shape, {6521, 602, 8743, 804, 65, 6, 87, 8})));
  EXPECT_THAT(RunOp("CONV_3D", {x, F32({1, 1, 1, 2, 1}, {1, 1})}, Sliding(Padding::kSame)),
              FailsWith("expected 1 channels on axis 3"));
}

TEST(Conv3dTranspose, SpreadsEachInputThenAddsTheBiasAndClamps) {
  const auto run = [](double depth) {
    return RunOp("CONV_3D_TRANSPOSE",
                 {I32({5}, {1, depth, 1, 1, 1}), Const(F32({3, 1, 1, 1, 1}, {1, -2, 3})),
                  F32({1, 2, 1, 1, 1}, {1, 10}), F32({1}, {3})},
                 Sliding(Padding::kValid, 2, 1, Activation::kRelu), {DType::kFloat32});
  };
  EXPECT_THAT(run(5), Yields(F32({1, 5, 1, 1, 1}, {4, 1, 16, 0, 33})));
  EXPECT_THAT(run(7), FailsWith("expected [1,3,1,1,1]"));
}

double Dot(const Array& a, const Array& b) {
  const std::vector<double> left = a.Numbers();
  return std::inner_product(left.begin(), left.end(), b.Numbers().begin(), 0.0);
}

TEST(Conv3dTranspose, IsTheAdjointOfTheConvolution) {
  const Array x = Random(DType::kFloat32, {2, 5, 9, 14, 3}, 1);
  const Array filter = Random(DType::kFloat32, {3, 2, 3, 3, 19}, 2);
  for (const OptionList& options : {Sliding(Padding::kSame, 2), Sliding(Padding::kValid, 1, 2)}) {
    const Array forward = RunOp("CONV_3D", {x, Const(filter)}, options).value()[0];
    const Array y = Random(DType::kFloat32, forward.shape, 3);
    const Outcome back = RunOp("CONV_3D_TRANSPOSE", {I32({5}, {2, 5, 9, 14, 3}), filter, y},
                               options, {DType::kFloat32});
    EXPECT_NEAR(Dot(forward, y), Dot(x, back.value()[0]), 1e-3);
  }
}

TEST(Conv3dTranspose, CountsTapsThatReachNothingAsWork) {
  constexpr int kDepth = 1 << 20;
  EXPECT_THAT(RunOp("CONV_3D_TRANSPOSE",
                    {Const(I32({5}, {1, kDepth, 1, 1, 1})),
                     Random(DType::kFloat32, {1 << 16, 1, 1, 1, 1}, 1), F32({1, 1, 1, 1, 1}, {1})},
                    Sliding(Padding::kSame, kDepth), {DType::kFloat32}),
              FailsWith("operations"));
}

}  // namespace
}  // namespace tflserve::testing
