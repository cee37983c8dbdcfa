#include "server/api/rest.h"

#include <google/protobuf/util/json_util.h>

#include "server/api/inference.h"
#include "server/api/message_json.h"
#include "server/api/serving.h"

namespace tflserve::server {
namespace {

template <typename Response>
StatusOr<std::string> Print(const StatusOr<Response>& response, Protocol protocol) {
  RETURN_IF_ERROR(response.status());
  return ToJson(*response, protocol);
}

}  // namespace

StatusOr<std::string> ServingStatusJson(Backend& backend, const ModelChoice& choice) {
  return Print(GetModelStatus(backend, choice), Protocol::kTensorFlowServing);
}

StatusOr<std::string> ServingMetadataJson(Backend& backend, const ModelChoice& choice) {
  return Print(GetModelMetadata(backend, choice), Protocol::kTensorFlowServing);
}

std::string ServerMetadataJson() { return ToJson(ServerMetadata(), Protocol::kOpenInference); }

StatusOr<std::string> ModelMetadataJson(Backend& backend, const ModelChoice& choice) {
  return Print(ModelMetadata(backend, choice), Protocol::kOpenInference);
}

StatusOr<std::string> ModelConfigJson(Backend& backend, const ModelChoice& choice) {
  ASSIGN_OR_RETURN(const auto response, DescribeConfig(backend, choice));
  return ToJson(response.config(), Protocol::kOpenInference);
}

StatusOr<std::string> ModelStatisticsJson(Backend& backend, const ModelChoice& choice) {
  return Print(ModelStatistics(backend, choice), Protocol::kOpenInference);
}

StatusOr<std::string> RepositoryIndexJson(Backend& backend, std::string_view request) {
  constexpr size_t kLongest = 1024;
  inference::RepositoryIndexRequest message;
  google::protobuf::util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  if (request.size() > kLongest ||
      (!request.empty() && !JsonStringToMessage(std::string(request), &message, lenient).ok())) {
    return Invalid("expected no body, or {{\"ready\": true}}");
  }
  const inference::RepositoryIndexResponse index = RepositoryIndex(backend, message.ready());
  std::string items;
  for (const auto& model : index.models()) {
    items += (items.empty() ? "" : ",") + ToJson(model, Protocol::kOpenInference);
  }
  return "[" + items + "]";
}

}  // namespace tflserve::server
