// A verified .tflite file, and the bytes that its tables point at.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/bytes.h"
#include "runtime/base/status.h"
#include "runtime/format/tflite_generated.h"

namespace tflserve {

// Any vector of a file may be absent, which means empty.
template <typename T>
size_t SizeOf(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr ? 0 : vector->size();
}

// A verified vector is aligned only to 4 bytes, so wider elements cannot be read where they are.
template <typename To, typename From>
std::vector<To> ElementsOf(const flatbuffers::Vector<From>& stored) {
  std::vector<From> values(stored.size());
  CopyBytes(values.data(), stored.Data(), values.size() * sizeof(From));
  return {values.begin(), values.end()};
}

// Tables may share their strings and vectors, so a small file can describe a huge model. All that
// is copied out of the file therefore goes through this class, which stops copying once the total
// is out of proportion. `overdrawn` then says so.
class Container {
 public:
  // If `file` is something else than a model, the error says what it looks like.
  static StatusOr<Container> Open(std::span<const std::byte> file);

  const file::Model& model() const { return *file::GetModel(file_.data()); }

  // Empty for a buffer with no data.
  StatusOr<std::span<const std::byte>> Buffer(uint32_t index) const;
  // Bytes stored after the flatbuffer.
  StatusOr<std::span<const std::byte>> Range(uint64_t offset, uint64_t size) const;

  // Copies of the same bytes are one copy.
  Bytes Copy(std::span<const std::byte> bytes);
  std::string Copy(const flatbuffers::String* text);
  template <typename To, typename From>
  std::vector<To> Copy(const flatbuffers::Vector<From>* values) {
    if (values == nullptr || !Charge(values->size() * sizeof(From))) return {};
    return ElementsOf<To>(*values);
  }

  bool Charge(size_t bytes);
  Status overdrawn() const;

 private:
  explicit Container(std::span<const std::byte> file);

  std::span<const std::byte> file_;
  int64_t allowance_;
  std::map<std::pair<const std::byte*, size_t>, Bytes> copies_;
};

}  // namespace tflserve
