#include "runtime/kernels/plain.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/kernels/number_types.h"

namespace tflserve {
namespace {

template <typename T>
struct Complex {
  T real;
  T imaginary;
};

template <typename T, auto kFunction>
void Map(const void* in, const void* /*b*/, void* out, int64_t count, const Coefficients& /*c*/) {
  auto* results = static_cast<decltype(kFunction(T()))*>(out);
  for (int64_t i = 0; i < count; ++i) results[i] = kFunction(static_cast<const T*>(in)[i]);
}

template <typename T, auto kFunction>
void Zip(const void* a, const void* b, void* out, int64_t count, const Coefficients& /*c*/) {
  auto* results = static_cast<decltype(kFunction(T(), T()))*>(out);
  for (int64_t i = 0; i < count; ++i) {
    results[i] = kFunction(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
  }
}

template <typename T>
struct Arithmetic {
  static constexpr int kBits = 8 * sizeof(T);

  static T Add(T a, T b) { return static_cast<T>(Wrapping(a) + Wrapping(b)); }
  static T Sub(T a, T b) { return static_cast<T>(Wrapping(a) - Wrapping(b)); }
  static T Mul(T a, T b) { return static_cast<T>(Wrapping(a) * Wrapping(b)); }
  static T Max(T a, T b) { return a > b ? a : b; }
  static T Min(T a, T b) { return a < b ? a : b; }
  static T SquaredDifference(T a, T b) { return Mul(Sub(a, b), Sub(a, b)); }
  static T And(T a, T b) { return a & b; }
  static T Or(T a, T b) { return a | b; }
  static T Xor(T a, T b) { return a ^ b; }
  static T Atan2(T a, T b) { return std::atan2(a, b); }
  static bool Equal(T a, T b) { return a == b; }
  static bool NotEqual(T a, T b) { return a != b; }
  static bool Less(T a, T b) { return a < b; }
  static bool LessEqual(T a, T b) { return a <= b; }
  static T Neg(T a) { return static_cast<T>(-Wrapping(a)); }
  static T Abs(T a) { return a < 0 ? Neg(a) : a; }
  static T Sign(T a) { return a > 0 ? 1 : a < 0 ? -1 : a; }

  static T ShiftRight(T a, T b) { return a >> std::clamp<T>(b, 0, kBits - 1); }
  static T ShiftLeft(T a, T b) {
    return Wrapping(b) < kBits ? static_cast<T>(Wrapping(a) << b) : 0;
  }

  static T Div(T a, T b) { return b == 0 ? 0 : b == -1 ? Neg(a) : a / b; }

  static T Remainder(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      return b == 0 || b == -1 ? 0 : a % b;
    } else {
      return std::fmod(a, b);
    }
  }

  static T FloorMod(T a, T b) {
    const T remainder = Remainder(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
  }

  static T FloorDiv(T a, T b) {
    if constexpr (std::is_integral_v<T>) {
      return Div(a, b) - (Remainder(a, b) != 0 && (a < 0) != (b < 0));
    } else {
      return static_cast<T>(std::floor(static_cast<double>(a) / b));
    }
  }

  static T Pow(T base, T exponent) {
    T power = 1;
    for (; exponent > 0; exponent /= 2, base = Mul(base, base)) {
      if (exponent % 2 != 0) power = Mul(power, base);
    }
    return power;
  }

  static void Clamp(const void* in, const void* /*b*/, void* out, int64_t count,
                    const Coefficients& c) {
    constexpr T kLeast = std::numeric_limits<T>::lowest();
    const T low = c.low < kLeast ? kLeast : static_cast<T>(c.low);
    const T high = std::isinf(c.high) ? std::numeric_limits<T>::max() : static_cast<T>(c.high);
    for (int64_t i = 0; i < count; ++i) {
      static_cast<T*>(out)[i] = Min(high, Max(low, static_cast<const T*>(in)[i]));
    }
  }

  static T Real(Complex<T> z) { return z.real; }
  static T Imaginary(Complex<T> z) { return z.imaginary; }
  static T Magnitude(Complex<T> z) { return std::hypot(z.real, z.imaginary); }
  static Complex<T> ComplexMul(Complex<T> a, Complex<T> b) {
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real};
  }
};

template <typename T>
ElementwiseKernel ForAnyNumber(Binary function) {
  using A = Arithmetic<T>;
  // Where signedness makes no difference, one loop serves both integers of a width.
  using U = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                        std::type_identity<T>>::type;
  // clang-format off
  switch (function) {
    case Binary::kAdd:          return &Zip<U, Arithmetic<U>::Add>;
    case Binary::kSub:          return &Zip<U, Arithmetic<U>::Sub>;
    case Binary::kMul:          return &Zip<U, Arithmetic<U>::Mul>;
    case Binary::kEqual:        return &Zip<U, Arithmetic<U>::Equal>;
    case Binary::kNotEqual:     return &Zip<U, Arithmetic<U>::NotEqual>;
    case Binary::kMax:          return &Zip<T, A::Max>;
    case Binary::kMin:          return &Zip<T, A::Min>;
    case Binary::kLess:         return &Zip<T, A::Less>;
    case Binary::kLessEqual:    return &Zip<T, A::LessEqual>;
    case Binary::kGreater:      return &Swapped<Zip<T, A::Less>>;
    case Binary::kGreaterEqual: return &Swapped<Zip<T, A::LessEqual>>;
    default:                    return nullptr;
  }
  // clang-format on
}

template <typename T>
ElementwiseKernel ForInteger(Binary function) {
  using U = std::make_unsigned_t<T>;
  // clang-format off
  switch (function) {
    case Binary::kAnd:        return &Zip<U, Arithmetic<U>::And>;
    case Binary::kOr:         return &Zip<U, Arithmetic<U>::Or>;
    case Binary::kXor:        return &Zip<U, Arithmetic<U>::Xor>;
    case Binary::kShiftLeft:  return &Zip<U, Arithmetic<U>::ShiftLeft>;
    case Binary::kShiftRight: return &Zip<T, Arithmetic<T>::ShiftRight>;
    default:                  return ForAnyNumber<T>(function);
  }
  // clang-format on
}

template <typename T>
ElementwiseKernel ForSignedInteger(Binary function) {
  using A = Arithmetic<T>;
  // clang-format off
  switch (function) {
    case Binary::kDiv:               return &Zip<T, A::Div>;
    case Binary::kFloorDiv:          return &Zip<T, A::FloorDiv>;
    case Binary::kFloorMod:          return &Zip<T, A::FloorMod>;
    case Binary::kPow:               return &Zip<T, A::Pow>;
    case Binary::kSquaredDifference: return &Zip<T, A::SquaredDifference>;
    default:                         return ForInteger<T>(function);
  }
  // clang-format on
}

template <typename T>
ElementwiseKernel ForFloat(Binary function) {
  using A = Arithmetic<T>;
  if (function == Binary::kAtan2) return &Zip<T, A::Atan2>;
  if (function == Binary::kFloorDiv) return &Zip<T, A::FloorDiv>;
  if (function == Binary::kFloorMod) return &Zip<T, A::FloorMod>;
  if constexpr (std::is_same_v<T, double>) return ForAnyNumber<T>(function);
  return nullptr;
}

template <typename T>
ElementwiseKernel PartOfComplex(ComplexPart part) {
  using A = Arithmetic<T>;
  if (part == ComplexPart::kReal) return &Map<Complex<T>, A::Real>;
  if (part == ComplexPart::kImaginary) return &Map<Complex<T>, A::Imaginary>;
  return std::is_same_v<T, float> ? MagnitudeKernel() : &Map<Complex<T>, A::Magnitude>;
}

uint8_t Not(uint8_t truth) { return truth ^ 1; }

}  // namespace

ElementwiseKernel PlainBinaryKernel(Binary function, DType type) {
  if (type == DType::kComplex64 && function == Binary::kMul) {
    return &Zip<Complex<float>, Arithmetic<float>::ComplexMul>;
  }
  // So that bools stay 0 or 1.
  if (type == DType::kBool && function == Binary::kAdd) function = Binary::kOr;
  return WithNumberType(type, [&]<typename T>(T /*zero*/) {
    if constexpr (std::is_floating_point_v<T>) {
      return ForFloat<T>(function);
    } else if constexpr (std::is_signed_v<T>) {
      return ForSignedInteger<T>(function);
    } else {
      return ForInteger<T>(function);
    }
  });
}

ElementwiseKernel PlainUnaryKernel(Unary function, DType type) {
  return WithNumberType(type, [&]<typename T>(T /*zero*/) -> ElementwiseKernel {
    if constexpr (std::is_signed_v<T> && !std::is_same_v<T, float>) {
      using A = Arithmetic<T>;
      if (function == Unary::kAbs) return &Map<T, A::Abs>;
      if (function == Unary::kNeg) return &Map<T, A::Neg>;
      if (function == Unary::kSign) return &Map<T, A::Sign>;
    }
    return function == Unary::kClamp && !std::is_same_v<T, float> ? &Arithmetic<T>::Clamp : nullptr;
  });
}

ElementwiseKernel NotKernel() { return &Map<uint8_t, Not>; }

ElementwiseKernel ComplexPartKernel(ComplexPart part, DType type) {
  if (type == DType::kComplex64) return PartOfComplex<float>(part);
  return type == DType::kComplex128 ? PartOfComplex<double>(part) : nullptr;
}

}  // namespace tflserve
