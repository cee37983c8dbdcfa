// Convolutions and matrix products against plain loops in double precision, on every target.
#include <algorithm>
#include <cmath>
#include <random>

#include "runtime/ops/quantization.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

struct Precision {
  DType activations;
  DType weights;
  double tolerance;  // In the output's own units.
};

constexpr std::array<Precision, 8> kPrecisions = {{{kFloat32, kFloat32, 2e-5},
                                                   {kFloat32, kInt8, 2e-2},
                                                   {kFloat32, kInt4, 2e-2},
                                                   {kInt8, kInt8, 1},
                                                   {kInt8, kInt4, 1},
                                                   {kInt8, kInt2, 1},
                                                   {kUint8, kUint8, 1},
                                                   {kInt16, kInt8, 1}}};

// What each element stands for.
std::vector<double> Reals(const Array& array) {
  std::vector<double> values = array.Numbers();
  const Quantization& q = array.quantization;
  const int64_t inner = q.scales.size() > 1 ? array.shape.After(q.axis).Count() : 1;
  for (size_t k = 0; k < values.size() && !q.empty(); ++k) {
    values[k] = (values[k] - q.zero_point()) * q.scales[k / inner % q.scales.size()];
  }
  return values;
}

// Seeded operands whose real values, and results, are about as large as 1.
class Trial {
 public:
  explicit Trial(uint32_t seed)
      : random_(seed), precision_(kPrecisions[seed % kPrecisions.size()]) {}

  int64_t Pick(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  int64_t Channels() { return Pick({1, 2, 3, 4, 7, 8, 15, 16, 17, 24, 33, 66}); }

  Array Activations(const Shape& shape) {
    const Array values = Random(precision_.activations, shape, random_());
    return values.type == kFloat32 ? values : values.Quantized(Step(), ZeroPoint());
  }

  Array Weights(const Shape& shape, int axis) {
    const Array values = Random(precision_.weights, shape, random_());
    const double spread = std::sqrt(shape.Count() / shape[axis]);
    if (values.type == kFloat32) {
      std::vector<double> numbers = values.Numbers();
      for (double& number : numbers) number /= spread;
      return F32(shape, numbers);
    }
    const auto scale = static_cast<float>(std::ldexp(1 / spread, 1 - BitWidth(values.type)));
    if (values.type == kUint8) return values.Quantized(scale, Pick({0, 101, 128, 255}));
    std::vector<float> scales(shape[axis]);
    for (float& each : scales) each = scale * static_cast<float>(Pick({2, 3, 4})) / 4;
    return values.PerChannel(scales, axis);
  }

  Array Bias(const Array& weights, int64_t channels) {
    if (precision_.activations == kFloat32) return Random(kFloat32, {channels}, random_());
    std::vector<float> scales = weights.quantization.scales;
    for (float& scale : scales) scale *= Step();
    return Numbers(kInt32, {channels}, Random(kInt8, {channels}, random_()).Numbers())
        .PerChannel(scales, 0);
  }

  Typed OutputType() const {
    return precision_.activations == kFloat32
               ? Typed(kFloat32)
               : Typed(precision_.activations, 2 * Step(), ZeroPoint());
  }

  ::testing::Matcher<const Outcome&> YieldsReals(const Shape& shape,
                                                 std::vector<double> reals) const {
    const auto [low, high] = RangeOf(precision_.activations);
    for (double& real : reals) {
      if (precision_.activations != kFloat32) {
        real = std::clamp<double>(std::round(real / (2 * Step())) + ZeroPoint(), low, high);
      }
    }
    return Yields(Numbers(precision_.activations, shape, reals), precision_.tolerance);
  }

  Argument Parameter(const Array& value) const {
    return constant_ ? Const(value) : Argument(value);
  }

 private:
  float Step() const { return precision_.activations == kInt16 ? 0x1p-15F : 0x1p-7F; }
  int ZeroPoint() const {
    return precision_.activations == kUint8 ? 120 : precision_.activations == kInt8 ? -5 : 0;
  }

  std::mt19937 random_;
  Precision precision_;
  bool constant_ = random_() % 4 != 0;
};

void ForEachTrial(uint32_t count, const std::function<void(Trial&)>& test) {
  ForEachTarget([&] {
    for (uint32_t seed = 0; seed < count; ++seed) {
      SCOPED_TRACE(seed);
      Trial trial(seed);
      test(trial);
    }
  });
}

// One axis of a convolution with SAME padding.
struct Axis {
  int64_t size, taps, stride, dilation;

