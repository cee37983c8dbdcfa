#include "server/models/job.h"

#include <utility>

#include "server/models/call.h"
#include "server/models/model_version.h"
#include "server/models/rows.h"
#include "server/models/sequences.h"
#include "server/system/log.h"

namespace tflserve::server {
namespace {

// Smaller requests and replies are bounded by their number, and spare the budget's shared counter.
constexpr int64_t kLeastCharged = 4096;
// Well below the 2 GiB at which protobuf's messages end.
constexpr int64_t kMaxReplyBytes = int64_t{1} << 30;

}  // namespace

Job::Job(Call& call) : call_(call) {}
Job::~Job() = default;

Status Job::Admit(Memory& memory) {
  const int64_t bytes = call_.encoded_bytes + call_.request.kept_bytes();
  if (bytes < kLeastCharged) return OkStatus();
  // The largest request that is allowed must fit an empty queue, whatever its encoding.
  RETURN_IF_ERROR(memory.TakeQueued(std::min(bytes, memory.queued().limit()), queued_));
  return memory.Take(bytes, held_);
}

Status Job::Bind() {
  if (call_.deadline == Clock::time_point::max()) {
    call_.deadline = call_.arrival + std::chrono::milliseconds(version_->limits.request_timeout_ms);
  }
  RETURN_IF_ERROR(version_->binder.Bind(call_.request, binding_));
  if (rows() > 1) {
    stack_ = std::make_unique<RowStack>(rows(), version_->limits.max_arena_bytes, version_->memory);
  }
  return OkStatus();
}

void Job::JoinSequence(Sequence& sequence, std::function<void()> leave) {
  sequence_ = &sequence;
  leave_sequence_ = std::move(leave);
}

Status Job::Obstacle(Clock::time_point now, bool started) const {
  using absl::StatusCode;
  if (now >= call_.deadline) {
    return Error(StatusCode::kDeadlineExceeded, "the deadline passed while the call was {}",
                 started ? "running" : "waiting");
  }
  if (call_.cancelled() || failed_.load(std::memory_order_relaxed)) {
    return Error(StatusCode::kCancelled, "the call was cancelled");
  }
  const std::chrono::microseconds patience(call_.request.queue_timeout_us);
  if (!started && patience.count() > 0 && now - call_.arrival > patience) {
    return Error(StatusCode::kUnavailable, "the request's timeout passed in the queue");
  }
  return OkStatus();
}

Status Job::BeginRow(int64_t row, Instance& instance) {
  const Clock::time_point now = Clock::now();
  RETURN_IF_ERROR(Obstacle(now, row > 0));
  absl::InlinedVector<InputShape, 4> shapes;
  for (const Input* input : binding_.inputs) shapes.push_back(ShapeOfRow(*input, row, rows()));
  const bool continues = sequence_ != nullptr && !call_.request.sequence.start;
  const State* state = continues ? &sequence_->state : nullptr;
  Status status = instance.Begin(binding_.signature, shapes, state);
  if (absl::IsUnavailable(status)) {
    version_->memory.Reclaim();
    status = instance.Begin(binding_.signature, shapes, state);
  }
  RETURN_IF_ERROR(status);
  for (int index = 0; index < std::ssize(shapes); ++index) {
    CopyRow(*binding_.inputs[index], row, rows(), instance.input(index));
  }
  if (row == 0) {
    started_ = now;
    input_time_ = Clock::now() - now;
  }
  return OkStatus();
}

Status Job::KeepOutputs(int64_t row, const Instance& instance) {
  absl::InlinedVector<Output, 4> outputs;
  for (const auto& [index, name] : binding_.outputs) {
    outputs.push_back({name, instance.output(index)});
  }
  if (stack_ != nullptr) {
    const std::lock_guard lock(mutex_);
    return stack_->Put(row, outputs);
  }
  RETURN_IF_ERROR(Encode(outputs));
  if (sequence_ == nullptr) return OkStatus();
  if (!call_.request.sequence.end) return sequence_->Keep(version_, instance.SaveState());
  sequence_->End();
  return OkStatus();
}

Status Job::Encode(std::span<const Output> outputs) {
  const Clock::time_point start = Clock::now();
  const Reply reply{.model = version_->name,
                    .version = version_->number,
                    .signature = version_->program->signatures()[binding_.signature].key,
                    .id = call_.request.id,
                    .outputs = outputs};
  const int64_t bytes = call_.ReplyBytes(reply);
  if (bytes > kMaxReplyBytes) {
    return Error(absl::StatusCode::kResourceExhausted, "the reply takes {} bytes; the limit is {}",
                 bytes, kMaxReplyBytes);
  }
  // The charge lasts as long as the call, and so until a slow client has read the reply.
  if (bytes >= kLeastCharged) RETURN_IF_ERROR(version_->memory.Take(bytes, held_));
  RETURN_IF_ERROR(call_.Encode(reply));
  output_time_ = Clock::now() - start;
  return OkStatus();
}

void Job::EndRows(int64_t count, const Status& status, const Work& work) {
  {
    const std::lock_guard lock(mutex_);
    status_.Update(status);
    if (!status.ok()) failed_.store(true, std::memory_order_relaxed);
    work_ += work;
    ended_rows_ += count;
    if (ended_rows_ < rows()) return;
  }
  if (stack_ != nullptr && status_.ok()) status_ = Encode(stack_->Stacked());
  stack_.reset();
  End(status_, Stage::kRunning, version_->counters);
}

void Job::Refuse(const Status& status, Counters& unrouted) {
  End(status, Stage::kAdmission, version_ != nullptr ? version_->counters : unrouted);
}

void Job::RefuseUndecoded(const Status& status, Counters& unrouted) {
  End(status, Stage::kDecoding, version_ != nullptr ? version_->counters : unrouted);
}

void Job::End(Status status, Stage stage, Counters& counters) {
  if (status.ok()) {
    work_.items = binding_.items;
    work_.rows = rows();
    work_.input_time = input_time_;
    work_.output_time = output_time_;
  } else {
    LogFailure(status, stage);
    if (version_ != nullptr) status = Within(version_->Describe(), status);
  }
  counters.Add({status.code(), call_.arrival, started_, Clock::now(), work_});
  queued_.Clear();
  version_.reset();  // A reply that is slow to leave does not hold the model.
  if (leave_sequence_) leave_sequence_();
  if (!status.ok()) {
    // The budget may have had no room for it, and the error may be slow to leave.
    call_.request.Discard();
    held_.Clear();
  }
  call_.Finish(status);
}

void Job::LogFailure(const Status& status, Stage stage) const {
  if (!MayLogClientError()) return;
  LogWithFields(LogLevel::kWarning,
                stage == Stage::kDecoding    ? "a request could not be decoded"
                : stage == Stage::kAdmission ? "a call was refused"
                                             : "a call failed",
                {{"model", std::string_view(call_.request.model.name).substr(0, 256)},
                 {"version", version_ != nullptr ? std::to_string(version_->number) : ""},
                 {"status", absl::StatusCodeToString(status.code())},
                 {"request_id", std::string_view(call_.request.id).substr(0, 256)},
                 {"trace_id", call_.TraceId().substr(0, 256)},
                 {"reason", stage == Stage::kAdmission ? Message(status) : ""}});
}

}  // namespace tflserve::server
