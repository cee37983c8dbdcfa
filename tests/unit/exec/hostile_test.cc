// Files and calls that are meant to bring a server down. Each gets a clear error within small
// limits, and the next good call gets the right answer.
#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/base/arithmetic.h"
#include "runtime/exec/instance.h"
#include "runtime/format/reader.h"
#include "runtime/graph/validate.h"
#include "runtime/load.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {
namespace {

using enum DType;
using namespace std::string_view_literals;

constexpr int64_t kMegabyte = 1 << 20;

std::string ErrorOfFile(std::string_view file) {
  const Bytes aligned = Bytes::Of(file);
  return std::string(Message(ParseModel(aligned.span()).status()));
}

StatusOr<std::shared_ptr<const Program>> LoadWithinAMegabyte(const GraphBuilder& g) {
  ASSIGN_OR_RETURN(Graph graph, g.Parse());
  return LoadProgram(std::move(graph), {.max_weight_bytes = kMegabyte});
}

std::string ErrorOfLoading(const GraphBuilder& g) {
  return std::string(Message(LoadWithinAMegabyte(g).status()));
}

// One instance with a megabyte of working memory, which serves call after call.
class Served {
 public:
  explicit Served(const GraphBuilder& g)
      : instance_(LoadWithinAMegabyte(g).value(), {.max_bytes = kMegabyte}) {}

  Outcome operator()(const std::vector<Array>& inputs,
                     Clock::time_point deadline = Clock::time_point::max()) {
    std::vector<TensorView> views(inputs.size());
    std::ranges::transform(inputs, views.begin(), &Array::view);
    ASSIGN_OR_RETURN(const auto outputs, Run(instance_, 0, views, deadline));
    return std::vector<Array>{{outputs[0].type, outputs[0].shape, Bytes::Of(outputs[0].bytes)}};
  }

