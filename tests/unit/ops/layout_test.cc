// Operators that reshape, generate, reorder, cut, join and pad.
#include <numeric>

#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;

// 0, 1, 2, ... in this shape.
Array Iota(const Shape& shape, DType type = kFloat32) {
  std::vector<double> values(shape.Count());
  std::iota(values.begin(), values.end(), 0);
  return Numbers(type, shape, values);
}

Array List(const std::vector<double>& values) { return I32({std::ssize(values)}, values); }

TEST(Reshape, TakesItsShapeFromTheInputOrTheOptions) {
  EXPECT_THAT(RunOp("RESHAPE", {Iota({2, 3}), List({-1, 2})}), Yields(Iota({3, 2})));
  EXPECT_THAT(RunOp("RESHAPE", {Iota({2, 3})}, {{"shape", {6, 1}}}), Yields(Iota({6, 1})));
  EXPECT_THAT(RunOp("RESHAPE", {Iota({1, 1})}, {{"shape", {0}}}), Yields(Iota({})));
  EXPECT_THAT(RunOp("RESHAPE", {Iota({4, 0, 3}), List({0, -1, 2})}), Yields(Iota({0, 6, 2})));
  EXPECT_THAT(RunOp("RESHAPE", {Strings({2}, {"a", "bc"}), List({2, 1})}),
              Yields(Strings({2, 1}, {"a", "bc"})));
}

TEST(Reshape, ReadsAConstantShapeWhenItsInputHasNoFixedOne) {
  GraphBuilder g;
  const int cut =
      g.Op("SLICE", {g.Constant(Iota({4})), g.Constant(List({0})), g.Input(kInt32, {1})});
  g.Output(g.Op("RESHAPE", {cut, g.Constant(List({-1, 1}))}));
  EXPECT_THAT(g.Run({List({3})}), Yields(Iota({3, 1})));
}

TEST(Reshape, RefusesAnotherCount) {
  EXPECT_THAT(RunOp("RESHAPE", {Iota({2, 3}), List({-1, 4})}),
              FailsWith("cannot reshape [2,3] to [-1,4]; it has 6 elements"));
  EXPECT_THAT(RunOp("RESHAPE", {Iota({2, 3}), List({-1, -1})}), FailsWith("a dimension of -1"));
}

TEST(Squeeze, DropsTheNamedAxesOrAllOfLengthOne) {
  EXPECT_THAT(RunOp("SQUEEZE", {Iota({1, 2, 1})}), Yields(Iota({2})));
  EXPECT_THAT(RunOp("SQUEEZE", {Iota({1, 2, 1})}, {{"axes", {-1}}}), Yields(Iota({1, 2})));
  EXPECT_THAT(RunOp("SQUEEZE", {Iota({1, 2})}, {{"axes", {1}}}), FailsWith("axis 1 of [1,2] is 2"));
}

TEST(ExpandDims, CountsFromEitherEnd) {
  EXPECT_THAT(RunOp("EXPAND_DIMS", {Iota({2}), List({-1})}), Yields(Iota({2, 1})));
  EXPECT_THAT(RunOp("EXPAND_DIMS", {Iota({2}), List({2})}), FailsWith("expected -2 to 1"));
}

TEST(Bitcast, AddsOrRemovesAnAxisForTheWidth) {
  EXPECT_THAT(RunOp("BITCAST", {I16({1}, {258})}, {}, {kUint8}), Yields(U8({1, 2}, {2, 1})));
  EXPECT_THAT(RunOp("BITCAST", {U8({1, 2}, {2, 1})}, {}, {kInt16}), Yields(I16({1}, {258})));
  EXPECT_THAT(RunOp("BITCAST", {U8({3}, {1, 2, 3})}, {}, {kInt16}),
              FailsWith("a last dimension of 2"));
}

TEST(Bitcast, KeepsTheBits) {
  EXPECT_THAT(RunOp("BITCAST", {F32({1}, {1})}, {}, {kInt32}), Yields(I32({1}, {0x3f800000})));
}

