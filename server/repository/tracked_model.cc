#include "server/repository/tracked_model.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "runtime/base/seconds.h"
#include "server/repository/loader.h"
#include "server/system/log.h"

namespace tflserve::server {
namespace {

constexpr size_t kMostRemembered = 100;
// One scan can miss a file that is being replaced.
constexpr int kScansUntilGone = 2;

// Lack of memory may pass. Anything else is the file's fault, and waits until the file changes.
Clock::time_point RetryTime(const Status& error) {
  if (absl::IsUnavailable(error)) return Clock::now() + std::chrono::seconds(1);
  if (absl::IsResourceExhausted(error)) return Clock::now() + std::chrono::minutes(1);
  return Clock::time_point::max();
}

void WaitUntilSettled(const FileStamp& stamp, Duration settle) {
  const Duration age =
      std::chrono::system_clock::now().time_since_epoch() - Duration(stamp.changed_ns);
  std::this_thread::sleep_for(std::min(settle - age, settle));
}

}  // namespace

TrackedModel::Source TrackedModel::Source::Of(const VersionFile& file, const ModelLimits& limits) {
  return {FileStamp::Of(file.path), FileStamp::Of(file.warm_up_path), limits, file.problem};
}

TrackedModel::TrackedModel(std::string name, Catalog& catalog, Memory& memory)
    : catalog_(catalog),
      memory_(memory),
      model_{.name = std::move(name), .sequences = std::make_shared<Sequences>()} {}

std::set<int64_t> TrackedModel::Loaded() const {
  std::set<int64_t> numbers;
  for (const auto& [number, version] : versions_) {
    if (version.status.loaded != nullptr) numbers.insert(number);
  }
  return numbers;
}

bool TrackedModel::NeedsLoad(int64_t number, const VersionFile& file) const {
  const auto known = versions_.find(number);
  return known == versions_.end() || known->second.tried != Source::Of(file, model_.limits) ||
         Clock::now() >= known->second.retry_at;
}

bool TrackedModel::Update(const VersionFiles& files, const ModelSettings& settings,
                          Duration settle) {
  bool changed = !std::exchange(listed_, true) || model_.limits != settings.limits;
  model_.limits = settings.limits;
  std::set<int64_t> usable;
  for (const auto& [number, file] : files) usable.insert(number);
  for (auto& [number, version] : versions_) {
    int& missed = version.scans_missed;
    missed = files.contains(number) ? 0 : std::min(missed + 1, kScansUntilGone);
    if (version.status.loaded != nullptr && missed < kScansUntilGone) usable.insert(number);
  }

  // Each version that does not load lets the policy pick again.
  bool tried = false;
  std::set<int64_t> seen;
  std::set<int64_t> wanted;
  while (true) {
    wanted = WantedVersions(settings.policy, settings.labels, usable);
    const auto next = std::find_if(wanted.rbegin(), wanted.rend(),
                                   [&](int64_t number) { return !seen.contains(number); });
    if (next == wanted.rend()) break;
    seen.insert(*next);
    if (const auto file = files.find(*next);
        file != files.end() && NeedsLoad(*next, file->second)) {
      tried |= Load(*next, file->second, settle);
    }
    if (!Loaded().contains(*next)) usable.erase(*next);
  }

  const Labels labels = MoveLabels(model_.labels, settings.labels, Loaded());
  changed |= std::exchange(model_.labels, labels) != labels;
  if (!wanted.empty()) {
    for (const auto& [label, number] : labels) wanted.insert(number);
    changed |= RetireAllBut(wanted);
  }
  changed |= ForgetDeleted();
  if (changed || tried) Publish();
  return tried;
}

bool TrackedModel::Load(int64_t number, const VersionFile& file, Duration settle) {
  const Source source = Source::Of(file, model_.limits);
  WaitUntilSettled(source.model, settle);
  if (Source::Of(file, model_.limits) != source) return false;

  Version& version = versions_[number];
  version.status.number = number;
  const VersionState before = version.status.state;
  if (version.status.loaded == nullptr) version.status.state = VersionState::kLoading;
  Publish();
  const Clock::time_point start = Clock::now();
  StatusOr<std::shared_ptr<ModelVersion>> loaded =
      LoadVersion(model_.name, number, file, model_.limits, memory_);
  if (loaded.ok() && FileStamp::Of(file.path) != source.model) {
    loaded = Error(absl::StatusCode::kAborted, "the file changed while it was being read");
  }
  version.tried = source;
  version.retry_at = RetryTime(loaded.status());
  if (!loaded.ok()) {
    version.status.state = before == VersionState::kLoading ? VersionState::kEnded : before;
    RecordFailure(version, loaded.status(), file.path);
    return true;
  }
  Log(LogLevel::kInfo, "loaded {} from {} in {:.0f} ms", (*loaded)->Describe(), Quoted(file.path),
      1e3 * ToSeconds(Clock::now() - start));
  if (version.status.loaded != nullptr) retired_.push_back(version.status.loaded);
  version.status = {number, VersionState::kAvailable, OkStatus(), *std::move(loaded)};
  ++model_.loads;
  return true;
}

void TrackedModel::RecordFailure(Version& version, const Status& error, const std::string& path) {
  ++model_.failed_loads;
  if (std::exchange(version.status.error, error) == error) return;
  Log(LogLevel::kError, "{} did not load from {}: {}",
      DescribeVersion(model_.name, version.status.number), Quoted(path), Message(error));
}

bool TrackedModel::RetireAllBut(const std::set<int64_t>& wanted) {
  const size_t before = retired_.size();
  for (auto& [number, version] : versions_) {
    if (version.status.loaded == nullptr || wanted.contains(number)) continue;
    retired_.push_back(std::move(version.status.loaded));
    version = {.status = {number, VersionState::kUnloading}};
  }
  return retired_.size() > before;
}

// A broken version goes with its file. Of those that were unloaded, the highest stay on record.
bool TrackedModel::ForgetDeleted() {
  const size_t before = versions_.size();
  for (auto at = versions_.begin(); at != versions_.end();) {
    const VersionStatus& status = at->second.status;
    const bool forget = status.state == VersionState::kEnded &&
                        at->second.scans_missed == kScansUntilGone &&
                        (!status.error.ok() || versions_.size() > kMostRemembered);
    at = forget ? versions_.erase(at) : std::next(at);
  }
  return versions_.size() < before;
}

void TrackedModel::Withdraw() {
  RetireAllBut({});
  if (std::exchange(listed_, false)) catalog_.Remove(model_.name);
  model_.sequences = std::make_shared<Sequences>();  // The old ones would hold their versions.
}

bool TrackedModel::FreeRetired() {
  const size_t freed = std::erase_if(retired_, [&](const std::shared_ptr<ModelVersion>& old) {
    if (old.use_count() > 1) return false;
    Log(LogLevel::kInfo, "unloaded {}", old->Describe());
    const auto known = versions_.find(old->number);
    if (known != versions_.end() && known->second.status.state == VersionState::kUnloading) {
      known->second.status.state = VersionState::kEnded;
    }
    return true;
  });
  if (freed > 0 && listed_) Publish();
  return freed > 0;
}

Status TrackedModel::Health() const {
  if (!Loaded().empty()) return OkStatus();
  for (auto at = versions_.rbegin(); at != versions_.rend(); ++at) {
    RETURN_IF_ERROR(Within(DescribeVersion(model_.name, at->first), at->second.status.error));
  }
  return Error(absl::StatusCode::kNotFound,
               "model {} has no version to load; expected BASE_PATH/VERSION/model.tflite",
               Quoted(model_.name));
}

void TrackedModel::Publish() {
  Model model = model_;
  for (auto at = versions_.rbegin(); at != versions_.rend(); ++at) {
    model.versions.push_back(at->second.status);
  }
  catalog_.Put(std::move(model));
}

}  // namespace tflserve::server
