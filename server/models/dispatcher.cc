#include "server/models/dispatcher.h"

#include <utility>

namespace tflserve::server {

void Dispatcher::Submit(Call& call, const Status& decoded) {
  if (!decoded.ok()) {
    Route(call).IgnoreError();  // Only so that the model's metrics show the failure.
    return call.job.RefuseUndecoded(decoded, unrouted_);
  }
  if (const Status status = Admit(call); !status.ok()) Refuse(call, status);
}

Status Dispatcher::Route(Call& call) {
  if (call.job.version() != nullptr) return OkStatus();
  ASSIGN_OR_RETURN(auto version, catalog_.Choose(call.request.model, call.request.protocol));
  call.job.SetVersion(std::move(version));
  return OkStatus();
}

Status Dispatcher::Admit(Call& call) {
  const SequenceStep& step = call.request.sequence;
  if (!step.id.empty()) return EnterSequence(call);
  RETURN_IF_ERROR(Route(call));
  if (step.start || step.end) return Invalid("sequence_start and sequence_end need a sequence_id");
  RETURN_IF_ERROR(call.job.Admit(memory_));
  return Enqueue(call);
}

Status Dispatcher::EnterSequence(Call& call) {
  ASSIGN_OR_RETURN(const auto model, catalog_.Find(call.request.model.name));
  RETURN_IF_ERROR(call.job.Admit(memory_));
  const auto leave = [this, &call, sequences = model->sequences] {
    PassTurn(*sequences, call.request.sequence.id);
  };
  const auto join = [&](Sequence& sequence) { call.job.JoinSequence(sequence, leave); };
  ASSIGN_OR_RETURN(const bool its_turn, model->sequences->Enter(call.job, model->limits, join));
  return its_turn ? TakeSequenceTurn(call) : OkStatus();
}

// A loop, since with a refusal that passed the turn on, a flood of bad calls would fill the stack.
void Dispatcher::PassTurn(Sequences& sequences, const std::string& id) {
  while (Job* next = sequences.Leave(id)) {
    const Status status = TakeSequenceTurn(next->call());
    if (status.ok()) return;
    next->SkipLeaving();
    Refuse(next->call(), status);
  }
}

Status Dispatcher::TakeSequenceTurn(Call& call) {
  const Request& request = call.request;
  if (request.sequence.start) {
    RETURN_IF_ERROR(Route(call));
    return Enqueue(call);
  }
  const Sequence& sequence = *call.job.sequence();
  RETURN_IF_ERROR(sequence.CheckStarted(request.sequence.id));
  call.job.SetVersion(sequence.version);
  if (request.model.version.value_or(sequence.version->number) != sequence.version->number) {
    return Invalid("sequence {} began on this version, and cannot move to version {}",
                   Quoted(request.sequence.id), *request.model.version);
  }
  return Enqueue(call);
}

Status Dispatcher::Enqueue(Call& call) {
  RETURN_IF_ERROR(call.job.Bind());
  // Once it is queued, another worker may end the call at any moment.
  const std::shared_ptr<ModelVersion> version = call.job.version();
  RETURN_IF_ERROR(version->pool.Push(call.job));
  scheduler_.Attend(version);
  return OkStatus();
}

}  // namespace tflserve::server
