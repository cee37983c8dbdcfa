#include "runtime/passes/flow/loop.h"

#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/flow/call.h"

namespace tflserve {
namespace {

constexpr size_t kMostCounters = 8;
constexpr size_t kMostTests = 16;

}  // namespace

Loop::Loop(Editor& outer, int node)
    : outer_(outer),
      condition_(outer.graph().subgraph(outer.node(node).subgraphs[0])),
      body_(outer.graph().subgraph(outer.node(node).subgraphs[1])),
      node_(node) {}

void Loop::Each(Editor& edit, absl::FunctionRef<void(Loop&)> rule) {
  for (const int n : edit.Nodes()) {
    if (!Is(edit.node(n), "WHILE") || !MayRefit(edit, n)) continue;
    Loop loop(edit, n);
    rule(loop);
  }
}

std::vector<Counter> Loop::Counters() const {
  std::vector<Counter> counters;
  for (int slot = 0; slot < size() && counters.size() < kMostCounters; ++slot) {
    const std::optional<Dim> start = SingleValue(outer_.facts(initial(slot)));
    const std::optional<Dim> value = SingleValue(body_.facts(current(slot)));
    if (!start || !start->known() || start->offset < 0 || !value || value->known() ||
        SingleValue(body_.facts(next(slot))) != body_.symbols().Sum(*value, 1)) {
      continue;
    }
    FindLimit(
        counters.emplace_back(Counter{.slot = slot, .start = start->offset, .value = *value}));
  }
  return counters;
}

void Loop::FindLimit(Counter& counter) const {
  const std::optional<Dim> value = SingleValue(condition_.facts(tested(counter.slot)));
  std::vector<int> tests = condition_.outputs();
  for (size_t k = 0; value && k < tests.size() && k < kMostTests; ++k) {
    if (const Node* both = condition_.ProducedBy(tests[k], "LOGICAL_AND")) {
      tests.insert(tests.end(), both->inputs.begin(), both->inputs.end());
      continue;
    }
    const Node* less = condition_.ProducedBy(tests[k], "LESS");
    const Node* test = less != nullptr ? less : condition_.ProducedBy(tests[k], "GREATER");
    const int low = less != nullptr ? 0 : 1;
    if (test == nullptr || SingleValue(condition_.facts(test->inputs[low])) != value) continue;
    const std::optional<Dim> limit = SingleValue(condition_.facts(test->inputs[1 - low]));
    // Of two numbers the lower says more.
    if (limit && (!counter.limit || (limit->known() && !counter.StaysBelow(*limit)))) {
      counter.limit = limit;
      counter.only_test = k == 0;
    }
  }
}

int Loop::AddInvariants(const std::vector<int>& tensors) {
  const int first = size();
  if (tensors.empty()) return first;
  Node node = outer_.node(node_);
  std::vector<int> tested = condition_.inputs();
  std::vector<int> current = body_.inputs();
  std::vector<int> next = body_.outputs();
  for (const int t : tensors) {
    const auto add_to = [&](Editor& edit) {
      const int copy = edit.AddTensor(outer_.tensor(t));
      edit.SetFacts(copy, outer_.facts(t));
      return copy;
    };
    node.inputs.push_back(t);
    node.outputs.push_back(add_to(outer_));
    tested.push_back(add_to(condition_));
    current.push_back(add_to(body_));
    next.push_back(current.back());
  }
  condition_.SetInputs(std::move(tested));
  body_.SetInputs(std::move(current));
  body_.SetOutputs(std::move(next));
  outer_.Rewrite(node_, std::move(node));
  return first;
}

void Loop::Keep(const std::vector<bool>& slots) {
  Node node = outer_.node(node_);
  node.inputs = Kept(node.inputs, slots);
  node.outputs = Kept(node.outputs, slots);
  outer_.Rewrite(node_, std::move(node));
  condition_.SetInputs(Kept(condition_.inputs(), slots));
  body_.SetInputs(Kept(body_.inputs(), slots));
  body_.SetOutputs(Kept(body_.outputs(), slots));
  body_.Sweep();
}

}  // namespace tflserve
