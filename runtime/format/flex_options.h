#pragma once

#include <string_view>

#include "runtime/base/status.h"
#include "runtime/graph/options.h"

namespace tflserve {

// The numbers, bools and strings of a FlexBuffers map, which is how most custom operators store
// their options. `bytes` are untrusted; if there are none, there are no options.
StatusOr<Options> ParseFlexOptions(std::string_view bytes);

}  // namespace tflserve
