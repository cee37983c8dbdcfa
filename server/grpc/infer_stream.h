// ModelStreamInfer: requests run side by side, and are answered in the order in which they came.
#pragma once

#include "server/grpc/streaming_rpc.h"

namespace tflserve::server {

// Leaves one RPC waiting at `post`. When `streams` drain, it answers what it has read, and then
// ends with UNAVAILABLE.
void AwaitInferStream(const Post& post, OpenStreams& streams);

}  // namespace tflserve::server
