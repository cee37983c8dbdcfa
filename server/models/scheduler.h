// The threads that run the models.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "runtime/base/crew.h"
#include "server/models/model_version.h"

namespace tflserve::server {

// Where a worker's requests come from. Handling an event may submit calls to the Dispatcher.
class EventSource {
 public:
  virtual ~EventSource() = default;

  // Handles one event, sleeping until there is one.
  virtual void Wait() = 0;
  // Handles one event if one is ready, and says whether one was.
  virtual bool Poll() = 0;
  // Sends the replies that this thread has made. Until then, or the next Wait, they may be held.
  virtual void Flush() = 0;
  // Makes the current or the next Wait return. Any thread may call it.
  virtual void Wake() = 0;
};

// One worker for each EventSource, serving all models.
//
// A worker handles the events that are ready, then gives each model that it has calls for one slice
// of time, and starts over. So a call starts on the thread that read it, and calls that arrive
// together run together without anyone waiting for a batch to fill. A worker that has more than it
// can do hands some to an idle one.
class Scheduler {
 public:
  // `busy_poll` is the longest that a worker stays awake for the next call.
  Scheduler(int threads, Duration busy_poll);
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // One source for each thread. They must last until Stop, before which every call must have ended.
  void Start(std::span<EventSource* const> sources);
  void Stop();

  // Sees to it that a worker looks at the version's queue: this thread, if it is one.
  void Attend(const std::shared_ptr<ModelVersion>& version);

 private:
  class Worker;

  Worker* FindIdle() const;
  int CountIdle() const;

  Crew crew_;
  const Duration busy_poll_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::atomic<unsigned> next_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace tflserve::server
