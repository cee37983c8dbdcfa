// Rewriting a model for other runtimes.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/tools/census.h"

namespace tflserve {

struct Optimized {
  std::string file;  // The bytes of a .tflite file.
  Census census;
  int64_t planned_bytes = 0;  // The size of the offline plan, if there is one.
};

// Applies the passes that stay within standard operators. Inputs and outputs keep their order and
// their names; signatures, metadata and appended files survive, but not an old memory plan.
StatusOr<Optimized> Optimize(Graph graph, bool with_offline_plan);

}  // namespace tflserve
