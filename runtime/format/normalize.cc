#include "runtime/format/normalize.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/graph/strings.h"
#include "runtime/graph/validate.h"

namespace tflserve {
namespace {

class Renamer {
 public:
  explicit Renamer(std::vector<Tensor>& tensors)
      : tensors_(tensors), latest_(tensors.size()), written_(tensors.size()) {
    std::iota(latest_.begin(), latest_.end(), 0);
  }

  // An input is what the caller passes, even if the file also gives it data.
  void Receive(int& index) {
    tensors_[index].variable = false;
    Write(index);
  }

  void Write(int& index) {
    if (HasSource(index)) {
      const Tensor& old = tensors_[index];
      Tensor again{.type = old.type, .shape = old.shape, .ranked = old.ranked};
      if (old.quantization.scales.size() == 1) again.quantization = old.quantization;
      latest_[index] = static_cast<int>(tensors_.size());
      tensors_.push_back(std::move(again));
    }
    written_[index] = true;
    index = latest_[index];
  }

  void Read(int& index) {
    if (index == kAbsent) return;
    Tensor& tensor = tensors_[index];
    if (!HasSource(index) && tensor.shape.Check().ok() && tensor.shape.Count() == 0) {
      tensor.data = tensor.type == DType::kString ? PackStrings({}) : Bytes::Copy(nullptr, 0);
    }
    index = latest_[index];
  }

  bool HasSource(int index) const {
    return written_[index] || tensors_[index].constant() || tensors_[index].variable;
  }

 private:
  std::vector<Tensor>& tensors_;
  std::vector<int> latest_;
  std::vector<bool> written_;
};

}  // namespace

void GiveTensorsOneSource(Subgraph& subgraph) {
  Renamer renamer(subgraph.tensors);
  for (int& input : subgraph.inputs) renamer.Receive(input);
  for (Node& node : subgraph.nodes) {
    // Old converters leave a placeholder with no data where the options hold the shape.
    if (node.op == "RESHAPE" && node.inputs.size() == 2 && node.inputs[1] != kAbsent &&
        !renamer.HasSource(node.inputs[1]) && subgraph.tensors[node.inputs[1]].shape != Shape{0}) {
      node.inputs[1] = kAbsent;
    }
    for (int& input : node.inputs) renamer.Read(input);
    for (int& output : node.outputs) renamer.Write(output);
  }
  for (int& output : subgraph.outputs) renamer.Read(output);
}

void PassTypesToCallees(Graph& graph) {
  // Each round settles one more level of nesting.
  for (int round = 0, changes = 1; changes > 0 && round < kMaxNesting; ++round) {
    changes = 0;
    for (const Subgraph& caller : graph.subgraphs) {
      for (const Node& node : caller.nodes) {
        const bool selects = node.op == "IF" || node.op == "STABLEHLO_CASE";
        if (!selects && node.op != "WHILE" && node.op != "STABLEHLO_COMPOSITE") continue;
        for (const int index : node.subgraphs) {
          Subgraph& callee = graph.subgraphs[index];
          if (callee.inputs.size() + (selects ? 1 : 0) != node.inputs.size()) continue;
          for (size_t k = 0; k < callee.inputs.size(); ++k) {
            const int argument = node.inputs[k + (selects ? 1 : 0)];
            if (argument == kAbsent) continue;
            const DType type = caller.tensors[argument].type;
            changes += std::exchange(callee.tensors[callee.inputs[k]].type, type) != type ? 1 : 0;
          }
        }
      }
    }
  }
}

}  // namespace tflserve
