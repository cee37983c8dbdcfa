// What an operator sees of its node: at load, when shapes are known, and when it runs.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/base/arithmetic.h"
#include "runtime/base/status.h"
#include "runtime/base/workspace.h"
#include "runtime/graph/graph.h"
#include "runtime/graph/strings.h"
#include "runtime/memory/block.h"

namespace tflserve {

// What the model says about a node. Counts and types have been checked against its table row.
class NodeInfo {
 public:
  NodeInfo(const Node& node, std::span<const Tensor* const> inputs,
           std::span<const Tensor* const> outputs)
      : node_(&node), inputs_(inputs), outputs_(outputs) {}

  std::string_view op() const { return node_->op; }
  const Options& options() const { return node_->options; }
  std::string_view custom_options() const { return node_->custom_options; }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has_input(int k) const { return k < input_count() && inputs_[k] != nullptr; }
  // Type and quantization, and for a constant its shape. Data is there only during Create.
  const Tensor& input(int k) const { return *inputs_[k]; }
  const Tensor& output(int k) const { return *outputs_[k]; }

 protected:
  const Node& node() const { return *node_; }

 private:
  const Node* node_;
  std::span<const Tensor* const> inputs_;
  std::span<const Tensor* const> outputs_;
};

class WeightStore;

// The node at load, for an operator's `Fixed::Create`.
class NodeSetup : public NodeInfo {
 public:
  NodeSetup(const NodeInfo& info, const Graph& graph, const Subgraph& subgraph,
            WeightStore& weights)
      : NodeInfo(info), graph_(graph), subgraph_(subgraph), weights_(weights) {}

  int intermediate_count() const { return static_cast<int>(node().intermediates.size()); }
  const Tensor& intermediate(int k) const { return subgraph_.tensors[node().intermediates[k]]; }
  int subgraph_count() const { return static_cast<int>(node().subgraphs.size()); }
  const Subgraph& subgraph(int k) const { return graph_.subgraphs[node().subgraphs[k]]; }
  bool fused() const { return node().parts != nullptr; }
  const Subgraph& parts() const { return *node().parts; }  // Of a fused operator.

  WeightStore& weights() const { return weights_; }

  // Says that constant input `k` (below 64) has been packed or copied, and that neither Prepare nor
  // Run will read its values. The original is then released.
  void Absorb(int k) { absorbed_ |= uint64_t{1} << k; }
  bool absorbed(int k) const { return k < 64 && (absorbed_ >> k & 1) != 0; }

 private:
  const Graph& graph_;
  const Subgraph& subgraph_;
  WeightStore& weights_;
  uint64_t absorbed_ = 0;
};

// The node with its input shapes, for an operator's `Prepare`.
class NodeShapes : public NodeInfo {
 public:
  struct Input {
    const Shape* shape = nullptr;
    const std::byte* data = nullptr;
    size_t size = 0;
    bool known = false;        // Whether `data` can be read yet.
    int64_t part_offset = -1;  // See InputIsPart.
  };
  struct Output {
    Shape shape;
    int64_t slice_offset = -1;  // See OutputIsSlice.
  };
  // What Prepare said, apart from shapes.
  struct Needs {
    int64_t scratch_bytes = 0;
    int64_t work = 0;
    int64_t shared_weight_bytes = 0;
    uint64_t in_place = 0;  // A bit for each input.
    bool read_values = false;
    bool wants_values = false;  // It failed because a value is not known yet.
  };

  NodeShapes(const NodeInfo& info, std::span<Input> inputs, std::span<Output> outputs)
      : NodeInfo(info), inputs_(inputs), outputs_(outputs) {}

  // Each has passed Shape::Check.
  const Shape& shape(int k) const { return *inputs_[k].shape; }

  // The values of input `k`, for a shape that depends on them. If they are only known at run time
  // this fails; pass the error on, and Prepare is called again just before each Run.
  StatusOr<TensorView> Values(int k);
  // The same, for an integer input with at most kMaxRank elements, and for one with exactly one.
  StatusOr<Shape> Ints(int k);
  StatusOr<int64_t> Int(int k);
  // Whether Values(k) would succeed.
  bool known(int k) const { return inputs_[k].known; }

