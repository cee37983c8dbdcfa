#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/exec/instance.h"
#include "server/metrics/tally.h"
#include "server/models/limits.h"

namespace tflserve::server {

class Job;

// One model version's instances, and the calls that wait for one. Any thread may call any method.
class Pool {
 public:
  struct Slot {
    Slot(std::shared_ptr<const Program> program, const InstanceOptions& options)
        : instance(std::move(program), options) {}
    // Lets other threads see the arena's size.
    void Measure() { arena_bytes.store(instance.arena_bytes(), std::memory_order_relaxed); }

    Instance instance;
    std::atomic<int64_t> arena_bytes = 0;
    Clock::time_point idle_since;
  };

  // One row of a call, with the instance that is lent to it.
  struct Assignment {
    Job* job;
    int64_t row;
    Slot* slot;
  };

  // The rows of a call that have not been started.
  struct Waiting {
    Job* job;
    int64_t next_row;
  };

  struct Gauges {
    int64_t busy = 0, idle = 0, waiting = 0, largest_arena = 0, all_arenas = 0;
  };

  Pool(std::shared_ptr<const Program> program, const ModelLimits& limits, MemoryBudget* budget);

  // Fails at once if the queue is full.
  Status Push(Job& job);
  // The next row and the instance that was used last, if there is one of each.
  std::optional<Assignment> Take();
  // `cost` is the time that the row took, or its share of a batch's.
  void Return(Slot& slot, Clock::time_point now, Duration cost);

  // Removes the calls that should no longer start. Looks only every few milliseconds.
  std::vector<Waiting> TakeAbandoned(Clock::time_point now);

  // Makes the first instance, and the plan for these shapes.
  void Prime(int signature, std::span<const InputShape> shapes);
  // Frees instances that have been idle since before `cutoff`, leaving at least `keep`.
  void DropIdle(Clock::time_point cutoff, size_t keep);

  // Rows that could start now, and what the last one cost. Both may be out of date.
  int64_t startable() const { return startable_.load(std::memory_order_relaxed); }
  Duration typical_cost() const { return typical_cost_.load(std::memory_order_relaxed); }
  Gauges gauges() const;

 private:
  Slot* Lend();
  void UpdateStartable();

  const std::shared_ptr<const Program> program_;
  const ModelLimits limits_;
  MemoryBudget* const budget_;

  mutable std::mutex mutex_;  // Guards all that follows, and the writing of the atomics.
  std::deque<Waiting> queue_;
  int64_t waiting_rows_ = 0;
  std::vector<std::unique_ptr<Slot>> slots_;
  std::vector<Slot*> idle_;  // The one used last is at the back.
  std::atomic<int64_t> startable_ = 0;
  std::atomic<Duration> typical_cost_ = Duration(std::chrono::milliseconds(1));
  std::atomic<Clock::time_point> next_sweep_ = Clock::time_point();
};

}  // namespace tflserve::server
