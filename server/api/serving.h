// TensorFlow Serving's questions about a model, for both front ends.
#pragma once

#include "proto/serving.pb.h"
#include "server/backend.h"

namespace tflserve::server {

StatusOr<tensorflow::serving::GetModelMetadataResponse> GetModelMetadata(Backend& backend,
                                                                         const ModelChoice& choice);
StatusOr<tensorflow::serving::GetModelStatusResponse> GetModelStatus(Backend& backend,
                                                                     const ModelChoice& choice);

}  // namespace tflserve::server
