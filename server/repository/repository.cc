#include "server/repository/repository.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/base/seconds.h"
#include "server/repository/sources.h"
#include "server/repository/tracked_model.h"
#include "server/system/heap.h"
#include "server/system/log.h"

namespace tflserve::server {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr Duration kSettle = milliseconds(100);
constexpr Duration kRetiredCheck = milliseconds(50);
constexpr double kTidySeconds = 5;
constexpr Duration kInstanceIdle = seconds(30);

// Something done every so often, or never if the period is 0.
class Chore {
 public:
  explicit Chore(double period_seconds) : period_(FromSeconds(period_seconds)) { Schedule(); }

  Clock::time_point next() const { return next_; }
  template <typename Work>
  void RunIfDue(const Work& work) {
    if (Clock::now() < next_) return;
    work();
    Schedule();
  }

 private:
  void Schedule() {
    next_ = period_ > Duration::zero() ? Clock::now() + period_ : Clock::time_point::max();
  }

  Duration period_;
  Clock::time_point next_;
};

}  // namespace

class Repository::Watcher {
 public:
  Watcher(const RepositoryOptions& options, Catalog& catalog, Memory& memory)
      : options_(options), catalog_(catalog), memory_(memory), sources_(options) {}

  ~Watcher() {
    Notify([&] { stopping_ = true; });
    if (thread_.joinable()) thread_.join();
  }

  Status LoadAll(const std::function<bool()>& interrupted) {
    RETURN_IF_ERROR(sources_.Open());
    const std::vector<Status> failures = Sync(Duration::zero(), interrupted);
    if (failures.empty()) return OkStatus();
    if (!options_.keep_going) return Summary(failures, "; --keep_going serves the others");
    Log(LogLevel::kWarning, "{}", Message(Summary(failures, "")));
    return OkStatus();
  }

  void Start() {
    thread_ = std::thread([this] { Watch(); });
  }

  void Reload(ModelConfig config, std::function<void(Status)> done) {
    Notify([&] { reloads_.push_back({std::move(config), std::move(done)}); });
  }

 private:
  struct Tracked {
    TrackedModel model;
    Clock::time_point last_found;
    bool withdrawn = false;
  };
  struct ReloadRequest {
    ModelConfig config;
    std::function<void(Status)> done;
  };

  static Status Summary(const std::vector<Status>& failures, std::string_view advice) {
    const std::string others =
        failures.size() > 1 ? fmt::format(" (and {} more)", failures.size() - 1) : "";
    return Error(absl::StatusCode::kUnknown, "{}{}{}", Message(failures[0]), others, advice);
  }

  template <typename Change>
  void Notify(const Change& change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_one();
  }

  void Watch() {
    pthread_setname_np(pthread_self(), "repository");
    Chore poll(options_.poll_seconds);
    Chore poll_config(options_.config_file.empty() ? 0 : options_.config_poll_seconds);
    Chore tidy(kTidySeconds);
    while (!stopping_) {
      Clock::time_point wake = std::min({poll.next(), poll_config.next(), tidy.next()});
      if (FreeRetired()) wake = std::min(wake, Clock::now() + kRetiredCheck);
      for (ReloadRequest& reload : AwaitReloads(wake)) reload.done(Apply(std::move(reload.config)));
      poll_config.RunIfDue([&] { PollConfig(); });
      poll.RunIfDue([&] { Resync(); });
      tidy.RunIfDue([&] { Tidy(); });
    }
  }

  std::vector<ReloadRequest> AwaitReloads(Clock::time_point until) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, until, [&] { return stopping_ || !reloads_.empty(); });
    return std::exchange(reloads_, {});
  }

  Status Apply(ModelConfig config) {
    RETURN_IF_ERROR(sources_.Replace(std::move(config)));
    const std::vector<Status> failures = Resync();
    return failures.empty() ? OkStatus() : Summary(failures, "");
  }

  void PollConfig() {
    const StatusOr<bool> changed = sources_.RereadConfigFile();
    if (std::exchange(config_error_, changed.status()) != changed.status() && !changed.ok()) {
      Log(LogLevel::kError, "{}; the old config stays", Message(changed.status()));
    }
    if (changed.value_or(false)) Resync();
  }

  std::vector<Status> Resync() {
    const Duration poll = FromSeconds(options_.poll_seconds);
    return Sync(poll > Duration::zero() ? std::min(poll, kSettle) : kSettle,
                [&] { return stopping_.load(); });
  }

  // Returns the errors of the models that are left with no version.
  std::vector<Status> Sync(Duration settle, const std::function<bool()>& interrupted) {
    const FoundModels found = sources_.Scan();
    WithdrawAllBut(found);
    std::vector<Status> failures;
    bool loaded = false;
    for (const auto& [name, model] : found) {
      if (interrupted()) break;
      if (!models_.contains(name)) models_.emplace(name, Tracked{{name, catalog_, memory_}});
      Tracked& tracked = models_.at(name);
      tracked.last_found = Clock::now();
      tracked.withdrawn = false;
      loaded |= tracked.model.Update(model.files, model.settings, settle);
      if (Status health = tracked.model.Health(); !health.ok()) failures.push_back(health);
    }
    if (loaded) ReturnFreedMemory();
    return failures;
  }

  void WithdrawAllBut(const FoundModels& found) {
    for (auto& [name, tracked] : models_) {
      if (found.contains(name) || tracked.withdrawn) continue;
      tracked.withdrawn = sources_.IsDropped(name, ToSeconds(Clock::now() - tracked.last_found));
      if (tracked.withdrawn) tracked.model.Withdraw();
    }
    FreeRetired();
  }

  // Says whether any are still in use.
  bool FreeRetired() {
    bool freed = false;
    bool in_use = false;
    for (auto& [name, tracked] : models_) {
      freed |= tracked.model.FreeRetired();
      in_use |= tracked.model.has_retired();
    }
    std::erase_if(models_, [](const auto& entry) {
      return entry.second.withdrawn && !entry.second.model.has_retired();
    });
    if (freed) ReturnFreedMemory();
    return in_use;
  }

  void Tidy() {
    for (const auto& model : catalog_.Models()) model->sequences->DropExpired();
    const Clock::time_point now = Clock::now();
    Clock::time_point latest_call;
    for (const auto& version : catalog_.LoadedVersions()) {
      version->pool.DropIdle(now - kInstanceIdle, 1);
      latest_call = std::max(latest_call, version->counters.Total().latest);
    }
    // Under load, the buffers that malloc keeps are about to be used again.
    const Duration quiet = now - latest_call;
    if (quiet > seconds(1) && quiet < 2 * kInstanceIdle) ReturnFreedMemory();
  }

  const RepositoryOptions options_;
  Catalog& catalog_;
  Memory& memory_;
  Sources sources_;
  std::map<std::string, Tracked> models_;
  Status config_error_;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<ReloadRequest> reloads_;
  std::atomic<bool> stopping_ = false;
};

Repository::Repository(const RepositoryOptions& options, Catalog& catalog, Memory& memory)
    : watcher_(std::make_unique<Watcher>(options, catalog, memory)) {}

Repository::~Repository() = default;

Status Repository::LoadAll(const std::function<bool()>& interrupted) {
  return watcher_->LoadAll(interrupted);
}

void Repository::StartWatching() { watcher_->Start(); }

void Repository::Reload(ModelConfig config, std::function<void(Status)> done) {
  watcher_->Reload(std::move(config), std::move(done));
}

}  // namespace tflserve::server
