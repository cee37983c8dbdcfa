#include "runtime/passes/edit/editor.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/graph/bulk.h"
#include "runtime/ops/table.h"
#include "runtime/passes/edit/graph_editor.h"
#include "runtime/passes/facts/infer.h"

namespace tflserve {
namespace {

// Renumber leaves gaps between places, and a new node takes only a small part of its gap, so that
// both long runs of insertions and insertions among those fit before the next Renumber.
constexpr uint64_t kPlaceGap = uint64_t{1} << 36;
constexpr uint64_t kPlaceStep = uint64_t{1} << 18;

constexpr size_t kLongestCopiedName = 4096;

// Puts what is certain of a computed tensor's shape in the place of what the file hints.
void Declare(const Facts& facts, Tensor& tensor) {
  tensor.proven = facts.shape().has_value();
  if (!facts.dims) return;
  if (!tensor.ranked || tensor.shape.rank() != facts.rank()) {
    tensor.shape = Shape::Filled(facts.rank(), -1);
  }
  tensor.ranked = true;
  for (int axis = 0; axis < facts.rank(); ++axis) {
    if (facts.Size(axis) >= 0) tensor.shape[axis] = facts.Size(axis);
  }
}

}  // namespace

Editor::Editor(GraphEditor& graph, Subgraph subgraph)
    : graph_(graph), name_(std::move(subgraph.name)), inputs_(std::move(subgraph.inputs)) {
  for (Tensor& tensor : subgraph.tensors) Adopt(std::move(tensor));
  for (const Node& node : subgraph.nodes) {
    const OpDef* def = FindOp(node);
    if (def == nullptr || def->inputs.empty()) continue;
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      if (node.inputs[k] != kAbsent && def->input_slot(k).updated) {
        tensors_[node.inputs[k]].overwritten = true;
      }
    }
  }
  nodes_.push_back({.node = {.inputs = std::move(subgraph.outputs)},
                    .place = std::numeric_limits<uint64_t>::max()});
  Connect(kExit);
  for (Node& node : subgraph.nodes) Insert(kExit, std::move(node));
  Renumber();
}

const PassOptions& Editor::options() const { return graph_.options(); }
Symbols& Editor::symbols() const { return graph_.symbols(); }

std::vector<int> Editor::Nodes() const {
  std::vector<int> order;
  order.reserve(size_);
  for (int n = nodes_[kExit].next; n != kExit; n = nodes_[n].next) order.push_back(n);
  return order;
}

void Editor::Each(std::initializer_list<std::string_view> ops, absl::FunctionRef<void(int)> rule) {
  for (const int n : Nodes()) {
    if (!alive(n) || !pure(n) || (ops.size() != 0 && !IsAny(node(n), ops))) continue;
    rule(n);
    Sweep();
  }
}

const Node* Editor::ProducedBy(int t, std::string_view op) const {
  const int n = Producer(t);
  return n != kAbsent && pure(n) && Is(node(n), op) ? &node(n) : nullptr;
}

int Editor::SoleReader(int t) const {
  const std::span<const Use> uses = Uses(t);
  return uses.size() == 1 && pure(uses[0].node) ? uses[0].node : kAbsent;
}

const Tensor* Editor::Constant(int t) const {
  if (t == kAbsent || overwritten(t)) return nullptr;
  return tensor(t).constant() && tensor(t).sparsity == nullptr ? &tensor(t) : nullptr;
}

bool Editor::Replaceable(int t) const {
  return Uses(t).size() == 1 && !(options().standard_only && graph_.shared(tensor(t).data));
}

int Editor::AddTensor(Tensor tensor) {
  if (tensor.name.size() > kLongestCopiedName) {
    tensor.name.clear();
    tensor.name.shrink_to_fit();
  }
  return Adopt(std::move(tensor));
}

int Editor::Adopt(Tensor tensor) {
  TensorEntry& entry = tensors_.emplace_back(TensorEntry{.tensor = std::move(tensor)});
  entry.overwritten = entry.tensor.variable;
  if (entry.tensor.constant() || entry.tensor.variable) {
    entry.facts = DeclaredFacts(entry.tensor, symbols());
  }
  const int t = static_cast<int>(tensors_.size()) - 1;
  maybe_unread_.push_back(t);
  return t;
}

