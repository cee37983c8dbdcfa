// From lifetimes to offsets.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tflserve {

// A piece of memory that is in use from step `first` to step `last`, both included.
struct Lifetime {
  int64_t size = 0;
  int first = 0;
  int last = 0;
};

struct Layout {
  std::vector<int64_t> offsets;  // Multiples of kAlignment. 0 for a piece of size 0.
  int64_t size = 0;
  int64_t peak = 0;  // The most bytes in use at one step: no layout can be smaller.
};

// Pieces that are in use at the same step do not overlap.
Layout PlanOffsets(std::span<const Lifetime> pieces);

// For pieces whose size is not known yet: numbers from 0, of which no two in use at the same step
// are equal, and as few as can be.
std::vector<int> PlanSlots(std::span<const Lifetime> pieces);

}  // namespace tflserve
