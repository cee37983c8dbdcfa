#include "server/models/lane.h"

#include <algorithm>
#include <array>

#include "server/models/job.h"

namespace tflserve::server {
namespace {

constexpr auto kOvertimeAfter = std::chrono::milliseconds(100);

template <typename Rows, typename Predicate>
void EraseIf(Rows& rows, const Predicate& predicate) {
  rows.erase(std::remove_if(rows.begin(), rows.end(), predicate), rows.end());
}

}  // namespace

Duration Lane::CostOf(int64_t rows) const {
  const Duration so_far = !overtime_.empty() ? overtime_[0].cost
                          : !batch_.empty()  ? batch_[0].cost
                                             : Duration::zero();
  return rows * std::max(version_->pool.typical_cost(), so_far);
}

void Lane::DropAbandoned(Clock::time_point now) {
  for (const auto [job, next_row] : version_->pool.TakeAbandoned(now)) {
    job->EndRows(job->rows() - next_row, job->Obstacle(now, next_row > 0), {});
  }
}

void Lane::TopUp(int64_t most) {
  for (; most > 0; --most) {
    if (!batch_.empty() && std::ssize(batch_) >= batch_.back().instance().lockstep_width()) return;
    const std::optional<Pool::Assignment> assignment = version_->pool.Take();
    if (!assignment) return;
    const Row row{*assignment};
    if (const Status status = assignment->job->BeginRow(assignment->row, row.instance());
        !status.ok()) {
      version_->pool.Return(*assignment->slot, Clock::now(), {});
      assignment->job->EndRows(1, status, {});
    } else if (!row.instance().done() || !EndIfOver(row, Clock::now())) {
      batch_.push_back(row);
    }
  }
}

Clock::time_point Lane::Advance(Clock::time_point until, Crew* crew) {
  const Clock::time_point now = Step(batch_, until, crew);
  EraseIf(batch_, [&](const Row& row) {
    if (row.elapsed < kOvertimeAfter || row.instance().loop_trips() == 0) return false;
    overtime_.push_back(row);
    return true;
  });
  return now;
}

void Lane::AdvanceOvertime(Crew* crew) {
  if (overtime_.empty()) return;
  std::rotate(overtime_.begin(), overtime_.begin() + 1, overtime_.end());
  Step(overtime_, Clock::now() + kSlice, crew);
}

Clock::time_point Lane::Step(Rows& rows, Clock::time_point until, Crew* crew) {
  const Clock::time_point start = Clock::now();
  if (rows.empty()) return start;
  const size_t count = std::min<size_t>(rows.size(), kMaxLockstep);
  std::array<Instance*, kMaxLockstep> instances{};
  for (size_t index = 0; index < count; ++index) instances[index] = &rows[index].instance();

  tflserve::Advance(std::span(instances).first(count), until, crew);

  const Clock::time_point now = Clock::now();
  for (Row& row : std::span(rows).first(count)) {
    row.elapsed += now - start;
    row.cost += (now - start) / count;
    row.had_company |= count > 1;
  }
  EraseIf(rows, [&](const Row& row) { return EndIfOver(row, now); });
  return now;
}

bool Lane::EndIfOver(const Row& row, Clock::time_point now) {
  const auto [job, index, slot] = row.assignment;
  const Instance& instance = slot->instance;
  if (instance.done()) {
    // The budget ran out mid-call. Room is made for the client's retry.
    if (absl::IsUnavailable(instance.status())) version_->memory.Reclaim();
    End(row, instance.status().ok() ? job->KeepOutputs(index, instance) : instance.status(), now);
    return true;
  }
  const Status obstacle = job->Obstacle(now, true);
  if (obstacle.ok()) {
    slot->Measure();
  } else {
    End(row, obstacle, now);
  }
  return !obstacle.ok();
}

void Lane::End(const Row& row, const Status& status, Clock::time_point now) {
  const Work work{.lockstep_rows = row.had_company ? 1 : 0,
                  .replans = row.instance().replanned() ? 1 : 0,
                  .loop_trips = row.instance().loop_trips()};
  if (!status.ok()) row.instance().Release();  // A runaway call may have grown it.
  version_->pool.Return(*row.assignment.slot, now, row.cost);
  row.assignment.job->EndRows(1, status, work);
}

}  // namespace tflserve::server
