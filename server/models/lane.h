#pragma once

#include <absl/container/inlined_vector.h>

#include <memory>
#include <utility>

#include "server/models/model_version.h"

namespace tflserve::server {

// How long a worker stays with one model before it looks at its connections and other models.
inline constexpr auto kSlice = std::chrono::milliseconds(1);

// The rows of one model version that one worker is running. They advance in lockstep, and as they
// end, others from the version's queue take their place. One thread at a time may use it.
class Lane {
 public:
  explicit Lane(std::shared_ptr<ModelVersion> version) : version_(std::move(version)) {}

  const std::shared_ptr<ModelVersion>& version() const { return version_; }
  bool idle() const { return batch_.empty() && overtime_.empty(); }
  // A guess at the time that `rows` more rows would take.
  Duration CostOf(int64_t rows) const;

  // Ends the waiting calls that nobody wants any more.
  void DropAbandoned(Clock::time_point now);
  // Starts at most `most` waiting rows, and no more than are worth running together.
  void TopUp(int64_t most);
  // Runs the batch until a row ends or `until` has passed. Returns the time then.
  Clock::time_point Advance(Clock::time_point until, Crew* crew);
  // Gives the loops that have outstayed the batch a slice of their own.
  void AdvanceOvertime(Crew* crew);

 private:
  struct Row {
    Pool::Assignment assignment;
    Duration elapsed{};  // While it was being advanced.
    Duration cost{};     // Its share of that.
    bool had_company = false;

    Instance& instance() const { return assignment.slot->instance; }
  };
  using Rows = absl::InlinedVector<Row, kMaxLockstep>;

  Clock::time_point Step(Rows& rows, Clock::time_point until, Crew* crew);
  // Ends the row if it is done or must stop, and says whether it did.
  bool EndIfOver(const Row& row, Clock::time_point now);
  void End(const Row& row, const Status& status, Clock::time_point now);

  std::shared_ptr<ModelVersion> version_;
  Rows batch_;
  // Loops that may never end. Kept in the batch, they would keep all other calls out of it.
  Rows overtime_;
};

}  // namespace tflserve::server
