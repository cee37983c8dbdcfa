// From the bytes of a .tflite file to a Graph.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "runtime/base/status.h"
#include "runtime/graph/graph.h"

namespace tflserve {

// The file is untrusted. A Graph that comes back has passed Validate, and owns all its bytes.
StatusOr<Graph> ParseModel(std::span<const std::byte> file);

// Errors do not name the path.
StatusOr<Graph> ReadModel(const std::string& path);

}  // namespace tflserve
