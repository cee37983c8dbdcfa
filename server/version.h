#pragma once

#include <string_view>

namespace tflserve::server {

// The release, such as "1.2.0".
std::string_view ReleaseVersion();

}  // namespace tflserve::server
