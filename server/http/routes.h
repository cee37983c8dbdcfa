#pragma once

#include <string>

#include "server/backend.h"
#include "server/http/exchange.h"

namespace tflserve::server {

// Probes and metrics, which need no token. The metrics are also at `metrics_path`, if that is set.
Routes ProbeRoutes(Backend& backend, std::string metrics_path);

// Those, and both protocols.
Routes AllRoutes(Backend& backend, std::string metrics_path);

}  // namespace tflserve::server
