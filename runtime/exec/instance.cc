#include "runtime/exec/instance.h"

#include <algorithm>
#include <array>

#include "runtime/exec/machine.h"

namespace tflserve {
namespace {

// Roughly how many nanoseconds of steps run between two looks at the clock.
constexpr int64_t kFuel = 20'000;

// Runs the steps at which `waiting` have stopped, each distinct one once.
void RunShared(std::span<Machine*> waiting, int64_t& fuel, Crew* crew) {
  std::array<Lane, kMaxLockstep> lanes;
  while (!waiting.empty()) {
    const Instruction* instruction = waiting[0]->step().instruction;
    size_t count = 0;
    for (Machine*& machine : waiting) {
      if (machine->step().instruction == instruction) std::swap(waiting[count++], machine);
    }
    for (size_t k = 0; k < count; ++k) lanes[k] = waiting[k]->lane(crew);
    instruction->def->run_together(std::span(lanes).first(count));
    for (Machine* machine : waiting.first(count)) machine->FinishShared(fuel);
    waiting = waiting.subspan(count);
  }
}

}  // namespace

Instance::Instance(std::shared_ptr<const Program> program, const InstanceOptions& options)
    : program_(std::move(program)), machine_(std::make_unique<Machine>(options)) {}

Instance::~Instance() = default;

Status Instance::Begin(int signature, std::span<const InputShape> inputs, const State* state) {
  Status status = Start(signature, inputs, state != nullptr ? *state : program_->initial_state());
  if (status.ok()) return status;
  return machine_->End(std::move(status));
}

Status Instance::Start(int signature, std::span<const InputShape> inputs, const State& state) {
  replanned_ = false;
  const std::vector<TensorSpec>& specs = program_->signatures()[signature].inputs;
  if (inputs.size() != specs.size()) {
    return Invalid("the call has {} inputs; expected {}", inputs.size(), specs.size());
  }
  TFL_CHECK(state.variables.size() == program_->initial_state().variables.size());
  shapes_.clear();
  for (size_t k = 0; k < inputs.size(); ++k) {
    RETURN_IF_ERROR(specs[k].Accepts(inputs[k].shape));
    shapes_.push_back(inputs[k].shape);
  }
  for (const State::Variable& variable : state.variables) shapes_.push_back(variable.shape);

  if (signature == signature_ && machine_->plan()->Fits(shapes_)) {
    RETURN_IF_ERROR(machine_->Restart());
  } else {
    ASSIGN_OR_RETURN(auto plan, program_->PlanFor(signature, shapes_, replanned_));
    signature_ = signature;
    RETURN_IF_ERROR(machine_->Start(std::move(plan)));
  }
  for (int k = 0; k < std::ssize(inputs); ++k) {
    RETURN_IF_ERROR(machine_->SizeInput(k, inputs[k].string_bytes));
  }
  return machine_->LoadState(state);
}

std::span<std::byte> Instance::input(int index) { return machine_->input(index); }
bool Instance::done() const { return machine_->done(); }
const Status& Instance::status() const { return machine_->status(); }
TensorView Instance::output(int index) const { return machine_->output(index); }

State Instance::SaveState() const {
  return machine_->SaveState(program_->initial_state().variables.size());
}

int Instance::lockstep_width() const { return done() ? 1 : machine_->plan()->lockstep_width; }
int64_t Instance::arena_bytes() const { return machine_->arena().bytes(); }

void Instance::Release() {
  machine_->End(absl::CancelledError()).IgnoreError();
  machine_->arena().Release();
}

bool Instance::replanned() const { return replanned_; }
int64_t Instance::loop_trips() const { return machine_->loop_trips(); }

void Advance(std::span<Instance* const> instances, Clock::time_point until, Crew* crew) {
  TFL_CHECK(instances.size() <= kMaxLockstep);
  const bool together = instances.size() > 1;
  std::array<Machine*, kMaxLockstep> waiting{};
  for (bool any_done = instances.empty(); !any_done;) {
    // Each call runs up to its next product. They all have the same fuel, so that those which are
    // in step stay in step.
    for (int64_t fuel = kFuel; fuel > 0 && !any_done;) {
      size_t count = 0;
      for (Instance* instance : instances) {
        int64_t own = kFuel;
        const Machine::Stop stop = instance->machine().Go(own, together, crew);
        fuel -= kFuel - own;
        any_done |= stop == Machine::Stop::kDone;
        if (stop == Machine::Stop::kAtSharedWeights) waiting[count++] = &instance->machine();
      }
      RunShared(std::span(waiting).first(count), fuel, crew);
    }
    if (!any_done && Clock::now() >= until) return;
  }
}

StatusOr<std::vector<TensorView>> Run(Instance& instance, int signature,
                                      std::span<const TensorView> inputs,
                                      Clock::time_point deadline, const State* state) {
  const Signature& described = instance.program().signatures()[signature];
  std::vector<InputShape> shapes;
  for (const TensorView& input : inputs) shapes.push_back({input.shape, std::ssize(input.bytes)});
  RETURN_IF_ERROR(instance.Begin(signature, shapes, state));
  for (int k = 0; k < std::ssize(inputs); ++k) {
    const TensorSpec& spec = described.inputs[k];
    const std::span<std::byte> room = instance.input(k);
    if (inputs[k].type != spec.type || inputs[k].bytes.size() != room.size()) {
      return Invalid("input {} has {} bytes of {}; expected {} bytes of {}", Quoted(spec.name),
                     inputs[k].bytes.size(), inputs[k].type, room.size(), spec.type);
    }
    CopyBytes(room.data(), inputs[k].bytes.data(), room.size());
  }
  Advance(std::array{&instance}, deadline);
  if (!instance.done()) {
    return absl::DeadlineExceededError("the deadline passed while the model ran");
  }
  RETURN_IF_ERROR(instance.status());
  std::vector<TensorView> outputs;
  outputs.reserve(described.outputs.size());
  for (int k = 0; k < std::ssize(described.outputs); ++k) outputs.push_back(instance.output(k));
  return outputs;
}

}  // namespace tflserve
