#include "runtime/graph/validate.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace tflserve {
namespace {

Status CheckBlocks(const Tensor& tensor) {
  const Quantization& q = tensor.quantization;
  if (!tensor.constant() || q.block_size < 1 || tensor.shape.Last() % q.block_size != 0) {
    return Invalid("blocks of {} need a constant whose rows they divide; its shape is {}",
                   q.block_size, tensor.shape);
  }
  const int64_t blocks = tensor.shape.Count() / q.block_size;
  for (const Tensor* parameter : {q.block_scales.get(), q.block_zero_points.get()}) {
    if (parameter == nullptr) continue;
    if (!HasFixedWidth(parameter->type) || parameter->shape.Count() != blocks ||
        parameter->data.size() != ByteSize(parameter->type, blocks)) {
      return Invalid("its {} blocks have parameters of {} {}; expected one number for each", blocks,
                     parameter->type, parameter->shape);
    }
  }
  return OkStatus();
}

Status CheckQuantization(const Tensor& tensor) {
  const Quantization& q = tensor.quantization;
  if (q.block_scales != nullptr) return CheckBlocks(tensor);
  if (q.scales.size() != q.zero_points.size()) {
    return Invalid("it has {} scales and {} zero points; expected as many", q.scales.size(),
                   q.zero_points.size());
  }
  for (const float scale : q.scales) {
    if (!std::isfinite(scale) || scale < 0) {
      return Invalid("it has a scale of {}; expected a finite number from 0 up", scale);
    }
  }
  for (const int64_t zero : q.zero_points) {
    if (zero < INT32_MIN || zero > INT32_MAX) {
      return Invalid("it has a zero point of {}; expected one that fits in 32 bits", zero);
    }
  }
  if (q.scales.size() > 1 && tensor.constant() &&
      (q.axis < 0 || q.axis >= tensor.shape.rank() || tensor.shape[q.axis] != q.scales.size())) {
    return Invalid("it has {} scales along axis {} of shape {}; expected one for each entry",
                   q.scales.size(), q.axis, tensor.shape);
  }
  return OkStatus();
}

Status CheckTensor(const Tensor& tensor) {
  if (tensor.constant() || tensor.variable) RETURN_IF_ERROR(tensor.shape.Check());
  const bool plain = HasFixedWidth(tensor.type);
  if (tensor.variable && !plain) return Unsupported("it is a variable of type {}", tensor.type);
  if (tensor.sparsity != nullptr && (!plain || !tensor.constant())) {
    return Invalid("it is sparse, but not a constant of numbers");
  }
  if (tensor.constant() && !plain && tensor.type != DType::kString) {
    return Unsupported("it is a constant of type {}", tensor.type);
  }
  if (tensor.constant() && plain && tensor.sparsity == nullptr &&
      tensor.data.size() != ByteSize(tensor.type, tensor.shape.Count())) {
    return Invalid("it has {} bytes of data for {} {}", tensor.data.size(), tensor.type,
                   tensor.shape);
  }
  return CheckQuantization(tensor);
}

// Follows a subgraph in order, knowing which tensors have a value so far.
class Sources {
 public:
  explicit Sources(const Subgraph& subgraph) : subgraph_(subgraph) {
    for (const Tensor& tensor : subgraph.tensors) {
      ready_.push_back(tensor.constant() || tensor.variable);
    }
  }

  Status Write(int index) {
    RETURN_IF_ERROR(Exists(index));
    if (ready_[index]) return Invalid("{} has two sources", Name(index));
    ready_[index] = true;
    return OkStatus();
  }

  Status Read(int index) const {
    RETURN_IF_ERROR(Exists(index));
    return ready_[index] ? OkStatus()
                         : Invalid("{} is read before anything writes it", Name(index));
  }

  Status Exists(int index) const {
    if (index >= 0 && index < std::ssize(ready_)) return OkStatus();
    return Invalid("tensor {} does not exist; the subgraph has {}", index, ready_.size());
  }

  std::string Name(int index) const {
    return fmt::format("tensor {} {}", index, Quoted(subgraph_.tensors[index].name));
  }

