// Element types.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/base/text.h"

namespace tflserve {

// The values are those of the file format.
enum class DType : uint8_t {
  kFloat32,
  kFloat16,
  kInt32,
  kUint8,
  kInt64,
  kString,
  kBool,
  kInt16,
  kComplex64,
  kInt8,
  kFloat64,
  kComplex128,
  kUint64,
  kResource,
  kVariant,
  kUint32,
  kUint16,
  kInt4,
  kBfloat16,
  kInt2,
  kUint4,
  kFloat8E4m3,
  kFloat8E5m2,
};
inline constexpr int kDTypeCount = static_cast<int>(DType::kFloat8E5m2) + 1;

// "float32", "int8", ...
std::string_view ToString(DType type);

// 0 for strings, variants and resources, whose size does not follow from their shape.
constexpr int BitWidth(DType type) {
  using enum DType;
  switch (type) {
    case kString:
    case kResource:
    case kVariant:
      return 0;
    case kInt2:
      return 2;
    case kInt4:
    case kUint4:
      return 4;
    case kUint8:
    case kInt8:
    case kBool:
    case kFloat8E4m3:
    case kFloat8E5m2:
      return 8;
    case kFloat16:
    case kBfloat16:
    case kInt16:
    case kUint16:
      return 16;
    case kFloat32:
    case kInt32:
    case kUint32:
      return 32;
    case kInt64:
    case kUint64:
    case kFloat64:
    case kComplex64:
      return 64;
    case kComplex128:
      return 128;
  }
  return 0;
}

constexpr bool HasFixedWidth(DType type) { return BitWidth(type) != 0; }

// 0 also for types narrower than a byte.
constexpr int ByteWidth(DType type) { return BitWidth(type) / 8; }

// Narrow types are packed with no padding, the first element in the low bits.
constexpr int64_t ByteSize(DType type, int64_t count) { return (count * BitWidth(type) + 7) / 8; }

template <typename T>
inline constexpr DType kDTypeOf = T::kDType;
// clang-format off
template <> inline constexpr DType kDTypeOf<float> = DType::kFloat32;
template <> inline constexpr DType kDTypeOf<double> = DType::kFloat64;
template <> inline constexpr DType kDTypeOf<bool> = DType::kBool;
template <> inline constexpr DType kDTypeOf<int8_t> = DType::kInt8;
template <> inline constexpr DType kDTypeOf<int16_t> = DType::kInt16;
template <> inline constexpr DType kDTypeOf<int32_t> = DType::kInt32;
template <> inline constexpr DType kDTypeOf<int64_t> = DType::kInt64;
template <> inline constexpr DType kDTypeOf<uint8_t> = DType::kUint8;
template <> inline constexpr DType kDTypeOf<uint16_t> = DType::kUint16;
template <> inline constexpr DType kDTypeOf<uint32_t> = DType::kUint32;
template <> inline constexpr DType kDTypeOf<uint64_t> = DType::kUint64;
// clang-format on

// Element `index` of packed int4, uint4 or int2 data.
constexpr int PackedElement(DType type, const uint8_t* data, int64_t index) {
  const int bits = BitWidth(type);
  const int raw = (data[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
  const int sign = type == DType::kUint4 ? 0 : 1 << (bits - 1);
  return (raw ^ sign) - sign;
}

}  // namespace tflserve

template <>
struct fmt::formatter<tflserve::DType> : tflserve::FormatByToString {};
