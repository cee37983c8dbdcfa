#include "runtime/passes/facts/infer.h"

#include <algorithm>

#include "runtime/ops/table.h"
#include "runtime/passes/edit/evaluate.h"
#include "runtime/passes/facts/rules.h"

namespace tflserve {
namespace {

using FactsList = std::vector<Facts>;

FactsList FactsOf(const Editor& edit, std::span<const int> tensors) {
  FactsList list;
  list.reserve(tensors.size());
  for (const int t : tensors) list.push_back(t == kAbsent ? Facts() : edit.facts(t));
  return list;
}

// Whether all that `wide` says of a shape is also said by `narrow`, apart from the dimensions that
// were made up for a loop: those in which `wide` differs from `start`.
bool Covers(const Facts& wide, const Facts& narrow, const Facts& start) {
  if (!wide.dims) return true;
  if (wide.rank() != narrow.rank()) return false;
  for (int axis = 0; axis < wide.rank(); ++axis) {
    const Dim dim = (*wide.dims)[axis];
    if (dim == (*start.dims)[axis] && dim != (*narrow.dims)[axis]) return false;
  }
  return true;
}

// Follows calls from one signature. A subgraph with one caller gets that caller's facts; any other
// is gone through once, knowing nothing of its inputs.
class Inference {
 public:
  explicit Inference(GraphEditor& graph) : graph_(graph), retries_(RetryAllowance(graph)) {}

  void Walk(Editor& edit, const FactsList& inputs) {
    for (size_t k = 0; k < edit.inputs().size(); ++k) {
      edit.SetFacts(edit.inputs()[k], k < inputs.size() ? inputs[k] : Facts());
    }
    for (const int n : edit.Nodes()) {
      ++visits_;
      const Node& node = edit.node(n);
      if (!IsControlFlow(node)) {
        InferNode(edit, n);
        continue;
      }
      FactsList arguments = FactsOf(edit, node.inputs);
      FactsList results = Is(node, "WHILE") ? Loop(node, arguments) : Branch(node, arguments);
      results.resize(node.outputs.size());
      for (size_t k = 0; k < results.size(); ++k) edit.SetFacts(node.outputs[k], results[k]);
    }
  }

 private:
  // A loop's body is gone through again until its state settles, which nested loops multiply.
  static int64_t RetryAllowance(const GraphEditor& graph) {
    int64_t nodes = 0;
    for (const int s : graph.subgraphs()) nodes += graph.subgraph(s).size();
    return 8 * nodes + 10'000;
  }

  // The symbols of a shared subgraph mean something else in each call, so none may leave it.
  FactsList Call(int s, const FactsList& arguments) {
    Editor& callee = graph_.subgraph(s);
    if (!graph_.exclusive(s)) return FactsList(callee.outputs().size());
    Walk(callee, arguments);
    return FactsOf(callee, callee.outputs());
  }

  FactsList Branch(const Node& node, FactsList& arguments) {
    if (!Is(node, "STABLEHLO_COMPOSITE") && !arguments.empty()) arguments.erase(arguments.begin());
    FactsList results;
    for (size_t b = 0; b < node.subgraphs.size(); ++b) {
      FactsList other = Call(node.subgraphs[b], arguments);
      other.resize(node.outputs.size());
      for (size_t k = 0; k < results.size(); ++k) {
        other[k] = Either(results[k], other[k], graph_.symbols());
      }
      results = std::move(other);
    }
    return results;
  }

  // Assumes that the state keeps its shapes, and gives up whatever part of that a trip refutes.
  FactsList Loop(const Node& node, const FactsList& start) {
    const Editor& body = graph_.subgraph(node.subgraphs[1]);
    const auto passes_through = [&](size_t k) {
      return body.outputs()[k] == body.inputs()[k] && !body.overwritten(body.inputs()[k]);
    };
    FactsList state = start;
    for (bool settled = false; !settled;) {
      for (size_t k = 0; k < state.size(); ++k) {
        if (passes_through(k)) continue;
        state[k].values.reset();
        if (visits_ > retries_) state[k] = {};
      }
      const FactsList next = Call(node.subgraphs[1], state);
      settled = true;
      for (size_t k = 0; k < state.size(); ++k) {
        if (passes_through(k) || Covers(state[k], next[k], start[k])) continue;
        state[k] = Either(state[k], next[k], graph_.symbols());
        settled = false;
      }
      visits_ += std::ssize(state);
    }
    Call(node.subgraphs[0], state);
    return state;
  }

  GraphEditor& graph_;
  int64_t retries_;
  int64_t visits_ = 0;
};

}  // namespace

void InferGraph(GraphEditor& graph) {
  std::vector<bool> called(std::ranges::max(graph.subgraphs()) + 1);
  std::vector<bool> followed = called;  // Reached from its caller's Walk.
  for (const int s : graph.subgraphs()) {
    const Editor& edit = graph.subgraph(s);
    for (const int n : edit.Nodes()) {
      for (const int callee : edit.node(n).subgraphs) {
        called[callee] = true;
        followed[callee] = graph.exclusive(callee) && IsControlFlow(edit.node(n));
      }
    }
  }
  Inference inference(graph);
  for (const int s : graph.subgraphs()) {
    if (followed[s]) continue;
    Editor& edit = graph.subgraph(s);
    FactsList inputs;
    if (!called[s]) {
      for (const int t : edit.inputs()) {
        inputs.push_back(DeclaredFacts(edit.tensor(t), graph.symbols()));
      }
    }
    inference.Walk(edit, inputs);
  }
}

void InferNode(Editor& edit, int n) {
  const Node& node = edit.node(n);
  FactsList results(node.outputs.size());
  const OpDef* def = FindOp(node);
  if (def != nullptr && !results.empty() && node.origin != Origin::kFused) {
    // The operator's own word counts most, but asking for it may mean packing its weights.
    const ShapeRule rule = FindShapeRule(node);
    const bool ask = rule == nullptr || def->create == nullptr;
    if (const auto forecast = ask ? Prepare(edit, n) : std::nullopt) {
      for (size_t k = 0; k < results.size(); ++k) {
        results[k].dims.emplace(forecast->shapes[k].begin(), forecast->shapes[k].end());
      }
    } else if (rule != nullptr) {
      const std::optional<Dims> dims = rule(Site(edit, n));
      for (Facts& result : results) result.dims = dims;
    }
    InferValues(Site(edit, n), results);
  }
  for (size_t k = 0; k < results.size(); ++k) edit.SetFacts(node.outputs[k], std::move(results[k]));
}

}  // namespace tflserve
