// grpc.health.v1.Health/Watch, by which clients learn that they should move to another replica.
#pragma once

#include "server/grpc/streaming_rpc.h"

namespace tflserve::server {

// Leaves one RPC waiting at `post`. It tells its client of a change at the next `streams.Update`.
void AwaitHealthWatch(const Post& post, OpenStreams& streams);

}  // namespace tflserve::server
