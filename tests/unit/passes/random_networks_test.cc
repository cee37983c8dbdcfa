// Fusion, sharing of memory and threads must leave a network's answers as they are.
// $TFLSERVE_NETWORKS sets how many networks are tried.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "runtime/kernels/targets.h"
#include "tests/unit/passes/random_network.h"
#include "tests/unit/support/shared_run.h"

namespace tflserve::testing {
namespace {

// Bytes come out the same. A last bit's change can flip a step of dynamic quantization.
double Tolerance(RandomNetwork::Numbers numbers, const std::vector<Array>& outputs) {
  using enum RandomNetwork::Numbers;
  double largest = 1;
  for (const Array& output : outputs) {
    for (const double value : output.Numbers()) largest = std::max(largest, std::abs(value));
  }
  return largest * (numbers == kFloat ? 2e-4 : numbers == kDynamicRange ? 0.1 : 0);
}

void Check(uint32_t seed) {
  const RandomNetwork network(seed);
  const std::vector<Array> inputs = {network.input()};
  const auto plain = network.builder().Load(false);
  const auto fused = network.builder().Load(true);
  ASSERT_EQ(plain.status(), OkStatus());
  ASSERT_EQ(fused.status(), OkStatus());
  const Outcome expected = RunShared(*plain, inputs, 1);
  const Outcome alone = RunProgram(*fused, inputs);
  ASSERT_EQ(expected.status(), OkStatus());
  ASSERT_TRUE(
      ::testing::Value(alone, YieldsAll(*expected, Tolerance(network.numbers(), *expected))));
  ASSERT_TRUE(::testing::Value(RunShared(*fused, inputs, 2 + seed % 5), YieldsAll(*alone)));
}

TEST(RandomNetworks, GiveTheSameAnswersFusedAndShared) {
  const char* asked = std::getenv("TFLSERVE_NETWORKS");
  const uint32_t count = asked != nullptr ? std::stoul(asked) : 300;
  const std::vector<std::string_view> targets = SimdTargets();
  for (uint32_t seed = 0; seed < count; ++seed) {
    const std::string_view target = targets[seed / 6 % 8 < targets.size() ? seed / 6 % 8 : 0];
    SCOPED_TRACE(fmt::format("seed {} on {}", seed, target));
    ASSERT_EQ(UseSimdTarget(target), OkStatus());
    Check(seed);
  }
  ASSERT_EQ(UseSimdTarget(targets.front()), OkStatus());
}

}  // namespace
}  // namespace tflserve::testing
