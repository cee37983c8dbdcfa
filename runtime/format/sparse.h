#pragma once

#include "runtime/base/status.h"
#include "runtime/graph/tensor.h"

namespace tflserve {

// The dense bytes of a sparse constant, whose Sparsity is untrusted. The caller has checked that
// there is room for them.
StatusOr<Bytes> Densify(const Tensor& tensor);

}  // namespace tflserve
