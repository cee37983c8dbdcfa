// The HTTP routes that describe the server and its models, as functions that return JSON.
#pragma once

#include <string>
#include <string_view>

#include "server/codec/request.h"

namespace tflserve::server {

struct Backend;

StatusOr<std::string> ServingStatusJson(Backend& backend, const ModelChoice& choice);
StatusOr<std::string> ServingMetadataJson(Backend& backend, const ModelChoice& choice);

std::string ServerMetadataJson();
StatusOr<std::string> ModelMetadataJson(Backend& backend, const ModelChoice& choice);
StatusOr<std::string> ModelConfigJson(Backend& backend, const ModelChoice& choice);
StatusOr<std::string> ModelStatisticsJson(Backend& backend, const ModelChoice& choice);
StatusOr<std::string> RepositoryIndexJson(Backend& backend, std::string_view request);

}  // namespace tflserve::server