TEST(Shape, DescribesEmptyTensorsToo) {
  EXPECT_THAT(RunOp("SHAPE", {Iota({2, 0, 3})}, {}, {kInt64}), Yields(I64({3}, {2, 0, 3})));
  EXPECT_THAT(RunOp("RANK", {Iota({2, 0, 3})}, {}, {kInt32}), Yields(I32({}, {3})));
}

TEST(Fill, RepeatsAnyValue) {
  EXPECT_THAT(RunOp("FILL", {List({3}), F32({}, {1.5})}, {}, {kFloat32}),
              Yields(F32({3}, {1.5, 1.5, 1.5})));
  EXPECT_THAT(RunOp("FILL", {List({2}), Strings({}, {"ab"})}, {}, {kString}),
              Yields(Strings({2}, {"ab", "ab"})));
  EXPECT_THAT(RunOp("FILL", {List({-2}), F32({}, {1})}, {}, {kFloat32}),
              FailsWith("a dimension of -2"));
}

TEST(ZerosLike, GivesTheZeroPoint) {
  EXPECT_THAT(RunOp("ZEROS_LIKE", {Iota({2})}), Yields(F32({2}, {0, 0})));
  EXPECT_THAT(RunOp("ZEROS_LIKE", {I8({2}, {1, 2}).Quantized(1, -3)}), Yields(I8({2}, {-3, -3})));
}

TEST(Range, StopsBeforeTheLimit) {
  const auto range = [](DType type, double start, double limit, double step) {
    return RunOp("RANGE", {Numbers(type, {}, {start}), Numbers(type, {}, {limit}),
                           Numbers(type, {}, {step})});
  };
  EXPECT_THAT(range(kInt32, 7, 1, -3), Yields(List({7, 4})));
  EXPECT_THAT(range(kInt32, INT32_MIN, INT32_MAX, INT32_MAX),
              Yields(List({INT32_MIN, -1, INT32_MAX - 1})));
  EXPECT_THAT(range(kFloat32, 0, 1.1, 0.5), Yields(F32({3}, {0, 0.5, 1})));
  EXPECT_THAT(range(kInt64, 2, 2, 1), Yields(I64({0}, {})));
  EXPECT_THAT(range(kInt32, 0, 5, 0), FailsWith("from 0 in steps of 0 never reaches 5"));
  EXPECT_THAT(range(kFloat32, 0, 1e30, 1), FailsWith("is too long"));
}

TEST(Broadcast, FollowsNumPy) {
  EXPECT_THAT(RunOp("BROADCAST_ARGS", {List({2, 1, 3}), List({4, 1})}), Yields(List({2, 4, 3})));
  EXPECT_THAT(RunOp("BROADCAST_TO", {Iota({2, 1}), List({2, 2, 2})}),
              Yields(F32({2, 2, 2}, {0, 0, 1, 1, 0, 0, 1, 1})));
  EXPECT_THAT(RunOp("BROADCAST_TO", {Iota({2}), List({1})}),
              FailsWith("cannot broadcast [2] to [1]"));
}

TEST(Tile, RepeatsEachAxis) {
  EXPECT_THAT(RunOp("TILE", {Iota({2, 1}), List({2, 2})}),
              Yields(F32({4, 2}, {0, 0, 1, 1, 0, 0, 1, 1})));
  EXPECT_THAT(RunOp("TILE", {Strings({2}, {"a", ""}), List({2})}),
              Yields(Strings({4}, {"a", "", "a", ""})));
  EXPECT_THAT(RunOp("TILE", {Strings({1}, {"a"}), List({0})}), Yields(Strings({0}, {})));
  EXPECT_THAT(RunOp("TILE", {Iota({0}), List({-1})}), FailsWith("multiples[0] is -1"));
}

TEST(Transpose, MovesElementsOfAnyWidth) {
  for (const DType type : {kFloat32, kInt8, kInt64, kInt4}) {
    EXPECT_THAT(RunOp("TRANSPOSE", {Iota({2, 3}, type), Const(List({1, 0}))}),
                Yields(Numbers(type, {3, 2}, {0, 3, 1, 4, 2, 5})));
  }
  EXPECT_THAT(RunOp("TRANSPOSE", {Iota({2, 1, 3}), List({1, 0, -1})}), Yields(Iota({1, 2, 3})));
  EXPECT_THAT(RunOp("TRANSPOSE", {Iota({2, 3}), List({0, 0})}), FailsWith("names axis 0 twice"));
}

