#include "runtime/passes/flow/switch_merge.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "runtime/graph/validate.h"

namespace tflserve {
namespace {

bool IsOld(const Node& node, const std::string& op) {
  return node.origin == Origin::kCustom && (node.op == op || node.op == "TensorFlow" + op);
}
bool IsSwitch(const Node& node) { return IsOld(node, "Switch"); }
bool IsMerge(const Node& node) { return IsOld(node, "Merge"); }

// When a tensor has a value: always, never, or when its parent does and a predicate is `side`.
struct Guard {
  int parent = 0;
  int predicate = kAbsent;
  bool side = false;
  int depth = 0;
};
constexpr int kAlways = 0;
constexpr int kNever = -1;

// Goes through a subgraph in order. Guarded nodes are set aside until a Merge asks for them, so an
// inner IF is made first, and is then a guarded node like any other.
class Lowering {
 public:
  Lowering(Graph& graph, int index)
      : graph_(graph),
        index_(index),
        subgraph_(std::move(graph.subgraphs[index])),
        alias_(subgraph_.tensors.size()),
        guard_of_(subgraph_.tensors.size(), kAlways),
        producer_(subgraph_.tensors.size(), kAbsent),
        copies_left_(16 * std::ssize(subgraph_.nodes) + 1000) {
    std::iota(alias_.begin(), alias_.end(), 0);
  }

  Status Lower() && {
    for (int k = 0; k < std::ssize(subgraph_.nodes); ++k) {
      RETURN_IF_ERROR(Within(Describe(subgraph_, k), Visit(subgraph_.nodes[k])));
    }
    RETURN_IF_ERROR(Flush());
    for (int& t : subgraph_.outputs) {
      if (guard_of_[alias_[t]] != kAlways) {
        return Unsupported("output {} comes from one side of a Switch; expected a Merge before it",
                           Quoted(subgraph_.tensors[t].name));
      }
      t = alias_[t];
    }
    subgraph_.nodes = std::move(unguarded_);
    graph_.subgraphs[index_] = std::move(subgraph_);
    return OkStatus();
  }

 private:
  struct Merge {
    int output;
    int if_true;
    int if_false;
  };

  Status Visit(Node node) {
    for (int& t : node.inputs) {
      if (t == kAbsent) continue;
      t = alias_[t];
      if (pending_outputs_.contains(t)) RETURN_IF_ERROR(Flush());
    }
    if (!IsSwitch(node) && !IsMerge(node)) return Place(std::move(node));
    const bool counts_fit = IsSwitch(node) ? node.inputs.size() == 2 && node.outputs.size() == 2
                                           : !node.inputs.empty() && node.outputs.size() == 1;
    if (!counts_fit || std::ranges::contains(node.inputs, kAbsent)) {
      return Invalid("it has {} inputs and {} outputs; a Switch has 2 and 2, and a Merge 1 output",
                     node.inputs.size(), node.outputs.size());
    }
    return IsSwitch(node) ? VisitSwitch(node) : VisitMerge(node);
  }

  // Whether `outer` holds whenever `inner` does.
  bool Encloses(int outer, int inner) const {
    while (guards_[inner].depth > guards_[outer].depth) inner = guards_[inner].parent;
    return inner == outer;
  }

  // When all of them have a value.
  StatusOr<int> GuardOf(const std::vector<int>& tensors) const {
    int deepest = kAlways;
    for (const int t : tensors) {
      const int guard = t == kAbsent ? kAlways : guard_of_[t];
      if (guard == kNever) return kNever;
      if (Encloses(deepest, guard)) {
        deepest = guard;
      } else if (!Encloses(guard, deepest)) {
        return Unsupported("its inputs come from branches of which neither is inside the other");
      }
    }
    return deepest;
  }

