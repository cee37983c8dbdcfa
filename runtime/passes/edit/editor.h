// How passes read and change a graph.
//
//   void DropDoubleNegation(Editor& edit) {
//     edit.Each({"NEG"}, [&](int n) {
//       if (const Node* inner = edit.ProducedBy(edit.node(n).inputs[0], "NEG")) {
//         edit.Replace(edit.node(n).outputs[0], inner->inputs[0]);
//       }
//     });
//   }
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/graph/graph.h"
#include "runtime/passes/facts/facts.h"
#include "runtime/passes/passes.h"

namespace tflserve {

class GraphEditor;

// Input `k`, or kAbsent also where the list is shorter.
inline int InputOf(const Node& node, size_t k) {
  return k < node.inputs.size() ? node.inputs[k] : kAbsent;
}

// One subgraph, open for editing. Each step costs about as much as the nodes that it touches.
//
// Nodes and tensors are named by ints, which last as long as the editor, as references to them do.
// A node's number says nothing of its place in the order. An edit never changes the value of a
// tensor that is still read, so facts stay true. Pure nodes that nothing reads go by themselves.
class Editor {
 public:
  // The node that comes last and has the subgraph's outputs as its inputs. It is not pure.
  static constexpr int kExit = 0;

  struct Use {
    int node = 0;
    int input = 0;
  };

  Editor(GraphEditor& graph, Subgraph subgraph);

  GraphEditor& graph() const { return graph_; }
  const PassOptions& options() const;
  Symbols& symbols() const;

  // Reading.

  const Node& node(int n) const { return nodes_[n].node; }
  const Tensor& tensor(int t) const { return tensors_[t].tensor; }
  const Facts& facts(int t) const { return tensors_[t].facts; }
  const std::vector<int>& inputs() const { return inputs_; }
  const std::vector<int>& outputs() const { return node(kExit).inputs; }

  // The nodes as they are now, in execution order, without kExit.
  std::vector<int> Nodes() const;
  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  // kExit if there is no other.
  int first() const { return nodes_[kExit].next; }
  // Calls `rule` on each pure node that is one of the builtin `ops`, or on every pure node if none
  // is named. It goes in execution order, skipping nodes that were added or removed meanwhile.
  void Each(std::initializer_list<std::string_view> ops, absl::FunctionRef<void(int)> rule);

  bool alive(int n) const { return nodes_[n].alive; }
  bool Before(int a, int b) const { return nodes_[a].place < nodes_[b].place; }
  // A pure node has no effects, calls nothing that has, and touches no tensor that is overwritten.
  // Only pure nodes may be moved, merged or dropped.
  bool pure(int n) const { return nodes_[n].pure; }
  // Whether an operator updates the tensor in place, so that it has no single value.
  bool overwritten(int t) const { return tensors_[t].overwritten; }

  // kAbsent for an input, a constant or a variable.
  int Producer(int t) const { return t == kAbsent ? kAbsent : tensors_[t].producer; }
  // The producer if it is pure and is this builtin operator; else null.
  const Node* ProducedBy(int t, std::string_view op) const;
  // In no particular order. Any edit may invalidate the span.
  std::span<const Use> Uses(int t) const { return tensors_[t].uses; }
  // The node that reads the tensor, if it is read exactly once and that node is pure; else kAbsent.
  int SoleReader(int t) const;
  bool IsOutput(int t) const { return tensors_[t].times_output > 0; }
  // Null unless it is a constant whose data is dense. `t` may be kAbsent.
  const Tensor* Constant(int t) const;
  // Whether a constant that is derived from this one takes its place, and does not add to it. While
  // serving, other subgraphs are taken to derive the same; ShareEqualConstants then merges those.
  bool Replaceable(int t) const;
  bool SameShape(int a, int b) const { return a == b || tflserve::SameShape(facts(a), facts(b)); }

  // Changing. A tensor must be computed before every node that is made to read it.

  // A constant, or a tensor for a node that is about to be added. A name of many kilobytes is
  // dropped, since any number of tensors may be named after one.
  int AddTensor(Tensor tensor);
  // A tensor with the type and quantization of `t`, for a node that is about to be added.
  int AddTensorLike(int t);
  int AddInts(const Shape& shape, const std::vector<int64_t>& values);  // An int32 constant.
  int AddFloats(const Shape& shape, std::span<const float> values);

  // Puts the node just ahead of `before`, and works out the facts of its outputs.
  int Add(int before, Node node);
  // The same for a builtin with one output, which is returned, and is typed like the tensor `like`.
  int AddOp(int before, std::string_view op, std::vector<int> inputs, int like,
            Options options = {});
  // Puts another node in this one's place. It may keep the outputs, if it gives them their values.
  void Rewrite(int n, Node node);
  void SetInput(int n, int k, int t);
  // Makes all that read `t`, kExit too, read `with`.
  void Replace(int t, int with);
  // Its outputs must be unread, or about to become those of another node.
  void Remove(int n);
  // Moves a node ahead of `before`. The caller has checked that the order stays valid.
  void Move(int n, int before);
  // A subgraph's interface. The caller changes the call to match.
  void SetInputs(std::vector<int> inputs);
  void SetOutputs(std::vector<int> outputs);
  void SetFacts(int t, Facts facts);

  // Removes the pure nodes that edits have left unread. Each calls it after every node.
  void Sweep();
  // The subgraph as it is now, without the tensors that nothing uses.
  Subgraph Build() const;

 private:
  struct NodeEntry {
    Node node;
    std::vector<int> use_positions{};  // Where each input lists this node among its uses.
    int previous = kExit;
    int next = kExit;
    uint64_t place = 0;  // Grows along the order.
    bool alive = true;
    bool pure = false;
  };
  struct TensorEntry {
    Tensor tensor;
    Facts facts{};
    std::vector<Use> uses{};
    int producer = kAbsent;
    int times_output = 0;
    bool overwritten = false;
  };

  int Adopt(Tensor tensor);
  int Insert(int before, Node node);
  void Link(int n, int before);
  void Unlink(int n);
  void Renumber();
  void Connect(int n);
  void Disconnect(int n);
  void AddUse(int n, int k);
  void DropUse(int n, int k);
  bool IsPure(const Node& node) const;

  GraphEditor& graph_;
  std::string name_;
  std::vector<int> inputs_;
  std::deque<NodeEntry> nodes_;
  std::deque<TensorEntry> tensors_;
  int size_ = 0;
  // The tensors and the nodes for Sweep to look at.
  std::vector<int> maybe_unread_;
  std::vector<int> maybe_dead_;
};

}  // namespace tflserve
