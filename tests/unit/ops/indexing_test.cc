// Operators that pick, place or fold elements by index or by condition.
#include <cfloat>
#include <cmath>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

Array Table() { return F32({3, 2}, {10, 11, 20, 21, 30, 31}); }

// Runs an operator whose subgraph applies `fold`, or has no operator if that is empty.
Outcome RunWithCombiner(std::string_view op, std::string_view fold,
                        const std::vector<Array>& inputs, const OptionList& options) {
  GraphBuilder g;
  SubgraphBuilder body = g.AddSubgraph();
  const int total = body.Input(inputs[0].type, {});
  const int value = body.Input(inputs[0].type, {});
  body.Output(fold.empty() ? value : body.Op(fold, {total, value}));
  std::vector<int> tensors;
  for (const Array& input : inputs) tensors.push_back(g.Input(input.type, input.shape));
  g.Output(g.Op(op, tensors, options));
  g.last_node().subgraphs = {body.index()};
  return g.Run(inputs);
}

TEST(Gather, PicksInTheOrderAsked) {
  EXPECT_THAT(RunOp("GATHER", {Table(), I32({2}, {2, 0})}), Yields(F32({2, 2}, {30, 31, 10, 11})));
  EXPECT_THAT(RunOp("GATHER", {Table(), I64({}, {1})}, {{"axis", -1}}),
              Yields(F32({3}, {11, 21, 31})));
  EXPECT_THAT(RunOp("GATHER", {Table(), I16({3}, {1, 0, 1})}, {{"axis", 1}, {"batch_dims", 1}}),
              Yields(F32({3}, {11, 20, 31})));
}

TEST(Gather, PicksStringsAndPackedIntegers) {
  EXPECT_THAT(RunOp("GATHER", {Strings({2}, {"a", "bc"}), I32({3}, {1, 1, 0})}),
              Yields(Strings({3}, {"bc", "bc", "a"})));
  EXPECT_THAT(RunOp("GATHER", {Strings({1}, {"a"}), I32({0}, {})}), Yields(Strings({0}, {})));
  EXPECT_THAT(RunOp("GATHER", {Numbers(kInt4, {2, 3}, {1, 2, 3, -4, -5, -6}), I32({2}, {1, 0})}),
              Yields(Numbers(kInt4, {2, 3}, {-4, -5, -6, 1, 2, 3})));
}

TEST(Gather, RefusesAnIndexOutside) {
  EXPECT_THAT(RunOp("GATHER", {Table(), I32({2}, {0, 3})}),
              FailsWith("indices[1] is 3; expected 0 to 2"));
  EXPECT_THAT(RunOp("GATHER", {Table(), I32({}, {-1})}), FailsWith("indices[0] is -1"));
  EXPECT_THAT(RunOp("GATHER", {F32({0}, {}), I32({}, {0})}), FailsWith("that axis is empty"));
}

TEST(GatherNd, PicksElementsOrSlices) {
  EXPECT_THAT(RunOp("GATHER_ND", {Table(), I32({2, 2}, {2, 1, 0, 0})}), Yields(F32({2}, {31, 10})));
  EXPECT_THAT(RunOp("GATHER_ND", {Table(), I32({1}, {1})}), Yields(F32({2}, {20, 21})));
  EXPECT_THAT(RunOp("GATHER_ND", {Table(), I32({2}, {0, 2})}),
              FailsWith("indices[1] is 2; expected 0 to 1"));
  EXPECT_THAT(RunOp("GATHER_ND", {Table(), I32({3}, {0, 0, 0})}),
              FailsWith("a last dimension of at most 2"));
}

TEST(Select, ChoosesElementsOrRows) {
  const auto select = [](const Array& condition) {
    return RunOp("SELECT", {condition, I32({2, 2}, {1, 2, 3, 4}), I32({2, 2}, {5, 6, 7, 8})}, {},
                 {kInt32});
  };
  EXPECT_THAT(select(Bools({2, 2}, {1, 0, 0, 1})), Yields(I32({2, 2}, {1, 6, 7, 4})));
  EXPECT_THAT(select(Bools({2}, {0, 1})), Yields(I32({2, 2}, {5, 6, 3, 4})));
  EXPECT_THAT(select(Bools({}, {1})), Yields(I32({2, 2}, {1, 2, 3, 4})));
  EXPECT_THAT(select(Bools({3}, {1, 1, 1})), FailsWith("expected [2,2], [2] or a scalar"));
}

