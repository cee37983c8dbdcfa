#include "server/grpc/rpc.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "server/system/heap.h"

namespace tflserve::server {

int RawService::Add(const char* path, bool streaming) {
  using grpc::internal::RpcMethod;
  AddMethod(new grpc::internal::RpcServiceMethod(
      path, streaming ? RpcMethod::BIDI_STREAMING : RpcMethod::NORMAL_RPC, nullptr));
  MarkMethodRaw(count_);
  return count_++;
}

ByteRun Received::Take(grpc::ByteBuffer& buffer) {
  buffer_.Swap(&buffer);
  if (!buffer_.Dump(&slices_).ok()) slices_.clear();
  for (const grpc::Slice& slice : slices_) {
    pieces_.emplace_back(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
  return ByteRun(pieces_);
}

grpc::ByteBuffer ToBuffer(std::string message) {
  auto* owned = new std::string(std::move(message));
  const auto release = [](void* sent) {
    Recycle(std::move(*std::unique_ptr<std::string>(static_cast<std::string*>(sent))));
  };
  const grpc::Slice slice(owned->data(), owned->size(), release, owned);
  return {&slice, 1};
}

grpc::Status ToGrpc(const Status& status) {
  // Clients refuse trailers above 8 kB, and a byte may take three there.
  constexpr size_t kLongest = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(Message(status).substr(0, kLongest))};
}

std::string_view Metadata(const grpc::ServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

Status Authorize(const Backend& backend, const grpc::ServerContext& context) {
  // gRPC builds the map of metadata only when it is asked for.
  return backend.token.empty() ? OkStatus() : backend.Authorize(Metadata(context, "authorization"));
}

std::string TraceIdOf(const grpc::ServerContext& context) {
  const std::string_view id = Metadata(context, "x-request-id");
  return std::string(id.empty() ? Metadata(context, "traceparent") : id);
}

Clock::time_point DeadlineOf(const grpc::ServerContext& context, Clock::time_point now) {
  using std::chrono::system_clock;
  const system_clock::time_point deadline = context.deadline();
  if (deadline == system_clock::time_point::max()) return Clock::time_point::max();
  return now + std::min<Duration>(deadline - system_clock::now(), std::chrono::years(1));
}

}  // namespace tflserve::server
