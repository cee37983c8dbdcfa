#include "runtime/kernels/rescale.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/rescale.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

void RescaleSums(const float* sums, int64_t count, std::span<const double> multipliers,
                 const Requantization& q, int16_t* out) {
  using F64 = hn::ScalableTag<double>;
  constexpr int64_t kStep = hn::MaxLanes(F64());
  const hn::Rebind<int32_t, F64> d32;
  const hn::Rebind<int16_t, F64> d16;
  // Counted from `low`, results are positive, so that truncating them rounds them down.
  const auto shift = hn::Set(F64(), q.zero_point - q.low + 0.5);
  const auto most = hn::Set(F64(), q.high - q.low);
  const auto low = hn::Set(d32, q.low);
  const bool single = multipliers.size() == 1;
  const int64_t row = single ? count : std::ssize(multipliers);
  for (int64_t start = 0; start < count; start += row) {
    for (int64_t k = 0; k < row; k += kStep) {
      const int64_t some = std::min(kStep, row - k);
      const auto factors =
          single ? hn::Set(F64(), multipliers[0]) : LoadPart(F64(), &multipliers[k], some);
      const auto values =
          hn::PromoteTo(F64(), LoadPart(hn::Rebind<float, F64>(), sums + start + k, some));
      const auto within =
          hn::Min(hn::Max(hn::Add(hn::Mul(values, factors), shift), hn::Zero(F64())), most);
      StorePart(hn::DemoteTo(d16, hn::Add(hn::DemoteTo(d32, within), low)), d16, out + start + k,
                some);
    }
  }
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(RescaleSums);

void RescaleToInt16(const float* sums, int64_t count, std::span<const double> multipliers,
                    const Requantization& requantization, int16_t* out) {
  HWY_DYNAMIC_DISPATCH(RescaleSums)(sums, count, multipliers, requantization, out);
}

}  // namespace tflserve
#endif
