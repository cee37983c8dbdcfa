// The gRPC methods that carry no tensors, as functions from bytes to bytes.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "runtime/base/status.h"

namespace tflserve::server {

struct Backend;

struct ControlMethod {
  // Called once, perhaps later and on another thread.
  using Respond = std::function<void(StatusOr<std::string>)>;

  const char* path;
  void (*handle)(Backend& backend, const std::string& request, const Respond& respond);
  bool is_probe = false;  // It needs no token.
};

std::span<const ControlMethod> ControlMethods();

// An encoded HealthCheckResponse.
std::string HealthResponse(bool ready);

}  // namespace tflserve::server
