#include "runtime/kernels/accumulate.h"

#include <algorithm>
#include <type_traits>

#include "runtime/kernels/convert.h"

namespace tflserve {
namespace {

template <Fold kFold, typename T>
T Apply(T total, T value) {
  // Narrow unsigned types would be promoted to int, whose overflow is undefined.
  using Wide = std::conditional_t<sizeof(T) < sizeof(int), unsigned, T>;
  if constexpr (kFold == Fold::kReplace) return value;
  if constexpr (kFold == Fold::kAdd) return static_cast<T>(Wide{total} + value);
  if constexpr (kFold == Fold::kMultiply) return static_cast<T>(Wide{total} * value);
  if constexpr (kFold == Fold::kMinimum) return std::min(total, value);
  if constexpr (kFold == Fold::kMaximum) return std::max(total, value);
  if constexpr (kFold == Fold::kAll) return static_cast<T>(total != 0 && value != 0);
  if constexpr (kFold == Fold::kAny) return static_cast<T>(total != 0 || value != 0);
}

template <Fold kFold, typename T>
void Accumulate(const std::byte* from, std::byte* to, CopyAxis row) {
  const T* __restrict values = reinterpret_cast<const T*>(from);
  T* __restrict totals = reinterpret_cast<T*>(to);
  if (row.to == 0) {
    T total = *totals;
    for (int64_t i = 0; i < row.count; ++i) total = Apply<kFold>(total, values[i * row.from]);
    *totals = total;
  } else if (sizeof(T) == 4 && row.from == 1 && row.to == 1) {
    for (int64_t i = 0; i < row.count; ++i) totals[i] = Apply<kFold>(totals[i], values[i]);
  } else {
    for (int64_t i = 0; i < row.count; ++i) {
      totals[i * row.to] = Apply<kFold>(totals[i * row.to], values[i * row.from]);
    }
  }
}

template <Fold kFold, DType kType>
void AccumulateHalves(const std::byte* from, std::byte* to, CopyAxis row) {
  constexpr Encoding kHalf{kType};
  constexpr int64_t kWidth = ByteWidth(kType);
  for (int64_t i = 0; i < row.count; ++i) {
    float total = 0;
    float value = 0;
    ToFloats(kHalf, to + i * row.to * kWidth, &total, 1);
    ToFloats(kHalf, from + i * row.from * kWidth, &value, 1);
    total = Apply<kFold>(total, value);
    FromFloats(kHalf, &total, to + i * row.to * kWidth, 1);
  }
}

// Only order depends on the sign, so the other folds share the unsigned loops.
template <Fold kFold, typename T>
using LoopType = std::conditional_t<kFold == Fold::kMinimum || kFold == Fold::kMaximum, T,
                                    std::make_unsigned_t<T>>;

template <Fold kFold>
Accumulator ForType(DType type) {
  using enum DType;
  // clang-format off
  switch (type) {
    case kFloat16: return AccumulateHalves<kFold, kFloat16>;
    case kBfloat16: return AccumulateHalves<kFold, kBfloat16>;
    case kFloat32: return Accumulate<kFold, float>;
    case kFloat64: return Accumulate<kFold, double>;
    case kInt8: return Accumulate<kFold, LoopType<kFold, int8_t>>;
    case kInt16: return Accumulate<kFold, LoopType<kFold, int16_t>>;
    case kInt32: return Accumulate<kFold, LoopType<kFold, int32_t>>;
    case kInt64: return Accumulate<kFold, LoopType<kFold, int64_t>>;
    case kBool: return Accumulate<kFold == Fold::kAdd ? Fold::kAny : kFold, uint8_t>;
    case kUint8: return Accumulate<kFold, uint8_t>;
    case kUint16: return Accumulate<kFold, uint16_t>;
    case kUint32: return Accumulate<kFold, uint32_t>;
    case kUint64: return Accumulate<kFold, uint64_t>;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace

Accumulator AccumulatorFor(Fold fold, DType type) {
  using enum Fold;
  constexpr Accumulator (*kByFold[])(DType) = {
      ForType<kReplace>, ForType<kAdd>, ForType<kMultiply>, ForType<kMinimum>,
      ForType<kMaximum>, ForType<kAll>, ForType<kAny>};
  return kByFold[static_cast<int>(fold)](type);
}

}  // namespace tflserve
