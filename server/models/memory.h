// The daemon's memory budget: weights, arenas, sequences' state, and requests and replies in hand.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "runtime/base/status.h"
#include "runtime/memory/budget.h"

namespace tflserve::server {

// Bytes drawn from a budget, which go back when the lease ends.
class Lease {
 public:
  Lease() = default;
  ~Lease() { Clear(); }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  // A lease draws on one budget only.
  bool TryGrow(MemoryBudget& budget, int64_t bytes) {
    if (!budget.TryTake(bytes)) return false;
    budget_ = &budget;
    bytes_ += bytes;
    return true;
  }
  void Clear() {
    if (bytes_ != 0) budget_->GiveBack(std::exchange(bytes_, 0));
  }
  int64_t bytes() const { return bytes_; }

 private:
  MemoryBudget* budget_ = nullptr;
  int64_t bytes_ = 0;
};

// Any thread may call any method. Refusals are UNAVAILABLE, so that clients try again.
class Memory {
 public:
  // `reclaim` frees what is held only for speed.
  Memory(int64_t total_bytes, int64_t queued_bytes, std::function<void()> reclaim)
      : total_(total_bytes), queued_(queued_bytes), reclaim_(std::move(reclaim)) {}

  Status Take(int64_t bytes, Lease& lease);
  // Requests that have not been answered count against a smaller limit as well.
  Status TakeQueued(int64_t bytes, Lease& lease);
  void Reclaim() const { reclaim_(); }

  MemoryBudget& total() { return total_; }
  const MemoryBudget& queued() const { return queued_; }

 private:
  MemoryBudget total_;
  MemoryBudget queued_;
  std::function<void()> reclaim_;
};

}  // namespace tflserve::server
