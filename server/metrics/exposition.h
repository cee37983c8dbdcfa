#pragma once

#include <string>

namespace tflserve::server {

struct Backend;

// Every metric, in Prometheus' text format. docs/metrics.md lists them.
std::string ScrapeMetrics(Backend& backend);

}  // namespace tflserve::server