  int Inside(int parent, int predicate, bool side) {
    const auto [entry, added] =
        guard_numbers_.try_emplace({parent, predicate, side}, guards_.size());
    if (added) guards_.push_back({parent, predicate, side, guards_[parent].depth + 1});
    return entry->second;
  }

  Status Place(Node node) {
    ASSIGN_OR_RETURN(const int guard, GuardOf(node.inputs));
    for (const int t : node.outputs) {
      guard_of_[t] = guard;
      producer_[t] = static_cast<int>(guarded_.size());
    }
    if (guard == kNever) return OkStatus();
    if (guard != kAlways && node.outputs.empty()) {
      return Unsupported("it follows a Switch, but has no output for a Merge to take");
    }
    (guard == kAlways ? unguarded_ : guarded_).push_back(std::move(node));
    return OkStatus();
  }

  Status VisitSwitch(const Node& node) {
    ASSIGN_OR_RETURN(const int guard, GuardOf(node.inputs));
    const Tensor& predicate = subgraph_.tensors[node.inputs[1]];
    const bool decided = predicate.type == DType::kBool && predicate.data.size() == 1 &&
                         predicate.sparsity == nullptr;
    if (guard != kNever && guards_[guard].depth == kMaxNesting) {
      return Unsupported("Switches are nested more than {} deep, the limit", kMaxNesting);
    }
    for (const bool side : {false, true}) {
      const int t = node.outputs[side ? 1 : 0];
      if (guard == kNever || (decided && side != (*predicate.data.as<uint8_t>() != 0))) {
        guard_of_[t] = kNever;
      } else if (decided) {
        alias_[t] = node.inputs[0];
      } else {
        guard_of_[t] = Inside(guard, node.inputs[1], side);
        switched_[t] = node.inputs[0];
      }
    }
    return OkStatus();
  }

  // A branch that gives a constant has lost the control edge that tied it to its Switch. It stands
  // for whichever side the other input does not.
  Status VisitMerge(const Node& node) {
    std::vector<int> live = node.inputs;
    std::erase_if(live, [&](int t) { return guard_of_[t] == kNever; });
    const auto rank = [&](int t) {
      return std::pair(-guards_[guard_of_[t]].depth, subgraph_.tensors[t].constant());
    };
    std::ranges::stable_sort(live, {}, rank);
    const int output = node.outputs[0];
    if (live.empty()) {
      guard_of_[output] = kNever;
      return OkStatus();
    }
    if (std::ranges::all_of(live, [&](int t) { return guard_of_[t] == guard_of_[live[0]]; })) {
      alias_[output] = live[0];
      return OkStatus();
    }
    const Guard guard = guards_[guard_of_[live[0]]];
    const int opposite = Inside(guard.parent, guard.predicate, !guard.side);
    if (live.size() != 2 || !Encloses(guard_of_[live[1]], opposite)) {
      return Unsupported("its inputs are not the two sides of one Switch");
    }
    if (pending_.parent != guard.parent || pending_.predicate != guard.predicate) {
      RETURN_IF_ERROR(Flush());
    }
    pending_ = guard;
    merges_.push_back({output, live[guard.side ? 0 : 1], live[guard.side ? 1 : 0]});
    pending_outputs_.insert(output);
    return OkStatus();
  }

  // The nodes under `guard` that `results` need, in order. What they read from outside is added to
  // `arguments`.
  StatusOr<std::set<int>> Slice(std::vector<int> pending, int guard, std::set<int>& arguments) {
    std::set<int> nodes;
    while (!pending.empty()) {
      const int t = Unswitched(pending.back(), guard);
      pending.pop_back();
      if (t == kAbsent || subgraph_.tensors[t].constant()) continue;
      if (guard_of_[t] != guard) {
        arguments.insert(t);
      } else if (nodes.insert(producer_[t]).second) {
        const std::vector<int>& inputs = guarded_[producer_[t]].inputs;
        pending.insert(pending.end(), inputs.begin(), inputs.end());
        if (--copies_left_ < 0) return Unsupported("too many Merges share the nodes of a branch");
      }
    }
    return nodes;
  }

