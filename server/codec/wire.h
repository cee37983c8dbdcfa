// Protocol Buffers' wire format, for the messages that carry tensors. Generated code would copy
// every tensor into a message on its way in and again on its way out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/status.h"
#include "server/codec/byte_run.h"

namespace tflserve::server::wire {

enum class Type : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// The tags of fields, to switch on.
constexpr uint64_t Varint(uint64_t number) { return number << 3; }
constexpr uint64_t Delimited(uint64_t number) { return number << 3 | 2; }

struct Field {
  uint64_t tag = 0;
  uint64_t value = 0;  // Of a varint.
  // The contents. An element of a list that is not packed thus looks like a packed list of one.
  ByteRun bytes;

  uint64_t number() const { return tag >> 3; }
  Type type() const { return static_cast<Type>(tag & 7); }
};

inline std::optional<uint64_t> TakeVarint(ByteRun& run) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !run.empty(); shift += 7) {
    const uint64_t byte = run.TakeByte();
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

// False if `message` does not start with a whole field.
bool TakeField(ByteRun& message, Field& field);

Status Malformed();

// Calls `visit(const Field&)`, which returns a Status, until it fails.
template <typename Visit>
Status ForEachField(ByteRun message, const Visit& visit) {
  for (Field field; !message.empty();) {
    if (!TakeField(message, field)) return Malformed();
    RETURN_IF_ERROR(visit(field));
  }
  return OkStatus();
}

template <typename Visit>
Status ForEachVarint(ByteRun packed, const Visit& visit) {
  while (!packed.empty()) {
    const std::optional<uint64_t> value = TakeVarint(packed);
    if (!value) return Malformed();
    RETURN_IF_ERROR(visit(*value));
  }
  return OkStatus();
}

// The last field with this tag, or an empty one.
StatusOr<Field> Find(ByteRun message, uint64_t tag);

// One entry of a map from strings to messages.
struct MapEntry {
  std::string key;
  ByteRun value;
};
StatusOr<MapEntry> ReadMapEntry(ByteRun entry);

// Appends fields to a string.
class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  void Integer(int number, uint64_t value) {
    BareVarint(Varint(number));
    BareVarint(value);
  }
  void Bytes(int number, std::string_view bytes) {
    BareVarint(Delimited(number));
    BareVarint(bytes.size());
    out_ += bytes;
  }
  // A message or a packed list, whose contents `write()` appends.
  template <typename Write>
  void Nested(int number, const Write& write) {
    BareVarint(Delimited(number));
    out_.append(kLengthBytes, '\0');
    const size_t start = out_.size();
    write();
    SetLength(start);
  }

  void BareVarint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) out_ += static_cast<char>(value | 0x80);
    out_ += static_cast<char>(value);
  }

 private:
  // A varint may be longer than it has to be, so room for a length can be left before it is known.
  static constexpr int kLengthBytes = 5;

  void SetLength(size_t start);

  std::string& out_;
};

}  // namespace tflserve::server::wire
