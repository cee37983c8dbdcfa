#include "server/codec/infer.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "runtime/base/text.h"
#include "server/codec/tensor_builder.h"
#include "server/codec/types.h"
#include "server/codec/wire.h"
#include "server/system/heap.h"

namespace tflserve::server {
namespace {

using wire::Delimited;
using wire::Field;
using wire::Varint;

// Field numbers, as in proto/inference.proto.
enum MessageField { kModelName = 1, kModelVersion = 2, kId = 3, kParameters = 4 };
enum RequestField { kInputs = 5, kRequestedOutputs = 6, kRawInputs = 7 };
enum ResponseField { kOutputs = 5, kRawOutputs = 6 };
enum StreamField { kErrorMessage = 1, kResponse = 2 };
enum TensorField { kName = 1, kDatatype = 2, kShape = 3, kTensorParameters = 4, kContents = 5 };
enum InnerField { kKey = 1, kValue = 2, kOutputParameters = 2 };
enum ParameterField { kBool = 1, kInt64 = 2, kString = 3, kUint64 = 5 };

constexpr size_t kLongestSequenceId = 256;

template <typename T>
Status Assign(std::string_view key, Parameter& value, std::string_view expected, T& target) {
  T* held = std::get_if<T>(&value);
  if (held == nullptr) return Invalid("parameter {} must be {}", Quoted(key), expected);
  target = std::move(*held);
  return OkStatus();
}

Status SetSequenceId(std::string_view key, Parameter& value, std::string& id) {
  if (const auto* number = std::get_if<uint64_t>(&value)) {
    value = *number == 0 ? "" : std::to_string(*number);
  }
  RETURN_IF_ERROR(Assign(key, value, "a whole number or a string", id));
  if (id.size() <= kLongestSequenceId) return OkStatus();
  return Invalid("sequence_id has {} bytes; the limit is {}", id.size(), kLongestSequenceId);
}

Status DecodeParameter(ByteRun message, Request& request) {
  ASSIGN_OR_RETURN(const wire::MapEntry entry, wire::ReadMapEntry(message));
  Parameter value;
  RETURN_IF_ERROR(wire::ForEachField(entry.value, [&](const Field& field) {
    if (field.tag == Varint(kBool)) value = field.value != 0;
    if (field.tag == Varint(kInt64) || field.tag == Varint(kUint64)) value = field.value;
    if (field.tag == Delimited(kString)) value = field.bytes.ToString();
    return OkStatus();
  }));
  return SetRequestParameter(entry.key, std::move(value), request);
}

Status CheckParameterEntry(ByteRun message) {
  ASSIGN_OR_RETURN(const wire::MapEntry entry, wire::ReadMapEntry(message));
  return CheckTensorParameter(entry.key);
}

Status DecodeRequestedOutput(ByteRun message, Request& request) {
  std::string name;
  RETURN_IF_ERROR(wire::ForEachField(message, [&](const Field& field) {
    if (field.tag == Delimited(kName)) name = field.bytes.ToString();
    return field.tag == Delimited(kOutputParameters) ? CheckParameterEntry(field.bytes)
                                                     : OkStatus();
  }));
  return request.AddOutput(std::move(name));
}

// All but the values. Returns the InferTensorContents.
StatusOr<ByteRun> DecodeInputHeader(ByteRun message, Input& input) {
  std::string datatype;
  ByteRun contents;
  RETURN_IF_ERROR(wire::ForEachField(message, [&](const Field& field) {
    if (field.tag == Delimited(kName)) input.name = field.bytes.ToString();
    if (field.tag == Delimited(kDatatype)) datatype = field.bytes.ToString();
    if (field.tag == Delimited(kContents)) contents = field.bytes;
    if (field.tag == Delimited(kTensorParameters)) return CheckParameterEntry(field.bytes);
    if (field.tag != Delimited(kShape) && field.tag != Varint(kShape)) return OkStatus();
    return wire::ForEachVarint(field.bytes, [&](uint64_t size) {
      input.shape.Append(static_cast<int64_t>(size));
      return OkStatus();
    });
  }));
  const StatusOr<const WireType*> type = FromInferName(datatype);
  if (!type.ok()) return WithinInput(input.name, type.status());
  input.type = (*type)->type;
  return contents;
}

Status SetListedContents(Request& request, Input& input, ByteRun contents) {
  const WireType& type = *FindWireType(input.type);
  ASSIGN_OR_RETURN(TensorBuilder builder, TensorBuilder::For(request, input));
  RETURN_IF_ERROR(wire::ForEachField(contents, [&](const Field& field) {
    if (field.number() == type.infer_field) return builder.AddListed(type.listing, field);
    if (type.infer_field == 0) return Invalid("{} needs raw_input_contents", type.infer_name);
    return Invalid("it has values in field {} of its contents; those of {} belong in field {}",
                   field.number(), type.infer_name, type.infer_field);
  }));
  return builder.Finish();
}

using Runs = absl::InlinedVector<ByteRun, 4>;

Status SetContents(const Runs& listed, const Runs& raw, Request& request) {
  if (!raw.empty() && raw.size() != listed.size()) {
    return Invalid("the request has {} inputs but {} raw_input_contents", listed.size(),
                   raw.size());
  }
  if (!raw.empty() && !std::all_of(listed.begin(), listed.end(), std::mem_fn(&ByteRun::empty))) {
    return Invalid("the request has both contents and raw_input_contents; send one of them");
  }
  for (size_t index = 0; index < listed.size(); ++index) {
    Input& input = request.inputs[index];
    RETURN_IF_ERROR(WithinInput(input.name, raw.empty()
                                                ? SetListedContents(request, input, listed[index])
                                                : SetRawContents(request, input, raw[index])));
  }
  return OkStatus();
}

Status EncodeResponse(const Reply& reply, std::string& message) {
  wire::Writer out(message);
  out.Bytes(kModelName, reply.model);
  out.Bytes(kModelVersion, std::to_string(reply.version));
  if (!reply.id.empty()) out.Bytes(kId, reply.id);
  for (const Output& output : reply.outputs) {
    ASSIGN_OR_RETURN(const std::string_view datatype, InferTypeName(output));
    out.Nested(kOutputs, [&] {
      out.Bytes(kName, output.name);
      out.Bytes(kDatatype, datatype);
      for (const int64_t size : output.value.shape) out.Integer(kShape, size);
    });
  }
  for (const Output& output : reply.outputs) {
    out.Nested(kRawOutputs, [&] { AppendRawContents(output.value, message); });
  }
  return OkStatus();
}

void MarkFinal(wire::Writer& out) {
  out.Nested(kParameters, [&] {
    out.Bytes(kKey, "triton_final_response");
    out.Nested(kValue, [&] { out.Integer(kBool, 1); });
  });
}

}  // namespace

Status SetRequestParameter(std::string_view key, Parameter value, Request& request) {
  if (key == "signature") return Assign(key, value, "a string", request.signature);
  if (key == "sequence_id") return SetSequenceId(key, value, request.sequence.id);
  if (key == "sequence_start") return Assign(key, value, "a bool", request.sequence.start);
  if (key == "sequence_end") return Assign(key, value, "a bool", request.sequence.end);
  if (key == "timeout") {
    constexpr uint64_t kYearInMicroseconds = 365ULL * 24 * 3600 * 1000 * 1000;
    uint64_t microseconds = 0;
    RETURN_IF_ERROR(Assign(key, value, "a whole number of microseconds", microseconds));
    request.queue_timeout_us = static_cast<int64_t>(std::min(microseconds, kYearInMicroseconds));
  }
  return OkStatus();
}

Status CheckTensorParameter(std::string_view key) {
  if (key != "classification" && key != "shared_memory_region") return OkStatus();
  return Unsupported("the tensor parameter {} is not supported", Quoted(key));
}

StatusOr<std::string_view> InferTypeName(const Output& output) {
  const WireType* type = FindWireType(output.value.type);
  if (type != nullptr && !type->infer_name.empty()) return type->infer_name;
  return CannotSend(output.name, output.value.type, "the Open Inference Protocol");
}

Status DecodeInfer(ByteRun message, Request& request) {
  Runs listed;
  Runs raw;
  RETURN_IF_ERROR(wire::ForEachField(message, [&](const Field& field) -> Status {
    switch (field.tag) {
      case Delimited(kModelName):
        request.model.name = field.bytes.ToString();
        return OkStatus();
      case Delimited(kModelVersion):
        return request.model.SetVersion(field.bytes.ToString());
      case Delimited(kId):
        return request.SetId(field.bytes.ToString());
      case Delimited(kParameters):
        return DecodeParameter(field.bytes, request);
      case Delimited(kInputs): {
        ASSIGN_OR_RETURN(Input * input, request.AddInput(""));
        ASSIGN_OR_RETURN(listed.emplace_back(), DecodeInputHeader(field.bytes, *input));
        return OkStatus();
      }
      case Delimited(kRequestedOutputs):
        return DecodeRequestedOutput(field.bytes, request);
      case Delimited(kRawInputs):
        if (raw.size() == kMaxTensorsPerRequest) return Invalid("too many raw_input_contents");
        raw.push_back(field.bytes);
        return OkStatus();
      default:
        return OkStatus();
    }
  }));
  return SetContents(listed, raw, request);
}

StatusOr<std::string> EncodeInfer(const Reply& reply) {
  std::string message = EmptyMessage(reply.EncodedSizeHint());
  RETURN_IF_ERROR(EncodeResponse(reply, message));
  return message;
}

StatusOr<std::string> EncodeStreamedInfer(const Reply& reply) {
  std::string message = EmptyMessage(reply.EncodedSizeHint());
  wire::Writer out(message);
  Status status;
  out.Nested(kResponse, [&] {
    MarkFinal(out);
    status = EncodeResponse(reply, message);
  });
  RETURN_IF_ERROR(status);
  return message;
}

std::string EncodeStreamedError(std::string_view id, const Status& error) {
  std::string message;
  wire::Writer out(message);
  out.Bytes(kErrorMessage, Message(error));
  out.Nested(kResponse, [&] {
    out.Bytes(kId, id);
    MarkFinal(out);
  });
  return message;
}

}  // namespace tflserve::server
