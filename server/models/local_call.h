#pragma once

#include <functional>
#include <memory>

#include "server/models/call.h"
#include "server/models/model_version.h"

namespace tflserve::server {

// A call that runs on the calling thread, on a version that no worker serves.
class LocalCall final : public Call {
 public:
  using Receive = std::function<Status(const Reply&)>;
  using Call::Call;

  // Once, after `request` has been filled.
  Status Run(const std::shared_ptr<ModelVersion>& version, Receive receive);

 private:
  Status Encode(const Reply& reply) override { return receive_(reply); }
  void Finish(const Status& status) override { status_ = status; }

  Receive receive_;
  Status status_;
};

}  // namespace tflserve::server
