#include "runtime/exec/emitter.h"

#include "runtime/ops/table.h"

namespace tflserve {

using Kind = Instruction::Kind;

int Emitter::AddValue(Tensor tensor) {
  depths_.push_back(static_cast<int>(loops_.size()));
  code_.values.push_back({.tensor = std::move(tensor)});
  return static_cast<int>(code_.values.size()) - 1;
}

int Emitter::AddValueLike(int value) {
  const Tensor& model = tensor(value);
  Tensor like{.name = model.name, .type = model.type, .ranked = false};
  if (model.quantization.block_scales == nullptr) like.quantization = model.quantization;
  return AddValue(std::move(like));
}

void Emitter::Use(int value) {
  if (value == kAbsent) return;
  code_.values[value].last_use = position();
  if (depths_[value] < std::ssize(loops_)) loops_[depths_[value]].captured.push_back(value);
}

Instruction& Emitter::Append(Instruction instruction) {
  instruction.region = region_;
  instruction.loop_depth = static_cast<int>(loops_.size());
  instruction.conditional = conditional_depth_ > 0;
  // Leaving reads values as they were at the loop's Branch. The body may overwrite them.
  if (instruction.kind != Kind::kLeave) {
    for (const int input : instruction.inputs) Use(input);
  }
  return code_.instructions.emplace_back(std::move(instruction));
}

Instruction& Emitter::Compute(const OpDef& def, std::shared_ptr<const Node> node,
                              std::vector<int> inputs, std::vector<int> outputs,
                              std::string place) {
  Instruction instruction{.inputs = std::move(inputs),
                          .outputs = std::move(outputs),
                          .def = &def,
                          .node = std::move(node),
                          .place = std::move(place)};
  for (const int input : instruction.inputs) {
    instruction.input_tensors.push_back(input == kAbsent ? nullptr : &tensor(input));
  }
  for (const int output : instruction.outputs) {
    instruction.output_tensors.push_back(&tensor(output));
  }
  return Append(std::move(instruction));
}

int Emitter::Internal(std::string_view op, int value, const std::string& place) {
  const auto node =
      std::make_shared<const Node>(Node{.op = std::string(op), .origin = Origin::kFused});
  return Compute(*FindOp(*node), node, {value}, {AddValueLike(value)}, place).outputs[0];
}

int Emitter::Move(int value, const std::string& place) { return Internal("MOVE", value, place); }

void Emitter::Handover(std::span<const int> sources, std::span<const int> targets,
                       const std::string& place) {
  Instruction handover{.kind = Kind::kHandover, .outputs = {targets.begin(), targets.end()}};
  for (size_t k = 0; k < sources.size(); ++k) {
    handover.inputs.push_back(Move(sources[k], place));
    code_.values[handover.inputs.back()].handed_to = targets[k];
  }
  Append(std::move(handover));
}

int Emitter::Branch(int condition, int32_t match, const std::string& place,
                    std::span<const int> live) {
  const int checked = Internal("CONDITION", condition, place);
  for (const int value : live) Use(value);
  Append({.kind = Kind::kBranch, .inputs = {checked}, .match = match});
  ++region_;
  return position() - 1;
}

int Emitter::Jump() {
  Append({.kind = Kind::kJump});
  ++region_;
  return position() - 1;
}

void Emitter::Land(int jump) {
  code_.instructions[jump].target = position();
  ++region_;
}

void Emitter::BeginLoop(std::span<const int> state) {
  loops_.push_back({.head = position()});
  ++region_;
  for (const int value : state) depths_[value] = static_cast<int>(loops_.size());
}

std::vector<int> Emitter::EndLoop(int exit, std::span<const int> live) {
  const int back = Jump();
  code_.instructions[back].target = loops_.back().head;
  for (const int value : loops_.back().captured) code_.values[value].last_use = back;
  loops_.pop_back();
  Land(exit);

  Instruction leave{.kind = Kind::kLeave, .inputs = {live.begin(), live.end()}};
  for (const int value : live) leave.outputs.push_back(AddValueLike(value));
  return Append(std::move(leave)).outputs;
}

}  // namespace tflserve
