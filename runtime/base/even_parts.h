#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/base/arithmetic.h"

namespace tflserve {

// Cuts [0, size) into at most `most` parts, which start at multiples of `grain` and are as equal as
// that allows. All three are above 0.
class EvenParts {
 public:
  EvenParts(int64_t size, int64_t grain, int64_t most)
      : size_(size),
        grain_(grain),
        grains_(CeilDiv(size, grain)),
        count_(std::min(most, grains_)) {}

  int64_t count() const { return count_; }
  // Start(count()) is the size.
  int64_t Start(int64_t part) const { return std::min(grains_ * part / count_ * grain_, size_); }

 private:
  int64_t size_;
  int64_t grain_;
  int64_t grains_;
  int64_t count_;
};

}  // namespace tflserve
