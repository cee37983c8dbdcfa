#include "runtime/kernels/dynamic_quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/dynamic_quantize.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/integer_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

// Below this the factor would overflow, and the values count as zeros.
constexpr float kLeastRange = 1e-35F;
// Each stage of a row waits for the one before, so short rows go through a stage in groups.
constexpr int64_t kGroupRows = 8;
constexpr int64_t kLongestGrouped = 1024;
constexpr int64_t kBlock = 4 * kLanes;

struct Extremes {
  float low;   // At most 0.
  float high;  // At least 0.
};

// Compared as signed integers the largest positive float wins, and as unsigned ones the largest
// negative. Unlike with a comparison of floats, no NaN is lost.
HWY_INLINE Extremes ExtremesOf(const float* in, int64_t count) {
  const hn::RebindToUnsigned<I32> du;
  VI32 highs[2] = {hn::Zero(I32()), hn::Zero(I32())};
  hn::Vec<decltype(du)> lows[2] = {hn::Set(du, 0x80000000), hn::Set(du, 0x80000000)};
  const auto note = [&](int k, VF32 x) TFL_INLINED {
    highs[k] = hn::Max(highs[k], hn::BitCast(I32(), x));
    lows[k] = hn::Max(lows[k], hn::BitCast(du, x));
  };
  const int64_t blocks = count - count % kBlock;
  for (int64_t at = 0; at < blocks; at += kBlock) {
    TFL_UNROLL for (int k = 0; k < 4; ++k) note(k % 2, hn::LoadU(F32(), in + at + k * kLanes));
  }
  ForEachVector(count - blocks, [&](int64_t at, auto length)
                                    TFL_INLINED { note(0, LoadLanes(in + blocks + at, length)); });
  return {std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(du, hn::Max(lows[0], lows[1])))),
          std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(I32(), hn::Max(highs[0], highs[1]))))};
}

// Sets the row's scale and zero point, and returns what its values are multiplied by.
HWY_INLINE float ChooseScale(const Extremes& extremes, bool asymmetric, MatmulRow& row) {
  const auto [low, high] = extremes;
  const float range = asymmetric ? high - low : std::max(-low, high);
  const float steps = asymmetric ? 255 : 127;
  row.zero_point = 0;
  if (!std::isfinite(range) || !std::isfinite(high + low)) {
    row.scale = NAN;
    return 0;
  }
  if (range <= kLeastRange) {
    row.scale = 1;
    return 0;
  }
  const float factor = steps / range;
  row.scale = range / steps;
  if (asymmetric) row.zero_point = static_cast<int32_t>(0.5F - low * factor) - 128;
  return factor;
}

HWY_INLINE void Round(const float* in, int64_t count, float factor, const Requantizer& requantizer,
                      int8_t* out) {
  const VF32 times = hn::Set(F32(), factor);
  const int64_t blocks = count - count % kBlock;
  for (int64_t at = 0; at < blocks; at += kBlock) {
    VI32 four[4];
    TFL_UNROLL for (int k = 0; k < 4; ++k) {
      four[k] = requantizer(hn::LoadU(F32(), in + at + k * kLanes), times);
    }
    hn::StoreU(LowBytes(four), hn::Repartition<uint8_t, I32>(),
               reinterpret_cast<uint8_t*>(out + at));
  }
  ForEachVector(count - blocks, [&](int64_t at, auto length) TFL_INLINED {
    StoreNarrowed(requantizer(LoadLanes(in + blocks + at, length), times), out + blocks + at,
                  length);
  });
}

}  // namespace

void Quantize(std::span<MatmulRow> rows, int64_t count, bool asymmetric, int8_t* out,
              int64_t out_step) {
  const size_t most = count <= kLongestGrouped ? kGroupRows : 1;
  while (!rows.empty()) {
    const size_t group = std::min(most, rows.size());
    const auto values = [&](size_t r) { return static_cast<const float*>(rows[r].in); };
    Extremes extremes[kGroupRows];
    float factors[kGroupRows];
    for (size_t r = 0; r < group; ++r) extremes[r] = ExtremesOf(values(r), count);
    for (size_t r = 0; r < group; ++r) factors[r] = ChooseScale(extremes[r], asymmetric, rows[r]);
    for (size_t r = 0; r < group; ++r, out += out_step) {
      const Requantizer requantizer({rows[r].zero_point, asymmetric ? -128 : -127, 127});
      Round(values(r), count, factors[r], requantizer, out);
      rows[r].in = out;
    }
    rows = rows.subspan(group);
  }
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(Quantize);

void QuantizeRows(std::span<MatmulRow> rows, int64_t count, bool asymmetric, std::byte* out,
                  int64_t out_step) {
  HWY_DYNAMIC_DISPATCH(Quantize)(rows, count, asymmetric, reinterpret_cast<int8_t*>(out), out_step);
}

}  // namespace tflserve
#endif
