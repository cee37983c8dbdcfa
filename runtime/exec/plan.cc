#include "runtime/exec/plan.h"

#include <algorithm>

#include "runtime/exec/instance.h"

namespace tflserve {
namespace {

// What one core does in a nanosecond, roughly. Only ratios and orders of magnitude matter.
constexpr int64_t kWorkPerNanosecond = 200;
constexpr int64_t kBytesPerNanosecond = 64;
constexpr int32_t kStepOverhead = 5;

class StepMaker {
 public:
  StepMaker(const Inference& facts, const Storage& storage, Plan& plan)
      : code_(*plan.code), facts_(facts), storage_(storage), plan_(plan) {}

  void Make() {
    std::vector<size_t> step_at;  // For each instruction, the first step at or after it.
    for (size_t k = 0; k < code_.instructions.size(); ++k) {
      step_at.push_back(plan_.steps.size());
      if (code_.instructions[k].kind == Instruction::Kind::kCompute) {
        AddCompute(k);
      } else {
        AddControl(k);
      }
    }
    step_at.push_back(plan_.steps.size());
    plan_.steps.emplace_back();
    for (Step& step : plan_.steps) {
      if (step.kind != Step::Kind::kBranch && step.kind != Step::Kind::kJump) continue;
      step.target = &plan_.steps[step_at[step.instruction->target]];
    }
    plan_.heaviest = &*std::ranges::max_element(plan_.steps, {}, &Step::work);
    // Lockstep takes an arena for each call, so it has to save a good share of the time.
    const bool worth_it = shared_time_ > 0.2 * total_time_ && shared_time_ > 500;
    plan_.lockstep_width = worth_it ? kMaxLockstep : 1;
  }

 private:
  const Address* AddressesOf(const std::vector<int>& values) {
    auto* addresses = Allocate<Address>(plan_.memory, values.size());
    std::ranges::transform(values, addresses, [&](int value) {
      return value == kAbsent ? Address{} : storage_.addresses[value];
    });
    return addresses;
  }

  Step& Add(Step::Kind kind, const Instruction& instruction) {
    return plan_.steps.emplace_back(Step{.kind = kind,
                                         .cost = kStepOverhead,
                                         .inputs = AddressesOf(instruction.inputs),
                                         .outputs = AddressesOf(instruction.outputs),
                                         .instruction = &instruction});
  }

  int64_t BytesOf(const std::vector<int>& values) const {
    int64_t bytes = 0;
    for (const int value : values) {
      if (value != kAbsent) bytes = SaturatingAdd(bytes, facts_.values[value].size);
    }
    return bytes;
  }

  // A step that picks or overwrites a row of a large tensor touches about as much as that row.
  int64_t TouchedBytes(const Instruction& instruction) const {
    const int64_t written = BytesOf(instruction.outputs);
    const int64_t read = BytesOf(instruction.inputs);
    return 2 * std::min(written, read > written ? read - written : written);
  }

  void AddCompute(size_t index) {
    const Instruction& instruction = code_.instructions[index];
    const Inference::InstructionFacts& facts = facts_.instructions[index];
    const Storage::InstructionStorage& storage = storage_.instructions[index];
    if (!storage.runs) return;
    const bool settled =
        facts.prepared != nullptr &&
        std::ranges::all_of(instruction.output_tensors, HasFixedWidth, &Tensor::type);
    Step& step = Add(settled ? Step::Kind::kRun : Step::Kind::kPrepareAndRun, instruction);
    step.run = instruction.def->run;
    step.prepared = facts.prepared;
    step.scratch_block = storage.scratch.block;
    step.work = facts.needs.work;
    const int64_t shared = settled ? facts.needs.shared_weight_bytes : instruction.absorbed_bytes;
    step.shares_weights = instruction.def->run_together != nullptr && shared > 0;
    step.bytes = BytesOf(instruction.inputs) + BytesOf(instruction.outputs) +
                 std::max(instruction.absorbed_bytes, shared);
    step.cost = EstimateCost(step.work, step.bytes);
    if (!settled) {
      step.dynamic_index = static_cast<int>(plan_.prepared_offsets.size()) - 1;
      step.may_take = storage.may_take;
      const int64_t size =
          RoundUp(static_cast<int64_t>(instruction.def->PreparedSize(instruction.info())),
                  alignof(std::max_align_t));
      plan_.prepared_offsets.push_back(plan_.prepared_offsets.back() + size);
    }

    constexpr double kTripsGuessed = 32;
    const double times = instruction.loop_depth > 0 ? kTripsGuessed : 1;
    total_time_ +=
        times * EstimateCost(step.work, step.work > 0 ? step.bytes : TouchedBytes(instruction));
    if (step.shares_weights) shared_time_ += times * EstimateCost(0, shared);
  }

