// The fused arithmetic operators, as the passes that make them see them.
#pragma once

#include <string_view>

namespace tflserve {

// x * sigmoid(x), on float32. It has no parts.
inline constexpr std::string_view kSwishOp = "SWISH";

// Inputs: 8-bit values, and 256 results, one for each byte. It has no parts.
inline constexpr std::string_view kByteTableOp = "BYTE_TABLE";

}  // namespace tflserve
