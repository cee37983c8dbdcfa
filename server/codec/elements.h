#pragma once

#include <cstdint>

#include "runtime/graph/tensor.h"

namespace tflserve::server {

// Calls `visit(values)` with a span of the integer type that the tensor is stored in: uint8_t for
// bools, and uint16_t for 16-bit floats.
template <typename Visit>
void VisitIntegers(const TensorView& tensor, const Visit& visit) {
  switch (tensor.type) {
    case DType::kInt8:
      return visit(tensor.values<int8_t>());
    case DType::kInt16:
      return visit(tensor.values<int16_t>());
    case DType::kInt32:
      return visit(tensor.values<int32_t>());
    case DType::kInt64:
      return visit(tensor.values<int64_t>());
    case DType::kUint8:
    case DType::kBool:
      return visit(tensor.values<uint8_t>());
    case DType::kUint32:
      return visit(tensor.values<uint32_t>());
    case DType::kUint64:
      return visit(tensor.values<uint64_t>());
    default:
      return visit(tensor.values<uint16_t>());
  }
}

}  // namespace tflserve::server
