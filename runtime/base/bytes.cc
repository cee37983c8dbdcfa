#include "runtime/base/bytes.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "runtime/base/arithmetic.h"
#include "runtime/base/poison.h"

namespace tflserve {
namespace {

// AddressSanitizer guards only what comes from its own allocator.
constexpr size_t kLeastMapped = kPoisons ? SIZE_MAX : size_t{128} << 10;
constexpr size_t kPage = size_t{64} << 10;  // A multiple of every page size in use.
constexpr size_t kHugePage = size_t{2} << 20;

std::byte* Map(size_t size) {
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapped =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* data = static_cast<std::byte*>(mapped);
  if (slack == 0) return data;
  const size_t lead = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  if (lead != 0) munmap(data, lead);
  munmap(data + lead + size, slack - lead);
  madvise(data + lead, size, MADV_HUGEPAGE);
  return data + lead;
}

}  // namespace

std::byte* AllocateAligned(size_t size) {
  if (size >= kLeastMapped) return Map(RoundUp(size, kPage));
  return static_cast<std::byte*>(::operator new(size, std::align_val_t{kAlignment}, std::nothrow));
}

void FreeAligned(std::byte* data, size_t size) {
  if (size >= kLeastMapped) {
    munmap(data, RoundUp(size, kPage));
  } else {
    ::operator delete(data, std::align_val_t{kAlignment});
  }
}

Bytes::Bytes(size_t size) : size_(size) {
  std::byte* data = AllocateAligned(size);
  if (data == nullptr) throw std::bad_alloc();
  data_.reset(data, [size](std::byte* owned) { FreeAligned(owned, size); });
  if (size < kLeastMapped) std::memset(data, 0, size);  // A new mapping is zeros already.
}

Bytes Bytes::Copy(const void* data, size_t size) {
  Bytes bytes(size);
  CopyBytes(bytes.data_.get(), data, size);
  return bytes;
}

bool Bytes::operator==(const Bytes& other) const {
  if (size_ != other.size_) return false;
  return data() == other.data() || size_ == 0 || std::memcmp(data(), other.data(), size_) == 0;
}

}  // namespace tflserve
