#include <cfloat>
#include <cmath>
#include <string>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

Argument Axes(const std::vector<double>& axes) { return Const(I32({std::ssize(axes)}, axes)); }

TEST(Reduce, TakesAnyAxes) {
  const Array in = F32({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_THAT(RunOp("SUM", {in, Axes({0, -1, 2})}), Yields(F32({2}, {14, 22})));
  EXPECT_THAT(RunOp("MEAN", {in, Axes({1})}, {{"keep_dims", 1}}),
              Yields(F32({2, 1, 2}, {2, 3, 6, 7})));
  EXPECT_THAT(RunOp("REDUCE_PROD", {in, Axes({1, 2})}), Yields(F32({2}, {24, 1680})));
  EXPECT_THAT(RunOp("REDUCE_MAX", {in, Axes({0, 1, 2})}), Yields(F32({}, {8})));
  EXPECT_THAT(RunOp("REDUCE_MIN", {in, I32({}, {0})}), Yields(F32({2, 2}, {1, 2, 3, 4})));
  EXPECT_THAT(RunOp("SUM", {in, Axes({})}), Yields(in));
  EXPECT_THAT(RunOp("SUM", {F32({}, {3}), Axes({0})}), Yields(F32({}, {3})));
  EXPECT_THAT(RunOp("SUM", {in, Axes({3})}), FailsWith("axis"));
}

TEST(Reduce, GivesTheIdentityForNoValues) {
  const Array none = F32({0, 1}, {});
  EXPECT_THAT(RunOp("SUM", {none, Axes({0})}), Yields(F32({1}, {0})));
  EXPECT_THAT(RunOp("MEAN", {none, Axes({0})}), Yields(F32({1}, {NAN})));
  EXPECT_THAT(RunOp("REDUCE_PROD", {none, Axes({0})}), Yields(F32({1}, {1})));
  EXPECT_THAT(RunOp("REDUCE_MAX", {none, Axes({0})}), Yields(F32({1}, {-FLT_MAX})));
  EXPECT_THAT(RunOp("MEAN", {I32({0}, {}), Axes({0})}), Yields(I32({}, {0})));
  EXPECT_THAT(RunOp("REDUCE_ALL", {Bools({0}, {}), Axes({0})}), Yields(Bools({}, {1})));
}

TEST(Reduce, TakesIntegersAndBools) {
  EXPECT_THAT(RunOp("MEAN", {I32({2}, {INT32_MAX, INT32_MAX - 3}), Axes({0})}),
              Yields(I32({}, {INT32_MAX - 2})));
  EXPECT_THAT(RunOp("SUM", {I32({2}, {INT32_MAX, 1}), Axes({0})}), Yields(I32({}, {INT32_MIN})));
  EXPECT_THAT(RunOp("REDUCE_PROD", {I8({2}, {-3, 5}), Axes({0})}), Yields(I8({}, {-15})));
  const Array flags = Bools({3, 2}, {0, 0, 0, 1, 1, 1});
  EXPECT_THAT(RunOp("REDUCE_ANY", {flags, Axes({1})}), Yields(Bools({3}, {0, 1, 1})));
  EXPECT_THAT(RunOp("REDUCE_ALL", {flags, Axes({1})}), Yields(Bools({3}, {0, 0, 1})));
}

TEST(Reduce, RequantizesTotals) {
  const Array in = I8({3}, {3, 5, 13}).Quantized(0.5, 1);  // 1, 2 and 6.
  const std::vector<Typed> quarters = {{kInt8, 0.25, -10}};
  EXPECT_THAT(RunOp("SUM", {in, Axes({0})}, {}, quarters), Yields(I8({}, {26})));
  EXPECT_THAT(RunOp("MEAN", {in, Axes({0})}, {}, quarters), Yields(I8({}, {2})));
  EXPECT_THAT(RunOp("REDUCE_PROD", {in, Axes({0})}, {}, quarters), Yields(I8({}, {38})));
  EXPECT_THAT(RunOp("REDUCE_MAX", {in, Axes({0})}), Yields(I8({}, {13})));
}

TEST(ArgExtreme, FindsTheFirstAndPassesOverNan) {
  const Array in = F32({2, 3}, {NAN, 5, 5, 7, 1, 1});
  EXPECT_THAT(RunOp("ARG_MAX", {in, Axes({-1})}, {}, {kInt64}), Yields(I64({2}, {1, 0})));
  EXPECT_THAT(RunOp("ARG_MIN", {in, Axes({0})}, {}, {kInt32}), Yields(I32({3}, {1, 1, 1})));
  EXPECT_THAT(RunOp("ARG_MAX", {F32({0}, {}), Axes({0})}, {}, {kInt32}), FailsWith("is empty"));
}

TEST(Cumsum, RunsEitherWay) {
  const Array in = I32({3}, {1, 2, 3});
  EXPECT_THAT(RunOp("CUMSUM", {in, Axes({0})}), Yields(I32({3}, {1, 3, 6})));
  EXPECT_THAT(RunOp("CUMSUM", {in, Axes({0})}, {{"exclusive", 1}, {"reverse", 1}}),
              Yields(I32({3}, {5, 3, 0})));
  EXPECT_THAT(
      RunOp("CUMSUM", {F32({2, 8}, {1, 2, 3, 4, 5, 6, 7, 8, 1, 1, 1, 1, 1, 1, 1, 1}), Axes({0})},
            {{"reverse", 1}}),
      Yields(F32({2, 8}, {2, 3, 4, 5, 6, 7, 8, 9, 1, 1, 1, 1, 1, 1, 1, 1})));
}

TEST(Rows, AreNormalized) {
  const Array in = F32({2, 2}, {0, std::log(3), 5, 5});
  EXPECT_THAT(RunOp("SOFTMAX", {in}, {{"beta", 2.0}}),
              Yields(F32({2, 2}, {0.1, 0.9, 0.5, 0.5}), 1e-6));
  EXPECT_THAT(RunOp("LOG_SOFTMAX", {in}),
              Yields(F32({2, 2}, {-1.386294, -0.287682, -0.693147, -0.693147}), 1e-6));
  EXPECT_THAT(RunOp("L2_NORMALIZATION", {F32({2, 2}, {3, -4, 0, 0})}),
              Yields(F32({2, 2}, {0.6, -0.8, 0, 0}), 1e-6));
  EXPECT_THAT(RunOp("SOFTMAX", {I8({4}, {9, 9, 9, 9}).Quantized(1)}, {{"beta", 1.0}},
                    {{kInt8, 1 / 256.0, -128}}),
              Yields(I8({4}, {-64, -64, -64, -64})));
  EXPECT_THAT(RunOp("SOFTMAX", {F32({2, 0}, {})}), Yields(F32({2, 0}, {})));
  EXPECT_THAT(RunOp("SOFTMAX", {F32({}, {1})}), FailsWith("expected rank 1 or more"));
}

TEST(Rows, OfInt16GiveEveryValueSomeWeight) {
  std::vector<double> row(1001, -30000);
  row[0] = 30000;
  std::vector<double> expected(row.size(), 2);
  expected[0] = 30882;
  EXPECT_THAT(RunOp("SOFTMAX", {I16({1001}, row).Quantized(0.001)}, {{"beta", 1.0}},
                    {{kInt16, 1 / 32768.0}}),
              Yields(I16({1001}, expected), 1));
}

TEST(LocalResponseNormalization, LooksBothWays) {
  const Array in = F32({1, 1, 1, 3}, {1, 2, 3});
  EXPECT_THAT(RunOp("LOCAL_RESPONSE_NORMALIZATION", {in},
                    {{"radius", 1}, {"bias", 2.0}, {"alpha", 1.0}, {"beta", 1.0}}),
              Yields(F32({1, 1, 1, 3}, {1 / 7.0, 2 / 16.0, 3 / 15.0}), 1e-6));
  EXPECT_THAT(RunOp("LOCAL_RESPONSE_NORMALIZATION", {in}, {{"radius", -1}}),
              FailsWith("radius is -1"));
}

OptionList Square(int filter, int stride, Padding padding) {
  return {{"filter_h", filter},
          {"filter_w", filter},
          {"stride_h", stride},
          {"stride_w", stride},
          {"padding", padding}};
}

TEST(Pool, LeavesPaddingOut) {
  const Array in = F32({1, 2, 3, 1}, {1, 1, 1, 5, -3, 7});
  const OptionList options = Square(2, 2, Padding::kSame);
  EXPECT_THAT(RunOp("AVERAGE_POOL_2D", {in}, options), Yields(F32({1, 1, 2, 1}, {1, 4})));
  EXPECT_THAT(RunOp("MAX_POOL_2D", {in}, options), Yields(F32({1, 1, 2, 1}, {5, 7})));
  EXPECT_THAT(RunOp("L2_POOL_2D", {in}, options), Yields(F32({1, 1, 2, 1}, {3, 5})));
  EXPECT_THAT(RunOp("AVERAGE_POOL_2D", {I8({1, 1, 2, 2}, {1, -1, 2, -2}).Quantized(1)}, options),
              Yields(I8({1, 1, 1, 2}, {2, -2})));
  EXPECT_THAT(RunOp("MAX_POOL_2D", {in}, Square(2, 0, Padding::kSame)), FailsWith("stride 0"));
}

TEST(Pool, TakesHugeWindows) {
  constexpr int kSide = 300;
  std::vector<double> pixels(kSide * kSide);
  pixels[12345] = 9;
  EXPECT_THAT(
      RunOp("MAX_POOL_2D", {F32({1, kSide, kSide, 1}, pixels)}, Square(1 << 30, 1, Padding::kSame)),
      Yields(F32({1, kSide, kSide, 1}, std::vector<double>(pixels.size(), 9))));
}

// MediaPipe's operators, with a window of 2 by 2.
Outcome RunMediaPipe(const char* op, const std::vector<Array>& inputs, int outputs,
                     int32_t padding = 1) {
  GraphBuilder g;
  std::vector<int> tensors;
  for (const Array& input : inputs) tensors.push_back(g.Input(kFloat32, input.shape));
  for (const int t : g.Op(op, tensors, {}, std::vector<Typed>(outputs, kFloat32))) g.Output(t);
  const int32_t fields[] = {padding, 2, 2, 2, 2, 0};
  g.last_node().custom_options.assign(reinterpret_cast<const char*>(fields), sizeof fields);
  return g.Run(inputs);
}

TEST(MediaPipePooling, RemembersPlacesAndPutsValuesBack) {
  const Array maxima = F32({1, 1, 2, 1}, {5, 8});
  const Array places = F32({1, 1, 2, 1}, {1.1, 2.1});
  EXPECT_THAT(
      RunMediaPipe("MaxPoolingWithArgmax2D", {F32({1, 2, 4, 1}, {1, 5, 2, 3, 5, 0, 8, 4})}, 2),
      YieldsAll({maxima, places}));
  EXPECT_THAT(RunMediaPipe("MaxUnpooling2D", {maxima, places}, 1),
              Yields(F32({1, 2, 4, 1}, {0, 5, 0, 0, 0, 0, 8, 0})));
  EXPECT_THAT(RunMediaPipe("MaxUnpooling2D", {maxima, F32({1, 1, 2, 1}, {0, 4})}, 1),
              FailsWith("indices[1] is 4; expected 0 to 3"));
  EXPECT_THAT(RunMediaPipe("MaxPoolingWithArgmax2D", {maxima}, 2, 0), FailsWith("padding is 0"));
}

TEST(ResizeBilinear, PlacesSamplesAsTheOptionsSay) {
  const Array row = F32({1, 1, 2, 1}, {0, 12});
  const Argument wider = Const(I32({2}, {1, 4}));
  EXPECT_THAT(RunOp("RESIZE_BILINEAR", {row, wider}), Yields(F32({1, 1, 4, 1}, {0, 6, 12, 12})));
  EXPECT_THAT(RunOp("RESIZE_BILINEAR", {row, wider}, {{"align_corners", 1}}),
              Yields(F32({1, 1, 4, 1}, {0, 4, 8, 12}), 1e-6));
  EXPECT_THAT(RunOp("RESIZE_BILINEAR", {row, wider}, {{"half_pixel_centers", 1}}),
              Yields(F32({1, 1, 4, 1}, {0, 3, 9, 12})));
  EXPECT_THAT(RunOp("RESIZE_BILINEAR", {I8({2, 2, 1, 1}, {0, -5, 10, 20}), I32({2}, {4, 1})}),
              Yields(I8({2, 4, 1, 1}, {0, -3, -5, -5, 10, 15, 20, 20})));
  EXPECT_THAT(RunOp("RESIZE_BILINEAR", {row, I32({2}, {0, 4})}), FailsWith("the size is [0,4]"));
  EXPECT_THAT(RunOp("RESIZE_BILINEAR", {F32({1, 0, 2, 1}, {}), wider}), FailsWith("has no pixels"));
}

}  // namespace
}  // namespace tflserve::testing
