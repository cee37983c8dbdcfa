#include "server/models/memory.h"

namespace tflserve::server {

Status Memory::Take(int64_t bytes, Lease& lease) {
  if (lease.TryGrow(total_, bytes)) return OkStatus();
  Reclaim();
  if (lease.TryGrow(total_, bytes)) return OkStatus();
  return Error(absl::StatusCode::kUnavailable,
               "the memory budget ({} bytes) has no room for {} more; retry with backoff",
               total_.limit(), bytes);
}

Status Memory::TakeQueued(int64_t bytes, Lease& lease) {
  if (lease.TryGrow(queued_, bytes)) return OkStatus();
  return Error(absl::StatusCode::kUnavailable,
               "the queues are full ({} bytes of requests); retry with backoff", queued_.limit());
}

}  // namespace tflserve::server
