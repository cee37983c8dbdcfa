#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/exec/program.h"
#include "runtime/memory/budget.h"

namespace tflserve {

class Crew;
class Machine;

// The most instances that one call of Advance takes.
inline constexpr int kMaxLockstep = 12;

struct InstanceOptions {
  // A call that needs more working memory fails with RESOURCE_EXHAUSTED.
  int64_t max_bytes = int64_t{2} << 30;
  // If set, working memory is drawn from it, and a call for which it has too little left fails with
  // UNAVAILABLE. It must outlive the instance.
  MemoryBudget* budget = nullptr;
  // An operator cannot be interrupted, so one that would do more work than this, as
  // NodeShapes::SetWork counts it, fails with RESOURCE_EXHAUSTED. It is about a minute on one core.
  int64_t max_step_work = int64_t{1} << 43;
};

struct InputShape {
  Shape shape;
  int64_t string_bytes = 0;  // For a string input, its StringTensorBytes.
};

// The working memory for running one Program, and how far the current call has got.
//
// An Instance serves one call at a time, on one thread at a time; for concurrency, make several
// from the same Program. They share its weights and keep it alive. Nothing passes from one call to
// the next, and a warm call allocates nothing. A call goes:
//
//   Begin, fill each input(), Advance until done(), check status(), read each output().
//
// To cancel a call, stop advancing it. Begin may be called at any point, also after a failure.
class Instance {
 public:
  explicit Instance(std::shared_ptr<const Program> program, const InstanceOptions& options = {});
  ~Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  // Checks the shapes, one for each input of the signature, and makes room for the call. It starts
  // from `state` if that is given, and from the program's initial state otherwise.
  Status Begin(int signature, std::span<const InputShape> inputs, const State* state = nullptr);

  // Where the caller writes an input. Bools must be 0 or 1, and strings well formed.
  std::span<std::byte> input(int index);

  bool done() const;
  const Status& status() const;

  // After a call that succeeded. The view lasts until the next Begin or Release.
  TensorView output(int index) const;
  // After a call that succeeded: the variables as it left them.
  State SaveState() const;

  // After Begin: how many calls like this one are worth advancing together, from 1 to kMaxLockstep.
  // It is above 1 where reading the weights costs more than the activations do.
  int lockstep_width() const;

  // Working memory held now: inputs, outputs, activations, loop state and scratch. What one large
  // call took is given back after a few smaller ones.
  int64_t arena_bytes() const;
  // Gives all of it back, ending any call.
  void Release();

  // Since the latest Begin.
  bool replanned() const;
  int64_t loop_trips() const;

  const Program& program() const { return *program_; }
  // For the executor and the profiler.
  Machine& machine() { return *machine_; }

 private:
  Status Start(int signature, std::span<const InputShape> inputs, const State& state);

  std::shared_ptr<const Program> program_;
  std::unique_ptr<Machine> machine_;
  int signature_ = -1;  // Of the machine's plan.
  std::vector<Shape> shapes_;
  bool replanned_ = false;
};

using Clock = std::chrono::steady_clock;

// Runs the calls of up to kMaxLockstep instances of one Program, none of which is done, until at
// least one is done or `until` has passed. The calls may be at different points, and may have
// different signatures and shapes. Products with constant weights are done for all of them at once,
// which changes no bit of any answer. An operator that has started is finished first.
//
// With a `crew`, idle cores help with large operators. The caller holds a Crew::Busy meanwhile.
void Advance(std::span<Instance* const> instances, Clock::time_point until, Crew* crew = nullptr);

// A whole call on one instance. The views last as those of Instance::output do.
StatusOr<std::vector<TensorView>> Run(Instance& instance, int signature,
                                      std::span<const TensorView> inputs,
                                      Clock::time_point deadline = Clock::time_point::max(),
                                      const State* state = nullptr);

}  // namespace tflserve
