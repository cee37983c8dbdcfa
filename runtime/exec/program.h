#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/base/status.h"
#include "runtime/exec/signature.h"

namespace tflserve {

struct Code;
struct Graph;
struct Plan;
class PlanCache;

// A compiled model: each signature as a flat list of instructions, with the weights packed.
//
// It owns all its bytes and is shared by the model's instances. Any thread may call any method.
class Program {
 public:
  // `graph` must have passed CheckOperators. Its CALL_ONCE subgraphs run here.
  static StatusOr<std::shared_ptr<const Program>> Compile(Graph graph, int64_t max_weight_bytes);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  std::span<const Signature> signatures() const { return signatures_; }
  // The index of "serving_default", or else 0.
  int default_signature() const;

  // Whether any call changes the model's variables.
  bool stateful() const { return !initial_state_.variables.empty(); }
  const State& initial_state() const { return initial_state_; }

  int64_t weight_bytes() const { return weight_bytes_; }

  // The plan for these shapes of the signature's inputs, followed by those of the state's
  // variables. `made` is set to true if it was not in the cache.
  StatusOr<std::shared_ptr<const Plan>> PlanFor(int signature, std::span<const Shape> shapes,
                                                bool& made) const;

 private:
  Program();

  std::vector<Signature> signatures_;
  std::vector<std::unique_ptr<const Code>> code_;  // For each signature.
  State initial_state_;
  int64_t weight_bytes_ = 0;
  std::unique_ptr<PlanCache> plans_;
};

}  // namespace tflserve
