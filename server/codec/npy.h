#pragma once

#include <string_view>

#include "server/codec/request.h"

namespace tflserve::server {

// Reads a numeric array in NumPy's .npy format. `input` then points into `file`.
Status DecodeNpy(std::string_view file, Request& request, Input& input);

}  // namespace tflserve::server
