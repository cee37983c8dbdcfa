// Large arithmetic operators give the same bytes however their work is divided among threads.
#include "tests/unit/support/shared_run.h"

namespace tflserve::testing {
namespace {

using enum DType;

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
  const std::vector<Array> alone = RunShared(*program, {input}, 1).value();
  const std::vector<Array> shared = RunShared(*program, {input}, 3).value();
  for (size_t k = 0; k < alone.size(); ++k) EXPECT_TRUE(shared[k].data == alone[k].data) << k;
}

}  // namespace
}  // namespace tflserve::testing
