// The element types that C++ has arithmetic for.
#pragma once

#include <cstdint>
#include <type_traits>

#include "runtime/graph/dtype.h"

namespace tflserve {

// `use(T())` for the T that stores `type`, which is uint8_t for bools. For any other type, a
// value-initialized result.
template <typename Use>
auto WithNumberType(DType type, const Use& use) -> decltype(use(float())) {
  // clang-format off
  switch (type) {
    case DType::kBool:  // NOLINT(bugprone-branch-clone): each passes another type.
    case DType::kUint8:   return use(uint8_t());
    case DType::kInt8:    return use(int8_t());
    case DType::kInt16:   return use(int16_t());
    case DType::kUint16:  return use(uint16_t());
    case DType::kInt32:   return use(int32_t());
    case DType::kUint32:  return use(uint32_t());
    case DType::kInt64:   return use(int64_t());
    case DType::kUint64:  return use(uint64_t());
    case DType::kFloat32: return use(float());
    case DType::kFloat64: return use(double());
    default:              return decltype(use(float()))();
  }
  // clang-format on
}

// `value` in a type whose sums and products wrap around where T's would overflow.
template <typename T>
constexpr auto Wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<decltype(+value)>>(value);
  } else {
    return value;
  }
}

}  // namespace tflserve
