#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/models/catalog.h"
#include "server/repository/layout.h"
#include "server/repository/policy.h"
#include "server/system/files.h"

namespace tflserve::server {

// Keeps one model's entry in the catalog in step with its files. For one thread at a time.
//
// New versions are loaded before old ones go, a version that does not load displaces nothing, and
// the last one that did is never dropped.
class TrackedModel {
 public:
  TrackedModel(std::string name, Catalog& catalog, Memory& memory);

  // A file that changed less than `settle` ago is given that long to show that it is complete.
  // Returns whether anything was loaded, or tried.
  bool Update(const VersionFiles& files, const ModelSettings& settings, Duration settle);
  // Takes the model out of the catalog.
  void Withdraw();

  // Frees the replaced versions whose calls have ended, and says whether there were any.
  bool FreeRetired();
  bool has_retired() const { return !retired_.empty(); }

  // Why no version is loaded, if none is.
  Status Health() const;

 private:
  // All that a load depends on. When it changes, the version is loaded again.
  struct Source {
    static Source Of(const VersionFile& file, const ModelLimits& limits);
    bool operator==(const Source&) const = default;

    FileStamp model;
    FileStamp warm_up;
    ModelLimits limits;
    Status problem;
  };

  struct Version {
    VersionStatus status;
    std::optional<Source> tried;  // By the latest load, unless the version was since unloaded.
    Clock::time_point retry_at = Clock::time_point::max();
    int scans_missed = 0;
  };

  std::set<int64_t> Loaded() const;
  bool NeedsLoad(int64_t number, const VersionFile& file) const;
  bool Load(int64_t number, const VersionFile& file, Duration settle);
  void RecordFailure(Version& version, const Status& error, const std::string& path);
  bool RetireAllBut(const std::set<int64_t>& wanted);
  bool ForgetDeleted();
  void Publish();

  Catalog& catalog_;
  Memory& memory_;
  Model model_;  // Its `versions` are filled in when it is published.
  std::map<int64_t, Version> versions_;
  std::vector<std::shared_ptr<ModelVersion>> retired_;
  bool listed_ = false;
};

}  // namespace tflserve::server
