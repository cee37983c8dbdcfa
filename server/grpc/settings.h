// How the daemon's options set gRPC up.
#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <memory>

#include "runtime/base/status.h"
#include "server/options.h"

namespace tflserve::server {

StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(const TlsOptions& files);

// Sets the channel arguments and the limits.
Status Configure(const ServeOptions& options, grpc::ServerBuilder& builder);

}  // namespace tflserve::server
