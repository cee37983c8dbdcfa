#include <algorithm>

#include "runtime/passes/cleanup/cleanup.h"
#include "runtime/passes/edit/numbering.h"

namespace tflserve {

void RemoveDeadCode(Editor& edit) { edit.Sweep(); }

void MergeCommonNodes(Editor& edit) {
  Numbering numbering(edit);
  const auto read_firsts = [&](int n) {
    for (int k = 0; k < std::ssize(edit.node(n).inputs); ++k) {
      const int t = edit.node(n).inputs[k];
      if (numbering.First(t) != t) edit.SetInput(n, k, numbering.First(t));
    }
  };
  for (const int n : edit.Nodes()) {
    read_firsts(n);
    numbering.Visit(n);
  }
  for (const int t : std::vector(edit.outputs())) edit.Replace(t, numbering.First(t));
}

void ShareEqualConstants(Graph& graph) {
  // Weights that differ nearly always do so within a few samples, so few are compared in full.
  constexpr size_t kSamples = 64;
  absl::flat_hash_map<std::string, Bytes> firsts;
  absl::flat_hash_map<const std::byte*, std::pair<Bytes, Bytes>> verdicts;  // Original, and shared.
  for (Subgraph& subgraph : graph.subgraphs) {
    for (Tensor& tensor : subgraph.tensors) {
      const size_t size = tensor.data.size();
      if (size == 0) continue;
      const auto [verdict, is_new] =
          verdicts.try_emplace(tensor.data.data(), tensor.data, tensor.data);
      if (is_new) {
        std::string key = std::to_string(size) + ":";
        const size_t step = std::max<size_t>(size / kSamples, 1) | 1;
        for (size_t at = 0; at < size; at += step) key += tensor.data.as<char>()[at];
        const Bytes& first = firsts.try_emplace(std::move(key), tensor.data).first->second;
        if (first.data() != tensor.data.data() && first == tensor.data) {
          verdict->second.second = first;
        }
      }
      tensor.data = verdict->second.second;
    }
  }
}

}  // namespace tflserve
