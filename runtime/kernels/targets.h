// The instruction sets that the kernels are compiled for. By default the best one is used.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/base/status.h"

namespace tflserve {

// The names of those that this CPU has, best first.
std::vector<std::string_view> SimdTargets();

// Makes the kernels use one of them, in any letter case. No Program may exist, since packed weights
// depend on the target.
Status UseSimdTarget(std::string_view name);

}  // namespace tflserve
