#include "runtime/kernels/bilinear.h"

#include <algorithm>

#include "runtime/base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/bilinear.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

static_assert(kLanes <= kInterpolationSlack);

HWY_INLINE void Mix(const float* first, const float* second, float weight, float* out,
                    int64_t count) {
  ForEachVector(count, [&](int64_t i, auto length) HWY_ATTR {
    const VF32 from = LoadLanes(first + i, length);
    const VF32 to = LoadLanes(second + i, length);
    StoreLanes(hn::MulAdd(hn::Sub(to, from), Splat(weight), from), out + i, length);
  });
}

}  // namespace

void MixPixels(const float* row, int64_t width, int64_t channels,
               std::span<const Between> positions, float* out) {
  if (channels == 1) {
    for (const Between at : positions) {
      *out++ = row[at.first] + (row[at.second] - row[at.first]) * at.weight;
    }
    return;
  }
  // Except at the end of the row, the last vector of a pixel runs over into the next pixels.
  const int64_t padded = RoundUp(channels, kLanes);
  for (const Between at : positions) {
    const float* first = row + at.first * channels;
    const float* second = row + at.second * channels;
    if (at.second * channels + padded <= width * channels) {
      Mix(first, second, at.weight, out, padded);
    } else {
      Mix(first, second, at.weight, out, channels);
    }
    out += channels;
  }
}

void MixRuns(const float* first, const float* second, float weight, float* out, int64_t count) {
  // A store that straddles two cache lines costs twice as much, and these rows are mostly stores.
  const auto to_boundary = static_cast<int64_t>(-(reinterpret_cast<uintptr_t>(out) / 4) % kLanes);
  const int64_t head = std::min(count, to_boundary);
  Mix(first, second, weight, out, head);
  Mix(first + head, second + head, weight, out + head, count - head);
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(MixPixels);
HWY_EXPORT(MixRuns);

void InterpolatePixels(const float* row, int64_t width, int64_t channels,
                       std::span<const Between> positions, float* out) {
  HWY_DYNAMIC_DISPATCH(MixPixels)(row, width, channels, positions, out);
}

void InterpolateRuns(const float* first, const float* second, float weight, float* out,
                     int64_t count) {
  HWY_DYNAMIC_DISPATCH(MixRuns)(first, second, weight, out, count);
}

}  // namespace tflserve
#endif
