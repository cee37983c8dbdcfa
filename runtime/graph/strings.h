// The layout of a string tensor, as in the file format: an int32 count, count + 1 int32 offsets
// from the start of the tensor's bytes, then the contents.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "runtime/base/bytes.h"
#include "runtime/base/status.h"

namespace tflserve {

inline constexpr int64_t kMaxStringTensorBytes = (int64_t{1} << 31) - 1;

// Reads a string tensor that is known to be well formed.
class StringsView {
 public:
  explicit StringsView(const std::byte* data) : data_(data) {}

  int64_t size() const { return Word(0); }
  int64_t byte_size() const { return Word(size() + 1); }
  std::string_view operator[](int64_t index) const {
    const int32_t start = Word(index + 1);
    return {reinterpret_cast<const char*>(data_) + start,
            static_cast<size_t>(Word(index + 2) - start)};
  }

 private:
  int32_t Word(int64_t index) const {
    int32_t word = 0;
    std::memcpy(&word, data_ + index * sizeof word, sizeof word);
    return word;
  }

  const std::byte* data_;
};

// The size of a tensor of `count` strings whose lengths add up to `content_bytes`.
constexpr int64_t StringTensorBytes(int64_t count, int64_t content_bytes) {
  return 4 * (count + 2) + content_bytes;
}

// Fills StringTensorBytes(...) bytes at `data`, given exactly `count` calls to Append.
class StringsWriter {
 public:
  StringsWriter(std::byte* data, int64_t count)
      : data_(data), end_(static_cast<int32_t>(StringTensorBytes(count, 0))) {
    Put(static_cast<int32_t>(count));
    Put(end_);
  }

  void Append(std::string_view text) {
    CopyBytes(data_ + end_, text.data(), text.size());
    end_ += static_cast<int32_t>(text.size());
    Put(end_);
  }

 private:
  void Put(int32_t word) { std::memcpy(data_ + sizeof word * words_++, &word, sizeof word); }

  std::byte* data_;
  int64_t words_ = 0;
  int32_t end_;
};

Bytes PackStrings(std::span<const std::string_view> strings);

// Whether untrusted `bytes` are a tensor of `count` strings.
Status CheckStrings(std::span<const std::byte> bytes, int64_t count);

}  // namespace tflserve
