// Folding one run of elements into another.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/graph/dtype.h"
#include "runtime/kernels/copy.h"

namespace tflserve {

// Integers wrap around. The logical folds give 0 or 1 in the element's type.
enum class Fold : uint8_t { kReplace, kAdd, kMultiply, kMinimum, kMaximum, kAll, kAny };

// For each trip of `row` in order, whose steps are in elements: *to = fold(*to, *from).
using Accumulator = void (*)(const std::byte* from, std::byte* to, CopyAxis row);

// Null unless `type` is bool, an integer of 8 bits or more, or a float of 16 bits or more.
Accumulator AccumulatorFor(Fold fold, DType type);

}  // namespace tflserve
