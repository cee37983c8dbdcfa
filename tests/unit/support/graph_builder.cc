#include "tests/unit/support/graph_builder.h"

#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "runtime/exec/instance.h"
#include "runtime/exec/machine.h"
#include "runtime/format/reader.h"
#include "runtime/format/tflite_generated.h"
#include "runtime/format/writer.h"
#include "runtime/load.h"

namespace tflserve::testing {
namespace {

bool IsBuiltin(std::string_view op) {
  return std::ranges::any_of(file::EnumValuesBuiltin(),
                             [&](file::Builtin code) { return op == file::EnumNameBuiltin(code); });
}

std::string AsFlexMap(const OptionList& options) {
  if (options.empty()) return "";
  flexbuffers::Builder builder;
  builder.Map([&] {
    for (const Option& option : options) {
      const auto& [name, value] = option.entry;
      if (const auto* integer = std::get_if<int64_t>(&value)) builder.Int(name.c_str(), *integer);
      if (const auto* real = std::get_if<float>(&value)) builder.Float(name.c_str(), *real);
      if (const auto* text = std::get_if<std::string>(&value)) builder.String(name.c_str(), *text);
      if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
        builder.Vector(name.c_str(), list->data(), list->size());
      }
    }
  });
  builder.Finish();
  return {builder.GetBuffer().begin(), builder.GetBuffer().end()};
}

Options AsOptions(const OptionList& list) {
  Options options;
  for (const Option& option : list) {
    const auto& [name, value] = option.entry;
    if (const auto* v = std::get_if<int64_t>(&value)) options.SetInt(name, *v);
    if (const auto* v = std::get_if<float>(&value)) options.SetFloat(name, *v);
    if (const auto* v = std::get_if<std::string>(&value)) options.SetText(name, *v);
    if (const auto* v = std::get_if<std::vector<int64_t>>(&value)) options.SetInts(name, *v);
    if (const auto* v = std::get_if<std::vector<float>>(&value)) options.SetFloats(name, *v);
  }
  return options;
}

Typed TypeOf(DType type, const Quantization& quantization) {
  Typed typed(type);
  typed.quantization = quantization;
  return typed;
}

// The tests' models are the fuzzers' seeds: scripts/fuzz names a folder for them.
void KeepAsSeed(const std::string& file) {
  static const char* const folder = std::getenv("TFLSERVE_SEEDS");
  if (folder == nullptr) return;
  std::ofstream(fmt::format("{}/{:016x}", folder, std::hash<std::string>()(file))) << file;
}

Outcome RunOnce(Instance& instance, const std::vector<Array>& inputs) {
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Array& input : inputs) views.push_back(input.view());
  ASSIGN_OR_RETURN(const auto outputs,
                   Run(instance, instance.program().default_signature(), views));
  std::vector<Array> arrays;
  for (const TensorView& output : outputs) {
    arrays.push_back({output.type, output.shape, Bytes::Of(output.bytes), {}});
  }
  return arrays;
}

}  // namespace

Option::Option(const char* name, int value) : entry(name, int64_t{value}) {}
Option::Option(const char* name, int64_t value) : entry(name, value) {}
Option::Option(const char* name, double value) : entry(name, static_cast<float>(value)) {}
Option::Option(const char* name, const char* value) : entry(name, std::string(value)) {}
Option::Option(const char* name, std::initializer_list<int64_t> values)
    : entry(name, std::vector(values)) {}
Option::Option(const char* name, std::vector<int64_t> values) : entry(name, std::move(values)) {}

Option Option::Floats(const char* name, std::vector<float> values) {
  Option option(name, 0);
  option.entry.second = std::move(values);
  return option;
}

int SubgraphBuilder::Add(Tensor tensor) {
  subgraph().tensors.push_back(std::move(tensor));
  return static_cast<int>(subgraph().tensors.size()) - 1;
}

int SubgraphBuilder::Input(const Typed& type, const Shape& shape) {
  subgraph().inputs.push_back(
      Add({.type = type.type, .shape = shape, .quantization = type.quantization}));
  return subgraph().inputs.back();
}

int SubgraphBuilder::Input(const Typed& type) {
  const int input = Input(type, {});
  tensor(input).ranked = false;
  return input;
}

int SubgraphBuilder::Constant(const Array& value) {
  return Add({.type = value.type,
              .shape = value.shape,
              .quantization = value.quantization,
              .data = value.data});
}

int SubgraphBuilder::Variable(const Typed& type, const Shape& shape) {
  return Add(
      {.type = type.type, .shape = shape, .quantization = type.quantization, .variable = true});
}

void SubgraphBuilder::Output(int tensor) { subgraph().outputs.push_back(tensor); }

std::vector<Typed> SubgraphBuilder::TypesOf(const std::vector<int>& tensors) {
  std::vector<Typed> types;
  types.reserve(tensors.size());
  for (const int index : tensors) {
    types.push_back(TypeOf(tensor(index).type, tensor(index).quantization));
  }
  return types;
}

int SubgraphBuilder::Op(std::string_view op, const std::vector<int>& inputs,
                        const OptionList& options) {
  return Op(op, inputs, options, TypesOf({inputs.at(0)}))[0];
}

