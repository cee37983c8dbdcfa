#include "runtime/kernels/binary.h"

#include <cmath>

#include "runtime/kernels/plain.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/binary.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

using Mask = hn::Mask<F32>;

HWY_INLINE VF32 Add(VF32 a, VF32 b) { return hn::Add(a, b); }
HWY_INLINE VF32 Sub(VF32 a, VF32 b) { return hn::Sub(a, b); }
HWY_INLINE VF32 Mul(VF32 a, VF32 b) { return hn::Mul(a, b); }
HWY_INLINE VF32 Div(VF32 a, VF32 b) { return hn::Div(a, b); }
HWY_INLINE VF32 SquaredDifference(VF32 a, VF32 b) { return hn::Mul(hn::Sub(a, b), hn::Sub(a, b)); }
HWY_INLINE Mask Equal(VF32 a, VF32 b) { return hn::Eq(a, b); }
HWY_INLINE Mask NotEqual(VF32 a, VF32 b) { return hn::Not(hn::Eq(a, b)); }
HWY_INLINE Mask Less(VF32 a, VF32 b) { return hn::Lt(a, b); }
HWY_INLINE Mask LessEqual(VF32 a, VF32 b) { return hn::Le(a, b); }

// Squares and cubes are nearly all that models ask for.
HWY_INLINE VF32 Pow(VF32 base, VF32 exponent) {
  const F32 d;
  const Mask cube = hn::Eq(exponent, Splat(3));
  const Mask zero = hn::Eq(exponent, Splat(0));
  const Mask easy = hn::Or(hn::Or(cube, zero), hn::Eq(exponent, Splat(2)));
  const VF32 square = hn::IfThenElse(zero, Splat(1), hn::Mul(base, base));
  const VF32 quick = hn::IfThenElse(cube, hn::Mul(square, base), square);
  if (hn::AllTrue(d, easy)) return quick;
  HWY_ALIGN float bases[kLanes];
  HWY_ALIGN float exponents[kLanes];
  hn::Store(base, d, bases);
  hn::Store(exponent, d, exponents);
  for (int64_t i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return hn::IfThenElse(easy, quick, hn::Load(d, bases));
}

// Calls `use(x, y, i, length)` with the vectors at each position `i` of two runs of T.
template <typename T, typename Use>
HWY_INLINE void Zip(const void* a, const void* b, int64_t count, const Use& use) {
  ForEachVector(count, [&](int64_t i, auto length) HWY_ATTR {
    use(LoadAsFloats(static_cast<const T*>(a) + i, length),
        LoadAsFloats(static_cast<const T*>(b) + i, length), i, length);
  });
}

template <VF32 (*kFunction)(VF32, VF32)>
void Run(const void* a, const void* b, void* out, int64_t count, const Coefficients& /*c*/) {
  Zip<float>(a, b, count, [&](VF32 x, VF32 y, int64_t i, auto length) HWY_ATTR {
    StoreLanes(kFunction(x, y), static_cast<float*>(out) + i, length);
  });
}

template <VF32 (*kFunction)(VF32, VF32)>
void RunClamped(const void* a, const void* b, void* out, int64_t count, const Coefficients& c) {
  if (std::isinf(c.low) && std::isinf(c.high)) return Run<kFunction>(a, b, out, count, c);
  const VF32 low = Splat(c.low);
  const VF32 high = Splat(c.high);
  Zip<float>(a, b, count, [&](VF32 x, VF32 y, int64_t i, auto length) HWY_ATTR {
    StoreLanes(ClampKeepingNan(kFunction(x, y), low, high), static_cast<float*>(out) + i, length);
  });
}

template <Mask (*kHolds)(VF32, VF32)>
void Compare(const void* a, const void* b, void* out, int64_t count, const Coefficients& /*c*/) {
  Zip<float>(a, b, count, [&](VF32 x, VF32 y, int64_t i, auto length) HWY_ATTR {
    const VI32 truth = hn::IfThenElseZero(hn::RebindMask(I32(), kHolds(x, y)), hn::Set(I32(), 1));
    StoreNarrowed(truth, static_cast<uint8_t*>(out) + i, length);
  });
}

template <typename T, bool kProduct>
void RunQuantized(const void* a, const void* b, void* out, int64_t count, const Coefficients& c) {
  const VF32 a_scale = Splat(kProduct ? c.a_scale * c.b_scale : c.a_scale);
  const VF32 b_scale = Splat(c.b_scale);
  const VF32 a_zero = Splat(c.a_zero);
  const VF32 b_zero = Splat(c.b_zero);
  const VF32 offset = Splat(-c.a_zero * c.a_scale - c.b_zero * c.b_scale);
  const VF32 low = Splat(c.low);
  const VF32 high = Splat(c.high);
  const VI32 out_zero = hn::Set(I32(), c.out_zero);
  Zip<T>(a, b, count, [&](VF32 x, VF32 y, int64_t i, auto length) HWY_ATTR {
    const VF32 real = kProduct ? hn::Mul(hn::Mul(hn::Sub(x, a_zero), hn::Sub(y, b_zero)), a_scale)
                               : hn::MulAdd(x, a_scale, hn::MulAdd(y, b_scale, offset));
    StoreNarrowed(hn::Add(RoundWithin(real, low, high), out_zero), static_cast<T*>(out) + i,
                  length);
  });
}

}  // namespace

ElementwiseKernel ChooseBinary(Binary function) {
  // clang-format off
  switch (function) {
    case Binary::kAdd:               return &RunClamped<Add>;
    case Binary::kSub:               return &RunClamped<Sub>;
    case Binary::kMul:               return &RunClamped<Mul>;
    case Binary::kDiv:               return &RunClamped<Div>;
    case Binary::kPow:               return &Run<Pow>;
    case Binary::kMax:               return &Run<Larger>;
    case Binary::kMin:               return &Run<Smaller>;
    case Binary::kSquaredDifference: return &Run<SquaredDifference>;
    case Binary::kPrelu:             return &Run<LeakyRelu>;
    case Binary::kEqual:             return &Compare<Equal>;
    case Binary::kNotEqual:          return &Compare<NotEqual>;
    case Binary::kLess:              return &Compare<Less>;
    case Binary::kLessEqual:         return &Compare<LessEqual>;
    case Binary::kGreater:           return &Swapped<Compare<Less>>;
    case Binary::kGreaterEqual:      return &Swapped<Compare<LessEqual>>;
    default:                         return PlainBinaryKernel(function, DType::kFloat32);
  }
  // clang-format on
}

ElementwiseKernel ChooseQuantized(DType type, bool product) {
  if (type == DType::kInt8) {
    return product ? &RunQuantized<int8_t, true> : &RunQuantized<int8_t, false>;
  }
  return product ? &RunQuantized<uint8_t, true> : &RunQuantized<uint8_t, false>;
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(ChooseBinary);
HWY_EXPORT(ChooseQuantized);

ElementwiseKernel BinaryKernel(Binary function, DType type) {
  if (type != DType::kFloat32) return PlainBinaryKernel(function, type);
  return HWY_DYNAMIC_DISPATCH(ChooseBinary)(function);
}

ElementwiseKernel QuantizedSumKernel(DType type) {
  return HWY_DYNAMIC_DISPATCH(ChooseQuantized)(type, false);
}

ElementwiseKernel QuantizedProductKernel(DType type) {
  return HWY_DYNAMIC_DISPATCH(ChooseQuantized)(type, true);
}

}  // namespace tflserve
#endif
