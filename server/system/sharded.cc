#include "server/system/sharded.h"

#include <algorithm>
#include <atomic>

#include "server/system/host.h"

namespace tflserve::server {

int ShardCount() {
  constexpr int kMostShards = 32;
  static const int count = std::min(2 * UsableCores(), kMostShards);
  return count;
}

int LocalShard() {
  static std::atomic<unsigned> threads = 0;
  thread_local const int shard = static_cast<int>(threads++ % ShardCount());
  return shard;
}

}  // namespace tflserve::server
