#include <functional>

#include "tests/unit/passes/pass_test.h"

namespace tflserve::testing {
namespace {

using enum DType;
using Tensors = std::vector<int>;

class Flow : public PassTest {
 protected:
  using Step = std::function<Tensors(SubgraphBuilder&, int counter, const Tensors& state)>;

  // Runs `step` for each counter from 0 up to `limit`, and returns the final state.
  Tensors For(int limit, const Tensors& state, const Step& step) {
    SubgraphBuilder condition = g_.AddSubgraph();
    SubgraphBuilder body = g_.AddSubgraph();
    Tensors initial = {Int(g_, 0), limit};
    initial.insert(initial.end(), state.begin(), state.end());
    Tensors tested;
    Tensors current;
    for (const int t : initial) {
      tested.push_back(condition.Input(g_.tensor(t).type));
      current.push_back(body.Input(g_.tensor(t).type));
    }
    condition.Output(Less(condition, tested[0], tested[1]));
    body.Output(body.Op("ADD", {current[0], Int(body, 1)}));
    body.Output(current[1]);
    for (const int t : step(body, current[0], {current.begin() + 2, current.end()})) body.Output(t);
    const Tensors results = g_.While(initial, condition, body);
    return {results.begin() + 2, results.end()};
  }

  std::vector<std::string> Body() const { return OpsCalledBy("WHILE", 1); }

  SubgraphBuilder Unary(std::string_view op) {
    SubgraphBuilder b = g_.AddSubgraph();
    b.Output(b.Op(op, {b.Input(kFloat32)}));
    return b;
  }

