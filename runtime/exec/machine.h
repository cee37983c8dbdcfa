#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/exec/instance.h"
#include "runtime/exec/plan.h"
#include "runtime/exec/signature.h"
#include "runtime/memory/arena.h"

namespace tflserve {

// Runs a Plan, step by step. All of a call's progress is in its members, so it can stop after any
// step and go on later, on any thread.
class Machine {
 public:
  enum class Stop : uint8_t {
    kDone,
    kOutOfFuel,
    kAtSharedWeights,  // The step is prepared: run lane(), then call FinishShared.
  };

  explicit Machine(const InstanceOptions& options)
      : arena_(options.max_bytes, options.budget), max_step_work_(options.max_step_work) {}

  // Starts a call, whose inputs are then to be written.
  Status Start(std::shared_ptr<const Plan> plan);
  // The same, with the plan of the call before.
  Status Restart() { return Rewind(true); }
  // Room for an input. `size` counts only where the type has no fixed width.
  Status SizeInput(int index, int64_t size);
  std::span<std::byte> input(int index);
  // Copies a state into the last inputs.
  Status LoadState(const State& state);

  // Runs at least one step, and goes on until their costs have used up `fuel`.
  Stop Go(int64_t& fuel, bool stop_at_shared_weights, Crew* crew);
  const Step& step() const { return *step_; }
  Lane lane(Crew* crew);
  void FinishShared(int64_t& fuel);

  bool done() const { return step_ == nullptr; }
  const Status& status() const { return status_; }
  // Ends the call with this status, and returns it.
  const Status& End(Status status);

  TensorView output(int index) const;
  // The last `count` outputs.
  State SaveState(size_t count) const;

  const std::shared_ptr<const Plan>& plan() const { return plan_; }
  Arena& arena() { return arena_; }
  const Arena& arena() const { return arena_; }
  int64_t loop_trips() const { return loop_trips_; }

 private:
  struct DynamicShape {
    Shape shape;
    uint64_t changes = 0;
  };
  // What preparing a kPrepareAndRun step last gave.
  struct DynamicStep {
    static constexpr uint64_t kStale = UINT64_MAX;
    uint64_t input_changes = kStale;  // While this sum stays, so does all the rest.
    uint64_t in_place = 0;
    int64_t scratch_bytes = 0;
    int32_t cost = 0;
    bool runs = false;
    bool shares_weights = false;
  };

  Status Rewind(bool same_plan);
  const Shape& ShapeOf(int value) const;
  void SetShape(int value, const Shape& shape);
  std::span<std::byte> BytesOf(int value) const;
  void* PreparedOf(const Step& step);

  Status TooMuchWork(int64_t work) const;
  Status Prepare(const Step& step);
  Status PrepareAgain(const Step& step, DynamicStep& state);
  Status MakeRoom(const Step& step, const DynamicStep& state);
  void HandOver(const Step& step);
  Operands OperandsOf(const Step& step, const Address* inputs, int32_t cost, Crew* crew);
  void ExposeOnly(const Step& step, const Address* inputs);
  Stop Fail(const Step& step, const Status& failure);

  std::shared_ptr<const Plan> plan_;
  Arena arena_;
  const int64_t max_step_work_;
  const Step* step_ = nullptr;
  Status status_;
  int64_t loop_trips_ = 0;

  std::vector<DynamicShape> shapes_;
  std::vector<DynamicStep> dynamic_steps_;
  std::vector<std::max_align_t> prepared_;
  // For the kPrepareAndRun step at hand.
  std::vector<Address> addresses_;
  std::vector<NodeShapes::Input> inputs_;
  std::vector<NodeShapes::Output> outputs_;
};

}  // namespace tflserve
