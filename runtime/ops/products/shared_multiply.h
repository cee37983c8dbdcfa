#pragma once

#include <span>

#include "runtime/base/workspace.h"
#include "runtime/kernels/matmul.h"

namespace tflserve {

// Multiply, shared among the idle cores of `crew`, which may be null. `scratch` is as for Multiply.
void MultiplyShared(const Matmul& matmul, std::span<const MatmulRow> rows, std::byte* scratch,
                    Crew* crew);

}  // namespace tflserve
