#include "server/codec/predict.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/base/arithmetic.h"
#include "runtime/graph/strings.h"
#include "server/codec/elements.h"
#include "server/codec/tensor_builder.h"
#include "server/codec/types.h"
#include "server/codec/wire.h"
#include "server/system/heap.h"

namespace tflserve::server {
namespace {

using wire::Delimited;
using wire::Field;
using wire::Varint;

// Field numbers, as in proto/serving.proto and proto/tensorflow.proto.
enum RequestField { kRequestSpec = 1, kInputs = 2, kOutputFilter = 3 };
enum ResponseField { kOutputs = 1, kResponseSpec = 2 };
enum SpecField { kName = 1, kVersion = 2, kSignatureName = 3, kVersionLabel = 4 };
enum TensorField { kDtype = 1, kShape = 2, kContent = 4, kFirstList = 5, kLastList = 18 };
enum InnerField { kKey = 1, kValue = 2, kDim = 2, kDimSize = 1, kWrapped = 1 };

Status DecodeSpec(ByteRun spec, Request& request) {
  return wire::ForEachField(spec, [&](const Field& field) -> Status {
    if (field.tag == Delimited(kName)) {
      request.model.name = field.bytes.ToString();
    } else if (field.tag == Delimited(kSignatureName)) {
      request.signature = field.bytes.ToString();
    } else if (field.tag == Delimited(kVersionLabel)) {
      request.model.label = field.bytes.ToString();
      request.model.version.reset();
    } else if (field.tag == Delimited(kVersion)) {
      ASSIGN_OR_RETURN(const Field wrapped, wire::Find(field.bytes, Varint(kWrapped)));
      request.model.version = static_cast<int64_t>(wrapped.value);
      request.model.label.clear();
    }
    return OkStatus();
  });
}

Status DecodeShape(ByteRun message, Shape& shape) {
  return wire::ForEachField(message, [&](const Field& field) -> Status {
    if (field.tag != Delimited(kDim)) return OkStatus();
    ASSIGN_OR_RETURN(const Field size, wire::Find(field.bytes, Varint(kDimSize)));
    shape.Append(static_cast<int64_t>(size.value));
    return OkStatus();
  });
}

// Strings in `tensor_content` are all the lengths, as varints, and then all the contents.
Status AddStringContent(ByteRun content, int64_t count, TensorBuilder& builder) {
  const auto cut_short = [] { return Invalid("the strings in tensor_content are cut short"); };
  ByteRun lengths = content;
  for (int64_t index = 0; index < count; ++index) {
    if (!wire::TakeVarint(content)) return cut_short();
  }
  for (int64_t index = 0; index < count; ++index) {
    const uint64_t length = wire::TakeVarint(lengths).value_or(0);
    if (length > static_cast<uint64_t>(content.size())) return cut_short();
    RETURN_IF_ERROR(builder.AddString(content.Take(static_cast<int64_t>(length))));
  }
  return content.empty() ? OkStatus() : Invalid("tensor_content goes on after the last string");
}

Status AddLists(ByteRun tensor, const WireType& type, TensorBuilder& builder) {
  return wire::ForEachField(tensor, [&](const Field& field) {
    if (field.number() == type.tensorflow_field) return builder.AddListed(type.listing, field);
    if (field.number() < kFirstList || field.number() > kLastList) return OkStatus();
    return Invalid("it has values in TensorProto field {}; those of {} belong in field {}",
                   field.number(), type.type, type.tensorflow_field);
  });
}

Status DecodeTensor(ByteRun tensor, Request& request, Input& input) {
  uint64_t code = 0;
  ByteRun content;
  bool has_lists = false;
  RETURN_IF_ERROR(wire::ForEachField(tensor, [&](const Field& field) {
    if (field.tag == Varint(kDtype)) code = field.value;
    if (field.tag == Delimited(kContent)) content = field.bytes;
    has_lists |= field.number() >= kFirstList && field.number() <= kLastList;
    return field.tag == Delimited(kShape) ? DecodeShape(field.bytes, input.shape) : OkStatus();
  }));
  ASSIGN_OR_RETURN(const WireType* type, FromTensorFlowCode(code));
  input.type = type->type;
  ASSIGN_OR_RETURN(TensorBuilder builder, TensorBuilder::For(request, input));
  if (content.empty()) {
    RETURN_IF_ERROR(AddLists(tensor, *type, builder));
    RETURN_IF_ERROR(builder.RepeatLast());
  } else if (has_lists) {
    return Invalid("it has both tensor_content and a list of values; send one of them");
  } else if (input.type == DType::kString) {
    RETURN_IF_ERROR(AddStringContent(content, input.shape.Count(), builder));
  } else {
    RETURN_IF_ERROR(builder.AddRaw(content));
  }
  return builder.Finish();
}

Status DecodeInput(ByteRun message, Request& request) {
  ASSIGN_OR_RETURN(wire::MapEntry entry, wire::ReadMapEntry(message));
  ASSIGN_OR_RETURN(Input * input, request.AddInput(std::move(entry.key)));
  return WithinInput(input->name, DecodeTensor(entry.value, request, *input));
}

bool IsVarint(Listing listing) {
  return listing != Listing::kFixed32 && listing != Listing::kFixed64 && listing != Listing::kBytes;
}

template <typename T>
int64_t MostVarintBytes(std::span<const T> values) {
  constexpr int64_t kOfNegative = 10;
  const int64_t negatives =
      std::count_if(values.begin(), values.end(), [](T value) { return std::cmp_less(value, 0); });
  return negatives * kOfNegative +
         (std::ssize(values) - negatives) * CeilDiv(std::numeric_limits<T>::digits, 7);
}

void EncodeValues(const TensorView& tensor, const WireType& type, bool as_content,
                  wire::Writer& out) {
  if (type.listing == Listing::kBytes) {
    const StringsView strings(tensor.bytes.data());
    for (int64_t i = 0; i < strings.size(); ++i) out.Bytes(type.tensorflow_field, strings[i]);
  } else if (as_content) {
    out.Bytes(kContent, AsText(tensor.bytes));
  } else if (!IsVarint(type.listing)) {
    out.Bytes(type.tensorflow_field, AsText(tensor.bytes));
  } else {
    out.Nested(type.tensorflow_field, [&] {
      VisitIntegers(tensor, [&](auto values) {
        for (const auto value : values) out.BareVarint(static_cast<uint64_t>(value));
      });
    });
  }
}

void EncodeTensor(const TensorView& tensor, const WireType& type, bool as_content,
                  wire::Writer& out) {
  out.Integer(kDtype, type.tensorflow_code);
  out.Nested(kShape, [&] {
    for (const int64_t size : tensor.shape) out.Nested(kDim, [&] { out.Integer(kDimSize, size); });
  });
  EncodeValues(tensor, type, as_content, out);
}

void EncodeEntry(int field, const Output& tensor, const WireType& type, bool as_content,
                 wire::Writer& out) {
  out.Nested(field, [&] {
    out.Bytes(kKey, tensor.name);
    out.Nested(kValue, [&] { EncodeTensor(tensor.value, type, as_content, out); });
  });
}

void EncodeSpec(int field, std::string_view name, std::optional<int64_t> version,
                std::string_view signature, wire::Writer& out) {
  out.Nested(field, [&] {
    out.Bytes(kName, name);
    if (version) out.Nested(kVersion, [&] { out.Integer(kWrapped, *version); });
    out.Bytes(kSignatureName, signature);
  });
}

// Copies the inputs to aligned memory, which lasts as long as `copies`.
std::vector<Output> ViewInputs(const Request& request, std::vector<Bytes>& copies) {
  std::vector<Output> views;
  for (const Input& input : request.inputs) {
    const auto copy = [&](std::byte* to) { input.data.CopyTo(to); };
    copies.push_back(Bytes::Make<std::byte>(input.data.size(), copy));
    views.push_back({input.name, {input.type, input.shape, copies.back().span()}});
  }
  return views;
}

}  // namespace

Status DecodePredict(ByteRun message, Request& request) {
  return wire::ForEachField(message, [&](const Field& field) {
    switch (field.tag) {
      case Delimited(kRequestSpec):
        return DecodeSpec(field.bytes, request);
      case Delimited(kInputs):
        return DecodeInput(field.bytes, request);
      case Delimited(kOutputFilter):
        return request.AddOutput(field.bytes.ToString());
      default:
        return OkStatus();
    }
  });
}

StatusOr<std::string> EncodePredict(const Reply& reply, bool as_tensor_content) {
  std::string message = EmptyMessage(reply.EncodedSizeHint());
  wire::Writer out(message);
  for (const Output& output : reply.outputs) {
    const WireType* type = FindWireType(output.value.type);
    if (type == nullptr) return CannotSend(output.name, output.value.type, "TensorProto");
    EncodeEntry(kOutputs, output, *type, as_tensor_content, out);
  }
  EncodeSpec(kResponseSpec, reply.model, reply.version, reply.signature, out);
  return message;
}

int64_t PredictReplyBytes(const Reply& reply, bool as_tensor_content) {
  int64_t bytes = 0;
  for (const Output& output : reply.outputs) {
    const WireType* type = FindWireType(output.value.type);
    if (as_tensor_content || type == nullptr || !IsVarint(type->listing)) {
      bytes += std::ssize(output.value.bytes);
    } else {
      VisitIntegers(output.value, [&](auto values) { bytes += MostVarintBytes(values); });
    }
  }
  return bytes;
}

std::string EncodePredictRequest(const Request& request) {
  std::string message;
  wire::Writer out(message);
  EncodeSpec(kRequestSpec, request.model.name, request.model.version, request.signature, out);
  std::vector<Bytes> copies;
  for (const Output& input : ViewInputs(request, copies)) {
    EncodeEntry(kInputs, input, *FindWireType(input.value.type), true, out);
  }
  return message;
}

Status DecodePredictResponse(ByteRun message, const std::function<Status(const Reply&)>& receive) {
  Request tensors(Protocol::kTensorFlowServing, std::numeric_limits<int32_t>::max());
  RETURN_IF_ERROR(wire::ForEachField(message, [&](const Field& field) {
    return field.tag == Delimited(kOutputs) ? DecodeInput(field.bytes, tensors) : OkStatus();
  }));
  std::vector<Bytes> copies;
  return receive({.outputs = ViewInputs(tensors, copies)});
}

}  // namespace tflserve::server
