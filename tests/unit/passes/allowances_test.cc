// Small models from which the passes could make a great deal. They stop in time.
#include "runtime/graph/bulk.h"
#include "runtime/passes/edit/evaluate.h"
#include "runtime/passes/edit/graph_editor.h"
#include "tests/unit/passes/pass_test.h"

namespace tflserve::testing {
namespace {

using enum DType;

constexpr int64_t kLimit = 64 << 10;

class Allowed : public PassTest {
 protected:
  // The bytes of constants that the passes add, where they may add kLimit.
  int64_t AddedBytes() {
    Graph graph = g_.Parse().value();
    const int64_t before = StoredBytes(graph);
    EXPECT_EQ(RunPasses(graph, {.validate = true, .max_weight_bytes = kLimit}), OkStatus());
    return StoredBytes(graph) - before;
  }

  // The Bulk of all the subgraphs that the passes leave.
  int64_t BulkAfterwards() {
    Rewrite();
    EXPECT_THAT(result_.subgraphs, Not(IsEmpty()));
    int64_t bulk = 0;
    for (const Subgraph& subgraph : result_.subgraphs) bulk += Bulk(subgraph);
    return bulk;
  }

  // A constant whose scales have a Bulk of about 1,000.
  int ManyScales() {
    constexpr int kCount = 43'000;
    return g_.Constant(Random(kInt8, {kCount, 1}, 1).PerChannel(std::vector(kCount, 0.5F), 0));
  }
};

TEST_F(Allowed, BiasesOfProductsThatShareTheirWeights) {
  const int weights = Weights(g_, {4096, 1}, 1);
  for (int k = 1; k <= 32; ++k) {
    const int product = g_.Op("FULLY_CONNECTED", {g_.Input(kFloat32, {2, 1}), weights});
    g_.Output(g_.Op("ADD", {product, Real(g_, k)}));
  }
  EXPECT_LE(AddedBytes(), kLimit);
}

TEST_F(Allowed, GainsOfNorms) {
  const int x = g_.Input(kFloat32, {1, 4096});
  const int mean = g_.Op("MEAN", {g_.Op("SQUARE", {x}), Ints(g_, {1})}, {{"keep_dims", 1}});
  for (int k = 2; k <= 32; ++k) {
    const int factor = g_.Op("RSQRT", {g_.Op("ADD", {mean, Real(g_, k)})});
    g_.Output(g_.Op("MUL", {g_.Op("MUL", {x, factor}), Real(g_, k)}));
  }
  EXPECT_LE(AddedBytes(), kLimit);
}

TEST_F(Allowed, ListsOfTheRowsThatALoopMayWrite) {
  SubgraphBuilder condition = g_.AddSubgraph();
  condition.Output(Less(condition, condition.Input(kInt32), Int(condition, 100'000)));
  condition.Input(kFloat32);
  SubgraphBuilder body = g_.AddSubgraph();
  const int i = body.Input(kInt32);
  body.Output(body.Op("ADD", {i, Int(body, 1)}));
  body.Output(WriteRow(body, body.Input(kFloat32), i, Weights(body, {1, 1}, 1)));
  g_.Output(g_.While({Int(g_, 0), g_.Input(kFloat32, {60'000, 1})}, condition, body)[1]);
  EXPECT_LE(AddedBytes(), kLimit);
}

TEST_F(Allowed, CopiesOfAConstantForEachBranch) {
  std::vector<int> branches;
  for (int k = 0; k < 100; ++k) {
    SubgraphBuilder branch = g_.AddSubgraph();
    const int table = branch.Input(kInt8);
    branch.Output(branch.Op("TILE", {table, branch.Input(kInt32)}));
    branches.push_back(branch.index());
  }
  const std::vector<int> inputs = {g_.Input(kInt32, {}), ManyScales(), g_.Input(kInt32, {2})};
  g_.Output(g_.Op("STABLEHLO_CASE", inputs, {}, {kInt8})[0]);
  g_.last_node().subgraphs = branches;
  EXPECT_LT(BulkAfterwards(), 30'000);
}

TEST_F(Allowed, CopiesOfWeightsForEachFusedLayer) {
  const int weights = ManyScales();
  for (int k = 0; k < 1100; ++k) {
    g_.Output(g_.Op("GELU", {g_.Op("FULLY_CONNECTED", {g_.Input(kFloat32, {1, 1}), weights})}));
  }
  EXPECT_THAT(Rewrite(), ::testing::Each(::testing::AnyOf("FULLY_CONNECTED", "GELU")));
}

TEST_F(Allowed, WeightsThatArePackedOnlyToLearnAShape) {
  g_.Output(g_.Op("FULLY_CONNECTED", {g_.Input(kFloat32, {1, 128}), Weights(g_, {64, 128}, 1)}));
  const Graph graph = g_.Parse().value();
  const PassOptions options;
  Allowances allowances(graph, options);
  const GraphEditor editor(graph, options, allowances);
  const Editor& edit = editor.subgraph(0);
  allowances.trial_bytes = Allowance(kLimit - 1);
  EXPECT_EQ(Prepare(edit, edit.first()).value().shapes[0], (Shape{1, 64}));
  EXPECT_FALSE(Prepare(edit, edit.first()).has_value());
}

}  // namespace
}  // namespace tflserve::testing
