// Passes that fuse arithmetic. ops/math/fused.h describes the operators that they make.
#pragma once

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// Layer norm and RMS norm over contiguous rows, however their algebra is arranged.
void FuseLayerNorms(Editor& edit);

// exp(x - max(x)) / sum(exp(x - max(x))), along the last axis, becomes SOFTMAX.
void FuseSoftmaxes(Editor& edit);

// Elementwise operators that together compute GELU, hard-swish or swish become that one operator.
void FuseActivations(Editor& edit);

// Elementwise operators that lead from one 8-bit tensor to another become a look-up.
void FuseByteTables(Editor& edit);

// Connected elementwise float32 operators whose results have one shape become one step.
void FuseElementwiseChains(Editor& edit);

}  // namespace tflserve
