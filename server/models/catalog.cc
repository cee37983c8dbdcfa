#include "server/models/catalog.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace tflserve::server {
namespace {

using absl::StatusCode;

Status NotLoaded(const Model& model, std::optional<int64_t> number, Protocol protocol) {
  const auto status = std::find_if(model.versions.begin(), model.versions.end(), [&](auto& other) {
    return number ? other.number == *number : !other.error.ok();
  });
  const bool known = status != model.versions.end();
  const bool may_come = number && known && protocol == Protocol::kOpenInference;
  return Error(may_come ? StatusCode::kUnavailable : StatusCode::kNotFound,
               "model {} has no loaded version{}{}", Quoted(model.name),
               number ? fmt::format(" {}", *number) : "",
               known && !status->error.ok() ? fmt::format(": {}", Message(status->error)) : "");
}

Status UnknownModel(const std::string& name) {
  if (name.empty()) return Invalid("the request names no model");
  return Error(StatusCode::kNotFound, "there is no model {}", Quoted(name));
}

}  // namespace

StatusOr<std::shared_ptr<ModelVersion>> Model::Choose(const ModelChoice& choice,
                                                      Protocol protocol) const {
  std::optional<int64_t> number = choice.version;
  if (!choice.label.empty()) {
    const auto label = labels.find(choice.label);
    if (label == labels.end()) {
      return Invalid("model {} has no version label {}", Quoted(name), Quoted(choice.label));
    }
    number = label->second;
  }
  for (const VersionStatus& version : versions) {
    if (version.loaded != nullptr && (!number || version.number == *number)) return version.loaded;
  }
  return NotLoaded(*this, number, protocol);
}

StatusOr<std::shared_ptr<const Model>> Catalog::Find(const std::string& name) {
  return copies_.Local([&](const Map& models) -> StatusOr<std::shared_ptr<const Model>> {
    const auto found = models.find(name);
    if (found == models.end()) return UnknownModel(name);
    return found->second;
  });
}

StatusOr<std::shared_ptr<ModelVersion>> Catalog::Choose(const ModelChoice& choice,
                                                        Protocol protocol) {
  return copies_.Local([&](const Map& models) -> StatusOr<std::shared_ptr<ModelVersion>> {
    const auto found = models.find(choice.name);
    if (found == models.end()) return UnknownModel(choice.name);
    return found->second->Choose(choice, protocol);
  });
}

std::vector<std::shared_ptr<const Model>> Catalog::Models() {
  std::vector<std::shared_ptr<const Model>> list;
  copies_.Local([&](const Map& models) {
    for (const auto& [name, model] : models) list.push_back(model);
  });
  std::sort(list.begin(), list.end(), [](auto& a, auto& b) { return a->name < b->name; });
  return list;
}

std::vector<std::shared_ptr<ModelVersion>> Catalog::LoadedVersions() {
  std::vector<std::shared_ptr<ModelVersion>> list;
  for (const auto& model : Models()) {
    for (const VersionStatus& version : model->versions) {
      if (version.loaded != nullptr) list.push_back(version.loaded);
    }
  }
  return list;
}

void Catalog::Put(Model model) {
  const auto shared = std::make_shared<const Model>(std::move(model));
  copies_.ForEach([&](Map& models) { models[shared->name] = shared; });
}

void Catalog::Remove(const std::string& name) {
  copies_.ForEach([&](Map& models) { models.erase(name); });
}

}  // namespace tflserve::server