int Editor::AddTensorLike(int t) {
  return AddTensor({.name = tensor(t).name,
                    .type = tensor(t).type,
                    .ranked = false,
                    .quantization = tensor(t).quantization});
}

int Editor::AddInts(const Shape& shape, const std::vector<int64_t>& values) {
  const std::vector<int32_t> narrow(values.begin(), values.end());
  return AddTensor({.type = DType::kInt32, .shape = shape, .data = Bytes::Of(narrow)});
}

int Editor::AddFloats(const Shape& shape, std::span<const float> values) {
  return AddTensor({.type = DType::kFloat32, .shape = shape, .data = Bytes::Of(values)});
}

int Editor::Add(int before, Node node) {
  const int n = Insert(before, std::move(node));
  InferNode(*this, n);
  // Other runtimes go by the shapes that an exported file declares.
  for (const int t : nodes_[n].node.outputs) {
    Tensor& output = tensors_[t].tensor;
    if (output.ranked || !facts(t).dims) continue;
    output.ranked = true;
    for (int axis = 0; axis < facts(t).rank(); ++axis) output.shape.Append(facts(t).Size(axis));
  }
  graph_.CountEdit();
  return n;
}

int Editor::AddOp(int before, std::string_view op, std::vector<int> inputs, int like,
                  Options options) {
  const int output = AddTensorLike(like);
  Add(before, {.op = std::string(op),
               .inputs = std::move(inputs),
               .outputs = {output},
               .options = std::move(options)});
  return output;
}

void Editor::Rewrite(int n, Node node) {
  Disconnect(n);
  nodes_[n].node = std::move(node);
  Connect(n);
  graph_.CountEdit();
}

void Editor::SetInput(int n, int k, int t) {
  DropUse(n, k);
  nodes_[n].node.inputs[k] = t;
  AddUse(n, k);
  graph_.CountEdit();
}

void Editor::Replace(int t, int with) {
  if (t == with) return;
  // Clients are told the shape that an output declares.
  if (IsOutput(t) && Producer(with) != kAbsent && !IsOutput(with)) {
    tensors_[with].tensor.shape = tensor(t).shape;
    tensors_[with].tensor.ranked = tensor(t).ranked;
  }
  while (!Uses(t).empty()) {
    const Use use = Uses(t).back();
    SetInput(use.node, use.input, with);
  }
}

void Editor::Remove(int n) {
  Disconnect(n);
  Unlink(n);
  nodes_[n].alive = false;
  graph_.CountEdit();
}

void Editor::Move(int n, int before) {
  Unlink(n);
  Link(n, before);
}

void Editor::SetInputs(std::vector<int> inputs) { inputs_ = std::move(inputs); }
void Editor::SetOutputs(std::vector<int> outputs) {
  Rewrite(kExit, {.inputs = std::move(outputs)});
}

void Editor::SetFacts(int t, Facts facts) {
  if (overwritten(t)) {
    tensors_[t].facts = {.dims = std::move(facts.dims)};
  } else {
    tensors_[t].facts = Normalized(std::move(facts), tensor(t), symbols());
  }
}

void Editor::Sweep() {
  const auto unread = [&](int t) { return Uses(t).empty(); };
  while (!maybe_unread_.empty() || !maybe_dead_.empty()) {
    for (const int t : std::exchange(maybe_unread_, {})) {
      if (!unread(t)) continue;
      if (Producer(t) != kAbsent) maybe_dead_.push_back(Producer(t));
      // So that rewriting weights does not double them.
      tensors_[t].tensor.data = {};
      tensors_[t].tensor.sparsity = nullptr;
    }
    std::ranges::sort(maybe_dead_);
    maybe_dead_.erase(std::unique(maybe_dead_.begin(), maybe_dead_.end()), maybe_dead_.end());
    for (const int n : std::exchange(maybe_dead_, {})) {
      if (alive(n) && pure(n) && std::ranges::all_of(node(n).outputs, unread)) Remove(n);
    }
  }
}