TEST(SelectV2, BroadcastsAllThree) {
  EXPECT_THAT(
      RunOp("SELECT_V2", {Bools({2}, {0, 1}), I64({2, 1}, {1, 2}), I64({}, {9})}, {}, {kInt64}),
      Yields(I64({2, 2}, {9, 1, 9, 2})));
  EXPECT_THAT(
      RunOp("SELECT_V2", {Bools({2, 1}, {0, 1}), I8({2}, {1, 2}), I8({}, {9})}, {}, {kInt8}),
      Yields(I8({2, 2}, {9, 9, 1, 2})));
}

TEST(Where, ListsWhatIsNotZero) {
  EXPECT_THAT(RunOp("WHERE", {F32({2, 2}, {-0.0, 2, NAN, 0})}, {}, {kInt64}),
              Yields(I64({2, 2}, {0, 1, 1, 0})));
  EXPECT_THAT(RunOp("WHERE", {Bools({2}, {0, 0})}, {}, {kInt64}), Yields(I64({0, 1}, {})));
}

TEST(MatrixDiag, MakesOrOverwritesDiagonals) {
  EXPECT_THAT(RunOp("MATRIX_DIAG", {I32({2, 2}, {1, 2, 3, 4})}),
              Yields(I32({2, 2, 2}, {1, 0, 0, 2, 3, 0, 0, 4})));
  EXPECT_THAT(RunOp("MATRIX_SET_DIAG", {Table(), F32({2}, {1, 2})}),
              Yields(F32({3, 2}, {1, 11, 20, 2, 30, 31})));
  EXPECT_THAT(RunOp("MATRIX_SET_DIAG", {Table(), F32({1}, {1})}),
              FailsWith("the diagonal has shape [1]; expected [2]"));
}

TEST(OneHot, SetsNothingForAnIndexOutside) {
  const auto one_hot = [](int axis) {
    return RunOp("ONE_HOT", {I32({3}, {1, -1, 0}), I32({}, {2}), F32({}, {5}), F32({}, {1})},
                 {{"axis", axis}}, {kFloat32});
  };
  EXPECT_THAT(one_hot(-1), Yields(F32({3, 2}, {1, 5, 1, 1, 5, 1})));
  EXPECT_THAT(one_hot(0), Yields(F32({2, 3}, {1, 1, 5, 5, 1, 1})));
}

TEST(ScatterNd, AddsUpdatesWithOneIndex) {
  const auto scatter = [](const std::vector<double>& rows) {
    return RunOp("SCATTER_ND", {I32({3, 1}, rows), Table(), I32({2}, {3, 2})}, {}, {kFloat32});
  };
  EXPECT_THAT(scatter({2, 0, 2}), Yields(F32({3, 2}, {20, 21, 0, 0, 40, 42})));
  EXPECT_THAT(scatter({2, 3, 2}), FailsWith("indices[1] is 3; expected 0 to 2"));
}

TEST(SparseToDense, SetsValuesOnADefault) {
  EXPECT_THAT(RunOp("SPARSE_TO_DENSE",
                    {I32({2, 2}, {0, 1, 1, 0}), I32({2}, {2, 2}), I32({2}, {5, 6}), I32({}, {9})}),
              Yields(I32({2, 2}, {9, 5, 6, 9})));
  EXPECT_THAT(
      RunOp("SPARSE_TO_DENSE", {I32({2}, {0, 2}), I32({1}, {3}), I32({}, {5}), I32({}, {9})}),
      Yields(I32({3}, {5, 9, 5})));
  EXPECT_THAT(RunOp("SPARSE_TO_DENSE", {I32({}, {3}), I32({1}, {3}), I32({}, {5}), I32({}, {9})}),
              FailsWith("indices[0] is 3"));
}

TEST(SegmentSum, NeedsIdsInOrder) {
  EXPECT_THAT(RunOp("SEGMENT_SUM", {Table(), I32({3}, {0, 0, 1})}),
              Yields(F32({2, 2}, {30, 32, 30, 31})));
  EXPECT_THAT(RunOp("SEGMENT_SUM", {Table(), I32({3}, {0, 1, 0})}),
              FailsWith("ids[2] is 0; expected 1 or more"));
}

