#include "runtime/base/poison.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

// Each test runs once for each spelling of the operators' names.
class Lists : public ::testing::TestWithParam<std::string> {
 protected:
  int Int(double value) { return g.Constant(I32({}, {value})); }
  int Ints(const std::vector<double>& values) {
    return g.Constant(I32({std::ssize(values)}, values));
  }
  int AnyShape() { return Int(-1); }

  std::vector<int> Op(const std::string& name, const std::vector<int>& inputs,
                      const std::vector<Typed>& outputs) {
    return g.Op(GetParam() + name, inputs, {}, outputs);
  }
  int List(const std::string& name, const std::vector<int>& inputs) {
    return Op(name, inputs, {kVariant})[0];
  }
  int Rows(const Array& tensor) {
    return List("TensorListFromTensor", {g.Constant(tensor), AnyShape()});
  }
  int Set(int list, double index, const Array& item) {
    return List("TensorListSetItem", {list, Int(index), g.Constant(item)});
  }
  void OutputStack(int list, DType type = kFloat32) {
    g.Output(Op("TensorListStack", {list, AnyShape()}, {type})[0]);
  }

  GraphBuilder g;
};

INSTANTIATE_TEST_SUITE_P(Spellings, Lists, ::testing::Values("", "Flex"));

TEST_P(Lists, ItemsNeverSetAreZerosAndAWritePastTheEndLengthens) {
  OutputStack(Set(List("TensorListReserve", {AnyShape(), Int(1)}), 2, F32({2}, {1, 2})));
  EXPECT_THAT(g.Run(), Yields(F32({3, 2}, {0, 0, 0, 0, 1, 2})));
}

TEST_P(Lists, AChangeLeavesTheOriginalAlone) {
  const int original = Rows(F32({2}, {1, 2}));
  OutputStack(Set(original, 0, F32({}, {9})));
  OutputStack(original);
  EXPECT_THAT(g.Run(), YieldsAll({F32({2}, {9, 2}), F32({2}, {1, 2})}));
}

TEST_P(Lists, ItemsMayDifferInShapeUntilTheyAreStacked) {
  const int list = Set(Rows(F32({2, 1}, {1, 2})), 0, F32({3}, {7, 8, 9}));
  g.Output(Op("TensorListGetItem", {list, g.Input(kInt32, {}), AnyShape()}, {kFloat32})[0]);
  EXPECT_THAT(g.Run({I32({}, {0})}), Yields(F32({3}, {7, 8, 9})));
  EXPECT_THAT(g.Run({I32({}, {1})}), Yields(F32({1}, {2})));
  EXPECT_THAT(g.Run({I32({}, {2})}), FailsWith("there is no item 2 in a list of 2"));
  OutputStack(list);
  EXPECT_THAT(g.Run({I32({}, {0})}), FailsWith("item 1 is float32[1]; expected float32[3]"));
}

TEST_P(Lists, RefusesAnItemOfAnotherShapeThanDeclared) {
  OutputStack(Set(List("TensorListReserve", {Ints({-1, 2}), Int(1)}), 0, F32({1, 1}, {1})));
  EXPECT_THAT(g.Run(), FailsWith("the list's items have shape [-1,2], not [1,1]"));
}

TEST_P(Lists, RefusesANegativeSizeOrIndex) {
  const int list = List("TensorListReserve", {Ints({}), g.Input(kInt32, {})});
  OutputStack(List("TensorListSetItem", {list, g.Input(kInt32, {}), Int(5)}), kInt32);
  EXPECT_THAT(g.Run({I32({}, {-2}), I32({}, {0})}), FailsWith("a list cannot have -2 items"));
  EXPECT_THAT(g.Run({I32({}, {2}), I32({}, {-1})}), FailsWith("the index is -1"));
}

TEST_P(Lists, PopsWhatWasPushed) {
  int list = List("EmptyTensorList", {AnyShape(), Int(-1)});
  for (const double value : {4, 5, 6}) list = List("TensorListPushBack", {list, Int(value)});
  const std::vector<int> popped = Op("TensorListPopBack", {list, AnyShape()}, {kVariant, kInt32});
  g.Output(popped[1]);
  g.Output(Op("TensorListLength", {popped[0]}, {kInt32})[0]);
  OutputStack(List("TensorListResize", {popped[0], Int(4)}), kInt32);
  EXPECT_THAT(g.Run(), YieldsAll({I32({}, {6}), I32({}, {2}), I32({4}, {4, 5, 0, 0})}));
}

