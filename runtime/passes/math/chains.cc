#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <vector>

#include "runtime/ops/math/functions.h"
#include "runtime/ops/math/fused.h"
#include "runtime/passes/edit/families.h"
#include "runtime/passes/edit/outline.h"
#include "runtime/passes/math/math_fusions.h"

namespace tflserve {
namespace {

// Keeping a tensor of up to this many elements a little longer costs no memory worth having.
constexpr int64_t kSmallTensor = 4096;

// A chain runs where its last member is. It can therefore grow only until something outside it
// reads one of its results.
struct Group {
  std::vector<int> members;
  int large_inputs = 0;
  int64_t epoch = 0;  // When its last member joined.
  bool open = true;
};

class ChainFinder {
 public:
  explicit ChainFinder(const Editor& edit) : edit_(edit) {}

  std::vector<Group> Find() && {
    for (const int n : edit_.Nodes()) {
      const std::vector<int>& inputs = edit_.node(n).inputs;
      if (IsLink(n)) {
        Add(n);
      } else if (std::ranges::any_of(edit_.node(n).outputs, [&](int t) { return IsLarge(t); })) {
        ++epoch_;
      }
      for (const int t : inputs) {
        const int source = GroupOf(edit_.Producer(t));
        if (source != kAbsent && source != GroupOf(n)) groups_[source].open = false;
      }
    }
    return std::move(groups_);
  }

 private:
  bool IsLink(int n) const {
    const Node& node = edit_.node(n);
    return edit_.pure(n) && FloatKernelOf(node) && IsFloat(edit_, node.inputs[0]) &&
           IsFloat(edit_, node.outputs[0]);
  }

  bool IsLarge(int t) const {
    const std::optional<Shape> shape = edit_.facts(t).shape();
    return !edit_.tensor(t).constant() && (!shape || shape->Count() > kSmallTensor);
  }

  int GroupOf(int n) const {
    const auto found = group_of_.find(n);
    return found == group_of_.end() ? kAbsent : found->second;
  }

  // Whether the group that computes input `t` of node `n` may become part of `n`'s.
  bool MayJoin(int t, int n, const Group& source, const Group& target) const {
    const Node& node = edit_.node(n);
    // Putting it off past other large operators would keep its inputs in memory meanwhile.
    const bool costs_memory = source.large_inputs > 1 && source.epoch != epoch_;
    return source.open && !costs_memory &&
           source.members.size() + target.members.size() <= kLongestChain &&
           (node.inputs.size() == 1 || edit_.SameShape(t, node.outputs[0]));
  }

  void Add(int n) {
    const int number = static_cast<int>(groups_.size());
    Group& target = groups_.emplace_back(Group{.members = {n}, .epoch = epoch_});
    for (const int t : edit_.node(n).inputs) {
      const int from = GroupOf(edit_.Producer(t));
      if (from == number) continue;
      if (from == kAbsent || !MayJoin(t, n, groups_[from], target)) {
        target.large_inputs += IsLarge(t) ? 1 : 0;
        continue;
      }
      for (const int member : std::exchange(groups_[from].members, {})) {
        target.members.push_back(member);
        group_of_[member] = number;
      }
      target.large_inputs += groups_[from].large_inputs;
    }
    group_of_[n] = number;
  }

  const Editor& edit_;
  std::vector<Group> groups_;
  absl::flat_hash_map<int, int> group_of_;
  int64_t epoch_ = 0;  // How many other operators with large results have gone by.
};

// What the members read from outside, constants too.
std::vector<int> InputsOf(const Editor& edit, const std::vector<int>& members) {
  std::vector<int> inputs;
  for (const int member : members) {
    for (const int t : edit.node(member).inputs) {
      const bool inside = std::ranges::contains(members, edit.Producer(t));
      if (!inside && !std::ranges::contains(inputs, t)) inputs.push_back(t);
    }
  }
  return inputs;
}

}  // namespace

void FuseElementwiseChains(Editor& edit) {
  for (const Group& group : ChainFinder(edit).Find()) {
    if (group.members.size() < 2) continue;
    Outline(edit, group.members, kChainOp, {}, InputsOf(edit, group.members));
  }
}

}  // namespace tflserve
