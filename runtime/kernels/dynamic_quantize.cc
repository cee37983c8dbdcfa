#include "runtime/kernels/dynamic_quantize.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/dynamic_quantize.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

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
  const double low = hn::GetLane(hn::MinOfLanes(F32(), lows));
  const double high = hn::GetLane(hn::MaxOfLanes(F32(), highs));

  DynamicScale result;
  float factor = 0;
  if (!hn::AllFalse(F32(), hn::IsNaN(poison))) {
    result.scale = NAN;
  } else if (low < high && asymmetric) {
    const double scale = (high - low) / 255;
    result = {static_cast<float>(scale), static_cast<int32_t>(std::round(-128 - low / scale))};
    factor = 1 / result.scale;
  } else if (low < high) {
    const auto largest = static_cast<float>(std::max(-low, high));
    result.scale = largest / 127;
    factor = 127 / largest;
  }

  const VF32 times = hn::Set(F32(), factor);
  const VF32 plus = hn::Set(F32(), static_cast<float>(result.zero_point));
  const VF32 least = hn::Set(F32(), asymmetric ? -128 : -127);
  ForEachVector(count, [&](int64_t at, auto length) HWY_ATTR {
    const VF32 scaled = hn::Add(hn::Mul(LoadLanes(in + at, length), times), plus);
    StoreNarrowed(RoundWithin(scaled, least, hn::Set(F32(), 127)), out + at, length);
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