  int Unswitched(int t, int guard) const {
    const auto found = switched_.find(t);
    return found != switched_.end() && guard_of_[t] == guard ? found->second : t;
  }

  int AddBranch(const std::set<int>& nodes, const std::set<int>& arguments,
                std::vector<int> results, int guard) {
    Subgraph branch{.inputs = {arguments.begin(), arguments.end()}, .outputs = std::move(results)};
    std::map<int, int> numbers;
    const auto adopt = [&](std::vector<int>& list) {
      for (int& t : list) {
        if (t == kAbsent) continue;
        const auto [entry, added] = numbers.try_emplace(Unswitched(t, guard), numbers.size());
        if (added) branch.tensors.push_back(subgraph_.tensors[entry->first]);
        t = entry->second;
      }
    };
    adopt(branch.inputs);
    for (const int t : branch.inputs) branch.tensors[t].variable = false;
    for (const int n : nodes) {
      Node& node = branch.nodes.emplace_back(guarded_[n]);
      for (auto* list : {&node.inputs, &node.outputs, &node.intermediates}) adopt(*list);
    }
    adopt(branch.outputs);
    graph_.subgraphs.push_back(std::move(branch));
    return static_cast<int>(graph_.subgraphs.size()) - 1;
  }

  // Makes one IF of the Merges that have been put off, so that they share their branches' work.
  Status Flush() {
    if (merges_.empty()) return OkStatus();
    Node choice{.op = "IF", .inputs = {pending_.predicate}};
    std::vector<int> if_true;
    std::vector<int> if_false;
    for (const Merge& merge : std::exchange(merges_, {})) {
      choice.outputs.push_back(merge.output);
      if_true.push_back(merge.if_true);
      if_false.push_back(merge.if_false);
    }
    pending_outputs_.clear();
    const int then_guard = Inside(pending_.parent, pending_.predicate, true);
    const int else_guard = Inside(pending_.parent, pending_.predicate, false);
    std::set<int> arguments;
    ASSIGN_OR_RETURN(const std::set<int> then_nodes, Slice(if_true, then_guard, arguments));
    ASSIGN_OR_RETURN(const std::set<int> else_nodes, Slice(if_false, else_guard, arguments));
    choice.inputs.insert(choice.inputs.end(), arguments.begin(), arguments.end());
    choice.subgraphs = {AddBranch(then_nodes, arguments, std::move(if_true), then_guard),
                        AddBranch(else_nodes, arguments, std::move(if_false), else_guard)};
    return Place(std::move(choice));
  }

  Graph& graph_;
  int index_;
  Subgraph subgraph_;
  std::vector<Guard> guards_ = {Guard()};
  std::map<std::tuple<int, int, bool>, int> guard_numbers_;

  // For each tensor.
  std::vector<int> alias_;
  std::vector<int> guard_of_;
  std::vector<int> producer_;    // In `guarded_`.
  std::map<int, int> switched_;  // From a Switch's output to its data.

  std::vector<Node> unguarded_;
  std::vector<Node> guarded_;
  int64_t copies_left_;

  // Merges of one predicate whose outputs nothing has read yet.
  Guard pending_;
  std::vector<Merge> merges_;
  std::set<int> pending_outputs_;
};

}  // namespace

Status LowerSwitchAndMerge(Graph& graph) {
  bool lowered = false;
  for (int s = 0, count = static_cast<int>(graph.subgraphs.size()); s < count; ++s) {
    if (std::ranges::none_of(graph.subgraphs[s].nodes,
                             [](const Node& node) { return IsSwitch(node) || IsMerge(node); })) {
      continue;
    }
    RETURN_IF_ERROR(Lowering(graph, s).Lower());
    lowered = true;
  }
  return lowered ? Validate(graph) : OkStatus();
}

}  // namespace tflserve
