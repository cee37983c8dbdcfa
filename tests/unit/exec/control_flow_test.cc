// Loops, branches and state, as the file has them: no pass has run.
#include "runtime/exec/instance.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;
using Tensors = std::vector<int>;
using Body = std::function<Tensors(SubgraphBuilder&, const Tensors&)>;

Tensors Parameters(SubgraphBuilder& callee, SubgraphBuilder& caller, const Tensors& arguments) {
  Tensors parameters;
  for (const int argument : arguments) {
    parameters.push_back(callee.Input(caller.tensor(argument).type));
  }
  return parameters;
}

SubgraphBuilder Function(GraphBuilder& g, SubgraphBuilder& caller, const Tensors& arguments,
                         const Body& body) {
  SubgraphBuilder callee = g.AddSubgraph();
  for (const int output : body(callee, Parameters(callee, caller, arguments))) {
    callee.Output(output);
  }
  return callee;
}

// Applies `body` to `state` as many times as the tensor `trips` says.
Tensors Repeat(GraphBuilder& g, SubgraphBuilder& at, int trips, Tensors state, const Body& body) {
  state.push_back(trips);
  SubgraphBuilder condition = Function(g, at, state, [](SubgraphBuilder& c, const Tensors& in) {
    return c.Op("GREATER", {in.back(), c.Constant(I32({}, {0}))}, {}, {kBool});
  });
  SubgraphBuilder step = Function(g, at, state, [&](SubgraphBuilder& b, const Tensors& in) {
    Tensors next = body(b, {in.begin(), in.end() - 1});
    next.push_back(b.Op("SUB", {in.back(), b.Constant(I32({}, {1}))}));
    return next;
  });
  state = at.While(state, condition, step);
  state.pop_back();
  return state;
}

Outcome RunLoop(int trips, const std::vector<Array>& state, const Body& body) {
  GraphBuilder g;
  Tensors inputs;
  for (const Array& value : state) inputs.push_back(g.Input(value.type, value.shape));
  for (const int result : Repeat(g, g, g.Constant(I32({}, {1.0 * trips})), inputs, body)) {
    g.Output(result);
  }
  return g.Run(state);
}

int Handle(SubgraphBuilder& s) {
  return s.Op("VAR_HANDLE", {}, {{"shared_name", "v"}}, {kResource})[0];
}
int Read(SubgraphBuilder& s, int handle) {
  return s.Op("READ_VARIABLE", {handle}, {}, {kFloat32})[0];
}
void Assign(SubgraphBuilder& s, int handle, int value) {
  s.Op("ASSIGN_VARIABLE", {handle, value}, {}, {});
}

void CallOnce(GraphBuilder& g, const std::function<void(SubgraphBuilder&)>& initialize) {
  SubgraphBuilder initializer = g.AddSubgraph();
  initialize(initializer);
  g.Op("CALL_ONCE", {}, {}, {});
  g.last_node().subgraphs = {initializer.index()};
}

TEST(While, HandsAllItsStateOverAtOnce) {
  const std::vector<Array> start = {F32({2}, {1, 2}), F32({2}, {3, 4})};
  EXPECT_THAT(
      RunLoop(3, start, [](SubgraphBuilder&, const Tensors& in) { return Tensors{in[1], in[0]}; }),
      YieldsAll({start[1], start[0]}));
  const Body fibonacci = [](SubgraphBuilder& b, const Tensors& in) {
    return Tensors{b.Op("ADD", in), in[0]};
  };
  EXPECT_THAT(RunLoop(3, start, fibonacci), YieldsAll({F32({2}, {9, 14}), F32({2}, {5, 8})}));
  EXPECT_THAT(RunLoop(0, start, fibonacci), YieldsAll(start));
}

TEST(While, GivesEachSlotOfOneConstantItsOwnMemory) {
  GraphBuilder g;
  const int one = g.Constant(F32({1}, {1}));
  const Tensors results =
      Repeat(g, g, g.Input(kInt32, {1}), {one, one}, [](SubgraphBuilder& b, const Tensors& in) {
        return Tensors{b.Op("ADD", {in[0], in[0]}), b.Op("NEG", {in[1]})};
      });
  for (const int output : {results[0], results[1], one}) g.Output(output);
  EXPECT_THAT(g.Run({I32({1}, {3})}), YieldsAll({F32({1}, {8}), F32({1}, {-1}), F32({1}, {1})}));
}