  int64_t outputs() const { return (size + stride - 1) / stride; }
  // -1 in the padding.
  int64_t Input(int64_t output, int64_t tap) const {
    const int64_t excess =
        std::max<int64_t>((outputs() - 1) * stride + (taps - 1) * dilation + 1 - size, 0);
    const int64_t input = output * stride + tap * dilation - excess / 2;
    return input < size ? std::max<int64_t>(input, -1) : -1;
  }
};

OptionList WindowOptions(const Axis& y, const Axis& x) {
  return {{"stride_h", y.stride},
          {"stride_w", x.stride},
          {"dilation_h", y.dilation},
          {"dilation_w", x.dilation}};
}

// Calls `visit(output pixel, input pixel, tap)` for each tap that is inside the image.
void ForEachTap(const Axis& y, const Axis& x,
                const std::function<void(int64_t, int64_t, int64_t)>& visit) {
  for (int64_t pixel = 0; pixel < y.outputs() * x.outputs(); ++pixel) {
    for (int64_t tap = 0; tap < y.taps * x.taps; ++tap) {
      const int64_t row = y.Input(pixel / x.outputs(), tap / x.taps);
      const int64_t column = x.Input(pixel % x.outputs(), tap % x.taps);
      if (row >= 0 && column >= 0) visit(pixel, row * x.size + column, tap);
    }
  }
}

std::vector<double> Repeated(const std::vector<double>& row, int64_t times) {
  std::vector<double> rows;
  for (int64_t k = 0; k < times; ++k) rows.insert(rows.end(), row.begin(), row.end());
  return rows;
}

double Dot(const double* a, const double* b, int64_t count) {
  double sum = 0;
  for (int64_t k = 0; k < count; ++k) sum += a[k] * b[k];
  return sum;
}

void CheckConvolution(Trial& t, const Axis& y, const Axis& x, int64_t groups, int64_t depth,
                      int64_t columns) {
  const int64_t outputs = groups * columns;
  const Array image = t.Activations({1, y.size, x.size, groups * depth});
  const Array filter = t.Weights({outputs, y.taps, x.taps, depth}, 0);
  const Array bias = t.Bias(filter, outputs);
  const std::vector<double> in = Reals(image);
  const std::vector<double> weights = Reals(filter);
  std::vector<double> want = Repeated(Reals(bias), y.outputs() * x.outputs());
  ForEachTap(y, x, [&](int64_t to, int64_t from, int64_t tap) {
    for (int64_t c = 0; c < outputs; ++c) {
      want[to * outputs + c] += Dot(&in[(from * groups + c / columns) * depth],
                                    &weights[(c * y.taps * x.taps + tap) * depth], depth);
    }
  });
  EXPECT_THAT(RunOp("CONV_2D", {image, t.Parameter(filter), t.Parameter(bias)}, WindowOptions(y, x),
                    {t.OutputType()}),
              t.YieldsReals({1, y.outputs(), x.outputs(), outputs}, want));
}

void CheckFullyConnected(Trial& t, int64_t rows, int64_t depth, int64_t columns) {
  const Array x = t.Activations({rows, depth});
  const Array matrix = t.Weights({columns, depth}, 0);
  const Array bias = t.Bias(matrix, columns);
  const std::vector<double> in = Reals(x);
  const std::vector<double> weights = Reals(matrix);
  std::vector<double> want = Repeated(Reals(bias), rows);
  for (int64_t k = 0; k < rows * columns; ++k) {
    want[k] = std::max(
        0.0, want[k] + Dot(&in[k / columns * depth], &weights[k % columns * depth], depth));
  }
  EXPECT_THAT(
      RunOp("FULLY_CONNECTED", {x, t.Parameter(matrix), t.Parameter(bias)},
            {{"activation", Activation::kRelu}, {"asymmetric", t.Pick({0, 1})}}, {t.OutputType()}),
      t.YieldsReals({rows, columns}, want));
}

TEST(Products, FullyConnected) {
  ForEachTrial(96, [](Trial& t) {
    const int64_t rows = t.Pick({1, 1, 2, 3, 5, 6, 7, 9, 10, 14, 27, 220});
    const int64_t depth = t.Channels();
    CheckFullyConnected(t, rows, depth, rows < 4 ? t.Pick({1, 17, 130, 256}) : t.Channels());
  });
}

// Rows this long are widened a few at a time, on the stack or in scratch.
TEST(Products, DeepFullyConnected) {
  ForEachTrial(16, [](Trial& t) { CheckFullyConnected(t, 26, t.Pick({1301, 1400, 5600}), 3); });
}

TEST(Products, Convolution) {
  ForEachTrial(96, [](Trial& t) {
    const Axis y{t.Pick({1, 4, 7}), t.Pick({1, 2, 3}), t.Pick({1, 2}), t.Pick({1, 1, 2})};
    const Axis x{t.Pick({1, 9, 19}), t.Pick({1, 3, 4}), t.Pick({1, 1, 2, 3}), t.Pick({1, 1, 1, 2})};
    const int64_t groups = t.Pick({1, 1, 1, 2});
    const int64_t depth = t.Pick({1, 3, 4, 9});
    CheckConvolution(t, y, x, groups, depth, t.Channels());
  });
}

TEST(Products, WinogradConvolution) {
  ForEachTarget([] {
    for (const int64_t size : {2, 5, 21}) {
      Trial t(0);
      CheckConvolution(t, {size, 3, 1, 1}, {size + 1, 3, 1, 1}, 1, 19, 21);
    }
  });
}

TEST(Products, DepthwiseConvolution) {
  ForEachTrial(128, [](Trial& t) {
    const int64_t taps = t.Pick({1, 2, 3, 3, 5, 5});
    const Axis y{t.Pick({1, 4, 7}), t.Pick({taps, taps, 6}), t.Pick({1, 2}), t.Pick({1, 1, 2})};
    const Axis x{t.Pick({2, 6, 14, 17}), taps, t.Pick({1, 1, 2, 3}), t.Pick({1, 1, 1, 2})};
    const int64_t times = t.Pick({1, 1, 1, 3});
    const int64_t outputs = times * t.Channels();
    const Array image = t.Activations({1, y.size, x.size, outputs / times});
    const Array filter = t.Weights({1, y.taps, x.taps, outputs}, 3);
    const Array bias = t.Bias(filter, outputs);
    const std::vector<double> in = Reals(image);
    const std::vector<double> weights = Reals(filter);
    std::vector<double> want = Repeated(Reals(bias), y.outputs() * x.outputs());
    ForEachTap(y, x, [&](int64_t to, int64_t from, int64_t tap) {
      for (int64_t c = 0; c < outputs; ++c) {
        want[to * outputs + c] += in[(from * outputs + c) / times] * weights[tap * outputs + c];
      }
    });
    EXPECT_THAT(RunOp("DEPTHWISE_CONV_2D", {image, t.Parameter(filter), t.Parameter(bias)},
                      WindowOptions(y, x), {t.OutputType()}),
                t.YieldsReals({1, y.outputs(), x.outputs(), outputs}, want));
  });
}

TEST(Products, TransposedConvolution) {
  ForEachTrial(48, [](Trial& t) {
    const Axis y{t.Pick({1, 4, 7}), t.Pick({1, 2, 3}), t.Pick({1, 2, 4}), 1};
    const Axis x{t.Pick({5, 12}), t.Pick({1, 3, 4}), t.Pick({1, 2, 3}), 1};
    const int64_t depth = t.Pick({1, 4, 9});
    const int64_t outputs = t.Channels();
    const Array image = t.Activations({1, y.outputs(), x.outputs(), depth});
    const Array filter = t.Weights({outputs, y.taps, x.taps, depth}, 0);
    if (filter.type == kInt2) return;  // The operator does not take it.
    const Array bias = t.Bias(filter, outputs);
    const std::vector<double> in = Reals(image);
    const std::vector<double> weights = Reals(filter);
    std::vector<double> want = Repeated(Reals(bias), y.size * x.size);
    ForEachTap(y, x, [&](int64_t from, int64_t to, int64_t tap) {
      for (int64_t c = 0; c < outputs; ++c) {
        want[to * outputs + c] +=
            Dot(&in[from * depth], &weights[(c * y.taps * x.taps + tap) * depth], depth);
      }
    });
    const Shape shape = {1, y.size, x.size, outputs};
    EXPECT_THAT(RunOp("TRANSPOSE_CONV",
                      {Const(I32({4}, {shape.begin(), shape.end()})), t.Parameter(filter), image,
                       t.Parameter(bias)},
                      {{"stride_h", y.stride}, {"stride_w", x.stride}}, {t.OutputType()}),
                t.YieldsReals(shape, want));
  });
}

TEST(Products, BatchMatmul) {
  ForEachTrial(96, [](Trial& t) {
    const int64_t rows = t.Pick({1, 2, 5, 13});
    const int64_t depth = t.Channels();
    const int64_t columns = t.Pick({1, 5, 16, 33, 64});
    const bool adj_x = t.Pick({0, 1}) == 1;
    const bool adj_y = t.Pick({0, 1}) == 1;
    const Array left = t.Activations(adj_x ? Shape{2, 1, depth, rows} : Shape{2, 1, rows, depth});
    const Array right =
        t.Weights(adj_y ? Shape{3, columns, depth} : Shape{3, depth, columns}, adj_y ? 1 : 2);
    if (ByteWidth(right.type) == 0) return;  // The operator does not take it.
    const std::vector<double> a = Reals(left);
    const std::vector<double> b = Reals(right);
    std::vector<double> want(6 * rows * columns);
    for (int64_t index = 0; index < std::ssize(want); ++index) {
      const int64_t item = index / (rows * columns);
      const int64_t r = index / columns % rows;
      const int64_t c = index % columns;
      for (int64_t k = 0; k < depth; ++k) {
        want[index] += a[item / 3 * rows * depth + (adj_x ? k * rows + r : r * depth + k)] *
                       b[item % 3 * depth * columns + (adj_y ? c * depth + k : k * columns + c)];
      }
    }
    EXPECT_THAT(RunOp("BATCH_MATMUL", {left, t.Parameter(right)},
                      {{"adj_x", adj_x}, {"adj_y", adj_y}}, {t.OutputType()}),
                t.YieldsReals({2, 3, rows, columns}, want));
  });
}

}  // namespace
}  // namespace tflserve::testing
