#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <numeric>

#include "runtime/format/flex_options.h"
#include "runtime/ops/table.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutations.h"

namespace tflserve::fuzz {
namespace {

using enum DType;

int Add(Subgraph& subgraph, Tensor tensor) {
  subgraph.tensors.push_back(std::move(tensor));
  return static_cast<int>(subgraph.tensors.size()) - 1;
}

int AddLike(Subgraph& subgraph, const Tensor& model) {
  Tensor like{.type = model.type, .ranked = false};
  if (model.quantization.scales.size() == 1) like.quantization = model.quantization;
  return Add(subgraph, std::move(like));
}

int AddInts(Subgraph& subgraph, const Shape& shape, const std::vector<int32_t>& values) {
  return Add(subgraph, {.type = kInt32, .shape = shape, .data = Bytes::Of(values)});
}

int AddOp(Subgraph& subgraph, const char* op, std::vector<int> inputs, DType type) {
  const int output = Add(subgraph, {.type = type});
  subgraph.nodes.push_back({.op = op, .inputs = std::move(inputs), .outputs = {output}});
  return output;
}

int AddSubgraph(Graph& graph, Subgraph subgraph) {
  graph.subgraphs.push_back(std::move(subgraph));
  return static_cast<int>(graph.subgraphs.size()) - 1;
}

// The tensors that have a value before node `end`, and whose type `slot` has.
std::vector<int> Available(const Subgraph& subgraph, size_t end, Slot slot) {
  std::vector<int> found = subgraph.inputs;
  for (int k = 0; k < std::ssize(subgraph.tensors); ++k) {
    if (subgraph.tensors[k].constant()) found.push_back(k);
  }
  for (const Node& node : std::span(subgraph.nodes).first(end)) {
    found.insert(found.end(), node.outputs.begin(), node.outputs.end());
  }
  std::erase_if(found, [&](int k) { return !slot.Has(subgraph.tensors[k].type); });
  return found;
}

DType AnyTypeOf(Slot slot, Dice& dice) {
  for (;;) {
    if (const auto type = static_cast<DType>(dice.Below(kDTypeCount)); slot.Has(type)) return type;
  }
}

int ChooseInput(Subgraph& subgraph, size_t end, Slot slot, Dice& dice) {
  if (slot.optional && !slot.repeated && dice.OneIn(3)) return kAbsent;
  std::vector<int> available = Available(subgraph, end, slot);
  if (!available.empty() && !dice.OneIn(4)) {
    return dice.OneIn(2) ? available.back() : dice.From(available);
  }
  Shape shape;
  for (int rank = dice.Pick({0, 1, 1, 2, 4}); rank > 0; --rank) shape.Append(dice.Below(5));
  return Add(subgraph, RandomConstant(AnyTypeOf(slot, dice), shape, dice));
}

void ChangeOneOf(Options& options, Dice& dice) {
  if (options.entries().empty()) return;
  const Options::Entry entry = options.entries()[dice.Below(options.entries().size())];
  const std::string& name = entry.first;
  if (std::holds_alternative<int64_t>(entry.second)) {
    options.SetInt(name, dice.OneIn(3) ? dice.Below(3) : dice.Integer());
  } else if (std::holds_alternative<float>(entry.second)) {
    options.SetFloat(name, dice.Real());
  } else if (const auto* old = std::get_if<std::vector<int64_t>>(&entry.second)) {
    std::vector<int64_t> list = *old;
    if (list.empty() || dice.OneIn(4)) list.resize(1 + dice.Below(list.size() + 2), 1);
    dice.From(list) = dice.Integer();
    if (dice.OneIn(8)) list.pop_back();
    options.SetInts(name, list);
  }
}

std::string AsFlexMap(const Options& options) {
  flexbuffers::Builder builder;
  const size_t start = builder.StartMap();
  for (const auto& [name, value] : options.entries()) {
    if (const auto* integer = std::get_if<int64_t>(&value)) builder.Int(name.c_str(), *integer);
    if (const auto* real = std::get_if<float>(&value)) builder.Float(name.c_str(), *real);
    if (const auto* text = std::get_if<std::string>(&value)) builder.String(name.c_str(), *text);
  }
  builder.EndMap(start);
  builder.Finish();
  return {builder.GetBuffer().begin(), builder.GetBuffer().end()};
}

void ChangeOption(Subgraph& subgraph, Dice& dice) {
  Node& node = dice.From(subgraph.nodes);
  if (node.custom_options.empty()) return ChangeOneOf(node.options, dice);
  if (StatusOr<Options> options = ParseFlexOptions(node.custom_options); options.ok()) {
    ChangeOneOf(*options, dice);
    node.custom_options = AsFlexMap(*options);
  } else {
    dice.From(node.custom_options) = static_cast<char>(dice.Integer());
  }
}

const OpDef& AnyOp(Dice& dice) {
  for (const std::span<const OpDef> all = AllOps();;) {
    const OpDef& def = dice.From(all);
    if (def.origin != Origin::kFused && def.prepare != nullptr) return def;
  }
}

void ChangeOperator(Subgraph& subgraph, Dice& dice) {
  Node& node = dice.From(subgraph.nodes);
  for (int tries = 0; tries < 32; ++tries) {
    const OpDef& def = AnyOp(dice);
    if (def.inputs.size() != node.inputs.size()) continue;
    node = {std::string(def.name), def.origin, 1, node.inputs, node.outputs};
    return;
  }
}

void Rewire(Subgraph& subgraph, Dice& dice) {
  const int position = dice.Below(subgraph.nodes.size());
  const OpDef* def = FindOp(subgraph.nodes[position]);
  if (def == nullptr || def->inputs.empty()) return;
  std::vector<int>& inputs = subgraph.nodes[position].inputs;
  const int k = dice.Below(inputs.size() + 1);
  if (k == std::ssize(inputs)) inputs.push_back(kAbsent);
  inputs[k] = ChooseInput(subgraph, position, def->input_slot(k), dice);
  if (dice.OneIn(8)) inputs.pop_back();
}

void AppendNode(Subgraph& subgraph, Dice& dice) {
  const OpDef& def = AnyOp(dice);
  Node node{.op = std::string(def.name), .origin = def.origin};
  const auto narrowed = [&](Slot slot) {
    const bool tied = slot.same_as != kAbsent && slot.same_as < std::ssize(node.inputs) &&
                      node.inputs[slot.same_as] != kAbsent;
    return tied ? Type(subgraph.tensors[node.inputs[slot.same_as]].type) : slot;
  };
  for (const Slot& slot : def.inputs) {
    for (int count = slot.repeated ? 1 + dice.Below(3) : 1; count > 0; --count) {
      node.inputs.push_back(ChooseInput(subgraph, subgraph.nodes.size(), narrowed(slot), dice));
    }
  }
  for (const Slot& slot : def.outputs) {
    const bool has_first = !node.inputs.empty() && node.inputs[0] != kAbsent;
    Tensor model = has_first ? subgraph.tensors[node.inputs[0]] : Tensor{};
    if (!narrowed(slot).Has(model.type)) model.type = AnyTypeOf(narrowed(slot), dice);
    node.outputs.push_back(AddLike(subgraph, model));
    subgraph.outputs.push_back(node.outputs.back());
  }
  subgraph.nodes.push_back(std::move(node));
}

void ChangeOutputs(Subgraph& subgraph, Dice& dice) {
  std::vector<int> available = Available(subgraph, subgraph.nodes.size(), kAnyType);
  if (available.empty()) return;
  if (subgraph.outputs.empty() || dice.OneIn(2)) subgraph.outputs.push_back(0);
  dice.From(subgraph.outputs) = dice.From(available);
}

// Passes one input through a RESHAPE whose target is sent with the call, so that all that follows
// from it is prepared at run time.
void HideShape(Subgraph& subgraph, Dice& dice) {
  const int position = dice.Below(subgraph.nodes.size());
  if (subgraph.nodes[position].inputs.empty()) return;
  int& input = dice.From(subgraph.nodes[position].inputs);
  if (input == kAbsent) return;
  const Tensor tensor = subgraph.tensors[input];
  const int target =
      AddInts(subgraph, {tensor.shape.rank()}, {tensor.shape.begin(), tensor.shape.end()});
  subgraph.tensors[target].name = kSentName;
  const Node reshape{
      .op = "RESHAPE", .inputs = {input, target}, .outputs = {AddLike(subgraph, tensor)}};
  input = reshape.outputs[0];
  subgraph.nodes.insert(subgraph.nodes.begin() + position, reshape);
}

// The main subgraph as one that can be called, with the sent values among its inputs, and a new
// main subgraph that has only the arguments for it so far.
struct Wrapping {
  explicit Wrapping(const Subgraph& main) : inner(main) {
    for (const int input : main.inputs) outer.inputs.push_back(Add(outer, main.tensors[input]));
    for (int k = 0; k < std::ssize(main.tensors); ++k) {
      if (main.tensors[k].name != kSentName || !main.tensors[k].constant()) continue;
      Add(outer, main.tensors[k]);
      inner.tensors[k].data = {};
      inner.inputs.push_back(k);
    }
    call.inputs.resize(outer.tensors.size());
    std::iota(call.inputs.begin(), call.inputs.end(), 0);
  }

