// Folding elements into others, for the scatters and the window reductions.
#pragma once

#include "runtime/kernels/accumulate.h"
#include "runtime/ops/moving/strided_copy.h"
#include "runtime/ops/op.h"

namespace tflserve {

// The types that have an Accumulator.
inline constexpr Slot kFoldable = kInteger | kFloat | kBool;

// What a node's one subgraph does with two elements.
struct Combiner {
  static StatusOr<Combiner> Create(NodeSetup& node);

  Accumulator accumulate;
};

// Folds each element that `loops` would copy into the one that it would replace.
void AccumulateRows(const StridedCopy& loops, Accumulator accumulate, const std::byte* from,
                    std::byte* to, int64_t width);

}  // namespace tflserve
