// ModelStreamInfer: requests run side by side, and are answered in the order in which they came.
#pragma once

#include <mutex>
#include <unordered_set>

#include "server/grpc/rpc.h"

namespace tflserve::server {

// The streams that are open. Any thread may call any method.
class Streams {
 public:
  // Leaves one RPC waiting at `post`.
  void Await(const Post& post);
  // Each stream answers what it has read, and then ends with UNAVAILABLE.
  void Drain();

 private:
  class Rpc;

  std::mutex mutex_;
  std::unordered_set<Rpc*> open_;
};

}  // namespace tflserve::server
