// TensorFlow Serving's warm-up files: TFRecords of PredictionLog messages.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "server/codec/byte_run.h"
#include "server/models/model_version.h"

namespace tflserve::server {

// The encoded PredictRequests, which point into `file`.
StatusOr<std::vector<ByteRun>> ReadWarmUpRequests(std::string_view file);

// Runs each of the file's requests on a version that is not being served yet.
Status WarmUp(const std::shared_ptr<ModelVersion>& version, std::string_view file);

}  // namespace tflserve::server
