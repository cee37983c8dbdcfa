#include "server/models/sequences.h"

#include <utility>

#include "server/models/call.h"
#include "server/models/model_version.h"

namespace tflserve::server {
namespace {

constexpr size_t kMostWaiting = 256;

Status NotStarted(const std::string& id) {
  return Invalid(
      "sequence {} has ended, expired or never begun; its first call needs sequence_start",
      Quoted(id));
}

}  // namespace

Status Sequence::Keep(std::shared_ptr<ModelVersion> answered_by, State after) {
  if (const int64_t more = after.bytes() - lease.bytes(); more > 0) {
    RETURN_IF_ERROR(answered_by->memory.Take(more, lease));
  }
  version = std::move(answered_by);
  state = std::move(after);
  return OkStatus();
}

void Sequence::End() {
  version = nullptr;
  state = {};
  lease.Clear();
}

Status Sequence::CheckStarted(const std::string& id) const {
  return version != nullptr ? OkStatus() : NotStarted(id);
}

bool Sequences::Entry::Expired(Clock::time_point now) const {
  return !busy &&
         now - idle_since > std::chrono::milliseconds(sequence.version->limits.sequence_idle_ms);
}

StatusOr<bool> Sequences::Enter(Job& job, const ModelLimits& limits,
                                absl::FunctionRef<void(Sequence&)> join) {
  const SequenceStep& step = job.call().request.sequence;
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  if (const auto old = entries_.find(step.id); old != entries_.end() && old->second.Expired(now)) {
    entries_.erase(old);
  }
  if (!entries_.contains(step.id)) {
    if (!step.start) return NotStarted(step.id);
    if (std::ssize(entries_) >= limits.max_sequences) DropExpiredLocked(now);
    if (std::ssize(entries_) >= limits.max_sequences) {
      return Error(absl::StatusCode::kUnavailable,
                   "{} sequences are open, which is the limit; end one or retry with backoff",
                   entries_.size());
    }
  }
  Entry& entry = entries_[step.id];
  if (entry.waiting.size() >= kMostWaiting) {
    return Error(absl::StatusCode::kUnavailable,
                 "{} calls are waiting in sequence {}; retry with backoff", kMostWaiting,
                 Quoted(step.id));
  }
  join(entry.sequence);
  if (!std::exchange(entry.busy, true)) return true;
  entry.waiting.push_back(&job);
  return false;
}

Job* Sequences::Leave(const std::string& id) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(id);
  if (!entry.waiting.empty()) {
    Job* next = entry.waiting.front();
    entry.waiting.pop_front();
    return next;
  }
  entry.busy = false;
  entry.idle_since = Clock::now();
  if (entry.sequence.version == nullptr) entries_.erase(id);
  return nullptr;
}

void Sequences::DropExpired() {
  const std::lock_guard lock(mutex_);
  DropExpiredLocked(Clock::now());
}

void Sequences::DropExpiredLocked(Clock::time_point now) {
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.Expired(now); });
}

int64_t Sequences::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(entries_);
}

}  // namespace tflserve::server
