// Owned memory, aligned for any vector load.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

namespace tflserve {

inline constexpr int64_t kAlignment = 64;

// Uninitialized memory, or null if the system has none. Large blocks come straight from the system,
// on huge pages where it offers them, and go back to it when they are freed.
std::byte* AllocateAligned(size_t size);
void FreeAligned(std::byte* data, size_t size);

// An immutable run of bytes. Copies share it.
class Bytes {
 public:
  // No bytes at all, which is not the same as a run of length 0.
  Bytes() = default;

  static Bytes Copy(const void* data, size_t size);
  template <typename Range>
  static Bytes Of(const Range& values) {
    return Copy(std::data(values), std::size(values) * sizeof(*std::data(values)));
  }

  // `count` values that start as zeros and that `fill(T*)` may set.
  template <typename T, typename Fill>
  static Bytes Make(int64_t count, const Fill& fill) {
    Bytes bytes(count * sizeof(T));
    fill(reinterpret_cast<T*>(bytes.data_.get()));
    return bytes;
  }

  explicit operator bool() const { return data_ != nullptr; }
  const std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::span<const std::byte> span() const { return {data(), size_}; }
  template <typename T>
  const T* as() const {
    return reinterpret_cast<const T*>(data());
  }

  // Compares contents.
  bool operator==(const Bytes& other) const;

 private:
  explicit Bytes(size_t size);  // Zeros. Throws std::bad_alloc, as the standard containers do.

  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
};

// memcpy that accepts an empty run at a null pointer, and a run that is already in its place.
inline void CopyBytes(void* to, const void* from, size_t size) {
  if (to != from && size != 0) std::memcpy(to, from, size);
}

}  // namespace tflserve