 private:
  const Subgraph& subgraph_;
  std::vector<bool> ready_;
};

Status CheckSubgraph(const Subgraph& subgraph, size_t subgraph_count);

Status CheckWiring(const Node& node, Sources& sources, size_t subgraph_count) {
  for (const int input : node.inputs) {
    if (input != kAbsent) RETURN_IF_ERROR(sources.Read(input));
  }
  for (const int output : node.outputs) RETURN_IF_ERROR(sources.Write(output));
  for (const int intermediate : node.intermediates) RETURN_IF_ERROR(sources.Exists(intermediate));
  for (const int callee : node.subgraphs) {
    if (callee < 0 || callee >= subgraph_count) {
      return Invalid("subgraph {} does not exist; the model has {}", callee, subgraph_count);
    }
  }
  if (node.parts == nullptr) return OkStatus();
  if (node.parts->inputs.size() != node.inputs.size() ||
      node.parts->outputs.size() != node.outputs.size()) {
    return Invalid("its parts have other inputs or outputs than it has");
  }
  return CheckSubgraph(*node.parts, subgraph_count);
}

Status CheckSubgraph(const Subgraph& subgraph, size_t subgraph_count) {
  Sources sources(subgraph);
  for (int k = 0; k < std::ssize(subgraph.tensors); ++k) {
    const Status status = CheckTensor(subgraph.tensors[k]);
    if (!status.ok()) return Within(sources.Name(k), status);
  }
  for (const int input : subgraph.inputs) RETURN_IF_ERROR(Within("inputs", sources.Write(input)));
  for (size_t k = 0; k < subgraph.nodes.size(); ++k) {
    const Status status = CheckWiring(subgraph.nodes[k], sources, subgraph_count);
    if (!status.ok()) {
      return Within(fmt::format("node {} ({})", k, Quoted(subgraph.nodes[k].op)), status);
    }
  }
  for (const int output : subgraph.outputs) {
    RETURN_IF_ERROR(Within("outputs", sources.Read(output)));
  }
  return OkStatus();
}

// Finds the longest chain of calls from each subgraph.
class Nesting {
 public:
  explicit Nesting(const Graph& graph) : graph_(graph), heights_(graph.subgraphs.size(), kUnseen) {}

  Status Check(int index, int depth) {
    if (heights_[index] == kOpen) {
      return Invalid("subgraph {} calls itself; loops must be written with WHILE", index);
    }
    if (depth + std::max(heights_[index], 0) > kMaxNesting) {
      return Unsupported("subgraphs are nested more than {} deep, the limit", kMaxNesting);
    }
    if (heights_[index] != kUnseen) return OkStatus();
    heights_[index] = kOpen;
    int height = 0;
    for (const Node& node : graph_.subgraphs[index].nodes) {
      for (const int callee : node.subgraphs) {
        RETURN_IF_ERROR(Check(callee, depth + 1));
        height = std::max(height, heights_[callee] + 1);
      }
    }
    heights_[index] = height;
    return OkStatus();
  }

 private:
  static constexpr int kUnseen = -1;
  static constexpr int kOpen = -2;

  const Graph& graph_;
  std::vector<int> heights_;
};

Status CheckNames(const std::vector<GraphSignature::Name>& names, size_t count) {
  std::set<std::string_view> seen;
  for (const auto& entry : names) {
    if (!seen.insert(entry.name).second) return Invalid("{} is listed twice", Quoted(entry.name));
    if (entry.position < 0 || entry.position >= count) {
      return Invalid("{} is at position {} of {}", Quoted(entry.name), entry.position, count);
    }
  }
  return OkStatus();
}

Status CheckSignature(const GraphSignature& signature, const Graph& graph) {
  if (signature.subgraph < 0 || signature.subgraph >= std::ssize(graph.subgraphs)) {
    return Invalid("subgraph {} does not exist", signature.subgraph);
  }
  const Subgraph& subgraph = graph.subgraphs[signature.subgraph];
  if (signature.inputs.size() != subgraph.inputs.size()) {
    return Invalid("it names {} of {} inputs", signature.inputs.size(), subgraph.inputs.size());
  }
  RETURN_IF_ERROR(CheckNames(signature.inputs, subgraph.inputs.size()));
  return CheckNames(signature.outputs, subgraph.outputs.size());
}

}  // namespace

Status Validate(const Graph& graph) {
  const int count = static_cast<int>(graph.subgraphs.size());
  for (int k = 0; k < count; ++k) {
    const Status status = CheckSubgraph(graph.subgraphs[k], count);
    if (!status.ok()) return Within(fmt::format("subgraph {}", k), status);
  }
  Nesting nesting(graph);
  for (int k = 0; k < count; ++k) RETURN_IF_ERROR(nesting.Check(k, 0));
  if (graph.signatures.empty()) return Invalid("the model has no signature");
  for (const GraphSignature& signature : graph.signatures) {
    RETURN_IF_ERROR(Within("signature " + Quoted(signature.key), CheckSignature(signature, graph)));
  }
  return OkStatus();
}

}  // namespace tflserve
