// Pooling over windows of [height, width, channels] images. Padding takes no part in a result.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime/graph/dtype.h"
#include "runtime/kernels/window.h"

namespace tflserve {

enum class PoolKind : uint8_t { kAverage, kMax, kRootMeanSquare };

struct Pooling {
  PoolKind kind = PoolKind::kAverage;
  // float32, or except for kRootMeanSquare int8, uint8 or int16. Ties round away from zero.
  DType type = DType::kFloat32;
  Window y;  // Not dilated.
  Window x;
  int64_t channels = 1;
  float low = 0;  // What stored results are clamped to: within the range of `type`.
  float high = 0;
};

// The inputs that one position of an undilated window covers. There is at least one.
struct Covered {
  Covered(const Window& window, int64_t output)
      : begin(std::max<int64_t>(output * window.stride - window.pad, 0)),
        end(std::min(output * window.stride - window.pad + window.taps, window.input)) {}
  int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

// Writes output row `row` of `image`, visiting every input of every window.
void PoolRow(const Pooling& pooling, const void* image, int64_t row, void* out);

// The same for float32 maxima, and where the first of each is: y * x.taps + x + 0.1 in its window.
void PoolRowWithPlaces(const Pooling& pooling, const float* image, int64_t row, float* out,
                       float* places);

// Writes all rows, in a time that does not depend on the size of the window.
void PoolBySliding(const Pooling& pooling, const void* image, void* out, std::byte* scratch);
int64_t SlidingScratchBytes(const Pooling& pooling);

}  // namespace tflserve
