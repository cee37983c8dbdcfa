#include "runtime/tools/bench.h"

#include <algorithm>
#include <functional>

#include "runtime/base/crew.h"
#include "runtime/base/seconds.h"
#include "runtime/exec/machine.h"
#include "runtime/exec/profile.h"
#include "runtime/tools/table.h"

namespace tflserve {
namespace {

constexpr size_t kLeastCalls = 3;
constexpr size_t kMostTimedCalls = 1'000'000;
constexpr size_t kMostProfiledCalls = 500;

Clock::time_point After(double seconds) { return Clock::now() + FromSeconds(seconds); }

double Quantile(std::vector<double>& samples, double share) {
  const auto at =
      samples.begin() + static_cast<int>(share * static_cast<double>(samples.size() - 1));
  std::nth_element(samples.begin(), at, samples.end());
  return *at;
}

// What one reading of the clock adds to a step's time.
double ClockOverhead() {
  std::vector<double> samples(101);
  for (double& sample : samples) {
    const Clock::time_point start = Clock::now();
    sample = ToSeconds(Clock::now() - start);
  }
  return Quantile(samples, 0.5);
}

std::string ShapesOf(const Plan& plan, const std::vector<int>& values) {
  constexpr int kMostShown = 3;
  std::string text;
  int shown = 0;
  for (const int value : values) {
    if (value == kAbsent || plan.code->values[value].tensor.constant()) continue;
    if (++shown > kMostShown) return text + "... ";
    const Plan::ValuePlan& planned = plan.values[value];
    text += (planned.dynamic_index == kAbsent ? ToString(planned.shape) : "?") + " ";
  }
  return text;
}

// A step that picks or overwrites part of a tensor does not touch the rest.
int64_t TouchedBytes(const Plan& plan, const Step& step) {
  if (step.kind != Step::Kind::kRun) return 0;
  const Instruction& instruction = *step.instruction;
  const auto copy_of = [&](int value) {
    return 2 * ByteSize(plan.code->values[value].tensor.type, plan.values[value].shape.Count());
  };
  const std::string_view op = instruction.def->name;
  if (op == "DYNAMIC_UPDATE_SLICE") return copy_of(instruction.inputs[1]);
  const bool picks = op.starts_with("GATHER") || op.ends_with("SLICE") || op == "EMBEDDING_LOOKUP";
  return picks ? copy_of(instruction.outputs[0]) : step.bytes;
}

StepProfile Describe(const Plan& plan, const Step& step, int64_t runs) {
  const Instruction& instruction = *step.instruction;
  if (instruction.def == nullptr) return {.op = "(control flow)", .runs = runs};
  std::string shapes =
      ShapesOf(plan, instruction.inputs) + "-> " + ShapesOf(plan, instruction.outputs);
  shapes.pop_back();
  return {.op = std::string(instruction.def->name),
          .name = instruction.outputs.empty() ? "" : instruction.output_tensors[0]->name,
          .shapes = std::move(shapes),
          .runs = runs,
          .work = SaturatingMul(step.work, runs),
          .bytes = SaturatingMul(TouchedBytes(plan, step), runs)};
}

class Bench {
 public:
  Bench(const std::shared_ptr<const Program>& program, int signature,
        std::span<const TensorView> inputs, const BenchOptions& options)
      : signature_(signature), inputs_(inputs), options_(options), crew_(options.threads) {
    for (int k = 0; k < std::clamp(options.lockstep, 1, kMaxLockstep); ++k) {
      instances_.push_back(std::make_unique<Instance>(program));
    }
    for (const TensorView& input : inputs) {
      shapes_.push_back({input.shape, std::ssize(input.bytes)});
    }
  }

  Status TimeCalls(Benchmark& result) {
    const Crew::Busy busy(&crew_);
    // It checks the inputs, too.
    RETURN_IF_ERROR(Run(*instances_[0], signature_, inputs_, Deadline(), nullptr).status());
    RETURN_IF_ERROR(CallTogether());
    std::vector<double> samples;
    const Clock::time_point end = After(options_.seconds);
    for (Clock::time_point start = Clock::now();
         samples.size() < kLeastCalls || (start < end && samples.size() < kMostTimedCalls);) {
      RETURN_IF_ERROR(CallTogether());
      const Clock::time_point now = Clock::now();
      samples.push_back(ToSeconds(now - start) / static_cast<double>(instances_.size()));
      start = now;
    }
    result.calls = std::ssize(samples) * std::ssize(instances_);
    result.fastest_seconds = Quantile(samples, 0);
    result.median_seconds = Quantile(samples, 0.5);
    result.p99_seconds = Quantile(samples, 0.99);
    result.arena_bytes = instances_[0]->arena_bytes();
    return OkStatus();
  }

