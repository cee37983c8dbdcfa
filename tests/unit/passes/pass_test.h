// What the tests of the passes share.
#pragma once

#include <string>
#include <vector>

#include "runtime/load.h"
#include "runtime/passes/passes.h"
#include "tests/unit/support/graph_builder.h"

namespace tflserve::testing {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

inline int Ints(SubgraphBuilder& b, const std::vector<double>& values) {
  return b.Constant(I32({std::ssize(values)}, values));
}
inline int Int(SubgraphBuilder& b, double value) { return b.Constant(I32({}, {value})); }
inline int Real(SubgraphBuilder& b, double value) { return b.Constant(F32({}, {value})); }
inline int Weights(SubgraphBuilder& b, const Shape& shape, uint32_t seed) {
  return b.Constant(Random(DType::kFloat32, shape, seed));
}
inline int OpAs(DType type, SubgraphBuilder& b, std::string_view op, const std::vector<int>& inputs,
                const OptionList& options = {}) {
  return b.Op(op, inputs, options, {type})[0];
}
inline int Less(SubgraphBuilder& b, int x, int y) { return OpAs(DType::kBool, b, "LESS", {x, y}); }
inline int ShapeOf(SubgraphBuilder& b, int x) {
  return OpAs(DType::kInt32, b, "SHAPE", {x}, {{"output_type", static_cast<int>(DType::kInt32)}});
}
inline int SizeOf(SubgraphBuilder& b, int x, int axis) {
  return b.Op("GATHER", {ShapeOf(b, x), Int(b, axis)});
}

// `array` with row `i` replaced, as the converter spells it.
inline int WriteRow(SubgraphBuilder& b, int array, int i, int row) {
  const auto pair = [&](int first, double second) {
    return b.Op("CONCATENATION", {b.Op("RESHAPE", {first, Ints(b, {1})}), Ints(b, {second})});
  };
  const int before = b.Op("SLICE", {array, Ints(b, {0, 0}), pair(i, -1)});
  const int after = b.Op("SLICE", {array, pair(b.Op("ADD", {i, Int(b, 1)}), 0), Ints(b, {-1, -1})});
  return b.Op("CONCATENATION", {before, row, after});
}

class PassTest : public ::testing::Test {
 protected:
  // The operators of the main subgraph after the passes that make no fused ones.
  std::vector<std::string> Simplify() { return Rewrite(true); }
  std::vector<std::string> Rewrite(bool standard_only = false) {
    StatusOr<Graph> graph = g_.Parse();
    Status status = graph.status();
    if (status.ok()) status = Admit(*graph);
    if (status.ok()) status = RunPasses(*graph, {.standard_only = standard_only, .validate = true});
    if (!status.ok()) return {status.ToString()};
    result_ = *std::move(graph);
    return OpsOf(result_.subgraphs[0]);
  }

  static std::vector<std::string> OpsOf(const Subgraph& subgraph) {
    std::vector<std::string> ops;
    for (const Node& node : subgraph.nodes) ops.push_back(node.op);
    return ops;
  }

  // In the main subgraph of the result, which must have one.
  const Node& First(std::string_view op) const {
    const std::vector<Node>& nodes = result_.subgraphs[0].nodes;
    return nodes.at(std::ranges::find(nodes, op, &Node::op) - nodes.begin());
  }
  std::vector<std::string> OpsCalledBy(std::string_view op, int k) const {
    return OpsOf(result_.subgraphs[First(op).subgraphs[k]]);
  }

  void ExpectSameAnswers(const std::vector<Array>& inputs, double tolerance = 1e-5) {
    const Outcome plain = g_.Run(inputs);
    ASSERT_EQ(plain.status(), OkStatus());
    EXPECT_THAT(g_.RunRewritten(inputs), YieldsAll(*plain, tolerance));
  }

  GraphBuilder g_;
  Graph result_;
};

}  // namespace tflserve::testing