TEST(Transpose, ReordersALargeTensor) {
  std::vector<double> expected;
  for (int c = 0; c < 70; ++c) {
    for (int b = 0; b < 30; ++b) {
      for (int a = 0; a < 40; ++a) expected.push_back((a * 30 + b) * 70 + c);
    }
  }
  EXPECT_THAT(RunOp("TRANSPOSE", {Iota({40, 30, 70}), List({2, 1, 0})}),
              Yields(F32({70, 30, 40}, expected)));
}

TEST(Reverse, FlipsTheNamedAxes) {
  EXPECT_THAT(RunOp("REVERSE_V2", {Iota({2, 3}), List({-1})}),
              Yields(F32({2, 3}, {2, 1, 0, 5, 4, 3})));
  EXPECT_THAT(RunOp("REVERSE_V2", {Iota({2, 2}), List({0, 1})}), Yields(F32({2, 2}, {3, 2, 1, 0})));
  EXPECT_THAT(RunOp("REVERSE_V2", {Iota({2}), List({0, -1})}), FailsWith("name axis 0 twice"));
}

TEST(ReverseSequence, FlipsTheStartOfEachRow) {
  const OptionList axes = {{"sequence_axis", 1}, {"batch_axis", 0}};
  EXPECT_THAT(RunOp("REVERSE_SEQUENCE", {Iota({3, 3}), List({2, 0, 3})}, axes),
              Yields(F32({3, 3}, {1, 0, 2, 3, 4, 5, 8, 7, 6})));
  EXPECT_THAT(RunOp("REVERSE_SEQUENCE", {Iota({1, 3}), List({4})}, axes),
              FailsWith("lengths[0] is 4; expected 0 to 3"));
}

TEST(Slice, StartsWhereTheModelOrTheRequestSays) {
  const Array expected = F32({2, 2}, {4, 5, 7, 8});
  EXPECT_THAT(RunOp("SLICE", {Iota({3, 3}), Const(List({1, 1})), Const(List({-1, 2}))}),
              Yields(expected));
  EXPECT_THAT(RunOp("SLICE", {Iota({3, 3}), List({1, 1}), Const(List({2, 2}))}), Yields(expected));
  EXPECT_THAT(RunOp("SLICE", {Iota({3, 3}), List({3, 0}), List({-1, 3})}), Yields(Iota({0, 3})));
  EXPECT_THAT(RunOp("SLICE", {Iota({7}, kInt4), List({1}), List({3})}),
              Yields(Numbers(kInt4, {3}, {1, 2, 3})));
}

TEST(Slice, RefusesToLeaveTheInput) {
  EXPECT_THAT(RunOp("SLICE", {Iota({3}), List({2}), Const(List({2}))}),
              FailsWith("begin[0] is 2; expected 0 to 1"));
  EXPECT_THAT(RunOp("SLICE", {Iota({3}), List({-1}), List({1})}), FailsWith("begin[0] is -1"));
  EXPECT_THAT(RunOp("SLICE", {Iota({3}), List({1}), List({3})}),
              FailsWith("size[0] is 3; expected 0 to 2"));
}

TEST(StridedSlice, FollowsPython) {
  const auto slice = [](double begin, double end, double step, const OptionList& masks = {}) {
    return RunOp("STRIDED_SLICE", {Iota({5}), List({begin}), List({end}), List({step})}, masks);
  };
  EXPECT_THAT(slice(1, 99, 2), Yields(F32({2}, {1, 3})));
  EXPECT_THAT(slice(-1, -99, -2), Yields(F32({3}, {4, 2, 0})));
  EXPECT_THAT(slice(3, 3, INT32_MIN, {{"end_mask", 1}}), Yields(F32({1}, {3})));
  EXPECT_THAT(slice(3, 1, 1), Yields(Iota({0})));
  EXPECT_THAT(slice(2, 2, 1, {{"offset", 1}}), Yields(F32({2}, {2, 3})));
  EXPECT_THAT(slice(0, 1, 0), FailsWith("strides[0] is 0"));
}

