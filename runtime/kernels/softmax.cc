#include "runtime/kernels/softmax.h"

#include <algorithm>

#include "runtime/base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/softmax.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

// Each stage of a row waits for the one before, so rows go through a stage in groups, which gives
// the CPU independent work to overlap.
constexpr int64_t kGroupRows = 16;
constexpr int64_t kGroupFloats = 4096;
// Rows up to this long are taken one to a lane.
constexpr int64_t kShortRow = kLanes / 2;
// A longer sum is made in parts, to keep its rounding error small.
constexpr int64_t kLongestSum = 4096;

HWY_INLINE float MaxOfRow(const float* row, int64_t columns) {
  return FoldRow<MaxFold>(row, columns, [](VF32 x) HWY_ATTR { return x; });
}

// The sum of exp(scale * (x - max)). The terms are stored if kStore.
template <bool kStore>
HWY_INLINE float SumOfExps(const float* in, float* out, int64_t columns, float max, float scale) {
  VF32 total = Splat(0);
  for (int64_t first = 0; first < columns; first += kLongestSum) {
    VF32 sum = Splat(0);
    ForEachVector(std::min(kLongestSum, columns - first), [&](int64_t i, auto length) HWY_ATTR {
      const VF32 shifted = hn::Sub(LoadLanes(in + first + i, length), Splat(max));
      const VF32 term = ExpFlushed(hn::Mul(shifted, Splat(scale)));
      if constexpr (kStore) StoreLanes(term, out + first + i, length);
      sum = hn::Add(sum, FillBeyond(term, length, Splat(0)));
    });
    total = hn::Add(total, sum);
  }
  return SumOf(total);
}

// The terms of each row are kept at a multiple of `stride` in `terms`, which may be `out`.
HWY_INLINE void SoftmaxOfGroup(const float* in, float* out, int64_t rows, int64_t columns,
                               float scale, float* terms, int64_t stride) {
  float maxima[kGroupRows];
  float factors[kGroupRows];
  for (int64_t r = 0; r < rows; ++r) maxima[r] = MaxOfRow(in + r * columns, columns);
  for (int64_t r = 0; r < rows; ++r) {
    factors[r] =
        1 / SumOfExps<true>(in + r * columns, terms + r * stride, columns, maxima[r], scale);
  }
  for (int64_t r = 0; r < rows; ++r) {
    const VF32 factor = Splat(factors[r]);
    ForEachVector(columns, [&](int64_t i, auto length) HWY_ATTR {
      const VF32 term = LoadLanes(terms + r * stride + i, length);
      StoreLanes(hn::Mul(term, factor), out + r * columns + i, length);
    });
  }
}

// `lanes` holds a row in each lane: column c starts at c * stride.
HWY_INLINE void SoftmaxDownLanes(float* lanes, int64_t stride, int64_t columns, float scale) {
  const F32 d;
  float* const end = lanes + columns * stride;
  VF32 max = hn::Load(d, lanes);
  for (float* at = lanes + stride; at != end; at += stride) max = hn::Max(max, hn::Load(d, at));
  VF32 sum = Splat(0);
  for (float* at = lanes; at != end; at += stride) {
    const VF32 term = ExpFlushed(hn::Mul(hn::Sub(hn::Load(d, at), max), Splat(scale)));
    hn::Store(term, d, at);
    sum = hn::Add(sum, term);
  }
  const VF32 factor = hn::Div(Splat(1), sum);
  for (float* at = lanes; at != end; at += stride) {
    hn::Store(hn::Mul(hn::Load(d, at), factor), d, at);
  }
}

void SoftmaxOfShortRows(const float* in, float* out, int64_t rows, int64_t columns, float scale) {
  constexpr int64_t kTileRows = 8 * kLanes;
  HWY_ALIGN float tile[kShortRow * kTileRows];
  for (int64_t first = 0; first < rows; first += kTileRows) {
    const int64_t count = std::min(kTileRows, rows - first);
    for (int64_t c = 0; c < columns; ++c) {
      float* column = tile + c * kTileRows;
      hn::Store(Splat(0), F32(), column + (count - 1) / kLanes * kLanes);
      for (int64_t r = 0; r < count; ++r) column[r] = in[(first + r) * columns + c];
    }
    for (int64_t r = 0; r < count; r += kLanes) {
      SoftmaxDownLanes(tile + r, kTileRows, columns, scale);
    }
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = 0; r < count; ++r) out[(first + r) * columns + c] = tile[c * kTileRows + r];
    }
  }
}

}  // namespace

void SoftmaxOfRows(const float* in, float* out, int64_t rows, int64_t columns, float scale) {
  if (columns <= kShortRow) return SoftmaxOfShortRows(in, out, rows, columns, scale);
  // A load has to wait for a partial store next to it, so short rows get vectors of their own.
  HWY_ALIGN float terms[kGroupFloats];
  const int64_t stride = RoundUp(columns, kLanes);
  const bool grouped = stride * kGroupRows <= kGroupFloats;
  const int64_t group = grouped ? kGroupRows : 1;
  for (int64_t r = 0; r < rows; r += group) {
    SoftmaxOfGroup(in + r * columns, out + r * columns, std::min(group, rows - r), columns, scale,
                   grouped ? terms : out + r * columns, stride);
  }
}

void LogSoftmaxOfRows(const float* in, float* out, int64_t rows, int64_t columns) {
  for (int64_t r = 0; r < rows; ++r, in += columns, out += columns) {
    const float max = MaxOfRow(in, columns);
    const VF32 log_sum = Log(Splat(SumOfExps<false>(in, nullptr, columns, max, 1)));
    ForEachVector(columns, [&](int64_t i, auto length) HWY_ATTR {
      StoreLanes(hn::Sub(hn::Sub(LoadLanes(in + i, length), Splat(max)), log_sum), out + i, length);
    });
  }
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(SoftmaxOfRows);
HWY_EXPORT(LogSoftmaxOfRows);

void Softmax(const float* in, float* out, int64_t rows, int64_t columns, float scale) {
  if (columns > 0) HWY_DYNAMIC_DISPATCH(SoftmaxOfRows)(in, out, rows, columns, scale);
}

void LogSoftmax(const float* in, float* out, int64_t rows, int64_t columns) {
  if (columns > 0) HWY_DYNAMIC_DISPATCH(LogSoftmaxOfRows)(in, out, rows, columns);
}

}  // namespace tflserve
#endif
