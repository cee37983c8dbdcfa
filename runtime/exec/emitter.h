#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/exec/code.h"

namespace tflserve {

// Appends instructions to a Code, keeping track of how long each value is needed.
class Emitter {
 public:
  explicit Emitter(Code& code) : code_(code) {}

  int AddValue(Tensor tensor);
  // A value that will be computed, of the same type and quantization as `value`.
  int AddValueLike(int value);
  const Tensor& tensor(int value) const { return code_.values[value].tensor; }
  // Keeps `value` alive up to the next instruction.
  void Use(int value);

  Instruction& Compute(const OpDef& def, std::shared_ptr<const Node> node, std::vector<int> inputs,
                       std::vector<int> outputs, std::string place);
  // The value in memory of its own, which may be overwritten.
  int Move(int value, const std::string& place);
  // Gives all `sources` to `targets` at once.
  void Handover(std::span<const int> sources, std::span<const int> targets,
                const std::string& place);

  // Both return a jump whose target is set by Land. `live` must be intact when the branch is taken.
  int Branch(int condition, int32_t match, const std::string& place,
             std::span<const int> live = {});
  int Jump();
  void Land(int jump);

  // `state` are the targets of the handovers that enter and continue the loop.
  void BeginLoop(std::span<const int> state);
  // `exit` is the Branch that ends the loop, and `live` the values that outlast it. Returns what
  // those are called afterwards.
  std::vector<int> EndLoop(int exit, std::span<const int> live);

  // Brackets code that a call may skip.
  void BeginConditional() { ++conditional_depth_; }
  void EndConditional() { --conditional_depth_; }

 private:
  struct Loop {
    int head = 0;
    std::vector<int> captured;  // Made outside it, and needed on every trip.
  };

  int position() const { return static_cast<int>(code_.instructions.size()); }
  Instruction& Append(Instruction instruction);
  int Internal(std::string_view op, int value, const std::string& place);

  Code& code_;
  std::vector<int> depths_;  // For each value, how many loops it was made in.
  std::vector<Loop> loops_;
  int region_ = 0;
  int conditional_depth_ = 0;
};

}  // namespace tflserve
