#pragma once

#include <cstdint>

namespace tflserve::server {

// What one model may use. Flags give the defaults, and the config file may override them.
struct ModelLimits {
  int instances = 0;  // 0 until the daemon has worked out the default.
  int max_queue_length = 1024;
  int request_timeout_ms = 30'000;  // For a call whose client sets no deadline.
  int64_t max_arena_bytes = int64_t{2} << 30;
  int max_sequences = 1024;
  int sequence_idle_ms = 60'000;

  bool operator==(const ModelLimits&) const = default;
};

}  // namespace tflserve::server
