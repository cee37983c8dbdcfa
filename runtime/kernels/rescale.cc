#include "runtime/kernels/rescale.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/rescale.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/integer_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

void RescaleSums(const float* sums, int64_t count, std::span<const float> multipliers,
                 const Requantization& q, int16_t* out) {
  const Requantizer requantizer(q);
  const bool single = multipliers.size() == 1;
  const int64_t row = single ? count : std::ssize(multipliers);
  for (int64_t start = 0; start < count; start += row) {
    ForEachVector(row, [&](int64_t k, auto length) HWY_ATTR {
      const VF32 values = LoadLanes(sums + start + k, length);
      const VF32 factors =
          single ? Splat(multipliers[0]) : LoadLanes(multipliers.data() + k, length);
      StoreNarrowed(requantizer.WithTiesUp(values, factors), out + start + k, length);
    });
  }
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(RescaleSums);

void RescaleToInt16(const float* sums, int64_t count, std::span<const float> multipliers,
                    const Requantization& requantization, int16_t* out) {
  HWY_DYNAMIC_DISPATCH(RescaleSums)(sums, count, multipliers, requantization, out);
}

}  // namespace tflserve
#endif
