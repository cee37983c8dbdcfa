// The models that clients can see.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/codec/request.h"
#include "server/models/model_version.h"
#include "server/models/sequences.h"
#include "server/system/sharded.h"

namespace tflserve::server {

enum class VersionState : uint8_t { kLoading, kAvailable, kUnloading, kEnded };

struct VersionStatus {
  int64_t number = 0;
  VersionState state = VersionState::kLoading;
  // Why its file did not load. An available version has one if its file was since overwritten.
  Status error;
  std::shared_ptr<ModelVersion> loaded;  // Set if it is available.
};

// A model at one moment. It never changes; the catalog is given a new one.
struct Model {
  StatusOr<std::shared_ptr<ModelVersion>> Choose(const ModelChoice& choice,
                                                 Protocol protocol) const;

  std::string name;
  std::vector<VersionStatus> versions;  // Highest first.
  std::map<std::string, int64_t> labels;
  ModelLimits limits;
  std::shared_ptr<Sequences> sequences;
  int64_t loads = 0;
  int64_t failed_loads = 0;
};

// Any thread may call any method. Look-ups on different threads share no lock.
class Catalog {
 public:
  StatusOr<std::shared_ptr<const Model>> Find(const std::string& name);
  StatusOr<std::shared_ptr<ModelVersion>> Choose(const ModelChoice& choice, Protocol protocol);
  // In order of name.
  std::vector<std::shared_ptr<const Model>> Models();
  std::vector<std::shared_ptr<ModelVersion>> LoadedVersions();

  void Put(Model model);
  void Remove(const std::string& name);

 private:
  using Map = absl::flat_hash_map<std::string, std::shared_ptr<const Model>>;

  Sharded<Map> copies_;
};

}  // namespace tflserve::server