  // A subgraph with the inputs of `inner`.
  Subgraph Sibling() const {
    Subgraph sibling;
    for (const int k : inner.inputs) sibling.inputs.push_back(AddLike(sibling, inner.tensors[k]));
    return sibling;
  }

  void Install(Graph& graph) {
    for (const int k : inner.outputs) call.outputs.push_back(AddLike(outer, inner.tensors[k]));
    outer.outputs = call.outputs;
    outer.nodes.push_back(call);
    graph.subgraphs[0] = outer;
  }

  Subgraph inner;
  Subgraph outer;
  Node call;
};

void WrapInBranch(Graph& graph, Dice& dice) {
  Wrapping wrapping(graph.subgraphs[0]);
  Subgraph other = wrapping.Sibling();
  for (const int output : wrapping.inner.outputs) {
    const Slot slot = Type(wrapping.inner.tensors[output].type);
    other.outputs.push_back(ChooseInput(other, 0, slot, dice));
  }
  Tensor condition = RandomConstant(kBool, {}, dice);
  if (!dice.OneIn(4)) condition.name = kSentName;
  Node& call = wrapping.call;
  call.op = "IF";
  call.inputs.insert(call.inputs.begin(), Add(wrapping.outer, condition));
  call.subgraphs = {AddSubgraph(graph, wrapping.inner), AddSubgraph(graph, other)};
  wrapping.Install(graph);
}

// Each input becomes loop state, and is mostly replaced by an output of its type on each trip.
void WrapInLoop(Graph& graph, Dice& dice) {
  Wrapping wrapping(graph.subgraphs[0]);
  Subgraph& body = wrapping.inner;
  std::vector<int> next = body.inputs;
  for (int& state : next) {
    for (const int output : body.outputs) {
      if (body.tensors[output].type == body.tensors[state].type && !dice.OneIn(3)) state = output;
    }
  }
  body.inputs.push_back(Add(body, {.type = kInt32}));
  next.push_back(AddOp(body, "ADD", {body.inputs.back(), AddInts(body, {}, {1})}, kInt32));
  body.outputs = next;

  Subgraph condition = wrapping.Sibling();
  const int trips = AddInts(condition, {}, {dice.Below(5)});
  condition.outputs = {AddOp(condition, "LESS", {condition.inputs.back(), trips}, kBool)};
  Node& call = wrapping.call;
  call.op = "WHILE";
  call.inputs.push_back(AddInts(wrapping.outer, {}, {0}));
  call.subgraphs = {AddSubgraph(graph, condition), AddSubgraph(graph, body)};
  wrapping.Install(graph);
}

}  // namespace

void MutateNodes(Graph& graph, Dice& dice) {
  if (dice.OneIn(10)) return dice.OneIn(3) ? WrapInBranch(graph, dice) : WrapInLoop(graph, dice);
  Subgraph& subgraph = dice.From(graph.subgraphs);
  if (subgraph.nodes.empty()) return AppendNode(subgraph, dice);
  dice.Pick({ChangeOption, ChangeOption, ChangeOption, ChangeOption, ChangeOption, ChangeOperator,
             Rewire, Rewire, AppendNode, AppendNode, ChangeOutputs, HideShape})(subgraph, dice);
}

void AppendGraph(Graph& graph, const Graph& tail, Dice& dice) {
  const int first_subgraph = static_cast<int>(graph.subgraphs.size());
  for (Subgraph subgraph : tail.subgraphs) {
    for (Node& node : subgraph.nodes) {
      for (int& callee : node.subgraphs) callee += first_subgraph;
    }
    AddSubgraph(graph, std::move(subgraph));
  }
  Subgraph& main = graph.subgraphs[0];
  const Subgraph added = std::exchange(graph.subgraphs[first_subgraph], {});
  if (tail.subgraphs.size() == 1) graph.subgraphs.pop_back();

  std::vector<int> places;
  for (const Tensor& tensor : added.tensors) places.push_back(Add(main, tensor));
  for (const int input : added.inputs) {
    const int output = main.outputs.empty() ? kAbsent : dice.From(main.outputs);
    if (output != kAbsent && main.tensors[output].type == added.tensors[input].type) {
      places[input] = output;
    } else {
      main.inputs.push_back(places[input]);
    }
  }
  const auto renumbered = [&](std::vector<int> list) {
    for (int& k : list) k = k == kAbsent ? k : places[k];
    return list;
  };
  for (Node node : added.nodes) {
    for (auto* list : {&node.inputs, &node.outputs, &node.intermediates}) *list = renumbered(*list);
    main.nodes.push_back(std::move(node));
  }
  main.outputs = renumbered(added.outputs);
}

}  // namespace tflserve::fuzz
