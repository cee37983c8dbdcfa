#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "runtime/kernels/bilinear.h"
#include "runtime/kernels/normalize.h"
#include "runtime/kernels/pool.h"
#include "runtime/kernels/reduce.h"
#include "runtime/kernels/softmax.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using Doubles = std::vector<double>;

constexpr int kLengths[] = {1, 2, 3, 4, 8, 9, 15, 16, 17, 64, 65, 150};

void ExpectNear(const Doubles& found, const Doubles& expected, double tolerance) {
  ASSERT_EQ(found.size(), expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    ASSERT_NEAR(found[i], expected[i], tolerance * std::max(1.0, std::abs(expected[i]))) << i;
  }
}

// What `fill(void*)` writes to `count` elements of `type`.
template <typename Fill>
Doubles Written(DType type, int64_t count, const Fill& fill) {
  return Array{type, {count}, Bytes::Make<std::byte>(ByteSize(type, count), fill)}.Numbers();
}

// Compares `kernel(values, rows, columns)`, which works in place, with `exact(row)` on each row.
template <typename Kernel, typename Exact>
void CheckRows(const Kernel& kernel, const Exact& exact) {
  ForEachTarget([&] {
    for (const int columns : {1, 2, 3, 4, 8, 9, 16, 17, 64, 150, 5000}) {
      const int rows = columns <= 8 ? 131 : columns < 1000 ? 11 : 2;
      Doubles expected = Random(DType::kFloat32, {rows, columns}, columns).Numbers();
      std::vector<float> values(expected.begin(), expected.end());
      kernel(values.data(), rows, columns);
      for (int64_t r = 0; r < rows; ++r) exact(std::span(expected).subspan(r * columns, columns));
      ExpectNear({values.begin(), values.end()}, expected, 2e-6);
    }
  });
}

double Total(std::span<const double> row, double (*term)(double)) {
  return std::transform_reduce(row.begin(), row.end(), 0.0, std::plus(), term);
}
double Same(double x) { return x; }
double Square(double x) { return x * x; }

TEST(RowKernels, Softmax) {
  CheckRows([](float* x, int rows, int columns) { Softmax(x, x, rows, columns, 3); },
            [](std::span<double> row) {
              const double sum = Total(row, [](double x) { return std::exp(3 * x); });
              for (double& x : row) x = std::exp(3 * x) / sum;
            });
}

TEST(RowKernels, SoftmaxGivesMaskedValuesNoWeight) {
  ForEachTarget([] {
    for (const int columns : {3, 40}) {
      std::vector<float> row(columns, -INFINITY);
      row[0] = row[2] = 1e30F;
      Softmax(row.data(), row.data(), 1, columns, 1);
      EXPECT_EQ(std::ranges::count(row, 0.5F), 2);
      EXPECT_EQ(std::ranges::count(row, 0), columns - 2);
    }
  });
}

TEST(RowKernels, LogSoftmax) {
  CheckRows([](float* x, int rows, int columns) { LogSoftmax(x, x, rows, columns); },
            [](std::span<double> row) {
              const double sum = Total(row, [](double x) { return std::exp(x); });
              for (double& x : row) x -= std::log(sum);
            });
}

TEST(RowKernels, UnitLength) {
  CheckRows([](float* x, int rows, int columns) { NormalizeLengths(x, x, rows, columns, 0.5F); },
            [](std::span<double> row) {
              const double length = std::max(std::sqrt(Total(row, Square)), 0.5);
              for (double& x : row) x /= length;
            });
}

TEST(RowKernels, LayerNorm) {
  const Array gain = Random(DType::kFloat32, {5000}, 1);
  const Array bias = Random(DType::kFloat32, {5000}, 2);
  for (const bool centered : {false, true}) {
    const LayerNorm norm{centered, 0.25F, gain.data.as<float>(), bias.data.as<float>()};
    CheckRows([&](float* x, int rows, int columns) { NormalizeLayers(norm, x, x, rows, columns); },
              [&](std::span<double> row) {
                const auto count = static_cast<double>(row.size());
                const double mean = centered ? Total(row, Same) / count : 0;
                for (double& x : row) x -= mean;
                const double deviation = std::sqrt(Total(row, Square) / count + 0.25);
                for (size_t c = 0; c < row.size(); ++c) {
                  row[c] = row[c] / deviation * norm.gain[c] + norm.bias[c];
                }
              });
  }
}

