#include "runtime/exec/profile.h"

#include "runtime/exec/machine.h"

namespace tflserve {

Status Profile(Instance& instance, Clock::time_point deadline, Crew* crew,
               std::vector<StepTime>& times) {
  Machine& machine = instance.machine();
  const std::vector<Step>& steps = machine.plan()->steps;
  times.resize(steps.size());
  for (Clock::time_point start = Clock::now(); !machine.done();) {
    if (start > deadline) {
      return absl::DeadlineExceededError("the deadline passed while the model ran");
    }
    StepTime& time = times[&machine.step() - steps.data()];
    int64_t fuel = 0;
    machine.Go(fuel, false, crew);
    const Clock::time_point end = Clock::now();
    ++time.runs;
    time.total += end - start;
    start = end;
  }
  return machine.status();
}

}  // namespace tflserve
