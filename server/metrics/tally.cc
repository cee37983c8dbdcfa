#include "server/metrics/tally.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace tflserve::server {
namespace {

template <typename Counts>
void AddEach(Counts& total, const Counts& more) {
  std::transform(total.begin(), total.end(), more.begin(), total.begin(), std::plus());
}

}  // namespace

void Histogram::Observe(Duration time) {
  const int64_t microseconds = std::chrono::ceil<std::chrono::microseconds>(time).count();
  ++counts[std::lower_bound(kBoundsUs.begin(), kBoundsUs.end(), microseconds) - kBoundsUs.begin()];
  sum += time;
}

Histogram& Histogram::operator+=(const Histogram& other) {
  AddEach(counts, other.counts);
  sum += other.sum;
  return *this;
}

Work& Work::operator+=(const Work& other) {
  items += other.items;
  rows += other.rows;
  lockstep_rows += other.lockstep_rows;
  replans += other.replans;
  loop_trips += other.loop_trips;
  input_time += other.input_time;
  output_time += other.output_time;
  return *this;
}

void Tally::Add(const CallRecord& call) {
  ++by_code[static_cast<int>(call.code)];
  request_time.Observe(call.ended - call.arrived);
  if (call.code == absl::StatusCode::kOk) {
    queue_time.Observe(call.started - call.arrived);
    compute_time.Observe(call.ended - call.started);
  }
  work += call.work;
  latest = call.ended;
}

Tally& Tally::operator+=(const Tally& other) {
  AddEach(by_code, other.by_code);
  request_time += other.request_time;
  queue_time += other.queue_time;
  compute_time += other.compute_time;
  work += other.work;
  latest = std::max(latest, other.latest);
  return *this;
}

int64_t Tally::failures() const {
  return std::accumulate(by_code.begin() + 1, by_code.end(), int64_t{0});
}

}  // namespace tflserve::server
