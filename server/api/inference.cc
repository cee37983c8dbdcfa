#include "server/api/inference.h"

#include <array>
#include <map>

#include "server/codec/types.h"
#include "server/version.h"

namespace tflserve::server {
namespace {

constexpr const char* kPlatform = "tflite";
// The protocol needs a number here. The limits that bind are those on bytes.
constexpr int kMaxBatchSize = 1 << 20;

using Properties = std::map<std::string, std::string>;

const Signature& DefaultSignature(const ModelVersion& version) {
  return version.program->signatures()[version.program->default_signature()];
}

std::string TypeName(DType type) {
  const WireType* wire = FindWireType(type);
  return wire == nullptr || wire->infer_name.empty() ? "INVALID" : std::string(wire->infer_name);
}

// The protocol has no way to say "any rank".
Shape DeclaredShape(const TensorSpec& spec) { return spec.ranked ? spec.shape : Shape{-1}; }

template <typename Values>
std::string CommaList(const Values& values) {
  std::string list;
  for (const auto& value : values) list += fmt::format("{}{}", list.empty() ? "" : ",", value);
  return list;
}

void AddQuantization(std::string_view role, const std::vector<TensorSpec>& specs,
                     Properties& properties) {
  for (const auto& spec : specs) {
    const Quantization& quantization = spec.quantization;
    if (quantization.scales.empty()) continue;
    const std::string prefix = fmt::format("{}.{}.", role, spec.name);
    properties[prefix + "scale"] = CommaList(quantization.scales);
    properties[prefix + "zero_point"] = CommaList(quantization.zero_points);
    if (quantization.scales.size() > 1) {
      properties[prefix + "axis"] = std::to_string(quantization.axis);
    }
  }
}

Properties PropertiesOf(const ModelVersion& version) {
  std::vector<std::string> keys;
  for (const Signature& signature : version.program->signatures()) keys.push_back(signature.key);
  Properties properties{{"signatures", CommaList(keys)}};
  AddQuantization("input", DefaultSignature(version).inputs, properties);
  AddQuantization("output", DefaultSignature(version).outputs, properties);
  return properties;
}

void Describe(const TensorSpec& spec, inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(spec.name);
  tensor.set_datatype(TypeName(spec.type));
  for (const int64_t size : DeclaredShape(spec)) tensor.add_shape(size);
}

template <typename Tensor>
void Configure(const TensorSpec& spec, bool batched, Tensor& tensor) {
  inference::DataType type = inference::TYPE_STRING;
  inference::DataType_Parse("TYPE_" + TypeName(spec.type), &type);  // All but BYTES match.
  tensor.set_name(spec.name);
  tensor.set_data_type(type);
  for (const int64_t size : DeclaredShape(spec).From(batched ? 1 : 0)) tensor.add_dims(size);
}

void Set(inference::InferStatistics::Duration* duration, int64_t count, Duration time) {
  duration->set_count(count);
  duration->set_ns(time.count());
}

void Report(ModelVersion& version, inference::ModelStatistics& statistics) {
  const Tally tally = version.counters.Total();
  statistics.set_name(version.name);
  statistics.set_version(std::to_string(version.number));
  if (tally.latest != Clock::time_point()) {
    const auto then = std::chrono::system_clock::now() - (Clock::now() - tally.latest);
    statistics.set_last_inference(then.time_since_epoch() / std::chrono::milliseconds(1));
  }
  statistics.set_inference_count(tally.work.items);
  statistics.set_execution_count(tally.work.rows);
  inference::InferStatistics& times = *statistics.mutable_inference_stats();
  const int64_t count = tally.successes();
  const Duration success_time = tally.queue_time.sum + tally.compute_time.sum;
  Set(times.mutable_success(), count, success_time);
  Set(times.mutable_fail(), tally.failures(), tally.request_time.sum - success_time);
  Set(times.mutable_queue(), count, tally.queue_time.sum);
  Set(times.mutable_compute_input(), count, tally.work.input_time);
  Set(times.mutable_compute_infer(), count,
      tally.compute_time.sum - tally.work.input_time - tally.work.output_time);
  Set(times.mutable_compute_output(), count, tally.work.output_time);
  Set(times.mutable_cache_hit(), 0, {});
  Set(times.mutable_cache_miss(), 0, {});
}

}  // namespace

inference::ServerMetadataResponse ServerMetadata() {
  inference::ServerMetadataResponse response;
  response.set_name("tflserve");
  response.set_version(std::string(ReleaseVersion()));
  for (const char* extension : {"binary_tensor_data", "model_configuration", "model_repository",
                                "schedule_policy", "sequence", "statistics"}) {
    response.add_extensions(extension);
  }
  return response;
}

bool ModelReady(Backend& backend, const ModelChoice& choice) {
  return backend.catalog.Choose(choice, Protocol::kOpenInference).ok();
}

StatusOr<inference::ModelMetadataResponse> ModelMetadata(Backend& backend,
                                                         const ModelChoice& choice) {
  ASSIGN_OR_RETURN(const auto model, backend.catalog.Find(choice.name));
  ASSIGN_OR_RETURN(const auto version, model->Choose(choice, Protocol::kOpenInference));
  inference::ModelMetadataResponse response;
  response.set_name(model->name);
  response.set_platform(kPlatform);
  for (auto other = model->versions.rbegin(); other != model->versions.rend(); ++other) {
    if (other->loaded != nullptr) response.add_versions(std::to_string(other->number));
  }
  const Signature& signature = DefaultSignature(*version);
  for (const TensorSpec& spec : signature.inputs) Describe(spec, *response.add_inputs());
  for (const TensorSpec& spec : signature.outputs) Describe(spec, *response.add_outputs());
  for (const auto& [key, value] : PropertiesOf(*version)) {
    (*response.mutable_properties())[key] = value;
  }
  return response;
}

StatusOr<inference::ModelConfigResponse> DescribeConfig(Backend& backend,
                                                        const ModelChoice& choice) {
  ASSIGN_OR_RETURN(const auto version, backend.catalog.Choose(choice, Protocol::kOpenInference));
  const Signature& signature = DefaultSignature(*version);
  const bool batched = BatchDimension(signature) < 0;
  inference::ModelConfigResponse response;
  inference::ModelConfig& config = *response.mutable_config();
  config.set_name(version->name);
  config.set_platform(kPlatform);
  config.set_backend("tflserve");
  config.set_max_batch_size(batched ? kMaxBatchSize : 0);
  for (const TensorSpec& spec : signature.inputs) Configure(spec, batched, *config.add_input());
  for (const TensorSpec& spec : signature.outputs) Configure(spec, batched, *config.add_output());
  for (const auto& [key, value] : PropertiesOf(*version)) {
    (*config.mutable_parameters())[key].set_string_value(value);
  }
  return response;
}

StatusOr<inference::ModelStatisticsResponse> ModelStatistics(Backend& backend,
                                                             const ModelChoice& choice) {
  if (!choice.name.empty()) {
    RETURN_IF_ERROR(backend.catalog.Choose(choice, Protocol::kOpenInference).status());
  }
  inference::ModelStatisticsResponse response;
  for (const auto& version : backend.catalog.LoadedVersions()) {
    if ((choice.name.empty() || choice.name == version->name) &&
        choice.version.value_or(version->number) == version->number) {
      Report(*version, *response.add_model_stats());
    }
  }
  return response;
}

inference::RepositoryIndexResponse RepositoryIndex(Backend& backend, bool ready_only) {
  constexpr std::array kStates = {"LOADING", "READY", "UNLOADING", "UNAVAILABLE"};
  inference::RepositoryIndexResponse response;
  for (const auto& model : backend.catalog.Models()) {
    if (model->versions.empty() && !ready_only) response.add_models()->set_name(model->name);
    for (const VersionStatus& version : model->versions) {
      if (ready_only && version.loaded == nullptr) continue;
      inference::RepositoryIndexResponse::ModelIndex& entry = *response.add_models();
      entry.set_name(model->name);
      entry.set_version(std::to_string(version.number));
      entry.set_state(kStates[static_cast<int>(version.state)]);
      const bool unloaded = version.state == VersionState::kEnded && version.error.ok();
      entry.set_reason(unloaded ? "unloaded" : std::string(Message(version.error)));
    }
  }
  return response;
}

}  // namespace tflserve::server
