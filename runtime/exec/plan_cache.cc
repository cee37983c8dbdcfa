#include "runtime/exec/plan_cache.h"

#include <absl/hash/hash.h>

namespace tflserve {
namespace {

constexpr int64_t kMostBytes = int64_t{16} << 20;
constexpr size_t kLeastPlans = 4;
constexpr size_t kMostPlans = 256;

size_t HashOf(const Code& code, std::span<const Shape> shapes) {
  size_t hash = absl::HashOf(&code);
  for (const Shape& shape : shapes) {
    hash = absl::HashOf(hash, shape.rank());
    for (const int64_t dim : shape) hash = absl::HashOf(hash, dim);
  }
  return hash;
}

}  // namespace

StatusOr<std::shared_ptr<const Plan>> PlanCache::Get(const Code& code,
                                                     std::span<const Shape> shapes, bool& made) {
  const size_t hash = HashOf(code, shapes);
  {
    const std::scoped_lock lock(mutex_);
    const auto found = by_hash_.find(hash);
    if (found != by_hash_.end() && found->second->plan->code == &code &&
        found->second->plan->Fits(shapes)) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return found->second->plan;
    }
  }
  made = true;
  ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan, Plan::Make(code, shapes));

  const std::scoped_lock lock(mutex_);
  Erase(hash);
  entries_.push_front({hash, plan});
  by_hash_[hash] = entries_.begin();
  bytes_ += plan->Footprint();
  while (entries_.size() > kMostPlans || (entries_.size() > kLeastPlans && bytes_ > kMostBytes)) {
    Erase(entries_.back().hash);
  }
  return plan;
}

void PlanCache::Erase(size_t hash) {
  const auto found = by_hash_.find(hash);
  if (found == by_hash_.end()) return;
  bytes_ -= found->second->plan->Footprint();
  entries_.erase(found->second);
  by_hash_.erase(found);
}

}  // namespace tflserve
