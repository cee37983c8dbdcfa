#include "server/system/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

namespace tflserve::server {
namespace {

constexpr size_t kLargeMessage = size_t{2} << 20;

std::atomic<size_t> largest_kept = size_t{32} << 20;  // As high as malloc's threshold goes.

std::string ExchangeSpare(std::string with) {
  static std::mutex mutex;
  static std::string spare;
  const std::lock_guard lock(mutex);
  spare.swap(with);
  return with;
}

void FreeWithPages(std::string buffer) {
  const auto page = static_cast<size_t>(getpagesize());
  void* start = buffer.data();
  size_t size = buffer.capacity();
  if (std::align(page, page, start, size) != nullptr) {
    madvise(start, size - size % page, MADV_DONTNEED);
  }
}

}  // namespace

void KeepFreedBuffers(int64_t spare_bytes) {
  largest_kept = std::min<size_t>(spare_bytes, largest_kept);
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(largest_kept));
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(spare_bytes));
}

void ReturnFreedMemory() {
  ExchangeSpare({});
  malloc_trim(0);
}

std::string EmptyMessage(size_t capacity) {
  std::string message;
  if (capacity >= kLargeMessage) {
    std::string spare = ExchangeSpare({});
    // The budget is charged for a reply's size, so its buffer must not be much larger.
    if (spare.capacity() >= capacity && spare.capacity() / 2 <= capacity) message.swap(spare);
    FreeWithPages(std::move(spare));
  }
  message.clear();
  message.reserve(capacity);
  return message;
}

void Recycle(std::string message) {
  if (message.capacity() < kLargeMessage || message.capacity() > largest_kept) return;
  FreeWithPages(ExchangeSpare(std::move(message)));
}

}  // namespace tflserve::server
