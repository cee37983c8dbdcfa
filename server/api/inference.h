// The Open Inference Protocol's questions about the server and its models, for both front ends.
#pragma once

#include "proto/inference.pb.h"
#include "server/backend.h"

namespace tflserve::server {

inference::ServerMetadataResponse ServerMetadata();

// False, and not an error, for a model that is not known.
bool ModelReady(Backend& backend, const ModelChoice& choice);
// These two describe the default signature.
StatusOr<inference::ModelMetadataResponse> ModelMetadata(Backend& backend,
                                                         const ModelChoice& choice);
StatusOr<inference::ModelConfigResponse> DescribeConfig(Backend& backend,
                                                        const ModelChoice& choice);
// Without a name, of every model; without a version, of every loaded one.
StatusOr<inference::ModelStatisticsResponse> ModelStatistics(Backend& backend,
                                                             const ModelChoice& choice);
inference::RepositoryIndexResponse RepositoryIndex(Backend& backend, bool ready_only);

}  // namespace tflserve::server
