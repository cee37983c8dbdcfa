#include "runtime/graph/strings.h"

namespace tflserve {

Bytes PackStrings(std::span<const std::string_view> strings) {
  const int64_t count = std::ssize(strings);
  int64_t content_bytes = 0;
  for (const std::string_view text : strings) content_bytes += std::ssize(text);
  return Bytes::Make<std::byte>(StringTensorBytes(count, content_bytes), [&](std::byte* data) {
    StringsWriter writer(data, count);
    for (const std::string_view text : strings) writer.Append(text);
  });
}

Status CheckStrings(std::span<const std::byte> bytes, int64_t count) {
  const int64_t size = std::ssize(bytes);
  const auto word = [&](int64_t index) {
    int32_t value = 0;
    std::memcpy(&value, &bytes[index * sizeof value], sizeof value);
    return value;
  };
  int64_t least = StringTensorBytes(count, 0);
  if (size < least || word(0) != count) {
    return Invalid("its {} bytes do not hold the {} strings that its shape calls for", size, count);
  }
  for (int64_t index = 0; index <= count; ++index) {
    const int64_t offset = word(index + 1);
    if (offset < least || offset > size) {
      return Invalid("string offset {} is {}; expected {} to {}", index, offset, least, size);
    }
    least = offset;
  }
  return OkStatus();
}

}  // namespace tflserve