// `summary(column)` for each run of values along the axis.
template <typename Summary>
Doubles AlongAxis(const Doubles& values, AroundAxis shape, const Summary& summary) {
  Doubles results;
  Doubles column(shape.length);
  for (int64_t k = 0; k < shape.outer * shape.inner; ++k) {
    const int64_t first = k / shape.inner * shape.length * shape.inner + k % shape.inner;
    for (int64_t i = 0; i < shape.length; ++i) column[i] = values[first + i * shape.inner];
    results.push_back(summary(column));
  }
  return results;
}

void CheckReductions(DType type, AroundAxis shape) {
  const Array in = Random(type, {shape.outer, shape.length, shape.inner}, 1);
  const Doubles values = in.Numbers();
  const auto reduced = [&](ReduceKernel kernel, DType result) {
    return Written(result, shape.outer * shape.inner,
                   [&](void* out) { kernel(in.data.data(), out, shape); });
  };
  const auto places = [&](Reduction reduction) {
    return Written(DType::kInt32, shape.outer * shape.inner, [&](void* out) {
      FindExtremes(reduction, type, in.data.data(), static_cast<int32_t*>(out), shape);
    });
  };
  const auto along = [&](double (*summary)(const Doubles&)) {
    return AlongAxis(values, shape, summary);
  };

  ExpectNear(BitWidth(type) < 32 ? reduced(WideningSumKernel(type), DType::kFloat32)
                                 : reduced(FindReduceKernel(Reduction::kSum, type), type),
             along([](const Doubles& c) { return Total(c, Same); }), 1e-5);
  EXPECT_EQ(reduced(FindReduceKernel(Reduction::kMax, type), type),
            along([](const Doubles& c) { return std::ranges::max(c); }));
  EXPECT_EQ(reduced(FindReduceKernel(Reduction::kMin, type), type),
            along([](const Doubles& c) { return std::ranges::min(c); }));
  EXPECT_EQ(places(Reduction::kMax), along([](const Doubles& c) {
              return static_cast<double>(std::ranges::max_element(c) - c.begin());
            }));
  EXPECT_EQ(places(Reduction::kMin), along([](const Doubles& c) {
              return static_cast<double>(std::ranges::min_element(c) - c.begin());
            }));
  if (type != DType::kFloat32) return;
  ExpectNear(reduced(FindReduceKernel(Reduction::kProduct, type), type),
             along([](const Doubles& c) {
               return std::reduce(c.begin(), c.end(), 1.0, std::multiplies());
             }),
             1e-6);
}

TEST(ReduceKernels, MatchPlainLoops) {
  using enum DType;
  ForEachTarget([] {
    for (const DType type : {kFloat32, kInt8, kUint8, kInt16, kInt32}) {
      for (const int length : kLengths) CheckReductions(type, {2, length, 1});
      for (const int inner : {3, 16, 21, 70}) CheckReductions(type, {2, 5, inner});
      for (const int inner : {3, 21, 70}) CheckReductions(type, {1, 67, inner});
    }
  });
}

TEST(ReduceKernels, KeepLongSumsAccurate) {
  const std::vector<float> tenths(1 << 22, 0.1F);
  ForEachTarget([&] {
    float sum = 0;
    FindReduceKernel(Reduction::kSum, DType::kFloat32)(tenths.data(), &sum, {1, 1 << 22, 1});
    EXPECT_NEAR(sum / (1 << 22), 0.1, 1e-6);
  });
}

Doubles CoveredValues(const Pooling& p, const Doubles& image, int64_t result) {
  const Covered ys(p.y, result / p.channels / p.x.output);
  const Covered xs(p.x, result / p.channels % p.x.output);
  Doubles values;
  for (int64_t y = ys.begin; y < ys.end; ++y) {
    for (int64_t x = xs.begin; x < xs.end; ++x) {
      values.push_back(image[(y * p.x.input + x) * p.channels + result % p.channels]);
    }
  }
  return values;
}

