// Calls that hand a model's variables on from one to the next.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "runtime/exec/instance.h"
#include "server/models/limits.h"
#include "server/models/memory.h"

namespace tflserve::server {

class Job;
struct ModelVersion;

// Belongs to the call whose turn it is.
struct Sequence {
  // These two record a call that succeeded. One that fails changes nothing.
  Status Keep(std::shared_ptr<ModelVersion> answered_by, State after);
  void End();
  // Fails unless a call has started it.
  Status CheckStarted(const std::string& id) const;

  std::shared_ptr<ModelVersion> version;  // Null until it has started, and once it has ended.
  State state;
  Lease lease;
};

// One model's sequences. The calls of each take turns, in the order of their arrival. Any thread
// may call any method.
class Sequences {
 public:
  // Gives the job its turn now and returns true, or keeps it until Leave returns it. `join` is
  // called first in either case.
  StatusOr<bool> Enter(Job& job, const ModelLimits& limits,
                       absl::FunctionRef<void(Sequence&)> join);
  // Ends a turn, and returns the job whose turn it is next, if any.
  Job* Leave(const std::string& id);

  void DropExpired();
  int64_t size() const;

 private:
  struct Entry {
    bool Expired(Clock::time_point now) const;

    Sequence sequence;
    bool busy = false;
    Clock::time_point idle_since;
    std::list<Job*> waiting;
  };

  void DropExpiredLocked(Clock::time_point now);

  mutable std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace tflserve::server
