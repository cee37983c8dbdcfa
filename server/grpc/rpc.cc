#include "server/grpc/rpc.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "server/system/host.h"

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

namespace {

// A message that gRPC is sending. malloc keeps freed memory for reuse, which suits one large
// message after another. What a pile of them took, for slow readers, goes back to the system.
class Outgoing {
 public:
  explicit Outgoing(std::string message) : message_(std::move(message)) {
    if (is_large() && large_count++ > 0) piled_up = true;
  }
  ~Outgoing() {
    if (!is_large()) return;
    if (piled_up) ReturnPages(message_);
    if (--large_count == 0) piled_up = false;
  }
  Outgoing(const Outgoing&) = delete;
  Outgoing& operator=(const Outgoing&) = delete;

  std::string& message() { return message_; }

 private:
  bool is_large() const { return message_.size() >= size_t{2} << 20; }

  static inline std::atomic<int> large_count = 0;
  static inline std::atomic<bool> piled_up = false;

  std::string message_;
};

}  // namespace

grpc::ByteBuffer ToBuffer(std::string message) {
  auto* owned = new Outgoing(std::move(message));
  const grpc::Slice slice(
      owned->message().data(), owned->message().size(),
      [](void* sent) { delete static_cast<Outgoing*>(sent); }, owned);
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
