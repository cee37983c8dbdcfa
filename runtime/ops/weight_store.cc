#include "runtime/ops/weight_store.h"

namespace tflserve {

Status WeightStore::Reserve(int64_t bytes) {
  if (bytes > limit_ - bytes_) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the weights need more than {} bytes once they are unpacked, the limit", limit_);
  }
  bytes_ += bytes;
  return OkStatus();
}

}  // namespace tflserve
