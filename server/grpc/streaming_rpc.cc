#include "server/grpc/streaming_rpc.h"

namespace tflserve::server {

void OpenStreams::Update() {
  const std::lock_guard lock(mutex_);
  for (StreamingRpc* rpc : open_) rpc->Update();
}

void OpenStreams::Drain() {
  draining_ = true;
  Update();
}

void OpenStreams::Add(StreamingRpc* rpc) {
  const std::lock_guard lock(mutex_);
  open_.insert(rpc);
}

void OpenStreams::Remove(StreamingRpc* rpc) {
  const std::lock_guard lock(mutex_);
  open_.erase(rpc);
}

void StreamingRpc::Await() {
  context_.AsyncNotifyWhenDone(&closed_);
  post_.service->RequestAsyncBidiStreaming(post_.method, &context_, &stream_, post_.queue,
                                           post_.queue, &arrived_);
}

void* StreamingRpc::Expect(Tag& tag) {
  ++events_due_;
  return &tag;
}

void StreamingRpc::Finish(const Status& status) {
  finishing_ = true;
  stream_.Finish(ToGrpc(status), Expect(finished_));
}

void StreamingRpc::Update() {
  const std::lock_guard lock(mutex_);
  if (!finishing_) Proceed();
}

void StreamingRpc::OnArrived(bool ok) {
  if (!ok) {
    delete this;  // The server is shutting down.
    return;
  }
  Begin();
  streams_.Add(this);
  OnEvent([] {});
}

void StreamingRpc::OnClosed(bool /*ok*/) {
  OnEvent([&] { gone_ = true; });
}

void StreamingRpc::OnFinished(bool /*ok*/) {
  OnEvent([] {});
}

Status ShuttingDown() {
  return Error(absl::StatusCode::kUnavailable, "the server is shutting down");
}

}  // namespace tflserve::server
