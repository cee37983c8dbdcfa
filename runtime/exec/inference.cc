#include "runtime/exec/inference.h"

#include <algorithm>

namespace tflserve {
namespace {

// Operators on known values are evaluated while planning if they are no larger than this.
constexpr int64_t kMostEvaluatedBytes = 4096;
constexpr int64_t kMostEvaluatedWork = 100'000;
// After this many rounds, all loop state is taken to change shape, which settles the matter.
constexpr int kMostRounds = 6;

class Inferrer {
 public:
  Inferrer(const Code& code, std::pmr::memory_resource& memory)
      : code_(code), memory_(memory), unsettled_(code.values.size()) {}

  StatusOr<Inference> Infer(std::span<const Shape> input_shapes) && {
    for (int round = 1; again_; ++round) {
      again_ = false;
      if (round > kMostRounds) unsettled_.assign(unsettled_.size(), true);
      Start(input_shapes);
      for (size_t k = 0; k < code_.instructions.size(); ++k) {
        const Status status = Visit(code_.instructions[k], facts_.instructions[k]);
        // Shapes that rest on a guess which has proved wrong say nothing.
        if (!status.ok() && !again_) return Within(code_.instructions[k].place, status);
      }
    }
    return std::move(facts_);
  }

 private:
  using Facts = Inference::InstructionFacts;

  void SetShape(int value, const Shape& shape) {
    facts_.values[value] = {.shape = shape,
                            .size = ByteSize(code_.values[value].tensor.type, shape.Count())};
  }

  void Start(std::span<const Shape> input_shapes) {
    facts_.values.assign(code_.values.size(), {});
    facts_.instructions.assign(code_.instructions.size(), {});
    handed_.assign(code_.values.size(), false);
    for (size_t value = 0; value < code_.values.size(); ++value) {
      const Tensor& tensor = code_.values[value].tensor;
      if (!tensor.constant()) continue;
      facts_.values[value] = {.shape = tensor.shape,
                              .known = true,
                              .data = tensor.data.data(),
                              .size = static_cast<int64_t>(tensor.data.size())};
    }
    for (size_t k = 0; k < code_.inputs.size(); ++k) SetShape(code_.inputs[k], input_shapes[k]);
  }

  Status Visit(const Instruction& instruction, Facts& facts) {
    if (instruction.kind == Instruction::Kind::kCompute) return Compute(instruction, facts);
    for (size_t k = 0; k < instruction.outputs.size(); ++k) {
      const int target = instruction.outputs[k];
      const Inference::ValueFacts& source = facts_.values[instruction.inputs[k]];
      if (!handed_[target]) {
        handed_[target] = true;
        facts_.values[target] = source;
        if (source.dynamic) unsettled_[target] = true;
      } else if (!unsettled_[target] &&
                 (source.dynamic || source.shape != facts_.values[target].shape)) {
        unsettled_[target] = true;
        again_ = true;
      }
    }
    return OkStatus();
  }

  bool MustWait(const Instruction& instruction) const {
    const auto is_dynamic = [&](int value) {
      return value != kAbsent && facts_.values[value].dynamic;
    };
    const auto feeds_unsettled = [&](int value) {
      const int target = code_.values[value].handed_to;
      return target != kAbsent && unsettled_[target];
    };
    return std::ranges::any_of(instruction.inputs, is_dynamic) ||
           std::ranges::any_of(instruction.outputs, feeds_unsettled);
  }

  Status Compute(const Instruction& instruction, Facts& facts) {
    // Outputs are dynamic until the instruction is prepared, unless the passes have proven their
    // shapes. What follows then need not wait.
    for (const int output : instruction.outputs) {
      const Tensor& tensor = code_.values[output].tensor;
      facts_.values[output].dynamic = true;
      if (tensor.proven && HasFixedWidth(tensor.type) && !instruction.def->view) {
        SetShape(output, tensor.shape);
      }
    }
    if (MustWait(instruction)) return OkStatus();

    inputs_.clear();
    for (const int input : instruction.inputs) {
      if (input == kAbsent) {
        inputs_.push_back({.shape = &kScalar, .known = true});
        continue;
      }
      const Inference::ValueFacts& value = facts_.values[input];
      inputs_.push_back({&value.shape, value.data, static_cast<size_t>(value.size), value.known});
    }
    outputs_.assign(instruction.outputs.size(), {});
    NodeShapes node(instruction.info(), inputs_, outputs_);
    void* prepared = memory_.allocate(instruction.def->PreparedSize(node));
    if (Status status = instruction.def->prepare(node, instruction.fixed.get(), prepared);
        !status.ok()) {
      return node.needs().wants_values || instruction.conditional ? OkStatus() : status;
    }

    facts = {.prepared = prepared, .needs = node.needs(), .slice_source = node.slice_source()};
    for (size_t k = 0; k < outputs_.size(); ++k) {
      SetShape(instruction.outputs[k], outputs_[k].shape);
      facts_.values[instruction.outputs[k]].slice_offset = outputs_[k].slice_offset;
    }
    NoteViews(instruction, facts);
    facts.evaluated = facts.slice_source != kAbsent ? SliceKnown(instruction, facts)
                                                    : Evaluate(instruction, facts);
    return OkStatus();
  }

