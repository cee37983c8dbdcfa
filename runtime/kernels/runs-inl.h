// Walking over runs of numbers a vector at a time, whatever type they are stored in.

#if defined(TFLSERVE_KERNELS_RUNS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFLSERVE_KERNELS_RUNS_INL_H_
#undef TFLSERVE_KERNELS_RUNS_INL_H_
#else
#define TFLSERVE_KERNELS_RUNS_INL_H_
#endif

#include <type_traits>

#include "runtime/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

// The length of a whole vector, as a type, so that code for it is free of masks.
using Whole = std::integral_constant<int64_t, kLanes>;

// Calls `step(start, Whole())` for each whole vector in `count` values, then `step(start, length)`
// for what is left, if anything is.
template <typename Step>
HWY_INLINE void ForEachVector(int64_t count, const Step& step) {
  int64_t start = 0;
  for (; start + kLanes <= count; start += kLanes) step(start, Whole());
  if (start < count) step(start, count - start);
}

// Calls `step` with `length`, as Whole() if it can be. One test then serves all that `step` does.
template <typename Step>
HWY_INLINE void WithLength(int64_t length, const Step& step) {
  constexpr bool kPartsAreFree = HWY_TARGET <= HWY_AVX3;
  if (!kPartsAreFree && HWY_LIKELY(length == kLanes)) return step(Whole());
  step(length);
}

// AVX2 can mask loads and stores of 32-bit lanes, which is several times quicker than LoadPart.
template <typename T>
inline constexpr bool kHasMasks = HWY_TARGET == HWY_AVX2 && sizeof(T) == 4;

template <typename T, typename Length>
HWY_INLINE auto LoadLanes(const T* from, [[maybe_unused]] Length length) {
  const hn::Rebind<T, F32> d;
  if constexpr (std::is_same_v<Length, Whole>) {
    return hn::LoadU(d, from);
  } else if constexpr (kHasMasks<T>) {
    return hn::MaskedLoad(hn::FirstN(d, length), d, from);
  } else {
    return LoadPart(d, from, length);
  }
}

template <typename V, typename T, typename Length>
HWY_INLINE void StoreLanes(V v, T* to, [[maybe_unused]] Length length) {
  const hn::Rebind<T, F32> d;
  if constexpr (std::is_same_v<Length, Whole>) {
    hn::StoreU(v, d, to);
  } else if constexpr (kHasMasks<T>) {
    hn::BlendedStore(v, hn::FirstN(d, length), d, to);
  } else {
    StorePart(v, d, to, length);
  }
}

// `v`, with `fill` in the lanes from `length` on.
template <typename Length>
HWY_INLINE VF32 FillBeyond(VF32 v, [[maybe_unused]] Length length, [[maybe_unused]] VF32 fill) {
  if constexpr (std::is_same_v<Length, Whole>) {
    return v;
  } else {
    return hn::IfThenElse(hn::FirstN(F32(), length), v, fill);
  }
}

// Floats, or integers of 8 or 16 bits as floats. Lanes from `length` on are 0.
template <typename T, typename Length>
HWY_INLINE VF32 LoadAsFloats(const T* from, Length length) {
  if constexpr (std::is_same_v<T, float>) {
    return LoadLanes(from, length);
  } else {
    return hn::ConvertTo(F32(), hn::PromoteTo(I32(), LoadLanes(from, length)));
  }
}

// Stores integers that are within the range of T, which has 8 or 16 bits.
template <typename T, typename Length>
HWY_INLINE void StoreNarrowed(VI32 v, T* to, Length length) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // Highway 1.0.3's TruncateTo puts bytes in the wrong lanes on this target.
  if constexpr (sizeof(T) == 1) {
    return StoreLanes(hn::Vec128<T>{_mm512_maskz_cvtepi32_epi8(0xFFFF, v.raw)}, to, length);
  }
#endif
  using Unsigned = std::make_unsigned_t<T>;
  const auto low_bits =
      hn::TruncateTo(hn::Rebind<Unsigned, F32>(), hn::BitCast(hn::RebindToUnsigned<F32>(), v));
  StoreLanes(low_bits, reinterpret_cast<Unsigned*>(to), length);
}

// a > b ? a : b, and so `b` if either is NaN.
HWY_INLINE VF32 Larger(VF32 a, VF32 b) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  return hn::Max(a, b);
#else
  return hn::IfThenElse(hn::Gt(a, b), a, b);
#endif
}

// a < b ? a : b
HWY_INLINE VF32 Smaller(VF32 a, VF32 b) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  return hn::Min(a, b);
#else
  return hn::IfThenElse(hn::Lt(a, b), a, b);
#endif
}

// The nearest integer from `low` to `high`, with ties away from zero. NaN counts as `low`.
HWY_INLINE VI32 RoundWithin(VF32 x, VF32 low, VF32 high) {
  x = hn::Min(Larger(x, low), high);
  x = hn::Add(x, hn::CopySignToAbs(Splat(0x1.FFFFFEp-2F), x));
  // Highway's conversion spends several instructions on an overflow that cannot happen here.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return VI32{_mm512_maskz_cvttps_epi32(0xFFFF, x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return VI32{_mm256_cvttps_epi32(x.raw)};
#else
  return hn::ConvertTo(I32(), x);
#endif
}

HWY_INLINE float SumOf(VF32 v) { return hn::GetLane(hn::SumOfLanes(F32(), v)); }

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
