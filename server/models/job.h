#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

#include "runtime/exec/instance.h"
#include "server/metrics/tally.h"
#include "server/models/binding.h"
#include "server/models/memory.h"

namespace tflserve::server {

class Call;
class Counters;
class RowStack;
struct ModelVersion;
struct Sequence;

// How far a Call has got: from being matched to a model, through its rows, to its answer.
//
//   Admit, Bind; for each row BeginRow, KeepOutputs and EndRows; End.
//
// Different threads may run different rows at once. A job may skip to End from any point.
class Job {
 public:
  explicit Job(Call& call);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  Call& call() const { return call_; }

  // Charges the request's bytes to the budget.
  Status Admit(Memory& memory);
  // Names the version that answers, and that counts the call even if it fails.
  void SetVersion(std::shared_ptr<ModelVersion> version) { version_ = std::move(version); }
  const std::shared_ptr<ModelVersion>& version() const { return version_; }
  Status Bind();
  int64_t rows() const { return binding_.rows; }

  // The call has the sequence to itself. `leave` is called when it has ended.
  void JoinSequence(Sequence& sequence, std::function<void()> leave);
  // For a caller that passes the turn on by itself.
  void SkipLeaving() { leave_sequence_ = nullptr; }
  Sequence* sequence() const { return sequence_; }

  // Why a row should not go on, or not start: cancellation, a deadline, or another row's failure.
  Status Obstacle(Clock::time_point now, bool started) const;

  Status BeginRow(int64_t row, Instance& instance);
  // After a row has succeeded, and before its instance is used again.
  Status KeepOutputs(int64_t row, const Instance& instance);
  // The last row to end also ends the job, after which it must not be touched.
  void EndRows(int64_t count, const Status& status, const Work& work);

  // Ends a job none of whose rows was queued. `unrouted` counts it if it has no version.
  void Refuse(const Status& status, Counters& unrouted);
  // The same for a request that could not be decoded.
  void RefuseUndecoded(const Status& status, Counters& unrouted);

 private:
  // Only a refusal's message is sure to quote no tensor's values, so only that is logged.
  enum class Stage : uint8_t { kDecoding, kAdmission, kRunning };

  Status Encode(std::span<const Output> outputs);
  void End(Status status, Stage stage, Counters& counters);
  void LogFailure(const Status& status, Stage stage) const;

  Call& call_;
  std::shared_ptr<ModelVersion> version_;
  Binding binding_;
  Lease queued_;
  Lease held_;
  Sequence* sequence_ = nullptr;
  std::function<void()> leave_sequence_;
  Clock::time_point started_;
  Duration input_time_{};  // Of row 0.
  Duration output_time_{};

  std::atomic<bool> failed_ = false;
  std::mutex mutex_;  // Guards the rest, which rows share.
  int64_t ended_rows_ = 0;
  Status status_;
  Work work_;
  std::unique_ptr<RowStack> stack_;
};

}  // namespace tflserve::server