  void NoteViews(const Instruction& instruction, Facts& facts) {
    if (instruction.def->view) {
      facts.slice_source = 0;
      facts_.values[instruction.outputs[0]].slice_offset = 0;
    } else if (!std::ranges::all_of(instruction.outputs, [&](int output) {
                 return facts_.values[output].slice_offset >= 0 &&
                        HasFixedWidth(code_.values[output].tensor.type);
               })) {
      facts.slice_source = kAbsent;
    }
    if (std::ranges::any_of(inputs_, [](const auto& input) { return input.part_offset >= 0; })) {
      auto* offsets = Allocate<int64_t>(memory_, inputs_.size());
      std::ranges::transform(inputs_, offsets, &NodeShapes::Input::part_offset);
      facts.part_offsets = offsets;
    }
  }

  bool SliceKnown(const Instruction& instruction, const Facts& facts) {
    const NodeShapes::Input& source = inputs_[facts.slice_source];
    if (!source.known) return false;
    for (const int output : instruction.outputs) {
      Inference::ValueFacts& value = facts_.values[output];
      value.known = true;
      value.data = source.data + (value.size > 0 ? value.slice_offset : 0);
      if (instruction.def->view) value.size = static_cast<int64_t>(source.size);
    }
    return true;
  }

  bool Evaluate(const Instruction& instruction, const Facts& facts) {
    const OpDef& def = *instruction.def;
    int64_t work = facts.needs.work;
    for (const NodeShapes::Input& input : inputs_) {
      if (def.shapes_only) break;
      if (!input.known) return false;
      work += input.shape->Count();
    }
    int64_t bytes = 0;
    for (const int output : instruction.outputs) {
      if (!HasFixedWidth(code_.values[output].tensor.type)) return false;
      bytes = SaturatingAdd(bytes, facts_.values[output].size);
    }
    if (def.impure || work > kMostEvaluatedWork ||
        bytes + facts.needs.scratch_bytes > kMostEvaluatedBytes) {
      return false;
    }

    blocks_.clear();
    for (const NodeShapes::Input& input : inputs_) {
      blocks_.push_back({const_cast<std::byte*>(input.data), input.size});
    }
    for (const int output : instruction.outputs) {
      blocks_.push_back({Allocate<std::byte>(memory_, facts_.values[output].size)});
    }
    while (addresses_.size() < blocks_.size()) addresses_.push_back({addresses_.size()});
    alignas(kAlignment) std::array<std::byte, kMostEvaluatedBytes> scratch;
    const Operands io(addresses_.data(), addresses_.data() + inputs_.size(), blocks_.data(),
                      nullptr, {scratch.data(), scratch.size()});
    // A failure happens again, and is reported, if a call gets there.
    if (Status failure; bytes > 0 && !def.run(facts.prepared, io, failure)) return false;
    for (size_t k = 0; k < instruction.outputs.size(); ++k) {
      facts_.values[instruction.outputs[k]].known = true;
      facts_.values[instruction.outputs[k]].data = blocks_[inputs_.size() + k].data;
    }
    return true;
  }

  const Code& code_;
  std::pmr::memory_resource& memory_;
  Inference facts_;
  std::vector<bool> unsettled_;  // Targets of handovers that have been given two shapes.
  std::vector<bool> handed_;
  bool again_ = true;

  // Reused from one instruction to the next.
  std::vector<NodeShapes::Input> inputs_;
  std::vector<NodeShapes::Output> outputs_;
  std::vector<Block> blocks_;
  std::vector<Address> addresses_;
};

}  // namespace

StatusOr<Inference> Infer(const Code& code, std::span<const Shape> input_shapes,
                          std::pmr::memory_resource& memory) {
  return Inferrer(code, memory).Infer(input_shapes);
}

}  // namespace tflserve