TEST(UnsortedSegments, DropNegativeIdsAndFillEmptySegments) {
  const auto fold = [](std::string_view op, double count = 2) {
    return RunOp(op, {F32({3}, {2, 7, 3}), I32({3}, {1, -1, 1}), I32({}, {count})});
  };
  EXPECT_THAT(fold("UNSORTED_SEGMENT_SUM"), Yields(F32({2}, {0, 5})));
  EXPECT_THAT(fold("UNSORTED_SEGMENT_PROD"), Yields(F32({2}, {1, 6})));
  EXPECT_THAT(fold("UNSORTED_SEGMENT_MAX"), Yields(F32({2}, {-FLT_MAX, 3})));
  EXPECT_THAT(fold("UNSORTED_SEGMENT_MIN"), Yields(F32({2}, {FLT_MAX, 2})));
  EXPECT_THAT(fold("UNSORTED_SEGMENT_SUM", 1), FailsWith("ids[0] is 1; expected 0 to 0"));
}

TEST(TopK, PutsEarlierTiesFirstAndNanLast) {
  const auto top = [](double k) {
    return RunOp("TOPK_V2", {F32({5}, {NAN, -1, 3, -2, 3}), I32({}, {k})}, {}, {kFloat32, kInt32});
  };
  EXPECT_THAT(top(4), YieldsAll({F32({4}, {3, 3, -1, -2}), I32({4}, {2, 4, 1, 3})}));
  EXPECT_THAT(top(6), FailsWith("k is 6; expected at most 5"));
}

TEST(TopK, SearchesALongRow) {
  std::vector<double> values;
  for (int i = 0; i < 1000; ++i) values.push_back(i % 400);
  EXPECT_THAT(RunOp("TOPK_V2", {I16({1000}, values), I32({}, {3})}, {}, {kInt16, kInt16}),
              YieldsAll({I16({3}, {399, 399, 398}), I16({3}, {399, 799, 398})}));
}

TEST(Unique, KeepsTheOrderOfFirstAppearance) {
  EXPECT_THAT(RunOp("UNIQUE", {F32({5}, {3, 0, 3, -0.0, 1})}, {}, {kFloat32, kInt64}),
              YieldsAll({F32({3}, {3, 0, 1}), I64({5}, {0, 1, 0, 1, 2})}));
  EXPECT_THAT(RunOp("UNIQUE", {I8({0}, {})}, {}, {kInt8, kInt32}),
              YieldsAll({I8({0}, {}), I32({0}, {})}));
}

TEST(EmbeddingLookup, CopiesOrDequantizesRows) {
  const auto look_up = [](const Array& table, double id = 1) {
    return RunOp("EMBEDDING_LOOKUP", {I32({1}, {id}), Const(table)}, {}, {kFloat32});
  };
  EXPECT_THAT(look_up(Table()), Yields(F32({1, 2}, {20, 21})));
  EXPECT_THAT(look_up(U8({2, 1}, {1, 254}).Quantized(0.5)), Yields(F32({1, 1}, {-1})));
  for (const DType type : {kInt8, kInt4, kInt2}) {
    EXPECT_THAT(look_up(Numbers(type, {2, 3}, {0, 0, 0, 1, -2, -1}).PerChannel({9, 0.5}, 0)),
                Yields(F32({1, 3}, {0.5, -1, -0.5})));
  }
  EXPECT_THAT(look_up(Table(), 3), FailsWith("ids[0] is 3; expected 0 to 2"));
  EXPECT_THAT(look_up(I8({1, 2}, {1, 2}).PerChannel({1, 2}, 1)),
              FailsWith("2 scales along axis 1"));
}

TEST(EmbeddingLookup, ScalesEachBlock) {
  const Array scales = Numbers(kFloat16, {2, 2}, {9, 9, 0.5, 2});
  Array table = Numbers(kInt4, {2, 4}, {0, 0, 0, 0, 1, -8, 7, 3});
  table.quantization.block_size = 2;
  table.quantization.block_scales = std::make_shared<Tensor>(
      Tensor{.type = scales.type, .shape = scales.shape, .data = scales.data});
  EXPECT_THAT(RunOp("EMBEDDING_LOOKUP", {I32({1}, {1}), Const(table)}, {}, {kFloat16}),
              Yields(Numbers(kFloat16, {1, 4}, {0.5, -4, 14, 6})));
}