TEST(While, StateMayGrowFromNothingAndChangePlaces) {
  EXPECT_THAT(RunLoop(3, {F32({0}, {}), F32({1}, {7})},
                      [](SubgraphBuilder& b, const Tensors& in) {
                        return Tensors{in[1], b.Op("CONCATENATION",
                                                   {in[0], in[1], b.Constant(F32({1}, {0}))})};
                      }),
              YieldsAll({F32({4}, {7, 7, 0, 0}), F32({7}, {7, 0, 7, 7, 0, 0, 0})}));
}

TEST(While, CarriesStrings) {
  EXPECT_THAT(RunLoop(1, {Strings({1}, {"a"}), Strings({2}, {"long", ""})},
                      [](SubgraphBuilder&, const Tensors& in) { return Tensors{in[1], in[0]}; }),
              YieldsAll({Strings({2}, {"long", ""}), Strings({1}, {"a"})}));
}

TEST(While, Nests) {
  GraphBuilder g;
  const Body twice = [](SubgraphBuilder& b, const Tensors& in) {
    return Tensors{b.Op("ADD", {in[0], in[0]})};
  };
  g.Output(Repeat(g, g, g.Constant(I32({}, {2})), {g.Input(kFloat32, {})},
                  [&](SubgraphBuilder& b, const Tensors& in) {
                    return Tensors{
                        b.Op("ADD", {Repeat(g, b, b.Constant(I32({}, {3})), in, twice)[0], in[0]})};
                  })[0]);
  EXPECT_THAT(g.Run({F32({}, {1})}), Yields(F32({}, {81})));
}

TEST(While, StopsAtTheDeadlineAndLeavesTheInstanceUsable) {
  GraphBuilder g;
  g.Output(
      Repeat(g, g, g.Input(kInt32, {}), {g.Constant(F32({}, {1}))},
             [](SubgraphBuilder& b, const Tensors& in) { return Tensors{b.Op("NEG", in)}; })[0]);
  Instance instance(g.Load(false).value());
  const Array many = I32({}, {2e9});
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      tflserve::Run(instance, 0, std::array{many.view()}, Clock::now()).status()));
  const Array few = I32({}, {3});
  EXPECT_EQ(tflserve::Run(instance, 0, std::array{few.view()}).value()[0].values<float>()[0], -1);
  EXPECT_EQ(instance.loop_trips(), 3);
}

TEST(If, BranchesMayDifferInShapeAndOnlyTheOneTakenCanFail) {
  GraphBuilder g;
  const int which = g.Input(kBool, {1, 1});
  const int x = g.Input(kFloat32, {-1});
  SubgraphBuilder yes = Function(g, g, {x}, [](SubgraphBuilder& b, const Tensors& in) {
    const int sum = b.Op("ADD", {in[0], b.Constant(F32({2}, {10, 20}))});
    return Tensors{sum, sum};
  });
  SubgraphBuilder no = Function(g, g, {x}, [](SubgraphBuilder& b, const Tensors& in) {
    return Tensors{in[0], b.Constant(F32({}, {5}))};
  });
  for (const int output : g.If(which, {x}, yes, no)) g.Output(output);
  const Array three = F32({3}, {1, 2, 3});
  EXPECT_THAT(g.Run({Bools({1, 1}, {1}), F32({1}, {1})}),
              YieldsAll({F32({2}, {11, 21}), F32({2}, {11, 21})}));
  EXPECT_THAT(g.Run({Bools({1, 1}, {0}), three}), YieldsAll({three, F32({}, {5})}));
  EXPECT_THAT(g.Run({Bools({1, 1}, {1}), three}),
              FailsWith("subgraph 1, node 0 (ADD): shapes [3] and [2] do not broadcast"));
}

