// Where a call spends its time.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/exec/instance.h"
#include "runtime/exec/plan.h"

namespace tflserve {

struct StepTime {
  int64_t runs = 0;
  Clock::duration total{};  // Includes one reading of the clock for each run.
};

// Runs a call that has begun, and whose inputs are written, to its end. Adds to `times`, which has
// an entry for each of `instance.machine().plan()->steps`.
Status Profile(Instance& instance, Clock::time_point deadline, Crew* crew,
               std::vector<StepTime>& times);

}  // namespace tflserve
