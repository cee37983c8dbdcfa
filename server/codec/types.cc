#include "server/codec/types.h"

#include <array>

#include "runtime/base/text.h"

namespace tflserve::server {
namespace {

constexpr std::array kWireTypes = std::to_array<WireType>({
    {DType::kFloat32, Listing::kFixed32, 1, 5, "FP32", 6},
    {DType::kInt32, Listing::kInt32, 3, 7, "INT32", 2},
    {DType::kUint8, Listing::kInt32, 4, 7, "UINT8", 4},
    {DType::kInt8, Listing::kInt32, 6, 7, "INT8", 2},
    {DType::kInt64, Listing::kInt64, 9, 10, "INT64", 3},
    {DType::kString, Listing::kBytes, 7, 8, "BYTES", 8},
    {DType::kBool, Listing::kUint64, 10, 11, "BOOL", 1},
    {DType::kInt16, Listing::kInt32, 5, 7, "INT16", 2},
    {DType::kUint16, Listing::kInt32, 17, 7, "UINT16", 4},
    {DType::kUint32, Listing::kUint32, 22, 16, "UINT32", 4},
    {DType::kUint64, Listing::kUint64, 23, 17, "UINT64", 5},
    {DType::kFloat64, Listing::kFixed64, 2, 6, "FP64", 7},
    {DType::kFloat16, Listing::kInt32, 19, 13, "FP16", 0},
    {DType::kBfloat16, Listing::kInt32, 14, 13, "BF16", 0},
    {DType::kComplex64, Listing::kFixed32, 8, 9, "", 0},
    {DType::kComplex128, Listing::kFixed64, 18, 12, "", 0},
    // TensorFlow's quantized types are read as the integers that they are stored in.
    {DType::kInt8, Listing::kInt32, 11, 7, "", 0},
    {DType::kUint8, Listing::kInt32, 12, 7, "", 0},
    {DType::kInt32, Listing::kInt32, 13, 7, "", 0},
    {DType::kInt16, Listing::kInt32, 15, 7, "", 0},
    {DType::kUint16, Listing::kInt32, 16, 7, "", 0},
});

}  // namespace

const WireType* FindWireType(DType type) {
  for (const WireType& row : kWireTypes) {
    if (row.type == type) return &row;
  }
  return nullptr;
}

StatusOr<const WireType*> FromTensorFlowCode(uint64_t code) {
  for (const WireType& row : kWireTypes) {
    if (row.tensorflow_code == code) return &row;
  }
  return Invalid("dtype is {}; expected a numeric, bool or string type, such as DT_FLOAT", code);
}

StatusOr<const WireType*> FromInferName(std::string_view name) {
  for (const WireType& row : kWireTypes) {
    if (row.infer_name == name && !name.empty()) return &row;
  }
  return Invalid("datatype is {}; expected one such as FP32, INT64, BOOL or BYTES", Quoted(name));
}

Status CannotSend(std::string_view output, DType type, std::string_view protocol) {
  return Unsupported("output {} is {}, which {} cannot carry", Quoted(output), type, protocol);
}

}  // namespace tflserve::server
