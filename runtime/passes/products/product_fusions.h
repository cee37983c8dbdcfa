// Passes that fuse around matrix products and convolutions.
#pragma once

#include "runtime/passes/edit/editor.h"

namespace tflserve {

// softmax(queries x keys * scale + mask) x values becomes ATTENTION.
void FuseAttention(Editor& edit);

// A convolution or a FULLY_CONNECTED takes in its padding, its residual add and its activation
// function. Convolutions that pass a large image from one to the next become one CONV_LAYERS.
void FuseLayers(Editor& edit);

}  // namespace tflserve
