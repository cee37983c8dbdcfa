// A model as plain values. The loader makes one, passes rewrite it, and a Program is built from it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/graph/options.h"
#include "runtime/graph/tensor.h"

namespace tflserve {

// Stands for an optional input that is left out.
inline constexpr int kAbsent = -1;

struct Subgraph;

// Operator names are unique within an origin, so no file can name a fused operator.
enum class Origin : uint8_t {
  kBuiltin,
  kCustom,
  kFused,  // Made by this runtime, and never written to a file.
};

struct Node {
  std::string op{};  // "CONV_2D", or a custom operator's own name.
  Origin origin = Origin::kBuiltin;
  int version = 1;
  std::vector<int> inputs{};  // Indices into the subgraph's tensors, or kAbsent.
  std::vector<int> outputs{};
  std::vector<int> intermediates{};  // Never computed: they only carry quantization parameters.
  Options options{};
  std::string custom_options{};  // Raw bytes.
  // The subgraphs that it calls. WHILE: condition, body. IF: then, else. CASE: its branches.
  std::vector<int> subgraphs{};
  // For a fused operator: the nodes that it stands for. The inputs and outputs of `parts` match the
  // node's by position, and constants that only the parts read are tensors of `parts` alone.
  std::shared_ptr<const Subgraph> parts{};
};

// Whether the node is this builtin operator, or one of these.
inline bool Is(const Node& node, std::string_view op) {
  return node.origin == Origin::kBuiltin && node.op == op;
}
bool IsAny(const Node& node, std::initializer_list<std::string_view> ops);

// Nodes are in execution order. Each tensor has one source: it is an input, a constant, a variable,
// or one output of one node. Inputs are distinct; outputs may repeat, and may be any tensor.
struct Subgraph {
  std::string name{};
  std::vector<Tensor> tensors{};
  std::vector<Node> nodes{};
  std::vector<int> inputs{};
  std::vector<int> outputs{};
};

// A way into the model. Names are bound to positions in the subgraph's lists, so rewiring a
// subgraph's outputs, or renaming its tensors, leaves its signatures whole.
struct GraphSignature {
  struct Name {
    std::string name;
    int position = 0;
    std::string tensor_name;  // As it was in the file.
  };
  std::string key;
  int subgraph = 0;
  std::vector<Name> inputs;   // One for each of the subgraph's inputs, in their order.
  std::vector<Name> outputs;  // In the order of their positions.
  bool declared = true;       // False for the one made up for a file that has none.
};

struct Metadata {
  std::string name;
  Bytes data;
};

struct Graph {
  std::vector<Subgraph> subgraphs;         // No subgraph calls itself, directly or through others.
  std::vector<GraphSignature> signatures;  // Never empty.
  std::string description;
  std::vector<Metadata> metadata;
  Bytes archive;  // A zip file appended to the model, if there is one.
};

// `node 12 (GATHER "embed/lookup")`, for messages.
std::string Describe(const Subgraph& subgraph, int node_index);
// The same, after the subgraph's number if that is not 0.
std::string Describe(const Graph& graph, int subgraph, int node_index);

}  // namespace tflserve
