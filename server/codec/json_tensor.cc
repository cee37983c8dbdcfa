#include "server/codec/json_tensor.h"

#include <absl/strings/escaping.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "runtime/base/arithmetic.h"
#include "runtime/graph/strings.h"
#include "runtime/kernels/convert.h"
#include "server/codec/elements.h"
#include "server/codec/text.h"

namespace tflserve::server {
namespace {

// An empty tensor takes no memory, however many empty lists it stands for.
constexpr int64_t kMostEmptyLists = 1 << 20;

// Passes RapidJSON's events on to a document. It limits their depth, and reads numbers exactly,
// which RapidJSON's own quick way does not.
struct Builder : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
  using Size = rapidjson::SizeType;

  explicit Builder(rapidjson::Document& target) : document(target) {}

  bool Null() { return document.Null(); }
  bool Bool(bool value) { return document.Bool(value); }
  bool String(const char* text, Size size, bool copy) { return document.String(text, size, copy); }
  bool StartObject() { return ++depth <= kMaxJsonDepth && document.StartObject(); }
  bool StartArray() { return ++depth <= kMaxJsonDepth && document.StartArray(); }
  bool EndObject(Size count) { return --depth >= 0 && document.EndObject(count); }
  bool EndArray(Size count) { return --depth >= 0 && document.EndArray(count); }
  bool RawNumber(const char* digits, Size size, bool /*copy*/) {
    const std::string_view text(digits, size);
    if (const auto value = ParseNumber<int64_t>(text)) return document.Int64(*value);
    if (const auto value = ParseNumber<uint64_t>(text)) return document.Uint64(*value);
    if (const auto value = ParseNumber<double>(text)) return document.Double(*value);
    // It is out of range: too small is as good as 0, and too large is an error.
    return std::abs(std::strtod(std::string(text).c_str(), nullptr)) < 1 && document.Double(0);
  }

  rapidjson::Document& document;
  int depth = 0;
};

bool IsReal(DType type) {
  using enum DType;
  return type == kFloat32 || type == kFloat64 || type == kFloat16 || type == kBfloat16;
}

bool HasJsonForm(DType type) {
  const WireType* wire = FindWireType(type);
  return wire != nullptr && !wire->infer_name.empty();
}

std::string_view KindOf(const Json& value) {
  if (value.IsNumber()) return value.IsDouble() ? "a real number" : "an integer";
  if (value.IsBool()) return "a bool";
  if (value.IsString()) return "a string";
  return value.IsArray() ? "a list" : value.IsObject() ? "an object" : "null";
}

Status AddString(const Json& value, TensorBuilder& builder) {
  if (value.IsString()) return builder.AddString(ByteRun(TextOf(value)));
  const std::string_view encoded = TextOf(value.MemberBegin()->value);
  std::string bytes;
  if (!absl::Base64Unescape({encoded.data(), encoded.size()}, &bytes) &&
      !absl::WebSafeBase64Unescape({encoded.data(), encoded.size()}, &bytes)) {
    return Invalid("a \"b64\" value is not base64");
  }
  return builder.AddString(ByteRun(bytes));
}

Status AddElement(const Json& value, TensorBuilder& builder) {
  const DType type = builder.type();
  if (IsReal(type)) {
    if (value.IsNumber()) return builder.AddReal(value.GetDouble());
  } else if (type == DType::kString) {
    if (value.IsString() || IsBase64(value)) return AddString(value, builder);
  } else if (type == DType::kBool) {
    if (value.IsBool()) return builder.AddUnsigned(value.GetBool() ? 1 : 0);
  } else if (value.IsInt64()) {
    return builder.AddSigned(value.GetInt64());
  } else if (value.IsUint64()) {
    return builder.AddUnsigned(value.GetUint64());
  }
  return Invalid("it has {} where a value of type {} belongs", KindOf(value), type);
}

Status AddFromAxis(const Json& value, const Shape& shape, int axis, TensorBuilder& builder) {
  if (axis == shape.rank()) return AddElement(value, builder);
  if (!value.IsArray() || value.Size() != shape[axis]) {
    return Invalid("it has {} where shape {} calls for a list of {}",
                   value.IsArray() ? fmt::format("a list of {}", value.Size()) : KindOf(value),
                   shape, shape[axis]);
  }
  for (const Json& item : value.GetArray()) {
    RETURN_IF_ERROR(AddFromAxis(item, shape, axis + 1, builder));
  }
  return OkStatus();
}

void WriteString(std::string_view text, bool base64, JsonWriter& out) {
  if (!base64 && IsUtf8(text)) return out.String(text);
  out.Object([&] { out.Key("b64").String(absl::Base64Escape({text.data(), text.size()})); });
}

void WriteElement(const TensorView& tensor, int64_t index, bool base64, JsonWriter& out) {
  switch (tensor.type) {
    case DType::kFloat32:
      return out.Real(tensor.values<float>()[index]);
    case DType::kFloat64:
      return out.Real(tensor.values<double>()[index]);
    case DType::kFloat16:
    case DType::kBfloat16: {
      float value = 0;
      ToFloats({.type = tensor.type}, &tensor.values<uint16_t>()[index], &value, 1);
      return out.Real(value);
    }
    case DType::kBool:
      return out.Bool(tensor.values<uint8_t>()[index] != 0);
    case DType::kString:
      return WriteString(StringsView(tensor.bytes.data())[index], base64, out);
    case DType::kUint64:
      return out.Unsigned(tensor.values<uint64_t>()[index]);
    default:
      VisitIntegers(tensor, [&](auto values) { out.Signed(static_cast<int64_t>(values[index])); });
  }
}

}  // namespace

