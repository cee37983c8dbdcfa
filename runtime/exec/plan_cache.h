#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "runtime/exec/plan.h"

namespace tflserve {

// The plans that a Program has used most recently, up to a bound on their memory. Any thread may
// call it; planning itself happens outside the lock.
class PlanCache {
 public:
  // `made` is set to true if the plan was not there.
  StatusOr<std::shared_ptr<const Plan>> Get(const Code& code, std::span<const Shape> shapes,
                                            bool& made);

 private:
  struct Entry {
    size_t hash;
    std::shared_ptr<const Plan> plan;
  };

  void Erase(size_t hash);

  std::mutex mutex_;
  std::list<Entry> entries_;  // The latest used first.
  std::unordered_map<size_t, std::list<Entry>::iterator> by_hash_;
  int64_t bytes_ = 0;
};

}  // namespace tflserve
