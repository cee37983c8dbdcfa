// What every kernel file needs. Highway compiles a kernel file once for each target:
//
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "runtime/kernels/this_file.cc"
//   #include <hwy/foreach_target.h>
//
//   #include "runtime/kernels/simd-inl.h"
//
// The build enables only targets whose vectors have a fixed size of at least 16 bytes.

#if defined(TFLSERVE_KERNELS_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFLSERVE_KERNELS_SIMD_INL_H_
#undef TFLSERVE_KERNELS_SIMD_INL_H_
#else
#define TFLSERVE_KERNELS_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using F32 = hn::ScalableTag<float>;
using I32 = hn::ScalableTag<int32_t>;
using VF32 = hn::Vec<F32>;
using VI32 = hn::Vec<I32>;

// How many 32-bit values a vector holds.
inline constexpr int64_t kLanes = hn::MaxLanes(F32());

// The first `count` lanes from memory, and zeros after them. Nothing beyond is touched.
template <class D>
HWY_INLINE hn::Vec<D> LoadPart(D d, const hn::TFromD<D>* from, int64_t count) {
#if HWY_TARGET <= HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#else
  if (count == static_cast<int64_t>(hn::MaxLanes(D()))) return hn::LoadU(d, from);
  HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())] = {};
  std::memcpy(lanes, from, count * sizeof(*from));
  return hn::Load(d, lanes);
#endif
}

// Stores the first `count` lanes. Nothing beyond is touched.
template <class D>
HWY_INLINE void StorePart(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
#if HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(v, hn::FirstN(d, count), d, to);
#else
  if (count == static_cast<int64_t>(hn::MaxLanes(D()))) return hn::StoreU(v, d, to);
  HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())];
  hn::Store(v, d, lanes);
  std::memcpy(to, lanes, count * sizeof(*to));
#endif
}

// `v` brought within [low, high]. A NaN stays a NaN.
HWY_INLINE VF32 ClampKeepingNan(VF32 v, VF32 low, VF32 high) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  return hn::Min(high, hn::Max(low, v));  // Given a NaN, these return their second operand.
#else
  return hn::IfThenElse(hn::Lt(v, low), low, hn::IfThenElse(hn::Gt(v, high), high, v));
#endif
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