  // Fails unless input `k` has this rank; `role` is what the message calls it.
  Status ExpectRank(int k, int rank, std::string_view role) const;
  Status ExpectShape(int k, const Shape& expected, std::string_view role) const;

  // Checks the shape against the limits. Every output must be given one.
  Status SetOutputShape(int k, const Shape& shape) {
    outputs_[k].shape = shape;
    return shape.Check();
  }

  void SetScratch(int64_t bytes) { needs_.scratch_bytes = bytes; }
  // Arithmetic operations, where they outweigh the bytes moved. A multiply-add counts as two.
  void SetWork(int64_t operations) { needs_.work = operations; }
  // For an operator with RunTogether: the weights that a batch reads only once.
  void SetSharedWeights(int64_t bytes) { needs_.shared_weight_bytes = bytes; }

  // The rest are offers, which the planner may turn down. Run must work either way.

  // Output 0 may start at the address of input `k`, with that input's bytes still in it. Run sees
  // which is the case by comparing pointers. If the output is larger, it is an append.
  void AllowInPlace(int k) { needs_.in_place |= k < 64 ? uint64_t{1} << k : 0; }
  // Output `k` is the bytes of input `source` from `offset` on. If all outputs are, the step goes.
  void OutputIsSlice(int k, int source, int64_t offset) {
    slice_source_ = source;
    outputs_[k].slice_offset = offset;
  }
  // Input `k` is copied whole to `offset` in output 0, and may be computed there in the first
  // place.
  void InputIsPart(int k, int64_t offset) { inputs_[k].part_offset = offset; }

  const Needs& needs() const { return needs_; }
  int slice_source() const { return slice_source_; }

 private:
  std::span<Input> inputs_;
  std::span<Output> outputs_;
  Needs needs_;
  int slice_source_ = kAbsent;
};

class Arena;

// The node's memory, for an operator's `Run`. Tensors are aligned to their element size only.
class Operands {
 public:
  Operands() = default;
  Operands(const Address* inputs, const Address* outputs, const Block* blocks, Arena* arena,
           const Workspace& workspace)
      : inputs_(inputs), outputs_(outputs), blocks_(blocks), arena_(arena), workspace_(workspace) {}

  // Null for an input given as kAbsent. `k` must be below the node's input_count.
  template <typename T = std::byte>
  const T* In(int k) const {
    return At<T>(inputs_[k]);
  }
  template <typename T = std::byte>
  T* Out(int k) const {
    return At<T>(outputs_[k]);
  }
  // An input that the table row marks as Updated.
  template <typename T = std::byte>
  T* Updated(int k) const {
    return At<T>(inputs_[k]);
  }

  // Strings and variants take as much room as their values need.
  StringsView Strings(int k) const { return StringsView(In(k)); }
  size_t InputSize(int k) const { return blocks_[inputs_[k].block].size; }
  // Sets the size of such an output, which Run must do. Bytes already there are kept, but may move.
  StatusOr<std::byte*> Resize(int k, int64_t bytes) const;
  // Resizes output `k` and fills it with `text(0)` to `text(count - 1)`, each asked for twice.
  Status WriteStrings(int k, int64_t count,
                      absl::FunctionRef<std::string_view(int64_t)> text) const;

  template <typename T = std::byte>
  T* Scratch() const {
    return reinterpret_cast<T*>(workspace_.scratch);
  }
  const Workspace& workspace() const { return workspace_; }

 private:
  template <typename T>
  T* At(const Address& address) const {
    return reinterpret_cast<T*>(blocks_[address.block].data + address.offset);
  }

  const Address* inputs_ = nullptr;
  const Address* outputs_ = nullptr;
  const Block* blocks_ = nullptr;
  Arena* arena_ = nullptr;
  Workspace workspace_;
};

}  // namespace tflserve