Status ParseJson(std::string_view text, rapidjson::Document& document) {
  constexpr unsigned kFlags = rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseValidateEncodingFlag;
  text = WithoutByteOrderMark(text);
  rapidjson::MemoryStream stream(text.data(), text.size());
  Builder builder(document);
  rapidjson::ParseResult result;
  auto parse = [&](rapidjson::Document&) {
    result = rapidjson::Reader().Parse<kFlags>(stream, builder);
    return !result.IsError();
  };
  document.Populate(parse);
  if (builder.depth > kMaxJsonDepth) {
    return Invalid("the JSON is nested more than {} deep", kMaxJsonDepth);
  }
  if (result.IsError()) {
    const bool refused = result.Code() == rapidjson::kParseErrorTermination;
    return Invalid("the JSON is not valid at byte {}: {}", result.Offset(),
                   GetParseError_En(refused ? rapidjson::kParseErrorNumberTooBig : result.Code()));
  }
  return OkStatus();
}

const Json* Member(const Json& object, const char* name) {
  if (!object.IsObject()) return nullptr;
  const auto member = object.FindMember(name);
  return member == object.MemberEnd() ? nullptr : &member->value;
}

bool IsBase64(const Json& value) {
  const Json* encoded = Member(value, "b64");
  return encoded != nullptr && encoded->IsString() && value.MemberCount() == 1;
}

Shape NestingOf(const Json& value) {
  Shape shape;
  for (const Json* level = &value; level != nullptr && level->IsArray();) {
    shape.Append(level->Size());
    level = level->Empty() ? nullptr : level->Begin();
  }
  return shape;
}

Status AddNested(const Json& value, const Shape& shape, TensorBuilder& builder) {
  if (!HasJsonForm(builder.type())) return Unsupported("JSON cannot carry {}", builder.type());
  return AddFromAxis(value, shape, 0, builder);
}

Status CheckWritable(const Output& output) {
  if (!HasJsonForm(output.value.type)) return CannotSend(output.name, output.value.type, "JSON");
  const Shape& shape = output.value.shape;
  const auto empty_axis =
      static_cast<int>(std::find(shape.begin(), shape.end(), 0) - shape.begin());
  if (empty_axis == shape.rank() || shape.Count(0, empty_axis) <= kMostEmptyLists) {
    return OkStatus();
  }
  return Invalid("output {} has shape {}: too many empty lists", Quoted(output.name), shape);
}

int64_t MostJsonBytes(const Output& output, bool named_rows) {
  const auto& [type, shape, data] = output.value;
  // Characters for each byte, at worst: "false,", "\u0001" or the digits of a float16; or a
  // float's.
  const int growth = ByteWidth(type) < 4 ? 8 : 4;
  int64_t bytes = growth * std::ssize(data);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    bytes += 3 * std::min(shape.Count(0, axis), std::max(shape.Count(), kMostEmptyLists));  // "[],"
  }
  const int64_t key = std::ssize(output.name) + 6;
  return SaturatingAdd(bytes, named_rows && shape.rank() > 0 ? SaturatingMul(shape[0], key) : key);
}

void WriteNested(const TensorView& tensor, int64_t first, const Shape& shape, bool base64,
                 JsonWriter& out) {
  if (shape.rank() == 0) return WriteElement(tensor, first, base64, out);
  const Shape item = shape.After(0);
  const int64_t step = item.Count();
  out.Array([&] {
    for (int64_t i = 0; i < shape[0]; ++i) WriteNested(tensor, first + i * step, item, base64, out);
  });
}

}  // namespace tflserve::server
