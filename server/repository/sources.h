#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/options.h"
#include "server/repository/config.h"
#include "server/repository/layout.h"

namespace tflserve::server {

struct FoundModel {
  VersionFiles files;
  ModelSettings settings;
};
using FoundModels = std::map<std::string, FoundModel>;

// Where the models come from: the PATHs, the config file, or a config that was sent to replace
// both. For one thread at a time.
class Sources {
 public:
  explicit Sources(RepositoryOptions options) : options_(std::move(options)) {}

  // Reads the config file, and checks that every PATH has something to serve.
  Status Open();

  FoundModels Scan();
  // Whether a model that the latest Scan did not find should be dropped at once, or even at all.
  bool IsDropped(const std::string& name, double seconds_missing) const;

  // Says whether the file has changed. If it is now broken, the old config stays.
  StatusOr<bool> RereadConfigFile();
  // For a config from a client.
  Status Replace(ModelConfig config);

 private:
  Status OpenPaths();
  Status CheckReachable(const ConfiguredModel& model) const;
  void ScanPath(const std::string& path, FoundModels& found);

  RepositoryOptions options_;
  ModelConfig config_;
  std::optional<std::string> config_text_;
  std::string renamed_;                        // The lone model's name on disk.
  std::map<std::string, std::string> origin_;  // The PATH that each model was found under.
};

}  // namespace tflserve::server
