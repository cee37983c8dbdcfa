// Timing a model, as a whole and step by step.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/exec/program.h"

namespace tflserve {

struct BenchOptions {
  double seconds = 1;  // For whole calls, and as long again for steps.
  int threads = 1;
  int lockstep = 1;  // Whole calls are advanced this many together, up to kMaxLockstep.
  double time_limit_seconds = 60;  // Of any one call.
};

// All figures are for one call, so a step in a loop counts all its trips.
struct StepProfile {
  std::string op;
  std::string name;    // Of its first output.
  std::string shapes;  // "[1,64] -> [1,8]", without constants. "?" is a shape found at run time.
  int64_t runs = 0;
  double seconds = 0;  // The median over the calls.
  int64_t work = 0;    // Arithmetic operations; 0 where the operator does not count them.
  int64_t bytes = 0;   // The size of its operands, weights included.
};

struct Benchmark {
  int64_t calls = 0;
  // Calls in lockstep share their time equally.
  double fastest_seconds = 0;
  double median_seconds = 0;
  double p99_seconds = 0;
  int64_t arena_bytes = 0;
  std::vector<StepProfile> steps;  // Those that ran, in order. Timed on a call alone.
};

StatusOr<Benchmark> RunBenchmark(const std::shared_ptr<const Program>& program, int signature,
                                 std::span<const TensorView> inputs, const BenchOptions& options);

// The steps, their sums by operator, and the whole call. With `most_steps` above 0, only that many
// steps are listed, slowest first.
std::string FormatBenchmark(const Benchmark& benchmark, int most_steps);

}  // namespace tflserve
