// Lends idle cores to a large operator.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/base/workspace.h"

namespace tflserve {

// Helper threads that take pieces of a running operator, but only on cores that nobody else is
// using. They sleep when there is nothing to take. Any thread may call any method.
class Crew {
 public:
  // Marks the current thread as occupying a core, for as long as it lives.
  class Busy {
   public:
    explicit Busy(Crew* crew) : crew_(crew) {
      if (crew_ != nullptr) crew_->busy_.fetch_add(1, std::memory_order_relaxed);
    }
    ~Busy() {
      if (crew_ != nullptr) crew_->busy_.fetch_sub(1, std::memory_order_relaxed);
    }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;

   private:
    Crew* crew_;
  };

  // `cores` counts the callers' own too, so a crew for one core has no threads.
  explicit Crew(int cores);
  ~Crew();
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  // How many threads would share a job that was started now, the caller included.
  int Available() const;

  // See Workspace::ParallelSweeps. Each thread starts on an equal share of neighbouring pieces, so
  // consecutive jobs over the same rows tend to stay on the same cores.
  void Share(int64_t count, int64_t least, std::byte* scratch, size_t scratch_bytes, Sweep sweep);

 private:
  struct Job;
  struct Helper;

  void Serve(Helper& helper);

  const int cores_;
  std::atomic<int> busy_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::unique_ptr<Helper>> helpers_;
  std::vector<std::jthread> threads_;
};

}  // namespace tflserve
