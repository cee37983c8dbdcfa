#include "server/api/methods.h"

#include <algorithm>
#include <array>

#include "proto/health.pb.h"
#include "server/api/inference.h"
#include "server/api/serving.h"
#include "server/codec/wire.h"

namespace tflserve::server {
namespace {

namespace serving = tensorflow::serving;
using Respond = ControlMethod::Respond;

// Wraps a function from one message to another.
template <typename Request, typename Response>
StatusOr<std::string> Convert(StatusOr<Response> (*answer)(Backend&, const Request&),
                              Backend& backend, const std::string& bytes) {
  Request request;
  if (!request.ParseFromString(bytes)) return wire::Malformed();
  ASSIGN_OR_RETURN(const Response response, answer(backend, request));
  return response.SerializeAsString();
}

template <auto kAnswer>
void Handle(Backend& backend, const std::string& bytes, const Respond& respond) {
  respond(Convert(kAnswer, backend, bytes));
}

ModelChoice ChoiceOf(const serving::ModelSpec& spec) {
  ModelChoice choice{.name = spec.name(), .label = spec.version_label()};
  if (spec.has_version()) choice.version = spec.version().value();
  return choice;
}

StatusOr<serving::GetModelMetadataResponse> Signatures(
    Backend& backend, const serving::GetModelMetadataRequest& request) {
  const auto& fields = request.metadata_field();
  if (fields.empty() || std::count(fields.begin(), fields.end(), "signature_def") < fields.size()) {
    return Invalid("metadata_field must be \"signature_def\"");
  }
  return GetModelMetadata(backend, ChoiceOf(request.model_spec()));
}

StatusOr<serving::GetModelStatusResponse> Versions(Backend& backend,
                                                   const serving::GetModelStatusRequest& request) {
  return GetModelStatus(backend, ChoiceOf(request.model_spec()));
}

StatusOr<ModelConfig> ReadReloadRequest(const Backend& backend, const std::string& bytes) {
  if (!backend.options.repository.reload_rpc) {
    return Error(absl::StatusCode::kPermissionDenied,
                 "this call is off; start the server with --enable_reload_config_rpc");
  }
  serving::ReloadConfigRequest request;
  if (!request.ParseFromString(bytes)) return wire::Malformed();
  return ReadModelConfig(request.config(), backend.options.repository.limits);
}

void ReloadConfig(Backend& backend, const std::string& bytes, const Respond& respond) {
  StatusOr<ModelConfig> config = ReadReloadRequest(backend, bytes);
  if (!config.ok()) return respond(config.status());
  backend.repository.Reload(*std::move(config), [respond](const Status& status) {
    if (!status.ok()) return respond(status);
    serving::ReloadConfigResponse response;
    response.mutable_status();
    respond(response.SerializeAsString());
  });
}

// Whatever service is named, as Triton does.
void Health(Backend& backend, const std::string& /*request*/, const Respond& respond) {
  respond(HealthResponse(backend.ready));
}

StatusOr<inference::ServerLiveResponse> Live(Backend&, const inference::ServerLiveRequest&) {
  inference::ServerLiveResponse response;
  response.set_live(true);
  return response;
}

StatusOr<inference::ServerReadyResponse> Ready(Backend& backend,
                                               const inference::ServerReadyRequest&) {
  inference::ServerReadyResponse response;
  response.set_ready(backend.ready);
  return response;
}

StatusOr<inference::ServerMetadataResponse> About(Backend&,
                                                  const inference::ServerMetadataRequest&) {
  return ServerMetadata();
}

StatusOr<inference::RepositoryIndexResponse> Index(
    Backend& backend, const inference::RepositoryIndexRequest& request) {
  return RepositoryIndex(backend, request.ready());
}

StatusOr<inference::ModelReadyResponse> IsReady(Backend& backend, const ModelChoice& choice) {
  inference::ModelReadyResponse response;
  response.set_ready(ModelReady(backend, choice));
  return response;
}

template <auto kAnswer>
auto ForModel(Backend& backend, const inference::ModelRequest& request)
    -> decltype(kAnswer(backend, {})) {
  ModelChoice choice{.name = request.name()};
  RETURN_IF_ERROR(choice.SetVersion(request.version()));
  return kAnswer(backend, choice);
}

constexpr std::array kMethods = std::to_array<ControlMethod>({
    {"/grpc.health.v1.Health/Check", Health, true},
    {"/inference.GRPCInferenceService/ServerLive", Handle<Live>, true},
    {"/inference.GRPCInferenceService/ServerReady", Handle<Ready>, true},
    {"/inference.GRPCInferenceService/ServerMetadata", Handle<About>},
    {"/inference.GRPCInferenceService/ModelReady", Handle<ForModel<IsReady>>},
    {"/inference.GRPCInferenceService/ModelMetadata", Handle<ForModel<ModelMetadata>>},
    {"/inference.GRPCInferenceService/ModelConfig", Handle<ForModel<DescribeConfig>>},
    {"/inference.GRPCInferenceService/ModelStatistics", Handle<ForModel<ModelStatistics>>},
    {"/inference.GRPCInferenceService/RepositoryIndex", Handle<Index>},
    {"/tensorflow.serving.PredictionService/GetModelMetadata", Handle<Signatures>},
    {"/tensorflow.serving.ModelService/GetModelStatus", Handle<Versions>},
    {"/tensorflow.serving.ModelService/HandleReloadConfigRequest", ReloadConfig},
});

}  // namespace

std::span<const ControlMethod> ControlMethods() { return kMethods; }

std::string HealthResponse(bool ready) {
  using Response = grpc::health::v1::HealthCheckResponse;
  Response response;
  response.set_status(ready ? Response::SERVING : Response::NOT_SERVING);
  return response.SerializeAsString();
}

}  // namespace tflserve::server
