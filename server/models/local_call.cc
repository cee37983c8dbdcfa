#include "server/models/local_call.h"

#include <utility>

#include "server/models/lane.h"

namespace tflserve::server {

Status LocalCall::Run(const std::shared_ptr<ModelVersion>& version, Receive receive) {
  receive_ = std::move(receive);
  job.SetVersion(version);
  RETURN_IF_ERROR(job.Bind());
  RETURN_IF_ERROR(version->pool.Push(job));
  for (Lane lane(version); !lane.idle() || version->pool.startable() > 0;) {
    lane.TopUp(kMaxLockstep);
    lane.DropAbandoned(lane.Advance(Clock::now() + kSlice, nullptr));
    lane.AdvanceOvertime(nullptr);
  }
  return status_;
}

}  // namespace tflserve::server
