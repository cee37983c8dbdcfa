#include "runtime/exec/machine.h"

#include <algorithm>
#include <bit>

#include "runtime/base/poison.h"

namespace tflserve {
namespace {

// Handing work to another core takes about a microsecond, and moves its data between caches.
constexpr int32_t kLeastSharedCost = 12'000;

}  // namespace

Status Machine::Start(std::shared_ptr<const Plan> plan) {
  plan_ = std::move(plan);
  shapes_.resize(plan_->dynamic_value_count);
  dynamic_steps_.assign(plan_->prepared_offsets.size() - 1, {});
  prepared_.resize(
      CeilDiv(static_cast<int64_t>(plan_->prepared_offsets.back()), sizeof(std::max_align_t)));
  return Rewind(false);
}

Status Machine::Rewind(bool same_plan) {
  loop_trips_ = 0;
  if (const Step& step = *plan_->heaviest; step.work > max_step_work_) {
    return End(Within(step.instruction->place, TooMuchWork(step.work)));
  }
  status_ = arena_.Bind(plan_->layout, same_plan);
  step_ = status_.ok() ? plan_->steps.data() : nullptr;
  return status_;
}

Status Machine::SizeInput(int index, int64_t size) {
  const int value = plan_->code->inputs[index];
  if (HasFixedWidth(plan_->code->values[value].tensor.type)) return OkStatus();
  return arena_.Resize(plan_->values[value].address.block, size, Arena::Contents::kDiscard);
}

std::span<std::byte> Machine::input(int index) { return BytesOf(plan_->code->inputs[index]); }

Status Machine::LoadState(const State& state) {
  int index = static_cast<int>(plan_->code->inputs.size() - state.variables.size());
  for (const State::Variable& variable : state.variables) {
    RETURN_IF_ERROR(SizeInput(index, static_cast<int64_t>(variable.data.size())));
    CopyBytes(input(index++).data(), variable.data.data(), variable.data.size());
  }
  return OkStatus();
}

TensorView Machine::output(int index) const {
  const int value = plan_->code->outputs[index];
  return {plan_->code->values[value].tensor.type, ShapeOf(value), BytesOf(value)};
}

State Machine::SaveState(size_t count) const {
  State state;
  for (const int value : std::span(plan_->code->outputs).last(count)) {
    state.variables.push_back({ShapeOf(value), Bytes::Of(BytesOf(value))});
  }
  return state;
}

const Status& Machine::End(Status status) {
  step_ = nullptr;
  return status_ = std::move(status);
}

const Shape& Machine::ShapeOf(int value) const {
  const Plan::ValuePlan& planned = plan_->values[value];
  return planned.dynamic_index == kAbsent ? planned.shape : shapes_[planned.dynamic_index].shape;
}

void Machine::SetShape(int value, const Shape& shape) {
  const int index = plan_->values[value].dynamic_index;
  if (index == kAbsent || shapes_[index].shape == shape) return;
  shapes_[index].shape = shape;
  ++shapes_[index].changes;
}

std::span<std::byte> Machine::BytesOf(int value) const {
  const Address& address = plan_->values[value].address;
  const Block& block = arena_.blocks()[address.block];
  const DType type = plan_->code->values[value].tensor.type;
  const size_t size = HasFixedWidth(type) ? ByteSize(type, ShapeOf(value).Count()) : block.size;
  return {block.data + address.offset, size};
}

void* Machine::PreparedOf(const Step& step) {
  return reinterpret_cast<std::byte*>(prepared_.data()) +
         plan_->prepared_offsets[step.dynamic_index];
}

Status Machine::TooMuchWork(int64_t work) const {
  return Error(absl::StatusCode::kResourceExhausted,
               "it would take {} operations at a stretch; the limit is {}, so use smaller shapes",
               work, max_step_work_);
}

Status Machine::Prepare(const Step& step) {
  DynamicStep& state = dynamic_steps_[step.dynamic_index];
  uint64_t changes = 0;
  for (const int input : step.instruction->inputs) {
    const int index = input == kAbsent ? kAbsent : plan_->values[input].dynamic_index;
    if (index != kAbsent) changes += shapes_[index].changes;
  }
  if (changes != state.input_changes) {
    state.input_changes = changes;
    if (Status status = PrepareAgain(step, state); !status.ok()) {
      state.input_changes = DynamicStep::kStale;
      return status;
    }
  }
  return step.run == nullptr ? OkStatus() : MakeRoom(step, state);
}

Status Machine::PrepareAgain(const Step& step, DynamicStep& state) {
  const Instruction& instruction = *step.instruction;
  int64_t bytes = 0;
  inputs_.clear();
  for (const int input : instruction.inputs) {
    const std::span<std::byte> data = input == kAbsent ? std::span<std::byte>() : BytesOf(input);
    inputs_.push_back(
        {input == kAbsent ? &kScalar : &ShapeOf(input), data.data(), data.size(), true});
    bytes += std::ssize(data);
  }
  if (outputs_.size() < instruction.outputs.size()) outputs_.resize(instruction.outputs.size());
  NodeShapes node(instruction.info(), inputs_,
                  std::span(outputs_).first(instruction.outputs.size()));
  RETURN_IF_ERROR(instruction.def->prepare(node, instruction.fixed.get(), PreparedOf(step)));

  state.runs = false;
  for (size_t k = 0; k < instruction.outputs.size(); ++k) {
    const Plan::ValuePlan& planned = plan_->values[instruction.outputs[k]];
    if (planned.dynamic_index == kAbsent && planned.shape != outputs_[k].shape) {
      return Invalid("output {} has shape {}; expected {}", k, outputs_[k].shape, planned.shape);
    }
    SetShape(instruction.outputs[k], outputs_[k].shape);
    const DType type = instruction.output_tensors[k]->type;
    const int64_t count = outputs_[k].shape.Count();
    bytes = SaturatingAdd(bytes, ByteSize(type, count));
    state.runs |= step.run != nullptr && (count > 0 || !HasFixedWidth(type));
  }
  const NodeShapes::Needs& needs = node.needs();
  if (state.runs && needs.work > max_step_work_) return TooMuchWork(needs.work);
  if (needs.read_values) state.input_changes = DynamicStep::kStale;
  state.in_place = needs.in_place & step.may_take;
  state.scratch_bytes = needs.scratch_bytes;
  state.cost = step.cost + EstimateCost(needs.work, bytes);
  state.shares_weights = step.shares_weights && needs.shared_weight_bytes > 0;
  return OkStatus();
}

Status Machine::MakeRoom(const Step& step, const DynamicStep& state) {
  const Instruction& instruction = *step.instruction;
  Block* blocks = arena_.blocks();
  addresses_.assign(step.inputs, step.inputs + instruction.inputs.size());
  if (state.in_place != 0) {
    Address& taken = addresses_[std::countr_zero(state.in_place)];
    std::swap(blocks[taken.block], blocks[step.outputs[0].block]);
    taken = step.outputs[0];
  }
  for (size_t k = 0; k < instruction.outputs.size(); ++k) {
    const bool in_place = k == 0 && state.in_place != 0;
    const size_t block = step.outputs[k].block;
    const DType type = instruction.output_tensors[k]->type;
    if (!HasFixedWidth(type)) {
      if (!in_place) blocks[block].size = 0;
    } else if (plan_->values[instruction.outputs[k]].dynamic_index != kAbsent) {
      RETURN_IF_ERROR(arena_.Resize(block, ByteSize(type, ShapeOf(instruction.outputs[k]).Count()),
                                    in_place ? Arena::Contents::kKeep : Arena::Contents::kDiscard));
    }
  }
  if (!state.runs || state.scratch_bytes == 0) return OkStatus();
  return arena_.Resize(step.scratch_block, state.scratch_bytes, Arena::Contents::kDiscard);
}

void Machine::HandOver(const Step& step) {
  for (const auto& [a, b] : step.swaps) std::swap(arena_.blocks()[a], arena_.blocks()[b]);
  if (!step.passes_shapes) return;
  const Instruction& instruction = *step.instruction;
  for (size_t k = 0; k < instruction.outputs.size(); ++k) {
    SetShape(instruction.outputs[k], ShapeOf(instruction.inputs[k]));
  }
}

void Machine::ExposeOnly(const Step& step, const Address* inputs) {
  arena_.Seal();
  const auto expose = [&](const std::vector<int>& values, const Address* addresses) {
    for (size_t k = 0; k < values.size(); ++k) {
      if (values[k] == kAbsent) continue;
      const bool sized = HasFixedWidth(plan_->code->values[values[k]].tensor.type);
      arena_.Expose(addresses[k],
                    sized ? BytesOf(values[k]).size() : arena_.blocks()[addresses[k].block].size);
    }
  };
  expose(step.instruction->inputs, inputs);
  expose(step.instruction->outputs, step.outputs);
  arena_.Expose({step.scratch_block}, arena_.blocks()[step.scratch_block].size);
}

inline Operands Machine::OperandsOf(const Step& step, const Address* inputs, int32_t cost,
                                    Crew* crew) {
  if constexpr (kPoisons) ExposeOnly(step, inputs);
  const Block& scratch = arena_.blocks()[step.scratch_block];
  return {inputs, step.outputs, arena_.blocks(), &arena_,
          Workspace{scratch.data, scratch.size, cost >= kLeastSharedCost ? crew : nullptr}};
}

Machine::Stop Machine::Fail(const Step& step, const Status& failure) {
  if constexpr (kPoisons) arena_.Unseal();
  End(Within(step.instruction->place, failure));
  return Stop::kDone;
}

Machine::Stop Machine::Go(int64_t& fuel, bool stop_at_shared_weights, Crew* crew) {
  Status failure;
  do {
    const Step& step = *step_;
    switch (step.kind) {
      case Step::Kind::kRun:
        if (stop_at_shared_weights && step.shares_weights) return Stop::kAtSharedWeights;
        if (!step.run(step.prepared, OperandsOf(step, step.inputs, step.cost, crew), failure)) {
          return Fail(step, failure);
        }
        ++step_;
        break;
      case Step::Kind::kPrepareAndRun: {
        if (const Status status = Prepare(step); !status.ok()) return Fail(step, status);
        const DynamicStep& state = dynamic_steps_[step.dynamic_index];
        if (state.runs) {
          if (stop_at_shared_weights && state.shares_weights) return Stop::kAtSharedWeights;
          const Operands io = OperandsOf(step, addresses_.data(), state.cost, crew);
          if (!step.run(PreparedOf(step), io, failure)) return Fail(step, failure);
          // Preparing knows nothing of how long strings and lists are.
          if (state.in_place == 0) {
            fuel -=
                EstimateCost(0, static_cast<int64_t>(arena_.blocks()[step.outputs[0].block].size));
          }
        }
        fuel -= state.cost;
        ++step_;
        break;
      }
      case Step::Kind::kBranch: {
        const std::byte* data = arena_.blocks()[step.inputs[0].block].data + step.inputs[0].offset;
        const int32_t value =
            step.tests_bool ? static_cast<int32_t>(*data) : *reinterpret_cast<const int32_t*>(data);
        step_ = value == step.instruction->match ? step_ + 1 : step.target;
        break;
      }
      case Step::Kind::kJump:
        loop_trips_ += step.target <= step_ ? 1 : 0;
        step_ = step.target;
        break;
      case Step::Kind::kHandover:
        HandOver(step);
        ++step_;
        break;
      case Step::Kind::kEnd:
        step_ = nullptr;
        return Stop::kDone;
    }
    if constexpr (kPoisons) arena_.Unseal();
    fuel -= step.cost;
  } while (fuel > 0 || step_->kind == Step::Kind::kEnd);
  return Stop::kOutOfFuel;
}

Lane Machine::lane(Crew* crew) {
  const Step& step = *step_;
  if (step.kind == Step::Kind::kRun) {
    return {step.prepared, OperandsOf(step, step.inputs, step.cost, crew)};
  }
  const int32_t cost = dynamic_steps_[step.dynamic_index].cost;
  return {PreparedOf(step), OperandsOf(step, addresses_.data(), cost, crew)};
}

void Machine::FinishShared(int64_t& fuel) {
  if constexpr (kPoisons) arena_.Unseal();
  fuel -= step_->kind == Step::Kind::kRun ? step_->cost : dynamic_steps_[step_->dynamic_index].cost;
  ++step_;
}

}  // namespace tflserve
