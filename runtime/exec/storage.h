// The second half of planning: which values share memory, and where that memory is.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/exec/inference.h"
#include "runtime/memory/arena.h"

namespace tflserve {

// A range of the arena, and the instructions between which it is in use.
struct ArenaPiece {
  int64_t offset = 0;
  int64_t size = 0;
  int first = 0;  // -1 for an input.
  int last = 0;
  int value = kAbsent;  // The first that it holds; kAbsent for an operator's scratch.
};

struct Storage {
  struct InstructionStorage {
    bool runs = true;  // False if sharing memory has done all that it would do.
    Address scratch;
    // For an instruction that is prepared when it runs: a bit for each input whose growing block
    // is dead afterwards, so that output 0 may take it over.
    uint64_t may_take = 0;
    std::vector<std::pair<size_t, size_t>> swaps;  // Of blocks, for a handover.
  };

  std::vector<Address> addresses;  // For each value.
  // Values whose shape is only known at run time, each with the one that it always equals.
  std::vector<std::pair<int, int>> same_shapes;
  std::vector<InstructionStorage> instructions;
  ArenaLayout layout;
  std::vector<ArenaPiece> pieces;
  int64_t peak_bytes = 0;  // The most in use at once: no arena for these pieces is smaller.
};

StatusOr<Storage> AssignStorage(const Code& code, const Inference& facts);

}  // namespace tflserve
