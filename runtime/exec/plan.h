// A Code prepared for one set of input shapes.
#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <utility>
#include <vector>

#include "runtime/exec/code.h"
#include "runtime/exec/storage.h"

namespace tflserve {

// An instruction that has something left to do at run time.
struct Step {
  enum class Kind : uint8_t {
    kRun,
    kPrepareAndRun,  // Its shapes, or the sizes of its strings, are only known at run time.
    kBranch,
    kJump,
    kHandover,
    kEnd,
  };

  Kind kind = Kind::kEnd;
  bool shares_weights = false;  // Calls in lockstep wait here for each other.
  bool tests_bool = false;      // For kBranch: its input is a bool, and not an int32.
  int32_t cost = 1;             // A rough time in nanoseconds.
  decltype(OpDef::run) run = nullptr;
  const void* prepared = nullptr;
  const Address* inputs = nullptr;
  const Address* outputs = nullptr;
  size_t scratch_block = 0;
  const Step* target = nullptr;
  const Instruction* instruction = nullptr;

  int64_t work = 0;   // See NodeShapes::SetWork.
  int64_t bytes = 0;  // Read and written, weights included.

  // For kPrepareAndRun: its place among those steps, and see InstructionStorage::may_take.
  int dynamic_index = 0;
  uint64_t may_take = 0;
  // For kHandover.
  std::span<const std::pair<size_t, size_t>> swaps;
  bool passes_shapes = false;
};

// A rough time in nanoseconds for so much arithmetic and so many bytes.
int32_t EstimateCost(int64_t work, int64_t bytes);

// Immutable, and shared by the instances that run it. The Code must outlive it.
struct Plan {
  struct ValuePlan {
    Shape shape;                  // Unless it has a `dynamic_index`.
    int dynamic_index = kAbsent;  // Its place among the shapes that an instance keeps.
    Address address;
  };

  static StatusOr<std::shared_ptr<const Plan>> Make(const Code& code,
                                                    std::span<const Shape> input_shapes);

  // Whether it was made for these input shapes.
  bool Fits(std::span<const Shape> shapes) const;
  // About how much memory the plan itself takes.
  int64_t Footprint() const;

  const Code* code = nullptr;
  std::vector<Step> steps;  // The last is a kEnd.
  std::vector<ValuePlan> values;
  ArenaLayout layout;
  std::vector<ArenaPiece> pieces;
  int64_t peak_bytes = 0;  // A lower bound of layout.size.
  int dynamic_value_count = 0;
  // Where each kPrepareAndRun step keeps its operator in an instance, and then the total.
  std::vector<size_t> prepared_offsets = {0};
  int lockstep_width = 1;
  const Step* heaviest = nullptr;  // The step with the most work.

  std::pmr::monotonic_buffer_resource memory;  // What the steps point to.
};

}  // namespace tflserve