 private:
  Instance instance_;
};

// Gives its input to `callee`, `times` times over.
void CallRepeatedly(SubgraphBuilder& caller, int callee, int times) {
  int x = caller.Input(kFloat32, {1});
  for (int k = 0; k < times; ++k) {
    x = caller.Op("STABLEHLO_COMPOSITE", {x});
    caller.last_node().subgraphs = {callee};
  }
  caller.Output(x);
}

// Each of `depth` subgraphs calls the next `times` times. Returns the last, which negates.
SubgraphBuilder Nest(GraphBuilder& g, int depth, int times) {
  SubgraphBuilder level(g.graph(), 0);
  for (int k = 1; k <= depth; ++k) {
    CallRepeatedly(level, k, times);
    level = g.AddSubgraph();
  }
  level.Output(level.Op("NEG", {level.Input(kFloat32, {1})}));
  return level;
}

// Starting from [1], applies `step` to a list until a counter equals the model's input.
void Loop(GraphBuilder& g, const std::function<int(SubgraphBuilder&, int)>& step) {
  SubgraphBuilder condition = g.AddSubgraph();
  condition.Input(kFloat32, {-1});
  condition.Output(condition.Op(
      "NOT_EQUAL", {condition.Input(kInt64, {}), condition.Input(kInt64, {})}, {}, {kBool})[0]);
  SubgraphBuilder body = g.AddSubgraph();
  body.Output(step(body, body.Input(kFloat32, {-1})));
  body.Output(body.Op("ADD", {body.Input(kInt64, {}), body.Constant(I64({}, {1}))}));
  body.Output(body.Input(kInt64, {}));
  g.Output(g.While({g.Constant(F32({1}, {1})), g.Constant(I64({}, {0})), g.Input(kInt64, {})},
                   condition, body)[0]);
}

TEST(HostileFile, SaysWhatItIsInstead) {
  EXPECT_THAT(ErrorOfFile(""), HasSubstr("it is empty"));
  EXPECT_THAT(ErrorOfFile("\n<!DOCTYPE html><title>404</title>"), HasSubstr("an HTML or XML page"));
  EXPECT_THAT(ErrorOfFile("version https://git-lfs.github.com/spec/v1\n"),
              HasSubstr("a Git LFS pointer"));
  EXPECT_THAT(ErrorOfFile("\x08\x01\x12\xC4\x9A\x01\x0A\x05serve"),
              HasSubstr("a TensorFlow SavedModel"));
  EXPECT_THAT(ErrorOfFile("ab\0\ncdefgh"sv), HasSubstr(R"(it starts with "ab\x00\ncdef")"));
}

TEST(HostileFile, CutShortAnywhere) {
  GraphBuilder g;
  g.Output(g.Op("ADD", {g.Input(kFloat32, {2}), g.Constant(F32({2}, {1, 2}))}));
  const std::string file = g.Serialize();
  constexpr size_t kMostPadding = 16;
  for (size_t size = 8; size < file.size() - kMostPadding; ++size) {
    EXPECT_THAT(ErrorOfFile(file.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST(HostileFile, WideNumbersThatAreNotAligned) {
  GraphBuilder g;
  g.Output(g.Input({kInt8, 1, 0x5A}, {}));
  std::string file = g.Serialize();
  // Appends the list of zero points again, at 4 bytes past a multiple of 8, and points at that.
  const std::string_view list = "\1\0\0\0\x5A\0\0\0\0\0\0\0"sv;
  const size_t old_place = file.find(list);
  file.resize(RoundUp(std::ssize(file), 8));
  auto* words = reinterpret_cast<uint32_t*>(file.data());
  size_t field = old_place / 4 - 1;
  while (4 * field + words[field] != old_place) --field;
  words[field] = file.size() - 4 * field;
  file += list;
  const StatusOr<Graph> graph = ParseModel(Bytes::Of(file).span());
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_EQ(graph->subgraphs[0].tensors[0].quantization.zero_point(), 0x5A);
}

TEST(HostileModel, SubgraphsThatCallThemselves) {
  GraphBuilder direct;
  CallRepeatedly(direct, 0, 1);
  EXPECT_THAT(ErrorOfLoading(direct), HasSubstr("subgraph 0 calls itself"));

  GraphBuilder mutual;
  CallRepeatedly(mutual, 1, 1);
  SubgraphBuilder other = mutual.AddSubgraph();
  CallRepeatedly(other, 0, 1);
  EXPECT_THAT(ErrorOfLoading(mutual), HasSubstr("subgraph 0 calls itself"));
}

TEST(HostileModel, DeepNesting) {
  GraphBuilder deepest;
  Nest(deepest, kMaxNesting, 1);
  EXPECT_THAT(Served(deepest)({F32({1}, {3})}), Yields(F32({1}, {-3})));

  GraphBuilder deeper;
  Nest(deeper, kMaxNesting + 1, 1);
  EXPECT_THAT(ErrorOfLoading(deeper), HasSubstr("nested more than 64 deep"));
}

TEST(HostileModel, CallsThatDoubleAtEachLevel) {
  GraphBuilder g;
  Nest(g, 60, 2);
  EXPECT_THAT(ErrorOfLoading(g), HasSubstr("operands, the limit"));
}

TEST(HostileModel, ALongNameThatEachCallWouldCopy) {
  GraphBuilder g;
  Nest(g, 12, 2).tensor(0).name.assign(kMegabyte, 'x');
  EXPECT_THAT(ErrorOfLoading(g), HasSubstr("operands, the limit"));
}

TEST(HostileModel, SizesThatOverflow) {
  GraphBuilder variable;
  variable.Output(variable.Variable(kFloat32, Shape::Filled(4, kMaxDimension)));
  EXPECT_THAT(ErrorOfLoading(variable), HasSubstr("is too large"));

  GraphBuilder g;
  g.Output(g.Op("TILE", {g.Constant(F32({1, 1, 2}, {1, 2})), g.Input(kInt64, {3})}));
  Served call(g);
  EXPECT_THAT(call({I64({3}, {1, 1, 0x1p62})}), FailsWith("expected 0 to"));
  EXPECT_THAT(call({I64({3}, {0x1p29, 0x1p29, 0x1p29})}), FailsWith("is too large"));
  EXPECT_THAT(call({I64({3}, {0x1p15, 0x1p15, 1})}), FailsWith("the limit is 1048576"));
  EXPECT_THAT(call({I64({3}, {1, 1, 2})}), Yields(F32({1, 1, 4}, {1, 2, 1, 2})));
}

TEST(HostileModel, AConstantThatWouldFoldToGigabytes) {
  GraphBuilder g;
  g.Output(g.Op("FILL", {g.Constant(I32({2}, {1 << 15, 1 << 15})), g.Constant(F32({}, {1}))}, {},
                {kFloat32})[0]);
  EXPECT_THAT(Served(g)({}), FailsWith("bytes of working memory; the limit is 1048576"));
}

TEST(HostileModel, AVariableOfGigabytes) {
  GraphBuilder g;
  g.Output(g.Variable(kFloat32, {1 << 15, 1 << 15}));
  EXPECT_THAT(ErrorOfLoading(g), HasSubstr("the weights need more than 1048576 bytes"));
}

TEST(HostileCall, ALoopThatNeverEnds) {
  GraphBuilder g;
  Loop(g, [](SubgraphBuilder& body, int list) { return body.Op("NEG", {list}); });
  Served call(g);
  EXPECT_THAT(call({I64({}, {-1})}, Clock::now()), FailsWith("the deadline passed"));
  EXPECT_THAT(call({I64({}, {3})}), Yields(F32({1}, {-1})));
}

TEST(HostileCall, LoopStateThatGrowsWithoutEnd) {
  GraphBuilder g;
  Loop(g, [](SubgraphBuilder& body, int list) { return body.Op("CONCATENATION", {list, list}); });
  Served call(g);
  EXPECT_THAT(call({I64({}, {-1})}), FailsWith("bytes of working memory; the limit is 1048576"));
  EXPECT_THAT(call({I64({}, {2})}), Yields(F32({4}, {1, 1, 1, 1})));
}

TEST(HostileCall, AnIndexOutOfRange) {
  GraphBuilder g;
  g.Output(g.Op("GATHER", {g.Constant(F32({3}, {10, 20, 30})), g.Input(kInt32, {2})}));
  Served call(g);
  EXPECT_THAT(call({I32({2}, {0, 3})}), FailsWith("indices[1] is 3; expected 0 to 2"));
  EXPECT_THAT(call({I32({2}, {INT32_MIN, 0})}), FailsWith("indices[0] is -2147483648"));
  EXPECT_THAT(call({I32({2}, {2, 0})}), Yields(F32({2}, {30, 10})));
}

TEST(HostileCall, IntegerDivisionByZero) {
  for (const auto& [op, answer] : {std::pair("DIV", 3), {"FLOOR_DIV", 3}, {"FLOOR_MOD", 1}}) {
    GraphBuilder g;
    g.Output(g.Op(op, {g.Input(kInt32, {1}), g.Input(kInt32, {1})}));
    Served call(g);
    EXPECT_THAT(call({I32({1}, {7}), I32({1}, {0})}), FailsWith("zero")) << op;
    EXPECT_TRUE(call({I32({1}, {INT32_MIN}), I32({1}, {-1})}).ok()) << op;
    EXPECT_THAT(call({I32({1}, {7}), I32({1}, {2})}), Yields(I32({1}, {1.0 * answer}))) << op;
  }
}

TEST(HostileCall, OneOperatorThatWouldRunForMinutes) {
  for (const bool known_at_load : {true, false}) {
    GraphBuilder g;
    const Array half = I64({1}, {250'000});
    const int one = g.Constant(I64({1}, {1}));
    const int values = g.Input(kInt8, {-1});
    const int given = g.Input(kInt64, {1});
    g.Output(
        g.Op("REDUCE_WINDOW",
             {values, g.Constant(I8({}, {0})), known_at_load ? g.Constant(half) : given, one, one},
             {{"function", 1}}));
    Served call(g);
    EXPECT_THAT(call({Random(kInt8, {500'000}, 1), half}), FailsWith("operations at a stretch"));
    EXPECT_THAT(call({I8({250'000}, std::vector<double>(250'000)), half}), Yields(I8({1}, {0})));
  }
}

TEST(HostileCall, LearnsNothingOfTheCallBefore) {
  GraphBuilder g;
  g.Output(g.Op("PAD", {g.Input(kFloat32, {-1}), g.Input(kInt32, {1, 2})}));
  Served call(g);
  EXPECT_THAT(call({F32({4}, {7, 7, 7, 7}), I32({1, 2}, {0, 0})}), Yields(F32({4}, {7, 7, 7, 7})));
  EXPECT_THAT(call({F32({0}, {}), I32({1, 2}, {2, 2})}), Yields(F32({4}, {0, 0, 0, 0})));
}

TEST(HostileCall, LearnsNothingOfItsBatchMates) {
  const auto first_row = [](double mate_state) {
    const Outcome outcome =
        RunOp("RNN", {F32({2, 1}, {3, 3}), Const(F32({1, 1}, {2})), Const(F32({1, 1}, {INFINITY})),
                      Const(F32({1}, {1})), F32({2, 1}, {0, mate_state})});
    return outcome.value()[0].Numbers()[0];
  };
  EXPECT_EQ(first_row(0), 7);
  EXPECT_EQ(first_row(1), 7);
}

// The two cases' times show whether loading is linear.
class LongGraph : public ::testing::TestWithParam<int> {};

TEST_P(LongGraph, RunsInAnArenaThatDoesNotGrowWithIt) {
  GraphBuilder g;
  const int swap = g.Constant(F32({2, 2}, {0, 1, 1, 0}));
  const int one = g.Input(kFloat32, {1});
  int x = g.Input(kFloat32, {-1, 2});
  for (int count = 0; count < GetParam(); count += 4) {
    x = g.Op("ABS", {g.Op("FULLY_CONNECTED", {g.Op("ADD", {x, one}), swap})});
    x = g.Op("REVERSE_V2", {x, g.Constant(I32({1}, {1}))});
  }
  g.Output(x);
  Instance instance(g.Load().value(), {.max_bytes = 4096});
  const Array step = F32({1}, {1});
  const Array start = F32({1, 2}, {0, 1});
  const auto outputs = tflserve::Run(instance, 0, std::array{step.view(), start.view()});
  ASSERT_TRUE(outputs.ok()) << outputs.status();
  EXPECT_EQ((*outputs)[0].values<float>()[1], 1 + GetParam() / 4);
}

INSTANTIATE_TEST_SUITE_P(Operators, LongGraph, ::testing::Values(2'000, 20'000));

}  // namespace
}  // namespace tflserve::testing
