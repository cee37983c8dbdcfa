#include "server/api/message_json.h"

#include <google/protobuf/any.pb.h>
#include <google/protobuf/message.h>
#include <google/protobuf/wrappers.pb.h>

#include "proto/serving.pb.h"
#include "server/codec/json_writer.h"

namespace tflserve::server {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

class Printer {
 public:
  explicit Printer(bool quote_int64) : quote_int64_(quote_int64) {}

  void Print(const pb::Message& message) {
    if (const auto* wrapper = dynamic_cast<const pb::Int64Value*>(&message)) {
      return PrintInt64(wrapper->value());
    }
    if (const auto* any = dynamic_cast<const pb::Any*>(&message)) {
      tensorflow::serving::SignatureDefMap signatures;  // The only kind that we send.
      any->UnpackTo(&signatures);
      return Print(signatures);
    }
    out_.Object([&] {
      for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
        PrintField(message, message.GetDescriptor()->field(index));
      }
    });
  }

  std::string Take() { return out_.Take(); }

 private:
  void PrintField(const pb::Message& message, const Field* field) {
    const pb::Reflection& reflection = *message.GetReflection();
    if (field->has_presence() && !reflection.HasField(message, field)) return;
    out_.Key(field->name());
    if (!field->is_repeated()) return PrintValue(message, field, -1);
    const auto items = [&] {
      for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
        PrintValue(message, field, index);
      }
    };
    if (field->is_map()) {
      out_.Object(items);
    } else {
      out_.Array(items);
    }
  }

  // `index` is -1 unless the field is repeated.
  void PrintValue(const pb::Message& message, const Field* field, int index) {
    using R = pb::Reflection;
    const auto get = [&](auto single, auto repeated) {
      const R& reflection = *message.GetReflection();
      return index < 0 ? (reflection.*single)(message, field)
                       : (reflection.*repeated)(message, field, index);
    };
    switch (field->cpp_type()) {
      case Field::CPPTYPE_BOOL:
        return out_.Bool(get(&R::GetBool, &R::GetRepeatedBool));
      case Field::CPPTYPE_INT32:
        return out_.Signed(get(&R::GetInt32, &R::GetRepeatedInt32));
      case Field::CPPTYPE_INT64:
        return PrintInt64(get(&R::GetInt64, &R::GetRepeatedInt64));
      case Field::CPPTYPE_UINT64:
        return out_.Unsigned(get(&R::GetUInt64, &R::GetRepeatedUInt64));
      case Field::CPPTYPE_ENUM:
        return out_.String(get(&R::GetEnum, &R::GetRepeatedEnum)->name());
      case Field::CPPTYPE_STRING:
        return out_.String(get(&R::GetString, &R::GetRepeatedString));
      default:
        return PrintInner(message, field, index);
    }
  }

  void PrintInner(const pb::Message& message, const Field* field, int index) {
    const pb::Reflection& reflection = *message.GetReflection();
    const pb::Message& inner = index < 0 ? reflection.GetMessage(message, field)
                                         : reflection.GetRepeatedMessage(message, field, index);
    if (!field->is_map()) return Print(inner);
    PrintValue(inner, field->message_type()->map_key(), -1);
    PrintValue(inner, field->message_type()->map_value(), -1);
  }

  void PrintInt64(int64_t value) {
    if (quote_int64_) {
      out_.String(std::to_string(value));
    } else {
      out_.Signed(value);
    }
  }

  const bool quote_int64_;
  JsonWriter out_;
};

}  // namespace

std::string ToJson(const pb::Message& message, Protocol protocol) {
  Printer printer(protocol == Protocol::kTensorFlowServing);
  printer.Print(message);
  return printer.Take();
}

}  // namespace tflserve::server
