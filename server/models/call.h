#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "server/codec/request.h"
#include "server/models/job.h"

namespace tflserve::server {

// One inference request, as a front end holds it. The front end decodes into `request` and hands
// the call to the Dispatcher. It must then keep the call alive until Finish, which always comes,
// exactly once and from any thread.
class Call {
 public:
  Call(Protocol protocol, int64_t max_request_bytes) : request(protocol, max_request_bytes) {}
  virtual ~Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // About how many bytes Encode would make of it.
  virtual int64_t ReplyBytes(const Reply& reply) const { return reply.tensor_bytes(); }
  // Turns the answer into the front end's own bytes. At most once, just before Finish.
  virtual Status Encode(const Reply& reply) = 0;
  virtual void Finish(const Status& status) = 0;
  // What the client sent to follow the call through logs, if anything.
  virtual std::string TraceId() const { return {}; }

  // Nobody waits for the answer any more. Any thread may say so, at any time.
  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }

  Request request;
  Clock::time_point arrival = Clock::now();
  Clock::time_point deadline = Clock::time_point::max();
  int64_t encoded_bytes = 0;  // Held by the front end for as long as the call lasts.
  Job job{*this};

 private:
  std::atomic<bool> cancelled_ = false;
};

}  // namespace tflserve::server
