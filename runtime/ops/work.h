#pragma once

#include <cstdint>

#include "runtime/base/arithmetic.h"

namespace tflserve {

// The unit of NodeShapes::SetWork is one operation of a vector kernel at full speed. This is the
// work of so many steps of plain code, at about a nanosecond each. An operator whose time can
// outgrow its tensors must declare it, so that the limit on one step's work holds it back.
constexpr int64_t ScalarWork(int64_t steps) { return SaturatingMul(steps, 200); }

}  // namespace tflserve