TEST(EmbeddingLookupSparse, CombinesWeightedRows) {
  const auto combine = [](int combiner, double bucket = 1) {
    return RunOp("EMBEDDING_LOOKUP_SPARSE",
                 {I32({2}, {0, 2}), I32({2, 2}, {1, 0, bucket, 1}), I32({2}, {2, 2}),
                  F32({2}, {3, 4}), Table()},
                 {{"combiner", combiner}}, {kFloat32});
  };
  EXPECT_THAT(combine(0), Yields(F32({2, 2}, {0, 0, 150, 157})));
  EXPECT_THAT(combine(1), Yields(F32({2, 2}, {0, 0, 150 / 7.0, 157 / 7.0}), 1e-5));
  EXPECT_THAT(combine(2), Yields(F32({2, 2}, {0, 0, 30, 31.4}), 1e-5));
  EXPECT_THAT(combine(0, 2), FailsWith("indices[2] is 2; expected 0 to 1"));
}

TEST(HashtableLookup, GivesBlanksForMissingKeys) {
  const auto look_up = [](const Array& table) {
    return RunOp("HASHTABLE_LOOKUP", {I32({2}, {9, 5}), I32({3}, {-4, 0, 9}), table}, {},
                 {table.type, kUint8});
  };
  EXPECT_THAT(look_up(Table()), YieldsAll({F32({2, 2}, {30, 31, 0, 0}), U8({2}, {1, 0})}));
  EXPECT_THAT(look_up(Strings({3}, {"a", "b", "c"})),
              YieldsAll({Strings({2}, {"c", ""}), U8({2}, {1, 0})}));
}

TEST(StablehloGather, MovesWindowsUntilTheyFit) {
  const auto gather = [](int64_t rows) {
    return RunOp("STABLEHLO_GATHER", {Table(), I32({2, 2}, {0, 1, 5, -1})},
                 {{"offset_dims", {1}},
                  {"collapsed_slice_dims", {1}},
                  {"start_index_map", {0, 1}},
                  {"index_vector_dim", 1},
                  {"slice_sizes", {rows, 1}}});
  };
  EXPECT_THAT(gather(2), Yields(F32({2, 2}, {11, 21, 20, 30})));
  EXPECT_THAT(gather(4), FailsWith("expected them to fit in [3,2]"));
}

TEST(StablehloScatter, DropsWhatFallsOutside) {
  const auto scatter = [](std::string_view fold) {
    return RunWithCombiner(
        "STABLEHLO_SCATTER", fold,
        {F32({4}, {1, 2, 3, 4}), I32({2}, {-1, 3}), F32({2, 2}, {10, 20, 30, 40})},
        {{"update_window_dims", {1}},
         {"scatter_dims_to_operand_dims", {0}},
         {"index_vector_dim", 1}});
  };
  EXPECT_THAT(scatter(""), Yields(F32({4}, {20, 2, 3, 30})));
  EXPECT_THAT(scatter("STABLEHLO_ADD"), Yields(F32({4}, {21, 2, 3, 34})));
  EXPECT_THAT(scatter("SUB"), FailsWith("starting with \"SUB\""));
}

TEST(ReduceWindow, FoldsDilatedWindows) {
  const auto reduce = [](int function, double stride = 1) {
    return RunOp(
        "REDUCE_WINDOW",
        {I32({4}, {1, 2, 3, 4}), I32({}, {2}), I64({1}, {2}), I64({1}, {stride}), I64({1}, {2})},
        {{"function", function}});
  };
  EXPECT_THAT(reduce(1), Yields(I32({2}, {6, 8})));
  EXPECT_THAT(reduce(2), Yields(I32({2}, {6, 16})));
  EXPECT_THAT(reduce(3), Yields(I32({2}, {1, 2})));
  EXPECT_THAT(reduce(1, 0), FailsWith("strides [0]"));
}

TEST(StablehloReduceWindow, PadsWithTheInitialValue) {
  EXPECT_THAT(RunWithCombiner("STABLEHLO_REDUCE_WINDOW", "STABLEHLO_MAXIMUM",
                              {F32({3}, {5, -3, 2}), F32({}, {0})},
                              {{"window", {2}}, {"base_dilations", {2}}, {"padding", {1, -1}}}),
              Yields(F32({4}, {5, 5, 0, 0})));
}

}  // namespace
}  // namespace tflserve::testing
