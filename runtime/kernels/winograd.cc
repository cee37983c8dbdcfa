// The interpolation points are 0, 1, -1 and infinity for tiles of 2, and 2 and -2 too for tiles
// of 4.
#include "runtime/kernels/winograd.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/winograd.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/integer_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

HWY_INLINE VF32 Times(float factor, VF32 x, VF32 plus) {
  return hn::MulAdd(hn::Set(F32(), factor), x, plus);
}

HWY_INLINE void Spread(const VF32 (&d)[4], VF32 (&t)[4]) {
  t[0] = hn::Sub(d[0], d[2]);
  t[1] = hn::Add(d[1], d[2]);
  t[2] = hn::Sub(d[2], d[1]);
  t[3] = hn::Sub(d[1], d[3]);
}

HWY_INLINE void Spread(const VF32 (&d)[6], VF32 (&t)[6]) {
  const VF32 even = Times(-4, d[2], d[4]);
  const VF32 odd = Times(-4, d[1], d[3]);
  const VF32 even_step = hn::Sub(d[4], d[2]);
  const VF32 odd_step = hn::Sub(d[3], d[1]);
  t[0] = Times(4, hn::Sub(d[0], d[2]), even_step);
  t[1] = hn::Add(even, odd);
  t[2] = hn::Sub(even, odd);
  t[3] = Times(2, odd_step, even_step);
  t[4] = Times(-2, odd_step, even_step);
  t[5] = Times(-4, odd_step, hn::Sub(d[5], d[3]));
}

HWY_INLINE void Gather(const VF32 (&m)[4], VF32 (&y)[2]) {
  y[0] = hn::Add(hn::Add(m[0], m[1]), m[2]);
  y[1] = hn::Sub(hn::Sub(m[1], m[2]), m[3]);
}

HWY_INLINE void Gather(const VF32 (&m)[6], VF32 (&y)[4]) {
  const VF32 near_sum = hn::Add(m[1], m[2]);
  const VF32 near_difference = hn::Sub(m[1], m[2]);
  const VF32 far_sum = hn::Add(m[3], m[4]);
  const VF32 far_difference = hn::Sub(m[3], m[4]);
  y[0] = hn::Add(hn::Add(m[0], near_sum), far_sum);
  y[1] = Times(2, far_difference, near_difference);
  y[2] = Times(4, far_sum, near_sum);
  y[3] = Times(8, far_difference, hn::Add(near_difference, m[5]));
}

template <int kSide>
void TransformInput(const float* const* pixels, int64_t channels, float* planes,
                    int64_t plane_step) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = std::min(kLanes, channels - channel);
    VF32 across[kSide][kSide];
    for (int y = 0; y < kSide; ++y) {
      VF32 row[kSide];
      TFL_UNROLL for (int x = 0; x < kSide; ++x) {
        row[x] = LoadPart(F32(), pixels[y * kSide + x] + channel, count);
      }
      Spread(row, across[y]);
    }
    for (int x = 0; x < kSide; ++x) {
      VF32 column[kSide];
      VF32 down[kSide];
      TFL_UNROLL for (int y = 0; y < kSide; ++y) column[y] = across[y][x];
      Spread(column, down);
      TFL_UNROLL for (int y = 0; y < kSide; ++y) {
        hn::StoreU(down[y], F32(), planes + (y * kSide + x) * plane_step + channel);
      }
    }
  }
}

template <int kSize>
void TransformOutput(const float* planes, int64_t plane_step, const WinogradResult& given) {
  constexpr int kSide = kSize + 2;
  const WinogradResult result = given;  // A copy, which the stores cannot alias.
  const VF32 low = hn::Set(F32(), result.low);
  const VF32 high = hn::Set(F32(), result.high);
  for (int64_t channel = 0; channel < result.channels; channel += kLanes) {
    const int64_t count = std::min(kLanes, result.channels - channel);
    VF32 down[kSide][kSize];
    for (int x = 0; x < kSide; ++x) {
      VF32 column[kSide];
      TFL_UNROLL for (int y = 0; y < kSide; ++y) {
        column[y] = hn::LoadU(F32(), planes + (y * kSide + x) * plane_step + channel);
      }
      Gather(column, down[x]);
    }
    const VF32 bias =
        result.bias == nullptr ? hn::Zero(F32()) : LoadPart(F32(), result.bias + channel, count);
    for (int y = 0; y < kSize; ++y) {
      VF32 row[kSide];
      VF32 across[kSize];
      TFL_UNROLL for (int x = 0; x < kSide; ++x) row[x] = down[x][y];
      Gather(row, across);
      TFL_UNROLL for (int x = 0; x < kSize; ++x) {
        VF32 value = hn::Add(across[x], bias);
        if (result.addends != nullptr) {
          value = hn::Add(value, LoadPart(F32(), result.addends[y * kSize + x] + channel, count));
        }
        StorePart(ClampKeepingNan(value, low, high), F32(), result.pixels[y * kSize + x] + channel,
                  count);
      }
    }
  }
}

}  // namespace

void Input(int size, const float* const* pixels, int64_t channels, float* planes,
           int64_t plane_step) {
  (size == 2 ? TransformInput<4> : TransformInput<6>)(pixels, channels, planes, plane_step);
}

void Output(int size, const float* planes, int64_t plane_step, const WinogradResult& result) {
  (size == 2 ? TransformOutput<2> : TransformOutput<4>)(planes, plane_step, result);
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(Input);
HWY_EXPORT(Output);

void WinogradInput(int size, const float* const* pixels, int64_t channels, float* planes,
                   int64_t plane_step) {
  HWY_DYNAMIC_DISPATCH(Input)(size, pixels, channels, planes, plane_step);
}

void WinogradOutput(int size, const float* planes, int64_t plane_step,
                    const WinogradResult& result) {
  HWY_DYNAMIC_DISPATCH(Output)(size, planes, plane_step, result);
}

void WinogradFilter(int size, const float* filter, int64_t channels, float* planes,
                    int64_t plane_step) {
  using Point = std::array<double, 3>;
  static constexpr std::array<Point, 4> kFor2 = {
      {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
  static constexpr std::array<Point, 6> kFor4 = {{{1. / 4, 0, 0},
                                                  {-1. / 6, -1. / 6, -1. / 6},
                                                  {-1. / 6, 1. / 6, -1. / 6},
                                                  {1. / 24, 1. / 12, 1. / 6},
                                                  {1. / 24, -1. / 12, 1. / 6},
                                                  {0, 0, 1}}};
  const Point* points = size == 2 ? kFor2.data() : kFor4.data();
  for (int y = 0; y < size + 2; ++y) {
    for (int x = 0; x < size + 2; ++x, planes += plane_step) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        double sum = 0;
        for (int tap = 0; tap < 9; ++tap) {
          sum += points[y][tap / 3] * points[x][tap % 3] * filter[tap * channels + channel];
        }
        planes[channel] = static_cast<float>(sum);
      }
    }
  }
}

}  // namespace tflserve
#endif
