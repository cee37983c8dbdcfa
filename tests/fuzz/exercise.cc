#include "tests/fuzz/exercise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "runtime/base/crew.h"
#include "runtime/exec/machine.h"
#include "runtime/graph/strings.h"
#include "runtime/kernels/targets.h"
#include "runtime/load.h"
#include "runtime/passes/passes.h"
#include "runtime/tools/inputs.h"

namespace tflserve::fuzz {
namespace {

constexpr InstanceOptions kLimits{.max_bytes = kMostBytes, .max_step_work = int64_t{1} << 26};
constexpr std::chrono::milliseconds kPatience{5};
constexpr int kMostSignatures = 3;

using Sent = std::map<std::string, Tensor>;
using Answer = StatusOr<std::vector<Tensor>>;

Sent TakeOutSent(Graph& graph) {
  Sent sent;
  Subgraph& main = graph.subgraphs[0];
  for (int k = 0; k < std::ssize(main.tensors); ++k) {
    Tensor& tensor = main.tensors[k];
    if (tensor.name != kSentName || !tensor.constant() || tensor.sparsity != nullptr ||
        tensor.quantization.block_scales != nullptr) {
      continue;
    }
    const std::string name = fmt::format("{} {}", kSentName, k);
    for (GraphSignature& signature : graph.signatures) {
      if (std::ranges::contains(signature.inputs, name, &GraphSignature::Name::name)) return sent;
    }
    sent[name] = tensor;
    tensor.data = {};
    for (GraphSignature& signature : graph.signatures) {
      if (signature.subgraph != 0) continue;
      signature.inputs.push_back({name, static_cast<int>(main.inputs.size())});
    }
    main.inputs.push_back(k);
  }
  return sent;
}

// An input too large to make has only its shape, which is enough to plan with.
std::vector<Tensor> InputsFor(const Signature& signature, const Sent& sent, int64_t open) {
  std::vector<Tensor> inputs;
  for (const TensorSpec& spec : signature.inputs) {
    if (const auto found = sent.find(spec.name); found != sent.end()) {
      inputs.push_back(found->second);
      if (inputs.back().type == spec.type) continue;
      inputs.pop_back();
    }
    Shape shape;
    for (const int64_t dim : spec.shape) shape.Append(dim < 0 ? open : dim);
    const bool small = shape.Check().ok() && shape.Count() <= kMostBytes / 16;
    inputs.push_back(small ? *MakeUpInput(spec, shape, inputs.size()) : Tensor{.shape = shape});
  }
  return inputs;
}

Status Begin(Instance& instance, int signature, const std::vector<Tensor>& inputs,
             const State* state = nullptr) {
  std::vector<InputShape> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back({input.shape, std::ssize(input.data.span())});
  RETURN_IF_ERROR(instance.Begin(signature, shapes, state));
  for (int k = 0; k < std::ssize(inputs); ++k) {
    if (!inputs[k].constant()) return absl::ResourceExhaustedError("an input is too large to make");
    TFL_CHECK(instance.input(k).size() == inputs[k].data.size());
    CopyBytes(instance.input(k).data(), inputs[k].data.data(), inputs[k].data.size());
  }
  return OkStatus();
}

Tensor CheckedCopy(const TensorView& output) {
  Require(output.shape.Check());
  if (output.type == DType::kString) Require(CheckStrings(output.bytes, output.shape.Count()));
  if (output.type == DType::kBool) {
    TFL_CHECK(std::ranges::all_of(output.values<uint8_t>(), [](int byte) { return byte <= 1; }));
  }
  Tensor copy{.type = output.type, .shape = output.shape, .data = Bytes::Of(output.bytes)};
  if (output.type != DType::kFloat32) return copy;
  // Which of two NaNs a sum keeps depends on the order of an instruction's operands.
  copy.data = Bytes::Make<float>(output.shape.Count(), [&](float* values) {
    std::ranges::transform(output.values<float>(), values,
                           [](float value) { return std::isnan(value) ? NAN : value; });
  });
  return copy;
}

// Finishes the call that `instance` has begun, in lockstep with that of `mate` if it has one.
Answer Finish(Instance& instance, int signature, Instance& mate, Crew* crew) {
  const Clock::time_point until = Clock::now() + kPatience;
  if (!mate.done()) Advance(std::array{&mate, &instance}, until, crew);
  if (!instance.done()) Advance(std::array{&instance}, until, crew);
  if (!instance.done()) return absl::ResourceExhaustedError("it takes too long");
  RETURN_IF_ERROR(instance.status());
  std::vector<Tensor> outputs;
  for (int k = 0; k < std::ssize(instance.program().signatures()[signature].outputs); ++k) {
    outputs.push_back(CheckedCopy(instance.output(k)));
  }
  return outputs;
}

// Running into a limit is no disagreement: passes and batch mates change what a call takes.
Status Agree(const Answer& first, const Answer& second, bool exactly) {
  if (!first.ok() || absl::IsResourceExhausted(second.status())) return OkStatus();
  RETURN_IF_ERROR(second.status());
  for (size_t k = 0; k < first->size(); ++k) {
    const Tensor& was = (*first)[k];
    const Tensor& is = (*second)[k];
    if (was.type != is.type || was.shape != is.shape) {
      return Invalid("output {} was {} {} and is {} {}", k, was.type, was.shape, is.type, is.shape);
    }
    if (!exactly || was.data == is.data) continue;
    const auto at = std::ranges::mismatch(was.data.span(), is.data.span()).in1;
    return Invalid("output {} differs at byte {}", k, at - was.data.span().begin());
  }
  return OkStatus();
}

// Makes one call twice, with another call and the overwriting of the arena in between. The
// second time, threads share its larger steps.
Answer CallTwice(const std::shared_ptr<const Program>& program, int signature, const Sent& sent,
                 bool random) {
  const std::vector<Tensor> inputs = InputsFor(program->signatures()[signature], sent, 3);
  Instance instance(program, kLimits);
  Instance mate(program, kLimits);
  RETURN_IF_ERROR(Begin(instance, signature, inputs));
  ASSIGN_OR_RETURN(std::vector<Tensor> first, Finish(instance, signature, mate, nullptr));

  const State state = instance.SaveState();
  if (!Begin(mate, signature, InputsFor(program->signatures()[signature], sent, 1), &state).ok()) {
    mate.Release();
  }
  instance.machine().arena().Fill(std::byte{0xFF});
  const Status again = Begin(instance, signature, inputs);
  static Crew crew(3);
  const Answer second = again.ok() ? Finish(instance, signature, mate, &crew) : again;
  if (!random) Require(Within("called again", Agree(first, second, true)));
  return first;
}

// None if the graph does not compile.
std::vector<Answer> CallEach(const StatusOr<std::shared_ptr<const Program>>& program,
                             const Sent& sent, bool random) {
  if (!program.ok()) return {};
  const int count = std::min(static_cast<int>((*program)->signatures().size()), kMostSignatures);
  std::vector<Answer> answers;
  answers.reserve(count);
  for (int signature = 0; signature < count; ++signature) {
    answers.push_back(CallTwice(*program, signature, sent, random));
  }
  return answers;
}

bool IsRandom(const Subgraph& subgraph) {
  return std::ranges::any_of(subgraph.nodes, [](const Node& node) {
    return node.op.starts_with("RANDOM_") || node.op == "MULTINOMIAL";
  });
}

// Passes may change how real numbers are rounded, and nothing else.
bool HasReals(const Subgraph& subgraph) {
  return std::ranges::any_of(subgraph.tensors, [](const Tensor& tensor) {
    return ToString(tensor.type).contains("float") ||
           ToString(tensor.type).starts_with("complex") || !tensor.quantization.empty();
  });
}

}  // namespace

void Exercise(Graph graph) {
  // The graph picks the instruction set, so that a finding repeats.
  static const std::vector<std::string_view> targets = SimdTargets();
  Require(UseSimdTarget(targets[graph.subgraphs[0].tensors.size() % targets.size()]));
  const Sent sent = TakeOutSent(graph);
  if (!Admit(graph).ok()) return;
  const bool random = std::ranges::any_of(graph.subgraphs, IsRandom);
  const bool exact = std::ranges::none_of(graph.subgraphs, HasReals);
  const std::vector<Answer> plain = CallEach(Program::Compile(graph, kMostBytes), sent, random);
  const bool branches = graph.subgraphs.size() > 1;
  Require(RunPasses(graph, {.validate = true, .max_weight_bytes = kMostBytes}));
  const auto program = Program::Compile(std::move(graph), kMostBytes);
  // Once folded, the weights of a branch that no call took are checked too: see passes.h.
  if (!program.ok() && branches) return;
  const std::vector<Answer> rewritten = CallEach(program, sent, random);
  for (size_t k = 0; k < plain.size() && !random; ++k) {
    Require(Within("after the passes",
                   Agree(plain[k], program.ok() ? rewritten[k] : program.status(), exact)));
  }
}

void Require(const Status& status) {
  if (!status.ok()) CheckFailed(std::string(Message(status)).c_str(), __FILE__, __LINE__);
}

}  // namespace tflserve::fuzz
