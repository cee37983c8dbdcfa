#include "server/codec/wire.h"

namespace tflserve::server::wire {

bool TakeField(ByteRun& message, Field& field) {
  field.tag = TakeVarint(message).value_or(0);
  if (field.number() == 0) return false;
  std::optional<uint64_t> size;
  switch (field.type()) {
    case Type::kVarint: {
      const ByteRun start = message;
      const std::optional<uint64_t> value = TakeVarint(message);
      field.value = value.value_or(0);
      field.bytes = start.First(start.size() - message.size());
      return value.has_value();
    }
    case Type::kFixed32:
      size = 4;
      break;
    case Type::kFixed64:
      size = 8;
      break;
    case Type::kDelimited:
      size = TakeVarint(message);
      break;
  }
  if (!size || *size > static_cast<uint64_t>(message.size())) return false;
  field.value = 0;
  field.bytes = message.Take(static_cast<int64_t>(*size));
  return true;
}

Status Malformed() { return Invalid("the message is not valid protobuf"); }

StatusOr<Field> Find(ByteRun message, uint64_t tag) {
  Field found;
  RETURN_IF_ERROR(ForEachField(message, [&](const Field& field) {
    if (field.tag == tag) found = field;
    return OkStatus();
  }));
  return found;
}

StatusOr<MapEntry> ReadMapEntry(ByteRun entry) {
  MapEntry result;
  RETURN_IF_ERROR(ForEachField(entry, [&](const Field& field) {
    if (field.tag == Delimited(1)) result.key = field.bytes.ToString();
    if (field.tag == Delimited(2)) result.value = field.bytes;
    return OkStatus();
  }));
  return result;
}

void Writer::SetLength(size_t start) {
  size_t length = out_.size() - start;
  for (size_t at = start - kLengthBytes; at < start; ++at, length >>= 7) {
    out_[at] = static_cast<char>((length & 0x7F) | (at + 1 < start ? 0x80 : 0));
  }
}

}  // namespace tflserve::server::wire