Subgraph Editor::Build() const {
  Subgraph subgraph{.name = name_, .inputs = inputs_, .outputs = outputs()};
  std::vector<int> numbers(tensors_.size(), kAbsent);
  const auto keep = [&](std::vector<int>& list) {
    for (int& t : list) {
      if (t == kAbsent) continue;
      if (numbers[t] == kAbsent) {
        numbers[t] = static_cast<int>(subgraph.tensors.size());
        Tensor& kept = subgraph.tensors.emplace_back(tensor(t));
        if (Producer(t) != kAbsent) Declare(facts(t), kept);
      }
      t = numbers[t];
    }
  };
  keep(subgraph.inputs);
  for (const int n : Nodes()) {
    Node& copy = subgraph.nodes.emplace_back(node(n));
    keep(copy.inputs);
    keep(copy.outputs);
    keep(copy.intermediates);
  }
  keep(subgraph.outputs);
  return subgraph;
}

int Editor::Insert(int before, Node node) {
  const int n = static_cast<int>(nodes_.size());
  nodes_.push_back({.node = std::move(node)});
  Link(n, before);
  Connect(n);
  return n;
}

void Editor::Link(int n, int before) {
  ++size_;
  const int previous = nodes_[before].previous;
  nodes_[n].previous = previous;
  nodes_[n].next = before;
  nodes_[previous].next = n;
  nodes_[before].previous = n;
  const uint64_t low = previous == kExit ? 0 : nodes_[previous].place;
  nodes_[n].place = low + std::min((nodes_[before].place - low) / 2, kPlaceStep);
  if (nodes_[n].place == low) Renumber();
}

void Editor::Unlink(int n) {
  --size_;
  nodes_[nodes_[n].previous].next = nodes_[n].next;
  nodes_[nodes_[n].next].previous = nodes_[n].previous;
}

void Editor::Renumber() {
  uint64_t place = 0;
  for (const int n : Nodes()) nodes_[n].place = place += kPlaceGap;
}

void Editor::Connect(int n) {
  NodeEntry& entry = nodes_[n];
  entry.use_positions.resize(entry.node.inputs.size());
  for (int k = 0; k < std::ssize(entry.node.inputs); ++k) AddUse(n, k);
  for (const int t : entry.node.outputs) tensors_[t].producer = n;
  entry.pure = n != kExit && IsPure(entry.node);
  maybe_dead_.push_back(n);
}

void Editor::Disconnect(int n) {
  for (int k = 0; k < std::ssize(node(n).inputs); ++k) DropUse(n, k);
  for (const int t : node(n).outputs) {
    if (tensors_[t].producer == n) tensors_[t].producer = kAbsent;
  }
}

void Editor::AddUse(int n, int k) {
  const int t = node(n).inputs[k];
  if (t == kAbsent) return;
  nodes_[n].use_positions[k] = static_cast<int>(tensors_[t].uses.size());
  tensors_[t].uses.push_back({n, k});
  graph_.CountReadBulk(Bulk(tensor(t)) - 1);
  if (n == kExit) ++tensors_[t].times_output;
}

void Editor::DropUse(int n, int k) {
  const int t = node(n).inputs[k];
  if (t == kAbsent) return;
  std::vector<Use>& uses = tensors_[t].uses;
  const int position = nodes_[n].use_positions[k];
  uses[position] = uses.back();
  nodes_[uses[position].node].use_positions[uses[position].input] = position;
  uses.pop_back();
  graph_.CountReadBulk(1 - Bulk(tensor(t)));
  if (n == kExit) --tensors_[t].times_output;
  if (uses.empty()) maybe_unread_.push_back(t);
}

bool Editor::IsPure(const Node& node) const {
  const auto is_overwritten = [&](int t) { return t != kAbsent && overwritten(t); };
  if (std::ranges::any_of(node.inputs, is_overwritten) ||
      std::ranges::any_of(node.outputs, is_overwritten) ||
      !std::ranges::all_of(node.subgraphs, [&](int s) { return graph_.pure(s); })) {
    return false;
  }
  if (IsControlFlow(node)) return true;
  const OpDef* def = FindOp(node);
  return def != nullptr && !def->impure;
}

}  // namespace tflserve
