#include "runtime/passes/edit/outline.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <optional>

namespace tflserve {
namespace {

using NodeSet = absl::flat_hash_set<int>;

// More than this many nodes are not moved to make room for one fusion.
constexpr size_t kMaxPostponed = 256;

void SortByPlace(const Editor& edit, std::vector<int>& nodes) {
  std::ranges::sort(nodes, [&](int a, int b) { return edit.Before(a, b); });
}

// The fused node goes where the last member is. These are the other nodes before that place which
// depend on a member, and so have to move behind it. Absent if they cannot.
std::optional<std::vector<int>> Postponed(const Editor& edit, const std::vector<int>& members,
                                          const NodeSet& inside) {
  std::vector<int> found = members;
  NodeSet seen;
  for (size_t k = 0; k < found.size(); ++k) {
    for (const int t : edit.node(found[k]).outputs) {
      for (const Editor::Use& use : edit.Uses(t)) {
        if (inside.contains(use.node)) {
          if (k >= members.size()) return std::nullopt;
        } else if (edit.Before(use.node, members.back()) && seen.insert(use.node).second) {
          if (!edit.pure(use.node) || seen.size() > kMaxPostponed) return std::nullopt;
          found.push_back(use.node);
        }
      }
    }
  }
  found.erase(found.begin(), found.begin() + std::ssize(members));
  SortByPlace(edit, found);
  return found;
}

// Fills in the inputs, outputs and parts of `fused`, which starts with its first inputs.
void Gather(const Editor& edit, const std::vector<int>& members, const NodeSet& inside,
            Node& fused) {
  Subgraph parts;
  absl::flat_hash_map<int, int> numbers;
  const auto adopt = [&](int t) {
    numbers[t] = static_cast<int>(parts.tensors.size());
    parts.tensors.push_back(edit.tensor(t));
    return numbers[t];
  };
  const auto read_outside = [&](const Editor::Use& use) { return !inside.contains(use.node); };
  for (const int t : fused.inputs) parts.inputs.push_back(adopt(t));
  for (const int member : members) {
    Node& part = parts.nodes.emplace_back(edit.node(member));
    for (int& t : part.inputs) {
      if (t == kAbsent) continue;
      if (!numbers.contains(t)) {
        adopt(t);
        if (!edit.tensor(t).constant()) {
          fused.inputs.push_back(t);
          parts.inputs.push_back(numbers[t]);
        }
      }
      t = numbers[t];
    }
    for (int& t : part.outputs) {
      adopt(t);
      if (std::ranges::any_of(edit.Uses(t), read_outside)) {
        fused.outputs.push_back(t);
        parts.outputs.push_back(numbers[t]);
      }
      t = numbers[t];
    }
    for (int& t : part.intermediates) t = adopt(t);
  }
  for (const int t : parts.inputs) {
    parts.tensors[t].data = {};
    parts.tensors[t].sparsity = nullptr;
    if (parts.tensors[t].quantization.block_scales != nullptr) parts.tensors[t].quantization = {};
  }
  fused.parts = std::make_shared<const Subgraph>(std::move(parts));
}

}  // namespace

int Outline(Editor& edit, std::span<const int> members, std::string_view op, Options options,
            std::span<const int> first_inputs) {
  const NodeSet inside(members.begin(), members.end());
  std::vector<int> ordered(inside.begin(), inside.end());
  SortByPlace(edit, ordered);
  const auto fits = [&](int n) { return edit.pure(n) && edit.node(n).subgraphs.empty(); };
  if (ordered.empty() || !std::ranges::all_of(ordered, fits)) return kAbsent;
  const std::optional<std::vector<int>> postponed = Postponed(edit, ordered, inside);
  if (!postponed) return kAbsent;

  Node fused{.op = std::string(op),
             .origin = Origin::kFused,
             .inputs = {first_inputs.begin(), first_inputs.end()},
             .options = std::move(options)};
  Gather(edit, ordered, inside, fused);
  if (fused.outputs.empty()) return kAbsent;

  // The last member marks the place while the others line up ahead of it.
  const int marker = ordered.back();
  const int n = ordered.front();
  if (n != marker) edit.Move(n, marker);
  for (const int later : *postponed) edit.Move(later, marker);
  for (const int member : ordered) {
    if (member != n) edit.Remove(member);
  }
  edit.Rewrite(n, std::move(fused));
  return n;
}

}  // namespace tflserve
