#pragma once

#include <memory>
#include <vector>

#include "server/backend.h"

namespace tflserve::server {

// The gRPC front end. It has no threads: the scheduler's workers poll its completion queues.
class GrpcServer {
 public:
  static StatusOr<std::unique_ptr<GrpcServer>> Create(Backend& backend);
  // After Shutdown, and after the workers have stopped.
  virtual ~GrpcServer() = default;

  // One for each worker.
  virtual std::vector<EventSource*> event_sources() = 0;
  // Takes over a connected socket. Any thread may call it.
  virtual void Adopt(int socket) = 0;
  // Tells the clients that watch the daemon's health of a change.
  virtual void AnnounceReadiness() = 0;
  // Returns when every call has ended. Those still running at the deadline are cancelled.
  virtual void Shutdown(Clock::time_point deadline) = 0;
};

}  // namespace tflserve::server
