#include "server/grpc/unary.h"

#include <grpcpp/support/async_unary_call.h>

#include <atomic>
#include <utility>

#include "server/codec/infer.h"
#include "server/codec/predict.h"
#include "server/grpc/outbox.h"

namespace tflserve::server {
namespace {

// All events come on the queue's thread. Only Send may be called on another.
class UnaryRpc {
 public:
  virtual ~UnaryRpc() = default;
  UnaryRpc(const UnaryRpc&) = delete;
  UnaryRpc& operator=(const UnaryRpc&) = delete;

  void Await() {
    context_.AsyncNotifyWhenDone(&closed_);
    post_.service->RequestAsyncUnary(post_.method, &context_, &buffer_, &writer_, post_.queue,
                                     post_.queue, &arrived_);
  }

 protected:
  explicit UnaryRpc(const Post& post) : post_(post) {}

  // Leaves a successor waiting, and sees to it that Send is called once.
  virtual void Handle(ByteRun request) = 0;
  virtual void Abandon() {}

  // The RPC may be gone when this returns.
  void Send(const Status& status, std::string reply) {
    received_.Clear();
    if (status.ok()) {
      writer_.Finish(ToBuffer(std::move(reply)), grpc::Status::OK, &sent_);
    } else {
      writer_.FinishWithError(ToGrpc(status), &sent_);
    }
    Release();
  }

  const Post post_;
  grpc::ServerContext context_;

 private:
  void OnArrived(bool ok) {
    if (ok) return Handle(received_.Take(buffer_));
    delete this;  // The server is shutting down.
  }
  void OnClosed(bool /*ok*/) {
    Abandon();
    Release();
  }
  void OnSent(bool /*ok*/) { Release(); }
  void Release() {
    if (--holders_ == 0) delete this;
  }

  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
  grpc::ByteBuffer buffer_;
  Received received_;
  Tag arrived_ = Tag::To<&UnaryRpc::OnArrived>(this);
  Tag closed_ = Tag::To<&UnaryRpc::OnClosed>(this);
  Tag sent_ = Tag::To<&UnaryRpc::OnSent>(this);
  std::atomic<int> holders_ = 3;  // Send, whose thread may be any, and the two events that are due.
};

class InferenceRpc final : public UnaryRpc, Call {
 public:
  InferenceRpc(const Post& post, Protocol protocol)
      : UnaryRpc(post), Call(protocol, post.backend->options.max_request_bytes) {}

 private:
  // A larger reply is worth a packet of its own.
  static constexpr size_t kLargestHeld = 32 << 10;

  bool is_predict() const { return request.protocol == Protocol::kTensorFlowServing; }
  bool as_content() const { return post_.backend->options.tensor_content; }

  void Handle(ByteRun message) override {
    AwaitInference(post_, request.protocol);
    arrival = Clock::now();
    deadline = DeadlineOf(context_, arrival);
    encoded_bytes = message.size();
    Dispatcher& dispatcher = post_.backend->dispatcher;
    if (const Status status = Authorize(*post_.backend, context_); !status.ok()) {
      return dispatcher.Refuse(*this, status);
    }
    dispatcher.Submit(*this, (is_predict() ? DecodePredict : DecodeInfer)(message, request));
  }

  void Abandon() override { Cancel(); }

  int64_t ReplyBytes(const Reply& reply) const override {
    return is_predict() ? PredictReplyBytes(reply, as_content()) : reply.tensor_bytes();
  }

  Status Encode(const Reply& reply) override {
    ASSIGN_OR_RETURN(reply_,
                     is_predict() ? EncodePredict(reply, as_content()) : EncodeInfer(reply));
    return OkStatus();
  }

  void Finish(const Status& status) override {
    if (!status.ok() || reply_.size() > kLargestHeld) return Send(status, std::move(reply_));
    Outbox::Put(context_, Tag::To<&InferenceRpc::SendReply>(this));
  }

  void SendReply(bool /*ok*/) { Send(OkStatus(), std::move(reply_)); }
  std::string TraceId() const override { return TraceIdOf(context_); }

  std::string reply_;
};

class ControlRpc final : public UnaryRpc {
 public:
  ControlRpc(const Post& post, const ControlMethod& method) : UnaryRpc(post), method_(method) {}

 private:
  // Parsed, a message can be many times its size.
  static constexpr int64_t kMostBytes = 1 << 20;

  void Handle(ByteRun message) override {
    AwaitControl(post_, method_);
    Status status = method_.is_probe ? OkStatus() : Authorize(*post_.backend, context_);
    if (message.size() > kMostBytes) {
      status.Update(Error(absl::StatusCode::kResourceExhausted,
                          "the request has {} bytes; the limit is {}", message.size(), kMostBytes));
    }
    if (!status.ok()) return Send(status, {});
    method_.handle(*post_.backend, message.ToString(), [this](const StatusOr<std::string>& reply) {
      Send(reply.status(), reply.value_or(""));
    });
  }

  const ControlMethod& method_;
};

}  // namespace

void AwaitInference(const Post& post, Protocol protocol) {
  (new InferenceRpc(post, protocol))->Await();
}

void AwaitControl(const Post& post, const ControlMethod& method) {
  (new ControlRpc(post, method))->Await();
}

}  // namespace tflserve::server
