#pragma once

#include "runtime/base/status.h"
#include "server/options.h"

namespace tflserve::server {

// Loads the models and serves them until SIGTERM or SIGINT, then drains. No other thread may have
// started yet.
Status Serve(const ServeOptions& options);

}  // namespace tflserve::server
