#include "runtime/kernels/rescale.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/rescale.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

void RescaleSums(const float* sums, int64_t count, std::span<const double> multipliers,
                 const Requantization& q, int16_t* out) {
  using F64 = hn::ScalableTag<double>;
  constexpr int64_t kStep = hn::MaxLanes(F64());
  const hn::Half<F32> half;
  // Counted from `low`, results are positive, so that truncating them rounds them down.
  const auto shift = hn::Set(F64(), q.zero_point - q.low + 0.5);
  const auto most = hn::Set(F64(), q.high - q.low);
  const VI32 low = hn::Set(I32(), q.low);
  const bool single = multipliers.size() == 1;
  const auto rescale = [&](auto values, int64_t channel, int64_t some) HWY_ATTR {
    const auto factors = single ? hn::Set(F64(), multipliers[0])
                                : LoadPart(F64(), multipliers.data() + channel, some);
    const auto scaled = hn::MulAdd(hn::PromoteTo(F64(), values), factors, shift);
    return hn::DemoteTo(hn::Half<I32>(), hn::Min(hn::Max(scaled, hn::Zero(F64())), most));
  };
  const int64_t row = single ? count : std::ssize(multipliers);
  for (int64_t start = 0; start < count; start += row) {
    ForEachVector(row, [&](int64_t k, auto length) HWY_ATTR {
      const VF32 values = LoadLanes(sums + start + k, length);
      const int64_t lower = std::min<int64_t>(length, kStep);
      const VI32 results =
          hn::Combine(I32(), rescale(hn::UpperHalf(half, values), k + lower, length - lower),
                      rescale(hn::LowerHalf(half, values), k, lower));
      StoreNarrowed(hn::Add(results, low), out + start + k, length);
    });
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
