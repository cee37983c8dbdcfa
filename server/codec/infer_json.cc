#include "server/codec/infer_json.h"

#include <algorithm>

#include "runtime/graph/strings.h"
#include "server/codec/infer.h"
#include "server/codec/json_tensor.h"
#include "server/codec/text.h"

namespace tflserve::server {
namespace {

StatusOr<std::string> RequiredString(const Json& object, const char* name) {
  const Json* value = Member(object, name);
  if (value == nullptr || !value->IsString()) return Invalid("\"{}\" must be a string", name);
  return std::string(TextOf(*value));
}

// Calls `visit(name, value)`, which returns a Status, for each of the object's "parameters".
template <typename Visit>
Status ForEachParameter(const Json& object, const Visit& visit) {
  const Json* parameters = Member(object, "parameters");
  if (parameters == nullptr || parameters->IsNull()) return OkStatus();
  if (!parameters->IsObject()) return Invalid("\"parameters\" must be an object");
  for (const auto& member : parameters->GetObject()) {
    RETURN_IF_ERROR(visit(TextOf(member.name), member.value));
  }
  return OkStatus();
}

Status ReadBool(std::string_view key, const Json& value, bool& target) {
  if (!value.IsBool()) return Invalid("parameter {} must be a bool", Quoted(key));
  target = value.GetBool();
  return OkStatus();
}

Parameter ToParameter(const Json& value) {
  if (value.IsBool()) return value.GetBool();
  if (value.IsUint64()) return value.GetUint64();
  if (value.IsString()) return std::string(TextOf(value));
  return {};
}

Status ReadShape(const Json& tensor, Shape& shape) {
  const Json* sizes = Member(tensor, "shape");
  if (sizes == nullptr || !sizes->IsArray() ||
      !std::all_of(sizes->Begin(), sizes->End(), [](const Json& size) { return size.IsInt64(); })) {
    return Invalid("\"shape\" must be a list of integers");
  }
  for (const Json& size : sizes->GetArray()) shape.Append(size.GetInt64());
  return OkStatus();
}

Status ReadData(const Json& data, Input& input, Request& request) {
  ASSIGN_OR_RETURN(TensorBuilder builder, TensorBuilder::For(request, input));
  const Shape nesting = NestingOf(data);
  RETURN_IF_ERROR(AddNested(data, nesting.rank() > 1 ? input.shape : nesting, builder));
  return builder.Finish();
}

Status DecodeInput(const Json& tensor, ByteRun& binary, Input& input, Request& request) {
  ASSIGN_OR_RETURN(const std::string datatype, RequiredString(tensor, "datatype"));
  ASSIGN_OR_RETURN(const WireType* type, FromInferName(datatype));
  input.type = type->type;
  RETURN_IF_ERROR(ReadShape(tensor, input.shape));
  const Json* size = nullptr;
  RETURN_IF_ERROR(ForEachParameter(tensor, [&](std::string_view key, const Json& value) {
    if (key == "binary_data_size") size = &value;
    return CheckTensorParameter(key);
  }));
  const Json* data = Member(tensor, "data");
  if ((data == nullptr) == (size == nullptr)) {
    return Invalid(R"(it must have either "data" or the parameter "binary_data_size")");
  }
  if (data != nullptr) return ReadData(*data, input, request);
  if (!size->IsInt64() || size->GetInt64() < 0 || size->GetInt64() > binary.size()) {
    return Invalid("binary_data_size must be from 0 to {}, which is what the body has left",
                   binary.size());
  }
  return SetRawContents(request, input, binary.Take(size->GetInt64()));
}

Status DecodeInputs(const Json& document, ByteRun binary, Request& request) {
  const Json* inputs = Member(document, "inputs");
  if (inputs == nullptr || !inputs->IsArray()) return Invalid("\"inputs\" must be a list");
  for (const Json& tensor : inputs->GetArray()) {
    ASSIGN_OR_RETURN(std::string name, RequiredString(tensor, "name"));
    ASSIGN_OR_RETURN(Input * input, request.AddInput(std::move(name)));
    RETURN_IF_ERROR(WithinInput(input->name, DecodeInput(tensor, binary, *input, request)));
  }
  if (binary.empty()) return OkStatus();
  return Invalid("the body has {} bytes after its last tensor", binary.size());
}

Status DecodeOutputs(const Json& document, BinaryOutputs& binary, Request& request) {
  const Json* outputs = Member(document, "outputs");
  if (outputs == nullptr || outputs->IsNull()) return OkStatus();
  if (!outputs->IsArray()) return Invalid("\"outputs\" must be a list");
  for (const Json& output : outputs->GetArray()) {
    ASSIGN_OR_RETURN(std::string name, RequiredString(output, "name"));
    RETURN_IF_ERROR(request.AddOutput(std::move(name)));
    bool is_binary = binary.by_default;
    RETURN_IF_ERROR(ForEachParameter(output, [&](std::string_view key, const Json& value) {
      return key == "binary_data" ? ReadBool(key, value, is_binary) : CheckTensorParameter(key);
    }));
    binary.listed.push_back(is_binary);
  }
  return OkStatus();
}

// The size of what AppendRawContents appends.
int64_t RawSize(const TensorView& tensor) {
  if (tensor.type != DType::kString) return std::ssize(tensor.bytes);
  const StringsView strings(tensor.bytes.data());
  int64_t size = 0;
  for (int64_t i = 0; i < strings.size(); ++i) size += 4 + std::ssize(strings[i]);
  return size;
}

Status CheckOutput(const Output& output, bool binary) {
  RETURN_IF_ERROR(InferTypeName(output).status());
  if (binary || output.value.type != DType::kString) return OkStatus();
  const StringsView strings(output.value.bytes.data());
  for (int64_t index = 0; index < strings.size(); ++index) {
    if (IsUtf8(strings[index])) continue;
    return Invalid("output {} is not UTF-8; ask for it with binary_data", Quoted(output.name));
  }
  return OkStatus();
}

void WriteOutput(const Output& output, bool binary, JsonWriter& out) {
  const TensorView& tensor = output.value;
  out.Object([&] {
    out.Key("name").String(output.name);
    out.Key("datatype").String(*InferTypeName(output));
    out.Key("shape").Array([&] {
      for (const int64_t size : tensor.shape) out.Signed(size);
    });
    if (binary) {
      out.Key("parameters").Object([&] { out.Key("binary_data_size").Signed(RawSize(tensor)); });
    } else {
      WriteNested(tensor, 0, {tensor.shape.Count()}, false, out.Key("data"));
    }
  });
}

}  // namespace

StatusOr<BinaryOutputs> DecodeInferJson(std::string_view text, std::string_view binary,
                                        Request& request) {
  rapidjson::Document document;
  RETURN_IF_ERROR(ParseJson(text, document));
  if (const Json* id = Member(document, "id"); id != nullptr && !id->IsNull()) {
    ASSIGN_OR_RETURN(std::string given, RequiredString(document, "id"));
    RETURN_IF_ERROR(request.SetId(std::move(given)));
  }
  BinaryOutputs outputs;
  RETURN_IF_ERROR(ForEachParameter(document, [&](std::string_view key, const Json& value) {
    return key == "binary_data_output" ? ReadBool(key, value, outputs.by_default)
                                       : SetRequestParameter(key, ToParameter(value), request);
  }));
  RETURN_IF_ERROR(DecodeInputs(document, ByteRun(binary), request));
  RETURN_IF_ERROR(DecodeOutputs(document, outputs, request));
  return outputs;
}

Status DecodeBareTensor(std::string_view body, const std::vector<TensorSpec>& inputs,
                        Request& request) {
  if (inputs.size() != 1 || ByteWidth(inputs[0].type) == 0 ||
      std::count(inputs[0].shape.begin(), inputs[0].shape.end(), -1) > 1) {
    return Invalid(
        "a body without JSON needs a model with one numeric input, "
        "and at most one open dimension");
  }
  ASSIGN_OR_RETURN(Input * input, request.AddInput(inputs[0].name));
  input->type = inputs[0].type;
  int64_t open_size = std::ssize(body) / ByteWidth(input->type);
  for (const int64_t size : inputs[0].shape) open_size /= std::max<int64_t>(size, 1);
  for (const int64_t size : inputs[0].shape) input->shape.Append(size < 0 ? open_size : size);
  return WithinInput(input->name, SetRawContents(request, *input, ByteRun(body)));
}

StatusOr<InferBody> EncodeInferJson(const Reply& reply, const BinaryOutputs& binary) {
  const std::span<const Output> outputs = reply.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) RETURN_IF_ERROR(CheckOutput(outputs[i], binary[i]));
  JsonWriter out(reply.EncodedSizeHint());
  out.Object([&] {
    out.Key("model_name").String(reply.model);
    out.Key("model_version").String(std::to_string(reply.version));
    if (!reply.id.empty()) out.Key("id").String(reply.id);
    out.Key("outputs").Array([&] {
      for (size_t i = 0; i < outputs.size(); ++i) WriteOutput(outputs[i], binary[i], out);
    });
  });
  InferBody body{.bytes = out.Take()};
  body.json_size = std::ssize(body.bytes);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (binary[i]) AppendRawContents(outputs[i].value, body.bytes);
    body.has_binary |= binary[i];
  }
  return body;
}

}  // namespace tflserve::server
