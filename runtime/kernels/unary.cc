#include "runtime/kernels/unary.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/unary.cc"
#include <hwy/foreach_target.h>

#include "runtime/kernels/runs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {
namespace {

HWY_INLINE VF32 Abs(VF32 x) { return hn::Abs(x); }
HWY_INLINE VF32 Neg(VF32 x) { return hn::Neg(x); }
HWY_INLINE VF32 Square(VF32 x) { return hn::Mul(x, x); }
HWY_INLINE VF32 Sqrt(VF32 x) { return hn::Sqrt(x); }
HWY_INLINE VF32 Rsqrt(VF32 x) { return hn::Div(Splat(1), hn::Sqrt(x)); }
HWY_INLINE VF32 Floor(VF32 x) { return hn::Floor(x); }
HWY_INLINE VF32 Ceil(VF32 x) { return hn::Ceil(x); }

HWY_INLINE VF32 Round(VF32 x) {
#if HWY_TARGET == HWY_EMU128
  // Highway's portable Round takes the float just below 0.5 for a tie.
  const VF32 rounded = hn::Sub(hn::Add(hn::Abs(x), Splat(0x1p23F)), Splat(0x1p23F));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0x1p23F)), hn::CopySignToAbs(rounded, x), x);
#else
  return hn::Round(x);
#endif
}

HWY_INLINE VF32 Sign(VF32 x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), Splat(0)), hn::CopySignToAbs(Splat(1), x), x);
}

template <typename Function>
HWY_INLINE void Map(const void* in, void* out, int64_t count, const Function& function) {
  ForEachVector(count, [&](int64_t i, auto length) HWY_ATTR {
    const VF32 x = LoadLanes(static_cast<const float*>(in) + i, length);
    StoreLanes(function(x), static_cast<float*>(out) + i, length);
  });
}

template <VF32 (*kFunction)(VF32)>
void Run(const void* in, const void* /*b*/, void* out, int64_t count, const Coefficients& /*c*/) {
  Map(in, out, count, [](VF32 x) HWY_ATTR { return kFunction(x); });
}

void RunClamp(const void* in, const void* /*b*/, void* out, int64_t count, const Coefficients& c) {
  const VF32 low = Splat(c.low);
  const VF32 high = Splat(c.high);
  Map(in, out, count, [&](VF32 x) HWY_ATTR { return ClampKeepingNan(x, low, high); });
}

void RunLeaky(const void* in, const void* /*b*/, void* out, int64_t count, const Coefficients& c) {
  const VF32 slope = Splat(c.slope);
  Map(in, out, count, [&](VF32 x) HWY_ATTR { return LeakyRelu(x, slope); });
}

// In double, where the squares neither overflow nor vanish.
void RunMagnitude(const void* in, const void* /*b*/, void* out, int64_t count,
                  const Coefficients& /*c*/) {
  using F64 = hn::ScalableTag<double>;
  constexpr int64_t kStep = hn::MaxLanes(F64());
  const hn::Rebind<float, F64> d;
  const auto* parts = static_cast<const float*>(in);
  auto* results = static_cast<float*>(out);
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    hn::Vec<decltype(d)> pair[2];
    hn::LoadInterleaved2(d, parts + 2 * i, pair[0], pair[1]);
    const auto x = hn::PromoteTo(F64(), pair[0]);
    const auto y = hn::PromoteTo(F64(), pair[1]);
    hn::StoreU(hn::DemoteTo(d, hn::Sqrt(hn::MulAdd(x, x, hn::Mul(y, y)))), d, results + i);
  }
  for (; i < count; ++i) {
    const double x = parts[2 * i];
    const double y = parts[2 * i + 1];
    results[i] = static_cast<float>(std::sqrt(x * x + y * y));
  }
}

}  // namespace

ElementwiseKernel ChooseMagnitude() { return &RunMagnitude; }

ElementwiseKernel ChooseUnary(Unary function) {
  // clang-format off
  switch (function) {
    case Unary::kAbs:        return &Run<Abs>;
    case Unary::kNeg:        return &Run<Neg>;
    case Unary::kSign:       return &Run<Sign>;
    case Unary::kSquare:     return &Run<Square>;
    case Unary::kSqrt:       return &Run<Sqrt>;
    case Unary::kRsqrt:      return &Run<Rsqrt>;
    case Unary::kExp:        return &Run<Exp>;
    case Unary::kLog:        return &Run<Log>;
    case Unary::kSin:        return &Run<Sin>;
    case Unary::kCos:        return &Run<Cos>;
    case Unary::kFloor:      return &Run<Floor>;
    case Unary::kCeil:       return &Run<Ceil>;
    case Unary::kRound:      return &Run<Round>;
    case Unary::kClamp:      return &RunClamp;
    case Unary::kLeakyRelu:  return &RunLeaky;
    case Unary::kElu:        return &Run<Elu>;
    case Unary::kGelu:       return &Run<Gelu>;
    case Unary::kGeluByTanh: return &Run<GeluByTanh>;
    case Unary::kHardSwish:  return &Run<HardSwish>;
    case Unary::kSigmoid:    return &Run<Sigmoid>;
    case Unary::kSwish:      return &Run<Swish>;
    case Unary::kTanh:       return &Run<Tanh>;
  }
  // clang-format on
  return nullptr;
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tflserve {

HWY_EXPORT(ChooseUnary);
HWY_EXPORT(ChooseMagnitude);

ElementwiseKernel UnaryKernel(Unary function) {
  return HWY_DYNAMIC_DISPATCH(ChooseUnary)(function);
}

ElementwiseKernel MagnitudeKernel() { return HWY_DYNAMIC_DISPATCH(ChooseMagnitude)(); }

}  // namespace tflserve
#endif
