#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "runtime/kernels/binary.h"
#include "runtime/kernels/broadcasting.h"
#include "runtime/kernels/convert.h"
#include "runtime/kernels/unary.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int kLengths[] = {0, 1, 3, 4, 5, 8, 15, 16, 17, 63, 64, 65, 200};

// Floats of every magnitude, a close grid around 0, and the special ones.
std::vector<float> AllSortsOfFloats() {
  std::vector<float> all = {0,    -0.0F, kInfinity, -kInfinity,  kNan,  0.5F, 1.5F,
                            2.5F, -0.5F, 88.7F,     0.49999997F, 88.8F, -103, 8388609};
  for (uint32_t bits = 1; bits < 0x7F800000; bits += 999'983) {
    all.insert(all.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  for (int step = -1500; step <= 1500; ++step) all.push_back(static_cast<float>(step) * 0.00777F);
  return all;
}

bool Close(float found, double exact, double allowed) {
  const auto expected = static_cast<float>(exact);
  return found == expected || (std::isnan(found) && std::isnan(expected)) ||
         (std::isfinite(expected) && std::abs(found - exact) <= allowed);
}

struct UnaryCase {
  Unary function;
  double (*exact)(double);
  double error = 0;       // As a share of the result.
  double error_of_x = 0;  // As a share of the argument.
  double least_error = 0;
};

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// clang-format off
const UnaryCase kUnaryCases[] = {
    {Unary::kAbs,        [](double x) { return std::abs(x); }},
    {Unary::kNeg,        [](double x) { return -x; }},
    {Unary::kSign,       [](double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }},
    {Unary::kSquare,     [](double x) { return x * x; }},
    {Unary::kSqrt,       [](double x) { return std::sqrt(x); }},
    {Unary::kFloor,      [](double x) { return std::floor(x); }},
    {Unary::kCeil,       [](double x) { return std::ceil(x); }},
    {Unary::kRound,      [](double x) { return std::nearbyint(x); }},
    {Unary::kClamp,      [](double x) { return std::clamp(x, -1.0, 6.0); }},
    {Unary::kLeakyRelu,  [](double x) { return x < 0 ? x / 4 : x; }},
    {Unary::kRsqrt,      [](double x) { return 1 / std::sqrt(x); }, 2e-7},
    {Unary::kExp,        [](double x) { return std::exp(x); }, 3e-7, 0, 2e-45},
    {Unary::kLog,        [](double x) { return std::log(x); }, 3e-7},
    {Unary::kSin,        [](double x) { return std::sin(x); }, 3e-7},
    {Unary::kCos,        [](double x) { return std::cos(x); }, 3e-7},
    {Unary::kElu,        [](double x) { return x < 0 ? std::expm1(x) : x; }, 3e-7},
    {Unary::kTanh,       [](double x) { return std::tanh(x); }, 4e-7},
    {Unary::kSigmoid,    Sigmoid, 4e-7, 0, 1e-38},
    {Unary::kSwish,      [](double x) { return x * Sigmoid(x); }, 4e-7, 0, 1e-36},
    {Unary::kGelu,       [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }, 0, 3e-7, 2e-45},
    {Unary::kGeluByTanh, [](double x) { return x * Sigmoid(1.5957691216 * (x + 0.044715 * x * x * x)); },
                         0, 3e-7, 2e-45},
    {Unary::kHardSwish,  [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }, 0, 2e-7, 2e-45},
};
// clang-format on

TEST(UnaryKernels, AreWithinAFewUlpEverywhere) {
  const std::vector<float> in = AllSortsOfFloats();
  ForEachTarget([&] {
    for (const UnaryCase& test : kUnaryCases) {
      std::vector<float> out(in.size());
      ApplyUnary(test.function, in.data(), out.data(), std::ssize(in),
                 {.low = -1, .high = 6, .slope = 0.25F});
      for (size_t i = 0; i < in.size(); ++i) {
        const double exact = test.exact(in[i]);
        const double allowed =
            test.error * std::abs(exact) + test.error_of_x * std::abs(in[i]) + test.least_error;
        if (Close(out[i], exact, allowed)) continue;
        ADD_FAILURE() << "function " << static_cast<int>(test.function) << " of " << in[i] << " is "
                      << out[i] << ", off by " << out[i] - exact;
        break;
      }
    }
  });
}

TEST(UnaryKernels, WorkInPlaceAndStopAtTheEnd) {
  ForEachTarget([] {
    for (const int length : kLengths) {
      std::vector<float> values(length + 1, 3);
      ApplyUnary(Unary::kSquare, values.data(), values.data(), length);
      EXPECT_EQ(std::ranges::count(values, 9), length);
      EXPECT_EQ(values.back(), 3);
    }
  });
}

TEST(UnaryKernels, TakeMagnitudesOfAnySize) {
  ForEachTarget([] {
    for (const int length : kLengths) {
      std::vector<float> parts;
      std::vector<float> expected;
      for (int i = 0; i < length; ++i) {
        const float unit = std::ldexp(1.0F, i * 37 % 240 - 120);
        parts.insert(parts.end(), {3 * unit, -4 * unit});
        expected.push_back(5 * unit);
      }
      std::vector<float> found(length);
      MagnitudeKernel()(parts.data(), nullptr, found.data(), length, {});
      EXPECT_EQ(found, expected);
    }
  });
}

struct BinaryCase {
  Binary function;
  double (*exact)(double, double);
};

// clang-format off
const BinaryCase kBinaryCases[] = {
    {Binary::kAdd,               [](double a, double b) { return std::clamp(a + b, -2.0, 3.0); }},
    {Binary::kSub,               [](double a, double b) { return std::clamp(a - b, -2.0, 3.0); }},
    {Binary::kMul,               [](double a, double b) { return std::clamp(a * b, -2.0, 3.0); }},
    {Binary::kDiv,               [](double a, double b) { return std::clamp(a / b, -2.0, 3.0); }},
    {Binary::kPow,               [](double a, double b) { return std::pow(a, b); }},
    {Binary::kAtan2,             [](double a, double b) { return std::atan2(a, b); }},
    {Binary::kMax,               [](double a, double b) { return a > b ? a : b; }},
    {Binary::kMin,               [](double a, double b) { return a < b ? a : b; }},
    {Binary::kSquaredDifference, [](double a, double b) { return (a - b) * (a - b); }},
    {Binary::kFloorDiv,          [](double a, double b) { return std::floor(a / b); }},
    {Binary::kPrelu,             [](double a, double b) { return a < 0 ? a * b : a; }},
    {Binary::kEqual,             [](double a, double b) -> double { return a == b; }},
    {Binary::kNotEqual,          [](double a, double b) -> double { return a != b; }},
    {Binary::kLess,              [](double a, double b) -> double { return a < b; }},
    {Binary::kLessEqual,         [](double a, double b) -> double { return a <= b; }},
    {Binary::kGreater,           [](double a, double b) -> double { return a > b; }},
    {Binary::kGreaterEqual,      [](double a, double b) -> double { return a >= b; }},
};
// clang-format on

TEST(BinaryKernels, MatchPlainArithmetic) {
  const float values[] = {2, 3, -1.5F, 0, 0.25F, kNan, kInfinity};
  ForEachTarget([&] {
    for (const BinaryCase& test : kBinaryCases) {
      for (const int length : kLengths) {
        std::vector<float> a(length);
        std::vector<float> b(length);
        for (int i = 0; i < length; ++i) {
          a[i] = values[i % 7];
          b[i] = values[i / 7 % 7];
        }
        std::vector<float> out(length);
        BinaryKernel(test.function, DType::kFloat32)(a.data(), b.data(), out.data(), length,
                                                     {.low = -2, .high = 3});
        const auto* bools = reinterpret_cast<const uint8_t*>(out.data());
        for (int i = 0; i < length; ++i) {
          const float found = IsComparison(test.function) ? static_cast<float>(bools[i]) : out[i];
          ASSERT_TRUE(Close(found, test.exact(a[i], b[i]), 1e-6))
              << static_cast<int>(test.function) << " of " << a[i] << ", " << b[i] << ": " << found;
        }
      }
    }
  });
}

TEST(BinaryKernels, RequantizeSumsAndProductsOfBytes) {
  const Coefficients c{.low = -100,
                       .high = 120,
                       .a_scale = 0.5F,
                       .b_scale = -0.125F,
                       .a_zero = 3,
                       .b_zero = -7,
                       .out_zero = 5};
  ForEachTarget([&] {
    for (const int length : kLengths) {
      const Array a = Random(DType::kInt8, {length}, 1);
      const Array b = Random(DType::kInt8, {length}, 2);
      std::vector<int8_t> sums(length);
      std::vector<int8_t> products(length);
      QuantizedSumKernel(DType::kInt8)(a.data.data(), b.data.data(), sums.data(), length, c);
      QuantizedProductKernel(DType::kInt8)(a.data.data(), b.data.data(), products.data(), length,
                                           c);
      for (int i = 0; i < length; ++i) {
        const double x = (a.data.as<int8_t>()[i] - 3) * 0.5;
        const double y = (b.data.as<int8_t>()[i] + 7) * -0.125;
        ASSERT_EQ(sums[i], std::clamp(std::round(x + y), -100.0, 120.0) + 5);
        ASSERT_EQ(products[i], std::clamp(std::round(x * y), -100.0, 120.0) + 5);
      }
    }
  });
}

// The element of `operand` that broadcasts to element `index` of `result`.
int64_t SourceOf(const Shape& operand, const Shape& result, int64_t index) {
  const Shape padded = operand.PaddedTo(result.rank());
  int64_t source = 0;
  for (int axis = 0; axis < result.rank(); ++axis) {
    source =
        source * padded[axis] + index / result.After(axis).Count() % result[axis] % padded[axis];
  }
  return source;
}

TEST(Broadcasting, GivesEachBlockItsOperands) {
  std::mt19937 random(1);
  ForEachTarget([&] {
    for (int trial = 0; trial < 100; ++trial) {
      Shape result;
      Shape operand;
      for (int axis = 0; axis < trial % 5; ++axis) {
        result.Append(1 + random() % (axis == trial % 3 ? 40 : 4));
        operand.Append(random() % 2 == 0 ? 1 : result[axis]);
      }
      const Shape* const operands[] = {&result, &operand};
      const int64_t longest = 1 + random() % 70;
      const Broadcasting loop(result, operands, longest);
      std::vector<int16_t> positions(operand.Count());
      std::iota(positions.begin(), positions.end(), 0);
      std::vector<std::byte> buffer(2 * longest + Broadcasting::kSlackBytes);
      OperandReader reader(1, reinterpret_cast<const std::byte*>(positions.data()), 2,
                           buffer.data());

      int64_t done = 0;
      const auto check = [&](const Broadcasting::Block& block) {
        ASSERT_EQ(block.start, done);
        ASSERT_LE(block.length, longest);
        const auto* values = reinterpret_cast<const int16_t*>(reader.Read(loop, block));
        for (int64_t i = 0; i < block.length; ++i) {
          ASSERT_EQ(values[i], SourceOf(operand, result, done++));
        }
      };
      const auto split = static_cast<int64_t>(random() % loop.blocks());
      loop.ForEachBlock(0, split, check);
      loop.ForEachBlock(split, loop.blocks(), check);
      ASSERT_EQ(done, result.Count());
    }
  });
}

template <typename T>
std::vector<T> Encoded(const Encoding& encoding, const std::vector<float>& reals) {
  std::vector<T> stored(reals.size());
  FromFloats(encoding, reals.data(), stored.data(), std::ssize(reals));
  return stored;
}

TEST(Convert, QuantizesWithTiesAwayFromZeroAndSaturates) {
  const std::vector<float> reals = {0.25F, -0.25F, 1.25F, 0.2F, 1e9F, -kInfinity, kNan};
  ForEachTarget([&] {
    EXPECT_THAT(Encoded<int8_t>({DType::kInt8, 0.5F, 10}, reals),
                ::testing::ElementsAre(11, 9, 13, 10, 127, -128, -128));
    EXPECT_THAT(Encoded<uint8_t>({DType::kUint8, 0.5F, 200}, reals),
                ::testing::ElementsAre(201, 199, 203, 200, 255, 0, 0));
    EXPECT_THAT(Encoded<int16_t>({DType::kInt16, 0.5F, 0}, reals),
                ::testing::ElementsAre(1, -1, 3, 0, 32767, -32768, -32768));
  });
}

TEST(Convert, RoundsSmallFloatsToEven) {
  ForEachTarget([] {
    EXPECT_THAT(
        Encoded<uint16_t>({DType::kFloat16}, {1, 2049, 2051, 65519, 65520, -0x1p-24F, 0x1p-25F}),
        ::testing::ElementsAre(0x3C00, 0x6800, 0x6802, 0x7BFF, 0x7C00, 0x8001, 0));
    EXPECT_THAT(Encoded<uint16_t>({DType::kBfloat16}, {1, 257, 259, -kInfinity, kNan}),
                ::testing::ElementsAre(0x3F80, 0x4380, 0x4382, 0xFF80, 0x7FC0));
    EXPECT_THAT(Encoded<uint8_t>({DType::kFloat8E4m3}, {1, 448, 464, 465, -0x1p-9F}),
                ::testing::ElementsAre(0x38, 0x7E, 0x7E, 0x7F, 0x81));
    EXPECT_THAT(Encoded<uint8_t>({DType::kFloat8E5m2}, {1, 57344, 1e6F, 0x1p-16F}),
                ::testing::ElementsAre(0x3C, 0x7B, 0x7C, 0x01));
  });
}

TEST(Convert, GivesBackEveryStoredValue) {
  using enum DType;
  const Encoding encodings[] = {{kFloat16},        {kBfloat16},       {kFloat8E4m3},
                                {kFloat8E5m2},     {kInt8, 0.3F, -9}, {kUint8, 7, 131},
                                {kInt16, 1e-3F, 0}};
  std::vector<uint16_t> stored(65535);
  std::iota(stored.begin(), stored.end(), 0);
  ForEachTarget([&] {
    for (const Encoding& encoding : encodings) {
      const int width = ByteWidth(encoding.type);
      std::vector<float> reals(width == 1 ? 511 : stored.size());
      ToFloats(encoding, stored.data(), reals.data(), std::ssize(reals));
      std::vector<uint16_t> again(stored.size());
      FromFloats(encoding, reals.data(), again.data(), std::ssize(reals));
      for (size_t i = 0; i < reals.size(); ++i) {
        if (std::isnan(reals[i])) continue;
        ASSERT_EQ(std::memcmp(reinterpret_cast<char*>(stored.data()) + i * width,
                              reinterpret_cast<char*>(again.data()) + i * width, width),
                  0)
            << ToString(encoding.type) << " " << reals[i];
      }
    }
  });
}

TEST(Convert, RecodesAndLooksUpBytes) {
  std::vector<uint8_t> table(256);
  for (int i = 0; i < 256; ++i) table[i] = i * 7 + 1;
  ForEachTarget([&] {
    for (const int length : {0, 1, 31, 32, 33, 64, 65, 1500}) {
      const Array bytes = Random(DType::kUint8, {length}, 3);
      const auto* in = bytes.data.as<uint8_t>();
      std::vector<uint8_t> found(length);
      std::vector<int8_t> twins(length);
      std::vector<int16_t> wide(length);
      LookUpBytes(table.data(), in, found.data(), length);
      Recode({DType::kUint8, 2, 130}, {DType::kInt8, 2, 2}, in, twins.data(), length);
      Recode({DType::kUint8, 2, 130}, {DType::kInt16, 0.5F, 0}, in, wide.data(), length);
      for (int i = 0; i < length; ++i) {
        ASSERT_EQ(found[i], table[in[i]]);
        ASSERT_EQ(twins[i], in[i] - 128);
        ASSERT_EQ(wide[i], (in[i] - 130) * 4);
      }
    }
  });
}

}  // namespace
}  // namespace tflserve::testing
