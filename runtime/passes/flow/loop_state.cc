// Which variables a loop needs.
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "runtime/passes/edit/numbering.h"
#include "runtime/passes/flow/call.h"
#include "runtime/passes/flow/flow.h"
#include "runtime/passes/flow/loop.h"

namespace tflserve {
namespace {

// A guess that variables are equal is refined this often, and then given up.
constexpr int kMostRefinements = 4;

void ResolveInvariants(Loop& loop) {
  std::vector<int> slots;
  bool returns_handles = false;
  for (int slot = 0; slot < loop.size(); ++slot) {
    if (loop.invariant(slot)) slots.push_back(slot);
    returns_handles |=
        !loop.invariant(slot) && loop.body().tensor(loop.next(slot)).type == DType::kResource;
  }
  for (const int slot : slots) {
    loop.outer().Replace(loop.result(slot), loop.initial(slot));
    TakeIn(loop.outer(), loop.initial(slot), loop.condition(), loop.tested(slot), false);
    TakeIn(loop.outer(), loop.initial(slot), loop.body(), loop.current(slot), returns_handles);
  }
}

// For each slot, the first with the same key.
template <typename KeyOf>
std::vector<int> Group(int count, const KeyOf& key_of) {
  absl::flat_hash_map<std::pair<int, int>, int> firsts;
  std::vector<int> groups(count);
  for (int slot = 0; slot < count; ++slot) {
    groups[slot] = firsts.try_emplace(key_of(slot), slot).first->second;
  }
  return groups;
}

// Variables that start equal stay equal, if a trip keeps them so on the assumption that they were.
void MergeEqualVariables(Loop& loop) {
  std::vector<int> groups =
      Group(loop.size(), [&](int slot) { return std::pair(loop.initial(slot), 0); });
  for (int round = 0; round < kMostRefinements; ++round) {
    Numbering numbering(loop.body());
    bool any = false;
    for (int slot = 0; slot < loop.size(); ++slot) {
      numbering.Assume(loop.current(slot), loop.current(groups[slot]));
      any |= groups[slot] != slot;
    }
    if (!any) return;
    for (const int n : loop.body().Nodes()) numbering.Visit(n);
    const std::vector<int> assumed = groups;
    groups = Group(loop.size(), [&](int slot) {
      return std::pair(assumed[slot], numbering.First(loop.next(slot)));
    });
    if (groups != assumed) continue;
    for (int slot = 0; slot < loop.size(); ++slot) {
      loop.outer().Replace(loop.result(slot), loop.result(groups[slot]));
      loop.condition().Replace(loop.tested(slot), loop.tested(groups[slot]));
      loop.body().Replace(loop.current(slot), loop.current(groups[slot]));
    }
    return;
  }
}

// A variable is needed if the condition, an effect or a result that is read depends on it.
void DropUnneededVariables(Loop& loop) {
  const Editor& body = loop.body();
  absl::flat_hash_map<int, int> slots;
  std::vector<int> pending;
  for (int slot = 0; slot < loop.size(); ++slot) {
    slots[loop.current(slot)] = slot;
    if (!loop.outer().Uses(loop.result(slot)).empty() ||
        !loop.condition().Uses(loop.tested(slot)).empty()) {
      pending.push_back(loop.current(slot));
    }
  }
  absl::flat_hash_set<int> needed_nodes;
  const auto need = [&](int n) {
    if (!needed_nodes.insert(n).second) return;
    pending.insert(pending.end(), body.node(n).inputs.begin(), body.node(n).inputs.end());
  };
  for (const int n : body.Nodes()) {
    if (!body.pure(n)) need(n);
  }
  std::vector<bool> keep(loop.size());
  while (!pending.empty()) {
    const int t = pending.back();
    pending.pop_back();
    if (const int producer = body.Producer(t); producer != kAbsent) {
      need(producer);
    } else if (const auto slot = slots.find(t); slot != slots.end() && !keep[slot->second]) {
      keep[slot->second] = true;
      pending.push_back(loop.next(slot->second));
    }
  }
  if (std::ranges::contains(keep, false)) loop.Keep(keep);
}

}  // namespace

void SimplifyLoopState(Editor& edit) {
  Loop::Each(edit, [](Loop& loop) {
    ResolveInvariants(loop);
    MergeEqualVariables(loop);
    DropUnneededVariables(loop);
  });
}

}  // namespace tflserve
