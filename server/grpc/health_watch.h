// grpc.health.v1.Health/Watch, by which clients learn that they should move to another replica.
#pragma once

#include <mutex>
#include <unordered_set>

#include "server/grpc/rpc.h"

namespace tflserve::server {

// Any thread may call any method.
class HealthWatchers {
 public:
  // Leaves one RPC waiting at `post`.
  void Await(const Post& post);
  // Tells each watcher the daemon's readiness, if that has changed.
  void Update();
  // Ends every watch, now and from now on.
  void Close();

 private:
  class Rpc;

  std::mutex mutex_;  // Guards the RPCs too.
  std::unordered_set<Rpc*> open_;
  bool closed_ = false;
};

}  // namespace tflserve::server
