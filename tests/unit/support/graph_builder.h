// Builds small models for tests. Each goes through a real flatbuffer and the real loader.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/exec/program.h"
#include "runtime/graph/graph.h"

namespace tflserve::testing {

using ::testing::HasSubstr;

// A tensor with its value.
struct Array {
  DType type = DType::kFloat32;
  Shape shape;
  Bytes data;
  Quantization quantization;

  Array Quantized(float scale, int64_t zero_point = 0) const;
  Array PerChannel(std::vector<float> scales, int axis) const;
  // Each element as a double; complex ones as two.
  std::vector<double> Numbers() const;
  TensorView view() const { return {type, shape, data.span()}; }
};
std::ostream& operator<<(std::ostream& out, const Array& array);

// Any numeric type, narrow and complex ones too, from its elements as doubles.
Array Numbers(DType type, const Shape& shape, const std::vector<double>& values);
Array F32(const Shape& shape, const std::vector<double>& values);
Array I8(const Shape& shape, const std::vector<double>& values);
Array U8(const Shape& shape, const std::vector<double>& values);
Array I16(const Shape& shape, const std::vector<double>& values);
Array I32(const Shape& shape, const std::vector<double>& values);
Array I64(const Shape& shape, const std::vector<double>& values);
Array Bools(const Shape& shape, const std::vector<double>& values);
Array Strings(const Shape& shape, const std::vector<std::string_view>& values);
// Seeded values: from -1 to 1 for floats, and over the type's range, up to 16 bits, for integers.
Array Random(DType type, const Shape& shape, uint32_t seed);

// One entry of an operator's options: {"axis", 1}, {"beta", 0.5}, {"shape", {2, 3}}.
struct Option {
  Option(const char* name, int value);
  Option(const char* name, int64_t value);
  Option(const char* name, double value);
  Option(const char* name, const char* value);
  Option(const char* name, Padding value) : Option(name, static_cast<int>(value)) {}
  Option(const char* name, Activation value) : Option(name, static_cast<int>(value)) {}
  Option(const char* name, std::initializer_list<int64_t> values);
  Option(const char* name, std::vector<int64_t> values);
  static Option Floats(const char* name, std::vector<float> values);

  Options::Entry entry;
};
using OptionList = std::vector<Option>;

// The type of an operator's output.
struct Typed {
  Typed(DType dtype) : type(dtype) {}
  Typed(DType dtype, float scale, int64_t zero_point = 0)
      : type(dtype), quantization{.scales = {scale}, .zero_points = {zero_point}} {}

  DType type;
  Quantization quantization;
};

using Outcome = StatusOr<std::vector<Array>>;

// Builds one subgraph. Tensors are named by the ints that its methods return.
class SubgraphBuilder {
 public:
  SubgraphBuilder(Graph& graph, int index) : graph_(&graph), index_(index) {}

  // -1 leaves a dimension open. Without a shape, the input takes any.
  int Input(const Typed& type, const Shape& shape);
  int Input(const Typed& type);
  int Constant(const Array& value);
  int Variable(const Typed& type, const Shape& shape);
  void Output(int tensor);

  // An operator with one output, which has the type and quantization of the first input.
  int Op(std::string_view op, const std::vector<int>& inputs, const OptionList& options = {});
  // An operator with the given outputs. Names that are not builtin are custom operators, whose
  // options are stored as a FlexBuffers map.
  std::vector<int> Op(std::string_view op, const std::vector<int>& inputs,
                      const OptionList& options, const std::vector<Typed>& outputs);

  // For what the methods above do not set, such as `last_node().subgraphs`.
  Node& last_node() { return subgraph().nodes.back(); }
  Tensor& tensor(int index) { return subgraph().tensors[index]; }
  Subgraph& subgraph() { return graph_->subgraphs[index_]; }
  int index() const { return index_; }

  // Outputs have the types of `state`, and of the first branch's outputs.
  std::vector<int> While(const std::vector<int>& state, SubgraphBuilder& condition,
                         SubgraphBuilder& body);
  std::vector<int> If(int condition, const std::vector<int>& arguments,
                      SubgraphBuilder& then_branch, SubgraphBuilder& else_branch);

 private:
  int Add(Tensor tensor);
  std::vector<Typed> TypesOf(const std::vector<int>& tensors);

  Graph* graph_;
  int index_;
};

// Builds a model; its own methods build the main subgraph.
class GraphBuilder : public SubgraphBuilder {
 public:
  GraphBuilder() : GraphBuilder(std::make_unique<Graph>()) {}

  SubgraphBuilder AddSubgraph();
  Graph& graph() { return *owned_; }

  // The bytes of the file, and what the loader makes of them.
  std::string Serialize() const;
  StatusOr<Graph> Parse() const;
  StatusOr<std::shared_ptr<const Program>> Load(bool rewrite = true) const;

  // Runs the graph as it was built, and again after the passes.
  Outcome Run(const std::vector<Array>& inputs = {}) const;
  Outcome RunRewritten(const std::vector<Array>& inputs = {}) const;

 private:
  explicit GraphBuilder(std::unique_ptr<Graph> graph);

  std::unique_ptr<Graph> owned_;
};

// One call of the default signature. It is made twice, on memory filled with different bytes, and
// the test fails if an output holds any of them.
Outcome RunProgram(const std::shared_ptr<const Program>& program, const std::vector<Array>& inputs);

// Marks an argument of RunOp as a constant of the model, and not an input.
struct Argument {
  Argument(Array array) : value(std::move(array)) {}
  Array value;
  bool constant = false;
  bool absent = false;
};
Argument Const(Array value);
Argument Absent();

// Runs a model of one operator. With no `outputs` it has one, typed like the first argument.
Outcome RunOp(std::string_view op, const std::vector<Argument>& arguments,
              const OptionList& options = {}, const std::vector<Typed>& outputs = {});

// Matches an Outcome with these outputs: the same types and shapes, and values within `tolerance`.
::testing::Matcher<const Outcome&> Yields(const Array& output, double tolerance = 0);
::testing::Matcher<const Outcome&> YieldsAll(const std::vector<Array>& outputs,
                                             double tolerance = 0);
// Matches an Outcome that is an error whose message contains `text`.
::testing::Matcher<const Outcome&> FailsWith(std::string text);

// Calls `test` once for each SIMD target that this CPU has, with that target in force.
void ForEachTarget(const std::function<void()>& test);

}  // namespace tflserve::testing
