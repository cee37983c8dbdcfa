#include "runtime/kernels/dynamic_quantize.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/dynamic_quantize.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/integer_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

// Below this the factor would overflow, and the values count as zeros.
constexpr float kLeastRange = 1e-35F;

DynamicScale Quantize(const float* in, int64_t count, bool asymmetric, int8_t* out) {
  VF32 lows = hn::Zero(F32());
  VF32 highs = lows;
  VF32 poison = lows;  // x - x has bits set only where x is not finite.
  ForEachVector(count, [&](int64_t at, auto length) HWY_ATTR {
    const VF32 x = LoadLanes(in + at, length);
    lows = hn::Min(lows, x);
    highs = hn::Max(highs, x);
    poison = hn::Or(poison, hn::Sub(x, x));
  });
  const float low = hn::GetLane(hn::MinOfLanes(F32(), lows));
  const float high = hn::GetLane(hn::MaxOfLanes(F32(), highs));
  const float range = asymmetric ? high - low : std::max(-low, high);
  const float steps = asymmetric ? 255 : 127;

  DynamicScale result;
  float factor = 0;
  if (!hn::AllFalse(F32(), hn::IsNaN(poison)) || std::isinf(range)) {
    result.scale = NAN;
  } else if (range > kLeastRange) {
    factor = steps / range;
    result = {range / steps, asymmetric ? static_cast<int32_t>(0.5F - low * factor) - 128 : 0};
  }

  const Requantizer requantizer({result.zero_point, asymmetric ? -128 : -127, 127});
  ForEachVector(count, [&](int64_t at, auto length) HWY_ATTR {
    StoreNarrowed(requantizer(LoadLanes(in + at, length), hn::Set(F32(), factor)), out + at,
                  length);
  });
  return result;
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(Quantize);

DynamicScale QuantizeDynamically(const float* in, int64_t count, bool asymmetric, int8_t* out) {
  return HWY_DYNAMIC_DISPATCH(Quantize)(in, count, asymmetric, out);
}

}  // namespace tflserve
#endif
