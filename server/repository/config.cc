#include "server/repository/config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <limits>
#include <set>

#include "proto/config.pb.h"
#include "runtime/base/text.h"
#include "server/codec/text.h"

namespace tflserve::server {
namespace {

namespace pb = google::protobuf;
namespace serving = tensorflow::serving;
using Locations = pb::TextFormat::ParseInfoTree;

class FirstError : public pb::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    status.Update(Invalid("line {}, column {}: {}", line + 1, column + 1, message));
  }

  Status status;
};

Status ParseText(std::string_view text, pb::Message& message, Locations* locations = nullptr) {
  text = WithoutByteOrderMark(text);
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    return Invalid("line {}: it has a NUL byte; if the file is UTF-16, save it as UTF-8",
                   1 + std::count(text.begin(), text.begin() + zero, '\n'));
  }
  if (text.contains('\r') && !text.contains('\n')) {
    return Invalid("line 1: its lines end in CR alone; save it with LF or CRLF");
  }
  FirstError errors;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.WriteLocationsTo(locations);
  if (parser.ParseFromString(std::string(text), &message)) return OkStatus();
  return errors.status.ok() ? Invalid("it is not in protobuf's text format") : errors.status;
}

// Where a message was written, if it came from text.
struct Place {
  const Locations* fields = nullptr;
  int line = -1;

  Place Of(const pb::Message& message, const char* name, int index = -1) const {
    if (fields == nullptr) return *this;
    const pb::FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
    const int found = fields->GetLocation(field, index).line;
    return {fields->GetTreeForNested(field, index), found < 0 ? line : found};
  }
  Status Locate(const Status& status) const {
    return line < 0 ? status : Within(fmt::format("line {}", line + 1), status);
  }
};

Status ReadPolicy(const serving::VersionPolicy& message, VersionPolicy& policy) {
  if (message.has_all()) policy.latest = std::numeric_limits<int64_t>::max();
  if (message.has_latest()) policy.latest = std::max(message.latest().num_versions(), 1U);
  policy.specific = {message.specific().versions().begin(), message.specific().versions().end()};
  if (message.has_specific() && (policy.specific.empty() || *policy.specific.begin() < 0)) {
    return Invalid("`specific` needs one or more `versions`, none of them negative");
  }
  return OkStatus();
}

Status ReadLimits(const serving::ModelConfig& model, const Place& place, ModelLimits& limits) {
  Status status;
  const auto read = [&]<typename T>(const char* name, bool present, T value, T& limit) {
    if (!present) return;
    limit = value;
    if (value >= 1) return;
    status.Update(
        place.Of(model, name).Locate(Invalid("{} is {}; expected 1 or more", name, value)));
  };
  read("instances", model.has_instances(), model.instances(), limits.instances);
  read("max_queue_length", model.has_max_queue_length(), model.max_queue_length(),
       limits.max_queue_length);
  read("request_timeout_ms", model.has_request_timeout_ms(), model.request_timeout_ms(),
       limits.request_timeout_ms);
  read("max_arena_bytes", model.has_max_arena_bytes(), model.max_arena_bytes(),
       limits.max_arena_bytes);
  read("max_sequences", model.has_max_sequences(), model.max_sequences(), limits.max_sequences);
  read("sequence_idle_ms", model.has_sequence_idle_ms(), model.sequence_idle_ms(),
       limits.sequence_idle_ms);
  return status;
}

Status CheckBasePath(const std::string& path) {
  if (path.empty() || path.contains('\0')) {
    return Invalid("the model needs a base_path");
  }
  if (!path.contains("://")) return OkStatus();
  return Invalid("base_path is {}; only local paths are read, so mount or copy the models",
                 Quoted(path));
}

StatusOr<ConfiguredModel> ReadModel(const serving::ModelConfig& message, const Place& place,
                                    const ModelLimits& defaults) {
  ConfiguredModel model{message.name(), message.base_path(), {.limits = defaults}};
  if (model.name.empty() || !IsUtf8(model.name)) {
    return place.Of(message, "name").Locate(Invalid("the model needs a name, in UTF-8"));
  }
  RETURN_IF_ERROR(place.Of(message, "base_path").Locate(CheckBasePath(model.base_path)));
  RETURN_IF_ERROR(place.Of(message, "model_version_policy")
                      .Locate(ReadPolicy(message.model_version_policy(), model.settings.policy)));
  RETURN_IF_ERROR(ReadLimits(message, place, model.settings.limits));
  for (const auto& label : message.version_labels()) model.settings.labels.insert(label);
  return model;
}

StatusOr<ModelConfig> ReadModels(const serving::ModelServerConfig& message, const Place& top,
                                 const ModelLimits& defaults) {
  // An empty file is more likely one that is being written than a wish to serve nothing.
  if (!message.has_model_config_list()) return Invalid("there is no model_config_list");
  const serving::ModelConfigList& list = message.model_config_list();
  ModelConfig models;
  std::set<std::string> names;
  for (int index = 0; index < list.config_size(); ++index) {
    const Place place = top.Of(message, "model_config_list").Of(list, "config", index);
    ASSIGN_OR_RETURN(models.emplace_back(), ReadModel(list.config(index), place, defaults));
    if (const std::string& name = models.back().name; !names.insert(name).second) {
      return place.Of(list.config(index), "name")
          .Locate(Invalid("model {} is listed twice", Quoted(name)));
    }
  }
  return models;
}

}  // namespace

StatusOr<ModelConfig> ParseModelConfig(std::string_view text, const ModelLimits& defaults) {
  serving::ModelServerConfig message;
  Locations locations;
  RETURN_IF_ERROR(ParseText(text, message, &locations));
  return ReadModels(message, {.fields = &locations}, defaults);
}

StatusOr<ModelConfig> ReadModelConfig(const serving::ModelServerConfig& message,
                                      const ModelLimits& defaults) {
  return ReadModels(message, {}, defaults);
}

StatusOr<SslConfig> ParseSslConfig(std::string_view text) {
  serving::SSLConfig message;
  RETURN_IF_ERROR(ParseText(text, message));
  if (message.client_verify() && message.custom_ca().empty()) {
    return Invalid("client_verify needs a custom_ca");
  }
  return SslConfig{message.server_key(), message.server_cert(),
                   message.client_verify() ? message.custom_ca() : ""};
}

StatusOr<std::string> ParseMetricsPath(std::string_view text) {
  serving::MonitoringConfig message;
  RETURN_IF_ERROR(ParseText(text, message));
  return message.prometheus_config().enable() ? message.prometheus_config().path() : "";
}

}  // namespace tflserve::server
