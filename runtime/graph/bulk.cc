#include "runtime/graph/bulk.h"

namespace tflserve {
namespace {

int64_t Units(size_t bytes) { return 1 + static_cast<int64_t>(bytes / 512); }

}  // namespace

int64_t Bulk(const Tensor& tensor) {
  return Units(tensor.name.size() +
               tensor.quantization.scales.size() * (sizeof(float) + sizeof(int64_t)));
}

int64_t Bulk(const Node& node) {
  const size_t indices =
      node.inputs.size() + node.outputs.size() + node.intermediates.size() + node.subgraphs.size();
  size_t bytes = node.custom_options.size() + indices * sizeof(int);
  for (const auto& [name, value] : node.options.entries()) {
    bytes += node.options.Text(name).size() + node.options.Ints(name).size_bytes() +
             node.options.Floats(name).size_bytes();
  }
  return Units(bytes);
}

int64_t Bulk(const Subgraph& subgraph) {
  int64_t bulk = Units(subgraph.name.size() + subgraph.outputs.size() * sizeof(int));
  for (const Tensor& tensor : subgraph.tensors) bulk += Bulk(tensor);
  for (const Node& node : subgraph.nodes) bulk += Bulk(node);
  return bulk;
}

}  // namespace tflserve
