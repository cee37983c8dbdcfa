#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/edit/outline.h"
#include "tests/unit/passes/pass_test.h"

namespace tflserve::testing {
namespace {

using enum DType;

class Editing : public PassTest {
 protected:
  // Nodes are numbered from 1, in the order that they were built.
  Editor& Open() {
    Graph graph = *g_.Parse();
    allowances_.emplace(graph, options_);
    editor_.emplace(std::move(graph), options_, *allowances_);
    return editor_->subgraph(0);
  }

  PassOptions options_;
  std::optional<Allowances> allowances_;
  std::optional<GraphEditor> editor_;
};

TEST_F(Editing, FactsIgnoreTheShapesThatIntermediatesDeclare) {
  const int y = g_.Op("TRANSPOSE", {g_.Input(kFloat32, {2, 3}), Ints(g_, {1, 0})});
  g_.tensor(y).shape = {7, 7};
  g_.tensor(y).ranked = true;
  g_.Output(y);
  EXPECT_EQ(Open().facts(y).shape(), (Shape{3, 2}));
}

TEST_F(Editing, FactsFollowOpenImageSizesThroughAResidualBlock) {
  const int x = g_.Input(kFloat32, {-1, -1, -1, 4});
  const auto convolve = [&](int in, int taps, int stride, Padding padding) {
    return g_.Op("CONV_2D", {in, Weights(g_, {4, taps, taps, 4}, 1), Weights(g_, {4}, 2)},
                 {{"padding", padding},
                  {"stride_h", stride},
                  {"stride_w", stride},
                  {"dilation_h", 1},
                  {"dilation_w", 1}});
  };
  const int padded = g_.Op("PAD", {x, g_.Constant(I32({4, 2}, {0, 0, 1, 1, 1, 1, 0, 0}))});
  const int same = convolve(x, 3, 1, Padding::kSame);
  const int valid = convolve(x, 3, 1, Padding::kValid);
  const int halved = convolve(padded, 3, 2, Padding::kValid);
  const int shortcut = convolve(x, 1, 2, Padding::kSame);
  g_.Output(x);

  const Editor& edit = Open();
  EXPECT_TRUE(edit.SameShape(same, x));
  EXPECT_TRUE(edit.SameShape(halved, shortcut));
  EXPECT_FALSE(edit.SameShape(valid, x));
  EXPECT_FALSE(edit.SameShape(halved, x));
}

TEST_F(Editing, FactsFollowAnOpenLengthThroughShapeArithmetic) {
  const int x = g_.Input(kFloat32, {-1, 8});
  const int other = g_.Input(kFloat32, {-1, 8});
  const int heads = g_.Op("RESHAPE", {x, Ints(g_, {-1, 2, 4})});
  const int target = g_.Op("PACK", {SizeOf(g_, heads, 0), Int(g_, 8)}, {{"count", 2}});
  const int back = g_.Op("RESHAPE", {heads, target});
  const int sum = g_.Op("ADD", {x, other});
  const int again = g_.Op("ADD", {sum, x});
  g_.Output(x);

  const Editor& edit = Open();
  EXPECT_TRUE(edit.SameShape(back, x));
  EXPECT_FALSE(edit.SameShape(sum, x));  // x may have one row, and broadcast.
  EXPECT_TRUE(edit.SameShape(again, sum));
}

TEST_F(Editing, FactsKeepOnlyTheDimensionsThatALoopKeeps) {
  SubgraphBuilder condition = g_.AddSubgraph();
  SubgraphBuilder body = g_.AddSubgraph();
  condition.Output(
      Less(condition, SizeOf(condition, condition.Input(kFloat32), 0), Int(condition, 9)));
  condition.Input(kFloat32);
  const int growing = body.Input(kFloat32);
  const int steady = body.Input(kFloat32);
  body.Output(body.Op("CONCATENATION", {growing, steady}));
  body.Output(body.Op("NEG", {steady}));
  const int x = g_.Input(kFloat32, {2, 3});
  const std::vector<int> results = g_.While({x, x}, condition, body);
  g_.Output(x);

  const Editor& edit = Open();
  EXPECT_EQ(edit.facts(results[0]).Size(0), -1);
  EXPECT_EQ(edit.facts(results[0]).Size(1), 3);
  EXPECT_EQ(edit.facts(results[1]).shape(), (Shape{2, 3}));
}

TEST_F(Editing, OutlineMovesReadersBehindTheFusedNodeAndRefusesCycles) {
  const int x = g_.Input(kFloat32, {4});
  const int a = g_.Op("NEG", {x});
  const int reader = g_.Op("TANH", {a});
  const int b = g_.Op("MUL", {a, Real(g_, 2)});
  g_.Output(g_.Op("ADD", {reader, b}));

  Editor& edit = Open();
  EXPECT_EQ(Outline(edit, std::vector{1, 4}, "BOTH"), kAbsent);
  const int fused = Outline(edit, std::vector{3, 1}, "BOTH");
  ASSERT_NE(fused, kAbsent);
  EXPECT_THAT(OpsOf(edit.Build()), ElementsAre("BOTH", "TANH", "ADD"));
  EXPECT_THAT(edit.node(fused).inputs, ElementsAre(x));
  EXPECT_THAT(edit.node(fused).outputs, ElementsAre(a, b));
  EXPECT_THAT(OpsOf(*edit.node(fused).parts), ElementsAre("NEG", "MUL"));
}

using Cleanup = PassTest;

TEST_F(Cleanup, FoldsConstantsAndFixedShapes) {
  const int x = g_.Input(kFloat32, {2, 3});
  const int count = OpAs(kFloat32, g_, "CAST", {SizeOf(g_, x, 1)});
  g_.Output(g_.Op("DIV", {x, g_.Op("ADD", {count, Real(g_, 1)})}));
  EXPECT_THAT(Simplify(), ElementsAre("DIV"));
  EXPECT_THAT(g_.RunRewritten({F32({2, 3}, {4, 8, 12, 16, 20, 24})}),
              Yields(F32({2, 3}, {1, 2, 3, 4, 5, 6})));
}

TEST_F(Cleanup, LeavesAConstantThatWouldFoldToGigabytes) {
  g_.Output(OpAs(kFloat32, g_, "FILL", {Ints(g_, {30'000, 30'000}), Real(g_, 1)}));
  EXPECT_THAT(Rewrite(), ElementsAre("FILL"));
}

TEST_F(Cleanup, LeavesAFaultForTheCallThatReachesIt) {
  SubgraphBuilder faulty = g_.AddSubgraph();
  SubgraphBuilder sound = g_.AddSubgraph();
  faulty.Output(faulty.Op("GATHER", {Ints(faulty, {1, 2}), Int(faulty, 5)}));
  sound.Output(Int(sound, 7));
  g_.Output(g_.If(g_.Input(kBool, {}), {}, faulty, sound)[0]);
  EXPECT_THAT(g_.RunRewritten({Bools({}, {0})}), Yields(I32({}, {7})));
  EXPECT_THAT(g_.RunRewritten({Bools({}, {1})}), FailsWith("is 5"));
}

TEST_F(Cleanup, RefusesABranchWhoseWeightsFoldToTheWrongRank) {
  SubgraphBuilder faulty = g_.AddSubgraph();
  SubgraphBuilder sound = g_.AddSubgraph();
  const int weights = faulty.Op("NEG", {Weights(faulty, {2}, 1)});
  faulty.Output(faulty.Op("FULLY_CONNECTED", {faulty.Input(kFloat32), weights}));
  sound.Output(sound.Input(kFloat32));
  const int which = g_.Input(kBool, {});
  g_.Output(g_.If(which, {g_.Input(kFloat32, {1, 2})}, faulty, sound)[0]);
  EXPECT_THAT(Message(g_.Load().status()), HasSubstr("the weights have shape [2]; expected 2"));
}

TEST_F(Cleanup, ExpandsLargeHalfWeightsForServingButNotForExport) {
  const int half = g_.Constant(Random(kFloat16, {300, 300}, 1));
  const int x = g_.Input(kFloat32, {300, 300});
  g_.Output(g_.Op("MAXIMUM", {x, OpAs(kFloat32, g_, "DEQUANTIZE", {half})}));
  EXPECT_THAT(Rewrite(), ElementsAre("MAXIMUM"));
  EXPECT_THAT(Simplify(), ElementsAre("DEQUANTIZE", "MAXIMUM"));
}

TEST_F(Cleanup, KeepsAnEmbeddingTableCompressed) {
  const Array table = I8({3, 2}, {10, 11, 20, 21, 30, 31});
  const int ids = g_.Input(kInt32, {1, -1});
  for (const Array& stored : {table.Quantized(0.5), table.PerChannel({1, 2, 3}, 0)}) {
    g_.Output(g_.Op("GATHER", {OpAs(kFloat32, g_, "DEQUANTIZE", {g_.Constant(stored)}), ids}));
  }
  EXPECT_THAT(Rewrite(),
              ElementsAre("GATHER", "DEQUANTIZE", "RESHAPE", "EMBEDDING_LOOKUP", "RESHAPE"));
  EXPECT_THAT(g_.RunRewritten({I32({1, 2}, {2, 0})}),
              YieldsAll({F32({1, 2, 2}, {15, 15.5, 5, 5.5}), F32({1, 2, 2}, {90, 93, 10, 11})}));
}

TEST_F(Cleanup, DropsDeadAndRepeatedNodesButNoRandomOnes) {
  const int x = g_.Input(kFloat32, {2});
  g_.Op("EXP", {x});
  for (int k = 0; k < 2; ++k) {
    g_.Output(g_.Op("MUL", {g_.Op("TANH", {x}), Real(g_, 3)}));
    g_.Output(OpAs(kFloat32, g_, "RANDOM_UNIFORM", {Ints(g_, {2})}));
  }
  EXPECT_THAT(Simplify(), ElementsAre("TANH", "MUL", "RANDOM_UNIFORM", "RANDOM_UNIFORM"));
}

TEST_F(Cleanup, KeepsNodesThatDifferOnlyInOptionsOrScale) {
  const int x = g_.Input(kFloat32, {2});
  for (const float number : {0.25F, 0.5F}) {
    g_.Output(g_.Op("LEAKY_RELU", {x}, {{"alpha", number}}));
    g_.Output(g_.Op("QUANTIZE", {x}, {}, {Typed(kInt8, number)})[0]);
  }
  EXPECT_EQ(Simplify().size(), 4);
}

TEST_F(Cleanup, RemovesIdentitiesAtAnOpenSize) {
  const int x = g_.Input(kFloat32, {-1, 3});
  const int ones = OpAs(kFloat32, g_, "FILL", {ShapeOf(g_, x), Real(g_, 1)});
  int y = g_.Op("MUL", {ones, g_.Op("CAST", {x})});
  y = g_.Op("RESHAPE", {g_.Op("RESHAPE", {y, Ints(g_, {-1})}), Ints(g_, {-1, 3})});
  for (int k = 0; k < 2; ++k) y = g_.Op("TRANSPOSE", {y, Ints(g_, {1, 0})});
  y = g_.Op("SLICE", {y, Ints(g_, {0, 0}), Ints(g_, {-1, 3})});
  g_.Output(g_.Op("SUB", {y, Real(g_, 0)}));
  EXPECT_THAT(Simplify(), IsEmpty());
  ExpectSameAnswers({Random(kFloat32, {2, 3}, 1)});
}

TEST_F(Cleanup, KeepsWhatOnlyLooksLikeAnIdentity) {
  const int x = g_.Input(kFloat32, {3});
  g_.Output(g_.Op("MUL", {x, g_.Constant(F32({2, 1}, {1, 1}))}));
  g_.Output(g_.Op("MUL", {x, Real(g_, 1)}, {{"activation", Activation::kRelu}}));
  g_.Output(g_.Op("STRIDED_SLICE", {x, Ints(g_, {0}), Ints(g_, {0}), Ints(g_, {-1})},
                  {{"begin_mask", 1}, {"end_mask", 1}}));
  g_.Output(g_.Op("ADD", {x, Real(g_, 0)}));  // It turns -0 into 0.
  EXPECT_THAT(Simplify(), ElementsAre("MUL", "MUL", "STRIDED_SLICE", "ADD"));
}

TEST_F(Cleanup, KeepsAReshapeThatChecksAnOpenSize) {
  const int checked = g_.Op("RESHAPE", {g_.Input(kFloat32, {-1}), Ints(g_, {2, 2})});
  g_.Output(g_.Op("RESHAPE", {checked, Ints(g_, {-1})}));
  EXPECT_THAT(g_.RunRewritten({F32({3}, {1, 2, 3})}), FailsWith("cannot reshape"));
}

TEST_F(Cleanup, FreezesOnlyVariablesThatNoCallWrites) {
  const auto handle = [](SubgraphBuilder& b, const char* name) {
    return OpAs(kResource, b, "VAR_HANDLE", {}, {{"shared_name", name}});
  };
  SubgraphBuilder initializer = g_.AddSubgraph();
  initializer.Op("ASSIGN_VARIABLE", {handle(initializer, "gain"), Real(initializer, 3)}, {}, {});
  initializer.Op("ASSIGN_VARIABLE", {handle(initializer, "last"), Real(initializer, 5)}, {}, {});
  g_.Op("CALL_ONCE", {}, {}, {});
  g_.last_node().subgraphs = {initializer.index()};
  const int x = g_.Input(kFloat32, {});
  const int last = handle(g_, "last");
  g_.Output(OpAs(kFloat32, g_, "READ_VARIABLE", {last}));
  const int gain = OpAs(kFloat32, g_, "READ_VARIABLE", {handle(g_, "gain")});
  g_.Op("ASSIGN_VARIABLE", {last, g_.Op("MUL", {x, gain})}, {}, {});
  g_.Output(OpAs(kFloat32, g_, "READ_VARIABLE", {last}));

  EXPECT_THAT(Simplify(), ElementsAre("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "MUL",
                                      "ASSIGN_VARIABLE", "READ_VARIABLE"));
  EXPECT_THAT(g_.RunRewritten({F32({}, {2})}), YieldsAll({F32({}, {5}), F32({}, {6})}));
}

TEST_F(Cleanup, SharesWhatTwoSubgraphsDeriveFromOneConstant) {
  const Array half = Random(kFloat16, {4000}, 1);
  SubgraphBuilder branches[] = {g_.AddSubgraph(), g_.AddSubgraph()};
  for (SubgraphBuilder& b : branches) {
    b.Output(OpAs(kFloat32, b, "DEQUANTIZE", {b.Constant(half)}));
  }
  g_.Output(g_.If(g_.Input(kBool, {}), {}, branches[0], branches[1])[0]);
  ASSERT_THAT(Rewrite(), ElementsAre("IF"));
  EXPECT_EQ(StoredBytes(result_), 4000 * sizeof(float));
}

TEST_F(Cleanup, CopesWithTwentyThousandOperators) {
  int x = g_.Input(kFloat32, {-1});
  const int one = Real(g_, 1);
  for (int k = 0; k < 10'000; ++k) x = g_.Op("NEG", {g_.Op("MUL", {x, one})});
  g_.Output(x);
  EXPECT_EQ(Simplify().size(), 10'000);
}

}  // namespace
}  // namespace tflserve::testing
