#include "runtime/kernels/normalize.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/normalize.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

// Each stage of a row waits for the one before, so short rows go through a stage in groups.
constexpr int64_t kGroupRows = 8;
constexpr int64_t kGroupFloats = 4096;

HWY_INLINE float SumOfSquares(const float* row, int64_t columns, float center) {
  return FoldRow<SumFold>(row, columns, [&](VF32 x) HWY_ATTR {
    const VF32 distance = hn::Sub(x, Splat(center));
    return hn::Mul(distance, distance);
  });
}

HWY_INLINE void Rescale(const float* in, float* out, int64_t columns, float center, float factor,
                        const float* gain, const float* bias) {
  ForEachVector(columns, [&](int64_t i, auto length) HWY_ATTR {
    VF32 x = hn::Mul(hn::Sub(LoadLanes(in + i, length), Splat(center)), Splat(factor));
    if (gain != nullptr) x = hn::Mul(x, LoadLanes(gain + i, length));
    if (bias != nullptr) x = hn::Add(x, LoadLanes(bias + i, length));
    StoreLanes(x, out + i, length);
  });
}

void NormalizeGroup(const LayerNorm& norm, const float* in, float* out, int64_t rows,
                    int64_t columns) {
  const auto count = static_cast<float>(columns);
  float means[kGroupRows] = {};
  HWY_ALIGN float factors[std::max(kGroupRows, kLanes)] = {};
  for (int64_t r = 0; r < rows && norm.centered; ++r) {
    means[r] =
        FoldRow<SumFold>(in + r * columns, columns, [](VF32 x) HWY_ATTR { return x; }) / count;
  }
  for (int64_t r = 0; r < rows; ++r) factors[r] = SumOfSquares(in + r * columns, columns, means[r]);
  for (int64_t r = 0; r < rows; r += kLanes) {
    const VF32 variance = hn::Div(hn::Load(F32(), factors + r), Splat(count));
    const VF32 deviation = hn::Sqrt(hn::Add(variance, Splat(norm.epsilon)));
    hn::Store(hn::Div(Splat(1), deviation), F32(), factors + r);
  }
  for (int64_t r = 0; r < rows; ++r) {
    Rescale(in + r * columns, out + r * columns, columns, norm.keeps_mean ? 0 : means[r],
            factors[r], norm.gain, norm.bias);
  }
}

}  // namespace

void NormalizeLayerRows(const LayerNorm& norm, const float* in, float* out, int64_t rows,
                        int64_t columns) {
  const int64_t group = std::clamp<int64_t>(kGroupFloats / columns, 1, kGroupRows);
  for (int64_t r = 0; r < rows; r += group) {
    NormalizeGroup(norm, in + r * columns, out + r * columns, std::min(group, rows - r), columns);
  }
}

void NormalizeLengthRows(const float* in, float* out, int64_t rows, int64_t columns,
                         float least_length) {
  for (int64_t r = 0; r < rows; ++r, in += columns, out += columns) {
    const float length = std::max(std::sqrt(SumOfSquares(in, columns, 0)), least_length);
    Rescale(in, out, columns, 0, 1 / length, nullptr, nullptr);
  }
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(NormalizeLayerRows);
HWY_EXPORT(NormalizeLengthRows);

void NormalizeLayers(const LayerNorm& norm, const float* in, float* out, int64_t rows,
                     int64_t columns) {
  if (columns > 0) HWY_DYNAMIC_DISPATCH(NormalizeLayerRows)(norm, in, out, rows, columns);
}

void NormalizeLengths(const float* in, float* out, int64_t rows, int64_t columns,
                      float least_length) {
  HWY_DYNAMIC_DISPATCH(NormalizeLengthRows)(in, out, rows, columns, least_length);
}

}  // namespace tflserve
#endif
