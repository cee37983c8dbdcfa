#include "runtime/format/npy.h"
#include "runtime/format/reader.h"
#include "runtime/load.h"
#include "runtime/tools/bench.h"
#include "runtime/tools/inputs.h"
#include "runtime/tools/inspect.h"
#include "runtime/tools/offline_plan.h"
#include "runtime/tools/optimize.h"
#include "runtime/tools/table.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::Not;
using namespace std::string_literals;

template <typename T>
std::string ErrorOf(const StatusOr<T>& result) {
  return std::string(Message(result.status()));
}

TEST(Table, LinesUpColumnsAndRoundsToThreeDigits) {
  EXPECT_EQ(FormatTable({{"a", "1"}, {"long", "234"}, {"b"}}, "lr"),
            "  a       1\n  long  234\n  b\n");
  EXPECT_EQ(FormatBytes(999), "999 B");
  EXPECT_EQ(FormatBytes(999'900), "1.00 MB");
  EXPECT_EQ(FormatSeconds(0.01234), "12.3 ms");
}

TEST(Inputs, TakeShapesByNameAndOnesForTheRest) {
  const Signature signature{
      .inputs = {{.name = "a=b", .shape = {-1, 4}}, {.name = "c", .shape = {-1}}}};
  const auto choose = [&](std::string text) { return ChooseShapes(signature, {&text, 1}); };
  EXPECT_THAT(*choose("a=b=3,4"), ElementsAre(Shape{3, 4}, Shape{1}));
  EXPECT_THAT(ErrorOf(choose("3")), HasSubstr(R"(the inputs are "a=b", "c")"));
  EXPECT_THAT(ErrorOf(choose("c=3,")), HasSubstr("such as 1,128"));
  EXPECT_THAT(ErrorOf(choose("c=-2")), HasSubstr("dimension of -2"));
  EXPECT_THAT(ErrorOf(choose("a=b=3,5")), HasSubstr("[-1,4]"));
  EXPECT_THAT(ErrorOf(MakeUpInput({}, {1 << 30}, 1)), HasSubstr("too large"));
}

StatusOr<Tensor> Npy(const std::string& descr, const std::string& shape, const std::string& data,
                     const std::string& fortran = "False") {
  const std::string header =
      "{'descr': '" + descr + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return ParseNpy("\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data);
}

TEST(Npy, ReadsNumbersAndStrings) {
  const Tensor numbers = Npy("<i2", "(2, 1)", "\1\0\2\1"s).value();
  EXPECT_EQ(numbers.shape, (Shape{2, 1}));
  EXPECT_EQ(numbers.data, I16({2}, {1, 258}).data);
  EXPECT_EQ(Npy("|S3", "(2,)", "ab\0cde"s).value().data, Strings({2}, {"ab", "cde"}).data);
  EXPECT_EQ(Npy("|b1", "()", "\1").value().shape, Shape());
}

TEST(Npy, SaysWhatIsWrongWithAFile) {
  EXPECT_THAT(ErrorOf(ParseNpy("PK\3\4 and more of a zip")), HasSubstr("not a .npy file"));
  EXPECT_THAT(ErrorOf(Npy("<i2", "(2,)", "abc")), HasSubstr("3 bytes of data for int16 [2]"));
  EXPECT_THAT(ErrorOf(Npy(">i2", "(1,)", "ab")), HasSubstr("little-endian"));
  EXPECT_THAT(ErrorOf(Npy("<i2", "(1,)", "ab", "True")), HasSubstr("Fortran"));
  EXPECT_THAT(ErrorOf(Npy("|b1", "(1,)", "\2")), HasSubstr("neither 0 nor 1"));
  EXPECT_THAT(ErrorOf(Npy("<i2", "[1]", "ab")), HasSubstr("no shape"));
}

// A product from 16 to 32 numbers, a RELU that folds into it, and a softmax.
Graph Classifier(const std::string& output_name = "scores") {
  GraphBuilder g;
  const int x = g.Input(kFloat32, {-1, 16});
  const int logits =
      g.Op("FULLY_CONNECTED", {x, g.Constant(Random(kFloat32, {32, 16}, 1)), kAbsent});
  const int y = g.Op("SOFTMAX", {g.Op("RELU", {logits})}, {{"beta", 1.0}});
  g.tensor(x).name = output_name + " in";
  g.tensor(y).name = output_name;
  g.Output(y);
  return g.Parse().value();
}

TEST(Bench, CountsTheWorkOfEachStep) {
  const Array input = Random(kFloat32, {4, 16}, 2);
  const TensorView view = input.view();
  const auto result =
      RunBenchmark(LoadProgram(Classifier()).value(), 0, {&view, 1}, {.seconds = 0, .lockstep = 2});
  ASSERT_EQ(result.status(), OkStatus());
  EXPECT_EQ(result->calls, 6);
  ASSERT_EQ(result->steps.size(), 2);
  EXPECT_EQ(result->steps[0].shapes, "[4,16] -> [4,32]");
  EXPECT_EQ(result->steps[0].work, 2 * 4 * 16 * 32);
  EXPECT_EQ(result->steps[1].op, "SOFTMAX");
}

TEST(Bench, PrintsSharesAndRates) {
  const Benchmark benchmark{
      .steps = {{.op = "ADD", .runs = 1, .seconds = 0.001, .bytes = 5'000'000},
                {.op = "CONV", .runs = 2, .seconds = 0.003, .work = 600'000'000}}};
  const std::string text = FormatBenchmark(benchmark, 1);
  EXPECT_THAT(text, ::testing::ContainsRegex("output\n +CONV +2 +3.00 ms +75.0% +200.0\n\nBy"));
  EXPECT_THAT(text, ::testing::ContainsRegex("ADD +1 +1.00 ms +25.0% +5.0\n"));
}

TEST(Inspect, ReportsOperatorsAndTheArenaOfTheShapesAsked) {
  const std::string shape = "8,16";
  const Inspection found = Inspect(Classifier(), "", {&shape, 1}).value();
  EXPECT_EQ(found.stored_weight_bytes, 32 * 16 * 4);
  ASSERT_EQ(found.arena.status(), OkStatus());
  EXPECT_EQ(found.arena->steps, 2);
  EXPECT_EQ(found.arena->blocks.at(0).role, ArenaBlock::Role::kInput);
  EXPECT_EQ(found.arena->blocks.at(0).size, 8 * 16 * 4);
  EXPECT_GE(found.arena->bytes, found.arena->lower_bound);
  EXPECT_THAT(FormatInspection(found), ::testing::ContainsRegex("RELU +1 +0\n"));
  EXPECT_THAT(ErrorOf(Inspect(Classifier(), "other", {})), HasSubstr(R"(has "serving_default")"));
}

TEST(Inspect, DescribesAModelThatHasNoPlanForTheShapes) {
  GraphBuilder g;
  g.Output(g.Op("RESHAPE", {g.Input(kFloat32, {-1}), g.Constant(I32({2}, {-1, 2}))}));
  EXPECT_THAT(FormatInspection(Inspect(*g.Parse(), "", {}).value()),
              HasSubstr("cannot reshape [1]"));
}

TEST(Inspect, KeepsNamesAsTextInThePicture) {
  const std::string svg = DrawArena(*Inspect(Classifier("<script>&"), "", {})->arena);
  EXPECT_THAT(svg, HasSubstr("&lt;script&gt;&amp; in"));
  EXPECT_THAT(svg, Not(HasSubstr("<script")));
}

Graph Exported(Graph graph, bool with_offline_plan = false) {
  const std::string file = Optimize(std::move(graph), with_offline_plan).value().file;
  return ParseModel(std::as_bytes(std::span(file))).value();
}

TEST(Optimize, KeepsTheNamesAndOrderOfOutputsThatTurnOutEqual) {
  GraphBuilder g;
  const int x = g.Input(kFloat32, {-1, -1});
  const int first = g.Op("NEG", {x});
  const std::pair<int, const char*> outputs[] = {
      {g.Op("NEG", {x}), "again"}, {g.Op("CAST", {x}), "copy"}, {first, "first"}, {x, "x"}};
  for (const auto& [t, name] : outputs) {
    g.tensor(t).name = name;
    g.Output(t);
  }
  const Graph graph = Exported(*g.Parse());
  std::vector<std::string> names;
  for (const int t : graph.subgraphs[0].outputs) {
    names.push_back(graph.subgraphs[0].tensors[t].name);
  }
  EXPECT_THAT(names, ElementsAre("again", "copy", "first", "x"));
  const Array in = F32({1, 2}, {1, 2});
  const Array negated = F32({1, 2}, {-1, -2});
  EXPECT_THAT(RunProgram(LoadProgram(graph, {.rewrite = false}).value(), {in}),
              YieldsAll({negated, in, negated, in}));
}

TEST(Optimize, KeepsMetadataButNotAnOldPlan) {
  Graph graph = Classifier();
  graph.metadata = {{std::string(kOfflinePlanName), I32({1}, {1}).data},
                    {"labels", U8({1}, {7}).data}};
  const Graph exported = Exported(graph);
  ASSERT_EQ(exported.metadata.size(), 1);
  EXPECT_EQ(exported.metadata[0].name, "labels");
  EXPECT_EQ(exported.metadata[0].data, U8({1}, {7}).data);
}

TEST(Optimize, PlansEachTensorForTfliteMicro) {
  GraphBuilder g;
  int t = g.Input(kFloat32, {4});
  for (const char* op : {"TANH", "EXP", "NEG", "SIN"}) {
    t = g.Op(op, {t});
    g.tensor(t).shape = {4};
    g.tensor(t).ranked = true;
  }
  g.Output(t);
  g.Output(g.Constant(F32({}, {0})));
  const Bytes plan = Exported(*g.Parse(), true).metadata.at(0).data;
  // Neighbours take turns at two places, and the constant needs none.
  EXPECT_THAT((Array{kInt32, {9}, plan}.Numbers()),
              ::testing::AnyOf(ElementsAre(1, 1, 6, 0, 16, 0, 16, 0, -1),
                               ElementsAre(1, 1, 6, 16, 0, 16, 0, 16, -1)));
}

}  // namespace
}  // namespace tflserve::testing
