#include "server/grpc/infer_stream.h"

#include <list>
#include <optional>
#include <utility>

#include "server/codec/infer.h"

namespace tflserve::server {
namespace {

class InferStream final : public StreamingRpc {
 public:
  InferStream(const Post& post, OpenStreams& streams) : StreamingRpc(post, streams) {}

 private:
  // Further requests wait in the client, by flow control.
  static constexpr size_t kMostInFlight = 64;

  struct Item final : Call {
    explicit Item(InferStream& owner)
        : Call(Protocol::kOpenInference, owner.post_.backend->options.max_request_bytes),
          rpc(owner) {}

    Status Encode(const Reply& answer) override {
      ASSIGN_OR_RETURN(reply, EncodeStreamedInfer(answer));
      return OkStatus();
    }
    void Finish(const Status& result) override {
      received.Clear();
      if (!result.ok()) reply = EncodeStreamedError(request.id, result);
      InferStream& owner = rpc;  // Proceed may destroy this item.
      const std::lock_guard lock(owner.mutex_);
      status = result;
      owner.Proceed();
    }
    std::string TraceId() const override { return rpc.trace_id_; }

    InferStream& rpc;
    Received received;
    std::string reply;
    std::optional<Status> status;  // Set once it has finished.
  };

  void Begin() override {
    AwaitInferStream(post_, streams_);
    trace_id_ = TraceIdOf(context_);
    errors_end_it_ = Metadata(context_, "triton_grpc_error") == "true";
    if (const Status status = Authorize(*post_.backend, context_); !status.ok()) ending_ = status;
  }

  void OnRead(bool ok) {
    if (Item* item = ok ? AddItem() : nullptr) {
      const ByteRun message = item->received.Take(buffer_);
      item->encoded_bytes = message.size();
      post_.backend->dispatcher.Submit(*item, DecodeInfer(message, item->request));
    }
    OnEvent([&] {
      reading_ = false;
      if (!ok && !ending_) ending_ = OkStatus();
    });
  }

  Item* AddItem() {
    const std::lock_guard lock(mutex_);
    return ending_ ? nullptr : &items_.emplace_back(*this);
  }

  void OnWritten(bool ok) {
    OnEvent([&] {
      writing_ = false;
      items_.pop_front();
      if (!ok) Abort(absl::CancelledError());
    });
  }

  // The methods from here on need the lock.

  void Abort(const Status& final_status) {
    if (!std::exchange(aborted_, true)) ending_ = final_status;
    for (Item& item : items_) item.Cancel();
  }

  void Proceed() override {
    if (gone()) Abort(absl::CancelledError());
    if (!ending_ && streams_.draining()) ending_ = ShuttingDown();
    while (!writing_ && !items_.empty() && items_.front().status) WriteOrDropFirst();
    if (!ending_ && !reading_ && items_.size() < kMostInFlight) {
      reading_ = true;
      stream_.Read(&buffer_, Expect(read_));
    }
    if (ending_ && items_.empty()) Finish(*ending_);
  }

  void WriteOrDropFirst() {
    Item& item = items_.front();
    if (errors_end_it_ && !item.status->ok()) Abort(*item.status);
    if (aborted_) return items_.pop_front();
    writing_ = true;
    stream_.Write(ToBuffer(std::move(item.reply)), Expect(written_));
  }

  grpc::ByteBuffer buffer_;
  std::string trace_id_;
  bool errors_end_it_ = false;
  Tag read_ = Tag::To<&InferStream::OnRead>(this);
  Tag written_ = Tag::To<&InferStream::OnWritten>(this);

  // The lock guards the rest.
  std::list<Item> items_;
  bool reading_ = false;
  bool writing_ = false;
  std::optional<Status> ending_;  // Set once nothing more is read.
  bool aborted_ = false;          // Nothing more is written either.
};

}  // namespace

void AwaitInferStream(const Post& post, OpenStreams& streams) {
  (new InferStream(post, streams))->Await();
}

}  // namespace tflserve::server
