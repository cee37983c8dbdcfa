#include "server/codec/predict_json.h"

#include <span>

#include "server/codec/json_tensor.h"

namespace tflserve::server {
namespace {

bool IsNamed(const Json& value) { return value.IsObject() && !IsBase64(value); }

// `fill(TensorBuilder&)` adds the values.
template <typename Fill>
Status AddInput(const TensorSpec& spec, const Shape& shape, Request& request, const Fill& fill) {
  ASSIGN_OR_RETURN(Input * input, request.AddInput(spec.name));
  input->type = spec.type;
  input->shape = shape;
  StatusOr<TensorBuilder> builder = TensorBuilder::For(request, *input);
  Status status = builder.ok() ? fill(*builder) : builder.status();
  if (status.ok()) status = builder->Finish();
  return WithinInput(spec.name, status);
}

Status AddColumn(const TensorSpec& spec, const Json& value, Request& request) {
  const Shape shape = NestingOf(value);
  return AddInput(spec, shape, request,
                  [&](TensorBuilder& builder) { return AddNested(value, shape, builder); });
}

Status AddOnlyColumn(std::span<const TensorSpec> specs, const Json& value, Request& request) {
  if (specs.size() == 1) return AddColumn(specs[0], value, request);
  return Invalid("the model has {} inputs, so the request must name them in an object",
                 specs.size());
}

Status DecodeColumns(const Json& inputs, const TensorNames& names, Request& request) {
  if (!IsNamed(inputs)) return AddOnlyColumn(names.specs(), inputs, request);
  for (const auto& member : inputs.GetObject()) {
    const StatusOr<int> index = names.Find(std::string(TextOf(member.name)), "input");
    if (!index.ok()) continue;  // As in TensorFlow Serving.
    RETURN_IF_ERROR(AddColumn(names.specs()[*index], member.value, request));
  }
  return OkStatus();
}

// The input that the first instance holds under `key`, from all instances.
Status AddFromRows(const TensorSpec& spec, const Json& key, const Json& rows, Request& request) {
  const Shape row_shape = NestingOf(rows[0][key]);
  const Shape shape = Join(int64_t{rows.Size()}, row_shape);
  return AddInput(spec, shape, request, [&](TensorBuilder& builder) {
    for (const Json& row : rows.GetArray()) {
      if (!row.IsObject() || row.MemberCount() != rows[0].MemberCount() || !row.HasMember(key)) {
        return Invalid("every instance must be an object with the same keys");
      }
      RETURN_IF_ERROR(AddNested(row[key], row_shape, builder));
    }
    return OkStatus();
  });
}

Status DecodeRows(const Json& rows, const TensorNames& names, Request& request) {
  if (!rows.IsArray() || rows.Empty()) return Invalid("\"instances\" must be a list, not empty");
  if (!IsNamed(rows[0])) return AddOnlyColumn(names.specs(), rows, request);
  if (rows[0].MemberCount() > names.specs().size()) {
    return Invalid("an instance has {} keys; the model has {} inputs", rows[0].MemberCount(),
                   names.specs().size());
  }
  for (const auto& member : rows[0].GetObject()) {
    ASSIGN_OR_RETURN(const int index, names.Find(std::string(TextOf(member.name)), "input"));
    RETURN_IF_ERROR(AddFromRows(names.specs()[index], member.name, rows, request));
  }
  return OkStatus();
}

// `write(const Output&)` writes one: bare if it is the only one, and otherwise under its name.
template <typename Write>
void WriteOutputs(std::span<const Output> outputs, JsonWriter& out, const Write& write) {
  if (outputs.size() == 1) return write(outputs[0]);
  out.Object([&] {
    for (const Output& output : outputs) {
      out.Key(output.name);
      write(output);
    }
  });
}

bool WantsBase64(const Output& output) { return output.name.ends_with("_bytes"); }

StatusOr<int64_t> CountRows(std::span<const Output> outputs) {
  for (const Output& output : outputs) {
    if (output.value.shape.rank() == 0 || output.value.shape[0] != outputs[0].value.shape[0]) {
      return Invalid(
          "output {} has shape {}, so the outputs cannot be cut into rows; "
          "send \"inputs\" in place of \"instances\"",
          Quoted(output.name), output.value.shape);
    }
  }
  return outputs.empty() ? 0 : outputs[0].value.shape[0];
}

void WriteRows(std::span<const Output> outputs, int64_t rows, JsonWriter& out) {
  out.Array([&] {
    for (int64_t row = 0; row < rows; ++row) {
      WriteOutputs(outputs, out, [&](const Output& output) {
        const Shape shape = output.value.shape.After(0);
        WriteNested(output.value, row * shape.Count(), shape, WantsBase64(output), out);
      });
    }
  });
}

}  // namespace

StatusOr<JsonLayout> DecodePredictJson(std::string_view text, const Binder& model,
                                       Request& request) {
  rapidjson::Document document;
  RETURN_IF_ERROR(ParseJson(text, document));
  if (const Json* name = Member(document, "signature_name")) {
    if (!name->IsString()) return Invalid("\"signature_name\" must be a string");
    request.signature = TextOf(*name);
  }
  ASSIGN_OR_RETURN(const int signature, model.FindSignature(request.signature, request.protocol));
  const TensorNames& names = model.input_names(signature);
  const Json* rows = Member(document, "instances");
  const Json* columns = Member(document, "inputs");
  if ((rows == nullptr) == (columns == nullptr)) {
    return Invalid(R"(the request must have either "instances" or "inputs")");
  }
  RETURN_IF_ERROR(rows != nullptr ? DecodeRows(*rows, names, request)
                                  : DecodeColumns(*columns, names, request));
  return rows != nullptr ? JsonLayout::kRows : JsonLayout::kColumns;
}

Status DecodeJsonTensor(std::string_view text, const TensorSpec& spec, Request& request) {
  rapidjson::Document document;
  RETURN_IF_ERROR(ParseJson(text, document));
  return AddColumn(spec, document, request);
}

StatusOr<std::string> EncodePredictJson(const Reply& reply, JsonLayout layout) {
  for (const Output& output : reply.outputs) RETURN_IF_ERROR(CheckWritable(output));
  JsonWriter out;
  if (layout == JsonLayout::kRows) {
    ASSIGN_OR_RETURN(const int64_t rows, CountRows(reply.outputs));
    out.Object([&] { WriteRows(reply.outputs, rows, out.Key("predictions")); });
  } else {
    out.Object([&] {
      WriteOutputs(reply.outputs, out.Key("outputs"), [&](const Output& output) {
        WriteNested(output.value, 0, output.value.shape, WantsBase64(output), out);
      });
    });
  }
  return out.Take();
}

}  // namespace tflserve::server
