#include "server/repository/sources.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "runtime/base/text.h"
#include "server/system/files.h"

namespace tflserve::server {

using absl::StatusCode;

Status Sources::Open() {
  RETURN_IF_ERROR(OpenPaths());
  if (!options_.config_file.empty()) RETURN_IF_ERROR(RereadConfigFile().status());
  for (const std::string& path : options_.paths) options_.roots.push_back(path);
  for (const ConfiguredModel& model : config_) options_.roots.push_back(model.base_path);
  return OkStatus();
}

Status Sources::OpenPaths() {
  std::map<std::string, std::string> paths;
  for (const std::string& path : options_.paths) {
    if (!FileStamp::Of(path).exists()) {
      return Error(StatusCode::kNotFound, "cannot read {}: {}", Quoted(path), SystemError());
    }
    const auto models = FindModels(path);
    if (models.empty() && !options_.keep_going) {
      return Error(StatusCode::kNotFound,
                   "there is no model in {}; expected NAME.tflite, VERSION/model.tflite or "
                   "NAME/VERSION/model.tflite",
                   Quoted(path));
    }
    for (const auto& [name, files] : models) {
      if (const auto [other, added] = paths.emplace(name, path); !added) {
        return Invalid("{} and {} both have a model {}", Quoted(other->second), Quoted(path),
                       Quoted(name));
      }
    }
  }
  if (!options_.model_name.empty() && paths.size() > 1) {
    return Invalid("--model_name renames a lone model, but there are {}", paths.size());
  }
  return OkStatus();
}

StatusOr<bool> Sources::RereadConfigFile() {
  const std::string place = "config file " + Quoted(options_.config_file);
  StatusOr<std::string> text = ReadFile(options_.config_file);
  RETURN_IF_ERROR(Within(place, text.status()));
  if (*text == config_text_) return false;
  config_text_ = *text;
  StatusOr<ModelConfig> config = ParseModelConfig(*text, options_.limits);
  RETURN_IF_ERROR(Within(place, config.status()));
  config_ = *std::move(config);
  const auto folder = std::filesystem::path(options_.config_file).parent_path();
  for (ConfiguredModel& model : config_) model.base_path = folder / model.base_path;
  return true;
}

Status Sources::CheckReachable(const ConfiguredModel& model) const {
  if (!model.base_path.starts_with('/')) return Invalid("base_path must be absolute");
  if (std::none_of(options_.roots.begin(), options_.roots.end(),
                   [&](const std::string& root) { return IsWithin(model.base_path, root); })) {
    return Error(StatusCode::kPermissionDenied,
                 "base_path {} is outside the model roots (--model_root)", Quoted(model.base_path));
  }
  if (!FileStamp::Of(model.base_path).exists()) {
    return Invalid("base_path {} does not exist", Quoted(model.base_path));
  }
  const VersionFiles files = FindVersions(model.base_path);
  for (const auto& [label, version] : model.settings.labels) {
    if (files.contains(version)) continue;
    return Error(StatusCode::kFailedPrecondition, "label {} names version {}, which does not exist",
                 Quoted(label), version);
  }
  return OkStatus();
}

Status Sources::Replace(ModelConfig config) {
  for (const ConfiguredModel& model : config) {
    RETURN_IF_ERROR(Within("model " + Quoted(model.name), CheckReachable(model)));
  }
  config_ = std::move(config);
  options_.paths.clear();
  origin_.clear();
  return OkStatus();
}

void Sources::ScanPath(const std::string& path, FoundModels& found) {
  for (auto& [name_on_disk, files] : FindModels(path)) {
    if (renamed_.empty() && !options_.model_name.empty()) renamed_ = name_on_disk;
    const std::string& name = name_on_disk == renamed_ && !options_.model_name.empty()
                                  ? options_.model_name
                                  : name_on_disk;
    if (found.emplace(name, FoundModel{std::move(files), {.limits = options_.limits}}).second) {
      origin_[name] = path;
    }
  }
}

FoundModels Sources::Scan() {
  FoundModels found;
  for (const ConfiguredModel& model : config_) {
    found[model.name] = {FindVersions(model.base_path), model.settings};
    origin_.erase(model.name);
  }
  for (const std::string& path : options_.paths) ScanPath(path, found);
  for (auto& [name, model] : found) {
    for (auto& [number, file] : model.files) {
      if (!options_.warm_up) file.warm_up_path.clear();
    }
  }
  return found;
}

bool Sources::IsDropped(const std::string& name, double seconds_missing) const {
  const auto origin = origin_.find(name);
  if (origin == origin_.end()) return true;  // It left the config.
  // A PATH with nothing in it is taken for a volume that has gone away.
  return seconds_missing >= options_.missing_model_seconds && !FindModels(origin->second).empty();
}

}  // namespace tflserve::server
