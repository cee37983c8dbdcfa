// A frame's samples are paired into half as many complex points. Those are transformed by
// decimation in time, and the spectra of the even and the odd samples are then told apart.
#include "runtime/kernels/real_fft.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <span>

#include "runtime/kernels/copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/real_fft.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

using F64 = hn::ScalableTag<double>;
using HalfF32 = hn::Rebind<float, F64>;
using Roots = std::span<const std::complex<double>>;

constexpr int64_t kFrames = hn::MaxLanes(F64());
static_assert(RealFft::kGroup % kFrames == 0);

// A complex number for each frame.
struct Point {
  hn::Vec<F64> real;
  hn::Vec<F64> imaginary;
};

HWY_INLINE Point Add(const Point& a, const Point& b) {
  return {hn::Add(a.real, b.real), hn::Add(a.imaginary, b.imaginary)};
}

HWY_INLINE Point Sub(const Point& a, const Point& b) {
  return {hn::Sub(a.real, b.real), hn::Sub(a.imaginary, b.imaginary)};
}

HWY_INLINE Point Times(const Point& a, const std::complex<double>& factor) {
  const auto real = hn::Set(F64(), factor.real());
  const auto imaginary = hn::Set(F64(), factor.imag());
  return {hn::NegMulAdd(a.imaginary, imaginary, hn::Mul(a.real, real)),
          hn::MulAdd(a.real, imaginary, hn::Mul(a.imaginary, real))};
}

// `values` has one value of each frame, then the next of each, and so on.
HWY_INLINE Point LoadPoint(const float* values, int64_t index) {
  const float* from = values + 2 * index * kFrames;
  return {hn::PromoteTo(F64(), hn::LoadU(HalfF32(), from)),
          hn::PromoteTo(F64(), hn::LoadU(HalfF32(), from + kFrames))};
}

HWY_INLINE void StoreHalved(const Point& point, float* values, int64_t index) {
  const auto half = hn::Set(F64(), 0.5);
  float* to = values + 2 * index * kFrames;
  hn::StoreU(hn::DemoteTo(HalfF32(), hn::Mul(point.real, half)), HalfF32(), to);
  hn::StoreU(hn::DemoteTo(HalfF32(), hn::Mul(point.imaginary, half)), HalfF32(), to + kFrames);
}

// Puts each point where the bits of its index, reversed, say.
void LoadReversed(const float* values, Point* points, int64_t count) {
  const auto size = static_cast<uint64_t>(count);
  uint64_t reversed = 0;
  for (uint64_t index = 0; index < size; ++index) {
    points[index] = LoadPoint(values, static_cast<int64_t>(reversed));
    // Counting on flips the low bits of the index, and so as many high bits of this.
    reversed ^= size - (size >> (std::countr_one(index) + 1));
  }
}

// Joins each four neighbouring transforms of `size` points into one.
void JoinFours(Roots roots, Point* points, int64_t count, int64_t size) {
  const int64_t turn = std::ssize(roots) / (4 * size);
  for (Point* group = points; group != points + count; group += 4 * size) {
    for (int64_t k = 0; k < size; ++k) {
      Point* at = group + k;
      const Point second = Times(at[size], roots[2 * k * turn]);
      const Point third = Times(at[2 * size], roots[k * turn]);
      const Point fourth = Times(at[3 * size], roots[3 * k * turn]);
      const Point even_sum = Add(at[0], second);
      const Point even_gap = Sub(at[0], second);
      const Point odd_sum = Add(third, fourth);
      const Point odd_gap = {hn::Sub(third.imaginary, fourth.imaginary),  // Times -i.
                             hn::Sub(fourth.real, third.real)};
      at[0] = Add(even_sum, odd_sum);
      at[size] = Add(even_gap, odd_gap);
      at[2 * size] = Sub(even_sum, odd_sum);
      at[3 * size] = Sub(even_gap, odd_gap);
    }
  }
}

void TransformPoints(Roots roots, Point* points, int64_t count) {
  int64_t size = 1;
  if (std::countr_zero(static_cast<uint64_t>(count)) % 2 != 0) {
    for (Point* pair = points; pair != points + count; pair += 2) {
      const Point gap = Sub(pair[0], pair[1]);
      pair[0] = Add(pair[0], pair[1]);
      pair[1] = gap;
    }
    size = 2;
  }
  for (; size < count; size *= 4) JoinFours(roots, points, count, size);
}

// Points k and count - k together give the same two terms of the real transform.
void StoreTerms(Roots roots, const Point* points, int64_t count, float* values) {
  for (int64_t k = 0; k <= count / 2; ++k) {
    const Point& a = points[k];
    const Point& b = points[k == 0 ? 0 : count - k];
    const Point even = {hn::Add(a.real, b.real), hn::Sub(a.imaginary, b.imaginary)};
    const Point odd = Times({hn::Add(a.imaginary, b.imaginary), hn::Sub(b.real, a.real)}, roots[k]);
    StoreHalved({hn::Sub(even.real, odd.real), hn::Sub(odd.imaginary, even.imaginary)}, values,
                count - k);
    StoreHalved(Add(even, odd), values, k);
  }
}

// From `rows` rows of `columns` floats. Steps are between rows, in floats.
void Transpose(const float* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
               int64_t columns) {
  constexpr int64_t kWidth = sizeof(float);
  CopyGrid(reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to),
           {columns, kWidth, to_step * kWidth}, {rows, from_step * kWidth, kWidth}, kWidth);
}

}  // namespace

void TransformFrames(Roots roots, const RealFft::Frames& frames, float* out, std::byte* scratch) {
  const int64_t length = std::ssize(roots);
  const int64_t count = length / 2;
  const int64_t out_step = length + 2;
  auto* points = reinterpret_cast<Point*>(scratch);
  auto* values = reinterpret_cast<float*>(points + count);
  for (int64_t first = 0; first < frames.count; first += kFrames) {
    const int64_t some = std::min(kFrames, frames.count - first);
    const int64_t overwritten = some == kFrames ? frames.samples * kFrames : 0;
    std::fill(values + overwritten, values + length * kFrames, 0.0F);
    Transpose(frames.first + first * frames.step, frames.step, values, kFrames, some,
              frames.samples);
    LoadReversed(values, points, count);
    TransformPoints(roots, points, count);
    StoreTerms(roots, points, count, values);
    Transpose(values, kFrames, out + first * out_step, out_step, out_step, some);
  }
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(TransformFrames);

RealFft::RealFft(int64_t length) : roots_(length) {
  const double step = -2 * std::numbers::pi / static_cast<double>(length);
  for (int k = 0; k < length; ++k) roots_[k] = std::polar(1.0, step * k);
}

void RealFft::Transform(const Frames& frames, std::complex<float>* out, std::byte* scratch) const {
  HWY_DYNAMIC_DISPATCH(TransformFrames)(roots_, frames, reinterpret_cast<float*>(out), scratch);
}

}  // namespace tflserve
#endif
