#include "runtime/kernels/rescale.h"

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

std::vector<int16_t> Rescaled(const std::vector<float>& sums, const std::vector<float>& multipliers,
                              const Requantization& requantization) {
  std::vector<int16_t> out(sums.size());
  RescaleToInt16(sums.data(), std::ssize(sums), multipliers, requantization, out.data());
  return out;
}

TEST(RescaleToInt16, SendsTiesUpAndSaturates) {
  ForEachTarget([] {
    EXPECT_THAT(
        Rescaled({2, 6, -2, -6, 5, -7, 131066, -131070, 1e9, -1e9, 1e30, -1e30}, {0.25},
                 {0, -32768, 32767}),
        ::testing::ElementsAre(1, 2, 0, -1, 1, -2, 32767, -32767, 32767, -32768, 32767, -32768));
  });
}

TEST(RescaleToInt16, TakesAMultiplierForEachChannel) {
  ForEachTarget([] {
    EXPECT_THAT(Rescaled({10, 10, 10, -3, -3, 100}, {1, 0.5, 2}, {7, 5, 200}),
                ::testing::ElementsAre(17, 12, 27, 5, 6, 200));
  });
}

}  // namespace
}  // namespace tflserve::testing
