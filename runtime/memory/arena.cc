#include "runtime/memory/arena.h"

#include <algorithm>

#include "runtime/base/arithmetic.h"
#include "runtime/base/bytes.h"
#include "runtime/base/poison.h"

namespace tflserve {
namespace {

// Memory is given back after this many calls in a row that needed only a small part of it.
constexpr int kSmallCallsBeforeShrinking = 16;

bool IsMostlyUnused(int64_t capacity, int64_t needed) {
  return capacity > 4 * needed + (int64_t{256} << 10);
}

}  // namespace

bool Arena::HasLongBeenTooLarge(int64_t needed) {
  bool too_large = IsMostlyUnused(static_cast<int64_t>(whole_.capacity), needed);
  for (const Block& block : growing()) {
    too_large |= IsMostlyUnused(static_cast<int64_t>(block.capacity), largest_request_);
  }
  largest_request_ = 0;
  small_calls_ = too_large ? small_calls_ + 1 : 0;
  return small_calls_ >= kSmallCallsBeforeShrinking;
}

Status Arena::Bind(const ArenaLayout& layout, bool same) {
  // A call must not fail for what earlier ones have left.
  const bool crowded = held_ > max_bytes_ / 2 && (!same || growing_count_ > 0);
  if (HasLongBeenTooLarge(layout.size) || crowded) Release();
  if (same && bound_) return OkStatus();

  bound_ = false;
  if (layout.size > static_cast<int64_t>(whole_.capacity)) {
    Free(whole_);
    if (layout.size > max_bytes_ - held_) Release();
    ASSIGN_OR_RETURN(whole_, Allocate(layout.size));
  }
  for (int k = layout.growing_count; k < growing_count_; ++k) Free(growing()[k]);
  blocks_.resize(1 + std::min(growing_count_, layout.growing_count));
  growing_count_ = layout.growing_count;
  blocks_.resize(1 + growing_count_);
  for (const ArenaLayout::Fixed& fixed : layout.fixed) {
    // Nothing writes to a constant's block: the plan never makes it an output.
    std::byte* data = fixed.constant != nullptr ? const_cast<std::byte*>(fixed.constant)
                                                : whole_.data + fixed.offset;
    blocks_.push_back({.data = data, .size = static_cast<size_t>(fixed.size)});
  }
  bound_ = true;
  return OkStatus();
}

Status Arena::Grow(size_t index, int64_t size, Contents contents) {
  Block& block = blocks_[index];
  const auto old_capacity = static_cast<int64_t>(block.capacity);
  if (contents == Contents::kDiscard) Free(block);
  const int64_t roomy = RoundUp(std::max(size, old_capacity + old_capacity / 2), kAlignment);
  ASSIGN_OR_RETURN(Block grown, Allocate(std::max(size, std::min(roomy, max_bytes_ - held_))));
  CopyBytes(grown.data, block.data, block.size);
  Free(block);
  block = grown;
  block.size = size;
  return OkStatus();
}

StatusOr<Block> Arena::Allocate(int64_t capacity) {
  if (capacity > max_bytes_ - held_) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the call needs at least {} bytes of working memory; the limit is {}",
                 SaturatingAdd(held_, capacity), max_bytes_);
  }
  const auto shortage = [capacity] {
    return Error(absl::StatusCode::kUnavailable,
                 "there is no room for {} more bytes of working memory now; retry with backoff",
                 capacity);
  };
  if (budget_ != nullptr && !budget_->TryTake(capacity)) return shortage();
  std::byte* data = AllocateAligned(capacity);
  if (data == nullptr) {
    if (budget_ != nullptr) budget_->GiveBack(capacity);
    return shortage();
  }
  held_ += capacity;
  return Block{.data = data, .capacity = static_cast<size_t>(capacity)};
}

void Arena::Free(Block& block) {
  if (block.data == nullptr) return;
  FreeAligned(block.data, block.capacity);
  held_ -= static_cast<int64_t>(block.capacity);
  if (budget_ != nullptr) budget_->GiveBack(static_cast<int64_t>(block.capacity));
  block = {};
}

void Arena::Release() {
  Free(whole_);
  for (Block& block : growing()) Free(block);
  bound_ = false;
  small_calls_ = 0;
}

void Arena::Fill(std::byte value) {
  std::fill_n(whole_.data, whole_.capacity, value);
  for (const Block& block : growing()) std::fill_n(block.data, block.capacity, value);
}

void Arena::Seal() {
  Poison(whole_.data, whole_.capacity);
  for (const Block& block : growing()) Poison(block.data, block.capacity);
}

void Arena::Expose(const Address& address, size_t size) const {
  const Block& block = blocks_[address.block];
  const bool in_whole = block.data >= whole_.data && block.data < whole_.data + whole_.capacity;
  const size_t room = in_whole ? block.size : block.capacity;  // None for a constant.
  if (address.offset >= room) return;
  Unpoison(block.data + address.offset, std::min(size, room - address.offset));
}

void Arena::Unseal() {
  Unpoison(whole_.data, whole_.capacity);
  for (const Block& block : growing()) Unpoison(block.data, block.capacity);
}

}  // namespace tflserve
