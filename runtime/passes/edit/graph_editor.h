#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// WHILE, IF, STABLEHLO_CASE or STABLEHLO_COMPOSITE: it does nothing but run its subgraphs.
bool IsControlFlow(const Node& node);

// The subgraphs that a signature can reach, each after all those that it calls.
std::vector<int> CalleesFirst(const Graph& graph);

// The size of its constants, counting shared bytes once.
int64_t StoredBytes(const Graph& graph);

// An amount of work or memory that hostile graphs must not be able to exceed.
class Allowance {
 public:
  explicit Allowance(int64_t amount) : left_(amount) {}

  // Takes `amount` if it is there, and nothing otherwise.
  bool Spend(int64_t amount) {
    if (amount > left_) return false;
    left_ -= amount;
    return true;
  }
  int64_t left() const { return left_; }

 private:
  int64_t left_;
};

// What all the passes together may add to one graph.
struct Allowances {
  Allowances(const Graph& graph, const PassOptions& options);

  Allowance copied_nodes{0};      // Copies of subgraphs, nodes and tensors, by their Bulk.
  Allowance derived_bytes{0};     // Constants that the passes make.
  Allowance expanded_weights{0};  // Compressed weights as float32.
  Allowance trial_bytes{0};       // What operators pack only to be asked for their shapes.
  int64_t most_read_bulk = 0;     // See GraphEditor::too_bulky.
};

// A whole graph, open for editing, with the facts of all its tensors worked out.
class GraphEditor {
 public:
  GraphEditor(Graph graph, const PassOptions& options, Allowances& allowances);

  const PassOptions& options() const { return options_; }
  Allowances& allowances() const { return allowances_; }
  Symbols& symbols() { return symbols_; }

  // As CalleesFirst had them when editing began.
  std::span<const int> subgraphs() const { return order_; }
  Editor& subgraph(int s) const { return *entries_[s].editor; }
  bool pure(int s) const { return entries_[s].pure; }
  // Whether some operator in it, or in what it calls, updates a tensor in place.
  bool has_state(int s) const { return entries_[s].has_state; }
  // Whether a single node is all that runs it, so that it may be fitted to that node.
  bool exclusive(int s) const { return entries_[s].callers == 1 && !entries_[s].signature; }
  bool is_signature(int s) const { return entries_[s].signature; }
  // Whether several tensors had these bytes when editing began.
  bool shared(const Bytes& data) const { return std::ranges::binary_search(shared_, data.data()); }
  // For a pass that copies a node which calls it.
  void AddCaller(int s) { ++entries_[s].callers; }

  // A pass may copy a tensor, with its name and its scales, for each node that reads it. This says
  // whether that would take memory out of all proportion. No pass may start then, and a graph that
  // is so from the outset has no facts.
  bool too_bulky() const { return read_bulk_ > allowances_.most_read_bulk; }
  void CountReadBulk(int64_t change) { read_bulk_ += change; }

  void CountEdit() { ++edits_; }
  int64_t edits() const { return edits_; }

  // The graph as it is now, without the subgraphs that nothing calls.
  Graph Build() const;

 private:
  struct Entry {
    std::unique_ptr<Editor> editor;
    int callers = 0;
    bool signature = false;
    bool pure = false;
    bool has_state = false;
  };

  void Open(int s, Subgraph subgraph);

  Graph shell_;  // All but the subgraphs.
  const PassOptions& options_;
  Allowances& allowances_;
  Symbols symbols_;
  std::vector<int> order_;
  std::vector<Entry> entries_;
  std::vector<const std::byte*> shared_;  // Sorted.
  int64_t edits_ = 0;
  int64_t read_bulk_ = 0;  // Over all uses of tensors, their Bulk beyond the first unit.
};

}  // namespace tflserve