TEST(Case, TakesTheLastBranchForAnIndexOutOfRange) {
  GraphBuilder g;
  const int index = g.Input(kInt32, {});
  std::vector<int> branches;
  for (const double value : {10, 11, 12}) {
    branches.push_back(Function(g, g, {}, [&](SubgraphBuilder& b, const Tensors&) {
                         return Tensors{b.Constant(I32({}, {value}))};
                       }).index());
  }
  g.Output(g.Op("STABLEHLO_CASE", {index}));
  g.last_node().subgraphs = branches;
  EXPECT_THAT(g.Run({I32({}, {1})}), Yields(I32({}, {11})));
  EXPECT_THAT(g.Run({I32({}, {-4})}), Yields(I32({}, {12})));
}

TEST(Composite, RunsItsDecomposition) {
  GraphBuilder g;
  const int x = g.Input(kFloat32, {1});
  const int callee = Function(g, g, {x}, [](SubgraphBuilder& b, const Tensors& in) {
                       return Tensors{b.Op("NEG", in)};
                     }).index();
  g.Output(g.Op("STABLEHLO_COMPOSITE", {x}, {{"name", "negate"}}));
  g.last_node().subgraphs = {callee};
  EXPECT_THAT(g.Run({F32({1}, {4})}), Yields(F32({1}, {-4})));
}

TEST(Variables, StartAfreshUnlessTheCallerPassesThemOn) {
  GraphBuilder g;
  CallOnce(g, [](SubgraphBuilder& s) { Assign(s, Handle(s), s.Constant(F32({1}, {1}))); });
  const int before = Read(g, Handle(g));
  Repeat(g, g, g.Constant(I32({}, {2})), {Handle(g)}, [](SubgraphBuilder& b, const Tensors& in) {
    const int value = Read(b, in[0]);
    Assign(b, in[0], b.Op("ADD", {value, value}));
    return in;
  });
  g.Output(before);
  g.Output(Read(g, Handle(g)));
  EXPECT_THAT(g.Run(), YieldsAll({F32({1}, {1}), F32({1}, {4})}));

  Instance instance(g.Load().value());
  ASSERT_TRUE(tflserve::Run(instance, 0, {}).ok());
  const State state = instance.SaveState();
  EXPECT_EQ(tflserve::Run(instance, 0, {}, Clock::time_point::max(), &state)
                .value()[1]
                .values<float>()[0],
            16);
  EXPECT_EQ(tflserve::Run(instance, 0, {}).value()[1].values<float>()[0], 4);
}

TEST(Variables, CannotBeReadBeforeTheyAreAssigned) {
  GraphBuilder g;
  g.Output(Read(g, Handle(g)));
  EXPECT_THAT(g.Run(), FailsWith("the variable is read before it is assigned"));
}

TEST(HashTables, KeepTheFirstImportAndTheFirstOfEqualKeys) {
  GraphBuilder g;
  const auto table = [](SubgraphBuilder& s) {
    return s.Op("HASHTABLE", {}, {{"table_id", 3}}, {kResource})[0];
  };
  CallOnce(g, [&](SubgraphBuilder& s) {
    s.Op("HASHTABLE_IMPORT",
         {table(s), s.Constant(Strings({3}, {"a", "b", "a"})), s.Constant(I64({3}, {1, 2, 3}))}, {},
         {});
    s.Op("HASHTABLE_IMPORT", {table(s), s.Constant(Strings({1}, {"c"})), s.Constant(I64({1}, {4}))},
         {}, {});
  });
  g.Output(g.Op("HASHTABLE_FIND", {table(g), g.Input(kString, {-1}), g.Constant(I64({}, {-1}))}, {},
                {kInt64})[0]);
  g.Output(g.Op("HASHTABLE_SIZE", {table(g)}, {}, {kInt64})[0]);
  EXPECT_THAT(g.Run({Strings({3}, {"b", "c", "a"})}),
              YieldsAll({I64({3}, {2, -1, 1}), I64({1}, {2})}));
  EXPECT_FALSE(g.Load(false).value()->stateful());
}

}  // namespace
}  // namespace tflserve::testing
