// Finding models on disk. Links are followed, and what cannot be read is not there.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "runtime/base/status.h"

namespace tflserve::server {

struct VersionFile {
  std::string path;
  std::string warm_up_path;  // Where a warm-up file would be. Empty for a bare .tflite file.
  Status problem;            // If the folder holds something that cannot be served.
};

using VersionFiles = std::map<int64_t, VersionFile>;

// One model's versions: a file is version 1, and a folder has numbered folders.
VersionFiles FindVersions(const std::string& base_path);

// The models under a PATH, by name. It is a file, a folder of .tflite files, a base path, or a
// folder of base paths.
std::map<std::string, VersionFiles> FindModels(const std::string& path);

// Whether `path` is `root` or lies in it, once links and ".." are resolved.
bool IsWithin(const std::string& path, const std::string& root);

}  // namespace tflserve::server
