// The fused arithmetic operators, as the passes that make them see them.
#pragma once

#include <string_view>

namespace tflserve {

// x * sigmoid(x), on float32. It has no parts.
inline constexpr std::string_view kSwishOp = "SWISH";

// Inputs: 8-bit values, and 256 results, one for each byte. It has no parts.
inline constexpr std::string_view kByteTableOp = "BYTE_TABLE";

// Inputs: float32 values, and an optional gain and bias for each value of a row. A row is all axes
// from the option "axis" on. The options "centered", "keeps_mean" and "epsilon" are those of
// kernels/normalize.h. It has no parts.
inline constexpr std::string_view kLayerNormOp = "LAYER_NORM";

// Its parts are elementwise float32 operators with no constants of their own. Each part's result
// has the shape that all the inputs broadcast to.
inline constexpr std::string_view kChainOp = "ELEMENTWISE_CHAIN";
inline constexpr int kLongestChain = 24;

}  // namespace tflserve