TEST_P(Lists, ScattersAndGathers) {
  const int two = g.Constant(F32({2}, {1, 2}));
  OutputStack(List("TensorListScatter", {two, Ints({2, 0}), AnyShape()}));
  const int sized = List("TensorListScatterV2", {two, Ints({1, 0}), AnyShape(), Int(4)});
  const int more = List("TensorListScatterIntoExistingList", {sized, two, Ints({0, 2})});
  g.Output(Op("TensorListGather", {more, Ints({3, 2, 1, 0}), Ints({})}, {kFloat32})[0]);
  EXPECT_THAT(g.Run(), YieldsAll({F32({3}, {2, 0, 1}), F32({4}, {0, 2, 1, 1})}));
}

TEST_P(Lists, ConcatUndoesSplit) {
  const Array tensor = F32({3, 2}, {1, 2, 3, 4, 5, 6});
  const int list =
      List("TensorListSplit", {g.Constant(tensor), Ints({-1, 2}), g.Input(kInt64, {-1})});
  const int none = g.Constant(I64({0}, {}));
  g.Output(Op("TensorListConcatV2", {list, AnyShape(), none}, {kFloat32, kInt64})[0]);
  g.Output(Op("TensorListConcat", {list}, {kFloat32, kInt64})[1]);
  g.Output(Op("TensorListElementShape", {list}, {kInt32})[0]);
  const Array lengths = I64({3}, {2, 0, 1});
  EXPECT_THAT(g.Run({lengths}), YieldsAll({tensor, lengths, I32({2}, {-1, 2})}));
  EXPECT_THAT(g.Run({I64({2}, {2, 2})}), FailsWith("lengths[1] is 2; expected 0 to 1"));
  EXPECT_THAT(g.Run({I64({1}, {2})}), FailsWith("the lengths add up to 2; expected 3"));
}

TEST_P(Lists, HoldsStrings) {
  OutputStack(Set(Rows(Strings({2}, {"a", "bc"})), 3, Strings({}, {"def"})), kString);
  EXPECT_THAT(g.Run(), Yields(Strings({4}, {"a", "bc", "", "def"})));
}

TEST_P(Lists, AddsAndZeroesItemByItem) {
  const int full = Rows(F32({2}, {1, 2}));
  const int half = Set(List("TensorListReserve", {AnyShape(), Int(2)}), 1, F32({}, {10}));
  OutputStack(g.Op("VariantAddN", {half, full, full}));
  OutputStack(g.Op("VariantZerosLike", {full}));
  EXPECT_THAT(g.Run(), YieldsAll({F32({2}, {2, 14}), F32({2}, {0, 0})}));
}

// Copying the list on each trip would move about a terabyte.
TEST_P(Lists, GrowsInPlaceInALoop) {
  constexpr int kTrips = kPoisons ? 1000 : 100000;  // Poisoning passes over the list on each.
  SubgraphBuilder condition = g.AddSubgraph();
  const int length = condition.Op("TensorListLength", {condition.Input(kVariant)}, {}, {kInt32})[0];
  condition.Output(
      condition.Op("LESS", {length, condition.Constant(I32({}, {kTrips}))}, {}, {kBool})[0]);
  SubgraphBuilder body = g.AddSubgraph();
  const int list = body.Input(kVariant);
  const int index = body.Op("TensorListLength", {list}, {}, {kInt32})[0];
  body.Output(body.Op(GetParam() + "TensorListSetItem", {list, index, index}));
  const int filled = g.While({List("TensorListReserve", {AnyShape(), Int(0)})}, condition, body)[0];
  g.Output(Op("TensorListGather", {filled, Ints({0, 777, kTrips - 1}), AnyShape()}, {kInt32})[0]);
  EXPECT_THAT(g.Run(), Yields(I32({3}, {0, 777, kTrips - 1})));
}

}  // namespace
}  // namespace tflserve::testing
