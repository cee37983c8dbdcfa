// The first half of planning: what follows from the input shapes alone.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>

#include "runtime/exec/code.h"

namespace tflserve {

struct Inference {
  struct ValueFacts {
    Shape shape;
    bool dynamic = false;  // Its shape is only known at run time.
    // Constants, and the results of arithmetic on constants and shapes, are known already.
    bool known = false;
    const std::byte* data = nullptr;
    int64_t size = 0;           // In bytes. For strings and variants, only if known.
    int64_t slice_offset = -1;  // See NodeShapes::OutputIsSlice.
  };
  struct InstructionFacts {
    const void* prepared = nullptr;  // Null if it must be prepared when it runs.
    bool evaluated = false;          // Its outputs are known, so it need not run.
    NodeShapes::Needs needs;
    int slice_source = kAbsent;
    const int64_t* part_offsets = nullptr;  // For each input, if any is a part of the output.
  };

  std::vector<ValueFacts> values;
  std::vector<InstructionFacts> instructions;
};

// Room in a plan's memory, aligned for any type of element. Never null.
template <typename T>
T* Allocate(std::pmr::memory_resource& memory, size_t count) {
  return static_cast<T*>(memory.allocate(std::max<size_t>(count, 1) * sizeof(T)));
}

// Prepares every instruction that it can. Prepared operators and known values go in `memory`.
//
// Loop state is taken to keep its shape until that proves wrong. An error in code that a call may
// skip is left for the call that gets there.
StatusOr<Inference> Infer(const Code& code, std::span<const Shape> input_shapes,
                          std::pmr::memory_resource& memory);

}  // namespace tflserve