Doubles PoolPlainly(const Pooling& p, const Doubles& image) {
  Doubles results(p.y.output * p.x.output * p.channels);
  for (size_t i = 0; i < results.size(); ++i) {
    const Doubles values = CoveredValues(p, image, static_cast<int64_t>(i));
    const auto count = static_cast<double>(values.size());
    const double real = p.kind == PoolKind::kMax       ? std::ranges::max(values)
                        : p.kind == PoolKind::kAverage ? Total(values, Same) / count
                                                       : std::sqrt(Total(values, Square) / count);
    results[i] =
        std::clamp<double>(p.type == DType::kFloat32 ? real : std::round(real), p.low, p.high);
  }
  return results;
}

TEST(PoolKernels, MatchPlainLoopsDirectlyAndBySliding) {
  using enum DType;
  std::mt19937 random(1);
  const auto window = [&] {
    return *Window::Make(1 + random() % 6, 1 + random() % 5, 1 + random() % 3, 1, 0);
  };
  ForEachTarget([&] {
    for (int trial = 0; trial < 60; ++trial) {
      const DType type = std::array{kFloat32, kFloat32, kInt8, kUint8, kInt16}[trial % 5];
      const bool real = type == kFloat32;
      const Pooling p{static_cast<PoolKind>(random() % (real ? 3 : 2)),
                      type,
                      window(),
                      window(),
                      kLengths[trial % 12],
                      real ? -0.5F : 1,
                      real ? 0.9F : 120};
      const Array image = Random(type, {p.y.input, p.x.input, p.channels}, trial);
      const Doubles expected = PoolPlainly(p, image.Numbers());
      ExpectNear(Written(type, std::ssize(expected),
                         [&](std::byte* out) {
                           for (int64_t row = p.y.output - 1; row >= 0; --row) {
                             PoolRow(p, image.data.data(), row,
                                     out + ByteSize(type, row * p.x.output * p.channels));
                           }
                         }),
                 expected, 1e-6);
      std::vector<std::byte> scratch(SlidingScratchBytes(p));
      ExpectNear(
          Written(type, std::ssize(expected),
                  [&](void* out) { PoolBySliding(p, image.data.data(), out, scratch.data()); }),
          expected, 1e-6);
    }
  });
}

TEST(PoolKernels, FindThePlaceOfEachMaximum) {
  const Window whole = *Window::Make(3, 3, 1, 1, static_cast<int>(Padding::kValid));
  ForEachTarget([&] {
    for (const int channels : kLengths) {
      const Pooling p{PoolKind::kMax, DType::kFloat32, whole, whole, channels, -1, 1};
      const Array image = Random(DType::kFloat32, {3, 3, channels}, 1);
      std::vector<float> maxima(channels);
      std::vector<float> places(channels);
      PoolRowWithPlaces(p, image.data.as<float>(), 0, maxima.data(), places.data());
      ExpectNear({maxima.begin(), maxima.end()}, PoolPlainly(p, image.Numbers()), 0);
      for (int c = 0; c < channels; ++c) {
        EXPECT_EQ(image.data.as<float>()[static_cast<int>(places[c]) * channels + c], maxima[c]);
      }
    }
  });
}

TEST(BilinearKernels, MixNeighbours) {
  const Between positions[] = {{0, 1, 0.25F}, {1, 2, 0.5F}, {2, 2, 0}};
  ForEachTarget([&] {
    for (const int64_t channels : kLengths) {
      const Array pixels = Random(DType::kFloat32, {3, channels}, 1);
      const auto* row = pixels.data.as<float>();
      Doubles expected;
      for (const auto [first, second, weight] : positions) {
        for (int c = 0; c < channels; ++c) {
          expected.push_back(
              std::lerp(row[first * channels + c], row[second * channels + c], weight));
        }
      }
      std::vector<float> out(3 * channels + kInterpolationSlack);
      InterpolatePixels(row, 3, channels, positions, out.data());
      ExpectNear({out.begin(), out.begin() + 3 * channels}, expected, 1e-6);
      InterpolateRuns(row, row + channels, 0.25F, out.data() + 1, channels);
      ExpectNear({&out[1], &out[1 + channels]}, {expected.begin(), expected.begin() + channels},
                 1e-6);
    }
  });
}

}  // namespace
}  // namespace tflserve::testing