TEST(StridedSlice, ExpandsAnEllipsisAndAddsAxes) {
  const Array zeros = List({0, 0, 0});
  EXPECT_THAT(RunOp("STRIDED_SLICE", {Iota({2, 2, 2}), List({0, 0, 1}), zeros, List({1, 1, 1})},
                    {{"ellipsis_mask", 1}, {"new_axis_mask", 2}, {"shrink_axis_mask", 4}}),
              Yields(F32({2, 2, 1}, {1, 3, 5, 7})));
}

TEST(StridedSlice, LetsAnEllipsisStandForNoAxes) {
  EXPECT_THAT(RunOp("STRIDED_SLICE", {Iota({4}), List({0, 1}), List({0, 3}), List({1, 1})},
                    {{"ellipsis_mask", 1}}),
              Yields(F32({2}, {1, 2})));
}

TEST(StridedSlice, TakesARowThatTheRequestNames) {
  const auto row = [](double index) {
    return RunOp("STRIDED_SLICE", {Iota({3, 2}), List({index}), List({0}), Const(List({1}))},
                 {{"shrink_axis_mask", 1}});
  };
  EXPECT_THAT(row(1), Yields(F32({2}, {2, 3})));
  EXPECT_THAT(row(-1), Yields(F32({2}, {4, 5})));
  EXPECT_THAT(row(3), FailsWith("begin[0] is 3; expected 0 to 2"));
}

TEST(DynamicUpdateSlice, MovesTheUpdateUntilItFits) {
  EXPECT_THAT(RunOp("DYNAMIC_UPDATE_SLICE", {Iota({2, 3}), F32({1, 2}, {8, 9}), List({-4, 2})}),
              Yields(F32({2, 3}, {0, 8, 9, 3, 4, 5})));
  EXPECT_THAT(
      RunOp("DYNAMIC_UPDATE_SLICE", {Iota({5}, kInt4), Numbers(kInt4, {2}, {-8, -1}), List({1})}),
      Yields(Numbers(kInt4, {5}, {0, -8, -1, 3, 4})));
  EXPECT_THAT(RunOp("DYNAMIC_UPDATE_SLICE", {Iota({2}), Iota({3}), List({0})}),
              FailsWith("expected it to fit in [2]"));
}

TEST(DynamicUpdateSlice, LeavesAnInputThatIsReadLater) {
  GraphBuilder g;
  const int whole = g.Op("REVERSE_V2", {g.Input(kFloat32, {3}), g.Constant(List({0}))});
  g.Output(g.Op("DYNAMIC_UPDATE_SLICE", {whole, g.Constant(F32({1}, {9})), g.Constant(List({1}))}));
  g.Output(whole);
  EXPECT_THAT(g.Run({Iota({3})}), YieldsAll({F32({3}, {2, 9, 0}), F32({3}, {2, 1, 0})}));
}

TEST(Concatenation, JoinsAlongAnyAxis) {
  EXPECT_THAT(RunOp("CONCATENATION", {Iota({2, 2}), Iota({2, 0}), Iota({2, 1})}, {{"axis", -1}}),
              Yields(F32({2, 3}, {0, 1, 0, 2, 3, 1})));
  EXPECT_THAT(RunOp("CONCATENATION", {I32({}, {4}), I32({}, {5})}), Yields(List({4, 5})));
  EXPECT_THAT(RunOp("CONCATENATION", {Iota({3}, kInt4), Iota({2}, kInt4)}),
              Yields(Numbers(kInt4, {5}, {0, 1, 2, 0, 1})));
  EXPECT_THAT(RunOp("CONCATENATION", {Iota({1, 2}), Iota({1, 3})}),
              FailsWith("input 1 has shape [1,3]; expected [1,2] on all axes but 0"));
}

TEST(Concatenation, RescalesToTheOutput) {
  EXPECT_THAT(RunOp("CONCATENATION",
                    {U8({2}, {1, 2}).Quantized(1, 10), U8({3}, {0, 101, 255}).Quantized(2, 100)}),
              Yields(U8({5}, {1, 2, 0, 12, 255})));
}

