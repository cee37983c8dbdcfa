// Shapes, memory and lockstep, as a caller of Instance sees them.
#include "runtime/exec/instance.h"

#include <cmath>
#include <deque>

#include "runtime/base/arithmetic.h"
#include "runtime/base/poison.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

Outcome Result(const Instance& instance) {
  RETURN_IF_ERROR(instance.status());
  const TensorView output = instance.output(0);
  return std::vector<Array>{{output.type, output.shape, Bytes::Of(output.bytes), {}}};
}

Outcome Call(Instance& instance, const Array& input) {
  RETURN_IF_ERROR(Run(instance, 0, std::array{input.view()}).status());
  return Result(instance);
}

std::shared_ptr<const Program> Doubler() {
  GraphBuilder g;
  const int x = g.Input(kFloat32, {-1, 2});
  g.tensor(x).name = "x";
  g.Output(g.Op("ADD", {x, x}));
  return g.Load().value();
}

TEST(Instance, ResizesUpDownAndToEmpty) {
  Instance instance(Doubler());
  EXPECT_THAT(Call(instance, F32({1, 2}, {1, 2})), Yields(F32({1, 2}, {2, 4})));
  EXPECT_THAT(Call(instance, F32({2, 2}, {1, 2, 3, 4})), Yields(F32({2, 2}, {2, 4, 6, 8})));
  EXPECT_THAT(Call(instance, F32({0, 2}, {})), Yields(F32({0, 2}, {})));
  EXPECT_TRUE(instance.replanned());
  EXPECT_THAT(Call(instance, F32({1, 3}, {1, 2, 3})),
              FailsWith(R"(input "x" has shape [1,3]; expected [-1,2])"));
  EXPECT_THAT(Call(instance, F32({1, 2}, {5, 6})), Yields(F32({1, 2}, {10, 12})));
  EXPECT_FALSE(instance.replanned());
}

// What a red zone adds to a tensor that is a whole number of cache lines.
constexpr int64_t kGap = RoundUp(kRedZoneBytes, kAlignment);

TEST(Instance, ReusesMemoryAlongAChain) {
  GraphBuilder g;
  int x = g.Input(kFloat32, {1024});
  for (int k = 0; k < 20; ++k) x = g.Op("RESHAPE", {g.Op("NEG", {x})}, {{"shape", {-1, 2}}});
  g.Output(x);
  Instance instance(g.Load(false).value());
  ASSERT_TRUE(Call(instance, Random(kFloat32, {1024}, 0)).ok());
  EXPECT_EQ(instance.arena_bytes(), 4096 + kGap);
}

TEST(Instance, ComputesNestedJoinsInOnePiece) {
  GraphBuilder g;
  int x = g.Op("NEG", {g.Input(kFloat32, {1})});
  for (const double k : {1, 2, 3}) {
    x = g.Op("CONCATENATION", {g.Constant(F32({1}, {k})), x, g.Constant(F32({1}, {10 * k}))});
  }
  g.Output(x);
  Instance instance(g.Load(false).value());
  EXPECT_THAT(Call(instance, F32({1}, {5})), Yields(F32({7}, {3, 2, 1, -5, 10, 20, 30})));
  EXPECT_EQ(instance.arena_bytes(), 64);
}

TEST(Instance, GivesBackWhatOneLargeCallTook) {
  MemoryBudget budget(3 << 20);
  Instance instance(Doubler(), {.max_bytes = 5 << 20, .budget = &budget});
  const auto begin = [&](int64_t rows) {
    return instance.Begin(0, std::array{InputShape{{rows, 2}}});
  };
  EXPECT_TRUE(absl::IsResourceExhausted(begin(1 << 20)));
  EXPECT_TRUE(absl::IsUnavailable(begin(1 << 18)));
  ASSERT_EQ(begin(1 << 17), OkStatus());
  EXPECT_EQ(budget.used(), (2 << 20) + 2 * kGap);
  for (int k = 0; k < 20; ++k) ASSERT_EQ(begin(1), OkStatus());
  EXPECT_EQ(budget.used(), 128);
  EXPECT_EQ(instance.arena_bytes(), 128);
}

TEST(Lockstep, ChangesNoBitAndKeepsFaultsApart) {
  GraphBuilder g;
  std::vector<double> table = Random(kFloat32, {8, 200}, 1).Numbers();
  table[0] = NAN;
  int x = g.Op("GATHER", {g.Constant(F32({8, 200}, table)), g.Input(kInt32, {-1})});
  x = g.Op("FULLY_CONNECTED", {x, g.Constant(Random(kFloat32, {300, 200}, 2))});
  g.Output(g.Op("FULLY_CONNECTED",
                {g.Op("TANH", {x}), g.Constant(Random(kInt8, {70, 300}, 3).Quantized(0.01F))}));
  const auto program = g.Load().value();

  const std::vector<Array> requests = {I32({1}, {3}),   I32({3}, {1, 2, 7}),
                                       I32({1}, {0}),   I32({1}, {8}),
                                       I32({0}, {}),    I32({20}, std::vector<double>(20, 4)),
                                       I32({2}, {5, 6})};
  std::deque<Instance> instances;
  std::vector<Instance*> running;
  for (const Array& request : requests) {
    Instance& instance = instances.emplace_back(program);
    ASSERT_EQ(instance.Begin(0, std::array{InputShape{request.shape}}), OkStatus());
    std::ranges::copy(request.data.span(), instance.input(0).begin());
    running.push_back(&instance);
  }
  EXPECT_EQ(instances[0].lockstep_width(), kMaxLockstep);
  while (!running.empty()) {
    Advance(running, Clock::time_point::max());
    std::erase_if(running, [](const Instance* instance) { return instance->done(); });
  }
  for (size_t k = 0; k < requests.size(); ++k) {
    EXPECT_THAT(Result(instances[k]), k == 3
                                          ? FailsWith("is 8; expected 0 to 7")
                                          : YieldsAll(RunProgram(program, {requests[k]}).value()));
  }
}

}  // namespace
}  // namespace tflserve::testing
