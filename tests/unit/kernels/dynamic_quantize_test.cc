#include "runtime/kernels/dynamic_quantize.h"

#include <cmath>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

struct Quantized {
  Quantized(const std::vector<float>& values, int64_t count, bool asymmetric)
      : rows(values.size() / count), bytes(values.size()) {
    for (size_t r = 0; r < rows.size(); ++r) rows[r].in = &values[r * count];
    QuantizeRows(rows, count, asymmetric, reinterpret_cast<std::byte*>(bytes.data()), count);
  }

  std::vector<MatmulRow> rows;
  std::vector<int8_t> bytes;
};

TEST(QuantizeRows, SpansEachRowsOwnRange) {
  ForEachTarget([] {
    const std::vector<float> values = {-127, 50, 0, 2, 510, 4, -1, -255, -3, 0, 0, 0};
    const Quantized symmetric(values, 3, false);
    EXPECT_EQ(symmetric.bytes, (std::vector<int8_t>{-127, 50, 0, 0, 127, 1, 0, -127, -1, 0, 0, 0}));
    const Quantized asymmetric(values, 3, true);
    EXPECT_EQ(asymmetric.rows[1].scale, 2);
    EXPECT_EQ(asymmetric.rows[1].zero_point, -128);
    EXPECT_EQ(asymmetric.rows[2].scale, 1);
    EXPECT_EQ(asymmetric.rows[2].zero_point, 127);
    EXPECT_EQ(asymmetric.bytes[7], -128);
  });
}

TEST(QuantizeRows, MarksOnlyTheRowThatIsNotFinite) {
  constexpr int64_t kRows = 11;
  ForEachTarget([] {
    for (const int64_t count : {1, 17, 64, 150}) {
      for (const float odd : {NAN, -NAN, INFINITY, -INFINITY}) {
        std::vector<float> values(kRows * count, 0.5F);
        values[9 * count + count / 2] = odd;
        for (const bool asymmetric : {false, true}) {
          const Quantized result(values, count, asymmetric);
          for (int64_t r = 0; r < kRows; ++r) EXPECT_EQ(std::isnan(result.rows[r].scale), r == 9);
          EXPECT_EQ(result.bytes.back(), 127);
        }
      }
    }
  });
}

}  // namespace
}  // namespace tflserve::testing
