#include "server/repository/layout.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "server/codec/text.h"

namespace tflserve::server {
namespace {

namespace fs = std::filesystem;
using Entry = fs::directory_entry;

// Hidden entries are left out: partial copies, and the inner folders of a Kubernetes volume.
std::vector<Entry> List(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (!name.starts_with('.') && IsUtf8(name)) entries.push_back(*at);
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool IsModelFile(const fs::path& path) { return path.extension() == ".tflite" && IsFile(path); }

std::optional<VersionFile> ReadVersionFolder(const fs::path& folder) {
  VersionFile version{.path = folder / "model.tflite",
                      .warm_up_path = folder / "assets.extra" / "tf_serving_warmup_requests"};
  if (IsFile(version.path)) return version;
  std::vector<Entry> files = List(folder);
  std::erase_if(files, [](const Entry& entry) { return !IsModelFile(entry.path()); });
  if (files.size() == 1) {
    version.path = files[0].path();
  } else if (files.size() > 1) {
    version.problem =
        Invalid("its folder has {} .tflite files, and none is called model.tflite", files.size());
  } else if (IsFile(folder / "saved_model.pb")) {
    version.problem = Unsupported(
        "its folder has a SavedModel and no .tflite file; convert it with tf.lite.TFLiteConverter");
  } else {
    return std::nullopt;
  }
  return version;
}

std::string FolderName(const fs::path& folder) {
  std::error_code ignored;
  const fs::path whole = fs::absolute(folder, ignored).lexically_normal();
  return whole.has_filename() ? whole.filename() : whole.parent_path().filename();
}

}  // namespace

VersionFiles FindVersions(const std::string& base_path) {
  if (IsFile(base_path)) return {{1, {.path = base_path}}};
  VersionFiles versions;
  for (const Entry& entry : List(base_path)) {
    const std::optional<int64_t> number = ParseNumber<int64_t>(entry.path().filename().string());
    if (!number || *number < 0) continue;
    if (auto version = ReadVersionFolder(entry.path())) {
      versions.emplace(*number, *std::move(version));
    }
  }
  return versions;
}

std::map<std::string, VersionFiles> FindModels(const std::string& path) {
  std::map<std::string, VersionFiles> models;
  const auto add = [&](const std::string& name, const fs::path& base_path) {
    if (VersionFiles found = FindVersions(base_path); !found.empty()) models.emplace(name, found);
  };
  add(IsFile(path) ? fs::path(path).stem().string() : FolderName(path), path);
  for (const Entry& entry : List(path)) {
    if (IsModelFile(entry.path())) {
      add(entry.path().stem(), entry.path());
    } else if (!IsFile(entry.path())) {
      add(entry.path().filename(), entry.path());
    }
  }
  return models;
}

bool IsWithin(const std::string& path, const std::string& root) {
  std::error_code path_error;
  std::error_code root_error;
  const fs::path inner = fs::weakly_canonical(path, path_error);
  const fs::path outer = fs::canonical(root, root_error);
  return !path_error && !root_error &&
         std::mismatch(outer.begin(), outer.end(), inner.begin(), inner.end()).first == outer.end();
}

}  // namespace tflserve::server
