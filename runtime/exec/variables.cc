#include "runtime/exec/variables.h"

#include <algorithm>
#include <string>
#include <tuple>

#include "runtime/base/disjoint_sets.h"
#include "runtime/ops/state.h"
#include "runtime/ops/table.h"
#include "runtime/ops/weight_store.h"

namespace tflserve {
namespace {

bool WritesResource(const Node& node) {
  return IsAny(node, {"ASSIGN_VARIABLE", "HASHTABLE_IMPORT"});
}

// Handles travel into and out of subgraphs. Tensors that may hold the same one form a set, and what
// is done through any of them counts for every variable whose handle is in it.
class Finder {
 public:
  explicit Finder(const Graph& graph)
      : graph_(graph),
        firsts_(FirstTensors(graph)),
        handles_(firsts_.back()),
        visited_(graph.subgraphs.size()),
        initializes_(graph.subgraphs.size()) {
    found_.writes.resize(graph.subgraphs.size());
  }

  StatusOr<Variables> Find(WeightStore& weights) && {
    for (const GraphSignature& signature : graph_.signatures) Visit(signature.subgraph, true);
    // Visiting an initializer may find more.
    for (size_t done = 0; done < found_.initializers.size();) {
      Visit(found_.initializers[done++], false);
    }

    std::map<int, DType> types;
    std::map<int, bool> written;
    for (const Access& access : accesses_) {
      types.emplace(handles_.Find(access.handle), access.type);
      written[handles_.Find(access.handle)] |= access.writes;
    }
    for (const auto& [where, index] : found_.by_tensor) {
      const Tensor& tensor = graph_.subgraphs[where.first].tensors[where.second];
      Variables::Variable& variable = found_.all[index];
      if (tensor.variable) {
        ASSIGN_OR_RETURN(variable.initial, Cleared(tensor, weights));
        continue;
      }
      const int set = handles_.Find(Id(where.first, where.second));
      variable.written |= written[set];
      if (types.contains(set)) variable.initial = Unassigned(types[set]);
    }
    return std::move(found_);
  }

 private:
  struct Access {
    int handle;
    DType type;
    bool writes;
  };

  static std::vector<int> FirstTensors(const Graph& graph) {
    std::vector<int> firsts = {0};
    for (const Subgraph& subgraph : graph.subgraphs) {
      firsts.push_back(firsts.back() + static_cast<int>(subgraph.tensors.size()));
    }
    return firsts;
  }

  static StatusOr<Tensor> Cleared(Tensor tensor, WeightStore& weights) {
    const int64_t size = ByteSize(tensor.type, tensor.shape.Count());
    RETURN_IF_ERROR(weights.Reserve(size));
    tensor.variable = false;
    tensor.data = Bytes::Make<int8_t>(size, [&](int8_t* data) {
      if (tensor.type != DType::kInt8) return;
      std::fill_n(data, size, static_cast<int8_t>(tensor.quantization.zero_point()));
    });
    return tensor;
  }

  int Id(int subgraph, int tensor) const { return firsts_[subgraph] + tensor; }

  int Add() {
    found_.all.push_back({.initial = Unassigned(DType::kFloat32)});
    return static_cast<int>(found_.all.size()) - 1;
  }

  // `served`: it runs in calls, and not only at load.
  void Visit(int index, bool served) {
    if (visited_[index]) return;
    visited_[index] = true;
    const Subgraph& subgraph = graph_.subgraphs[index];
    for (int k = 0; k < std::ssize(subgraph.tensors); ++k) {
      if (subgraph.tensors[k].variable) found_.by_tensor[{index, k}] = Add();
    }
    for (const Node& node : subgraph.nodes) {
      NoteHandle(index, node);
      NoteAccess(index, node, served);
      for (const int callee : node.subgraphs) {
        if (Is(node, "CALL_ONCE")) {
          if (!initializes_[callee]) found_.initializers.push_back(callee);
          initializes_[callee] = true;
          continue;
        }
        Visit(callee, served);
        if (found_.writes[callee]) found_.writes[index] = true;
        // A selector comes first among the inputs, so the lists are matched from their ends.
        Link(index, node.inputs, callee, graph_.subgraphs[callee].inputs);
        Link(index, node.outputs, callee, graph_.subgraphs[callee].outputs);
      }
    }
  }

  void Link(int caller, const std::vector<int>& outer, int callee, const std::vector<int>& inner) {
    for (size_t back = 1; back <= std::min(outer.size(), inner.size()); ++back) {
      const int argument = outer[outer.size() - back];
      const int parameter = inner[inner.size() - back];
      if (argument != kAbsent &&
          graph_.subgraphs[callee].tensors[parameter].type == DType::kResource) {
        handles_.Unite(Id(caller, argument), Id(callee, parameter));
      }
    }
  }

  void NoteHandle(int index, const Node& node) {
    if (!IsAny(node, {"VAR_HANDLE", "HASHTABLE"})) return;
    const auto [entry, is_new] = by_name_.try_emplace(
        {node.op, std::string(node.options.Text("container")),
         std::string(node.options.Text("shared_name")), node.options.Int("table_id")});
    if (is_new) entry->second = Add();
    found_.by_tensor[{index, node.outputs[0]}] = entry->second;
  }

  void NoteAccess(int index, const Node& node, bool served) {
    const Subgraph& subgraph = graph_.subgraphs[index];
    const OpDef& def = *FindOp(node);
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const int input = node.inputs[k];
      if (input != kAbsent && def.input_slot(k).updated && subgraph.tensors[input].variable) {
        found_.all[found_.At(index, input)].written |= served;
        found_.writes[index] = true;
      }
    }
    if (!TakesResource(def)) return;
    const DType type = AccessedType(subgraph, node);
    accesses_.push_back({Id(index, node.inputs[0]), type, served && WritesResource(node)});
    if (WritesResource(node)) found_.writes[index] = true;
  }

  const Graph& graph_;
  const std::vector<int> firsts_;
  DisjointSets handles_;
  std::vector<bool> visited_;
  std::vector<bool> initializes_;
  std::map<std::tuple<std::string, std::string, std::string, int64_t>, int> by_name_;
  std::vector<Access> accesses_;
  Variables found_;
};

}  // namespace

DType AccessedType(const Subgraph& subgraph, const Node& node) {
  if (Is(node, "ASSIGN_VARIABLE")) return subgraph.tensors[node.inputs[1]].type;
  if (Is(node, "READ_VARIABLE")) return subgraph.tensors[node.outputs[0]].type;
  return DType::kVariant;
}

StatusOr<Variables> FindVariables(const Graph& graph, WeightStore& weights) {
  return Finder(graph).Find(weights);
}

}  // namespace tflserve
