#include "runtime/tools/offline_plan.h"

#include <algorithm>

#include "runtime/base/arithmetic.h"
#include "runtime/memory/planner.h"

namespace tflserve {
namespace {

// TFLite Micro aligns to 16 bytes. Planning in smaller units than bytes gives that alignment.
constexpr int64_t kUnitsPerByte = kAlignment / 16;
constexpr int32_t kLeftToTheDevice = -1;

// With 1 for each open dimension. 0 for strings, whose size the file does not say.
int64_t StoredSize(const Tensor& tensor) {
  int64_t count = 1;
  for (const int64_t dim : tensor.shape) count = SaturatingMul(count, dim < 0 ? 1 : dim);
  return ByteSize(tensor.type, std::min(count, kMaxElements));
}

// The writer gives the parameters of blockwise quantization tensors of their own.
int64_t WrittenTensorCount(const Graph& graph) {
  int64_t count = 0;
  for (const Subgraph& subgraph : graph.subgraphs) {
    for (const Tensor& tensor : subgraph.tensors) {
      count += 1 + (tensor.quantization.block_scales != nullptr ? 1 : 0) +
               (tensor.quantization.block_zero_points != nullptr ? 1 : 0);
    }
  }
  return count;
}

struct Pieces {
  std::vector<Lifetime> lifetimes;
  std::vector<int> of_tensor;  // kAbsent for one that is not planned.
};

// A RESHAPE shares its input's memory, which that kernel checks for. No other kernel promises to.
Pieces FindPieces(const Subgraph& subgraph) {
  Pieces pieces{.of_tensor = std::vector<int>(subgraph.tensors.size(), kAbsent)};
  const auto create = [&](int t, int step) {
    const int64_t size = StoredSize(subgraph.tensors[t]);
    if (size == 0) return;
    pieces.of_tensor[t] = static_cast<int>(pieces.lifetimes.size());
    pieces.lifetimes.push_back({size * kUnitsPerByte, step, step});
  };
  const auto use = [&](int t, int step) {
    if (t != kAbsent && pieces.of_tensor[t] != kAbsent) {
      pieces.lifetimes[pieces.of_tensor[t]].last = step;
    }
  };
  int step = 0;
  for (const int t : subgraph.inputs) create(t, step);
  for (const Node& node : subgraph.nodes) {
    ++step;
    for (const int t : node.inputs) use(t, step);
    if (node.op == "RESHAPE" && pieces.of_tensor[node.inputs[0]] != kAbsent &&
        StoredSize(subgraph.tensors[node.inputs[0]]) ==
            StoredSize(subgraph.tensors[node.outputs[0]])) {
      pieces.of_tensor[node.outputs[0]] = pieces.of_tensor[node.inputs[0]];
      continue;
    }
    for (const int t : node.outputs) create(t, step);
  }
  for (const int t : subgraph.outputs) use(t, step);
  return pieces;
}

}  // namespace

StatusOr<int64_t> AddOfflinePlan(Graph& graph) {
  const Pieces pieces = FindPieces(graph.subgraphs[0]);
  const auto too_large = [](int64_t units) { return units / kUnitsPerByte > INT32_MAX; };
  Status refusal = Invalid("its tensors take more than the 2 GiB that a plan can address");
  if (std::ranges::any_of(pieces.lifetimes, too_large, &Lifetime::size)) return refusal;
  const Layout layout = PlanOffsets(pieces.lifetimes);
  if (too_large(layout.size)) return refusal;

  constexpr int32_t kVersion = 1;
  const int64_t count = WrittenTensorCount(graph);
  std::vector<int32_t> words = {kVersion, static_cast<int32_t>(graph.subgraphs.size()),
                                static_cast<int32_t>(count)};
  const size_t header = words.size();
  for (const int piece : pieces.of_tensor) {
    words.push_back(piece == kAbsent ? kLeftToTheDevice
                                     : static_cast<int32_t>(layout.offsets[piece] / kUnitsPerByte));
  }
  words.resize(header + count, kLeftToTheDevice);
  graph.metadata.push_back({std::string(kOfflinePlanName), Bytes::Of(words)});
  return layout.size / kUnitsPerByte;
}

}  // namespace tflserve