  void AddControl(size_t index) {
    const Instruction& instruction = code_.instructions[index];
    if (instruction.kind == Instruction::Kind::kBranch) {
      Add(Step::Kind::kBranch, instruction).tests_bool =
          code_.values[instruction.inputs[0]].tensor.type == DType::kBool;
    } else if (instruction.kind == Instruction::Kind::kJump) {
      Add(Step::Kind::kJump, instruction);
    } else {
      const auto& swaps = storage_.instructions[index].swaps;
      const bool passes_shapes = std::ranges::any_of(
          instruction.outputs, [&](int value) { return facts_.values[value].dynamic; });
      if (swaps.empty() && !passes_shapes) return;
      auto* kept = Allocate<std::pair<size_t, size_t>>(plan_.memory, swaps.size());
      std::ranges::uninitialized_copy(swaps, std::span(kept, swaps.size()));
      Step& step = Add(Step::Kind::kHandover, instruction);
      step.swaps = {kept, swaps.size()};
      step.passes_shapes = passes_shapes;
    }
  }

  const Code& code_;
  const Inference& facts_;
  const Storage& storage_;
  Plan& plan_;
  double total_time_ = 0;
  double shared_time_ = 0;  // Spent on reading weights that calls in lockstep would read once.
};

}  // namespace

int32_t EstimateCost(int64_t work, int64_t bytes) {
  const int64_t time = work / kWorkPerNanosecond + bytes / kBytesPerNanosecond;
  return kStepOverhead + static_cast<int32_t>(std::min<int64_t>(time, INT32_MAX / 4));
}

StatusOr<std::shared_ptr<const Plan>> Plan::Make(const Code& code,
                                                 std::span<const Shape> input_shapes) {
  auto plan = std::make_shared<Plan>();
  plan->code = &code;
  ASSIGN_OR_RETURN(const Inference facts, Infer(code, input_shapes, plan->memory));
  ASSIGN_OR_RETURN(Storage storage, AssignStorage(code, facts));
  plan->values.reserve(facts.values.size());
  for (size_t k = 0; k < facts.values.size(); ++k) {
    const int dynamic_index = facts.values[k].dynamic ? plan->dynamic_value_count++ : kAbsent;
    plan->values.push_back({facts.values[k].shape, dynamic_index, storage.addresses[k]});
  }
  for (const auto& [value, source] : storage.same_shapes) {
    plan->values[value].dynamic_index = plan->values[source].dynamic_index;
  }
  StepMaker(facts, storage, *plan).Make();
  plan->layout = std::move(storage.layout);
  plan->pieces = std::move(storage.pieces);
  plan->peak_bytes = storage.peak_bytes;
  return plan;
}

bool Plan::Fits(std::span<const Shape> shapes) const {
  return std::ranges::equal(code->inputs, shapes, [&](int input, const Shape& shape) {
    return values[input].shape == shape;
  });
}

int64_t Plan::Footprint() const {
  constexpr size_t kPerInstruction = 512;  // Its step, its prepared operator and its known outputs.
  return static_cast<int64_t>(sizeof(Plan) + values.size() * sizeof(ValuePlan) +
                              code->instructions.size() * kPerInstruction);
}

}  // namespace tflserve
