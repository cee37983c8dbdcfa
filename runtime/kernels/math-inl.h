// Functions of one vector of floats. Unless a comment says otherwise, each is within a few ulp, and
// treats infinities and NaN as its namesake in <cmath> does. The coefficients are minimax fits.

#if defined(TFLSERVE_KERNELS_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFLSERVE_KERNELS_MATH_INL_H_
#undef TFLSERVE_KERNELS_MATH_INL_H_
#else
#define TFLSERVE_KERNELS_MATH_INL_H_
#endif

#include <cmath>
#include <limits>

#include "runtime/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tflserve::HWY_NAMESPACE {

HWY_INLINE VF32 Splat(float value) { return hn::Set(F32(), value); }

namespace math_internal {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Adding it to a small float rounds that to an integer, which the sum's low bits then hold.
inline constexpr float kRounder = 0x1.8p23F;
// ln 2 in two parts. The first is so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62E4p-1F;
inline constexpr float kLn2Low = 1.42860677e-6F;

HWY_INLINE VI32 Bits(VF32 x) { return hn::BitCast(I32(), x); }
HWY_INLINE VF32 Within(VF32 x, float low, float high) {
  return ClampKeepingNan(x, Splat(low), Splat(high));
}

// c0 + c1 x + c2 x^2 + ...
template <typename... Higher>
HWY_INLINE VF32 Polynomial([[maybe_unused]] VF32 x, float c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Splat(c0);
  } else {
    return hn::MulAdd(Polynomial(x, higher...), x, Splat(c0));
  }
}

// x * 2^n, for an integer n from -250 to 250.
HWY_INLINE VF32 TimesPowerOfTwo(VF32 x, VF32 n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return VF32{_mm512_scalef_ps(x.raw, n.raw)};
#else
  // In two factors, since 2^n itself may not be a float.
  const VI32 biased = Bits(hn::Add(n, Splat(kRounder + 254)));
  const VI32 half = hn::ShiftRight<1>(biased);
  const VF32 first = hn::BitCast(F32(), hn::ShiftLeft<23>(half));
  const VF32 second = hn::BitCast(F32(), hn::ShiftLeft<23>(hn::Sub(biased, half)));
  return hn::Mul(hn::Mul(x, first), second);
#endif
}

// Returns r and sets n so that x = n ln 2 + r, with n an integer and r as small as can be.
HWY_INLINE VF32 ReduceByLn2(VF32 x, VF32& n) {
  n = hn::Sub(hn::MulAdd(x, Splat(1.44269502F), Splat(kRounder)), Splat(kRounder));
  return hn::NegMulAdd(n, Splat(kLn2Low), hn::NegMulAdd(n, Splat(kLn2High), x));
}

// For |x| up to 170.
HWY_INLINE VF32 ExpOfModerate(VF32 x) {
  VF32 n;
  const VF32 r = ReduceByLn2(x, n);
  return TimesPowerOfTwo(
      Polynomial(r, 1.0F, 0.999999702F, 0.499991506F, 0.166676372F, 0.0418979637F, 0.0082903076F),
      n);
}

// sin(x + quarter_turns * pi / 2), for |x| up to kLargestQuickAngle.
inline constexpr float kLargestQuickAngle = 8192;
HWY_INLINE VF32 ShiftedSin(VF32 x, float quarter_turns) {
  const VF32 shift = Splat(quarter_turns / 2);
  const VF32 rounded = hn::Add(hn::MulAdd(x, Splat(0.318309873F), shift), Splat(kRounder));
  const VF32 half_turns = hn::Sub(hn::Sub(rounded, Splat(kRounder)), shift);
  VF32 r = x;
  for (const float part_of_pi : {0x1.92p1F, 0x1.FBp-11F, 0x1.51p-21F, 1.21541888e-10F}) {
    r = hn::NegMulAdd(half_turns, Splat(part_of_pi), r);
  }
  const VF32 r2 = hn::Mul(r, r);
  const VF32 p = Polynomial(r2, -0.166666582F, 0.00833303481F, -0.00019807159F, 2.60017077e-06F);
  const VF32 sign = hn::BitCast(F32(), hn::ShiftLeft<31>(Bits(rounded)));
  return hn::Xor(hn::MulAdd(hn::Mul(r, r2), p, r), sign);
}

// `quick`, with `exact(x)` in the lanes whose angle is too large for ShiftedSin.
HWY_INLINE VF32 WithLargeAngles(VF32 x, VF32 quick, float (*exact)(float)) {
  const auto large = hn::Gt(hn::Abs(x), Splat(kLargestQuickAngle));
  if (HWY_LIKELY(hn::AllFalse(F32(), large))) return quick;
  HWY_ALIGN float lanes[kLanes];
  hn::Store(x, F32(), lanes);
  for (float& lane : lanes) lane = exact(lane);
  return hn::IfThenElse(large, hn::Load(F32(), lanes), quick);
}

}  // namespace math_internal

HWY_INLINE VF32 Exp(VF32 x) {
  return math_internal::ExpOfModerate(math_internal::Within(x, -104, 89));
}

// Exp, but 0 where the result would be subnormal, which some CPUs are very slow to make and use.
HWY_INLINE VF32 ExpFlushed(VF32 x) {
  using namespace math_internal;
  return hn::IfThenZeroElse(hn::Lt(x, Splat(-87)), ExpOfModerate(Within(x, -87, 89)));
}

