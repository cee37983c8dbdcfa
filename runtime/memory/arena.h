#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/memory/block.h"
#include "runtime/memory/budget.h"

namespace tflserve {

// What a plan asks of an Arena. Blocks are numbered: first one that is always null, then the
// growing ones, then `fixed`.
struct ArenaLayout {
  struct Fixed {
    const std::byte* constant = nullptr;  // If null, it is at `offset` in the arena.
    int64_t offset = 0;
    int64_t size = 0;
  };
  int growing_count = 0;
  std::vector<Fixed> fixed;
  int64_t size = 0;
};

// One instance's working memory: a single allocation for the tensors whose sizes a plan knows, and
// a growing block for each of the others. Both are kept from call to call.
class Arena {
 public:
  enum class Contents : uint8_t { kDiscard, kKeep };

  // `budget` may be null.
  Arena(int64_t max_bytes, MemoryBudget* budget) : max_bytes_(max_bytes), budget_(budget) {}
  ~Arena() { Release(); }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // Starts a call. `same` says that the layout is that of the call before.
  Status Bind(const ArenaLayout& layout, bool same);

  // Valid until the next Bind or Release.
  Block* blocks() { return blocks_.data(); }
  const Block* blocks() const { return blocks_.data(); }

  // Sets the size of a growing block. Growth is geometric, so appending takes linear time.
  Status Resize(size_t index, int64_t size, Contents contents) {
    largest_request_ = size > largest_request_ ? size : largest_request_;
    if (static_cast<size_t>(size) > blocks_[index].capacity) return Grow(index, size, contents);
    blocks_[index].size = size;
    return OkStatus();
  }

  int64_t bytes() const { return held_; }
  void Release();

  // Overwrites all of it. Tests use this to show that no output depends on what was there.
  void Fill(std::byte value);

  // For AddressSanitizer: after Seal, and until Unseal, only what is exposed may be touched.
  void Seal();
  void Expose(const Address& address, size_t size) const;
  void Unseal();

 private:
  Status Grow(size_t index, int64_t size, Contents contents);
  StatusOr<Block> Allocate(int64_t capacity);
  void Free(Block& block);
  std::span<Block> growing() { return std::span(blocks_).subspan(1, growing_count_); }
  bool HasLongBeenTooLarge(int64_t needed);

  const int64_t max_bytes_;
  MemoryBudget* const budget_;
  int64_t held_ = 0;
  Block whole_;
  std::vector<Block> blocks_ = {Block{}};
  int growing_count_ = 0;
  bool bound_ = false;

  int64_t largest_request_ = 0;  // Of the latest call, among growing blocks.
  int small_calls_ = 0;
};

}  // namespace tflserve
