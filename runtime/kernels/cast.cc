#include "runtime/kernels/cast.h"

#include <algorithm>
#include <limits>

#include "runtime/base/bytes.h"
#include "runtime/kernels/convert.h"
#include "runtime/kernels/number_types.h"
#include "runtime/kernels/plain.h"
#include "runtime/kernels/unpack.h"

namespace tflserve {
namespace {

constexpr int64_t kBlock = 512;

template <typename To, typename From>
To CastOne(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    // The greatest value may round up as a float, but the least is exact.
    if (!(value < static_cast<From>(Limits::max()))) return Limits::max();
    return static_cast<To>(std::max(value, static_cast<From>(Limits::min())));
  } else {
    return static_cast<To>(value);
  }
}

template <typename To, typename From>
[[gnu::noinline]] void CastAll(const void* in, void* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<To*>(out)[i] = CastOne<To>(static_cast<const From*>(in)[i]);
  }
}

void CastNumbers(DType from, DType to, const void* in, void* out, int64_t count) {
  if (from == to) return CopyBytes(out, in, ByteSize(from, count));
  if (to == DType::kFloat32 && BitWidth(from) <= 16) {
    const Encoding encoding{from == DType::kBool ? DType::kUint8 : from};
    return ToFloats(encoding, in, static_cast<float*>(out), count);
  }
  WithNumberType(from, [&]<typename From>(From /*zero*/) {
    if (to == DType::kBool) return CastAll<bool, From>(in, out, count);
    WithNumberType(to, [&]<typename To>(To /*zero*/) {
      if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
        CastAll<std::make_unsigned_t<To>, From>(in, out, count);
      } else {
        CastAll<To, From>(in, out, count);
      }
    });
  });
}

// The type with arithmetic that holds every value of `type`, or every real part.
DType NumberTypeFor(DType type) {
  using enum DType;
  switch (type) {
    case kInt2:
    case kInt4:
    case kUint4:
      return kInt8;
    case kFloat8E4m3:
    case kFloat8E5m2:
    case kFloat16:
    case kBfloat16:
    case kComplex64:
      return kFloat32;
    case kComplex128:
      return kFloat64;
    default:
      return type;
  }
}

void PackNarrow(DType type, const int8_t* values, uint8_t* packed, int64_t count) {
  const int bits = BitWidth(type);
  const int mask = (1 << bits) - 1;
  const int low = type == DType::kUint4 ? 0 : -(1 << (bits - 1));
  std::fill_n(packed, ByteSize(type, count), 0);
  for (int64_t i = 0; i < count; ++i) {
    packed[i * bits / 8] |= (std::clamp<int>(values[i], low, low + mask) & mask) << (i * bits % 8);
  }
}

template <typename T>
void MakeComplex(const void* in, void* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[2 * i] = static_cast<const T*>(in)[i];
    static_cast<T*>(out)[2 * i + 1] = 0;
  }
}

// From `type` to NumberTypeFor(type), and back.

void Unpack(DType type, const void* in, void* out, int64_t count) {
  if (BitWidth(type) < 8) {
    return UnpackIntegers(type, static_cast<const uint8_t*>(in), 0, count,
                          static_cast<int8_t*>(out));
  }
  if (BitWidth(type) <= 16) return ToFloats({type}, in, static_cast<float*>(out), count);
  ComplexPartKernel(ComplexPart::kReal, type)(in, nullptr, out, count, {});
}

void Pack(DType type, const void* in, void* out, int64_t count) {
  if (type == DType::kComplex64) return MakeComplex<float>(in, out, count);
  if (type == DType::kComplex128) return MakeComplex<double>(in, out, count);
  if (BitWidth(type) >= 8) return FromFloats({type}, static_cast<const float*>(in), out, count);
  PackNarrow(type, static_cast<const int8_t*>(in), static_cast<uint8_t*>(out), count);
}

void CastBlock(DType from, DType to, const void* in, void* out, int64_t count) {
  alignas(kAlignment) double unpacked[kBlock];
  alignas(kAlignment) double converted[kBlock];
  if (NumberTypeFor(from) != from) {
    Unpack(from, in, unpacked, count);
    in = unpacked;
  }
  if (NumberTypeFor(to) == to) return CastNumbers(NumberTypeFor(from), to, in, out, count);
  CastNumbers(NumberTypeFor(from), NumberTypeFor(to), in, converted, count);
  Pack(to, converted, out, count);
}

}  // namespace

void Cast(DType from, DType to, const void* in, void* out, int64_t count) {
  if (from == to || (NumberTypeFor(from) == from && NumberTypeFor(to) == to)) {
    return CastNumbers(from, to, in, out, count);
  }
  if (from == DType::kComplex64 && to == DType::kComplex128) {
    return CastAll<double, float>(in, out, 2 * count);
  }
  if (from == DType::kComplex128 && to == DType::kComplex64) {
    return CastAll<float, double>(in, out, 2 * count);
  }
  for (int64_t i = 0; i < count; i += kBlock) {
    CastBlock(from, to, static_cast<const std::byte*>(in) + ByteSize(from, i),
              static_cast<std::byte*>(out) + ByteSize(to, i), std::min(kBlock, count - i));
  }
}

}  // namespace tflserve
