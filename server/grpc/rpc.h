// What the kinds of RPC share. Each RPC is an object that waits for a call on one completion queue,
// leaves a successor waiting when one comes, and deletes itself after its last event.
#pragma once

#include <absl/container/inlined_vector.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <string>
#include <string_view>
#include <vector>

#include "server/backend.h"

namespace tflserve::server {

// What a completion queue's event is delivered to.
class Tag {
 public:
  template <auto kMethod, typename Owner>
  static Tag To(Owner* owner) {
    return Tag(owner, [](void* self, bool ok) { (static_cast<Owner*>(self)->*kMethod)(ok); });
  }
  void Deliver(bool ok) const { deliver_(owner_, ok); }

 private:
  Tag(void* owner, void (*deliver)(void*, bool)) : owner_(owner), deliver_(deliver) {}

  void* owner_;
  void (*deliver_)(void*, bool);
};

// Registered methods whose messages stay bytes.
class RawService : public grpc::Service {
 public:
  // Returns the method's index. `path` must last.
  int Add(const char* path, bool streaming);

  using Service::RequestAsyncBidiStreaming;
  using Service::RequestAsyncUnary;

 private:
  int count_ = 0;
};

// Where an RPC waits for its call.
struct Post {
  Backend* backend;
  RawService* service;
  grpc::ServerCompletionQueue* queue;
  int method;
};

// A message that stays in the slices it was received in.
class Received {
 public:
  // Empties `buffer`.
  ByteRun Take(grpc::ByteBuffer& buffer);
  void Clear() {
    slices_.clear();
    buffer_.Clear();
  }

 private:
  // It outlives `slices_`. Under memory pressure gRPC 1.51 crashes if the last reference to a slice
  // that it received is dropped by anything but a ByteBuffer.
  grpc::ByteBuffer buffer_;
  std::vector<grpc::Slice> slices_;
  absl::InlinedVector<std::string_view, 4> pieces_;
};

grpc::ByteBuffer ToBuffer(std::string message);
grpc::Status ToGrpc(const Status& status);

// Empty if the client did not send it.
std::string_view Metadata(const grpc::ServerContext& context, const char* key);
Status Authorize(const Backend& backend, const grpc::ServerContext& context);
std::string TraceIdOf(const grpc::ServerContext& context);
// Clock::time_point::max() if the client set none.
Clock::time_point DeadlineOf(const grpc::ServerContext& context, Clock::time_point now);

}  // namespace tflserve::server
