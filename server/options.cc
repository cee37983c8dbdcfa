#include "server/options.h"

#include <algorithm>

#include "runtime/exec/instance.h"

namespace tflserve::server {
namespace {

constexpr int64_t kMiB = 1 << 20;

template <typename T>
void SetIfZero(T& value, int64_t otherwise) {
  if (value == 0) value = static_cast<T>(otherwise);
}

}  // namespace

ServeOptions WithDefaults(ServeOptions options, const HostLimits& host) {
  SetIfZero(options.threads, host.cores);
  SetIfZero(options.repository.limits.instances, int64_t{options.threads} * kMaxLockstep);
  SetIfZero(options.memory_limit_bytes, host.memory_bytes);
  const int64_t eighth = options.memory_limit_bytes / 8;
  SetIfZero(options.max_request_bytes, std::min(eighth, 128 * kMiB));
  SetIfZero(options.max_queued_bytes, std::min(eighth, 1024 * kMiB));
  // There are up to three ports. An open connection costs some tens of kilobytes.
  const int64_t affordable = std::min((host.files - 64) / 3, eighth / (32 << 10));
  SetIfZero(options.max_connections, std::clamp<int64_t>(affordable, 16, 8192));
  return options;
}

int64_t BudgetBytes(const ServeOptions& options) {
  constexpr int64_t kProgramBytes = 24 * kMiB;
  return std::max<int64_t>(options.memory_limit_bytes - kProgramBytes, 0) / 3 * 2;
}

int64_t TransportBytes(const ServeOptions& options) {
  return options.max_queued_bytes + std::max(options.max_request_bytes * 3 / 2, 16 * kMiB);
}

int64_t SpareBytes(const ServeOptions& options) {
  return std::min(options.memory_limit_bytes / 16 / options.threads, 256 * kMiB);
}

}  // namespace tflserve::server
