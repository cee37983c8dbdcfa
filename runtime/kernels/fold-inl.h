// Folding many floats into one: the four ways to combine them, and the loop over a row.

#if defined(TFLSERVE_KERNELS_FOLD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFLSERVE_KERNELS_FOLD_INL_H_
#undef TFLSERVE_KERNELS_FOLD_INL_H_
#else
#define TFLSERVE_KERNELS_FOLD_INL_H_
#endif

#include <algorithm>
#include <limits>

#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

struct SumFold {
  static constexpr float kIdentity = 0;
  static HWY_INLINE VF32 Combine(VF32 x, VF32 total) { return hn::Add(x, total); }
  static HWY_INLINE float Across(VF32 v) { return SumOf(v); }
};

struct ProductFold {
  static constexpr float kIdentity = 1;
  static HWY_INLINE VF32 Combine(VF32 x, VF32 total) { return hn::Mul(x, total); }
  static HWY_INLINE float Across(VF32 v) {
    HWY_ALIGN float lanes[kLanes];
    hn::Store(v, F32(), lanes);
    float product = 1;
    for (const float lane : lanes) product *= lane;
    return product;
  }
};

// These two pass over NaN.

struct MaxFold {
  static constexpr float kIdentity = -std::numeric_limits<float>::infinity();
  static HWY_INLINE VF32 Combine(VF32 x, VF32 total) { return Larger(x, total); }
  static HWY_INLINE float Across(VF32 v) { return hn::GetLane(hn::MaxOfLanes(F32(), v)); }
};

struct MinFold {
  static constexpr float kIdentity = std::numeric_limits<float>::infinity();
  static HWY_INLINE VF32 Combine(VF32 x, VF32 total) { return Smaller(x, total); }
  static HWY_INLINE float Across(VF32 v) { return hn::GetLane(hn::MinOfLanes(F32(), v)); }
};

// Folds `term(x)` over a row.
template <typename Fold, typename T, typename Term>
HWY_INLINE float FoldRow(const T* row, int64_t count, const Term& term) {
  // A long sum is made in parts, to keep its rounding error small.
  constexpr int64_t kPart = 1024 * kLanes;
  const VF32 identity = Splat(Fold::kIdentity);
  VF32 total = identity;
  int64_t done = 0;
  while (done + 4 * kLanes <= count) {
    VF32 parts[] = {identity, identity, identity, identity};
    for (const int64_t end = std::min(count, done + kPart); done + 4 * kLanes <= end;) {
      for (VF32& part : parts) {
        part = Fold::Combine(term(LoadAsFloats(row + done, Whole())), part);
        done += kLanes;
      }
    }
    const VF32 all =
        Fold::Combine(Fold::Combine(parts[0], parts[1]), Fold::Combine(parts[2], parts[3]));
    total = Fold::Combine(all, total);
  }
  ForEachVector(count - done, [&](int64_t i, auto length) HWY_ATTR {
    const VF32 x = term(LoadAsFloats(row + done + i, length));
    total = Fold::Combine(FillBeyond(x, length, identity), total);
  });
  return Fold::Across(total);
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
