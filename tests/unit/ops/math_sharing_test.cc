// Large arithmetic operators give the same bytes however their work is divided among threads.
#include <algorithm>

#include "runtime/base/crew.h"
#include "runtime/exec/instance.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

std::vector<Bytes> Outputs(const std::shared_ptr<const Program>& program, const Array& input,
                           Crew* crew) {
  Instance instance(program);
  Instance* const instances[] = {&instance};
  const InputShape shapes[] = {{input.shape}};
  EXPECT_EQ(instance.Begin(0, shapes), OkStatus());
  std::ranges::copy(input.data.span(), instance.input(0).begin());
  const Crew::Busy busy(crew);
  while (!instance.done()) Advance(instances, Clock::time_point::max(), crew);
  EXPECT_EQ(instance.status(), OkStatus());
  std::vector<Bytes> outputs;
  for (size_t k = 0; k < program->signatures()[0].outputs.size(); ++k) {
    outputs.push_back(Bytes::Of(instance.output(static_cast<int>(k)).bytes));
  }
  return outputs;
}

TEST(SharedArithmetic, DoesNotDependOnTheSplit) {
  const Array input = Random(kFloat32, {3, 101, 103, 37}, 1);
  GraphBuilder g;
  const int x = g.Input(kFloat32, input.shape);
  const int bytes = g.Op("QUANTIZE", {x}, {}, {{kInt8, 0.01, 3}})[0];
  const int last = g.Constant(I32({}, {-1}));
  const int per_row = g.Constant(Random(kFloat32, {101, 1, 1}, 2));
  for (const int t : {x, bytes}) {
    g.Output(g.Op("TANH", {t}));
    g.Output(g.Op("SOFTMAX", {t}, {{"beta", 1.0}}));
    g.Output(g.Op("SUB", {t, g.Op("MEAN", {t, last}, {{"keep_dims", 1}})}));
    g.Output(g.Op("ARG_MAX", {t, last}, {}, {kInt64})[0]);
    g.Output(g.Op("RESIZE_BILINEAR", {t, g.Constant(I32({2}, {130, 77}))}));
    for (const int filter : {3, 40}) {
      g.Output(
          g.Op("AVERAGE_POOL_2D", {t},
               {{"filter_h", filter}, {"filter_w", filter}, {"stride_h", 1}, {"stride_w", 2}}));
    }
  }
  g.Output(g.Op("EXP", {g.Op("MUL", {x, per_row})}));
  g.Output(g.Op("ADD_N", {x, x, x}));
  g.Output(g.Op("CUMSUM", {x, last}));

  const auto program = g.Load();
  ASSERT_EQ(program.status(), OkStatus());
  Crew crew(3);
  EXPECT_TRUE(Outputs(*program, input, &crew) == Outputs(*program, input, nullptr));
}

}  // namespace
}  // namespace tflserve::testing
