#pragma once

#include <mutex>
#include <vector>

namespace tflserve::server {

int ShardCount();
// From 0 to ShardCount() - 1. Threads are dealt shards in turn, so few ever share one.
int LocalShard();

// A copy of a T for each thread, near enough. Each has its own lock and cache lines, so threads
// that stay with their own copy never wait for each other.
template <typename T>
class Sharded {
 public:
  template <typename Use>
  auto Local(const Use& use) {
    Shard& shard = shards_[LocalShard()];
    const std::lock_guard lock(shard.mutex);
    return use(shard.value);
  }

  template <typename Use>
  void ForEach(const Use& use) {
    for (Shard& shard : shards_) {
      const std::lock_guard lock(shard.mutex);
      use(shard.value);
    }
  }

 private:
  struct alignas(64) Shard {
    std::mutex mutex;
    T value{};
  };

  std::vector<Shard> shards_ = std::vector<Shard>(ShardCount());
};

}  // namespace tflserve::server
