// One signature as a flat list of instructions. Subgraphs are inlined at each call site, control
// flow is jumps, and variables are extra inputs and outputs. So a running call is just a position.
//
//   WHILE                                    IF
//         e = MOVE initial                         Branch condition, else
//         Handover state <- e                      ...then branch...
//   head: ...condition...                          t = MOVE its result
//         Branch condition, exit                   Handover result <- t
//         ...body...                               Jump end
//         n = MOVE next state                else: ...else branch...
//         Handover state <- n                      e = MOVE its result
//         Jump head                                Handover result <- e
//   exit: Leave result <- state              end:
//
// MOVE gives a value memory of its own. It costs nothing when its input dies there, which is nearly
// always. A Handover then only exchanges pointers, all at once.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "runtime/ops/op.h"

namespace tflserve {

struct Value {
  // A constant that operators have absorbed keeps its shape, and data of length 0.
  Tensor tensor;
  // The last instruction that needs it. For a value that a loop reads from outside, the loop's end.
  int last_use = -1;
  // For the result of a MOVE, the value that it is handed over to.
  int handed_to = kAbsent;
};

struct Instruction {
  enum class Kind : uint8_t {
    kCompute,
    kBranch,    // Goes on if inputs[0] equals `match`, and to `target` otherwise.
    kJump,      // To `target`.
    kHandover,  // Each output takes over the memory and the shape of its input.
    kLeave,     // Each output is its input, as it was when the loop's condition failed.
  };

  Kind kind = Kind::kCompute;
  std::vector<int> inputs{};  // Indices of values, or kAbsent.
  std::vector<int> outputs{};
  int target = 0;
  int32_t match = 0;

  int region = 0;            // Equal for instructions with no jump or target between them.
  int loop_depth = 0;        // How many loops it is in.
  bool conditional = false;  // Whether a call may never reach it.

  // For kCompute.
  const OpDef* def = nullptr;
  std::shared_ptr<const Node> node{};
  std::shared_ptr<const void> fixed{};
  std::vector<const Tensor*> input_tensors{};
  std::vector<const Tensor*> output_tensors{};
  int64_t absorbed_bytes = 0;
  std::string place{};  // `node 12 (GATHER "embed/lookup")`

  NodeInfo info() const { return {*node, input_tensors, output_tensors}; }
};

struct Code {
  std::deque<Value> values;
  std::vector<Instruction> instructions;
  // The signature's own, followed by one for each variable of the State.
  std::vector<int> inputs;
  std::vector<int> outputs;
};

}  // namespace tflserve
