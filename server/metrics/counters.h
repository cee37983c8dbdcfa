#pragma once

#include "server/metrics/tally.h"
#include "server/system/sharded.h"

namespace tflserve::server {

// A Tally that any thread may add to without waiting for another.
class Counters {
 public:
  void Add(const CallRecord& call) {
    shards_.Local([&](Tally& tally) { tally.Add(call); });
  }
  void Reset() {
    shards_.ForEach([](Tally& tally) { tally = {}; });
  }
  Tally Total() {
    Tally total;
    shards_.ForEach([&](const Tally& tally) { total += tally; });
    return total;
  }

 private:
  Sharded<Tally> shards_;
};

}  // namespace tflserve::server