TEST(Concatenation, TakesOneTensorSeveralTimes) {
  GraphBuilder g;
  const int part = g.Op("REVERSE_V2", {g.Input(kFloat32, {2}), g.Constant(List({0}))});
  g.Output(g.Op("CONCATENATION", {part, part, part}));
  EXPECT_THAT(g.Run({Iota({2})}), Yields(F32({6}, {1, 0, 1, 0, 1, 0})));
}

TEST(Pack, StacksAlongANewAxis) {
  EXPECT_THAT(RunOp("PACK", {List({1, 2}), List({3, 4})}, {{"axis", -1}}),
              Yields(I32({2, 2}, {1, 3, 2, 4})));
  EXPECT_THAT(RunOp("PACK", {List({1, 2}), List({3})}),
              FailsWith("input 1 has shape [1]; expected [2]"));
}

TEST(Unpack, GivesAnOutputForEachEntry) {
  EXPECT_THAT(RunOp("UNPACK", {Iota({2, 2})}, {{"axis", 1}}, {kFloat32, kFloat32}),
              YieldsAll({F32({2}, {0, 2}), F32({2}, {1, 3})}));
  EXPECT_THAT(RunOp("UNPACK", {Iota({3})}, {}, {kFloat32, kFloat32}),
              FailsWith("expected 2, the number of outputs"));
}

TEST(Unpack, IsUndoneByPackForAnyNumberOfParts) {
  constexpr int kParts = 1000;
  GraphBuilder g;
  const std::vector<int> parts = g.Op("UNPACK", {g.Input(kFloat32, {2, kParts})}, {{"axis", 1}},
                                      std::vector<Typed>(kParts, kFloat32));
  g.Output(g.Op("PACK", parts, {{"axis", 1}}));
  EXPECT_THAT(g.Run({Iota({2, kParts})}), Yields(Iota({2, kParts})));
}

TEST(Split, CutsEqualParts) {
  EXPECT_THAT(RunOp("SPLIT", {Const(I32({}, {0})), Iota({4})}, {}, {kFloat32, kFloat32}),
              YieldsAll({F32({2}, {0, 1}), F32({2}, {2, 3})}));
  EXPECT_THAT(RunOp("SPLIT", {I32({}, {0}), Iota({3})}, {}, {kFloat32, kFloat32}),
              FailsWith("expected a multiple of 2"));
}

TEST(SplitV, GivesTheRestToOnePart) {
  const auto split = [](const std::vector<double>& sizes) {
    return RunOp("SPLIT_V", {Iota({2, 3}), List(sizes), I32({}, {1})}, {}, {kFloat32, kFloat32});
  };
  EXPECT_THAT(split({-1, 1}), YieldsAll({F32({2, 2}, {0, 1, 3, 4}), F32({2, 1}, {2, 5})}));
  EXPECT_THAT(split({0, 3}), YieldsAll({Iota({2, 0}), Iota({2, 3})}));
  EXPECT_THAT(split({1, 1}), FailsWith("the sizes add up to 2; expected 3"));
  EXPECT_THAT(split({-1, -1}), FailsWith("sizes[1] is -1"));
}

TEST(Pad, SurroundsWithZeroOrAValue) {
  EXPECT_THAT(RunOp("PAD", {I8({1, 2}, {1, 2}).Quantized(1, -5), I32({2, 2}, {1, 0, 0, 1})}),
              Yields(I8({2, 3}, {-5, -5, -5, 1, 2, -5})));
  EXPECT_THAT(RunOp("PADV2", {Iota({0}), I32({1, 2}, {1, 1}), F32({}, {7})}),
              Yields(F32({2}, {7, 7})));
  EXPECT_THAT(RunOp("PAD", {Iota({2}), I32({1, 2}, {0, -1})}), FailsWith("paddings[1] is -1"));
}

