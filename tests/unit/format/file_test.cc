// What the writer writes, the reader reads back; and what else a file may hold.
#include "runtime/format/reader.h"
#include "runtime/format/tflite_generated.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::Field;

auto Named(const std::string& name) { return Field(&TensorSpec::name, name); }

TEST(File, KeepsTheDeclaredOrderUnderASignaturesNames) {
  GraphBuilder g;
  const int b = g.Input(kFloat32, {1});
  const int a = g.Input(kInt32, {-1, 3});
  g.Output(a);
  g.Output(b);
  g.Output(a);
  g.graph().signatures = {
      {.key = "first", .inputs = {{"a", 1}, {"b", 0}}, .outputs = {{"z", 0}, {"y", 1}, {"x", 2}}},
      {.key = "serving_default", .inputs = {{"q", 0}, {"p", 1}}, .outputs = {{"only", 1}}}};
  const auto program = g.Load().value();
  EXPECT_EQ(program->default_signature(), 1);
  EXPECT_THAT(program->signatures()[0].inputs, ElementsAre(Named("b"), Named("a")));
  EXPECT_THAT(program->signatures()[0].outputs, ElementsAre(Named("z"), Named("y"), Named("x")));
  EXPECT_EQ(program->signatures()[0].inputs[1].shape, (Shape{-1, 3}));
  EXPECT_THAT(RunProgram(program, {F32({1}, {2}), I32({0, 3}, {})}), Yields(F32({1}, {2})));
}

TEST(File, NumbersAWholeListIfOneNameIsMissingOrRepeated) {
  GraphBuilder g;
  const int x = g.Input(kFloat32, {1});
  g.tensor(x).name = "x";
  g.Output(x);
  g.Output(x);
  const auto program = g.Load().value();
  EXPECT_THAT(program->signatures()[0].inputs, ElementsAre(Named("x")));
  EXPECT_THAT(program->signatures()[0].outputs, ElementsAre(Named("output_0"), Named("output_1")));
}

TEST(File, ATensorThatOneOperatorWritesTwiceHasTheLastValue) {
  GraphBuilder g;
  const int first =
      g.Op("UNPACK", {g.Input(kFloat32, {2})}, {{"count", 2}}, {kFloat32, kFloat32})[0];
  g.last_node().outputs = {first, first};
  g.Output(first);
  EXPECT_THAT(g.Run({F32({2}, {1, 2})}), Yields(F32({}, {2})));
}

TEST(File, ExpandsBlockSparseWeights) {
  GraphBuilder g;
  const int weights = g.Constant(F32({4}, {1, 2, 3, 4}));
  Sparsity sparsity{.traversal_order = {0, 1, 2},
                    .block_map = {1},
                    .levels = {{.size = 2},
                               {.compressed = true, .segments = {0, 1, 2}, .indices = {1, 0}},
                               {.size = 2}}};
  g.tensor(weights).shape = {2, 4};
  g.tensor(weights).sparsity = std::make_shared<Sparsity>(sparsity);
  g.Output(g.Op("DENSIFY", {weights}));
  EXPECT_THAT(g.Run(), Yields(F32({2, 4}, {0, 0, 1, 2, 3, 4, 0, 0})));

  sparsity.levels[1].indices[0] = 2;
  g.tensor(weights).sparsity = std::make_shared<Sparsity>(sparsity);
  EXPECT_THAT(g.Run(), FailsWith("level 1 of its sparse layout has an index out of range"));
}

TEST(File, MayKeepItsBuffersAfterTheFlatbuffer) {
  constexpr uint64_t kOffset = 1024;
  flatbuffers::FlatBufferBuilder builder;
  const std::vector<int> one = {1};
  const std::vector<int> first = {0};
  const std::vector tensors = {
      file::CreateTensorDirect(builder, &one, static_cast<int8_t>(kUint8), 1)};
  const std::vector subgraphs = {file::CreateSubgraphDirect(builder, &tensors, nullptr, &first)};
  const std::vector buffers = {file::CreateBuffer(builder),
                               file::CreateBuffer(builder, 0, kOffset, 1)};
  file::FinishModelBuffer(
      builder, file::CreateModelDirect(builder, 3, nullptr, &subgraphs, nullptr, &buffers));
  std::vector<uint8_t> bytes(builder.GetBufferPointer(),
                             builder.GetBufferPointer() + builder.GetSize());
  bytes.resize(kOffset);
  EXPECT_THAT(std::string(Message(ParseModel(std::as_bytes(std::span(bytes))).status())),
              HasSubstr("the model is truncated"));
  bytes.push_back(42);
  EXPECT_EQ(ParseModel(std::as_bytes(std::span(bytes))).value().subgraphs[0].tensors[0].data,
            U8({1}, {42}).data);
}

TEST(File, NamesAllItsUnsupportedOperatorsAtOnce) {
  GraphBuilder g;
  g.Output(g.Op("STABLEHLO_CBRT", {g.Op("Mine", {g.Op("FlexErf", {g.Input(kFloat32, {1})})})}));
  for (const char* name : {"STABLEHLO_CBRT (convert", R"("FlexErf" (TensorFlow kernels)",
                           R"("Mine" (custom kernels)"}) {
    EXPECT_THAT(g.Run({F32({1}, {1})}), FailsWith(name));
  }
}

TEST(File, CannotNameAnOperatorOfTheRuntimesOwn) {
  GraphBuilder g;
  g.Output(g.Op("CONV_LAYERS", {g.Input(kFloat32, {1})}));
  EXPECT_THAT(g.Run({F32({1}, {1})}), FailsWith(R"(unsupported operators: "CONV_LAYERS")"));
}

TEST(File, IsRefusedIfAConstantIsShortOrATensorHasNoSource) {
  GraphBuilder g;
  const int constant = g.Constant(F32({2}, {1, 2}));
  g.Output(constant);
  g.tensor(constant).shape = {3};
  EXPECT_THAT(g.Run(), FailsWith("it has 8 bytes of data; float32 [3] needs 12"));
  g.tensor(constant).data = {};
  EXPECT_THAT(g.Run(), FailsWith("is read before anything writes it"));
}

}  // namespace
}  // namespace tflserve::testing