HWY_INLINE VF32 Log(VF32 x) {
  using namespace math_internal;
  const auto subnormal = hn::Lt(x, Splat(std::numeric_limits<float>::min()));
  const VI32 bits = Bits(hn::Abs(hn::IfThenElse(subnormal, hn::Mul(x, Splat(0x1p23F)), x)));
  // x = 2^n (1 + m), with 1 + m from 2/3 to 4/3.
  const VI32 exponent = hn::ShiftRight<23>(hn::Sub(bits, Bits(Splat(2.0F / 3))));
  const VF32 m = hn::Sub(hn::BitCast(F32(), hn::Sub(bits, hn::ShiftLeft<23>(exponent))), Splat(1));
  const VF32 n = hn::Sub(hn::ConvertTo(F32(), exponent), hn::IfThenElseZero(subnormal, Splat(23)));
  const VF32 p = Polynomial(m, -0.499999374F, 0.333331972F, -0.250078201F, 0.200111687F,
                            -0.164159611F, 0.139958084F, -0.153885409F, 0.140263513F);
  VF32 log = hn::MulAdd(n, Splat(0.693147182F), hn::MulAdd(hn::Mul(m, m), p, m));
  log = hn::IfThenElse(hn::Lt(x, Splat(kInfinity)), log, x);
  log = hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-kInfinity), log);
  return hn::IfThenElse(hn::Lt(x, Splat(0)), Splat(std::numeric_limits<float>::quiet_NaN()), log);
}

// Never beyond -1 or 1.
HWY_INLINE VF32 Tanh(VF32 x) {
  using namespace math_internal;
  x = Within(x, -10, 10);
  const VF32 x2 = hn::Mul(x, x);
  const VF32 p =
      Polynomial(x2, 1.0F, 0.133839801F, 0.00349899661F, 2.06612713e-05F, 1.34198332e-08F);
  const VF32 q = Polynomial(x2, 1.0F, 0.46717301F, 0.0258902088F, 0.000329103932F, 7.80473385e-07F);
  return Within(hn::Div(hn::Mul(x, p), q), -1, 1);
}

// Never beyond -1 or 1.
HWY_INLINE VF32 Erf(VF32 x) {
  using namespace math_internal;
  x = Within(x, -4.25F, 4.25F);
  const VF32 x2 = hn::Mul(x, x);
  const VF32 p = Polynomial(x2, 1.12837923F, 0.185839549F, 0.0522590578F, 0.003597965F,
                            0.000286211085F, 2.15549881e-06F);
  const VF32 q = Polynomial(x2, 1.0F, 0.498029083F, 0.112324677F, 0.0146332532F, 0.00113109371F,
                            3.92437432e-05F);
  return Within(hn::Div(hn::Mul(x, p), q), -1, 1);
}

HWY_INLINE VF32 Sin(VF32 x) {
  using namespace math_internal;
  return WithLargeAngles(x, ShiftedSin(x, 0), &sinf);
}

HWY_INLINE VF32 Cos(VF32 x) {
  using namespace math_internal;
  return WithLargeAngles(x, ShiftedSin(x, 1), &cosf);
}

// factor / (1 + e^-x)
HWY_INLINE VF32 TimesSigmoid(VF32 factor, VF32 x) {
  using namespace math_internal;
  return hn::Div(factor, hn::Add(Splat(1), ExpOfModerate(Within(hn::Neg(x), -20, 89))));
}

HWY_INLINE VF32 Sigmoid(VF32 x) { return TimesSigmoid(Splat(1), x); }
HWY_INLINE VF32 Swish(VF32 x) { return TimesSigmoid(x, x); }

// Within a few ulp of x, which for a negative x is more than a few ulp of the result.
HWY_INLINE VF32 Gelu(VF32 x) {
  const VF32 half = hn::Mul(x, Splat(0.5F));
  return hn::MulAdd(half, Erf(hn::Mul(x, Splat(0.707106769F))), half);
}

// x/2 (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))), as accurate as Gelu.
HWY_INLINE VF32 GeluByTanh(VF32 x) {
  const VF32 slope = math_internal::Polynomial(hn::Mul(x, x), 1.59576917F, 0.0713548139F);
  return TimesSigmoid(x, hn::Mul(x, slope));
}

// x relu6(x + 3) / 6, as accurate as Gelu.
HWY_INLINE VF32 HardSwish(VF32 x) {
  const VF32 gate = hn::MulAdd(x, Splat(1.0F / 6), Splat(0.5F));
  return hn::Mul(x, hn::Min(hn::Max(gate, Splat(0)), Splat(1)));
}

// x if it is positive, else e^x - 1.
HWY_INLINE VF32 Elu(VF32 x) {
  using namespace math_internal;
  VF32 n;
  const VF32 r = ReduceByLn2(Within(x, -20, 0), n);
  const VF32 p =
      Polynomial(r, 0.49999994F, 0.166665211F, 0.041668389F, 0.00836871564F, 0.00138146023F);
  const VF32 power = TimesPowerOfTwo(Splat(1), n);
  const VF32 below = hn::MulAdd(power, hn::MulAdd(hn::Mul(r, r), p, r), hn::Sub(power, Splat(1)));
  return hn::IfThenElse(hn::Lt(x, Splat(0)), below, x);
}

HWY_INLINE VF32 LeakyRelu(VF32 x, VF32 slope) {
  return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, slope), x);
}

}  // namespace tflserve::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
