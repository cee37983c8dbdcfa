#include "server/metrics/exposition.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <ctime>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "runtime/base/seconds.h"
#include "server/backend.h"
#include "server/system/host.h"
#include "server/version.h"

namespace tflserve::server {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using SeriesLabels = std::vector<ClientMetric::Label>;

SeriesLabels With(SeriesLabels labels, std::string name, std::string value) {
  labels.push_back({std::move(name), std::move(value)});
  return labels;
}

// Gathers series into their families.
class Sheet {
 public:
  void Gauge(const char* name, const char* help, const SeriesLabels& labels, double value) {
    Add(name, help, MetricType::Gauge, labels).gauge.value = value;
  }
  void Counter(const char* name, const char* help, const SeriesLabels& labels, double value) {
    Add(name, help, MetricType::Counter, labels).counter.value = value;
  }
  void Times(const char* name, const char* help, const SeriesLabels& labels,
             const Histogram& times) {
    ClientMetric::Histogram& out = Add(name, help, MetricType::Histogram, labels).histogram;
    out.sample_sum = ToSeconds(times.sum);
    for (size_t index = 0; index < times.counts.size(); ++index) {
      out.sample_count += times.counts[index];
      out.bucket.push_back({out.sample_count, index < Histogram::kBoundsUs.size()
                                                  ? Histogram::kBoundsUs[index] / 1e6
                                                  : std::numeric_limits<double>::infinity()});
    }
  }

  std::vector<MetricFamily> Take() {
    std::vector<MetricFamily> list;
    list.reserve(families_.size());
    for (auto& [name, family] : families_) list.push_back(std::move(family));
    return list;
  }

 private:
  ClientMetric& Add(const char* name, const char* help, MetricType type,
                    const SeriesLabels& labels) {
    MetricFamily& family = families_[name];
    if (family.metric.empty()) family = {name, help, type};
    return family.metric.emplace_back(ClientMetric{.label = labels});
  }

  std::map<std::string_view, MetricFamily> families_;
};

void AddRequests(const Tally& tally, const SeriesLabels& labels, Sheet& sheet) {
  for (int code = 0; code < Tally::kCodeCount; ++code) {
    if (code > 0 && tally.by_code[code] == 0) continue;
    const std::string status = absl::StatusCodeToString(static_cast<absl::StatusCode>(code));
    sheet.Counter("tflserve_requests_total", "Inference requests that have been answered.",
                  With(labels, "status", status), tally.by_code[code]);
  }
}

void AddCalls(const Tally& tally, const SeriesLabels& labels, Sheet& sheet) {
  AddRequests(tally, labels, sheet);
  sheet.Times("tflserve_request_duration_seconds", "From a request's arrival to its answer.",
              labels, tally.request_time);
  sheet.Times("tflserve_queue_duration_seconds", "From arrival to start, of calls that succeeded.",
              labels, tally.queue_time);
  sheet.Times("tflserve_compute_duration_seconds", "From start to answer, of calls that succeeded.",
              labels, tally.compute_time);
  sheet.Counter("tflserve_runs_total", "Runs of the model; a request of N rows may make N.", labels,
                tally.work.rows);
  sheet.Counter("tflserve_lockstep_runs_total", "Runs that shared a batch with another.", labels,
                tally.work.lockstep_rows);
  sheet.Counter("tflserve_replans_total", "Runs whose input shapes needed a new plan.", labels,
                tally.work.replans);
  sheet.Counter("tflserve_loop_trips_total", "Trips through WHILE loops.", labels,
                tally.work.loop_trips);
}

void AddVersion(ModelVersion& version, const SeriesLabels& labels, Sheet& sheet) {
  AddCalls(version.counters.Total(), labels, sheet);
  const Pool::Gauges pool = version.pool.gauges();
  sheet.Gauge("tflserve_arena_bytes", "Working memory of the largest instance.", labels,
              pool.largest_arena);
  sheet.Gauge("tflserve_pool_bytes", "Working memory of all instances.", labels, pool.all_arenas);
  sheet.Gauge("tflserve_weight_bytes", "Weights, which the instances share.", labels,
              version.program->weight_bytes());
  for (const auto& [state, count] : {std::pair("busy", pool.busy), std::pair("idle", pool.idle)}) {
    sheet.Gauge("tflserve_instances", "Instances that exist.", With(labels, "state", state), count);
  }
  sheet.Gauge("tflserve_queue_depth", "Calls that wait to start.", labels, pool.waiting);
}

void AddModel(const Model& model, Sheet& sheet) {
  const SeriesLabels labels = {{"model", model.name}};
  for (const auto& [result, count] :
       {std::pair("ok", model.loads), std::pair("failed", model.failed_loads)}) {
    sheet.Counter("tflserve_model_loads_total", "Attempts to load a version.",
                  With(labels, "result", result), count);
  }
  sheet.Gauge("tflserve_sequences", "Open sequences.", labels, model.sequences->size());
  for (const VersionStatus& version : model.versions) {
    if (version.loaded == nullptr && version.error.ok()) continue;
    const SeriesLabels version_labels = With(labels, "version", std::to_string(version.number));
    sheet.Gauge("tflserve_model_available", "1 if the version answers calls.", version_labels,
                version.loaded != nullptr ? 1 : 0);
    sheet.Gauge("tflserve_model_broken", "1 if the version's file, as it is now, did not load.",
                version_labels, version.error.ok() ? 0 : 1);
    if (version.loaded != nullptr) AddVersion(*version.loaded, version_labels, sheet);
  }
}

void AddProcess(Backend& backend, Sheet& sheet) {
  sheet.Gauge("tflserve_build_info", "Always 1.", {{"release", std::string(ReleaseVersion())}}, 1);
  sheet.Gauge("tflserve_ready", "1 if the daemon is ready.", {}, backend.ready ? 1 : 0);
  sheet.Gauge("tflserve_threads", "Workers.", {}, backend.options.threads);
  sheet.Gauge("tflserve_memory_limit_bytes", "The memory that the process may use.", {},
              backend.options.memory_limit_bytes);
  sheet.Gauge("tflserve_memory_budget_bytes", "The part of it that models and calls may use.", {},
              backend.memory.total().limit());
  sheet.Gauge("tflserve_memory_used_bytes", "What is drawn from that budget.", {},
              backend.memory.total().used());
  sheet.Gauge("tflserve_queued_bytes", "Requests that have not been answered.", {},
              backend.memory.queued().used());
  sheet.Gauge("process_resident_memory_bytes", "Resident memory.", {}, ResidentBytes());
  sheet.Counter("process_cpu_seconds_total", "User and system CPU time.", {},
                static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

}  // namespace

// The daemon's own counters are read only now, so that no call looks up a label.
std::string ScrapeMetrics(Backend& backend) {
  Sheet sheet;
  AddProcess(backend, sheet);
  // A name that a client made up must not become a label.
  AddRequests(backend.dispatcher.unrouted().Total(), {{"model", ""}, {"version", ""}}, sheet);
  for (const auto& model : backend.catalog.Models()) AddModel(*model, sheet);
  return prometheus::TextSerializer().Serialize(sheet.Take());
}

}  // namespace tflserve::server
