// Each of these leaves one RPC waiting at `post`.
#pragma once

#include "server/api/methods.h"
#include "server/grpc/rpc.h"

namespace tflserve::server {

// Predict or ModelInfer.
void AwaitInference(const Post& post, Protocol protocol);
void AwaitControl(const Post& post, const ControlMethod& method);

}  // namespace tflserve::server
