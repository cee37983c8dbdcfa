// What is counted about finished calls.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>

#include "runtime/base/status.h"

namespace tflserve::server {

using Duration = std::chrono::nanoseconds;

struct Histogram {
  static constexpr auto kBoundsUs = std::to_array<int64_t>(
      {10, 25, 50, 100, 250, 500, 1'000, 2'500, 5'000, 10'000, 25'000, 50'000, 100'000, 250'000,
       500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000});

  void Observe(Duration time);
  Histogram& operator+=(const Histogram& other);

  std::array<int64_t, kBoundsUs.size() + 1> counts{};  // Not cumulative. The last has no bound.
  Duration sum{};
};

// What the runs of one or more calls did.
struct Work {
  Work& operator+=(const Work& other);

  int64_t items = 0;          // What clients call the batch size.
  int64_t rows = 0;           // Runs of the model.
  int64_t lockstep_rows = 0;  // Those that ran beside another.
  int64_t replans = 0;
  int64_t loop_trips = 0;
  Duration input_time{};
  Duration output_time{};
};

struct CallRecord {
  absl::StatusCode code;
  std::chrono::steady_clock::time_point arrived, started, ended;
  Work work;
};

struct Tally {
  static constexpr int kCodeCount = static_cast<int>(absl::StatusCode::kUnauthenticated) + 1;

  void Add(const CallRecord& call);
  Tally& operator+=(const Tally& other);

  int64_t successes() const { return by_code[0]; }
  int64_t failures() const;

  std::array<int64_t, kCodeCount> by_code{};
  Histogram request_time;
  Histogram queue_time;  // This and the next are of calls that succeeded.
  Histogram compute_time;
  Work work;
  std::chrono::steady_clock::time_point latest{};
};

}  // namespace tflserve::server