TEST(MirrorPad, ReflectsWithOrWithoutTheEdge) {
  EXPECT_THAT(RunOp("MIRROR_PAD", {Iota({3}), I32({1, 2}, {2, 1})}, {{"mode", 0}}),
              Yields(F32({6}, {2, 1, 0, 1, 2, 1})));
  EXPECT_THAT(RunOp("MIRROR_PAD", {Iota({2, 2}), I32({2, 2}, {1, 0, 0, 2})}, {{"mode", 1}}),
              Yields(F32({3, 4}, {0, 1, 1, 0, 0, 1, 1, 0, 2, 3, 3, 2})));
  EXPECT_THAT(RunOp("MIRROR_PAD", {Iota({3}), I32({1, 2}, {3, 0})}),
              FailsWith("padded by 3; expected at most 2"));
}

TEST(Dilate, SetsElementsApart) {
  EXPECT_THAT(RunOp("DILATE", {Iota({2}), List({3}), F32({}, {9})}),
              Yields(F32({4}, {0, 9, 9, 1})));
  EXPECT_THAT(RunOp("DILATE", {Iota({2}), List({0}), F32({}, {9})}), FailsWith("dilated by 0"));
}

TEST(StablehloPad, CutsWhereAMarginIsNegative) {
  EXPECT_THAT(RunOp("STABLEHLO_PAD", {Iota({3}), F32({}, {9})},
                    {{"low", {-1}}, {"high", {2}}, {"interior", {1}}}),
              Yields(F32({6}, {9, 1, 9, 2, 9, 9})));
  EXPECT_THAT(RunOp("STABLEHLO_PAD", {Iota({2}), F32({}, {9})},
                    {{"low", {-3}}, {"high", {2}}, {"interior", {0}}}),
              Yields(F32({1}, {9})));
}

TEST(SpaceToDepth, IsUndoneByDepthToSpace) {
  const Array deep = F32({1, 1, 2, 4}, {0, 1, 4, 5, 2, 3, 6, 7});
  EXPECT_THAT(RunOp("SPACE_TO_DEPTH", {Iota({1, 2, 4, 1})}, {{"block_size", 2}}), Yields(deep));
  EXPECT_THAT(RunOp("DEPTH_TO_SPACE", {deep}, {{"block_size", 2}}), Yields(Iota({1, 2, 4, 1})));
  EXPECT_THAT(RunOp("DEPTH_TO_SPACE", {deep}, {{"block_size", 3}}),
              FailsWith("a depth divisible by 9"));
  EXPECT_THAT(RunOp("SPACE_TO_DEPTH", {deep}), FailsWith("the block size is 0"));
}

TEST(SpaceToBatch, IsUndoneByBatchToSpace) {
  const Array space = F32({1, 3, 1}, {1, 2, 3});
  const Array batches = F32({2, 2, 1}, {0, 2, 1, 3});
  const Array margins = I32({1, 2}, {1, 0});
  EXPECT_THAT(RunOp("SPACE_TO_BATCH_ND", {space, List({2}), margins}), Yields(batches));
  EXPECT_THAT(RunOp("BATCH_TO_SPACE_ND", {batches, List({2}), margins}), Yields(space));
  EXPECT_THAT(RunOp("SPACE_TO_BATCH_ND", {space, List({3}), margins}),
              FailsWith("expected a multiple of 3"));
  EXPECT_THAT(RunOp("BATCH_TO_SPACE_ND", {batches, List({0}), margins}),
              FailsWith("the block shape is [0]"));
}

TEST(ResizeNearest, SamplesByCornersOrCenters) {
  const auto resize = [](const OptionList& options) {
    return RunOp("RESIZE_NEAREST_NEIGHBOR", {Iota({1, 1, 4, 1}), List({2, 2})}, options);
  };
  EXPECT_THAT(resize({}), Yields(F32({1, 2, 2, 1}, {0, 2, 0, 2})));
  EXPECT_THAT(resize({{"align_corners", 1}}), Yields(F32({1, 2, 2, 1}, {0, 3, 0, 3})));
  EXPECT_THAT(resize({{"half_pixel_centers", 1}}), Yields(F32({1, 2, 2, 1}, {1, 3, 1, 3})));
  EXPECT_THAT(RunOp("RESIZE_NEAREST_NEIGHBOR", {Iota({1, 0, 1, 1}), List({1, 1})}),
              FailsWith("cannot resize the empty"));
}

}  // namespace
}  // namespace tflserve::testing
