// How each element type is named, and which field lists its values, in the two protocols.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/base/status.h"
#include "runtime/graph/dtype.h"

namespace tflserve::server {

// How a protobuf list holds one value.
enum class Listing : uint8_t { kFixed32, kFixed64, kInt32, kInt64, kUint32, kUint64, kBytes };

struct WireType {
  DType type;
  Listing listing;
  int tensorflow_code;          // Its tensorflow.DataType.
  int tensorflow_field;         // In TensorProto.
  std::string_view infer_name;  // Empty if the Open Inference Protocol lacks the type.
  int infer_field;              // In InferTensorContents; 0 if it only travels raw.
};

// Null for a type that neither protocol has.
const WireType* FindWireType(DType type);

StatusOr<const WireType*> FromTensorFlowCode(uint64_t code);
StatusOr<const WireType*> FromInferName(std::string_view name);

// The error for an output whose type cannot be sent.
Status CannotSend(std::string_view output, DType type, std::string_view protocol);

}  // namespace tflserve::server