std::vector<int> SubgraphBuilder::Op(std::string_view op, const std::vector<int>& inputs,
                                     const OptionList& options, const std::vector<Typed>& outputs) {
  Node node{.op = std::string(op), .inputs = inputs};
  if (IsBuiltin(op)) {
    node.options = AsOptions(options);
  } else {
    node.origin = Origin::kCustom;
    node.custom_options = AsFlexMap(options);
  }
  for (const Typed& output : outputs) {
    node.outputs.push_back(
        Add({.type = output.type, .ranked = false, .quantization = output.quantization}));
  }
  subgraph().nodes.push_back(std::move(node));
  return last_node().outputs;
}

std::vector<int> SubgraphBuilder::While(const std::vector<int>& state, SubgraphBuilder& condition,
                                        SubgraphBuilder& body) {
  std::vector<int> outputs = Op("WHILE", state, {}, TypesOf(state));
  last_node().subgraphs = {condition.index(), body.index()};
  return outputs;
}

std::vector<int> SubgraphBuilder::If(int condition, const std::vector<int>& arguments,
                                     SubgraphBuilder& then_branch, SubgraphBuilder& else_branch) {
  std::vector<int> inputs = {condition};
  inputs.insert(inputs.end(), arguments.begin(), arguments.end());
  std::vector<int> outputs =
      Op("IF", inputs, {}, then_branch.TypesOf(then_branch.subgraph().outputs));
  last_node().subgraphs = {then_branch.index(), else_branch.index()};
  return outputs;
}

GraphBuilder::GraphBuilder(std::unique_ptr<Graph> graph)
    : SubgraphBuilder(*graph, 0), owned_(std::move(graph)) {
  // With room to spare, references to subgraphs outlast the adding of more.
  owned_->subgraphs.reserve(256);
  owned_->subgraphs.emplace_back();
}

SubgraphBuilder GraphBuilder::AddSubgraph() {
  owned_->subgraphs.emplace_back();
  return {*owned_, static_cast<int>(owned_->subgraphs.size()) - 1};
}

std::string GraphBuilder::Serialize() const {
  StatusOr<std::string> file = SerializeModel(*owned_);
  EXPECT_TRUE(file.ok()) << file.status();
  if (file.ok()) KeepAsSeed(*file);
  return std::move(file).value_or("");
}

StatusOr<Graph> GraphBuilder::Parse() const {
  const std::string file = Serialize();
  return ParseModel(std::as_bytes(std::span(file)));
}

StatusOr<std::shared_ptr<const Program>> GraphBuilder::Load(bool rewrite) const {
  ASSIGN_OR_RETURN(Graph graph, Parse());
  return LoadProgram(std::move(graph), {.rewrite = rewrite});
}

Outcome GraphBuilder::Run(const std::vector<Array>& inputs) const {
  ASSIGN_OR_RETURN(const auto program, Load(false));
  return RunProgram(program, inputs);
}

Outcome GraphBuilder::RunRewritten(const std::vector<Array>& inputs) const {
  ASSIGN_OR_RETURN(const auto program, Load(true));
  return RunProgram(program, inputs);
}

Outcome RunProgram(const std::shared_ptr<const Program>& program,
                   const std::vector<Array>& inputs) {
  Instance instance(program);
  ASSIGN_OR_RETURN(std::vector<Array> first, RunOnce(instance, inputs));
  const bool repeatable =
      std::ranges::none_of(instance.machine().plan()->code->instructions, [](const Instruction& i) {
        return i.def != nullptr &&
               (i.def->name.starts_with("RANDOM_") || i.def->name == "MULTINOMIAL");
      });
  for (const std::byte filler : {std::byte{0x00}, std::byte{0xFF}}) {
    instance.machine().arena().Fill(filler);
    ASSIGN_OR_RETURN(const std::vector<Array> again, RunOnce(instance, inputs));
    for (size_t k = 0; k < first.size() && repeatable; ++k) {
      EXPECT_TRUE(again[k].data == first[k].data)
          << "output " << k << " depends on what the arena held";
    }
  }
  return first;
}

Argument Const(Array value) {
  Argument argument(std::move(value));
  argument.constant = true;
  return argument;
}

Argument Absent() {
  Argument argument(Array{});
  argument.absent = true;
  return argument;
}

Outcome RunOp(std::string_view op, const std::vector<Argument>& arguments,
              const OptionList& options, const std::vector<Typed>& outputs) {
  GraphBuilder g;
  std::vector<int> tensors;
  std::vector<Array> inputs;
  for (const auto& [value, constant, absent] : arguments) {
    if (absent || constant) {
      tensors.push_back(absent ? kAbsent : g.Constant(value));
    } else {
      tensors.push_back(g.Input(TypeOf(value.type, value.quantization), value.shape));
      inputs.push_back(value);
    }
  }
  if (outputs.empty()) {
    g.Output(g.Op(op, tensors, options));
  } else {
    for (const int output : g.Op(op, tensors, options, outputs)) g.Output(output);
  }
  return g.Run(inputs);
}

}  // namespace tflserve::testing
