#pragma once

#include "server/metrics/counters.h"
#include "server/models/call.h"
#include "server/models/catalog.h"
#include "server/models/scheduler.h"

namespace tflserve::server {

// The one request path: finds a call's model, checks the call, and queues it. Any thread may call
// any method.
class Dispatcher {
 public:
  Dispatcher(Catalog& catalog, Memory& memory, Scheduler& scheduler)
      : catalog_(catalog), memory_(memory), scheduler_(scheduler) {}

  // `decoded` is how decoding the request went. The call may have finished when this returns.
  void Submit(Call& call, const Status& decoded);
  // Ends a call that was not let in.
  void Refuse(Call& call, const Status& status) { call.job.Refuse(status, unrouted_); }

  // Picks the call's version ahead of Submit, for a decoder that needs the model's types.
  Status Route(Call& call);

  // Calls that failed before they had a version.
  Counters& unrouted() { return unrouted_; }

 private:
  Status Admit(Call& call);
  Status EnterSequence(Call& call);
  void PassTurn(Sequences& sequences, const std::string& id);
  Status TakeSequenceTurn(Call& call);
  Status Enqueue(Call& call);

  Catalog& catalog_;
  Memory& memory_;
  Scheduler& scheduler_;
  Counters unrouted_;
};

}  // namespace tflserve::server
