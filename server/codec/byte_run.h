#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace tflserve::server {

inline std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A view of bytes that may lie in several pieces, as a message does in the transport's buffers.
// It is read from the front. Both the bytes and the list of pieces must outlive it.
class ByteRun {
 public:
  ByteRun() = default;
  explicit ByteRun(std::string_view whole) : piece_(whole), size_(std::ssize(whole)) {}
  explicit ByteRun(std::span<const std::string_view> pieces) : next_(pieces.data()) {
    for (const std::string_view piece : pieces) size_ += std::ssize(piece);
  }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // These two need that many bytes to be left.
  uint8_t TakeByte() { return static_cast<uint8_t>(TakePiece(1)[0]); }
  ByteRun Take(int64_t count) {
    const ByteRun front = First(count);
    while (count > 0) count -= std::ssize(TakePiece(count));
    return front;
  }

  ByteRun First(int64_t count) const {
    ByteRun front = *this;
    front.size_ = count;
    return front;
  }

  template <typename Visit>
  void ForEachPiece(const Visit& visit) const {
    for (ByteRun rest = *this; !rest.empty();) visit(rest.TakePiece(rest.size_));
  }
  void CopyTo(void* destination) const {
    ForEachPiece([&](std::string_view piece) {
      std::memcpy(destination, piece.data(), piece.size());
      destination = static_cast<char*>(destination) + piece.size();
    });
  }
  void AppendTo(std::string& text) const {
    ForEachPiece([&](std::string_view piece) { text += piece; });
  }
  std::string ToString() const {
    std::string text;
    AppendTo(text);
    return text;
  }

 private:
  // From 1 to `most` bytes that lie together.
  std::string_view TakePiece(int64_t most) {
    while (piece_.empty()) piece_ = *next_++;
    const std::string_view front = piece_.substr(0, most);
    piece_.remove_prefix(front.size());
    size_ -= std::ssize(front);
    return front;
  }

  std::string_view piece_;  // What is left of the current piece. It may reach past the run's end.
  const std::string_view* next_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace tflserve::server
