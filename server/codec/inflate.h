#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/base/status.h"

namespace tflserve::server {

// Inflates gzip or zlib data, and stops as soon as it has more than `max_bytes`.
StatusOr<std::string> Inflate(std::string_view compressed, int64_t max_bytes);

}  // namespace tflserve::server