  Status TimeSteps(Benchmark& result) {
    const Crew::Busy busy(&crew_);
    Instance& instance = *instances_[0];
    std::vector<std::vector<StepTime>> calls;
    for (const Clock::time_point end = After(options_.seconds);
         calls.size() < kLeastCalls || (Clock::now() < end && calls.size() < kMostProfiledCalls);) {
      RETURN_IF_ERROR(Begin(instance));
      RETURN_IF_ERROR(Profile(instance, Deadline(), &crew_, calls.emplace_back()));
    }
    const double overhead = ClockOverhead();
    const Plan& plan = *instance.machine().plan();
    for (size_t k = 0; k + 1 < plan.steps.size(); ++k) {
      const int64_t runs = calls[0][k].runs;
      if (runs == 0) continue;
      std::vector<double> samples;
      samples.reserve(calls.size());
      for (const std::vector<StepTime>& call : calls) {
        samples.push_back(ToSeconds(call[k].total) - overhead * static_cast<double>(call[k].runs));
      }
      result.steps.push_back(Describe(plan, plan.steps[k], runs));
      result.steps.back().seconds = std::max(Quantile(samples, 0.5), 0.0);
    }
    return OkStatus();
  }

 private:
  Clock::time_point Deadline() const { return After(options_.time_limit_seconds); }

  Status Begin(Instance& instance) const {
    RETURN_IF_ERROR(instance.Begin(signature_, shapes_));
    for (int k = 0; k < std::ssize(inputs_); ++k) {
      CopyBytes(instance.input(k).data(), inputs_[k].bytes.data(), inputs_[k].bytes.size());
    }
    return OkStatus();
  }

  Status CallTogether() {
    running_.clear();
    for (const auto& instance : instances_) {
      RETURN_IF_ERROR(Begin(*instance));
      running_.push_back(instance.get());
    }
    const Clock::time_point deadline = Deadline();
    while (!running_.empty()) {
      if (Clock::now() > deadline) return absl::DeadlineExceededError("a call ran out of time");
      Advance(running_, deadline, &crew_);
      std::erase_if(running_, std::mem_fn(&Instance::done));
    }
    for (const auto& instance : instances_) RETURN_IF_ERROR(instance->status());
    return OkStatus();
  }

  int signature_;
  std::span<const TensorView> inputs_;
  const BenchOptions& options_;
  Crew crew_;
  std::vector<InputShape> shapes_;
  std::vector<std::unique_ptr<Instance>> instances_;
  std::vector<Instance*> running_;
};

// In thousands of millions a second.
std::string Rate(int64_t amount, double seconds) {
  return amount > 0 && seconds > 0
             ? fmt::format("{:.1f}", static_cast<double>(amount) / seconds / 1e9)
             : "";
}

TableRow RowOf(const StepProfile& step, double total_seconds) {
  return {step.op,
          std::to_string(step.runs),
          FormatSeconds(step.seconds),
          fmt::format("{:.1f}%", total_seconds > 0 ? 100 * step.seconds / total_seconds : 0),
          Rate(step.work, step.seconds),
          Rate(step.bytes, step.seconds),
          step.shapes,
          step.name.empty() ? "" : Quoted(step.name)};
}

void Accumulate(StepProfile& sum, const StepProfile& step) {
  sum.runs += step.runs;
  sum.seconds += step.seconds;
  sum.work = SaturatingAdd(sum.work, step.work);
  sum.bytes = SaturatingAdd(sum.bytes, step.bytes);
}

void SortSlowestFirst(std::vector<StepProfile>& steps) {
  std::ranges::stable_sort(steps, std::greater(), &StepProfile::seconds);
}

}  // namespace

StatusOr<Benchmark> RunBenchmark(const std::shared_ptr<const Program>& program, int signature,
                                 std::span<const TensorView> inputs, const BenchOptions& options) {
  Bench bench(program, signature, inputs, options);
  Benchmark result;
  RETURN_IF_ERROR(bench.TimeCalls(result));
  RETURN_IF_ERROR(bench.TimeSteps(result));
  return result;
}

std::string FormatBenchmark(const Benchmark& benchmark, int most_steps) {
  std::vector<StepProfile> sums;
  StepProfile total{.op = "all"};
  for (const StepProfile& step : benchmark.steps) {
    auto sum = std::ranges::find(sums, step.op, &StepProfile::op);
    if (sum == sums.end()) sum = sums.insert(sum, {.op = step.op});
    Accumulate(*sum, step);
    Accumulate(total, step);
  }
  SortSlowestFirst(sums);
  sums.push_back(total);
  std::vector<StepProfile> steps = benchmark.steps;
  if (most_steps > 0) {
    SortSlowestFirst(steps);
    steps.resize(std::min<size_t>(steps.size(), most_steps));
  }

  const auto table = [&](const std::vector<StepProfile>& entries, const TableRow& more_headings) {
    std::vector<TableRow> rows = {{"operator", "runs", "time", "share", "GFLOP/s", "GB/s"}};
    rows[0].insert(rows[0].end(), more_headings.begin(), more_headings.end());
    for (const StepProfile& entry : entries) rows.push_back(RowOf(entry, total.seconds));
    return FormatTable(rows, "lrrrrrll");
  };
  return fmt::format(
      "Steps\n{}\nBy operator\n{}\nA call: median {}, fastest {}, p99 {}, over {} calls; arena "
      "{}\n",
      table(steps, {"shapes", "output"}), table(sums, {}), FormatSeconds(benchmark.median_seconds),
      FormatSeconds(benchmark.fastest_seconds), FormatSeconds(benchmark.p99_seconds),
      benchmark.calls, FormatBytes(benchmark.arena_bytes));
}

}  // namespace tflserve
