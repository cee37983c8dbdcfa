#include "server/models/pool.h"

#include <algorithm>
#include <utility>

#include "server/models/job.h"

namespace tflserve::server {
namespace {

constexpr auto kSweepInterval = std::chrono::milliseconds(5);
// A call of many rows goes to the back of the queue after this many.
constexpr int64_t kRowsPerTurn = 8 * kMaxLockstep;

}  // namespace

Pool::Pool(std::shared_ptr<const Program> program, const ModelLimits& limits, MemoryBudget* budget)
    : program_(std::move(program)), limits_(limits), budget_(budget) {}

void Pool::UpdateStartable() {
  const int64_t free = limits_.instances - std::ssize(slots_) + std::ssize(idle_);
  startable_.store(std::min(waiting_rows_, free), std::memory_order_relaxed);
}

Status Pool::Push(Job& job) {
  const std::lock_guard lock(mutex_);
  if (std::ssize(queue_) >= limits_.max_queue_length) {
    return Error(absl::StatusCode::kUnavailable,
                 "the queue is full ({} requests); retry with backoff", queue_.size());
  }
  queue_.push_back({&job, 0});
  waiting_rows_ += job.rows();
  UpdateStartable();
  return OkStatus();
}

Pool::Slot* Pool::Lend() {
  if (idle_.empty()) {
    const InstanceOptions options{.max_bytes = limits_.max_arena_bytes, .budget = budget_};
    return slots_.emplace_back(std::make_unique<Slot>(program_, options)).get();
  }
  Slot* slot = idle_.back();
  idle_.pop_back();
  return slot;
}

std::optional<Pool::Assignment> Pool::Take() {
  const std::lock_guard lock(mutex_);
  if (startable() == 0) return std::nullopt;
  Waiting& front = queue_.front();
  const Assignment assignment{front.job, front.next_row++, Lend()};
  if (front.next_row == front.job->rows()) {
    queue_.pop_front();
  } else if (front.next_row % kRowsPerTurn == 0) {
    queue_.push_back(front);
    queue_.pop_front();
  }
  --waiting_rows_;
  UpdateStartable();
  return assignment;
}

void Pool::Return(Slot& slot, Clock::time_point now, Duration cost) {
  slot.Measure();
  const std::lock_guard lock(mutex_);
  slot.idle_since = now;
  idle_.push_back(&slot);
  if (cost > Duration::zero()) typical_cost_.store(cost, std::memory_order_relaxed);
  UpdateStartable();
}

std::vector<Pool::Waiting> Pool::TakeAbandoned(Clock::time_point now) {
  std::vector<Waiting> abandoned;
  if (now < next_sweep_.load(std::memory_order_relaxed)) return abandoned;
  const std::lock_guard lock(mutex_);
  next_sweep_.store(now + kSweepInterval, std::memory_order_relaxed);
  std::erase_if(queue_, [&](const Waiting& waiting) {
    if (waiting.job->Obstacle(now, waiting.next_row > 0).ok()) return false;
    waiting_rows_ -= waiting.job->rows() - waiting.next_row;
    abandoned.push_back(waiting);
    return true;
  });
  UpdateStartable();
  return abandoned;
}

void Pool::Prime(int signature, std::span<const InputShape> shapes) {
  const std::lock_guard lock(mutex_);
  Slot& slot = *Lend();
  slot.instance.Begin(signature, shapes).IgnoreError();  // A call would meet the same error.
  slot.Measure();
  idle_.push_back(&slot);
}

void Pool::DropIdle(Clock::time_point cutoff, size_t keep) {
  std::vector<std::unique_ptr<Slot>> dropped;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  while (idle_.size() > keep && idle_.front()->idle_since < cutoff) {
    const auto owner = std::find_if(slots_.begin(), slots_.end(),
                                    [&](const auto& slot) { return slot.get() == idle_.front(); });
    dropped.push_back(std::move(*owner));
    slots_.erase(owner);
    idle_.erase(idle_.begin());
  }
}

Pool::Gauges Pool::gauges() const {
  const std::lock_guard lock(mutex_);
  Gauges gauges{.busy = std::ssize(slots_) - std::ssize(idle_),
                .idle = std::ssize(idle_),
                .waiting = std::ssize(queue_)};
  for (const auto& slot : slots_) {
    const int64_t bytes = slot->arena_bytes.load(std::memory_order_relaxed);
    gauges.largest_arena = std::max(gauges.largest_arena, bytes);
    gauges.all_arenas += bytes;
  }
  return gauges;
}

}  // namespace tflserve::server