  // The value if false, and the value if true.
  Tensors Switch(int data, int predicate) {
    const DType type = g_.tensor(data).type;
    return g_.Op("Switch", {data, predicate}, {}, {type, type});
  }
};

TEST_F(Flow, InlinesCompositesAndDecidedBranches) {
  SubgraphBuilder negate = Unary("NEG");
  SubgraphBuilder square = Unary("SQUARE");
  const int x = g_.Input(kFloat32, {2});
  int y = g_.If(Less(g_, SizeOf(g_, x, 0), Int(g_, 3)), {x}, negate, square)[0];
  y = OpAs(kFloat32, g_, "STABLEHLO_CASE", {Int(g_, -1), y});
  g_.last_node().subgraphs = {negate.index(), square.index()};
  g_.Output(g_.Op("STABLEHLO_COMPOSITE", {y}));
  g_.last_node().subgraphs = {negate.index()};

  EXPECT_THAT(Rewrite(), Not(Contains(::testing::AnyOf("IF", HasSubstr("STABLEHLO")))));
  EXPECT_EQ(result_.subgraphs.size(), 1);
  EXPECT_THAT(g_.RunRewritten({F32({2}, {2, 3})}), Yields(F32({2}, {-4, -9})));
}

TEST_F(Flow, TrimsTheArgumentsAndResultsOfBranches) {
  SubgraphBuilder branches[] = {g_.AddSubgraph(), g_.AddSubgraph()};
  for (SubgraphBuilder& b : branches) {
    const Tensors in = {b.Input(kFloat32), b.Input(kFloat32), b.Input(kFloat32)};
    b.Output(b.Op(&b == branches ? "MUL" : "SUB", {in[0], in[1]}));
    b.Output(b.Op("EXP", {in[2]}));
    b.Output(in[2]);
  }
  const int flag = g_.Input(kBool, {});
  const Tensors out = g_.If(flag, {g_.Input(kFloat32, {}), Real(g_, 3), g_.Input(kFloat32, {})},
                            branches[0], branches[1]);
  g_.Output(out[0]);
  g_.Output(out[2]);

  ASSERT_THAT(Simplify(), ElementsAre("IF"));
  EXPECT_EQ(First("IF").inputs.size(), 2);
  EXPECT_THAT(OpsCalledBy("IF", 0), ElementsAre("MUL"));
  EXPECT_THAT(g_.RunRewritten({Bools({}, {0}), F32({}, {5}), F32({}, {7})}),
              YieldsAll({F32({}, {2}), F32({}, {7})}));
}

TEST_F(Flow, LeavesAMalformedCallForTheCompilerToReport) {
  SubgraphBuilder negate = Unary("NEG");
  const int x = g_.Input(kFloat32, {});
  g_.Output(g_.If(g_.Constant(Bools({}, {1})), {x, x}, negate, negate)[0]);
  EXPECT_THAT(g_.RunRewritten({F32({}, {1})}), FailsWith("2 values for 1 input"));
}

TEST_F(Flow, MergesEqualVariablesAndDropsUnreadOnes) {
  const int x = g_.Input(kFloat32, {});
  const Tensors out = For(Int(g_, 3), {x, x, x, x}, [](SubgraphBuilder& b, int, const Tensors& s) {
    return Tensors{b.Op("ADD", {s[0], s[1]}), b.Op("ADD", {s[1], s[0]}), b.Op("MUL", {s[2], s[0]}),
                   b.Op("EXP", {s[3]})};
  });
  for (const int k : {0, 1, 2}) g_.Output(out[k]);
  ASSERT_THAT(Simplify(), ElementsAre("WHILE"));
  EXPECT_THAT(Body(), ElementsAre("ADD", "ADD", "MUL"));
  EXPECT_THAT(g_.RunRewritten({F32({}, {1})}),
              YieldsAll({F32({}, {8}), F32({}, {8}), F32({}, {8})}));
}

TEST_F(Flow, KeepsVariablesThatPartOnlyAfterSomeTrips) {
  const int x = g_.Input(kFloat32, {});
  const Tensors out = For(Int(g_, 3), {x, x, x}, [](SubgraphBuilder& b, int, const Tensors& s) {
    return Tensors{s[1], s[2], b.Op("ADD", {s[2], s[2]})};
  });
  for (const int t : out) g_.Output(t);
  EXPECT_THAT(g_.RunRewritten({F32({}, {1})}),
              YieldsAll({F32({}, {2}), F32({}, {4}), F32({}, {8})}));
}

Tensors AddLookUp(SubgraphBuilder& b, int /*counter*/, const Tensors& s) {
  const int picked = b.Op("GATHER", {b.Op("TANH", {s[1]}), s[2]});
  return {b.Op("ADD", {s[0], picked}), s[1], s[2]};
}

TEST_F(Flow, HoistsFromALoopThatMayNotRunOnlyWhatCannotFail) {
  const int trips = g_.Input(kInt32, {});
  const int table = g_.Input(kFloat32, {-1});
  g_.Output(For(trips, {Real(g_, 1), table, g_.Input(kInt32, {})}, AddLookUp)[0]);
  EXPECT_THAT(Simplify(), ElementsAre("TANH", "WHILE"));
  EXPECT_THAT(g_.RunRewritten({I32({}, {0}), F32({1}, {0}), I32({}, {9})}), Yields(F32({}, {1})));
  ExpectSameAnswers({I32({}, {3}), F32({2}, {1, 2}), I32({}, {1})});
}

TEST_F(Flow, HoistsEveryInvariantFromALoopThatDoesRun) {
  const int table = g_.Input(kFloat32, {-1});
  g_.Output(For(Int(g_, 3), {Real(g_, 1), table, g_.Input(kInt32, {})}, AddLookUp)[0]);
  EXPECT_THAT(Simplify(), ElementsAre("TANH", "GATHER", "WHILE"));
  ExpectSameAnswers({F32({2}, {1, 2}), I32({}, {1})});
}

TEST_F(Flow, LeavesARecurrentLayerItsRecurrentProduct) {
  const int x = g_.Input(kFloat32, {-1, 1, 3});
  const int length = SizeOf(g_, x, 0);
  const int rows = OpAs(kFloat32, g_, "FILL",
                        {g_.Op("PACK", {length, Int(g_, 4)}, {{"count", 2}}), Real(g_, 0)});
  const auto cell = [](SubgraphBuilder& b, int i, const Tensors& s) {
    const int in = b.Op("FULLY_CONNECTED", {b.Op("GATHER", {s[2], i}), s[3], kAbsent});
    const int back = b.Op("FULLY_CONNECTED", {s[1], Weights(b, {4, 4}, 2), kAbsent});
    const int h = b.Op("TANH", {b.Op("ADD", {b.Op("ADD", {in, back}), Weights(b, {4}, 3)})});
    return Tensors{WriteRow(b, s[0], i, h), h, s[2], s[3]};
  };
  g_.Output(For(length, {rows, Weights(g_, {1, 4}, 4), x, Weights(g_, {4, 3}, 1)}, cell)[0]);

  EXPECT_THAT(Simplify(), Contains("FULLY_CONNECTED"));
  EXPECT_THAT(Body(), UnorderedElementsAre("ADD", "GATHER", "FULLY_CONNECTED", "ADD", "TANH",
                                           "RESHAPE", "CONCATENATION", "DYNAMIC_UPDATE_SLICE"));
  for (const int64_t steps : {0, 1, 6}) ExpectSameAnswers({Random(kFloat32, {steps, 1, 3}, 5)});
}

TEST_F(Flow, ProjectsTheRowsThatASliceTakesFromTheSecondAxis) {
  const int x = g_.Input(kFloat32, {2, 5, 3});
  const auto cell = [](SubgraphBuilder& b, int i, const Tensors& s) {
    const int begin = b.Op("PACK", {Int(b, 0), i}, {{"count", 2}});
    const int end = b.Op("ADD", {begin, Int(b, 1)});
    const int row = b.Op("STRIDED_SLICE", {s[1], begin, end, Ints(b, {1, 1})},
                         {{"begin_mask", 1}, {"end_mask", 1}, {"shrink_axis_mask", 2}});
    const int in = b.Op("FULLY_CONNECTED", {row, Weights(b, {4, 3}, 1), kAbsent});
    return Tensors{b.Op("TANH", {b.Op("SUB", {in, s[0]})}), s[1]};
  };
  g_.Output(For(Int(g_, 5), {Weights(g_, {2, 4}, 2), x}, cell)[0]);
  EXPECT_THAT(Simplify(), ElementsAre("FULLY_CONNECTED", "WHILE"));
  ExpectSameAnswers({Random(kFloat32, {2, 5, 3}, 3)});
}

TEST_F(Flow, ARowWriteStillRefusesARowPastTheEndOrOfAnotherWidth) {
  const int trips = g_.Input(kInt32, {});
  const int row = g_.Input(kFloat32, {1, -1});
  const auto write = [](SubgraphBuilder& b, int i, const Tensors& s) {
    return Tensors{WriteRow(b, s[0], i, s[1]), b.Op("NEG", {s[1]})};
  };
  g_.Output(For(trips, {g_.Constant(F32({3, 2}, {0, 0, 0, 0, 0, 0})), row}, write)[0]);

  ASSERT_THAT(Rewrite(), ElementsAre("WHILE"));
  EXPECT_THAT(Body(), Contains("DYNAMIC_UPDATE_SLICE"));
  EXPECT_THAT(g_.RunRewritten({I32({}, {2}), F32({1, 2}, {1, 2})}),
              Yields(F32({3, 2}, {1, 2, -1, -2, 0, 0})));
  EXPECT_THAT(g_.RunRewritten({I32({}, {4}), F32({1, 2}, {1, 2})}), FailsWith("is 3"));
  EXPECT_THAT(g_.RunRewritten({I32({}, {2}), F32({1, 1}, {1})}), FailsWith("cannot reshape"));
}

TEST_F(Flow, KeepsAJoinThatInsertsTwoRows) {
  const auto write = [](SubgraphBuilder& b, int i, const Tensors& s) {
    return Tensors{WriteRow(b, s[0], i, b.Constant(F32({2, 1}, {7, 8})))};
  };
  g_.Output(For(Int(g_, 2), {g_.Input(kFloat32, {2, 1})}, write)[0]);
  EXPECT_THAT(g_.RunRewritten({F32({2, 1}, {1, 2})}), Yields(F32({4, 1}, {7, 7, 8, 2})));
}

TEST_F(Flow, FixesTheSizeOfAWindowOnlyIfItNeverReachesTheEnd) {
  const auto add_window = [](SubgraphBuilder& b, int i, const Tensors& s) {
    const int begin = b.Op("RESHAPE", {b.Op("MUL", {i, Int(b, 2)}), Ints(b, {1})});
    const int end = b.Op("ADD", {begin, Int(b, 3)});
    const int window = b.Op("STRIDED_SLICE", {s[1], begin, end, Ints(b, {1})});
    return Tensors{b.Op("ADD", {s[0], b.Op("SUM", {window, Ints(b, {0, 1})})}), s[1]};
  };
  const int x = g_.Input(kFloat32, {5, 1});
  for (const int trips : {2, 3}) g_.Output(For(Int(g_, trips), {Real(g_, 0), x}, add_window)[0]);

  ASSERT_THAT(Rewrite(), ElementsAre("WHILE", "WHILE"));
  EXPECT_THAT(Body(), Contains("SLICE"));
  EXPECT_THAT(g_.RunRewritten({F32({5, 1}, {1, 2, 4, 8, 16})}),
              YieldsAll({F32({}, {7 + 28}), F32({}, {7 + 28 + 16})}));
}

TEST_F(Flow, AConstantSwitchLosesItsDeadBranch) {
  const Tensors sides = Switch(g_.Input(kFloat32, {}), g_.Constant(Bools({}, {0})));
  g_.Output(g_.Op("Merge", {g_.Op("NoSuchOperator", {sides[1]}), g_.Op("NEG", {sides[0]})}));
  EXPECT_THAT(Simplify(), ElementsAre("NEG"));
  EXPECT_THAT(g_.Run({F32({}, {2})}), Yields(F32({}, {-2})));
}

TEST_F(Flow, NestedSwitchesBecomeNestedIfs) {
  const int x = g_.Input(kFloat32, {});
  const int p = g_.Input(kBool, {});
  const int q = g_.Input(kBool, {});
  const Tensors outer = Switch(x, p);
  const int square = g_.Op("SQUARE", {outer[1]});
  const Tensors inner = Switch(square, Switch(q, p)[1]);
  const int nested = g_.Op("Merge", {g_.Op("NEG", {inner[0]}), g_.Op("ADD", {inner[1], x})});
  g_.Output(g_.Op("Merge", {nested, outer[0]}));
  g_.Output(g_.Op("Merge", {Real(g_, 100), square}));

  EXPECT_THAT(Simplify(), ElementsAre("IF"));
  EXPECT_THAT(OpsCalledBy("IF", 0), ElementsAre("SQUARE", "IF"));
  const auto run = [&](double first, double second) {
    return g_.Run({F32({}, {3}), Bools({}, {first}), Bools({}, {second})});
  };
  EXPECT_THAT(run(0, 1), YieldsAll({F32({}, {3}), F32({}, {100})}));
  EXPECT_THAT(run(1, 0), YieldsAll({F32({}, {-9}), F32({}, {9})}));
  EXPECT_THAT(run(1, 1), YieldsAll({F32({}, {12}), F32({}, {9})}));
}

TEST_F(Flow, RefusesAnOutputThatOnlyOneSideOfASwitchHas) {
  const int x = g_.Input(kFloat32, {});
  g_.Output(Switch(x, g_.Input(kBool, {}))[0]);
  EXPECT_THAT(g_.Run({F32({}, {3}), Bools({}, {0})}), FailsWith("expected a Merge"));
}

}  // namespace
}  // namespace tflserve::testing
