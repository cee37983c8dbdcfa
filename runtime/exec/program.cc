#include "runtime/exec/program.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <set>

#include "runtime/exec/flatten.h"
#include "runtime/exec/machine.h"
#include "runtime/exec/plan_cache.h"
#include "runtime/ops/random/random.h"

namespace tflserve {
namespace {

constexpr std::chrono::seconds kInitializerTimeLimit{30};

StatusOr<std::vector<TensorSpec>> SpecsOf(const std::vector<GraphSignature::Name>& names,
                                          const Subgraph& subgraph, const std::vector<int>& list) {
  std::vector<TensorSpec> specs;
  for (const auto& [name, position, tensor_name] : names) {
    const Tensor& tensor = subgraph.tensors[list[position]];
    if (tensor.type == DType::kResource || tensor.type == DType::kVariant) {
      return Unsupported("{} is a {}, which no client can send or receive", Quoted(name),
                         tensor.type);
    }
    specs.push_back(
        {name, tensor_name, tensor.type, tensor.shape, tensor.ranked, tensor.quantization});
  }
  return specs;
}

StatusOr<Signature> SignatureOf(const GraphSignature& source, const Subgraph& subgraph) {
  Signature signature{.key = source.key};
  ASSIGN_OR_RETURN(signature.inputs, SpecsOf(source.inputs, subgraph, subgraph.inputs));
  ASSIGN_OR_RETURN(signature.outputs, SpecsOf(source.outputs, subgraph, subgraph.outputs));
  return signature;
}

State StateOf(const Variables& variables, std::span<const int> indices) {
  State state;
  for (const int index : indices) {
    const Tensor& initial = variables.all[index].initial;
    state.variables.push_back({initial.shape, initial.data});
  }
  return state;
}

StatusOr<State> RunInitializer(const Code& code, const State& before, int64_t max_bytes,
                               Clock::time_point deadline) {
  std::vector<Shape> shapes;
  shapes.reserve(before.variables.size());
  for (const State::Variable& variable : before.variables) shapes.push_back(variable.shape);
  ASSIGN_OR_RETURN(auto plan, Plan::Make(code, shapes));
  Machine machine({.max_bytes = max_bytes});
  RETURN_IF_ERROR(machine.Start(std::move(plan)));
  RETURN_IF_ERROR(machine.LoadState(before));
  while (!machine.done()) {
    if (Clock::now() > deadline) {
      return Invalid("it has run for {} seconds, the limit", kInitializerTimeLimit.count());
    }
    int64_t fuel = 1'000'000;
    machine.Go(fuel, false, nullptr);
  }
  RETURN_IF_ERROR(machine.status());
  return machine.SaveState(shapes.size());
}

// Gives the variables the values that the CALL_ONCE subgraphs leave.
Status Initialize(Compilation& compilation, Variables& variables, int64_t max_bytes) {
  std::vector<int> all(variables.all.size());
  std::iota(all.begin(), all.end(), 0);
  const Clock::time_point deadline = Clock::now() + kInitializerTimeLimit;
  for (const int subgraph : variables.initializers) {
    if (!compilation.graph.subgraphs[subgraph].inputs.empty()) {
      return Invalid("subgraph {} has inputs; expected none", subgraph);
    }
    ASSIGN_OR_RETURN(const auto code, Flatten(compilation, subgraph, {}, all));
    ASSIGN_OR_RETURN(const State after,
                     RunInitializer(*code, StateOf(variables, all), max_bytes, deadline));
    for (const int index : all) {
      variables.all[index].initial.shape = after.variables[index].shape;
      variables.all[index].initial.data = after.variables[index].data;
    }
  }
  return OkStatus();
}

int64_t ConstantBytes(std::span<const std::unique_ptr<const Code>> all_code) {
  std::set<const std::byte*> seen;
  int64_t bytes = 0;
  for (const auto& code : all_code) {
    for (const Value& value : code->values) {
      const Bytes& data = value.tensor.data;
      if (seen.insert(data.data()).second) bytes += static_cast<int64_t>(data.size());
    }
  }
  return bytes;
}

}  // namespace

Program::Program() : plans_(std::make_unique<PlanCache>()) {}
Program::~Program() = default;

// The graph is taken by value so that its constants are released when this returns.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
StatusOr<std::shared_ptr<const Program>> Program::Compile(Graph graph, int64_t max_weight_bytes) {
  WeightStore weights(max_weight_bytes);
  WeightStore expanded(max_weight_bytes);
  KeepRandomState(graph);
  ASSIGN_OR_RETURN(Variables variables, FindVariables(graph, weights));
  Compilation compilation{graph, variables, weights, expanded};
  RETURN_IF_ERROR(Within("CALL_ONCE", Initialize(compilation, variables, max_weight_bytes)));

  std::vector<int> state;
  for (int k = 0; k < std::ssize(variables.all); ++k) {
    if (variables.all[k].written) state.push_back(k);
  }
  std::shared_ptr<Program> program(new Program);
  program->initial_state_ = StateOf(variables, state);
  for (const GraphSignature& signature : graph.signatures) {
    std::vector<int> positions;
    positions.reserve(signature.outputs.size());
    for (const auto& output : signature.outputs) positions.push_back(output.position);
    ASSIGN_OR_RETURN(program->code_.emplace_back(),
                     Flatten(compilation, signature.subgraph, positions, state));
    ASSIGN_OR_RETURN(program->signatures_.emplace_back(),
                     SignatureOf(signature, graph.subgraphs[signature.subgraph]));
  }
  RETURN_IF_ERROR(weights.Reserve(ConstantBytes(program->code_) + program->initial_state_.bytes()));
  program->weight_bytes_ = weights.bytes();
  return program;
}

int Program::default_signature() const {
  const auto found = std::ranges::find(signatures_, "serving_default", &Signature::key);
  return found == signatures_.end() ? 0 : static_cast<int>(found - signatures_.begin());
}

StatusOr<std::shared_ptr<const Plan>> Program::PlanFor(int signature, std::span<const Shape> shapes,
                                                       bool& made) const {
  return plans_->Get(*code_[signature], shapes, made);
}

}  // namespace tflserve
