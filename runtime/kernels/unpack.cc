#include "runtime/kernels/unpack.h"

namespace tflserve {
namespace {

template <DType kType>
void Unpack(const uint8_t* __restrict packed, int64_t first, int64_t count,
            int8_t* __restrict out) {
  constexpr int kPerByte = 8 / BitWidth(kType);
  const auto element = [](const uint8_t* data, int64_t index) {
    return static_cast<int8_t>(PackedElement(kType, data, index));
  };
  for (; count > 0 && first % kPerByte != 0; --count) *out++ = element(packed, first++);
  packed += first / kPerByte;
  // With whole bytes the shifts are constants, and the loop is vectorized.
  for (int64_t byte = 0; byte < count / kPerByte; ++byte) {
    for (int i = 0; i < kPerByte; ++i) out[byte * kPerByte + i] = element(packed + byte, i);
  }
  for (int64_t i = count - count % kPerByte; i < count; ++i) out[i] = element(packed, i);
}

}  // namespace

void UnpackIntegers(DType type, const uint8_t* packed, int64_t first, int64_t count, int8_t* out) {
  if (type == DType::kInt4) return Unpack<DType::kInt4>(packed, first, count, out);
  if (type == DType::kInt2) return Unpack<DType::kInt2>(packed, first, count, out);
  Unpack<DType::kUint4>(packed, first, count, out);
}

}  // namespace tflserve
