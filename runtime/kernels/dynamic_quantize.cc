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
  VF32 poison = lows;  // NaN where a value is not finite.
  const int64_t blocks = count - count % (4 * kLanes);
  const auto note = [&](VF32 least, VF32 most, VF32 zero_if_finite) TFL_INLINED {
    lows = hn::Min(lows, least);
    highs = hn::Max(highs, most);
    poison = hn::Or(poison, zero_if_finite);
  };
  for (int64_t at = 0; at < blocks; at += 4 * kLanes) {
    const auto load = [&](int k) TFL_INLINED { return hn::LoadU(F32(), in + at + k * kLanes); };
    VF32 zeros = hn::Zero(F32());
    TFL_UNROLL for (int k = 0; k < 4; ++k) zeros = hn::MulAdd(load(k), hn::Zero(F32()), zeros);
    note(hn::Min(hn::Min(load(0), load(1)), hn::Min(load(2), load(3))),
         hn::Max(hn::Max(load(0), load(1)), hn::Max(load(2), load(3))), zeros);
  }
  ForEachVector(count - blocks, [&](int64_t at, auto length) TFL_INLINED {
    const VF32 x = LoadLanes(in + blocks + at, length);
    note(x, x, hn::Sub(x, x));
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
  const VF32 times = hn::Set(F32(), factor);
  for (int64_t at = 0; at < blocks; at += 4 * kLanes) {
    VI32 four[4];
    TFL_UNROLL for (int k = 0; k < 4; ++k) four[k] =
        requantizer(hn::LoadU(F32(), in + at + k * kLanes), times);
    hn::StoreU(LowBytes(four), hn::Repartition<uint8_t, I32>(),
               reinterpret_cast<uint8_t*>(out + at));
  }
  ForEachVector(count - blocks, [&](int64_t at, auto length) TFL_INLINED {
    StoreNarrowed(requantizer(LoadLanes(in + blocks + at, length), times), out + blocks + at,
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
